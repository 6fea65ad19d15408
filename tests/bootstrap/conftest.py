import pytest

from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents


@pytest.fixture
def empty_harness():
    harness = Harness(":memory:")
    with harness.store:
        yield harness


@pytest.fixture
def harness(empty_harness):
    """Generation 1 has a cluster of 30 documents for each of the first four topics."""
    empty_harness.run_bootstrap(make_documents(*FIRST_TOPICS), clusters=4)
    return empty_harness
