"""Reads the fixtures in `released/`, and decodes a store's values by their key family."""

import ast
import gzip
import json
from pathlib import Path

from shoal.kafka import serialisation
from shoal.store.head import read_head
from shoal.store.leases import parse_expiry
from shoal.store.pages import DocumentColumns, PageSummary
from shoal.store.records import (
    BackfillCursor,
    BootstrapRecord,
    Correction,
    LogEntry,
    OutboxEntry,
    PartitionState,
    Retirement,
    SplitReassignment,
    StagedChunk,
)
from shoal.store.schema import ETAG_LENGTH, decode_value

RELEASED = Path(__file__).parent / "released"


def make_decoder(value_type, etag_count=0):
    """Return a function that skips `etag_count` etags and decodes the rest as `value_type`."""
    return lambda value: decode_value(value[etag_count * ETAG_LENGTH :], value_type)


DECODERS = {
    "announcing": make_decoder(BackfillCursor, etag_count=1),
    "checksum": bytes.decode,
    "corrections": make_decoder(Correction),
    "deleted": make_decoder(int),
    "events": make_decoder(OutboxEntry),
    "format": int,
    "head": read_head,
    "last-bootstrap": make_decoder(BootstrapRecord),
    "leases": parse_expiry,
    # Compaction empties the entry at `Head.snapshot_log_key`.
    "log": lambda value: decode_value(value, LogEntry) if value else None,
    "migration": int,
    "outboxes": serialisation.unpack_records,
    "outliving": make_decoder(list[str]),
    "pages": make_decoder(DocumentColumns),
    "partitions": make_decoder(PartitionState, etag_count=2),
    "pending-sizes": make_decoder(dict[str, int]),
    "rehoming": make_decoder(SplitReassignment, etag_count=1),
    "settling": bytes.decode,
    "snapshots": bytes,  # one part of a model; `read_snapshot` joins the parts
    "staged": make_decoder(StagedChunk),
    "successors": make_decoder(Retirement),
    "summaries": PageSummary.from_bytes,
    "texts": make_decoder(list[str]),
    "unerased": make_decoder(list[str]),
}


def get_key_family(key):
    """Return the part of `key` before its first slash."""
    return key.partition("/")[0]


def read_entries(path):
    """Return the `name: value` lines of the text file at `path` as a dict, without comment lines."""
    lines = path.read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines if line and not line.startswith("#"))


def read_records(format_number):
    """Return the bytes of each record in the records.txt of `format_number`, by name."""
    entries = read_entries(RELEASED / f"format-{format_number}" / "records.txt")
    return {name: ast.literal_eval(literal) for name, literal in entries.items()}


def read_gzip(path):
    """Return the decompressed bytes of the file at `path`."""
    return gzip.decompress(path.read_bytes())


def read_json(path):
    """Return the value in the gzip-compressed JSON file at `path`."""
    return json.loads(read_gzip(path))
