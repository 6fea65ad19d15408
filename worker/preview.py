"""Decodes the newest input messages for `shoal worker --preview`, without writing to Kafka or the store."""

from collections.abc import Iterator
from typing import Any

from shoal.documents.messages import MessageDecoder
from shoal.errors import ShoalError
from shoal.kafka.admin import KafkaAdmin
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import decode_records, get_record_source
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings

MAX_PREVIEW_MESSAGES = 10
MAX_PREVIEW_CHARACTERS = 300


def preview_messages(kafka: KafkaSettings, reading: ReadingSettings) -> Iterator[dict[str, Any]]:
    """Yield a JSON object for each of the newest messages in `kafka.topic`, decoded with `reading`.

    Each has the message's source, and either the document or the cause of its dead letter. Raise `ShoalError`
    if the topic is empty.
    """
    decoder = MessageDecoder(reading)
    with KafkaAdmin(kafka) as admin, RangeReader(kafka) as reader:
        topic_id = admin.require_topic(kafka.topic).id
        records = reader.read_latest_records(
            kafka.topic, admin.get_offset_ranges(kafka.topic, stable=True), MAX_PREVIEW_MESSAGES
        )
    if not records:
        raise ShoalError(f"The topic {kafka.topic} has no message to preview. Send some first.")
    for record in sorted(records, key=lambda record: record.timestamp)[-MAX_PREVIEW_MESSAGES:]:
        decoded = decode_records(decoder, [record], topic_id)
        for _, error in decoded.rejected:
            yield {"source": get_record_source(record), "cause": error.cause, "message": str(error)}
        for document in decoded.documents:
            text = document.text
            if text and len(text) > MAX_PREVIEW_CHARACTERS:
                text = text[:MAX_PREVIEW_CHARACTERS] + "…"
            preview = {"source": get_record_source(record), "id": document.id, "text": text}
            yield preview | {"timestamp": document.timestamp, "fields": document.fields or {}}
