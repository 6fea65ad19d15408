from tests.store.fixtures import redis_settings, sqlite_settings, store, store_settings  # noqa: F401
