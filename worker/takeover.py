"""Partition takeover, which follows a start, a rebalance, or any failure whose result is unknown.

`plan_resumption` computes the resume offset from the store, the consumer group and the log, without I/O.
`TakeoverManager` executes that plan.
"""

import logging
from dataclasses import dataclass, field

from kafka import OffsetAndMetadata

from shoal.documents.records import Source
from shoal.kafka.serialisation import DeadLetter, DecodedBatch, build_gap_record, unpack_records
from shoal.pipeline.state.checkpoints import PartitionOwnership, acquire_partition
from shoal.store.base import Store
from shoal.worker.committer import Committer, PartitionBatch, Signature
from shoal.worker.kafka_clients import KafkaClients
from shoal.worker.monitoring.metrics import GapCause, Metrics
from shoal.worker.recovery import RecoveryManager

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TakeoverManager:
    """Fences a partition's previous owner and completes its interrupted commit."""

    clients: KafkaClients
    store: Store
    committer: Committer
    recovery: RecoveryManager
    metrics: Metrics

    def take_over_partition(self, partition: int) -> PartitionOwnership:
        """Acquire `partition`, resume consuming it and return its ownership.

        Afterwards the store and Kafka have the same offset, and the partition's outbox is empty.

        1. Increment the partition's epoch, so that the store rejects writes from the previous owner.
        2. Wait for the group's stable offset. The rebalance has already fenced the previous owner in Kafka.
        3. Publish the outbox entries past that offset, and a dead letter for each gap in the input.
        4. If the store is behind Kafka, recover the lost writes. Then update the store's offset.
        """
        topic, consumer = self.clients.topics.input, self.clients.consumer
        self.committer.finish_pending_commit()
        ownership = acquire_partition(self.store, topic, partition)
        committed = consumer.get_stable_offset(partition)
        log_range = self.clients.admin.get_offset_ranges(topic).get(partition, range(0))
        self.clients.check_input_topic_id()
        truncation_offset = consumer.truncation_offsets.get(partition)
        plan = plan_resumption(ownership, committed, self.committer.signature, log_range, truncation_offset)

        self._publish_plan(partition, plan, committed)
        consumer.truncation_offsets.pop(partition, None)
        if ownership.outbox:
            ownership.drop_outbox(max(end for end, _ in ownership.outbox))
        if plan.lost_offsets:
            self.recovery.recover_offsets(ownership, plan.lost_offsets)
        self.committer.store_batches([PartitionBatch(ownership, DecodedBatch(), plan.offset)])

        consumer.seek_and_resume(partition, plan.offset)
        self.metrics.takeovers.inc()
        return ownership

    def _publish_plan(
        self, partition: int, plan: ResumptionPlan, committed: OffsetAndMetadata | None
    ) -> None:
        topics = self.clients.topics
        records = [record for entry in plan.unpublished for record in unpack_records(entry)]
        for gap in plan.gaps:
            source = Source(topics.input, partition, gap.start)
            records.append(
                build_gap_record(topics, DeadLetter(gap.cause, gap.message, source, end_offset=gap.end))
            )
        if records or not committed or committed[:2] != (plan.offset, str(self.committer.signature)):
            self.committer.publish_and_wait(records, {partition: plan.offset})
        for gap in plan.gaps:
            self.metrics.gaps.labels(gap.cause).inc()
            logger.error("Input is missing from %s partition %d: %s.", topics.input, partition, gap.message)
        if plan.warning:
            logger.warning("In %s partition %d, %s", topics.input, partition, plan.warning)


@dataclass(frozen=True)
class Gap:
    """A range of input offsets that the worker will never read."""

    cause: GapCause
    start: int
    end: int | None  # exclusive; None if unknown
    message: str


@dataclass
class ResumptionPlan:
    """Where to resume a partition, and what to publish and recover first."""

    offset: int  # the next offset to read
    unpublished: list[bytes] = field(default_factory=list)  # outbox entries to publish
    lost_offsets: range = range(0)  # offsets that are committed in Kafka but missing from the store
    gaps: list[Gap] = field(default_factory=list)
    warning: str | None = None


def plan_resumption(
    ownership: PartitionOwnership,
    committed: OffsetAndMetadata | None,
    signature: Signature,
    log_range: range,
    truncation_offset: int | None = None,
) -> ResumptionPlan:
    """Return the plan for resuming one partition.

    Args:
        ownership: The partition's offset and outbox in the store.
        committed: The group's stable offset, or None if it has none.
        signature: Identifies the current input topic and store.
        log_range: The offsets that the partition currently has.
        truncation_offset: The offset at which the consumer detected a log truncation, if any.
    """
    committed_signature = committed and Signature.from_metadata(committed.metadata)
    if committed and committed_signature == signature:
        plan = _plan_from_own_commit(ownership, committed.offset, signature)
    else:
        is_same_topic = committed and (
            not committed_signature or committed_signature.topic_id == signature.topic_id
        )
        plan = _plan_without_own_commit(
            ownership, committed.offset if committed and is_same_topic else None, signature, log_range
        )
    _clamp_to_log_range(plan, log_range, truncation_offset, has_topic_id=bool(signature.topic_id))
    return plan


def _plan_from_own_commit(
    ownership: PartitionOwnership, committed: int, signature: Signature
) -> ResumptionPlan:
    """Return the plan if a worker committed the group's offset for the same topic and store."""
    if ownership.offset is None or ownership.origin != signature.topic_id:
        return ResumptionPlan(committed, lost_offsets=range(committed))
    unpublished = [entry for end, entry in ownership.outbox if end > committed]
    return ResumptionPlan(
        max(ownership.offset, committed), unpublished, lost_offsets=range(ownership.offset, committed)
    )


def _plan_without_own_commit(
    ownership: PartitionOwnership, external_offset: int | None, signature: Signature, log_range: range
) -> ResumptionPlan:
    """Return the plan if the group's offset is missing or was committed externally.

    It is unknown whether the outbox was published, so all of it is: a duplicate is preferable to a loss.
    """
    plan = ResumptionPlan(
        log_range.start if external_offset is None else external_offset,
        [entry for _, entry in ownership.outbox],
    )
    if ownership.offset is None:
        if plan.offset > log_range.start:
            plan.warning = (
                f"the store is new to it, but the consumer group is at offset {plan.offset}, so the worker "
                "starts there. `shoal replay --input` processes the earlier records."
            )
    elif ownership.origin != signature.topic_id:
        message = (
            f"the topic was recreated; any records of the old topic from offset {ownership.offset} are lost"
        )
        plan.gaps.append(Gap("recreated", ownership.offset, None, message))
        plan.offset = external_offset or 0
    elif external_offset is not None and external_offset > ownership.offset:
        message = (
            f"offsets {ownership.offset} to {external_offset - 1} were skipped, by a reset of the group's "
            "offsets or by a worker with another store; `shoal replay --input` processes them"
        )
        plan.gaps.append(Gap("skipped", ownership.offset, external_offset, message))
    else:
        plan.offset = ownership.offset
        if external_offset is not None and external_offset < ownership.offset:
            plan.warning = (
                f"the group's offset was reset to {external_offset}, but those records already have "
                f"outcomes, so the worker resumes from {ownership.offset}. "
                "`shoal replay --input` reprocesses records."
            )
    return plan


def _clamp_to_log_range(
    plan: ResumptionPlan, log_range: range, truncation_offset: int | None, has_topic_id: bool
) -> None:
    """Move `plan.offset` into `log_range`, and add a gap for any expired or truncated offsets."""
    end = log_range.stop if truncation_offset is None else min(log_range.stop, truncation_offset)
    if plan.offset < log_range.start:
        message = (
            f"offsets {plan.offset} to {log_range.start - 1} expired before they were read; "
            "raise the topic's retention, or add workers"
        )
        plan.gaps.append(Gap("expired", plan.offset, log_range.start, message))
        plan.offset = log_range.start
    elif plan.offset > end:
        # Without a topic id, the topic may have been recreated, in which case all of it is unread.
        restart_offset = max(end, log_range.start) if has_topic_id else log_range.start
        message = (
            f"the log was read up to offset {plan.offset}, but was truncated; resuming at {restart_offset}"
        )
        plan.gaps.append(Gap("truncated", restart_offset, plan.offset, message))
        plan.offset = restart_offset
