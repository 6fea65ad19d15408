"""Decodes polled records, and holds (pauses) a partition if nearly all its records are bad.

Holding prevents a schema change from sending the entire input topic to the dead-letter topic.
"""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Sequence

from shoal.documents.messages import MessageDecoder
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import DecodedBatch, decode_records
from shoal.pipeline.state.checkpoints import PartitionOwnership
from shoal.worker.committer import PartitionBatch
from shoal.worker.kafka_clients import KafkaClients
from shoal.worker.monitoring.health import Health

# Records in the circuit breaker's sliding window. A larger window tolerates longer runs of bad records; a
# smaller one sends fewer records to the dead-letter topic before the partition is held.
WINDOW_SIZE = 100


class InputFilter:
    """Decodes records and applies one `BadRecordCircuitBreaker` per partition."""

    def __init__(
        self, clients: KafkaClients, decoder: MessageDecoder, health: Health, max_bad_ratio: float
    ) -> None:
        """Start with no held partition.

        Args:
            clients: Used to pause, inspect and resume partitions.
            decoder: Converts records to documents.
            health: Receives one problem per held partition.
            max_bad_ratio: The bad-record fraction above which to hold a partition (`--dead-letter-share`).
        """
        self._clients, self._decoder, self._health = clients, decoder, health
        self._circuit_breakers: dict[int, BadRecordCircuitBreaker] = defaultdict(
            lambda: BadRecordCircuitBreaker(max_bad_ratio)
        )
        # The log end offset of each held partition at its last check.
        self.held_partitions: dict[int, int] = {}

    def build_partition_batch(
        self, ownership: PartitionOwnership, records: list[ConsumerRecord]
    ) -> PartitionBatch:
        """Decode the non-empty `records` of the partition in `ownership`, and return the batch to commit.

        If the circuit breaker trips, hold the partition and return only the records before the held offset.
        """
        decoded = self._decode_records(records)
        admitted_count = self._circuit_breakers[ownership.partition].admit_records(
            *_extract_offsets(records, decoded)
        )
        if admitted_count == len(records):
            return PartitionBatch(ownership, decoded, records[-1].offset + 1)
        held_record = records[admitted_count]
        error = next(error for record, error in decoded.rejected if record is held_record)
        self._clients.consumer.pause_partitions(ownership.partition)
        self.held_partitions[ownership.partition] = held_record.offset
        self._health.report_problem(
            f"held partition {ownership.partition}",
            f"Holding {ownership.topic} partition {ownership.partition} at offset {held_record.offset}, "
            f"because nearly all its records are bad: {error}. Fix the producer or the worker's settings; "
            "--dead-letter-share 1 publishes them as dead letters.",
        )
        return PartitionBatch(ownership, self._decode_records(records[:admitted_count]), held_record.offset)

    def resume_recovered_partitions(
        self, ownerships: dict[int, PartitionOwnership], offset_ranges: dict[int, range]
    ) -> None:
        """Resume each held partition whose newest records are valid. Its bad records become dead letters.

        `ownerships` and `offset_ranges` (the current log ranges) are keyed by partition.
        """
        for partition, checked_end_offset in list(self.held_partitions.items()):
            if offset_ranges[partition].stop == checked_end_offset:
                continue
            self.held_partitions[partition] = offset_ranges[partition].stop
            offset = ownerships[partition].offset or 0
            unread_offsets = range(offset, offset_ranges[partition].stop)
            with RangeReader(self._clients.settings) as reader:
                records = reader.read_latest_records(
                    self._clients.topics.input, {partition: unread_offsets}, WINDOW_SIZE
                )
            latest_records = records[-WINDOW_SIZE:]
            if self._circuit_breakers[partition].try_reset(
                *_extract_offsets(latest_records, self._decode_records(latest_records))
            ):
                self.release_partition(
                    partition,
                    f"The newest records of partition {partition} are valid again. The earlier bad records "
                    "become dead letters, which `shoal replay` can process.",
                )
                self._clients.consumer.seek_and_resume(partition, offset)

    def release_partition(self, partition: int, message: str | None = None) -> None:
        """Clear the held state of `partition` and log `message`, if given. The consumer stays paused."""
        self.held_partitions.pop(partition, None)
        self._health.clear_problem(f"held partition {partition}", message)

    def _decode_records(self, records: list[ConsumerRecord]) -> DecodedBatch:
        return decode_records(self._decoder, records, self._clients.input.id)


def _extract_offsets(records: list[ConsumerRecord], decoded: DecodedBatch) -> tuple[list[int], set[int]]:
    """Return the offsets of all `records`, and the offsets of those that `decoded` rejected."""
    return [record.offset for record in records], {record.offset for record, _ in decoded.rejected}


class BadRecordCircuitBreaker:
    """Trips if more than `max_bad_ratio` of `WINDOW_SIZE` consecutive records of one partition are bad."""

    def __init__(self, max_bad_ratio: float) -> None:
        self._max_bad_ratio = max_bad_ratio
        self._window: deque[bool] = deque([False] * WINDOW_SIZE, WINDOW_SIZE)  # whether each record was bad
        self._next_unchecked_offset = 0  # so that a record reread after a failure is counted once

    def admit_records(self, offsets: Sequence[int], bad_offsets: set[int]) -> int:
        """Return how many of the ascending `offsets` may be committed. `bad_offsets` failed to decode.

        That is all of them or, if the breaker trips, those before the window's first new bad record.
        """
        checked_count = bisect_left(offsets, self._next_unchecked_offset)
        bad_flags = [offset in bad_offsets for offset in offsets[checked_count:]]
        if passed_count := self._find_trip_index(bad_flags) if bad_offsets else len(bad_flags):
            self._window.extend(bad_flags[:passed_count])
            self._next_unchecked_offset = offsets[checked_count + passed_count - 1] + 1
        return checked_count + passed_count

    def try_reset(self, latest_offsets: Sequence[int], bad_offsets: set[int]) -> bool:
        """Reset the breaker if the partition's newest records are valid. Return whether it was reset.

        The condition is that `bad_offsets` are at most `max_bad_ratio / 2` of `latest_offsets`. After a
        reset, every record up to the last of `latest_offsets` is admitted.
        """
        if not latest_offsets or len(bad_offsets) > self._max_bad_ratio / 2 * len(latest_offsets):
            return False
        self._next_unchecked_offset = latest_offsets[-1] + 1
        self._window.extend([False] * WINDOW_SIZE)
        return True

    def _find_trip_index(self, bad_flags: list[bool]) -> int:
        """Return the index of the first bad record in the first window that trips, or `len(bad_flags)`."""
        history, bad_count = [*self._window, *bad_flags], sum(self._window)
        for index, is_bad in enumerate(bad_flags):
            bad_count += is_bad - history[index]
            if bad_count > self._max_bad_ratio * WINDOW_SIZE:
                return bad_flags.index(True, max(0, index + 1 - WINDOW_SIZE))
        return len(bad_flags)
