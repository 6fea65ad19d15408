"""The order of the writes to the documents that a replay touches, rebuilt from the output topics.

Writes in one partition are ordered by offset. Only where offsets cannot be compared, across partitions or
against a write that did not come from Kafka, does `Write.time` decide. All times are microseconds since 1970,
like versions.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from shoal.documents.records import Assignment, Document
from shoal.kafka.admin import KafkaAdmin, Topics
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import REPLAY_HEADER, DeadLetter
from shoal.progress import NULL_PROGRESS, Progress
from shoal.store.pages import StoredDocument
from shoal.store.schema import get_time_microseconds
from shoal.worker.recovery import decode_assignment
from shoal.worker.replay_input import Candidate

# After a gap with one of these causes, a partition uses offsets a second time.
OFFSET_RESET_CAUSES = ("recreated", "truncated")


class LogPosition(NamedTuple):
    partition: int
    reset_count: int  # how often the partition had reused this offset
    offset: int


@dataclass(slots=True)
class Write:
    """An input record that sets or deletes a document."""

    position: LogPosition
    read_time: int | None = None  # when Shoal first read it
    kafka_time: int | None = None  # None until it is looked up; negative if absent or expired
    version: int | None = None  # of the document after the record was processed

    @property
    def time(self) -> int:
        """The Kafka timestamp. If absent or later than `read_time`, it is replaced by it."""
        if self.kafka_time is not None and 0 <= self.kafka_time <= (
            self.read_time or get_time_microseconds()
        ):
            return self.kafka_time
        return self.read_time or 0

    def is_after(self, other: Write) -> bool:
        """Return whether this write is later than `other`."""
        if self.position.partition == other.position.partition:
            return self.position > other.position
        return (self.time, self.read_time or 0, self.position) > (
            other.time,
            other.read_time or 0,
            other.position,
        )


class WriteHistory:
    """Call `add_candidate` for every selected record, then `read_assignments`, then `is_superseded`."""

    def __init__(self, admin: KafkaAdmin, reader: RangeReader, topics: Topics, keep_first: bool) -> None:
        """Read `topics` with `admin` and `reader`, which is in use only during a method call.

        With `keep_first`, only a deletion supersedes a text.
        """
        self._admin, self._reader, self._topics = admin, reader, topics
        self._keep_first = keep_first
        self._end_offsets: dict[tuple[str, int], int] = {}  # topic and partition -> the next offset to read
        self._resets: dict[int, list[tuple[int, int]]] = defaultdict(list)  # partition -> time, first offset
        self._rejection_times: dict[LogPosition, int] = {}
        self._writes: dict[tuple[str, LogPosition], Write] = {}
        # By id, then by partition.
        self._last_writes: dict[str, dict[int, Write]] = {}
        self._last_deletions: dict[str, dict[int, Write]] = defaultdict(dict)
        self._changed_ids: set[str] = set()
        self._first_partitions: dict[str, int] = {}
        self._ids_in_several_partitions: set[str] = set()
        # These distinguish stored texts and deletions that came from Kafka from external ones.
        self._kafka_versions: dict[str, int] = {}
        self._kafka_deletions: set[tuple[str, int]] = set()
        self._published_external_deletions: dict[str, set[int]] = defaultdict(set)

    def read_dead_letters(self) -> None:
        """Read the rejection times and offset resets from the dead-letter topic. Call this first."""
        for kafka_record in self._read_new_records(self._topics.dead_letters, NULL_PROGRESS):
            with contextlib.suppress(msgspec.DecodeError):
                dead_letter = msgspec.json.decode(kafka_record.value or b"", type=DeadLetter)
                source, time = dead_letter.source, kafka_record.timestamp * 1000
                if source.topic != self._topics.input:
                    continue
                if dead_letter.cause in OFFSET_RESET_CAUSES:
                    first_offset = 0 if dead_letter.cause == "recreated" else source.offset
                    self._resets[source.partition].append((time, first_offset))
                elif not dead_letter.is_gap:
                    self._rejection_times.setdefault(
                        self._get_log_position(source.partition, source.offset, time), time
                    )

    def add_candidate(self, candidate: Candidate) -> None:
        """Register `candidate` as a write. Only the ids of candidates are tracked."""
        id, is_deletion = candidate.document.id, candidate.document.text is None
        write = self._get_candidate_write(candidate)
        self._last_writes.setdefault(id, {})
        if is_deletion or not self._keep_first:
            self._add_write(id, write, is_deletion)

    def read_assignments(self, progress: Progress = NULL_PROGRESS) -> None:
        """Add the writes that were published since the last call, and count the records in `progress`."""
        for kafka_record in self._read_new_records(self._topics.assignments, progress):
            with contextlib.suppress(msgspec.DecodeError):
                assignment = decode_assignment(kafka_record.value or b"")
                if assignment.id in self._last_writes:
                    self._add_assignment(assignment, kafka_record)
        self._read_kafka_times()

    def is_superseded(
        self, candidate: Candidate, stored: StoredDocument | None, deletion_version: int | None
    ) -> bool:
        """Return whether the document has a later write than `candidate`.

        Args:
            candidate: The record to replay.
            stored: The retained document of its id, if any.
            deletion_version: The version of the store's latest deletion of its id, if any.
        """
        document, write = candidate.document, self._get_candidate_write(candidate)
        competing_writes = (
            self._last_deletions if self._keep_first and document.text is not None else self._last_writes
        )
        if any(other_write.is_after(write) for other_write in competing_writes.get(document.id, {}).values()):
            return True
        if self._is_duplicate(document, stored):
            return False
        external_time = self._get_external_write_time(document.id, stored, deletion_version)
        return (write.version or write.time) < external_time

    def _is_duplicate(self, document: Document, stored: StoredDocument | None) -> bool:
        return bool(
            stored and document.text is not None and (self._keep_first or document.text == stored.text)
        )

    def _get_external_write_time(
        self, id: str, stored: StoredDocument | None, deletion_version: int | None
    ) -> int:
        """Return the time of the latest write that no published assignment traces to an input record, or 0.

        That is a write by `assign`, `forget`, a bootstrap or the API, or one that a worker has just made.
        """
        deletion_versions = [deletion_version or 0, *self._published_external_deletions.get(id, ())]
        times = [version for version in deletion_versions if (id, version) not in self._kafka_deletions]
        # A move increases a document's version, and a recovery increases its position.
        if stored and self._kafka_versions.get(id, 0) < min(stored.position, stored.version):
            times.append(stored.position)
        return max(times, default=0)

    def _add_assignment(self, assignment: Assignment, kafka_record: ConsumerRecord) -> None:
        id, source, version = assignment.id, assignment.source, assignment.version or 0
        is_deletion, is_duplicate = assignment.outcome == "deleted", assignment.outcome == "duplicate"
        if source is None or source.topic != self._topics.input:
            if is_deletion:
                self._published_external_deletions[id].add(version)
            return
        is_replay = REPLAY_HEADER in kafka_record.headers
        time = (
            kafka_record.timestamp * 1000 if is_duplicate else version
        )  # a duplicate repeats an old version
        position = self._get_log_position(source.partition, source.offset, time)
        if is_replay:  # its dead letter may date from before an offset reset
            earlier_positions = (
                position._replace(reset_count=count) for count in range(position.reset_count, -1, -1)
            )
            position = next(filter(self._rejection_times.__contains__, earlier_positions), position)
        write = self._get_write(id, position)
        write.read_time = min(time, write.read_time or time)
        self._add_write(id, write, is_deletion)
        if is_deletion:
            self._kafka_deletions.add((id, version))
        if not (is_replay and is_duplicate):  # it may be an old record with the text of a later write
            write.version = max(version, write.version or 0)
            self._kafka_versions[id] = max(version, self._kafka_versions.get(id, 0))

    def _add_write(self, id: str, write: Write, is_deletion: bool) -> None:
        partition = write.position.partition
        for by_partition in [self._last_writes[id], *([self._last_deletions[id]] if is_deletion else [])]:
            if write.is_after(by_partition.setdefault(partition, write)):
                by_partition[partition] = write
        self._changed_ids.add(id)

    def _get_candidate_write(self, candidate: Candidate) -> Write:
        record = candidate.record
        position = self._get_log_position(
            record.partition, record.offset, candidate.rejection_time or get_time_microseconds()
        )
        write = self._get_write(candidate.document.id, position)
        write.kafka_time = record.timestamp * 1000
        return write

    def _get_write(self, id: str, position: LogPosition) -> Write:
        if self._first_partitions.setdefault(id, position.partition) != position.partition:
            self._ids_in_several_partitions.add(id)
        return self._writes.setdefault((id, position), Write(position, self._rejection_times.get(position)))

    def _get_log_position(self, partition: int, offset: int, read_time: int) -> LogPosition:
        """Return the position of `offset`, counting the resets of `partition` before `read_time`."""
        resets = enumerate(self._resets[partition], 1)
        counts = (
            count for count, (time, first_offset) in resets if time < read_time and first_offset <= offset
        )
        return LogPosition(partition, max(counts, default=0), offset)

    def _read_kafka_times(self) -> None:
        """Read the input timestamps that a comparison across partitions needs."""
        writes_by_position: dict[LogPosition, list[Write]] = defaultdict(list)
        for id in self._changed_ids & self._ids_in_several_partitions:
            for write in [*self._last_writes[id].values(), *self._last_deletions.get(id, {}).values()]:
                if write.kafka_time is None:
                    write.kafka_time = -1
                    writes_by_position[write.position].append(write)
        self._changed_ids.clear()
        if not writes_by_position:
            return
        offset_ranges = {}
        for partition, log_range in self._admin.get_offset_ranges(self._topics.input, stable=True).items():
            if offsets := [
                position.offset
                for position in writes_by_position
                if position.partition == partition and position.offset in log_range
            ]:
                offset_ranges[partition] = range(min(offsets), max(offsets) + 1)
        for records in self._reader.read(self._topics.input, offset_ranges):
            for record in records:
                for write in writes_by_position.get(
                    self._get_log_position(record.partition, record.offset, get_time_microseconds()), ()
                ):
                    write.kafka_time = record.timestamp * 1000

    def _read_new_records(self, topic: str, progress: Progress) -> Iterator[ConsumerRecord]:
        offset_ranges = {}
        for partition, log_range in self._admin.get_offset_ranges(topic).items():
            offset_ranges[partition] = range(
                max(log_range.start, self._end_offsets.get((topic, partition), 0)), log_range.stop
            )
            self._end_offsets[topic, partition] = log_range.stop
        for records in self._reader.read(topic, offset_ranges):
            yield from records
            progress.advance(len(records))
