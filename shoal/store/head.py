"""The head record, which names the live generation. Every model change has a precondition on its etag."""

import msgspec

from shoal.settings.store import DEFAULT_RETAIN_DOCUMENTS, DEFAULT_RETAIN_MEGABYTES
from shoal.store.base import Store, WriteBatch, parse_log_position
from shoal.store.schema import (
    ETAG_LENGTH,
    FORMAT,
    FORMAT_KEY,
    HEAD,
    MIGRATION,
    check_format,
    decode_value,
    encode_value,
    generate_etag,
)
from shoal.store.snapshots import SnapshotReference


class Generation(msgspec.Struct, frozen=True):
    """One published model, from a bootstrap or a cold start."""

    number: int
    created: float  # Unix seconds
    summary: bytes  # the encoded BootstrapSummary; empty after a cold start
    snapshot: SnapshotReference


class RetentionLimits(msgspec.Struct, frozen=True):
    """The maximum count, size and age of the retained documents."""

    documents: int = DEFAULT_RETAIN_DOCUMENTS
    bytes: int = DEFAULT_RETAIN_MEGABYTES * 2**20
    age: float | None = None  # seconds


class LogTotals(msgspec.Struct, frozen=True):
    """The counters of one log entry, or their aggregate over a range of entries."""

    documents: int = 0  # retained documents
    bytes: int = 0  # their stored size
    version: int = 0  # the highest version allocated
    evicted: int = 0  # documents that a retention limit removed, or that a bootstrap did not store

    def __add__(self, other: LogTotals) -> LogTotals:
        return LogTotals(
            self.documents + other.documents,
            self.bytes + other.bytes,
            max(self.version, other.version),
            self.evicted + other.evicted,
        )


class Head(msgspec.Struct, frozen=True):
    """The root record of a store. It is stored after an etag."""

    id: str  # random; distinguishes a store that lost its last writes from a new store
    generations: tuple[Generation, ...]  # the last is live
    # The key of the last log entry that the live snapshot includes.
    snapshot_log_key: str = msgspec.field(name="anchor")
    # The totals up to and including that entry.
    totals: LogTotals = msgspec.field(name="tally")
    limits: RetentionLimits = RetentionLimits()
    # When deleted and expired texts were last erased from the log and the snapshots, in Unix seconds.
    erased_at: float = 0.0
    # Whether a worker has run on this store. Until then, no outbox entries are written.
    outbox_enabled: bool = msgspec.field(name="listened_to", default=False)
    # Whether the first generation's staged documents are still being applied.
    initial_load_pending: bool = msgspec.field(name="filling", default=False)
    paused: bool = False  # set by one writer to make the other writers wait

    @property
    def snapshot_position(self) -> int:
        """The log position of `snapshot_log_key`, or 0 if the live snapshot includes no entry."""
        return parse_log_position(self.snapshot_log_key)


def put_head(write: WriteBatch, head: Head) -> None:
    """Make `write` store `head` with a new etag."""
    write.put[HEAD] = generate_etag() + encode_value(head)


def read_head(value: bytes) -> Head:
    """Return the head decoded from `value`, the stored bytes including the etag."""
    return decode_value(value[ETAG_LENGTH:], Head)


def has_head(store: Store) -> bool:
    """Return whether `store` has a model."""
    return store.get_value(HEAD) is not None


def fetch_head(store: Store, known_etag: bytes | None) -> tuple[int, bytes | None, Head | None]:
    """Return the format of the data in `store`, the head's etag and the head, in one round trip.

    The etag is None if there is no head. The head is also None if its etag is still `known_etag`, which
    saves decoding it. Raises ShoalError if the format is too new.
    """
    stored_format, migrating_from, value = store.get_values([FORMAT_KEY, MIGRATION, HEAD])
    check_format(stored_format, store.name)
    data_format = int(migrating_from or stored_format or FORMAT)
    if value is None:
        return data_format, None, None
    etag = value[:ETAG_LENGTH]
    return data_format, etag, None if etag == known_etag else read_head(value)


def require_head(write: WriteBatch, etag: bytes | None, last_log_key: str) -> None:
    """Add the preconditions to `write` that the head has `etag` and that the log still has `last_log_key`.

    An `etag` of None requires that there is no head. An empty `last_log_key` requires nothing of the log.
    """
    write.preconditions[HEAD] = etag
    if last_log_key:
        write.preconditions[last_log_key] = b""
