"""Bisecting k-means (Sinari and Dhanaraj, section 4.2), adapted to clusters of unequal size.

Bisection alone splits large clusters and mixes small ones. The corpus is therefore bisected into several
leaves per cluster, k-means refines the leaves, and `coarsening` merges them.
"""

import numpy as np

from shoal.bootstrap.algorithms.coarsening import coarsen_groups
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.grouping.membership import assign_remaining_rows, bisect_into_leaves, sample_rows
from shoal.vectors.matrix import Vectors


def cluster_by_bisection(
    vectors: Vectors,
    cluster_count: int,
    seed: int,
    parameters: BootstrapParameters,
    lengths: np.ndarray | None = None,
) -> np.ndarray:
    """Return int [documents]: each document's group, numbered from 0, or -1 if it has no usable word.

    Args:
        vectors: One row per document.
        cluster_count: The number of groups.
        seed: The seed of the row sample and of the bisections.
        parameters: The tuned values.
        lengths: int [documents], in words or characters. None uses each document's term count.
    """
    document_count = int(np.count_nonzero(~vectors.empty_mask))
    bisecting = parameters.bisecting
    target_count = bisecting.leaves_per_cluster * cluster_count + bisecting.extra_leaves
    leaf_count = max(min(target_count, bisecting.max_leaves, document_count // 2), cluster_count)
    max_rows = max(bisecting.documents_per_leaf * leaf_count, parameters.coarsening.max_graph_documents)
    rows = sample_rows(vectors, max_rows, seed)
    sample = vectors.take_rows(rows)
    if lengths is None:
        lengths = np.diff(vectors.starts)
    groups = bisect_into_leaves(sample, leaf_count, seed, parameters.model)
    groups = coarsen_groups(sample, lengths[rows], groups, cluster_count, seed, parameters)
    return assign_remaining_rows(vectors, rows, groups, parameters.model.scoring)
