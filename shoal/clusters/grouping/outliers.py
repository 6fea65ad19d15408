"""Finds the outliers among grouped documents: those that are unrelated to their group."""

import numpy as np

from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.parameters import CalibrationParameters, ModelParameters
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors


def compute_min_member_score(member_scores: np.ndarray, parameters: CalibrationParameters) -> float:
    """Return the score below which a document is an outlier, given the `member_scores` of clustered ones.

    It extrapolates from the median through a low quantile, as `parameters` define. Where members often score
    low, as short texts in broad clusters do, a low score is therefore no evidence of an unrelated text.
    """
    low, median = np.quantile(member_scores, [parameters.spawn_candidate_quantile, 0.5]).clip(1e-6).tolist()
    ratio = parameters.min_member_score_factor * (low / median) ** parameters.min_member_score_exponent
    return median * min(ratio, parameters.max_member_score_ratio)


def separate_outliers(vectors: Vectors, membership: np.ndarray, parameters: ModelParameters) -> np.ndarray:
    """Return `membership` with each outlier among `vectors` in a group of its own.

    `parameters` holds the tuned values of `compute_min_member_score`.
    """
    sums = VectorSums.from_groups(vectors, membership, membership.max() + 1)
    rows = np.flatnonzero((membership >= 0) & (sums.counts[membership] > 1))
    if not len(rows):
        return membership
    scores = sums.compute_member_scores(vectors, membership, parameters.scoring)[rows]
    outliers = rows[scores < compute_min_member_score(scores, parameters.calibration)]
    membership = membership.copy()
    membership[outliers] = sums.slot_count + np.arange(len(outliers))
    return renumber_groups(membership)
