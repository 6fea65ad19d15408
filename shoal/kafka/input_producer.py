"""Sends documents to the input topic."""

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from shoal.documents.errors import BadRow, quote_value
from shoal.documents.records import Document
from shoal.kafka.admin import KafkaAdmin
from shoal.kafka.errors import BrokerUnavailable
from shoal.kafka.publisher import Publisher
from shoal.kafka.serialisation import OutgoingRecord, encode_json
from shoal.progress import Progress
from shoal.settings.kafka import KafkaSettings, TopicSettings

# Kafka's default limit of 1 MiB, minus an allowance for the key and the record framing.
MAX_VALUE_BYTES = 1024 * 1024 - 4096


def feed_documents(
    batches: Iterable[list[Document]],
    kafka: KafkaSettings,
    creation: TopicSettings,
    aliases: Mapping[str, str],
    on_bad_row: Callable[[BadRow], None],
    progress: Progress,
) -> int:
    """Send documents to the input topic, and return the number that the brokers acknowledged.

    Args:
        batches: The documents to send.
        kafka: The brokers and the input topic.
        creation: The settings for creating the topic if it does not exist.
        aliases: Maps `id`, `text` or `timestamp` to a second field name for the same value.
        on_bad_row: Called for each document that is skipped because it exceeds `MAX_VALUE_BYTES`.
        progress: Advanced by the number of documents sent.
    """
    with KafkaAdmin(kafka) as admin:
        admin.ensure_topic(kafka.topic, creation.partitions)
    progress.start_stage(f"Sending to {kafka.topic}")
    sent_count = 0
    with contextlib.closing(Publisher(kafka, transactional_id=None)) as publisher:
        for batch in batches:
            records = []
            for document in batch:
                value = _encode_document(document, aliases)
                if len(value) <= MAX_VALUE_BYTES:
                    # Keyed by the id, so that a document's updates stay in order.
                    records.append(OutgoingRecord(kafka.topic, value, document.id.encode()))
                else:
                    message = f"its {len(value):,} bytes are over Kafka's default limit of 1 MiB"
                    on_bad_row(BadRow(f"document {quote_value(document.id)}", "too_large", message))
            try:
                publisher.publish(records)
            except BrokerUnavailable as error:
                remedy = f"The first {sent_count:,} documents were sent; workers deduplicate them if resent."
                raise BrokerUnavailable(f"{error} {remedy}") from error
            sent_count += len(records)
            progress.advance(len(records))
    return sent_count


def _encode_document(document: Document, aliases: Mapping[str, str]) -> bytes:
    value: dict[str, Any] = {**(document.fields or {}), "id": document.id, "text": document.text}
    if document.timestamp:
        value["timestamp"] = document.timestamp
    return encode_json(value | {alias: value[name] for name, alias in aliases.items() if name in value})
