"""The entry point for processing documents, whether from a file, a Kafka topic or the Python API."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from shoal.clusters.assignment.time_decay import compute_batch_ends
from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, ModelParameters
from shoal.documents.records import Assignment, Document
from shoal.errors import ShoalError
from shoal.pipeline.batch import Batch
from shoal.pipeline.corrections import Corrector
from shoal.pipeline.generations import PendingGeneration, install_generation
from shoal.pipeline.maintenance.backfill import enable_outbox
from shoal.pipeline.maintenance.compaction import erase_texts
from shoal.pipeline.maintenance.retention import merge_limits, store_limits
from shoal.pipeline.maintenance.scheduler import MaintenanceScheduler
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.state.checkpoints import OffsetCheckpoint
from shoal.pipeline.state.staged_documents import apply_staged_documents
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.pipeline.stopwatch import Stopwatch
from shoal.settings.clustering import ClusteringSettings, Granularity, StreamSettings
from shoal.settings.store import RetentionSettings, UpdateSettings
from shoal.settings.text import TextSettings
from shoal.store.base import Store
from shoal.store.head import RetentionLimits
from shoal.store.leases import LEASE_SECONDS, Lease
from shoal.store.schema import FORMAT
from shoal.store.snapshots import write_snapshot

# In documents. A larger batch costs less per document; a smaller one lets maintenance react sooner.
MAX_BATCH_SIZE = 3000

# Receives a batch's assignments, and returns each partition's new offset and records to publish.
CheckpointCallback = Callable[[list[Assignment]], Sequence[OffsetCheckpoint]]


class GranularityConflict(ShoalError):
    """The user asked for a granularity that the store's model does not have."""


class Pipeline:
    """Processes batches and runs maintenance on one store.

    Any number of pipelines, in any processes, may share a store. Threads may share a pipeline: the replica's
    lock serialises their calls.
    """

    def __init__(
        self,
        store: Store,
        stream: StreamSettings | None = None,
        updates: UpdateSettings | None = None,
        retention: RetentionSettings | None = None,
        lease_seconds: float = LEASE_SECONDS,
        parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS,
    ) -> None:
        """Create a pipeline without reading the store.

        Args:
            store: The open store, which the caller closes.
            stream: The settings for assignment and cluster maintenance. None selects the defaults.
            updates: How to treat a different text under a known id. None selects the default.
            retention: The limits to store on first use. Unspecified limits keep their stored values.
            lease_seconds: The timeout of the maintenance and bootstrap leases.
            parameters: The model's tuned parameters.
        """
        self.store = store
        self.writer = Writer(store, parameters)
        self.replica = self.writer.replica
        self.lease = Lease(store, "upkeep", lease_seconds)
        self._stream_settings = stream or StreamSettings()
        self.keep_first = (updates or UpdateSettings()).on_update == "keep-first"
        self._pending_limits = retention
        self._scheduler = MaintenanceScheduler(self.writer, self.lease, self._stream_settings)
        self._stopwatch = Stopwatch()

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The cumulative seconds by stage label: `look up`, `vectorise`, `decide`, `commit` and `upkeep`."""
        return dict(self._stopwatch.seconds)

    @property
    def limits(self) -> RetentionLimits:
        """The retention limits, including those that this pipeline has not stored yet."""
        head = self.replica.head
        return merge_limits(
            head.limits if head else RetentionLimits(), self._pending_limits or RetentionSettings()
        )

    def create_cold_start_model(self, text: TextSettings, clustering: ClusteringSettings) -> bool:
        """Publish a model with no clusters if the store has no model. Return whether this call did so.

        `text` configures the model's feature space, and `clustering` has its seed and granularity.
        """
        with self.replica.lock:
            while not self.replica.try_sync_model():
                snapshot = write_snapshot(
                    self.store, Model.create_cold(text, clustering, self.replica.parameters).to_bytes()
                )
                transaction = self.writer.begin_transaction()
                install_generation(transaction, snapshot, summary=b"")
                if self.writer.commit(transaction):
                    return True
            return False

    def check_granularity(self, granularity: Granularity) -> None:
        """Raise GranularityConflict if `granularity` is neither the default nor that of the store's model."""
        with self.replica.lock:
            self.replica.sync_model()
            if granularity not in ("auto", live_granularity := self.replica.model.calibration.granularity):
                raise GranularityConflict(
                    f"The model in {self.store.name} has the granularity {live_granularity}, not "
                    f"{granularity}. Run `shoal bootstrap --from-store --granularity {granularity}`."
                )

    def process_batch(
        self, documents: Sequence[Document], checkpoint: CheckpointCallback | None = None
    ) -> list[Assignment]:
        """Learn from `documents`, and return one assignment for each after the batch is committed.

        1. Look up the document ids, then sync the model.
        2. Vectorise the new texts, and assign them to clusters.
        3. Call `checkpoint` for each partition's new offset and the records to publish.
        4. Commit all of it in one atomic write. After a conflict, restart at step 1, or raise StalePartition
           if a partition's ownership is stale.

        A caller that passes `checkpoint` publishes the assignments itself. Otherwise they are added to the
        events outbox, if that is enabled.
        """
        batch = Batch(documents, self._stream_settings, self.keep_first, self._stopwatch)
        with self.replica.lock:
            self._stopwatch.start()
            assignments = self.commit_batch(batch.prepare_transaction, checkpoint)
            self._stopwatch.record_lap("commit")
            return assignments

    def process_stream(self, documents: Sequence[Document]) -> Iterator[list[Assignment]]:
        """Process `documents` as a live stream would, and yield the assignments of each batch.

        Maintenance runs between the batches.
        """
        start = 0
        for period_end in compute_batch_ends(
            documents, self._stream_settings.half_life, self.replica.parameters.assignment
        ):
            while start < period_end:
                end = min(period_end, start + MAX_BATCH_SIZE)
                yield self.process_batch(documents[start:end])
                self.run_maintenance()
                start = end

    def commit_batch(
        self, prepare: Callable[[Transaction], list[Assignment]], checkpoint: CheckpointCallback | None
    ) -> list[Assignment]:
        """Run steps 3 and 4 of `process_batch` with `checkpoint`, and return the committed assignments.

        `prepare` fills a new transaction on each attempt, and returns its assignments.
        """
        offset_checkpoints: Sequence[OffsetCheckpoint] = ()

        def prepare_attempt(transaction: Transaction) -> list[Assignment]:
            nonlocal offset_checkpoints
            # These are from the previous attempt. If a takeover caused its conflict, no retry can succeed.
            for offset_checkpoint in offset_checkpoints:
                offset_checkpoint.ownership.check_current()
            assignments = prepare(transaction)
            if checkpoint:
                enable_outbox(transaction)
                offset_checkpoints = checkpoint(assignments)
                for offset_checkpoint in offset_checkpoints:
                    offset_checkpoint.add_to_write(transaction.write)
            elif self.replica.live_head.outbox_enabled:
                transaction.outbox_entry.assignments += map(
                    to_outbox_record, filter(is_state_change, assignments)
                )
            return assignments

        with self.replica.lock:
            self._prepare_store()
            assignments = self.writer.run_transaction(prepare_attempt)
            for offset_checkpoint in offset_checkpoints:
                offset_checkpoint.confirm_commit()
            return assignments

    def run_maintenance(self) -> bool:
        """Run one bounded maintenance step if the lease is available. Return whether work may remain.

        Call it between batches, and about once per second while there is no input.
        """
        with self.replica.lock:
            self._stopwatch.start()
            try:
                return self._prepare_store() and self._scheduler.run_step().needs_another_step
            finally:
                self._stopwatch.record_lap("upkeep")

    def finish_maintenance(self, maintain_clusters: bool = True) -> None:
        """Run all due maintenance, unless another process holds the lease, and release the lease.

        If `maintain_clusters` is false, the maintenance of clusters is skipped. That is for a caller that
        does not have the stream's settings.
        """
        with self.replica.lock:
            try:
                while (
                    self._prepare_store()
                    and self._scheduler.run_step(
                        is_final=True, maintain_clusters=maintain_clusters
                    ).needs_another_step
                ):
                    pass
            finally:
                self.lease.release()

    def create_corrector(self) -> Corrector:
        """Return a `Corrector` that shares this pipeline's replica and maintenance lease."""
        return Corrector(self.writer, partial(self.finish_maintenance, maintain_clusters=False))

    def create_pending_generation(self) -> PendingGeneration:
        """Return a pending generation that shares this pipeline's replica. Use it as a context manager."""
        return PendingGeneration(
            self.writer, self.lease.timeout_seconds, partial(self.finish_maintenance, maintain_clusters=False)
        )

    def forget_documents(self, ids: Sequence[str]) -> list[str]:
        """Delete the documents `ids`, and erase their texts from the log and all snapshots.

        Returns those of `ids` that were retained documents or samples.
        """
        with self.replica.lock:
            migrate_store(self.writer)
            apply_staged_documents(self.writer)
            retained = self.writer.begin_transaction().find_documents(ids)
            known_ids = [id for id in ids if id in retained or id in self.replica.model.samples]
            self.process_batch([Document(id, None) for id in ids])
            while erase_texts(self.writer) is StepResult.CONFLICT:
                pass
            return known_ids

    def _prepare_store(self) -> bool:
        """Run any pending migration, limit update and initial load. Return whether there is a model."""
        if not self.replica.head and not self.replica.try_sync_model():
            return False
        if self.replica.data_format < FORMAT:
            migrate_store(self.writer)
        if self._pending_limits:
            store_limits(self.writer, self._pending_limits)
            self._pending_limits = None
        # Until the first generation's documents are applied, they would not be detected as duplicates.
        if self.replica.live_head.initial_load_pending:
            apply_staged_documents(self.writer)
        return True


def is_state_change(assignment: Assignment) -> bool:
    """Return whether `assignment` changed the store, and therefore belongs in the events outbox."""
    return assignment.outcome != "duplicate"


def to_outbox_record(assignment: Assignment) -> Assignment:
    """Return `assignment` as an outbox record, whose outcome is `deleted` or `reassigned`.

    The other outcomes are reserved for records of the input topic.
    """
    outcome = "deleted" if assignment.outcome == "deleted" else "reassigned"
    return msgspec.structs.replace(assignment, outcome=outcome, also=(), fields=None)
