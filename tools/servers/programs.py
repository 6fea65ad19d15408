"""Locates the server executables, and downloads a missing one into the user's cache directory."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

KAFKA_POM_PATH = Path(__file__).with_name("kafka-pom.xml")
DOCKER_PLUGIN_DIRECTORY = "/usr/libexec/docker/cli-plugins"

# program: (Debian package, conda-forge package)
PACKAGES = {
    "chromium": ("chromium", None),
    "docker-compose": ("docker-compose, from Debian 13 on", "docker-compose"),
    "java": ("openjdk-25-jre-headless, from Debian 13 on", "openjdk=25"),
    "mvn": ("maven", "maven"),
    "openssl": ("openssl", "openssl"),
    "prometheus": ("prometheus", "prometheus"),
    "promtool": ("prometheus", None),  # not included in conda-forge's prometheus package
    "redis-server": ("redis-server", "redis-server"),
}

# program: (the flag that prints its version, the minimum major version)
MIN_VERSIONS = {
    "docker-compose": ("--version", 2),
    "java": ("-version", 25),
    "redis-server": ("--version", 7),
}


class ProgramUnavailableError(Exception):
    """A program is missing and cannot be downloaded. A test that raises this error is skipped."""


def find_program(name: str) -> str:
    """Return the path of the program `name`.

    If no supported version is installed, download conda-forge's build into the cache directory.
    """
    installed_path = shutil.which(name) or shutil.which(name, path=DOCKER_PLUGIN_DIRECTORY)
    if installed_path and _is_supported_version(name, installed_path):
        return installed_path
    debian_package, conda_package = PACKAGES[name]
    requirement = f"{name} {MIN_VERSIONS[name][1]} or later" if name in MIN_VERSIONS else name
    remedy = f"install {requirement} (Debian's package is {debian_package})"
    if not conda_package:
        raise ProgramUnavailableError(f"{name} is missing: {remedy}.")

    def install(target_directory: Path) -> None:
        if not shutil.which("micromamba"):
            raise ProgramUnavailableError(f"{name} is missing: {remedy}, or micromamba to download it.")
        channel_flags = ["--override-channels", "--channel", "conda-forge"]
        root_flags = ["--root-prefix", str(_get_cache_directory() / "micromamba")]
        _run_download_command(
            [
                "micromamba",
                "create",
                "-qy",
                *root_flags,
                *channel_flags,
                "--prefix",
                target_directory,
                conda_package,
            ],
            remedy,
        )

    return str(_install_cached(conda_package.replace("=", "-"), install) / "bin" / name)


def find_kafka_jars() -> Path:
    """Return the directory of Kafka's JAR files, which Maven downloads on first use."""

    def install(target_directory: Path) -> None:
        java_home = Path(find_program("java")).resolve().parents[1]
        goal = [
            "dependency:copy-dependencies",
            "-DincludeScope=runtime",
            f"-DoutputDirectory={target_directory}",
        ]
        command = [find_program("mvn"), "--quiet", "--batch-mode", "--file", str(KAFKA_POM_PATH), *goal]
        _run_download_command(
            command, "check that Maven reaches its repository", {"JAVA_HOME": str(java_home)} | os.environ
        )

    return _install_cached(f"kafka-{hashlib.sha256(KAFKA_POM_PATH.read_bytes()).hexdigest()[:8]}", install)


def _is_supported_version(name: str, path: str) -> bool:
    if name not in MIN_VERSIONS:
        return True
    flag, min_major_version = MIN_VERSIONS[name]
    result = subprocess.run([path, flag], capture_output=True, text=True)
    version = re.search(r'(?:version "?v?|v=)(\d+)', result.stdout + result.stderr)
    return version is not None and int(version[1]) >= min_major_version


def _get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "shoal-servers"


def _install_cached(name: str, install: Callable[[Path], None]) -> Path:
    """Return the cache subdirectory `name`, calling `install` with its path unless it is complete.

    A file lock serialises concurrent callers. An interrupted installation is deleted and repeated.
    """
    directory = _get_cache_directory() / name
    completion_marker = directory / ".complete"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with (directory.parent / f"{name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            completion_marker.touch()
    return directory


def _run_download_command(
    command: Sequence[str | Path], remedy: str, environment: Mapping[str, str] | None = None
) -> None:
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        output = " ".join((result.stdout + result.stderr).split())[:300]
        raise ProgramUnavailableError(
            f"{Path(command[0]).name} failed to download a server ({output}): {remedy}."
        )
