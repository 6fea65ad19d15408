"""Merges groups where the least information about their terms is lost.

In a corpus of a few broad clusters, centroids are too uninformative to merge by, but the distributions of the
terms still differ. The method does not favour clusters of equal size.
"""

import numpy as np
from scipy import sparse

from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.grouping.neighbour_graph import encode_one_hot
from shoal.clusters.parameters import InformationLossParameters, ModelParameters
from shoal.clusters.scoring.linkage import compute_median_cohesion
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors


def has_few_loose_groups(
    vectors: Vectors, membership: np.ndarray, max_cohesion: float, parameters: ModelParameters
) -> bool:
    """Return whether the groups in `membership` of `vectors` suit this method.

    Their median cohesion must be at most `max_cohesion`, and their number within the limits in `parameters`.
    """
    limits, group_count = parameters.information_loss, membership.max() + 1
    if group_count > min(limits.max_clusters, len(vectors) // limits.min_documents_per_cluster):
        return False
    sums = VectorSums.from_groups(vectors, membership, group_count)
    return compute_median_cohesion(sums.counts, sums.squared_norms, parameters.calibration) <= max_cohesion


def merge_by_terms(
    vectors: Vectors,
    lengths: np.ndarray,
    graph: sparse.csr_array,
    groups: np.ndarray,
    cluster_count: int,
    parameters: InformationLossParameters,
) -> np.ndarray:
    """Merge `groups` down to `cluster_count`, and return the membership.

    Args:
        vectors: One non-empty row per document.
        lengths: int [documents], in words or characters.
        graph: [documents, documents], the symmetric neighbour graph.
        groups: int [documents], numbered from 0.
        cluster_count: The number of clusters.
        parameters: The tuned values.
    """
    # A long document is stronger evidence of its cluster's terms than a title alone.
    length_weights = np.repeat(lengths**parameters.document_length_exponent, np.diff(vectors.starts))
    term_weights = sparse.csr_array(
        (vectors.weights * length_weights, renumber_groups(vectors.features), vectors.starts)
    )
    members = encode_one_hot(groups)
    edge_weights = (members.T @ graph @ members).toarray()
    return merge_by_information_loss(
        (term_weights.T @ members).tocsr(), edge_weights, cluster_count, parameters
    )[groups]


def merge_by_information_loss(
    term_weights: sparse.csr_array,
    edge_weights: np.ndarray,
    cluster_count: int,
    parameters: InformationLossParameters,
) -> np.ndarray:
    """Merge groups, lowest loss first, and return int [groups]: each group's cluster, numbered from 0.

    Args:
        term_weights: [terms, groups], the total weight of a term in a group.
        edge_weights: [groups, groups], the total weight of the neighbour graph's edges between two groups.
        cluster_count: The number of clusters at which merging stops.
        parameters: The exponents that normalise the loss.
    """
    shared_terms = term_weights[np.diff(term_weights.indptr) > 1].astype(np.float32).toarray()
    edge_weights = edge_weights.astype(float)
    totals = term_weights.sum(axis=0) + 1e-3
    volumes = edge_weights.sum(axis=1)
    group_count = len(edge_weights)
    roots = np.arange(group_count)

    def compute_merge_costs(group: int) -> np.ndarray:
        weights = shared_terms[shared_terms[:, group] > 0]
        # Several times faster than `np.nonzero`.
        terms, others = np.divmod(np.flatnonzero(weights > 0), group_count)
        max_loss = compute_mixing_entropy(totals[group], totals)
        term_entropies = compute_mixing_entropy(weights[terms, group], weights[terms, others])
        loss = max_loss - np.bincount(others, term_entropies, group_count)
        connectivity = edge_weights[group] * (1 / volumes[group] + 1 / volumes) + 1e-4
        scale = (
            max_loss**parameters.loss_normalisation_exponent * connectivity**parameters.connectivity_exponent
        )
        costs = loss.clip(1e-3) / scale
        costs[group] = costs[roots != np.arange(group_count)] = np.inf
        return costs

    costs = np.stack([compute_merge_costs(group) for group in range(group_count)])
    for _ in range(group_count - cluster_count):
        target, source = divmod(int(costs.argmin()), group_count)
        for array in (shared_terms.T, edge_weights, edge_weights.T, totals, volumes):
            array[target] += array[source]
        shared_terms[:, source] = 0
        roots[roots == source] = target
        costs[target] = costs[:, target] = compute_merge_costs(target)
        costs[source] = costs[:, source] = np.inf
    return renumber_groups(roots)


def compute_mixing_entropy(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the nats that encode the source group of `first` plus `second` term occurrences, elementwise."""
    return first * np.log1p(second / first) + second * np.log1p(first / second)
