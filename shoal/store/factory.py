"""Opens the store that the settings name, and checks its format and configuration."""

import re

from shoal.errors import ShoalError
from shoal.settings.store import DEFAULT_STORE, StoreSettings
from shoal.store.backends.sqlite import SqliteStore
from shoal.store.base import MalformedUrl, Store, WriteBatch
from shoal.store.schema import CHECKSUM, FORMAT, FORMAT_KEY, check_format

REDIS_SCHEMES = ("redis", "rediss", "unix")
# Matches a mistyped URL. Read as a path, "redis:6379" would silently create a separate store per container.
URL_LIKE_PATTERN = re.compile(r"(?i)\s*(rediss?:|unix:|[^/\\]*:([^/\\]*@|\d+(/\d*)?$))")


def open_store(settings: StoreSettings, read_only: bool = False, create: bool = True) -> Store:
    """Return the open store that `settings` names. A ":memory:" store exists until it is closed.

    With `read_only`, nothing is changed and no file is created. Otherwise `create` determines whether a
    missing SQLite file and a missing format key are created.
    """
    store = _open_backend(settings.store or DEFAULT_STORE, settings.namespace, read_only, create)
    try:
        stored_format, checksum = store.get_values([FORMAT_KEY, CHECKSUM])
        check_format(stored_format, store.name)
        if not read_only:
            store.check_configuration()
            if checksum:  # a backup that is opened for writing becomes an ordinary store
                store.write(WriteBatch(put={CHECKSUM: None}))
            if create and stored_format is None:
                store.write(WriteBatch(preconditions={FORMAT_KEY: None}, put={FORMAT_KEY: b"%d" % FORMAT}))
    except BaseException:
        store.close()
        raise
    return store


def _open_backend(location: str, namespace: str, read_only: bool, create: bool) -> Store:
    scheme, separator, address = location.strip().partition("://")
    if not separator:
        if URL_LIKE_PATTERN.match(location):
            raise MalformedUrl
        return SqliteStore(location, namespace, read_only, create and not read_only)
    if scheme.lower() not in REDIS_SCHEMES:
        raise ShoalError(f"--store takes a redis://, rediss:// or unix:// URL or a path, not {scheme}://.")

    from shoal.store.backends.redis import RedisStore  # slow to import

    return RedisStore(f"{scheme.lower()}://{address}", namespace, read_only)
