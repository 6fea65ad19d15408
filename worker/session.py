"""One iteration of the worker's loop, on one set of Kafka clients."""

import contextlib
import logging
import time

from kafka import ConsumerGroupMetadata

from shoal.documents.messages import MessageDecoder
from shoal.errors import ShoalError
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.consumer import OffsetNotStable, OffsetOutOfRange
from shoal.kafka.publisher import GroupRebalanced
from shoal.kafka.serialisation import DecodedBatch
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import MAX_BATCH_SIZE, GranularityConflict, Pipeline
from shoal.pipeline.state.checkpoints import PartitionOwnership, StalePartition
from shoal.pipeline.state.replica import NoModel
from shoal.worker.committer import Committer, PartitionBatch
from shoal.worker.configuration import Configuration
from shoal.worker.input_filter import InputFilter
from shoal.worker.kafka_clients import KafkaClients, TopicRecreated
from shoal.worker.monitoring.health import Health
from shoal.worker.monitoring.metrics import Metrics
from shoal.worker.recovery import RecoveryManager
from shoal.worker.sinks.relay import OutboxRelay
from shoal.worker.takeover import TakeoverManager

logger = logging.getLogger(__name__)

# The maximum time until an idle worker syncs its replica, and detects a new generation or lost store writes.
CHECK_INTERVAL_SECONDS = 1.0


class ConsumerSession:
    """Polls and commits batches, takes over partitions, runs maintenance and relays the outbox."""

    def __init__(
        self,
        configuration: Configuration,
        clients: KafkaClients,
        pipeline: Pipeline,
        decoder: MessageDecoder,
        metrics: Metrics,
        health: Health,
    ) -> None:
        """Start with no owned partition.

        Args:
            configuration: The worker's settings.
            clients: The Kafka clients, which the caller closes.
            pipeline: Assigns and stores documents. It outlives the session.
            decoder: Converts records to documents.
            metrics: The metrics to update.
            health: Receives heartbeats and readiness problems.
        """
        self._configuration, self._clients, self._pipeline = configuration, clients, pipeline
        self._metrics, self._health = metrics, health
        self._input_filter = InputFilter(clients, decoder, health, configuration.worker.dead_letter_share)
        self._committer = Committer(clients, pipeline, metrics)
        outbox = Outbox(pipeline.writer, pipeline.lease)
        recovery = RecoveryManager(clients, pipeline, outbox, decoder, metrics, health)
        self._takeover = TakeoverManager(clients, pipeline.store, self._committer, recovery, metrics)
        self._relay = OutboxRelay(clients, outbox, pipeline.replica, pipeline.lease, metrics)
        # The group membership under which `_ownerships` were acquired.
        self._group_metadata: ConsumerGroupMetadata | None = None
        self._ownerships: dict[int, PartitionOwnership] = {}
        self._last_offsets: dict[int, int] = {}  # by partition; kept when ownership is released
        self._next_check_time = 0.0
        self._is_maintenance_due = False
        self._has_checked_granularity = False

    def run_iteration(self) -> None:
        """Poll and process one batch, and run any periodic work that is due.

        After a rebalance or a failure, release the partitions. Service outages, other `ShoalError`s and
        `TopicRecreated` propagate to the caller.
        """
        try:
            self._process_records(self._poll_records())
        except StalePartition as error:
            logger.info(
                "The store's epoch or offset for partition %d changed; taking over again.",
                error.ownership.partition,
            )
            self._release_partitions()
        except GroupRebalanced:
            logger.info("The group rebalanced during a commit; taking over again.")
            self._release_partitions()
        except OffsetOutOfRange, NoModel:
            self._release_partitions()
        except ShoalError, TopicRecreated:
            self._release_partitions()
            raise

    def finish_pending_work(self) -> None:
        """Complete the pending commit and flush the outbox relay, before shutdown."""
        with contextlib.suppress(StalePartition, GroupRebalanced, NoModel):
            self._committer.finish_pending_commit()
            self._relay.flush()

    def _release_partitions(self) -> None:
        """Pause all partitions and discard their state. The next iteration takes them over again."""
        self._clients.consumer.pause_partitions(*self._ownerships)
        self._ownerships = {}
        self._next_check_time = 0.0
        for partition in list(self._input_filter.held_partitions):
            self._input_filter.release_partition(partition)

    def _poll_records(self) -> dict[int, list[ConsumerRecord]]:
        consumer = self._clients.consumer
        records_by_partition = consumer.poll(min(self._configuration.worker.batch_size, MAX_BATCH_SIZE))
        if consumer.group_metadata is not self._group_metadata:
            self._group_metadata = consumer.group_metadata
            self._release_partitions()
        return {
            partition: records
            for partition, records in records_by_partition.items()
            if partition in self._ownerships
        }

    def _process_records(self, records_by_partition: dict[int, list[ConsumerRecord]]) -> None:
        self._committer.finish_pending_commit(wait=False)
        if records_by_partition:
            with self._metrics.stages.labels("decode").time():
                batches = [
                    self._input_filter.build_partition_batch(self._ownerships[partition], records)
                    for partition, records in records_by_partition.items()
                ]
            self._clients.check_input_topic_id()
            self._committer.commit_batches(batches)
        is_check_due = time.monotonic() >= self._next_check_time
        if is_check_due:
            self._run_periodic_checks()
            self._next_check_time = time.monotonic() + CHECK_INTERVAL_SECONDS
        if self._pipeline.replica.head:
            if records_by_partition or is_check_due or self._is_maintenance_due:
                with self._metrics.stages.labels("upkeep").time():
                    self._is_maintenance_due = self._pipeline.run_maintenance()
            self._relay.run_step()

    def _run_periodic_checks(self) -> None:
        """Sync the model, verify and take over the assigned partitions, and update health and gauges."""
        clients = self._clients
        offset_ranges = clients.admin.get_offset_ranges(clients.topics.input)
        self._update_lag_metric(offset_ranges)
        if self._try_sync_model():
            # Connect first: that aborts any failed transaction, which would block a takeover.
            clients.outcome_publisher.ensure_connected()
            self._confirm_ownerships()
            for partition in sorted(clients.consumer.assigned_partitions - self._ownerships.keys()):
                with contextlib.suppress(OffsetNotStable):
                    self._take_over_partition(partition)
                self._health.record_heartbeat()
            self._input_filter.resume_recovered_partitions(self._ownerships, offset_ranges)
        owns_all_assigned = clients.consumer.assigned_partitions <= self._ownerships.keys()
        if self._group_metadata and (owns_all_assigned or not self._pipeline.replica.head):
            self._health.clear_problem("start")
        self._metrics.held_partitions.set(len(self._input_filter.held_partitions))
        self._metrics.lease.set(self._pipeline.lease.is_held)

    def _take_over_partition(self, partition: int) -> None:
        ownership = self._ownerships[partition] = self._takeover.take_over_partition(partition)
        self._relay.discard_unpublished_batch()  # the takeover may have repaired the store
        if self._last_offsets.get(partition) != ownership.offset:  # retries of one batch are not logged
            self._last_offsets[partition] = ownership.offset or 0
            logger.info(
                "Reading %s partition %d from offset %d.", ownership.topic, partition, ownership.offset
            )

    def _try_sync_model(self) -> bool:
        """Migrate the store, sync the replica and cold-start if configured. Return whether a model exists."""
        replica, configuration = self._pipeline.replica, self._configuration
        migrate_store(self._pipeline.writer)
        if not replica.try_sync_model() and configuration.worker.cold_start:
            self._pipeline.create_cold_start_model(configuration.text, configuration.clustering)
        self._metrics.shared_state.update_values(replica)
        if replica.head:
            self._health.clear_problem("model", f"Found generation {replica.generation}.")
            self._warn_of_other_granularity()
        else:
            self._release_partitions()
            remedy = "Run `shoal bootstrap`, or start the worker with --cold-start."
            self._health.report_problem(
                "model", f"There is no model in {replica.store.name} yet; waiting. {remedy}"
            )
        return replica.head is not None

    def _warn_of_other_granularity(self) -> None:
        """Log once if the model's granularity is not the configured one. That must not stop the stream."""
        if not self._has_checked_granularity:
            self._has_checked_granularity = True
            try:
                self._pipeline.check_granularity(self._configuration.clustering.granularity)
            except GranularityConflict as error:
                logger.warning("--granularity is ignored. %s", error)

    def _confirm_ownerships(self) -> None:
        """Commit an empty batch, to verify that the store still has each partition's epoch and offset.

        This also commits past transaction markers, whose expiry would otherwise be reported as an input gap.
        """
        batches = []
        for partition, ownership in self._ownerships.items():
            position = (
                0
                if partition in self._input_filter.held_partitions
                else self._clients.consumer.get_position(partition)
            )
            batches.append(PartitionBatch(ownership, DecodedBatch(), max(position, ownership.offset or 0)))
        if batches:
            self._clients.check_input_topic_id()
            self._committer.commit_batches(batches)

    def _update_lag_metric(self, offset_ranges: dict[int, range]) -> None:
        """Set the lag gauge from the last known offsets, so that it keeps growing during a store outage."""
        self._last_offsets |= {
            partition: ownership.offset or 0 for partition, ownership in self._ownerships.items()
        }
        self._last_offsets = {
            partition: self._last_offsets[partition]
            for partition in self._clients.consumer.assigned_partitions & self._last_offsets.keys()
        }
        self._metrics.lag.clear()
        for partition, offset in self._last_offsets.items():
            offset_range = offset_ranges.get(partition, range(0))
            self._metrics.lag.labels(partition).set(
                len(range(max(offset, offset_range.start), offset_range.stop))
            )
