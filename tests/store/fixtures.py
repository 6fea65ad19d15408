"""Fixtures that provide an empty store on each backend."""

import secrets

import pytest

from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store


@pytest.fixture
def sqlite_settings(tmp_path):
    return StoreSettings(str(tmp_path / "shoal.db"))


@pytest.fixture
def redis_settings(redis_server):
    return StoreSettings(redis_server.url, f"test-{secrets.token_hex(4)}")


@pytest.fixture(params=["sqlite", "redis"])
def store_settings(request):
    return request.getfixturevalue(f"{request.param}_settings")


@pytest.fixture
def store(store_settings):
    with open_store(store_settings) as opened_store:
        yield opened_store


def read_contents(store):
    return dict(store.iter_items(""))
