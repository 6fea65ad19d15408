"""The Redis backend: four Redis keys for each namespace, which write.lua changes atomically.

- `values`: a hash from each store key to its value.
- `keys`: a sorted set of the store keys, all with score 0, for lexicographic range queries.
- `index`: a hash from each document fingerprint to its page number.
- `receipts`: a sorted set of the tokens of recent writes, which makes a retry idempotent.
"""

import contextlib
import dataclasses
import re
import secrets
from collections.abc import Iterator, Sequence
from importlib.resources import files
from itertools import batched, chain, repeat
from typing import Any, override
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import ExponentialBackoff
from redis.retry import Retry

from shoal.errors import ShoalError
from shoal.store.base import (
    MalformedUrl,
    Store,
    StoreFull,
    StoreUnavailable,
    StoreUnreachable,
    Usage,
    WriteBatch,
    get_prefix_end,
)

SOCKET_TIMEOUT_SECONDS = 5
# How many tokens of recent writes are kept to detect a retry. More use more memory.
MAX_RECEIPTS = 20_000
# Arguments per command in write.lua. It must be even, since a batch may hold field-value pairs.
LUA_BATCH_SIZE = 2000
STAGING_PREFIX = "restore:"
# A longer TTL lets a restore pause longer between two writes, but a killed restore's keys use memory longer.
STAGING_TTL_SECONDS = 300
OWNER_KEY = "~owner"  # sorts after every key of the store, so that no listing includes it
# The codes of the error replies after which a retry may succeed.
TRANSIENT_ERROR_PREFIXES = ("BUSY", "MISCONF", "NOREPLICAS", "MASTERDOWN")


def redact_url(url: str) -> str:
    """Return `url` without its credentials and its query, which may also hold a password."""
    scheme, _, address = url.partition("://")
    return f"{scheme}://{address.partition('?')[0].rpartition('@')[2]}"


def split_into_batches(values: Sequence[str]) -> list[Sequence[str]]:
    """Return `values` in batches that are small enough for Lua's `unpack`."""
    return list(batched(values, LUA_BATCH_SIZE, strict=False))


def create_client(url: str) -> Any:
    """Return a Redis client for `url` that is not connected yet. Raise MalformedUrl if `url` is invalid."""
    with contextlib.suppress(ValueError, TypeError):
        parts = urlsplit(url)
        # redis-py would misread a password with an unescaped / ? or # as the host, and would ignore a
        # non-numeric path.
        if url.count("@") == parts.netloc.count("@") and (
            parts.scheme == "unix" or re.fullmatch(r"/?\d*/?", parts.path)
        ):
            client = redis.Redis.from_url(
                url,
                socket_timeout=SOCKET_TIMEOUT_SECONDS,
                socket_connect_timeout=SOCKET_TIMEOUT_SECONDS,
                retry=Retry(ExponentialBackoff(cap=0.5, base=0.05), retries=2),
            )
            client.connection_pool.make_connection()  # opens no socket, but validates the URL's options
            return client
    raise MalformedUrl


class RedisStore(Store):
    """A namespace in Redis, which processes on several machines may share.

    Args:
        url: A redis://, rediss:// or unix:// URL.
        namespace: The namespace, which is the hash tag of the Redis keys.
        read_only: Whether `write` raises ShoalError.
        key_prefix: Text to insert after the hash tag in the name of each Redis key.
    """

    def __init__(self, url: str, namespace: str, read_only: bool, key_prefix: str = "") -> None:
        self._client = create_client(url)
        self._url = url
        self._namespace = namespace
        self.name = redact_url(url)
        self._read_only = read_only
        self._key_names = make_key_names(namespace, key_prefix)
        self._values_key, self._order_key, self._index_key, _ = self._key_names
        script = files(__package__).joinpath("write.lua").read_text()
        # With a shebang line, a full server rejects the script before it starts, never midway.
        self._write_script = self._client.register_script(f"#!lua\n{script}")
        self._allow_oom_write_script = self._client.register_script(f"#!lua flags=allow-oom\n{script}")

    @override
    def get_values(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._translate_errors():
            return self._client.hmget(self._values_key, keys) if keys else []

    @override
    def list_keys(self, prefix: str, start: str = "", limit: int = -1) -> list[str]:
        with self._translate_errors():
            min_bound, max_bound = f"[{max(prefix, start)}", f"({get_prefix_end(prefix)}"
            return [
                key.decode()
                for key in self._client.zrangebylex(self._order_key, min_bound, max_bound, 0, limit)
            ]

    @override
    def locate_pages(self, fingerprints: Sequence[int]) -> dict[int, int]:
        with self._translate_errors():
            pages = self._client.hmget(self._index_key, fingerprints) if fingerprints else []
        return {fingerprint: int(page) for fingerprint, page in zip(fingerprints, pages, strict=True) if page}

    @override
    def write(self, write: WriteBatch) -> bool:
        if self._read_only:
            raise ShoalError(f"The store {self.name} was opened for reading only.")
        values = {key: value for key, value in write.put.items() if value is not None}
        arguments = [msgspec.msgpack.encode(build_write_plan(write, list(values))), *values.values()]
        if write.log_entry is not None:
            arguments.append(write.log_entry)
        with self._translate_errors():
            return bool(
                (self._allow_oom_write_script if write.allow_when_full else self._write_script)(
                    self._key_names, arguments
                )
            )

    @override
    @contextlib.contextmanager
    def replace_contents(self) -> Iterator[Store]:
        """Yield a StagingStore. Redis holds both the old and the new contents until a script swaps them."""
        with StagingStore(self._url, self._namespace) as staging:
            try:
                staging.create_keys()
                yield staging
                staging.replace_namespace()
            finally:
                with contextlib.suppress(StoreUnavailable):  # the staged keys then expire
                    staging.delete_keys()

    @override
    def get_usage(self) -> Usage:
        with self._translate_errors():
            memory = self._client.info("memory")
        return Usage(memory["used_memory"], memory.get("maxmemory", 0))

    @override
    def check_configuration(self) -> None:
        with self._translate_errors():
            server_info = self._client.info()
        if int(str(server_info["redis_version"]).split(".")[0]) < 7:
            raise ShoalError(
                f"{self.name} is Redis {server_info['redis_version']}. Shoal needs Redis 7 or later."
            )
        if server_info.get("cluster_enabled"):
            raise ShoalError(f"{self.name} runs in cluster mode. Shoal needs a Redis with a single primary.")
        # Shoal's keys have no TTL, so the volatile-* policies never evict them.
        if (policy := server_info.get("maxmemory_policy", "")).startswith("allkeys"):
            raise ShoalError(
                f"Redis at {self.name} may silently evict Shoal's data: its maxmemory-policy is {policy}. "
                "Set that to noeviction."
            )

    @override
    def purge_deleted(self) -> None:
        """Delete the keys staged by a killed restore. RDB and AOF files keep a value until rewritten."""
        with self._translate_errors():
            self._client.unlink(*make_key_names(self._namespace, STAGING_PREFIX))

    @override
    def close(self) -> None:
        self._client.close()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise translate_error(error, self.name) from error


class StagingStore(RedisStore):
    """A second set of keys for `namespace` at `url`, with a TTL that each write renews.

    Each of the three data keys has an OWNER_KEY entry, to detect a key that expired and was recreated.
    """

    def __init__(self, url: str, namespace: str) -> None:
        super().__init__(url, namespace, read_only=False, key_prefix=STAGING_PREFIX)
        self._token = secrets.token_hex(8)

    def create_keys(self) -> None:
        """Create empty staged keys. Another restore that is using them fails at its next write."""
        with self._translate_errors(), self._client.pipeline() as pipeline:
            pipeline.unlink(*self._key_names)
            pipeline.hset(self._values_key, OWNER_KEY, self._token).hset(
                self._index_key, OWNER_KEY, self._token
            )
            pipeline.zadd(self._order_key, {OWNER_KEY: 0})
            self._renew_expiry(pipeline)

    @override
    def write(self, write: WriteBatch) -> bool:
        applied = super().write(
            dataclasses.replace(write, preconditions=write.preconditions | {OWNER_KEY: self._token.encode()})
        )
        if not applied and not self._is_owner():
            raise self._build_ownership_error()
        with self._translate_errors(), self._client.pipeline() as pipeline:
            self._renew_expiry(pipeline)
        return applied

    def replace_namespace(self) -> None:
        """Rename the staged keys over the namespace's own, atomically."""
        script = self._client.register_script(files(__package__).joinpath("replace.lua").read_text())
        with self._translate_errors():
            if not script([*make_key_names(self._namespace), *self._key_names], [OWNER_KEY, self._token]):
                raise self._build_ownership_error()

    def delete_keys(self) -> None:
        """Delete the staged keys, unless another restore has taken them over."""
        if self._is_owner():
            self.purge_deleted()

    def _is_owner(self) -> bool:
        return self.get_value(OWNER_KEY) == self._token.encode()

    def _renew_expiry(self, pipeline: Any) -> None:
        for name in self._key_names:
            pipeline.expire(name, STAGING_TTL_SECONDS)
        pipeline.execute()

    def _build_ownership_error(self) -> ShoalError:
        return ShoalError(
            f"The data staged in {self.name} expired, or another restore or an erasure deleted it. "
            "Stop the workers and run the restore again."
        )


def make_key_names(namespace: str, prefix: str = "") -> list[str]:
    """Return the names of the four Redis keys of `namespace`, with `prefix` after the hash tag."""
    return [f"shoal:{{{namespace}}}:{prefix}{part}" for part in ("values", "keys", "index", "receipts")]


def build_write_plan(write: WriteBatch, put_keys: list[str]) -> dict[str, object]:
    """Return `write` as the plan that write.lua reads. `put_keys` are the keys of the values in ARGV.

    Page numbers and fingerprints are sent as strings, since Lua's numbers have only 53 bits of precision.
    """
    inserts = {str(page): list(map(str, fingerprints)) for page, fingerprints in write.index_inserts.items()}
    deletes = list(map(str, write.index_deletes))
    pairs = chain.from_iterable(zip(fingerprints, repeat(page)) for page, fingerprints in inserts.items())
    return {
        "token": write.token,
        "max_receipts": MAX_RECEIPTS,
        "absent": [key for key, prefix in write.preconditions.items() if prefix is None],
        "present": [key for key, prefix in write.preconditions.items() if prefix == b""],
        "prefixes": {key: prefix.decode("ascii") for key, prefix in write.preconditions.items() if prefix},
        "absent_fingerprints": split_into_batches(list(set().union(*inserts.values()).difference(deletes))),
        "has_log_entry": write.log_entry is not None,
        "delete": split_into_batches([key for key, value in write.put.items() if value is None]),
        "put": put_keys,
        "index_deletes": split_into_batches(deletes),
        "index_inserts": split_into_batches(list(chain.from_iterable(pairs))),
    }


def translate_error(error: redis.RedisError, store_name: str) -> ShoalError:
    """Return the ShoalError, with cause and remedy, for the Redis `error` on the store `store_name`."""
    cause = " ".join(str(error).split()).rstrip(".")
    if isinstance(error, redis.OutOfMemoryError):
        return StoreFull(
            f"Redis at {store_name} is out of memory. Raise its maxmemory, or lower --retain-megabytes."
        )
    if isinstance(error, redis.AuthenticationError):
        return ShoalError(
            f"Redis at {store_name} refused the user name or password. Set them in the --store URL."
        )
    transient_errors = redis.ConnectionError | redis.TimeoutError | redis.ReadOnlyError
    if isinstance(error, transient_errors) or cause.startswith(TRANSIENT_ERROR_PREFIXES):
        return StoreUnreachable(f"Cannot use Redis at {store_name}: {cause}. Check the server and --store.")
    return ShoalError(
        f"Redis at {store_name} refused a command: {cause}. Check --store and the user's permissions."
    )
