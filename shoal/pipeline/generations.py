"""Builds and publishes a new generation of the model.

A pending generation's snapshot and staged documents are invisible to readers until one conditional write
publishes them. If that write never happens, they are deleted as orphaned keys.
"""

import contextlib
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Self

import msgspec

from shoal.clusters.maintenance.corrections import plan_sample_removal
from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Event
from shoal.clusters.model.model import Model
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.maintenance.cleanup import delete_orphaned_keys
from shoal.pipeline.maintenance.retention import log_eviction
from shoal.pipeline.maintenance.scheduler import BOOTSTRAP_LEASE
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.state.retained_documents import count_retired_members, list_deletions
from shoal.pipeline.state.staged_documents import apply_staged_documents, drop_zero_deltas
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.progress import Progress
from shoal.store import tables
from shoal.store.base import Store, StoreUnavailable, WriteBatch
from shoal.store.head import Generation, Head, LogTotals
from shoal.store.leases import Lease
from shoal.store.log import trim_log
from shoal.store.pages import DocumentColumns, StoredDocument
from shoal.store.records import BootstrapRecord, StagedChunk
from shoal.store.schema import FORMAT
from shoal.store.snapshots import SnapshotReference, write_snapshot

# The limits of a staged chunk. One write applies it, so they bound the delay between two stream batches.
MAX_CHUNK_DOCUMENTS = 4000
MAX_CHUNK_CHARACTERS = 2**22
# The live generation and the previous ones that a rollback can restore.
MAX_KEPT_GENERATIONS = 3


def install_generation(transaction: Transaction, snapshot: SnapshotReference, summary: bytes) -> None:
    """Make `transaction` publish `snapshot` as the next generation, with the bootstrap's `summary`.

    The snapshot replaces the log up to the replica's last key. That must be the end of the log, because a
    later entry would belong to the previous generation and could not be applied.
    """
    replica = transaction.replica
    head = replica.head or Head(secrets.token_hex(8), (), "", LogTotals())
    generation = Generation(replica.generation + 1, time.time(), summary, snapshot)
    generations = (*head.generations, generation)
    transaction.head = msgspec.structs.replace(
        head,
        generations=generations[-MAX_KEPT_GENERATIONS:],
        snapshot_log_key=replica.last_log_key,
        totals=replica.totals,
        paused=False,
    )
    snapshot.retain(transaction.write)
    if not replica.head:  # the store may have been emptied since it was opened
        tables.STORE_FORMAT.put(transaction.write, FORMAT)
    for dropped in generations[:-MAX_KEPT_GENERATIONS]:
        dropped.snapshot.delete(transaction.write)
    trim_log(replica.store, transaction.write, replica.last_log_key)


def record_bootstrap(store: Store, record: BootstrapRecord) -> None:
    """Write `record` to `store` as the result of the latest bootstrap."""
    write = WriteBatch(allow_when_full=True)
    tables.LAST_BOOTSTRAP.put(write, record)
    store.write(write)


def read_last_bootstrap(store: Store) -> BootstrapRecord | None:
    """Return the result of the latest bootstrap of `store`, or None if none is recorded."""
    return tables.LAST_BOOTSTRAP.read(store)


class PendingGeneration:
    """A context manager that holds the bootstrap lease while a generation is staged and published.

    Enter it before reading the corpus. Entering allocates the start version, and any later update, move or
    deletion of a document takes precedence over the staged data. A change between an earlier read and the
    start version would be overwritten.
    """

    def __init__(self, writer: Writer, lease_seconds: float, finish_maintenance: Callable[[], None]) -> None:
        """Publish through `writer`, under a bootstrap lease that expires after `lease_seconds`.

        `finish_maintenance` runs all due maintenance except that of clusters.
        """
        self._writer, self._replica, self._store = writer, writer.replica, writer.store
        self._finish_maintenance = finish_maintenance
        self._lease = Lease(self._store, BOOTSTRAP_LEASE, lease_seconds)
        self._name = secrets.token_hex(8)
        self._chunk_count = 0
        self._staged_count = 0
        self._uploaded: tuple[Model, SnapshotReference] | None = None
        self._amendments: list[Change] = []
        self._unretained_counts = Counter[str | None]()

    def __enter__(self) -> Self:
        if not self._lease.acquire_after_expiry():
            raise ShoalError(f"Another bootstrap of {self._store.name} is running. Wait for it to finish.")
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._lease.keep_alive())
            stack.callback(self._delete_orphaned_keys)
            migrate_store(self._writer)
            apply_staged_documents(self._writer)
            delete_orphaned_keys(self._replica, self._lease)
            self._replica.try_sync_model()
            self._start_version = self._writer.begin_transaction().allocate_version()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit_stack.close()

    def stage_documents(
        self,
        documents: Sequence[Document],
        clusters: Sequence[str | None],
        scores: Sequence[float | None] | None = None,
    ) -> None:
        """Stage `documents` to be retained in the corresponding `clusters`, with optional `scores`.

        An id may be staged only once.
        """
        ids = [document.id for document in documents]
        texts = [document.text or "" for document in documents]
        timestamps = [document.timestamp for document in documents]
        versions = [self._start_version] * len(ids)
        rows = DocumentColumns(
            ids, list(clusters), list(scores or [None] * len(ids)), timestamps, versions, versions, texts
        )
        self._stage_rows(rows, has_texts=True)

    def stage_moves(
        self,
        documents: Sequence[StoredDocument],
        clusters: Sequence[str | None],
        scores: Sequence[float | None] | None = None,
    ) -> None:
        """Stage moves of the retained `documents` to the corresponding `clusters`, with optional `scores`.

        A move is skipped if its document changes before the move is applied.
        """
        rows = DocumentColumns.from_documents(documents)
        rows.clusters = list(clusters)
        rows.scores = list(scores or [None] * len(rows))
        rows.texts = [""] * len(rows)
        self._stage_rows(rows, has_texts=False)

    def record_unretained_documents(self, clusters: Sequence[str | None]) -> None:
        """Count one evicted document per entry of `clusters`, for documents over a retention limit."""
        self._unretained_counts.update(clusters)

    def upload_model(self, model: Model) -> None:
        """Write the snapshot of `model`, which is the slow part of publishing, before writers are paused.

        Samples that were deleted since the start version are first removed from `model`. After this call,
        change `model` only through `amend_model`, because the snapshot does not include later changes.
        """
        model.apply_change(plan_sample_removal(model, self._find_deleted_samples(model)))
        self._uploaded = (model, write_snapshot(self._store, model.to_bytes()))
        self._amendments = []

    def amend_model(self, change: Change) -> None:
        """Apply `change` to the uploaded model, and include it in the generation's first log entry."""
        assert self._uploaded, "upload_model must be called before amend_model"
        self._uploaded[0].apply_change(change)
        self._amendments.append(change)

    def pause_writers(self) -> AbstractContextManager[None]:
        """Return a context that blocks all other writers. See `Writer.pause_writers`."""
        return self._writer.pause_writers()

    def publish_generation(
        self, model: Model, successors: dict[str, str | None], events: Sequence[Event], summary: bytes
    ) -> bool:
        """Make `model` the live generation in one conditional write, while other writers are paused.

        Args:
            model: The new model. It is uploaded first unless `upload_model` has done so.
            successors: The successor id, or None, of each cluster that `model` does not keep.
            events: The cluster events to add to the outbox.
            summary: The bootstrap's encoded report, which is stored with the generation.

        Returns:
            False if the log has grown since the replica's last sync, the pause timed out, or the write had a
            conflict. `model` may then lack concurrent changes: reconcile it with the replica, and retry.
        """
        synced_log_key = self._replica.last_log_key
        if not self._uploaded or self._uploaded[0] is not model:
            self.upload_model(model)
        assert self._uploaded
        with self.pause_writers():
            deleted_samples = self._find_deleted_samples(model)
            # Starting the pause synced the replica. `model` lacks any entry that this sync applied, and
            # without the pause another writer could append one before the commit.
            if self._replica.last_log_key != synced_log_key or (
                self._replica.head and not self._writer.owns_pause
            ):
                return False
            is_first = not self._replica.head
            transaction = self._writer.begin_transaction()
            self._check_ids(model, successors)
            install_generation(transaction, self._uploaded[1], summary)
            transaction.changes += [*self._amendments, plan_sample_removal(model, deleted_samples)]
            transaction.schedule_erasure(deleted_samples)
            transaction.retire_clusters(successors)
            transaction.outbox_entry.events += events
            tables.STAGED_GENERATION.create(transaction.write, self._name)
            size_deltas = drop_zero_deltas(self._compute_size_deltas(model, successors))
            tables.PENDING_SIZES.create(transaction.write, size_deltas)
            transaction.evicted_count = self._unretained_counts.total()
            transaction.set_head(initial_load_pending=is_first)
            self._lease.fence_write(transaction.write)
            if self._writer.commit(transaction):
                log_eviction(transaction)
                return True
        self._check_lease()
        self._uploaded = None  # a concurrent erasure may have deleted the snapshot
        return False

    def apply_staged_documents(self, progress: Progress | None = None) -> None:
        """Apply the staged documents after publishing, and report their count to `progress`.

        The retention limits are then enforced, unless another process holds the maintenance lease.
        """
        if progress:
            progress.start_stage("Storing documents", self._staged_count)
        apply_staged_documents(self._writer, progress)
        self._finish_maintenance()

    def _stage_rows(self, rows: DocumentColumns, has_texts: bool) -> None:
        """Write `rows` as staged chunks, halving them until each is within the chunk limits."""
        character_count = sum(map(len, rows.texts))
        if len(rows) > 1 and (len(rows) > MAX_CHUNK_DOCUMENTS or character_count > MAX_CHUNK_CHARACTERS):
            self._stage_rows(rows[: len(rows) // 2], has_texts)
            self._stage_rows(rows[len(rows) // 2 :], has_texts)
        elif rows:
            write = self._lease.fence_write(WriteBatch())
            tables.get_staged_chunks(self._name)[self._chunk_count].put(write, StagedChunk(rows, has_texts))
            if not self._store.write(write):
                self._check_lease()
            self._chunk_count += 1
            self._staged_count += len(rows)

    def _compute_size_deltas(self, model: Model, successors: dict[str, str | None]) -> Counter[str]:
        """Return, by cluster id, the document count excluding staged documents, minus its size in `model`."""
        live_clusters = self._replica.model.clusters if self._replica.head else {}
        deltas = Counter({id: cluster.size for id, cluster in live_clusters.items()})
        deltas.update({id: count for id, count in self._unretained_counts.items() if id})
        # These were retired during the build, and get a successor only now.
        if retired_ids := successors.keys() - live_clusters.keys():
            deltas.update(count_retired_members(self._store, retired_ids))
        deltas.subtract({id: cluster.size for id, cluster in model.clusters.items()})
        return deltas

    def _find_deleted_samples(self, model: Model) -> list[str]:
        """Return the ids of the samples of `model` that were deleted since the start version."""
        if not self._replica.head:
            return []
        deleted_ids = {
            id for id, version in list_deletions(self._replica).items() if version >= self._start_version
        }
        return [id for id in deleted_ids if id in model.samples]

    def _check_ids(self, model: Model, successors: dict[str, str | None]) -> None:
        """Raise ValueError if the generation omits a live cluster id or reuses a retired one."""
        live_clusters = self._replica.model.clusters if self._replica.head else {}
        if missing_ids := live_clusters.keys() - model.clusters.keys() - successors.keys():
            raise ValueError(f"The new generation neither keeps nor retires {sorted(missing_ids)[:3]}.")
        if reused_ids := tables.SUCCESSORS.read_many(
            self._store, model.clusters.keys() - live_clusters.keys()
        ):
            raise ValueError(f"The new generation uses retired ids again: {sorted(reused_ids)[:3]}.")

    def _check_lease(self) -> None:
        if not self._lease.confirm_ownership():
            raise ShoalError(
                f"The bootstrap lease on the store {self._store.name} expired (timeout "
                f"{self._lease.timeout_seconds:g} s), so another process may have deleted the staged data. "
                "No generation was published. Run `shoal bootstrap` again."
            )

    def _delete_orphaned_keys(self) -> None:
        with contextlib.suppress(StoreUnavailable):  # maintenance or the next bootstrap deletes them
            delete_orphaned_keys(self._replica, self._lease)
