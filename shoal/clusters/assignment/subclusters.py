"""Scores a user-merged cluster by its subclusters, so that it keeps attracting documents of each.

The sum of dissimilar clusters is far from each of them, so their next documents would go elsewhere or spawn
the absorbed cluster again. The subclusters are the groups found by agglomerating the cluster's samples.
"""

import weakref
from dataclasses import dataclass

import numpy as np

from shoal.clusters.model.model import Model
from shoal.clusters.parameters import ScoringParameters
from shoal.clusters.scoring.linkage import agglomerate_groups
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.vectors.matrix import Vectors


@dataclass(frozen=True)
class Subclusters:
    """The subclusters of all user-merged clusters of a model, one slot of `sums` each."""

    sums: VectorSums
    parent_slots: np.ndarray  # int [subclusters]: the model slot of the cluster that contains each
    scoring: ScoringParameters

    def update_best_matches(
        self,
        vectors: Vectors,
        slots: np.ndarray,
        scores: np.ndarray,
        score_multipliers: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `slots` and `scores`, with a subcluster's parent slot and score wherever it scores higher.

        Args:
            vectors: One row per document.
            slots: int [rows]: each row's best slot in the model.
            scores: float [rows]: the score for that slot.
            score_multipliers: [model slots]: a factor for each cluster's scores; 0 excludes the cluster. None
                means 1 for all.
        """
        if not len(self.parent_slots):
            return slots, scores
        matches = self.sums.find_nearest(
            vectors, self.scoring, None if score_multipliers is None else score_multipliers[self.parent_slots]
        )
        subclusters, subcluster_scores = matches.slots[:, 0], matches.scores[:, 0]
        is_better = (subclusters >= 0) & (subcluster_scores > scores)
        slots = np.where(is_better, self.parent_slots[subclusters], slots)
        scores = np.where(is_better, subcluster_scores, scores)
        return slots, scores

    def update_scores(self, vectors: Vectors, slots: np.ndarray, scores: np.ndarray) -> None:
        """Raise each entry of `scores` [rows, slots] in place to the score of the slot's best subcluster.

        Its rows correspond to `vectors`, and its columns to `slots`, which must be ascending.
        """
        if len(subclusters := np.flatnonzero(np.isin(self.parent_slots, slots))):
            norms = np.sqrt(self.sums.squared_norms[subclusters])
            subcluster_scores = self.sums.compute_dots(vectors, subclusters) / norms
            columns = np.searchsorted(slots, self.parent_slots[subclusters])
            np.maximum.at(scores.T, columns, subcluster_scores.T)


_cache: weakref.WeakKeyDictionary[Model, tuple[object, Subclusters]] = weakref.WeakKeyDictionary()


def get_subclusters(model: Model) -> Subclusters:
    """Return the cached subclusters of `model`.

    They are rebuilt after each maintenance run, and when a user-merged cluster's sample count changes.
    """
    slots = np.sort(model.get_slots(model.user_merged_ids))
    cache_key = model.maintained_at_count, model.space, slots.tolist(), model.sums.counts[slots].tolist()
    if model not in _cache or _cache[model][0] != cache_key:
        _cache[model] = cache_key, _build_subclusters(model, slots)
    return _cache[model][1]


def group_samples(model: Model, rows: np.ndarray) -> np.ndarray:
    """Return int [rows]: the subcluster, from 0, of one cluster's sample `rows` in `model`; -1 for none."""
    calibration = model.calibration
    similarities = compute_similarities(model.samples.vectors.take_rows(rows))
    ones = np.ones(len(rows))
    roots = agglomerate_groups(similarities, ones, ones, model.linkage, calibration.linkage_threshold)
    is_in_subcluster = np.bincount(roots, minlength=1)[roots] >= calibration.min_cluster_size
    subclusters = np.full(len(rows), -1)
    subclusters[is_in_subcluster] = np.unique(roots[is_in_subcluster], return_inverse=True)[1]
    return subclusters


def _build_subclusters(model: Model, slots: np.ndarray) -> Subclusters:
    sums = VectorSums(model.space.dimensions)
    parent_slots: list[int] = []
    for slot in slots.tolist():
        rows = np.flatnonzero(model.samples.slots == slot)
        subclusters = group_samples(model, rows)
        new_slots = np.array([sums.add_slot() for _ in range(subclusters.max(initial=-1) + 1)], np.int64)
        sums.add_rows(model.samples.vectors, rows[subclusters >= 0], new_slots[subclusters[subclusters >= 0]])
        parent_slots += [slot] * len(new_slots)
    return Subclusters(sums, np.array(parent_slots, np.int64), model.parameters.scoring)
