"""The membership strength of each document in each cluster of patterns.

In the paper one shared pattern makes a document a member, which puts an article in most clusters. Here all
of a document's patterns contribute, each by its Score against the cluster's patterns.
"""

import numpy as np
from scipy import sparse

from shoal.clusters.grouping.neighbour_graph import encode_one_hot


def compute_strengths(
    frequencies: sparse.csr_array, scores: np.ndarray, pattern_clusters: np.ndarray
) -> np.ndarray:
    """Return float32 [documents, clusters], without the clusters that are no document's strongest.

    `frequencies` is [documents, patterns], `scores` is [patterns, patterns], and `pattern_clusters` is
    int [patterns]. The row of a document with no pattern is NaN.
    """
    affinity = scores @ encode_one_hot(pattern_clusters)
    # Without centring and scaling, a cluster of frequent words would be strongest for every document.
    affinity -= affinity.mean(axis=0)
    affinity /= np.linalg.norm(affinity, axis=0).clip(1e-9)
    weights = frequencies.copy()
    idf = np.log1p(weights.shape[0] / np.bincount(weights.indices), dtype=np.float32)
    weights.data = (1 + np.log(weights.data)) * idf[weights.indices]
    strengths = weights @ affinity
    has_pattern = np.diff(weights.indptr) > 0
    strengths[~has_pattern] = np.nan
    return strengths[:, np.unique(strengths[has_pattern].argmax(axis=1))]


def find_strongest_clusters(strengths: np.ndarray) -> np.ndarray:
    """Return int [documents]: the column of each row's maximum in `strengths`, or -1 if the row is NaN."""
    return np.where(np.isnan(strengths[:, 0]), -1, strengths.argmax(axis=1))


def find_overlapping_members(strengths: np.ndarray, membership_ratio: float) -> sparse.csr_array:
    """Return [documents, clusters]: 1 where `strengths` reaches `membership_ratio` of the row's maximum."""
    max_strengths = strengths.max(axis=1, keepdims=True)
    thresholds = np.minimum(membership_ratio * max_strengths, max_strengths)
    return sparse.csr_array(strengths >= thresholds, dtype=np.float32)
