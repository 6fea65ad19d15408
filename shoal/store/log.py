"""The log of changes since the live snapshot. Outside the store, a log key is an opaque string."""

from collections.abc import Iterator, Mapping
from itertools import batched
from typing import NamedTuple

from shoal.store.base import LOG, Store, WriteBatch, parse_log_position
from shoal.store.records import LogEntry
from shoal.store.schema import decode_value, encode_value

ENTRY_BATCH_SIZE = 32


class LogGap(Exception):
    """The log does not continue from the requested key, because it was compacted or lost writes."""


class LogRecord(NamedTuple):
    """A decoded log entry with its key, position and size."""

    key: str
    position: int  # counted from 1
    entry: LogEntry
    size: int  # bytes of the encoded entry


def append_entry(write: WriteBatch, entry: LogEntry) -> None:
    """Make `write` append `entry` to the log."""
    write.log_entry = encode_value(entry)


def read_log(store: Store, last_log_key: str, cached_entries: Mapping[str, bytes]) -> Iterator[LogRecord]:
    """Yield the entries of `store` after `last_log_key`, or from the first if that is empty.

    `cached_entries` maps a write's token to its encoded entry, which is then not fetched. Raises LogGap if
    `last_log_key` or a later entry is missing.
    """
    keys = store.list_keys(LOG, last_log_key)
    if last_log_key and (not keys or keys.pop(0) != last_log_key):
        raise LogGap(last_log_key)
    position = parse_log_position(last_log_key)
    for batch in batched(keys, ENTRY_BATCH_SIZE, strict=False):
        values = store.get_existing([key for key in batch if parse_log_token(key) not in cached_entries])
        for key in batch:
            value = values.get(key) or cached_entries.get(parse_log_token(key))
            position += 1
            if not value or parse_log_position(key) != position:
                raise LogGap(key)
            yield LogRecord(key, position, decode_value(value, LogEntry), len(value))


def trim_log(store: Store, write: WriteBatch, snapshot_log_key: str) -> None:
    """Make `write` delete the log entries of `store` before `snapshot_log_key`, and empty that entry.

    Its key remains, so that a reader can verify that no later entry is missing. Nothing is deleted if
    `snapshot_log_key` is empty.
    """
    if snapshot_log_key:
        write.delete_keys(key for key in store.list_keys(LOG) if key < snapshot_log_key)
        write.put[snapshot_log_key] = b""


def parse_log_token(key: str) -> str:
    """Return the token of the write that appended the log entry with `key`."""
    return key.rpartition("/")[2]
