import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def project_files(tmp_path, monkeypatch):
    """Copy the build files, and remove the variables that an enclosing make exports."""
    for name in ["Makefile", "pyproject.toml", ".python-version"]:
        shutil.copy(ROOT / name, tmp_path)
    for name in ["MAKEFLAGS", "MAKELEVEL", "PYTHON", "VENV", "ARGS"]:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def isolated_path(tmp_path, monkeypatch):
    """Set PATH to `pyenv/shims`, `local bin` and a directory that has make but no Python."""
    (tmp_path / "utilities").mkdir()
    for name in ["make", "cat"]:
        (tmp_path / "utilities" / name).symlink_to(shutil.which(name))
    directories = [str(tmp_path / name) for name in ["pyenv/shims", "local bin", "utilities"]]
    monkeypatch.setenv("PATH", os.pathsep.join(directories))
    monkeypatch.setenv("PYENV_ROOT", str(tmp_path / "pyenv"))


def run_make(directory, *arguments):
    return subprocess.run(["make", *arguments], cwd=directory, capture_output=True, text=True)


def write_interpreter(path, version):
    """Write a Python that reports `version`, such as "3.15.1". With None it fails, as a pyenv shim can."""
    script = "exit 127"
    if version:
        code = f"import sys; sys.version_info = ({version.replace('.', ',')}); exec(sys.argv[2])"
        script = f'[ "$1" = --version ] && echo Python {version} || "{sys.executable}" -c "{code}" "$@"'
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


FAILING_SHIMS = dict.fromkeys(f"pyenv/shims/python{suffix}" for suffix in ["3", "3.14", "3.15"])


@pytest.mark.usefixtures("isolated_path")
@pytest.mark.parametrize(
    ("interpreters", "expected"),
    [
        ({"local bin/python3": "3.15.1", "local bin/python3.14": "3.14.8"}, "local bin/python3.14"),
        ({"local bin/python3": "3.11.2", "local bin/python3.15": "3.15.1"}, "local bin/python3.15"),
        ({"local bin/python3": "3.16.0"}, "local bin/python3"),
        (FAILING_SHIMS | {"local bin/python3.14": "3.14.8"}, "local bin/python3.14"),
        (
            FAILING_SHIMS | {"pyenv/versions/3.15.1/bin/python3": "3.15.1"},
            "pyenv/versions/3.15.1/bin/python3",
        ),
        (
            {"local bin/python3": "3.15.1", "pyenv/versions/3.14.8/bin/python3": "3.14.8"},
            "pyenv/versions/3.14.8/bin/python3",
        ),
    ],
)
def test_find_python_prefers_the_pinned_version_and_falls_back_to_a_later_one(
    tmp_path, interpreters, expected
):
    for path, version in interpreters.items():
        write_interpreter(tmp_path / path, version)
    assert run_make(tmp_path, "find-python").stdout == f"{tmp_path / expected}\n"


@pytest.mark.usefixtures("isolated_path")
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "none is on PATH. Install it"),
        (["PYTHON=python3"], "PYTHON=python3 is Python 3.13.0. Unset PYTHON"),
    ],
)
def test_make_rejects_old_python_with_remedy(tmp_path, arguments, expected):
    write_interpreter(tmp_path / "local bin/python3", "3.13.0")
    result = run_make(tmp_path, "demo", *arguments)
    assert result.returncode != 0
    assert f"needs Python 3.14 or later with the venv module, and {expected}" in result.stderr
    assert not (tmp_path / ".venv").exists()


@pytest.mark.parametrize("target", ["demo", "test"])
@pytest.mark.parametrize(("version", "expected"), [("3.11.7", "Python 3.11.7"), (None, "not runnable")])
def test_make_rejects_old_or_broken_venv_with_remedy(tmp_path, target, version, expected):
    write_interpreter(tmp_path / ".venv/bin/python", version)
    for name in ["bin/pip", ".shoal", ".shoal-dev"]:
        (tmp_path / ".venv" / name).touch()
    result = run_make(tmp_path, target)
    assert result.returncode != 0
    assert f"the interpreter of .venv is {expected}. Delete .venv and run make again." in result.stderr


def test_make_types_reports_errors_in_every_source_directory_and_across_packages(tmp_path):
    directories = ["shoal", "bootstrap", "worker", "benchmarks", "tools"]
    for directory in directories:
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "__init__.py").write_text("count = 1")
        (tmp_path / directory / "wrong.py").write_text("from shoal.worker import count\nname: str = count")
    result = run_make(tmp_path, "types", f"VENV={sys.prefix}", f"--old-file={sys.prefix}/.shoal-dev")
    assert result.returncode != 0
    for directory in directories:
        assert f"{directory}/wrong.py:2: error: Incompatible types in assignment" in result.stdout
