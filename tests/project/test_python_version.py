"""Files that cannot read .python-version must agree with it."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_requires_python_starts_at_the_pinned_version():
    assert PROJECT["requires-python"] == f">={PYTHON_VERSION}"


def test_every_dockerfile_stage_uses_the_pinned_version():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    assert f"\nARG PYTHON_VERSION={PYTHON_VERSION}\n" in dockerfile.partition("\nFROM ")[0]
    assert set(re.findall(r"^FROM (\S+)", dockerfile, re.MULTILINE)) == {"python:${PYTHON_VERSION}-slim"}


@pytest.mark.parametrize(
    ("extra", "version", "expected"),
    [
        ("dev", PYTHON_VERSION, True),
        ("dev", "3.15", False),
        ("encoder", PYTHON_VERSION, True),
        ("encoder", "3.15", True),  # the install must fail, rather than succeed without an encoder
    ],
)
def test_onnxruntime_is_omitted_only_from_the_dev_extra_on_a_later_python(extra, version, expected):
    requirements = map(Requirement, PROJECT["optional-dependencies"][extra])
    markers = [requirement.marker for requirement in requirements if requirement.name == "onnxruntime"]
    assert any(marker.evaluate({"python_version": version}) for marker in markers) == expected
