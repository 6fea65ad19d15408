"""Reads and decodes the records that a replay selects."""

import base64
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import msgspec

from shoal.documents.errors import BadRow
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Document, Source
from shoal.errors import ShoalError
from shoal.kafka.admin import KafkaAdmin, Topics
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import DeadLetter, decode_records
from shoal.worker.configuration import Configuration

OnBadRow = Callable[[BadRow], None]


@dataclass(frozen=True)
class Selection:
    """The records to replay. `partition` and `offsets` refer to the input topic, also for dead letters."""

    from_input: bool  # whether to read the input topic instead of the dead letters
    since: timedelta | None  # the maximum record age; None for no limit
    partition: int | None  # None for all partitions
    offsets: range

    def includes_source(self, source: Source) -> bool:
        """Return whether the partition and offset of `source` are selected."""
        return self.partition in (None, source.partition) and source.offset in self.offsets


@dataclass(frozen=True, slots=True)
class Candidate:
    """A selected input record that could be decoded."""

    document: Document
    record: ConsumerRecord
    rejection_time: int | None  # its dead letter's timestamp in microseconds; None if read from the input


class ReplayInput:
    """The selected records as of construction. They can be read more than once."""

    def __init__(self, configuration: Configuration, selection: Selection, admin: KafkaAdmin) -> None:
        """Resolve `selection` to offset ranges with `admin`. `configuration` supplies the topics and decoder.

        Raise `ShoalError` if a topic is missing or `selection.partition` is out of range.
        """
        self._selection, self._decoder = selection, MessageDecoder(configuration.reading)
        self._topics = topics = Topics.from_settings(configuration.kafka, configuration.store.namespace)
        input_topic = admin.require_topic(topics.input)
        if selection.partition is not None and selection.partition >= input_topic.partition_count:
            raise ShoalError(
                f"--partition must be from 0 to {input_topic.partition_count - 1} for {topics.input}."
            )
        self._input_topic_id = input_topic.id
        if selection.from_input:
            self.topic = topics.input
            self._offset_ranges = _get_processed_ranges(admin, configuration, selection)
        else:
            self.topic = topics.dead_letters
            self._offset_ranges = admin.get_offset_ranges(topics.dead_letters, selection.since)

    def read_batches(
        self, reader: RangeReader, lookup_reader: RangeReader, on_bad_row: OnBadRow
    ) -> Iterator[list[Candidate]]:
        """Yield the candidates in batches, in offset order within each partition.

        Args:
            reader: Reads the selected topic, and is in use until the last batch.
            lookup_reader: Reads the originals of truncated dead letters, and is free between batches.
            on_bad_row: Called for each selected record that cannot be decoded.
        """
        for records in reader.read(self.topic, self._offset_ranges):
            originals = (
                ((record, None) for record in records)
                if self._selection.from_input
                else _read_original_records(records, self._topics, self._selection, lookup_reader, on_bad_row)
            )
            candidates = []
            for record, rejection_time in originals:
                decoded = decode_records(self._decoder, [record], self._input_topic_id)
                candidates += [Candidate(document, record, rejection_time) for document in decoded.documents]
                for _, error in decoded.rejected:
                    on_bad_row(BadRow(_format_location(record), error.cause, str(error)))
            if candidates:
                yield candidates


def _get_processed_ranges(
    admin: KafkaAdmin, configuration: Configuration, selection: Selection
) -> dict[int, range]:
    """Return the selected input offsets by partition, excluding those that no worker has committed yet."""
    topic = configuration.kafka.topic
    committed_offsets = admin.get_committed_offsets(configuration.store.namespace, topic)
    return {
        partition: range(
            max(offset_range.start, selection.offsets.start),
            min(offset_range.stop, selection.offsets.stop, committed_offsets.get(partition, 0)),
        )
        for partition, offset_range in admin.get_offset_ranges(topic, selection.since, stable=True).items()
        if selection.partition in (None, partition)
    }


def _read_original_records(
    dead_letter_records: Iterable[ConsumerRecord],
    topics: Topics,
    selection: Selection,
    reader: RangeReader,
    on_bad_row: OnBadRow,
) -> Iterator[tuple[ConsumerRecord, int | None]]:
    """Yield the original record of each selected dead letter, and the dead letter's time in microseconds.

    The record is rebuilt from the dead letter or, if that is truncated, read from the input topic.
    """
    for kafka_record in dead_letter_records:
        try:
            dead_letter = msgspec.json.decode(kafka_record.value or b"", type=DeadLetter)
        except msgspec.DecodeError as error:
            on_bad_row(
                BadRow(_format_location(kafka_record), "malformed", f"it is not a dead letter: {error}")
            )
            continue
        source = dead_letter.source
        if source.topic != topics.input or not selection.includes_source(source) or dead_letter.is_gap:
            continue
        timestamp_ms = round(dead_letter.timestamp.timestamp() * 1000) if dead_letter.timestamp else -1
        rejection_time = kafka_record.timestamp * 1000
        if not dead_letter.truncated:
            value = dead_letter.value_base64 and base64.b64decode(dead_letter.value_base64)
            value = value or (None if dead_letter.value is None else dead_letter.value.encode())
            record = kafka_record._replace(
                **msgspec.structs.asdict(source), timestamp=timestamp_ms, value=value
            )
            yield record, rejection_time
            continue
        batches = reader.read(source.topic, {source.partition: range(source.offset, source.offset + 1)})
        if matching_records := [
            record for records in batches for record in records if timestamp_ms in (-1, record.timestamp)
        ]:
            yield matching_records[0], rejection_time
        else:
            message = "the dead letter is truncated, and the original record is no longer in the input topic"
            on_bad_row(BadRow(_format_location(source), "too_large", message))


def _format_location(source: Source | ConsumerRecord) -> str:
    return f"{source.topic} partition {source.partition}, offset {source.offset}"
