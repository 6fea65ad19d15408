"""The server's access to a store, which may be missing, empty or unavailable at any time."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from pathlib import Path

from shoal.clusters.revision.collapse import find_collapsed_cluster
from shoal.errors import ShoalError
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.replica import NoModel
from shoal.query.counts import Activity
from shoal.query.hierarchy import Branch, build_tree
from shoal.query.search import Retriever
from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings
from shoal.store.base import Store, StoreUnavailable
from shoal.store.factory import open_store
from shoal.store.head import has_head
from shoal.web.records import Status

log = logging.getLogger(__name__)

# Requests use the model one at a time. They fail after this wait, so that none accumulate on a stalled store.
LOCK_TIMEOUT_SECONDS = 20


class ModelUnavailable(ShoalError):
    """The model cannot be loaded, for a reason that the HTTP client cannot fix."""


def _get_inode(store: Store) -> int | None:
    """Return the inode of an SQLite store's file, or None if there is no such file.

    A change of inode reveals that the file was replaced, which an open connection does not detect.
    """
    try:
        return Path(store.name).expanduser().stat().st_ino
    except OSError:
        return None


class LiveModel:
    """A replica of `store`, with derived data that is cached per revision.

    `stream` has the settings for classifying texts. `read_only` is reported in the status.
    """

    def __init__(self, store: Store, stream: StreamSettings, read_only: bool) -> None:
        pipeline = Pipeline(store)
        self.replica = pipeline.replica
        self.corrector = pipeline.create_corrector()
        self.retriever = Retriever(self.replica)
        self.inode = _get_inode(store)
        self.stream = stream
        self._read_only = read_only
        self._activity = Activity(self.replica)
        self._activity_revision = ""
        self._cached_tree: tuple[str, Branch] | None = None  # (revision, root)

    @property
    def revision(self) -> str:
        """A string that changes whenever the model or the documents do."""
        return f"{self.replica.generation}/{self.replica.last_log_key}"

    def get_status(self) -> Status:
        """Return the live generation, the revision, and the cluster and document counts."""
        replica = self.replica
        counts = replica.model.count_by_state()
        document_count = sum(cluster.size for cluster in replica.model.clusters.values())
        collapsed = find_collapsed_cluster(replica.model)
        return Status(
            replica.generation,
            self.revision,
            counts,
            document_count,
            replica.retained_count,
            self._read_only,
            collapsed.id if collapsed else None,
        )

    def get_activity(self) -> Activity:
        """Return the activity counts. Call this before reading the model, because it may sync the replica."""
        if self._activity_revision != (revision := self.revision):
            self._activity.update_counts()
            self._activity_revision = revision
        return self._activity

    def get_hierarchy(self) -> Branch:
        """Return the root of the hierarchy of all non-provisional clusters."""
        if not self._cached_tree or self._cached_tree[0] != self.revision:
            model = self.replica.model
            clusters = [cluster for cluster in model.clusters.values() if cluster.state != "provisional"]
            self._cached_tree = self.revision, build_tree(model, clusters)
        return self._cached_tree[1]


class ModelProvider:
    """Provides a synced LiveModel to one request at a time.

    The store of `storage` is opened for use only once it has a model, so that serving never creates or
    initialises a store. `stream` has the settings for classifying texts, and `read_only` disables
    corrections.
    """

    def __init__(self, storage: StoreSettings, stream: StreamSettings, read_only: bool) -> None:
        self.read_only = read_only
        self._storage = storage
        self._stream = stream
        self._lock = threading.Lock()
        self._live: LiveModel | None = None

    @contextlib.contextmanager
    def acquire_model(self) -> Iterator[LiveModel]:
        """Yield the synced model while holding its lock.

        Raises StoreUnavailable if the store is unavailable or the lock times out, and ModelUnavailable if the
        model cannot be loaded.
        """
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_SECONDS):
            raise StoreUnavailable(
                f"Timed out after {LOCK_TIMEOUT_SECONDS} s waiting for the store. Retry later."
            )
        try:
            yield self._sync_model()
        finally:
            self._lock.release()

    def warm_up(self) -> None:
        """Load the model and build the search index, so that the first request does not wait for them."""
        try:
            with self.acquire_model() as live:
                live.retriever.sync_index()
        except ShoalError as error:
            log.warning("%s The server retries on each request.", error)

    def close(self) -> None:
        """Close the store, unless a request is using it: shutdown never waits for a request."""
        if self._live and self._lock.acquire(blocking=False):
            self._live.replica.store.close()

    def _sync_model(self) -> LiveModel:
        if self._live and self._live.inode != _get_inode(self._live.replica.store):
            self._live.replica.store.close()
            self._live = None
        try:
            self._live = self._live or self._open_model()
            self._live.replica.sync_model()
        except StoreUnavailable:
            raise
        except ShoalError as error:
            raise ModelUnavailable(str(error)) from error
        return self._live

    def _open_model(self) -> LiveModel:
        with open_store(self._storage, read_only=True) as store:
            if not has_head(store):
                raise NoModel(store)
        return LiveModel(
            open_store(self._storage, self.read_only, create=False), self._stream, self.read_only
        )
