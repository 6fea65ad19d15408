"""The in-memory model of one generation: its clusters, their samples and their vector sums."""

from collections.abc import Iterable, Sequence
from typing import get_args

import msgspec
import numpy as np

from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.change import Change, ClusterEdit, PackedSamples
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.noise import EXPECTED_INLIER_RATE, update_inlier_rate
from shoal.clusters.model.samples import DROPPED_SLOT, Samples
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, ModelParameters
from shoal.clusters.scoring.linkage import AVERAGE_LINKAGE, Linkage
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.documents.records import State
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from shoal.vectors.matrix import Vectors, ensure_capacity
from shoal.vectors.space import FeatureSpace

# The values of `Model._states`. A free slot has the code 0.
STATE_CODES: dict[State, int] = {state: code for code, state in enumerate(get_args(State), 1)}


class ModelSnapshot(msgspec.Struct):
    """The stored form of a `Model`. The vector sums are recomputed from the samples."""

    space: bytes
    calibration: Calibration
    seed: int
    document_count: int = msgspec.field(name="clock")
    maintained_at_count: int = msgspec.field(name="upkept_at")
    latest_time: float | None
    clusters: list[Cluster]
    samples: PackedSamples | None
    inlier_rate: float = msgspec.field(name="share_at_home", default=EXPECTED_INLIER_RATE)


class Model:
    """Only `apply_change` modifies a model, so replicas that apply the same changes are equal.

    Each live cluster has a slot, its row in `sums`. A retired cluster's slot is reused. A new model has no
    clusters.

    Args:
        space: The feature space of the samples' vectors.
        calibration: The thresholds of the generation.
        seed: The seed of the randomised steps, such as bisection.
        parameters: The tuned values, which are not stored with the model.
    """

    def __init__(
        self,
        space: FeatureSpace,
        calibration: Calibration,
        seed: int,
        parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS,
    ) -> None:
        self.parameters = parameters
        self.space = space
        self.calibration = calibration
        self.seed = seed
        self.document_count = 0  # documents assigned so far
        self.maintained_at_count = 0  # `document_count` at the last maintenance run
        self.latest_time: float | None = None  # the latest document timestamp, in Unix seconds
        self.inlier_rate = EXPECTED_INLIER_RATE
        self.clusters: dict[str, Cluster] = {}
        self.slots: dict[str, int] = {}  # cluster id -> slot
        self.clusters_by_slot: list[Cluster | None] = []
        self.user_merged_ids: set[str] = set()
        self._free_slots: list[int] = []
        self._sizes, self._states = np.zeros(0, np.int64), np.zeros(0, np.int8)
        self.samples = Samples(space.dimensions)
        self.sums = VectorSums(space.dimensions)

    @classmethod
    def create_cold(
        cls,
        text_settings: TextSettings,
        clustering: ClusteringSettings,
        parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS,
    ) -> Model:
        """Return a young model with no clusters, in the feature space of general English.

        `text_settings` configure the space, `clustering` has the seed and the granularity, and `parameters`
        the tuned values.
        """
        calibration = Calibration.from_parameters(parameters.calibration)
        calibration = msgspec.structs.replace(calibration, is_young=True, granularity=clustering.granularity)
        return cls(
            FeatureSpace.fit([], text_settings, parameters.vectors), calibration, clustering.seed, parameters
        )

    @property
    def has_stories(self) -> bool:
        """Whether each cluster is one event."""
        return self.calibration.granularity == "story"

    @property
    def linkage(self) -> Linkage:
        """The linkage at the calibrated cohesion. For stories it is the mean similarity."""
        if self.has_stories:
            return AVERAGE_LINKAGE
        return Linkage.from_parameters(self.calibration.median_cohesion, self.parameters.linkage)

    def get_last_times(self) -> np.ndarray:
        """Return float [slots]: each cluster's `last_time`, or NaN if it has none or the slot is free."""
        return np.array([cluster and cluster.last_time for cluster in self.clusters_by_slot], float)

    def get_cluster_at_slot(self, slot: int) -> Cluster:
        """Return the cluster in `slot`, which must not be free."""
        cluster = self.clusters_by_slot[slot]
        assert cluster is not None
        return cluster

    def get_slots(self, cluster_ids: Iterable[str]) -> np.ndarray:
        """Return the slots of `cluster_ids` as int64. Raise KeyError for an id that is not live."""
        return np.fromiter(map(self.slots.__getitem__, cluster_ids), np.int64)

    def count_by_state(self) -> dict[State, int]:
        """Return the number of live clusters in each state."""
        return {state: int(np.count_nonzero(self.get_state_mask(state))) for state in STATE_CODES}

    @property
    def sizes(self) -> np.ndarray:
        """int64 [slots]: each cluster's size, at least 0. A free slot has 0."""
        return self._sizes[: len(self.clusters_by_slot)]

    def get_state_mask(self, state: State) -> np.ndarray:
        """Return bool [slots]: whether each slot holds a cluster in `state`."""
        return self._states[: len(self.clusters_by_slot)] == STATE_CODES[state]

    def get_sample_rows(self, cluster_id: str) -> np.ndarray:
        """Return the rows in `samples` of the cluster `cluster_id`, oldest first."""
        return np.flatnonzero(self.samples.slots == self.slots[cluster_id])

    def get_sample_rows_by_slot(self, slots: np.ndarray) -> list[np.ndarray]:
        """Return the rows in `samples` of each of `slots`, oldest first, in one pass over the samples."""
        is_requested = np.zeros(self.sums.slot_count + 1, bool)  # DROPPED_SLOT indexes the extra element
        is_requested[slots] = True
        rows = np.flatnonzero(is_requested[self.samples.slots])
        rows = rows[np.argsort(self.samples.slots[rows], kind="stable")]
        starts = np.searchsorted(self.samples.slots[rows], slots)
        ends = starts + self.sums.counts[slots]
        return [rows[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    def get_sample_texts(self, cluster_id: str) -> list[str]:
        """Return the sample texts of the cluster `cluster_id`, oldest first."""
        return [self.samples.texts[row] for row in self.get_sample_rows(cluster_id)]

    def apply_change(self, change: Change) -> None:
        """Apply `change` in place. All of its `referenced_clusters` must be live."""
        for cluster in change.created:
            self._create_cluster(msgspec.structs.replace(cluster))
        self._drop_samples(self.samples.get_rows(change.dropped_samples))
        if change.added_samples:
            self._add_samples(change.added_samples)
        movable_samples = {
            document_id: cluster_id
            for document_id, cluster_id in change.moved_samples.items()
            if self._is_sample_movable(document_id, change)
        }
        self._move_samples(
            self.samples.get_rows(list(movable_samples)), self.get_slots(movable_samples.values())
        )
        self._update_counts(change)
        for cluster_id, edit in change.edits.items():
            _apply_edit(self.clusters[cluster_id], edit)
        if change.successors:
            self._retire_clusters(change.successors)
        self._update_columns({*change.edits, *change.size_deltas, *filter(None, change.successors.values())})
        if change.space:
            self._replace_space(FeatureSpace.from_bytes(change.space, self.parameters.vectors))
        self.calibration = change.calibration or self.calibration
        if change.is_maintenance:
            self.maintained_at_count = self.document_count
        if len(self.samples.ids) > 1.5 * len(self.samples) + 1000:
            self.samples = self.samples.to_compacted()

    def to_bytes(self) -> bytes:
        """Return the model as a MessagePack `ModelSnapshot`."""
        samples, rows = self.samples, self.samples.live_rows
        packed = PackedSamples.from_vectors(
            [samples.ids[row] for row in rows],
            [samples.texts[row] for row in rows],
            [self.get_cluster_at_slot(slot).id for slot in samples.slots[rows].tolist()],
            samples.times[rows],
            samples.vectors.take_rows(rows),
        )
        snapshot = ModelSnapshot(
            self.space.to_bytes(),
            self.calibration,
            self.seed,
            self.document_count,
            self.maintained_at_count,
            self.latest_time,
            list(self.clusters.values()),
            packed if len(rows) else None,
            self.inlier_rate,
        )
        return msgspec.msgpack.encode(snapshot)

    @classmethod
    def from_bytes(cls, data: bytes, parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS) -> Model:
        """Return the model that `to_bytes` encoded as `data`, with the tuned values `parameters`."""
        snapshot = msgspec.msgpack.decode(data, type=ModelSnapshot)
        space = FeatureSpace.from_bytes(snapshot.space, parameters.vectors)
        model = cls(space, snapshot.calibration, snapshot.seed, parameters)
        model.apply_change(Change(created=snapshot.clusters, added_samples=snapshot.samples))
        model.document_count = snapshot.document_count
        model.maintained_at_count = snapshot.maintained_at_count
        model.latest_time = snapshot.latest_time
        model.inlier_rate = snapshot.inlier_rate
        return model

    def _create_cluster(self, cluster: Cluster) -> None:
        if not self._free_slots:
            self._free_slots.append(self.sums.add_slot())
            self.clusters_by_slot.append(None)
            self._sizes = ensure_capacity(self._sizes, len(self.clusters_by_slot))
            self._states = ensure_capacity(self._states, len(self.clusters_by_slot))
        slot = self.slots[cluster.id] = self._free_slots.pop()
        self.clusters[cluster.id] = self.clusters_by_slot[slot] = cluster
        self._update_columns([cluster.id])

    def _update_columns(self, cluster_ids: Iterable[str]) -> None:
        """Copy the clusters' fields into the per-slot arrays, so that a batch need not read every cluster."""
        for cluster in filter(None, map(self.clusters.get, cluster_ids)):
            slot = self.slots[cluster.id]
            self._sizes[slot] = max(0, cluster.size)
            self._states[slot] = STATE_CODES[cluster.state]
            if cluster.user_merged:
                self.user_merged_ids.add(cluster.id)
            else:
                self.user_merged_ids.discard(cluster.id)

    def _add_samples(self, packed: PackedSamples) -> None:
        self._drop_samples(self.samples.get_rows(packed.ids))  # an updated document replaces its old sample
        slots, times = self.get_slots(packed.clusters), np.frombuffer(packed.times, "<f8")
        rows = self.samples.append_rows(packed.ids, packed.texts, slots, times, packed.to_vectors())
        self.sums.add_rows(self.samples.vectors, rows, slots)

    def _drop_samples(self, rows: np.ndarray) -> None:
        if len(rows):
            rows = np.unique(rows)
            self.sums.remove_rows(self.samples.vectors, rows, self.samples.slots[rows])
            self.samples.drop_rows(rows)

    def _is_sample_movable(self, document_id: str, change: Change) -> bool:
        """Return whether `change` may move the sample `document_id`.

        A split moves only samples of the parent; a concurrent update may have moved one to another cluster.
        """
        if (row := self.samples.rows.get(document_id)) is None:
            return False
        cluster_id = self.get_cluster_at_slot(self.samples.slots[row]).id
        return not change.splits or change.successors.get(cluster_id, cluster_id) in change.splits

    def _move_samples(self, rows: np.ndarray, slots: np.ndarray) -> None:
        if len(rows):
            self.sums.remove_rows(self.samples.vectors, rows, self.samples.slots[rows])
            self.sums.add_rows(self.samples.vectors, rows, slots)
            self.samples.slots[rows] = slots

    def _update_counts(self, change: Change) -> None:
        total_arrival_count = sum(change.arrival_counts.values())
        self.document_count += total_arrival_count
        if change.inlier_count is not None:
            self.inlier_rate = update_inlier_rate(
                self.inlier_rate, change.inlier_count, total_arrival_count, self.parameters.noise
            )
        self._advance_times(change)
        for cluster_id, arrival_count in change.arrival_counts.items():
            cluster = self.clusters[cluster_id]
            cluster.size += arrival_count
            cluster.last_arrival_count = self.document_count
        arrival_slots = self.get_slots(change.arrival_counts)
        self._sizes[arrival_slots] += np.fromiter(change.arrival_counts.values(), np.int64)
        for cluster_id, size_delta in change.size_deltas.items():
            self.clusters[cluster_id].size += size_delta

    def _advance_times(self, change: Change) -> None:
        if change.last_times is None:  # a log entry of format 1; the migration repairs these times
            self.latest_time = change.latest_time or self.latest_time
            for cluster_id in change.arrival_counts:
                self.clusters[cluster_id].last_time = self.latest_time
            return
        self.latest_time = get_latest_time(self.latest_time, change.latest_time)
        for cluster_id, last_time in change.last_times.items():
            cluster = self.clusters[cluster_id]
            if cluster.last_time is None or cluster.last_time < last_time:
                cluster.last_time = last_time

    def _retire_clusters(self, successors: dict[str, str | None]) -> None:
        """Remove the keys of `successors`. Their samples move to the successor, if any, or are dropped."""
        # DROPPED_SLOT indexes the extra element, so dropped rows stay dropped.
        new_slot_by_slot = np.append(np.arange(self.sums.slot_count), DROPPED_SLOT)
        for cluster_id, successor_id in successors.items():
            slot, cluster = self.slots.pop(cluster_id), self.clusters.pop(cluster_id)
            self.clusters_by_slot[slot], self._sizes[slot], self._states[slot] = None, 0, 0
            self.user_merged_ids.discard(cluster_id)
            self._free_slots.append(slot)
            new_slot_by_slot[slot] = self.slots[successor_id] if successor_id else DROPPED_SLOT
            if successor_id:
                self._merge_metadata(self.clusters[successor_id], cluster)
        new_slots = new_slot_by_slot[self.samples.slots]
        rows = np.flatnonzero(new_slots != self.samples.slots)
        self._drop_samples(rows[new_slots[rows] == DROPPED_SLOT])
        rows = rows[new_slots[rows] != DROPPED_SLOT]
        self._move_samples(rows, new_slots[rows])

    def _merge_metadata(self, successor: Cluster, retired: Cluster) -> None:
        successor.size += retired.size
        successor.user_merged |= retired.user_merged
        successor.last_arrival_count = max(successor.last_arrival_count, retired.last_arrival_count)
        successor.last_time = get_latest_time(successor.last_time, retired.last_time)
        for other in filter(None, map(self.clusters.get, retired.cannot_link_ids)):
            if other is not successor and successor.id not in other.cannot_link_ids:
                other.cannot_link_ids = (*other.cannot_link_ids, successor.id)
                successor.cannot_link_ids = (*successor.cannot_link_ids, other.id)

    def _replace_space(self, space: FeatureSpace) -> None:
        """Switch to `space`, and recompute the samples' vectors and the sums in it."""
        old_samples, self.space = self.samples.to_compacted(), space
        vectors = space.vectorise_texts(old_samples.texts)
        self.samples = Samples(vectors.dense.shape[1])
        self.samples.append_rows(
            old_samples.ids, old_samples.texts, old_samples.slots, old_samples.times, vectors
        )
        self.sums = VectorSums.from_groups(vectors, old_samples.slots, self.sums.slot_count)


def get_latest_time(*times: float | None) -> float | None:
    """Return the maximum of the `times` that are not None, or None if there is none."""
    return max((time for time in times if time is not None), default=None)


def _apply_edit(cluster: Cluster, edit: ClusterEdit) -> None:
    """Copy the fields that `edit` sets to `cluster`. Cannot-link ids are added, not replaced."""
    if edit.label is not None:
        cluster.label = edit.label
    if edit.state is not None:
        cluster.state = edit.state
    if edit.pinned is not None:
        cluster.pinned = edit.pinned
    if edit.named is not None:
        cluster.named = edit.named
    if edit.user_merged is not None:
        cluster.user_merged = edit.user_merged
    if edit.cannot_link_ids:
        cluster.cannot_link_ids = tuple(dict.fromkeys((*cluster.cannot_link_ids, *edit.cannot_link_ids)))
    if edit.reviewed_size is not None:
        cluster.reviewed_size = edit.reviewed_size
    if edit.labelled_size is not None:
        cluster.labelled_size = edit.labelled_size
    if edit.min_merge_linkage is not None:
        cluster.min_merge_linkage = edit.min_merge_linkage


def compute_centroids(model: Model, cluster_ids: Sequence[str]) -> Vectors:
    """Return the normalised sample sum of each of `cluster_ids` in `model`; zero if it has no samples."""
    slots = model.get_slots(cluster_ids)
    sums = model.sums.take_sums(slots)
    norms = np.sqrt(model.sums.squared_norms[slots].clip(1e-6), dtype=np.float32)
    weights = sums.weights / np.repeat(norms, np.diff(sums.starts))
    return Vectors(sums.starts, sums.features, weights, sums.dense / norms[:, None])
