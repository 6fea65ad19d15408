"""Commits a batch to the store and to Kafka, so that each record is processed exactly once.

1. Decode the records (in `ConsumerSession`), then vectorise and assign the documents.
2. Write atomically to the store: model changes, documents, offsets and the outbox of records to publish.
3. Commit one Kafka transaction: assignments, dead letters and the consumer group's offsets.
4. Delete the outbox entries up to those offsets.

Step 3 runs in the background, concurrently with steps 1 and 2 of the next batch. If any step fails, the next
takeover of the partitions completes the commit, or finds that nothing was written.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
from kafka import OffsetAndMetadata

from shoal.documents.records import Assignment
from shoal.kafka.publisher import GroupOffsets
from shoal.kafka.serialisation import (
    DecodedBatch,
    OutgoingRecord,
    build_assignment_records,
    build_dead_letter_record,
    pack_records,
)
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.checkpoints import OffsetCheckpoint, PartitionOwnership
from shoal.worker.kafka_clients import KafkaClients
from shoal.worker.monitoring.metrics import Metrics


class Signature(NamedTuple):
    """The metadata of each offset that a worker commits. It distinguishes them from external commits."""

    topic_id: str
    store_id: str

    def __str__(self) -> str:
        return f"shoal/{self.topic_id}/{self.store_id}"

    @classmethod
    def from_metadata(cls, metadata: str | None) -> Self | None:
        """Return the signature in an offset's `metadata`, or None if a worker did not write it."""
        prefix, *ids = (metadata or "").split("/")
        return cls(*ids) if prefix == "shoal" and len(ids) == 2 else None


@dataclass(frozen=True)
class PartitionBatch:
    """The records of a batch that belong to one partition."""

    ownership: PartitionOwnership
    decoded: DecodedBatch
    end_offset: int  # the next offset to read


@dataclass(frozen=True)
class PendingCommit:
    """A Kafka transaction in progress (step 3)."""

    future: Future[float]  # resolves to the commit time, in Unix seconds
    offsets: GroupOffsets
    batches: Sequence[PartitionBatch]
    start_time: float  # Unix seconds


class Committer:
    """Runs the commit steps, with at most one Kafka transaction in progress."""

    def __init__(self, clients: KafkaClients, pipeline: Pipeline, metrics: Metrics) -> None:
        """Process documents with `pipeline`, publish through `clients` and update `metrics`."""
        self._clients, self._pipeline, self._metrics = clients, pipeline, metrics
        self._pending_commit: PendingCommit | None = None

    @property
    def signature(self) -> Signature:
        """The offset metadata for the current input topic and store."""
        return Signature(self._clients.input.id, self._pipeline.replica.live_head.id)

    def commit_batches(self, batches: Sequence[PartitionBatch]) -> None:
        """Run steps 1 and 2 for `batches`, and return after starting step 3 if any offset advanced.

        Even without documents, this raises `StalePartition` if a partition's ownership was lost.
        """
        advanced_batches = [batch for batch in batches if batch.end_offset != batch.ownership.offset]
        records = self.store_batches(batches)
        if advanced_batches:
            self.finish_pending_commit()
            self._start_transaction(
                records,
                {batch.ownership.partition: batch.end_offset for batch in advanced_batches},
                advanced_batches,
            )

    def publish_and_wait(self, records: Sequence[OutgoingRecord], end_offsets: dict[int, int]) -> None:
        """Run only step 3, for a takeover, and wait until it completes.

        Publish `records` and commit `end_offsets`, which maps each partition to the next offset to read.
        """
        self.finish_pending_commit()
        self._start_transaction(records, end_offsets, [])
        self.finish_pending_commit()

    def finish_pending_commit(self, wait: bool = True) -> None:
        """Complete step 3 of the pending commit, if there is one, and run step 4.

        If `wait` is false and the transaction is still in progress, return immediately.
        """
        pending_commit, publisher = self._pending_commit, self._clients.outcome_publisher
        if pending_commit is None or not (wait or publisher.is_batch_finished(pending_commit.future)):
            return
        self._pending_commit = None
        committed_at = publisher.wait_for_batch(pending_commit.future)
        if not publisher.is_transactional:
            self._clients.consumer.commit(pending_commit.offsets)
        self._observe_latency(pending_commit, committed_at)
        for batch in pending_commit.batches:
            batch.ownership.drop_outbox(batch.end_offset)

    def store_batches(self, batches: Sequence[PartitionBatch]) -> list[OutgoingRecord]:
        """Run only steps 1 and 2 for `batches`, and return the records written to the outboxes."""
        topics = self._clients.topics
        outboxes: list[list[OutgoingRecord]] = []

        def build_checkpoints(assignments: Sequence[Assignment]) -> list[OffsetCheckpoint]:
            remaining_assignments = iter(assignments)
            outboxes[:] = [
                build_assignment_records(
                    topics, list(islice(remaining_assignments, len(decoded.accepted))), decoded.accepted
                )
                + [build_dead_letter_record(topics, record, error) for record, error in decoded.rejected]
                for decoded in (batch.decoded for batch in batches)
            ]
            return [
                OffsetCheckpoint(
                    batch.ownership,
                    batch.end_offset,
                    self._clients.input.id,
                    pack_records(outbox) if outbox else None,
                )
                for batch, outbox in zip(batches, outboxes, strict=True)
            ]

        documents = [document for batch in batches for document in batch.decoded.documents]
        stage_seconds_before = self._pipeline.stage_seconds
        assignments = self._pipeline.process_batch(documents, build_checkpoints)
        if documents:
            self._metrics.observe_stages(stage_seconds_before, self._pipeline.stage_seconds)
            self._metrics.observe_assignments(assignments)
        for batch in batches:
            for _, error in batch.decoded.rejected:
                self._metrics.dead_letters.labels(error.cause).inc()
        return [record for outbox in outboxes for record in outbox]

    def _start_transaction(
        self,
        records: Sequence[OutgoingRecord],
        end_offsets: dict[int, int],
        batches: Sequence[PartitionBatch],
    ) -> None:
        consumer, signature = self._clients.consumer, str(self.signature)
        offset_by_partition = {
            consumer.get_topic_partition(partition): OffsetAndMetadata(end_offset, signature)
            for partition, end_offset in end_offsets.items()
        }
        offsets = GroupOffsets(offset_by_partition, consumer.group_metadata)
        self._pending_commit = PendingCommit(
            self._clients.outcome_publisher.start_batch(records, offsets), offsets, batches, time.time()
        )

    def _observe_latency(self, pending_commit: PendingCommit, committed_at: float) -> None:
        """Record the publish duration and end-to-end delays. `committed_at` is in Unix seconds."""
        timestamps_ms = np.array(
            [record.timestamp for batch in pending_commit.batches for record in batch.decoded.accepted], float
        )
        if len(timestamps_ms):
            self._metrics.stages.labels("publish").observe(committed_at - pending_commit.start_time)
            self._metrics.delay.observe(
                np.maximum(committed_at - timestamps_ms[timestamps_ms >= 0] / 1000, 0)
            )
