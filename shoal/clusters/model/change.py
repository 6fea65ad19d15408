"""One entry of the change log: the effect on the model of a batch, a maintenance run or a correction."""

import msgspec
import numpy as np

from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.cluster import Cluster, Event
from shoal.documents.records import State
from shoal.vectors.matrix import Vectors, compute_row_starts


class PackedSamples(msgspec.Struct):
    """Serialisable samples. Half precision halves their size and changes a score by less than 0.001."""

    ids: list[str]
    texts: list[str]
    clusters: list[str]
    times: bytes  # float64, Unix seconds, NaN where unknown
    lengths: bytes  # int32, the number of sparse entries of each sample
    features: bytes  # int32
    weights: bytes  # float16
    dense: bytes  # float16

    @classmethod
    def from_vectors(
        cls, ids: list[str], texts: list[str], clusters: list[str], times: np.ndarray, vectors: Vectors
    ) -> PackedSamples:
        """Return the samples in packed form.

        Args:
            ids: The document ids.
            texts: The text of each document.
            clusters: The id of each document's cluster.
            times: Each document's timestamp in Unix seconds, or NaN.
            vectors: The vector of each document.
        """
        return cls(
            ids,
            texts,
            clusters,
            times.astype("<f8").tobytes(),
            np.diff(vectors.starts).astype("<i4").tobytes(),
            vectors.features.astype("<i4").tobytes(),
            vectors.weights.astype("<f2").tobytes(),
            vectors.dense.astype("<f2").tobytes(),
        )

    def to_vectors(self) -> Vectors:
        """Return the samples' vectors in single precision. There must be at least one sample."""
        dense = np.frombuffer(self.dense, "<f2").astype(np.float32)
        return Vectors(
            compute_row_starts(np.frombuffer(self.lengths, "<i4")),
            np.frombuffer(self.features, "<i4").astype(np.int32),
            np.frombuffer(self.weights, "<f2").astype(np.float32),
            dense.reshape(len(self.ids), len(dense) // len(self.ids)),
        )


class ClusterEdit(msgspec.Struct, omit_defaults=True):
    """New values for fields of a cluster; None leaves a field unchanged.

    Concurrent edits of different fields therefore both take effect.
    """

    label: str | None = None
    state: State | None = None
    pinned: bool | None = None
    named: bool | None = None
    user_merged: bool | None = msgspec.field(name="whole", default=None)
    # Added to the cluster's ids; it does not replace them.
    cannot_link_ids: tuple[str, ...] | None = msgspec.field(name="apart", default=None)
    reviewed_size: int | None = None
    labelled_size: int | None = None
    min_merge_linkage: float | None = None


class Change(msgspec.Struct, omit_defaults=True):
    """`Model.apply_change` applies the fields in this order, and skips ids that are no longer samples.

    Two changes that were planned concurrently produce the same model in either order, except for what the
    order of the log defines: `last_arrival_count`, `maintained_at_count`, `inlier_rate` and the age of
    samples.
    """

    created: list[Cluster] = []
    # The document ids of the samples to drop.
    dropped_samples: list[str] = msgspec.field(name="dropped", default=[])
    added_samples: PackedSamples | None = msgspec.field(name="added", default=None)
    # A sample's document id -> its new cluster.
    moved_samples: dict[str, str] = msgspec.field(name="moved", default={})
    # Cluster -> the number of documents that arrived in it.
    arrival_counts: dict[str, int] = msgspec.field(name="joined", default={})
    # The number of those arrivals that scored at least as high as the median member.
    inlier_count: int | None = msgspec.field(name="at_home", default=None)
    # Cluster -> the number of documents moved in or, if negative, out.
    size_deltas: dict[str, int] = msgspec.field(name="resized", default={})
    latest_time: float | None = None  # the batch's latest timestamp; the model keeps the maximum
    last_times: dict[str, float] | None = None  # cluster -> time of its newest arrival; it keeps the maximum
    edits: dict[str, ClusterEdit] = {}
    successors: dict[str, str | None] = {}  # retired cluster -> the one that receives its members, if any
    space: bytes | None = None  # the serialised feature space, when the stream revises it
    calibration: Calibration | None = None
    is_maintenance: bool = msgspec.field(name="upkept", default=False)
    # The pipeline acts on the remaining fields.
    splits: dict[str, list[str]] = {}  # cluster -> the others among which its members are reassigned
    events: list[Event] = []

    @property
    def referenced_clusters(self) -> set[str]:
        """The ids of the existing clusters that must still be live for this change to be valid."""
        cluster_ids = {
            *self.arrival_counts,
            *self.size_deltas,
            *self.edits,
            *self.moved_samples.values(),
            *self.successors,
        }
        cluster_ids.update(self.last_times or ())
        cluster_ids.update(filter(None, self.successors.values()))
        cluster_ids.update(self.added_samples.clusters if self.added_samples else ())
        return cluster_ids - {cluster.id for cluster in self.created}

    def move_sample(self, document_id: str, source_id: str, target_id: str) -> None:
        """Move the sample `document_id` from the cluster `source_id` to `target_id`, with members like it.

        Call this after any retirement of `source_id` has been added.
        """
        source_id = self.successors.get(source_id) or source_id
        if source_id != target_id:
            self.moved_samples[document_id] = target_id
            if target_id not in (parts := self.splits.setdefault(source_id, [])):
                parts.append(target_id)

    def to_bytes(self) -> bytes:
        """Return the change as MessagePack, the format of the log."""
        return msgspec.msgpack.encode(self)

    @staticmethod
    def from_bytes(data: bytes) -> Change:
        """Return the change that `to_bytes` encoded as `data`."""
        return msgspec.msgpack.decode(data, type=Change)
