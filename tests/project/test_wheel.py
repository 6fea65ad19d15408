import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WHEEL_PATH_BY_DIRECTORY = {"shoal": "shoal", "bootstrap": "shoal/bootstrap", "worker": "shoal/worker"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel built from only the files that .dockerignore includes, as in the Docker image's build."""
    source_directory = tmp_path_factory.mktemp("source")
    for name in [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line[:1] == "!"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source_directory / name)
    script = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=source_directory, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    with zipfile.ZipFile(next(source_directory.glob("dist/*.whl"))) as archive:
        yield archive


def test_wheel_contains_every_source_and_data_file_under_shoal_package(wheel):
    expected = {
        f"{wheel_path}/{path.relative_to(ROOT / directory)}"
        for directory, wheel_path in WHEEL_PATH_BY_DIRECTORY.items()
        for path in (ROOT / directory).rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


def test_wheel_contains_license_and_notice(wheel):
    assert {Path(name).name for name in wheel.namelist() if "/licenses/" in name} == {"LICENSE", "NOTICE"}


def test_notice_lists_every_compiled_data_file(wheel):
    compiled = {name for name in wheel.namelist() if name.endswith((".npy", ".npz"))}
    assert compiled == set(re.findall(r"^shoal/\S+", (ROOT / "NOTICE").read_text(), flags=re.MULTILINE))
