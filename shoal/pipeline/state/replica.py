"""A process's in-memory copy of the live model, kept in sync by applying the store's log."""

import contextlib
import threading
from collections.abc import Iterable, Iterator

from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, ModelParameters
from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings
from shoal.store import tables
from shoal.store.base import Store, WriteBatch
from shoal.store.factory import open_store
from shoal.store.head import Generation, Head, LogTotals, fetch_head, require_head
from shoal.store.log import LogGap, read_log
from shoal.store.pages import StoredDocument
from shoal.store.records import LogEntry
from shoal.store.schema import FORMAT
from shoal.store.snapshots import read_snapshot


class NoModel(ShoalError):
    """No generation has been published in `store`."""

    def __init__(self, store: Store) -> None:
        super().__init__(
            f"The store {store.name} has no model yet. Create one with `shoal bootstrap`, "
            "or check --store and --namespace."
        )


class UnknownCluster(ShoalError):
    """A cluster id is neither live nor recorded as retired."""


class Replica:
    """A read-only view of the model in `store`, which is loaded with `parameters`.

    Threads that share a replica must hold `lock` while they use the model, because a sync modifies it.
    """

    def __init__(self, store: Store, parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS) -> None:
        self.store, self.parameters = store, parameters
        self.lock = threading.RLock()
        self.head: Head | None = None
        self.data_format = FORMAT  # lower until a migration has finished
        self.totals = LogTotals()
        self.last_log_key = ""  # of the last log entry applied to the model
        self.position = 0  # of `last_log_key` in the log, counted from 1
        self.backlog_bytes = 0  # bytes of log since the live snapshot
        self._head_etag: bytes | None = None
        self._model: Model | None = None
        self._model_generation = 0
        self._cached_entries: dict[str, bytes] = {}  # encoded log entries by write token
        self._absorbed_ids: dict[str, list[str]] | None = None  # cache of `get_absorbed_ids`

    @property
    def model(self) -> Model:
        """The model as of the last sync. Raises NoModel if there is none."""
        if self._model is None:
            raise NoModel(self.store)
        return self._model

    @property
    def live_head(self) -> Head:
        """The head as of the last sync. Raises NoModel if there is none."""
        if self.head is None:
            raise NoModel(self.store)
        return self.head

    @property
    def generation(self) -> int:
        """The number of the live generation, or 0 if there is no model."""
        return self.head.generations[-1].number if self.head else 0

    @property
    def retained_count(self) -> int:
        """The number of retained documents as of the last sync."""
        return self.totals.documents

    def try_sync_model(self) -> bool:
        """Apply the new log entries, reloading the snapshot if needed. Return whether there is a model."""
        with self.lock:
            failed_etag = None
            while self._read_head():
                if self._model and self._model_generation == self.generation and self._apply_log():
                    return True
                if self._reload_snapshot() and self._apply_log():
                    return True
                self._model = None
                # A concurrent compaction or new generation can delete the snapshot or log entries during the
                # read, but it also changes the head. Two failures under one etag mean that data is missing.
                if failed_etag == self._head_etag:
                    raise ShoalError(
                        f"The store {self.store.name} lacks part of its model or log. "
                        "Use `shoal restore --replace` with a backup."
                    )
                failed_etag = self._head_etag
            self._model, self.last_log_key, self.totals = None, "", LogTotals()
            self.position = 0
            return False

    def sync_model(self) -> None:
        """Sync the model with the store. Raises NoModel if the store has none."""
        if not self.try_sync_model():
            raise NoModel(self.store)

    def resolve_documents(self, documents: list[StoredDocument]) -> list[StoredDocument]:
        """Sync the model, set each of `documents` to its live cluster in place, and return them.

        Read `documents` before this call, so that the model includes every cluster that they refer to.
        """
        with self.lock:
            self.sync_model()
            clusters = self.resolve_ids([document.cluster for document in documents])
        for document, cluster in zip(documents, clusters, strict=True):
            document.cluster = cluster
        return documents

    def add_preconditions(self, write: WriteBatch) -> WriteBatch:
        """Make `write` conditional on the head and the last log entry of the last sync, and return it.

        The write has a conflict if the head has changed or the store has lost that entry. Entries that other
        writers have appended since do not cause a conflict.
        """
        require_head(write, self._head_etag, self.last_log_key)
        return write

    def cache_log_entry(self, write: WriteBatch) -> None:
        """Cache the log entry of the committed `write`, so that the next sync need not fetch it."""
        self._cached_entries = {write.token: write.log_entry or b""}

    def load_generation(self, generation: Generation) -> Model:
        """Return the model of a kept `generation` as of its last snapshot."""
        if (data := read_snapshot(self.store, generation.snapshot)) is None:
            raise ShoalError(
                f"Another process replaced or deleted the snapshot of generation {generation.number} "
                "while it was being read. Try again."
            )
        return Model.from_bytes(data, self.parameters)

    def resolve_id(self, id: str) -> str | None:
        """Return the live cluster that `id` resolves to, or None if it was retired with no successor.

        Raises UnknownCluster if `id` is neither live nor recorded as retired.
        """
        with self.lock:
            if id not in self.model.clusters and (not id.isprintable() or not self.is_retired(id)):
                raise UnknownCluster(
                    f"The cluster {id!r} is unknown: it is another store's, or was retired too long ago."
                )
            return self.resolve_ids([id])[0]

    def is_retired(self, id: str) -> bool:
        """Return whether the store has a retirement record for the cluster `id`."""
        return tables.SUCCESSORS[id].exists(self.store)

    def resolve_ids(self, ids: list[str | None]) -> list[str | None]:
        """Return the live cluster for each of `ids`, or None if it is unknown or has no successor.

        Sync the model after reading `ids` and before this call. Otherwise a cluster that another process has
        just created is unknown to this replica and resolves to None.
        """
        with self.lock:
            while retired := list(filter(None, set(ids).difference(self.model.clusters))):
                retirements = tables.SUCCESSORS.read_many(self.store, retired)
                successors: dict[str | None, str | None] = {
                    id: retirements[id].successor if id in retirements else None for id in retired
                }
                ids = list(map(successors.get, ids, ids, strict=True))
            return ids

    def get_absorbed_ids(self) -> dict[str, list[str]]:
        """Return the retired ids that resolve to each live cluster. Clusters with none are omitted."""
        with self.lock:
            if self._absorbed_ids is None:
                predecessors: dict[str | None, list[str]] = {}
                for id, retirement in tables.SUCCESSORS.iter_items(self.store):
                    if id not in self.model.clusters:  # otherwise it was retired after the last sync
                        predecessors.setdefault(retirement.successor, []).append(id)
                self._absorbed_ids = {
                    id: predecessors[id] for id in self.model.clusters if id in predecessors
                }
                for ids in self._absorbed_ids.values():
                    for id in ids:  # breadth-first traversal: the loop extends `ids`
                        ids.extend(predecessors.get(id, ()))
            return self._absorbed_ids

    def map_stored_ids(self, cluster_ids: Iterable[str]) -> dict[str, str]:
        """Return the live cluster for each id that a member of the live `cluster_ids` may be stored under.

        Those are a cluster's own id and the ids that it absorbed.
        """
        absorbed = self.get_absorbed_ids()
        return {stored_id: id for id in cluster_ids for stored_id in (id, *absorbed.get(id, ()))}

    def _read_head(self) -> bool:
        """Refresh `head` and `data_format`, and return whether the store has a head."""
        self.data_format, etag, changed_head = fetch_head(self.store, self._head_etag)
        if etag is None:
            self.head = None
        elif changed_head:
            if not self.head or changed_head.snapshot_log_key != self.head.snapshot_log_key:
                self.backlog_bytes, self._absorbed_ids = 0, None
            self.head = changed_head
        self._head_etag = etag
        return etag is not None

    def _reload_snapshot(self) -> bool:
        """Replace the model with the live snapshot. Return False if that snapshot has been deleted."""
        head, self._model = self.live_head, None
        if (data := read_snapshot(self.store, head.generations[-1].snapshot)) is None:
            return False
        self._model, self._model_generation = Model.from_bytes(data, self.parameters), self.generation
        self.last_log_key = head.snapshot_log_key
        self.totals = head.totals
        self.backlog_bytes = 0
        self._absorbed_ids = None
        self.position = head.snapshot_position
        return True

    def _apply_log(self) -> bool:
        """Apply the entries after `last_log_key`. Return False if the model must be reloaded.

        That is the case at an entry of another generation, and at a gap or fork in the log, as after a
        compaction or after the store has lost its last writes.
        """
        try:
            for record in read_log(self.store, self.last_log_key, self._cached_entries):
                if record.entry.generation != self._model_generation:
                    return False
                self._apply_entry(record.entry)
                self.last_log_key, self.position = record.key, record.position
                self.backlog_bytes += record.size
        except LogGap:
            return False
        return True

    def _apply_entry(self, entry: LogEntry) -> None:
        # `_model` is None during the update, so that an interruption causes a reload and never leaves a
        # partly updated model in use.
        model, self._model = self.model, None
        for change in entry.changes:
            model.apply_change(change)
            if self._absorbed_ids is not None:
                for id, successor in change.successors.items():
                    inherited = [id, *self._absorbed_ids.pop(id, ())]
                    if successor:
                        self._absorbed_ids.setdefault(successor, []).extend(inherited)
        self._model, self.totals = model, self.totals + entry.totals


@contextlib.contextmanager
def open_replica(settings: StoreSettings) -> Iterator[Replica]:
    """Open the store of `settings` read-only, and yield a synced replica. Raises NoModel if empty."""
    with open_store(settings, read_only=True) as store:
        replica = Replica(store)
        replica.sync_model()
        yield replica
