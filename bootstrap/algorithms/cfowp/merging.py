"""Merges one cluster per pattern into a few overlapping clusters: step 10 and equation 6 of the paper."""

import numpy as np
from scipy import sparse

from shoal.bootstrap.algorithms.cfowp.score import compute_union_sizes
from shoal.bootstrap.parameters import CfowpParameters
from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.scoring.agglomeration import Agglomeration


def merge_patterns(
    scores: np.ndarray,
    frequencies: sparse.csr_array,
    min_clusters: int,
    threshold: float,
    max_documents: float,
    parameters: CfowpParameters,
) -> np.ndarray:
    """Merge patterns level by level, and return int [patterns]: each pattern's cluster, numbered from 0.

    Args:
        scores: [patterns, patterns], the Score of each pair.
        frequencies: [documents, patterns].
        min_clusters: The number of clusters at which merging stops. More remain if their Scores are too
            low, or if merging them would exceed `max_documents`.
        threshold: The Score threshold of the first level (simT).
        max_documents: The number of documents that a merged cluster may cover (sizeT).
        parameters: The decay and the minimum of the threshold.
    """
    document_bitsets = np.packbits(frequencies.T.astype(bool).toarray(order="C"), axis=1)

    def try_merge(seed: int, other: int) -> bool:
        union = document_bitsets[seed] | document_bitsets[other]
        if np.bitwise_count(union).sum() > max_documents:
            return False
        document_bitsets[seed] = union
        return True

    agglomeration = Agglomeration(scores)
    threshold = max(threshold, parameters.min_pattern_score)
    while agglomeration.group_count > min_clusters and threshold >= parameters.min_pattern_score:
        agglomeration.add_level(threshold, min_clusters, try_merge)
        threshold *= parameters.threshold_decay
    return renumber_groups(agglomeration.group_by_item)


def merge_overlapping_clusters(members: sparse.csr_array, threshold: float, min_clusters: int) -> np.ndarray:
    """Merge clusters by overlap, and return int [clusters]: each one's new cluster, numbered from 0.

    `members` is [documents, clusters]. The pair with the highest Jaccard index merges first. Merging stops
    when that index is below `threshold`, or when `min_clusters` remain.
    """
    intersections = (members.T @ members).toarray()
    jaccard = intersections / compute_union_sizes(intersections)
    np.fill_diagonal(jaccard, -np.inf)
    documents = members.T.toarray(order="C")
    roots = np.arange(len(intersections))
    sizes = intersections.diagonal().copy()
    is_root = np.ones(len(intersections), bool)
    for _ in range(len(roots) - min_clusters):
        target, source = np.unravel_index(jaccard.argmax(), jaccard.shape)
        if jaccard[target, source] < threshold:
            break
        documents[target] = np.maximum(documents[target], documents[source])
        sizes[target] = documents[target].sum()
        is_root[source] = False
        roots[roots == source] = target
        shared_counts = documents[:, documents[target] > 0].sum(axis=1)
        union_sizes = sizes + sizes[target] - shared_counts
        jaccard[target] = jaccard[:, target] = np.where(is_root, shared_counts / union_sizes, -np.inf)
        jaccard[source] = jaccard[:, source] = jaccard[target, target] = -np.inf
    return renumber_groups(roots)
