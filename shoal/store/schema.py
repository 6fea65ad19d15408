"""The keys of a store and the encoding of its values. A change to either requires a higher FORMAT."""

import secrets
import time

import msgspec

from shoal.errors import ShoalError

FORMAT = 2

FORMAT_KEY = "format"  # FORMAT in decimal digits; the one key whose meaning never changes
MIGRATION = "migration"  # while a migration runs: the format that the data still has, in decimal digits
CHECKSUM = "checksum"  # only in an unmodified backup: XXH3-128 of all other keys and values, in hex
HEAD = "head"  # Head
LAST_BOOTSTRAP = "last-bootstrap"  # BootstrapRecord
SNAPSHOTS = "snapshots/"  # + name/byte offset: one part of an encoded model
SUMMARIES = "summaries/"  # + page: PageSummary, after the page's version
PAGES = "pages/"  # + page: DocumentColumns without the texts
TEXTS = "texts/"  # + page
SUCCESSORS = "successors/"  # + cluster id: Retirement
DELETED = "deleted/"  # + document id: the version of its deletion
PENDING_ERASURES = "unerased/"  # + version: deleted ids whose text may still be in the log or a snapshot
EVICTED_SAMPLES = "outliving/"  # + page/version: ids of the samples whose page was evicted before it expired
CORRECTIONS = "corrections/"  # + version: Correction
STAGED = "staged/"  # + generation name/chunk number: StagedChunk
STAGED_GENERATION = "settling"  # the name of the published generation with staged documents left to apply
PENDING_SIZES = "pending-sizes"  # cluster id -> the size delta to add once all of those are applied
SPLIT_REASSIGNMENTS = "rehoming/"  # + version: SplitReassignment
EVENTS = "events/"  # + version/size: OutboxEntry
BACKFILL = "announcing"  # BackfillCursor
PARTITIONS = "partitions/"  # + topic/partition: PartitionState
OUTBOXES = "outboxes/"  # + topic/partition/offset: the records to publish
LEASES = "leases/"  # + name: the holder's token and the expiry time

ETAG_LENGTH = 16


encode_value = msgspec.msgpack.encode


def decode_value[T](value: bytes, value_type: type[T]) -> T:
    """Return the MessagePack `value` decoded as `value_type`."""
    return msgspec.msgpack.decode(value, type=value_type)


def generate_etag() -> bytes:
    """Return a random ASCII etag. As a value's prefix, it lets a short precondition identify that value."""
    return secrets.token_hex(ETAG_LENGTH // 2).encode()


def format_numbered_key(prefix: str, number: int) -> str:
    """Return `prefix` followed by `number`, zero-padded so that the keys sort numerically."""
    return f"{prefix}{number:019d}"


def parse_key_number(key: str) -> int:
    """Return the number that follows the prefix of `key`."""
    return int(key.split("/")[1])


def get_time_microseconds() -> int:
    """Return the current Unix time in microseconds, the unit of versions, positions and page numbers."""
    return time.time_ns() // 1000


def check_format(stored_format: bytes | None, store_name: str) -> None:
    """Raise ShoalError, naming `store_name`, if `stored_format` is above FORMAT. None is accepted."""
    if stored_format is not None and int(stored_format) > FORMAT:
        raise ShoalError(
            f"The store {store_name} has format {int(stored_format)}, "
            f"and this Shoal reads up to format {FORMAT}. Upgrade Shoal."
        )
