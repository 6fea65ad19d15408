"""The store interface: an ordered key-value map, a document index, and an atomic write to both."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from shoal.errors import ShoalError

LOG = "log/"


class StoreUnavailable(ShoalError):
    """A transient error: retry later. A write that raised it may or may not have been applied."""


class StoreUnreachable(StoreUnavailable):
    """The database is down, locked, or temporarily rejects requests."""


class StoreFull(StoreUnavailable):
    """The database has reached its memory limit or filled its disk."""


class StoreDamaged(ShoalError):
    """The store called `name` is corrupt. `cause` describes the check that failed."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"{name} is damaged ({cause}). Restore a backup into a new file.")
        self.cause = cause


class MalformedUrl(ShoalError):
    """--store looks like a URL but is invalid. The message omits the value, which may hold a password."""

    def __init__(self) -> None:
        super().__init__(
            "--store is not a URL such as redis://user:password@host:6379/0. "
            "Percent-encode any / ? # or @ in the password, and start an unusual path with ./"
        )


class Usage(NamedTuple):
    """The memory or disk usage of a database."""

    used_bytes: int  # bytes, summed over all namespaces
    limit_bytes: int  # bytes; 0 if there is no limit


@dataclass
class WriteBatch:
    """A conditional write. It is applied atomically, and at most once however often it is sent.

    It conflicts, and changes nothing, unless both conditions hold:

    - Each key of `preconditions` has a value that starts with the given ASCII prefix, or is absent if the
      prefix is None.
    - Each fingerprint of `index_inserts` is absent from the index, or is also in `index_deletes`.
    """

    preconditions: dict[str, bytes | None] = field(default_factory=dict)
    put: dict[str, bytes | None] = field(default_factory=dict)  # a value of None deletes the key
    # Page number -> fingerprints of the documents added to that page.
    index_inserts: dict[int, list[int]] = field(default_factory=dict)
    index_deletes: list[int] = field(default_factory=list)  # fingerprints
    # Appended to the log, under `format_log_key(last position + 1, token)`.
    log_entry: bytes | None = None
    # Set for a write that frees space, or that such a write depends on: a full store then accepts it.
    allow_when_full: bool = False
    # The idempotency token, by which a backend detects a retry of this write.
    token: str = field(default_factory=lambda: secrets.token_hex(8))

    def delete_keys(self, keys: Iterable[str]) -> None:
        """Add the deletion of `keys` to this write."""
        self.put.update(dict.fromkeys(keys))


def format_log_key(position: int, token: str) -> str:
    """Return the key of the log entry at `position`, appended by the write with `token`."""
    return f"{LOG}{position:016d}/{token}"


def parse_log_position(key: str) -> int:
    """Return the position in the log key `key`, counted from 1, or 0 if `key` is empty."""
    return int(key.split("/")[1]) if key else 0


class Store(ABC):
    """One namespace of a database. It is thread-safe, and each abstract method is atomic."""

    name: str  # the path or URL for messages, without any password

    @abstractmethod
    def get_values(self, keys: Sequence[str]) -> list[bytes | None]:
        """Return the value of each of `keys`, in order, with None for an absent key."""

    @abstractmethod
    def list_keys(self, prefix: str, start: str = "", limit: int = -1) -> list[str]:
        """Return the sorted keys that have `prefix` and are >= `start`: at most `limit`, or all for -1."""

    @abstractmethod
    def locate_pages(self, fingerprints: Sequence[int]) -> dict[int, int]:
        """Return {fingerprint: page number} for the `fingerprints` (unsigned, 63 bits) in the index."""

    @abstractmethod
    def write(self, write: WriteBatch) -> bool:
        """Apply `write` atomically. Return False on a conflict, in which case nothing changed."""

    @abstractmethod
    def replace_contents(self) -> AbstractContextManager[Store]:
        """Return a context that yields an empty store to fill. Do not use this store inside the context.

        On a normal exit, the filled store replaces this namespace in one atomic step. After an exception or
        a kill, the namespace is unchanged.
        """

    @abstractmethod
    def get_usage(self) -> Usage:
        """Return the size and the size limit of the database."""

    @abstractmethod
    def check_configuration(self) -> None:
        """Raise ShoalError if the database's configuration is unsupported or could lose written data."""

    @abstractmethod
    def purge_deleted(self) -> None:
        """Remove remaining copies of deleted values, as far as the backend can access them."""

    @abstractmethod
    def close(self) -> None:
        """Close the connection to the database."""

    def get_value(self, key: str) -> bytes | None:
        """Return the value of `key`, or None if it is absent."""
        return self.get_values([key])[0]

    def iter_key_batches(self, prefix: str, batch_size: int, start: str = "") -> Iterator[list[str]]:
        """Yield the sorted keys that have `prefix` and are >= `start`, in lists of at most `batch_size`.

        Each list is a separate request, so that a long scan does not block other clients.
        """
        while keys := self.list_keys(prefix, start, batch_size):
            yield keys
            if len(keys) < batch_size:
                return
            start = get_next_key(keys[-1])

    def list_all_keys(self, prefix: str) -> list[str]:
        """Return every key that has `prefix`, sorted. The listing is batched, and so not atomic."""
        return [key for keys in self.iter_key_batches(prefix, 10_000) for key in keys]

    def iter_items(self, prefix: str) -> Iterator[tuple[str, bytes]]:
        """Yield (key, value) for each key that has `prefix`, in key order. The values must be small."""
        for keys in self.iter_key_batches(prefix, 2000):
            yield from self.get_existing(keys).items()

    def get_existing(self, keys: Sequence[str]) -> dict[str, bytes]:
        """Return {key: value} for the `keys` that exist."""
        return {
            key: value for key, value in zip(keys, self.get_values(keys), strict=True) if value is not None
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def get_next_key(key: str) -> str:
    """Return the smallest key that is greater than `key`. Keys contain no NUL."""
    return key + "\x01"


def get_prefix_end(prefix: str) -> str:
    """Return an exclusive upper bound for the keys that have `prefix`. Keys start with an ASCII letter."""
    return prefix[:-1] + chr(ord(prefix[-1]) + 1) if prefix else "~"
