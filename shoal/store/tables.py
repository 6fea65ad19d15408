"""The accessor of each key family in `schema.py`.

The head, log, pages, snapshots, leases, partitions and checksum have modules of their own.
"""

from typing import NamedTuple

from shoal.store import schema
from shoal.store.accessors import Codec, Table, Value, build_etag_codec, build_msgpack_codec
from shoal.store.base import WriteBatch
from shoal.store.pages import PageSummary
from shoal.store.records import (
    BackfillCursor,
    BootstrapRecord,
    Correction,
    OutboxEntry,
    Retirement,
    SplitReassignment,
    StagedChunk,
)


class OutboxKey(NamedTuple):
    """Identifies an entry of the events outbox."""

    version: int
    size: int  # bytes of the encoded entry


class EvictionKey(NamedTuple):
    """Identifies one eviction from one page."""

    page: int
    version: int


def _build_pair_codec[K: (OutboxKey, EvictionKey)](key_type: type[K]) -> Codec[K, str]:
    return Codec(
        lambda key: f"{NUMBER_KEY.encode(key[0])}/{key[1]}", lambda text: key_type(*map(int, text.split("/")))
    )


ID_KEY = Codec[str, str](str, str)
NUMBER_KEY = Codec[int, str](lambda number: schema.format_numbered_key("", number), int)
_DECIMAL = Codec[int, bytes](lambda number: b"%d" % number, int)
_IDS = build_msgpack_codec(list[str])
_SUMMARY = Codec[PageSummary, bytes](PageSummary.to_bytes, PageSummary.from_bytes)

STORE_FORMAT = Value(schema.FORMAT_KEY, _DECIMAL)
MIGRATION_SOURCE_FORMAT = Value(schema.MIGRATION, _DECIMAL)
LAST_BOOTSTRAP = Value(schema.LAST_BOOTSTRAP, build_msgpack_codec(BootstrapRecord))
BACKFILL = Value(schema.BACKFILL, build_etag_codec(BackfillCursor))
# The name of the published generation whose staged documents are not all applied yet.
STAGED_GENERATION = Value(schema.STAGED_GENERATION, Codec[str, bytes](str.encode, bytes.decode))
PENDING_SIZES = Value(schema.PENDING_SIZES, build_msgpack_codec(dict[str, int]))

# By cluster id.
SUCCESSORS = Table(schema.SUCCESSORS, ID_KEY, build_msgpack_codec(Retirement))
# By document id: the version of its deletion.
DELETIONS = Table(schema.DELETED, ID_KEY, build_msgpack_codec(int))
# By page number.
PAGE_SUMMARIES = Table(schema.SUMMARIES, NUMBER_KEY, _SUMMARY)
# By version.
CORRECTIONS = Table(schema.CORRECTIONS, NUMBER_KEY, build_msgpack_codec(Correction))
PENDING_ERASURES = Table(schema.PENDING_ERASURES, NUMBER_KEY, _IDS)
SPLIT_REASSIGNMENTS = Table(schema.SPLIT_REASSIGNMENTS, NUMBER_KEY, build_etag_codec(SplitReassignment))

EVICTED_SAMPLES = Table(schema.EVICTED_SAMPLES, _build_pair_codec(EvictionKey), _IDS)
EVENTS_OUTBOX = Table(schema.EVENTS, _build_pair_codec(OutboxKey), build_msgpack_codec(OutboxEntry))
# The chunks of all pending generations, by "name/chunk number".
STAGED_CHUNKS = Table(schema.STAGED, ID_KEY, build_msgpack_codec(StagedChunk))
_ENCODED_EVENTS_OUTBOX = Table(schema.EVENTS, _build_pair_codec(OutboxKey), Codec[bytes, bytes](bytes, bytes))


def get_staged_chunks(generation_name: str) -> Table[int, StagedChunk]:
    """Return the table, by chunk number, of the documents staged under `generation_name`."""
    return Table(f"{schema.STAGED}{generation_name}/", NUMBER_KEY, build_msgpack_codec(StagedChunk))


def create_outbox_entry(write: WriteBatch, version: int, entry: OutboxEntry) -> None:
    """Make `write` add `entry` to EVENTS_OUTBOX at `version`. The key includes the entry's encoded size."""
    data = schema.encode_value(entry)
    _ENCODED_EVENTS_OUTBOX[OutboxKey(version, len(data))].create(write, data)
