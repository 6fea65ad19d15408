import pytest

from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store
from tests.pipeline.fixtures import create_bootstrapped_pipeline
from tests.store.fixtures import redis_settings, sqlite_settings, store, store_settings  # noqa: F401


@pytest.fixture
def memory_store():
    with open_store(StoreSettings(":memory:")) as opened_store:
        yield opened_store


@pytest.fixture
def pipeline(memory_store):
    """A bootstrapped pipeline on an in-memory store, for tests that do not depend on the backend."""
    return create_bootstrapped_pipeline(memory_store)


@pytest.fixture
def sqlite_pipeline(sqlite_settings):  # noqa: F811
    with open_store(sqlite_settings) as opened_store:
        yield create_bootstrapped_pipeline(opened_store)
