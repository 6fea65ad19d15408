"""Reads offset ranges of a topic without joining a consumer group or committing offsets."""

import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Self

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

from shoal.documents.errors import BadRecord
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Document, Source
from shoal.kafka.admin import KafkaAdmin
from shoal.kafka.clients import create_consumer
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.errors import translate_errors
from shoal.kafka.serialisation import decode_records, get_record_source
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings

BATCH_SIZE = 2000
# Long enough for the brokers to abort a dead worker's transaction, which blocks the records behind it.
STALL_TIMEOUT_SECONDS = 45


class RangeReader:
    """A consumer of explicit offset ranges from the brokers of `settings`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        # Retention may delete the oldest records of a range while it is being read.
        self._consumer = create_consumer(settings, auto_offset_reset="earliest", max_poll_records=BATCH_SIZE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._consumer.close()

    def read(self, topic: str, offset_ranges: dict[int, range]) -> Iterator[list[ConsumerRecord]]:
        """Yield batches of the committed records of `topic` in `offset_ranges`, which is keyed by partition.

        Each partition's records are in offset order. Only one iteration may be active at a time.
        """
        remaining_ranges = {
            TopicPartition(topic, partition): offset_range
            for partition, offset_range in offset_ranges.items()
            if offset_range
        }
        if not remaining_ranges:
            return
        self._consumer.assign(list(remaining_ranges))
        self._consumer.resume(*remaining_ranges)
        for partition, offset_range in remaining_ranges.items():
            self._consumer.seek(partition, offset_range.start)
        deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
        while remaining_ranges:
            with translate_errors(self._settings, f"read the topic {topic}"):
                records_by_partition = self._consumer.poll(50)
                if not records_by_partition and time.monotonic() > deadline:
                    raise KafkaTimeoutError(f"no record received in {STALL_TIMEOUT_SECONDS} s")
                finished_partitions = [
                    key
                    for key, offset_range in remaining_ranges.items()
                    if self._get_position(key) >= offset_range.stop
                ]
            for partition, records in records_by_partition.items():
                if records_in_range := [
                    record for record in records if record.offset in remaining_ranges[partition]
                ]:
                    yield records_in_range
                deadline = time.monotonic() + STALL_TIMEOUT_SECONDS
            self._consumer.pause(*finished_partitions)
            remaining_ranges = {
                key: offset_range
                for key, offset_range in remaining_ranges.items()
                if key not in finished_partitions
            }

    def read_latest_records(
        self, topic: str, offset_ranges: dict[int, range], count: int
    ) -> list[ConsumerRecord]:
        """Return the last records of `topic` in each of `offset_ranges`.

        A partition contributes between `count` and twice `count` records, if it has that many.
        """
        # A transaction's marker also occupies an offset.
        tail_ranges = {
            partition: offset_range[-2 * count :] for partition, offset_range in offset_ranges.items()
        }
        return [record for records in self.read(topic, tail_ranges) for record in records]

    def _get_position(self, partition: TopicPartition) -> int:
        return self._consumer.position(partition, timeout_ms=1000) or 0


def read_documents(
    kafka: KafkaSettings,
    reading: ReadingSettings,
    since: timedelta | None,
    on_bad_record: Callable[[Source, BadRecord], None] | None = None,
) -> Iterator[list[Document]]:
    """Yield batches of the input topic's documents, up to its current end.

    Ids are those that a worker would assign. A tombstone is a document without text.

    Args:
        kafka: The brokers and the input topic.
        reading: The mapping from message fields to document fields.
        since: The maximum age of a record, or None to read from the earliest offset.
        on_bad_record: Called with the source and the error of each rejected record.
    """
    decoder = MessageDecoder(reading)
    with KafkaAdmin(kafka) as admin:
        topic_id = admin.require_topic(kafka.topic).id
        offset_ranges = admin.get_offset_ranges(kafka.topic, since, stable=True)
    with RangeReader(kafka) as reader:
        for records in reader.read(kafka.topic, offset_ranges):
            decoded = decode_records(decoder, records, topic_id)
            if on_bad_record:
                for record, error in decoded.rejected:
                    on_bad_record(get_record_source(record), error)
            if decoded.documents:
                yield decoded.documents
