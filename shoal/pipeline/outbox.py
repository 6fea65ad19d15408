"""Reads and deletes the entries of the events outbox, for the holder of the maintenance lease."""

from collections.abc import Sequence

from shoal.pipeline.maintenance.backfill import enable_outbox, run_backfill_step, start_backfill
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.base import WriteBatch
from shoal.store.leases import Lease
from shoal.store.records import OutboxEntry
from shoal.store.tables import OutboxKey

# A read ends with the first entry that takes its total size above this.
READ_BATCH_BYTES = 2**20


class Outbox:
    """Reads through `writer`, and deletes entries only while this process holds the maintenance `lease`."""

    def __init__(self, writer: Writer, lease: Lease) -> None:
        self._store, self._writer, self._replica = writer.store, writer, writer.replica
        self._lease = lease

    def read_entries(self, limit: int, after: OutboxKey | None = None) -> list[tuple[OutboxKey, OutboxEntry]]:
        """Return up to `limit` (key, entry) pairs in key order, starting after the key `after` if set.

        This enables the outbox if needed, and runs backfill steps while there is no entry to return.

        Keys are never reused. An entry sorts after every entry that its writer had seen, but concurrent
        entries may be committed out of key order. So each record is updated to its cluster's current label,
        state and successor; otherwise an entry that is published late could overwrite newer values.
        """
        with self._replica.lock:
            if not self._replica.head and not self._replica.try_sync_model():
                return []
            if not self._replica.live_head.outbox_enabled:
                self._writer.run_transaction(self._enable_outbox)
            cursor = tables.EVENTS_OUTBOX.get_cursor_after(after) if after else ""
            while not (keys := tables.EVENTS_OUTBOX.list_keys(self._store, limit, cursor)):
                if run_backfill_step(self._writer) is StepResult.IDLE:
                    return []
            entries = tables.EVENTS_OUTBOX.read_many(self._store, _limit_to_batch_bytes(keys))
            self._replica.sync_model()  # after the read, so that the model has every cluster in `entries`
            return [(key, self._refresh_entry(entry)) for key, entry in entries.items()]

    def contains_all(self, keys: Sequence[OutboxKey]) -> bool:
        """Return whether the store still has the entry of each of `keys`."""
        return tables.EVENTS_OUTBOX.contains_all(self._store, keys)

    def delete_entries(self, keys: Sequence[OutboxKey]) -> bool:
        """Delete the published entries `keys`. Return False if this process no longer holds the lease."""
        write = self._lease.fence_write(WriteBatch(allow_when_full=True))
        tables.EVENTS_OUTBOX.delete_many(write, keys)
        return self._store.write(write) or self._lease.confirm_ownership()

    def restart_backfill(self) -> None:
        """Start a backfill that republishes the store's state, with new versions for the documents.

        The new versions supersede records that were published from writes that the store then lost.
        """

        def prepare_transaction(transaction: Transaction) -> None:
            self._enable_outbox(transaction)
            start_backfill(transaction.write, transaction.allocate_version(), renew_versions=True)

        self._writer.run_transaction(prepare_transaction)

    def _enable_outbox(self, transaction: Transaction) -> None:
        transaction.sync_model()
        enable_outbox(transaction)

    def _refresh_entry(self, entry: OutboxEntry) -> OutboxEntry:
        """Update the records of `entry` in place to the current state of their clusters, and return it."""
        live_clusters = self._replica.model.clusters
        non_live_ids = [
            event.cluster
            for event in entry.events
            if event.cluster not in live_clusters and event.state != "retired"
        ]
        retirements = tables.SUCCESSORS.read_many(self._store, non_live_ids)
        for event in entry.events:
            if cluster := live_clusters.get(event.cluster):
                event.label, event.state = cluster.label, cluster.state
            elif retirement := retirements.get(event.cluster):
                event.state, event.successor = "retired", retirement.successor
        clusters = self._replica.resolve_ids([assignment.cluster for assignment in entry.assignments])
        for assignment, id in zip(entry.assignments, clusters, strict=True):
            assignment.cluster = id
            assignment.label, assignment.state = (
                (live_clusters[id].label, live_clusters[id].state) if id else (None, None)
            )
        return entry


def _limit_to_batch_bytes(keys: list[OutboxKey]) -> list[OutboxKey]:
    """Return the shortest prefix of `keys` whose entries exceed READ_BATCH_BYTES, or all of `keys`."""
    total_bytes = 0
    for key_count, key in enumerate(keys, 1):
        total_bytes += key.size
        if total_bytes > READ_BATCH_BYTES:
            return keys[:key_count]
    return keys
