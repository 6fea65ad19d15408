"""Publishes the store's outbox of cluster events and reassignments, in order. Runs on the lease holder."""

import time
from concurrent.futures import Future
from dataclasses import dataclass

from shoal.kafka.serialisation import OutgoingRecord, build_event_record, build_reassignment_record
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.state.replica import Replica
from shoal.store.leases import Lease
from shoal.store.tables import OutboxKey
from shoal.worker.kafka_clients import KafkaClients
from shoal.worker.monitoring.metrics import Metrics

# Redis loses up to 2 s of writes in a crash. Events are delayed for longer than that, so that a published
# event is never rolled back.
PUBLISH_DELAY_SECONDS = 2.5
POLL_INTERVAL_SECONDS = 0.5
READ_BATCH_SIZE = 500
RECORDS_PER_TRANSACTION = 20_000


@dataclass
class OutboxBatch:
    """The outbox entries that are published in one transaction."""

    keys: list[OutboxKey]
    records: list[OutgoingRecord]
    publish_time: float  # the earliest `time.monotonic()` at which to publish
    future: Future[float] | None = None  # None until the transaction starts


class OutboxRelay:
    """Reads a batch, waits `PUBLISH_DELAY_SECONDS`, publishes it and deletes its entries.

    After a crash before the deletion, the batch is published again.
    """

    def __init__(
        self, clients: KafkaClients, outbox: Outbox, replica: Replica, lease: Lease, metrics: Metrics
    ) -> None:
        """Publish `outbox` through `clients` while `lease` is held.

        `replica` supplies the store's id, and `metrics` counts the published records.
        """
        self._clients, self._outbox, self._metrics = clients, outbox, metrics
        self._replica, self._lease = replica, lease
        self._batch: OutboxBatch | None = None
        self._next_poll_time = 0.0

    def run_step(self) -> None:
        """Run the next step (read, publish or delete) if it is due, without waiting for one that is not."""
        batch = self._batch
        if not self._lease.is_held:
            self._batch = None
            self._clients.event_publisher.close()
        elif batch is None:
            if time.monotonic() >= self._next_poll_time:
                self._read_batch()
        elif batch.future is None:
            if time.monotonic() >= batch.publish_time:
                self._publish_batch(batch)
        elif self._clients.event_publisher.is_batch_finished(batch.future):
            self._batch = None
            self._clients.event_publisher.wait_for_batch(batch.future)
            self._metrics.events.inc(len(batch.records))
            self._outbox.delete_entries(batch.keys)

    def flush(self) -> None:
        """Finish the current batch and publish one more, so that few entries remain at shutdown."""
        for _ in range(2):
            self._next_poll_time = 0.0
            self.run_step()
            while self._batch and self._lease.try_acquire():
                time.sleep(0.02)
                self.run_step()

    def discard_unpublished_batch(self) -> None:
        """Discard the batch unless its transaction has started, because its cluster states may be stale."""
        if self._batch and self._batch.future is None:
            self._batch = None

    def _read_batch(self) -> None:
        self._next_poll_time = time.monotonic() + POLL_INTERVAL_SECONDS
        # Connect before confirming the lease. A holder that reads the outbox has then fenced every earlier
        # holder, and any later holder fences it.
        self._clients.event_publisher.ensure_connected()
        if not self._lease.confirm_ownership():
            return
        keys: list[OutboxKey] = []
        records: list[OutgoingRecord] = []
        topics, store_id = self._clients.topics, self._replica.live_head.id
        while len(records) < RECORDS_PER_TRANSACTION and (
            entries := self._outbox.read_entries(READ_BATCH_SIZE, keys[-1] if keys else None)
        ):
            for key, entry in entries:
                keys.append(key)
                records += [build_event_record(topics, event, store_id) for event in entry.events]
                records += [build_reassignment_record(topics, assignment) for assignment in entry.assignments]
        if keys:
            self._batch = OutboxBatch(keys, records, time.monotonic() + PUBLISH_DELAY_SECONDS)

    def _publish_batch(self, batch: OutboxBatch) -> None:
        is_still_stored = self._outbox.contains_all(batch.keys)
        if is_still_stored and self._lease.confirm_ownership():
            batch.future = self._clients.event_publisher.start_batch(batch.records)
        else:
            self._batch = None
