"""A clusterer's connection to its store, and the mapping from cluster ids to topic numbers."""

import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shoal.api.columns import BadInput
from shoal.clusters.assignment.assign import predict_clusters
from shoal.documents.records import Document, State
from shoal.pipeline.pipeline import MAX_BATCH_SIZE, Pipeline
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import find_documents
from shoal.progress import NULL_PROGRESS
from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings
from shoal.store.backends.sqlite import IN_MEMORY
from shoal.store.base import Store
from shoal.store.factory import open_store
from shoal.store.store_copy import StoreCopy

NO_CLUSTER = -1

Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Topic:
    """A live cluster. `id` is valid in every process, and `number` only in the clusterer that returned it."""

    number: int
    id: str
    label: str
    size: int
    state: State
    pinned: bool


class Connection:
    """A pipeline with `stream_settings` on the store of `store_settings`, which `create` allows creating.

    Released pickles refer to this class by module and name, and pass the constructor's arguments by position.
    """

    def __init__(self, store_settings: StoreSettings, stream_settings: StreamSettings, create: bool) -> None:
        self.store_settings, self._stream_settings = store_settings, stream_settings
        self.pipeline = Pipeline(open_store(store_settings, create=create), stream_settings)
        self._number_by_id: dict[str, int] = {}
        weakref.finalize(self, self.pipeline.store.close)

    def __reduce__(self) -> tuple[object, ...]:
        """Return the pickle state: the store's settings and, if it is in memory, a copy of its content."""
        content = None
        if self.store_settings.store == IN_MEMORY:
            with tempfile.TemporaryDirectory() as directory:
                with open_store(StoreSettings(f"{directory}/copy")) as file_store:
                    _copy_store(self.replica, file_store)
                content = Path(directory, "copy").read_bytes()
        return Connection, (self.store_settings, self._stream_settings, False), (self._number_by_id, content)

    def __setstate__(self, state: tuple[dict[str, int], bytes | None]) -> None:
        self._number_by_id, content = state
        if content:
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "copy").write_bytes(content)
                with open_store(StoreSettings(f"{directory}/copy"), read_only=True) as file_store:
                    _copy_store(Replica(file_store), self.pipeline.store)

    @property
    def replica(self) -> Replica:
        return self.pipeline.replica

    def set_stream_settings(self, stream_settings: StreamSettings) -> None:
        """Replace the pipeline if `stream_settings` differ from its current ones."""
        if stream_settings != self._stream_settings:
            self._stream_settings = stream_settings
            self.pipeline = Pipeline(self.pipeline.store, stream_settings)

    def predict_cluster_ids(self, documents: Sequence[Document]) -> list[str | None]:
        """Return the id of the nearest cluster to each of `documents`, or None where there is none."""
        cluster_ids: list[str | None] = []
        with self.replica.lock:
            model = self.replica.model
            for batch in batched(documents, MAX_BATCH_SIZE, strict=False):
                texts = [document.text or "" for document in batch]
                cluster_ids += predict_clusters(model, model.space.vectorise_texts(texts)).clusters
        return cluster_ids

    def read_labels(self, documents: Sequence[Document]) -> Labels:
        """Return the current topic number of each of `documents`. An evicted one gets its nearest topic."""
        cluster_by_id: dict[str, str | None] = {}
        with self.replica.lock:
            for batch in batched(documents, MAX_BATCH_SIZE, strict=False):
                ids = [document.id for document in batch]
                cluster_by_id.update(
                    (id, stored.cluster) for id, stored in find_documents(self.replica, ids).items()
                )
            evicted = [document for document in documents if document.id not in cluster_by_id]
            cluster_by_id.update(
                zip((document.id for document in evicted), self.predict_cluster_ids(evicted), strict=True)
            )
            return self.get_numbers([cluster_by_id[document.id] for document in documents])

    def get_numbers(self, cluster_ids: Sequence[str | None]) -> Labels:
        """Return the topic number of each of `cluster_ids`, and `NO_CLUSTER` for None."""
        self._number_new_clusters()
        return np.array([self._number_by_id[id] if id else NO_CLUSTER for id in cluster_ids], np.int64)

    def get_topics(self) -> dict[int, Topic]:
        """Return the live topics by number, in ascending order."""
        with self.replica.lock:
            self._number_new_clusters()
            topics = sorted(
                map(self._build_topic, self.replica.model.clusters), key=lambda topic: topic.number
            )
        return {topic.number: topic for topic in topics}

    def get_topic(self, id: str | None) -> Topic | None:
        """Return the topic of the live cluster `id`, or None if `id` is None."""
        self._number_new_clusters()
        return self._build_topic(id) if id else None

    def get_cluster_id(self, topic: int | str) -> str:
        """Return the cluster id of `topic`, a number or an id. Raises BadInput for an unknown number."""
        if isinstance(topic, str):
            return topic
        self._number_new_clusters()
        if not isinstance(topic, Integral) or not 0 <= topic < len(self._number_by_id):
            raise BadInput(f"There is no topic {topic!r}; `topics_` lists them by number.")
        return list(self._number_by_id)[topic]

    def _build_topic(self, id: str) -> Topic:
        cluster = self.replica.model.clusters[id]
        return Topic(self._number_by_id[id], id, cluster.label, cluster.size, cluster.state, cluster.pinned)

    def _number_new_clusters(self) -> None:
        """Number new clusters by descending size. Ids are random, so their order is not reproducible."""
        with self.replica.lock:
            new_clusters = [
                cluster for id, cluster in self.replica.model.clusters.items() if id not in self._number_by_id
            ]
            for cluster in sorted(new_clusters, key=lambda cluster: -cluster.size):
                self._number_by_id[cluster.id] = len(self._number_by_id)


def _copy_store(source: Replica, target: Store) -> None:
    if source.try_sync_model():
        store_copy = StoreCopy(source.store, target, NULL_PROGRESS, source.retained_count)
        store_copy.copy_changes()
        store_copy.finish_copy(source.live_head)
