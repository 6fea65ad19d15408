import shutil

import pytest

from tests.query.fixtures import CliHarness, write_documents


@pytest.fixture(scope="package")
def bootstrapped_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    CliHarness(directory).run_command("bootstrap", write_documents(directory), "--clusters", "3")
    return directory


@pytest.fixture
def cli(bootstrapped_directory, tmp_path):
    """Return a harness on a copy of the store: six documents each on cars, baking and astronomy."""
    return CliHarness(shutil.copytree(bootstrapped_directory, tmp_path / "store"))
