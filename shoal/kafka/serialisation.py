"""Decodes input records into documents, builds output records, and serialises them for an outbox."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, get_args

import msgspec

from shoal.clusters.model.cluster import Event, EventKind
from shoal.documents.errors import BadRecord, Cause
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Assignment, Document, Source, State
from shoal.kafka.admin import Topics
from shoal.kafka.compat import ConsumerRecord

Headers = list[tuple[str, bytes]]

# Keeps a dead letter, with its base64 value, key and headers, under Kafka's default limit of 1 MiB.
MAX_DEAD_LETTER_VALUE_BYTES = 600_000
MAX_MESSAGE_CHARACTERS = 2000
REPLAY_HEADER = ("shoal-replay", b"1")

encode_json = msgspec.json.Encoder().encode

# An assignment repeats its record's key, headers and kept fields, and must fit Kafka's default of 1 MiB.
MAX_ENVELOPE_BYTES = 100_000
MAX_KEPT_FIELDS_BYTES = 800_000
YEAR_10000_MS = 253_402_300_800_000


class OutgoingRecord(msgspec.Struct, array_like=True, gc=False):
    """A record to publish. Outboxes store it as an array, so the field order must not change."""

    topic: str
    value: bytes
    key: bytes | None = None
    headers: Headers | None = None
    output_partition: int | None = None  # taken modulo the partition count; None partitions by key


class ClusterRecord(msgspec.Struct):
    """The JSON value of a record in the clusters topic."""

    cluster: str
    event: EventKind
    label: str
    state: State | Literal["retired"]
    successor: str | None
    origin: str | None


class DeadLetter(msgspec.Struct, omit_defaults=True):
    """The JSON value of a record in the dead-letter topic: a rejected record or a gap in the input."""

    cause: str
    message: str
    source: Source
    timestamp: datetime | None = None
    value: str | None = None
    value_base64: str | None = None  # replaces a value that is not plain text
    truncated: bool = False  # part of the value, or the key and headers, did not fit
    end_offset: int | None = None  # of a gap in the input: the first offset after it

    @property
    def is_gap(self) -> bool:
        return self.cause not in get_args(Cause)


def build_assignment_records(
    topics: Topics, assignments: Sequence[Assignment], records: Sequence[ConsumerRecord]
) -> list[OutgoingRecord]:
    """Return a record for the assignments topic of `topics` for each of `assignments`.

    `records` are the corresponding input records, and each assignment's `source` is set from its own. An
    output record has its input's key, headers and partition number, which preserves the order within a
    partition.
    """
    for assignment, record in zip(assignments, records, strict=True):
        assignment.source = get_record_source(record)
    return [
        OutgoingRecord(
            topics.assignments, value, record.key, record.headers and _copy_headers(record), record.partition
        )
        for value, record in zip(map(encode_json, assignments), records, strict=True)
    ]


def build_reassignment_record(topics: Topics, assignment: Assignment) -> OutgoingRecord:
    """Return the record of `assignment` for the assignments topic of `topics`, keyed by document id."""
    return OutgoingRecord(topics.assignments, encode_json(assignment), assignment.id.encode())


def build_event_record(topics: Topics, event: Event, store_id: str) -> OutgoingRecord:
    """Return the record of `event` for the clusters topic of `topics`, with `store_id` in a header."""
    value = ClusterRecord(event.cluster, event.kind, event.label, event.state, event.successor, event.origin)
    return OutgoingRecord(
        topics.clusters, encode_json(value), event.cluster.encode(), [build_store_header(store_id)]
    )


def decode_event(value: bytes) -> Event:
    """Return the event that `value`, from a record of the clusters topic, encodes."""
    record = msgspec.json.decode(value, type=ClusterRecord)
    return Event(record.event, record.cluster, record.label, record.state, record.successor, record.origin)


def build_store_header(store_id: str) -> tuple[str, bytes]:
    """Return the header that distinguishes events of `store_id` from an earlier store's in the namespace."""
    return "shoal-store", store_id.encode()


def build_dead_letter_record(topics: Topics, record: ConsumerRecord, error: BadRecord) -> OutgoingRecord:
    """Return the record for the dead-letter topic of `topics` that reports `error` for the input `record`."""
    dead_letter = DeadLetter(
        error.cause, str(error)[:MAX_MESSAGE_CHARACTERS], get_record_source(record), get_record_time(record)
    )
    omit_envelope = has_large_envelope(record)
    dead_letter.truncated = omit_envelope or record.serialized_value_size > MAX_DEAD_LETTER_VALUE_BYTES
    if record.value is not None:
        value_prefix = record.value[:MAX_DEAD_LETTER_VALUE_BYTES]
        dead_letter.value = _decode_plain_text(value_prefix)
        dead_letter.value_base64 = (
            base64.b64encode(value_prefix).decode() if dead_letter.value is None else None
        )
    key, headers = (None, None) if omit_envelope else (record.key, _copy_headers(record))
    return OutgoingRecord(topics.dead_letters, encode_json(dead_letter), key, headers, record.partition)


def build_gap_record(topics: Topics, dead_letter: DeadLetter) -> OutgoingRecord:
    """Return the record for the dead-letter topic of `topics` with `dead_letter`, which reports a gap."""
    return OutgoingRecord(
        topics.dead_letters, encode_json(dead_letter), output_partition=dead_letter.source.partition
    )


def pack_records(records: list[OutgoingRecord]) -> bytes:
    """Return `records` as MessagePack, the format of an outbox entry."""
    return msgspec.msgpack.encode(records)


def unpack_records(data: bytes) -> list[OutgoingRecord]:
    """Return the records of the outbox entry `data`."""
    return msgspec.msgpack.decode(data, type=list[OutgoingRecord])


def _copy_headers(record: ConsumerRecord) -> Headers:
    """Return the headers of `record` with None values as empty bytes: kafka-python cannot send None."""
    return [(name, value or b"") for name, value in record.headers]


def _decode_plain_text(value: bytes) -> str | None:
    """Return `value` as text, or None if it is not UTF-8 or its JSON exceeds the base64 size limit."""
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    # Escapes can make control characters six times as long.
    return text if len(encode_json(text)) <= MAX_DEAD_LETTER_VALUE_BYTES * 4 // 3 else None


@dataclass
class DecodedBatch:
    """A batch of input records, split into documents and rejected records."""

    documents: list[Document] = field(default_factory=list)
    accepted: list[ConsumerRecord] = field(default_factory=list)  # the record of each document
    rejected: list[tuple[ConsumerRecord, BadRecord]] = field(default_factory=list)


def decode_records(decoder: MessageDecoder, records: Iterable[ConsumerRecord], topic_id: str) -> DecodedBatch:
    """Return the documents that `decoder` reads from `records`, and the rejected records.

    `topic_id` is the id of the records' topic, for generated document ids. A document without a timestamp
    gets that of its record.
    """
    decoded = DecodedBatch()
    for record in records:
        try:
            document = decoder.decode(record.key, record.value, get_record_source(record), topic_id)
            if has_large_envelope(record):
                raise BadRecord("too_large", f"the key and headers are over {MAX_ENVELOPE_BYTES:,} bytes")
            if document.fields and len(msgspec.json.encode(document.fields)) > MAX_KEPT_FIELDS_BYTES:
                raise BadRecord("too_large", f"the fields to keep are over {MAX_KEPT_FIELDS_BYTES:,} bytes")
        except BadRecord as error:
            decoded.rejected.append((record, error))
            continue
        if document.timestamp is None:
            document.timestamp = get_record_time(record)
        decoded.documents.append(document)
        decoded.accepted.append(record)
    return decoded


def get_record_source(record: ConsumerRecord) -> Source:
    """Return the topic, partition and offset of `record`."""
    return Source(record.topic, record.partition, record.offset)


def get_record_time(record: ConsumerRecord) -> datetime | None:
    """Return the timestamp of `record`, or None if it is unset or beyond the range of `datetime`."""
    is_valid = 0 <= record.timestamp < YEAR_10000_MS
    return datetime.fromtimestamp(record.timestamp / 1000, UTC) if is_valid else None


def has_large_envelope(record: ConsumerRecord) -> bool:
    """Return whether the key and headers of `record` exceed `MAX_ENVELOPE_BYTES`."""
    framing_bytes = 10 * len(record.headers)
    return bool(
        record.serialized_key_size + record.serialized_header_size + framing_bytes > MAX_ENVELOPE_BYTES
    )
