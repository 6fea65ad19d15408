import json

import pytest

from shoal.documents.errors import BadRecord
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Assignment
from shoal.kafka.admin import Topics
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.serialisation import (
    MAX_ENVELOPE_BYTES,
    build_assignment_records,
    build_dead_letter_record,
    decode_records,
    pack_records,
    unpack_records,
)
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings

TOPICS = Topics.from_settings(KafkaSettings(), "shoal")


def build_record(value, key=b"", headers=(), timestamp=0):
    return ConsumerRecord(
        "documents", 1, 0, 5, timestamp, 0, key, value, list(headers), None, len(key), len(value), 0
    )


@pytest.mark.parametrize("unit", [b"a", b'"', b"\x00", b"\xff", "€".encode()])
def test_dead_letter_of_a_large_value_fits_the_default_size_limit(unit):
    largest_key = b"k" * MAX_ENVELOPE_BYTES
    dead_letter = build_dead_letter_record(
        TOPICS, build_record(unit * 2_000_000, largest_key), BadRecord("too_large", "\0" * 10**6)
    )
    assert len(dead_letter.value) + len(dead_letter.key) < 2**20 - 1000
    assert json.loads(dead_letter.value)["truncated"]


def test_decode_records_rejects_oversized_kept_fields():
    decoder = MessageDecoder(ReadingSettings(keep_field=("text",)))
    decoded = decode_records(decoder, [build_record(json.dumps({"text": "a" * 900_000}).encode())], "")
    assert [error.cause for _, error in decoded.rejected] == ["too_large"]


@pytest.mark.parametrize("timestamp", [-1, 2**62])
def test_decode_records_accepts_a_record_with_an_invalid_timestamp(timestamp):
    decoded = decode_records(
        MessageDecoder(ReadingSettings()), [build_record(b'{"text": "a"}', timestamp=timestamp)], ""
    )
    assert [document.timestamp for document in decoded.documents] == [None]


def test_outbox_round_trip_converts_a_null_header_value_to_empty_bytes():
    assignment = Assignment("id", None, None, None, "empty", None, (), 1, None)
    records = build_assignment_records(TOPICS, [assignment], [build_record(b"", b"key", [("flag", None)])])
    (stored,) = unpack_records(pack_records(records))
    assert (stored.key, stored.headers, stored.output_partition) == (b"key", [("flag", b"")], 1)
