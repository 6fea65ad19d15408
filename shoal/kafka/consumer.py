"""A worker's consumer, as a member of the consumer group."""

import contextlib
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import override

from kafka import (
    ConsumerGroupMetadata,
    ConsumerRebalanceListener,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)

from shoal.kafka.clients import REQUEST_TIMEOUT_MS, create_consumer
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.errors import translate_errors
from shoal.kafka.publisher import GroupOffsets, GroupRebalanced
from shoal.settings.kafka import KafkaSettings

POLL_TIMEOUT_MS = 100
# A rebalance waits this long for a live worker that is busy, for example loading a generation.
MAX_POLL_INTERVAL_MS = 300_000
JOIN_POLL_TIMEOUT_SECONDS = 5
STABLE_OFFSET_TIMEOUT_MS = 1_000


class OffsetNotStable(Exception):
    """An open transaction may still change the group's committed offset."""


class OffsetOutOfRange(Exception):
    """The next offset to read is no longer in the partition's log."""


class GroupConsumer(ConsumerRebalanceListener):
    """Consumes the input topic of `settings` as a member of the consumer `group`.

    Each rebalance revokes all partitions, and assigned partitions are paused until `seek_and_resume` is
    called. The broker evicts a member that sends no heartbeat for `session_timeout`.
    """

    def __init__(self, settings: KafkaSettings, group: str, session_timeout: timedelta) -> None:
        self._settings = settings
        self.group_metadata: ConsumerGroupMetadata | None = None  # as of the last rebalance; None during one
        self.assigned_partitions: set[int] = set()
        self.truncation_offsets: dict[
            int, int
        ] = {}  # by partition: the offset from which consumed records were lost
        session_timeout_ms = int(session_timeout.total_seconds() * 1000)
        self._consumer = create_consumer(
            settings,
            group_id=group,
            auto_offset_reset="none",
            session_timeout_ms=session_timeout_ms,
            heartbeat_interval_ms=min(
                1000, session_timeout_ms // 4
            ),  # a rebalance pauses the stream this long
            max_poll_interval_ms=MAX_POLL_INTERVAL_MS,
            metadata_max_age_ms=30_000,  # bounds the delay in detecting new partitions
        )
        self._consumer.subscribe([settings.topic], listener=self)

    def close(self) -> None:
        """Leave the group and disconnect, ignoring Kafka errors."""
        with contextlib.suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=2000)

    @override
    def on_partitions_revoked(self, revoked: set[TopicPartition]) -> None:
        self.group_metadata, self.assigned_partitions = None, set()

    @override
    def on_partitions_assigned(self, assigned: set[TopicPartition]) -> None:
        for partition in assigned:
            self._consumer.seek(partition, 0)  # without a position, a poll would try to fetch one
        self._consumer.pause(*assigned)
        self.group_metadata, self.assigned_partitions = (
            self._consumer.group_metadata(),
            {partition.partition for partition in assigned},
        )

    def poll(self, max_records: int) -> dict[int, list[ConsumerRecord]]:
        """Return at most `max_records` records, grouped by partition."""
        with self._translate_read_errors():
            records_by_partition = self._consumer.poll(POLL_TIMEOUT_MS, max_records)
            # kafka-python discards a join that completes between two polls, so poll without a pause.
            deadline = time.monotonic() + JOIN_POLL_TIMEOUT_SECONDS
            while self.group_metadata is None and time.monotonic() < deadline:
                records_by_partition = self._consumer.poll(3 * POLL_TIMEOUT_MS, max_records)
        return {key.partition: records for key, records in records_by_partition.items()}

    def seek_and_resume(self, partition: int, offset: int) -> None:
        """Seek `partition` to `offset` and resume it."""
        self._consumer.seek(self.get_topic_partition(partition), offset)
        self._consumer.resume(self.get_topic_partition(partition))

    def pause_partitions(self, *partitions: int) -> None:
        """Stop fetching from `partitions`. Those that are not assigned are ignored."""
        self._consumer.pause(
            *map(self.get_topic_partition, self.assigned_partitions.intersection(partitions))
        )

    def get_position(self, partition: int) -> int:
        """Return the offset in `partition` after all polled records and transaction markers."""
        with self._translate_read_errors():
            return (
                self._consumer.position(self.get_topic_partition(partition), timeout_ms=POLL_TIMEOUT_MS) or 0
            )

    def get_stable_offset(self, partition: int) -> OffsetAndMetadata | None:
        """Return the group's committed offset for `partition`, or None if it has none.

        Raise `OffsetNotStable` if an open transaction can still change it.
        """
        with translate_errors(self._settings, "read the group's offsets"):
            try:
                # The first call may return the stale response to an earlier request that timed out.
                self._consumer.committed(
                    self.get_topic_partition(partition), timeout_ms=STABLE_OFFSET_TIMEOUT_MS
                )
                return self._consumer.committed(
                    self.get_topic_partition(partition), True, STABLE_OFFSET_TIMEOUT_MS
                )
            except errors.KafkaTimeoutError:
                raise OffsetNotStable from None

    def commit(self, offsets: GroupOffsets) -> None:
        """Commit `offsets` outside a transaction.

        Offsets from before the last rebalance are skipped: the partitions' new owners commit them. Raise
        `GroupRebalanced` if the broker rejects the commit because of a rebalance.
        """
        with translate_errors(self._settings, "commit the group's offsets"):
            try:
                if offsets.group_metadata == self.group_metadata:
                    self._consumer.commit(offsets.by_partition, timeout_ms=REQUEST_TIMEOUT_MS)
            except errors.CommitFailedError, errors.RebalanceInProgressError:
                raise GroupRebalanced from None

    def get_topic_partition(self, partition: int) -> TopicPartition:
        """Return the `TopicPartition` for `partition` of the input topic."""
        return TopicPartition(self._settings.topic, partition)

    @contextlib.contextmanager
    def _translate_read_errors(self) -> Iterator[None]:
        with translate_errors(self._settings, f"read the topic {self._settings.topic}"):
            try:
                yield
            except errors.OffsetOutOfRangeError:
                raise OffsetOutOfRange from None
            except errors.LogTruncationError as error:
                divergent_offsets = error.divergent_offsets.items()
                self.truncation_offsets |= {
                    key.partition: position.offset for key, position in divergent_offsets if position
                }
                raise OffsetOutOfRange from None
