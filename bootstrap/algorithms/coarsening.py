"""Merges many small groups into a requested number of clusters. Neither paper has this step.

In a cohesive corpus, groups merge by linkage and k-means refines the result. With low cohesion, centroids are
too uninformative for that. Labels are then propagated over a nearest-neighbour graph, which suits clusters of
any size and shape, and groups merge where the least information about their terms is lost. Neither method
favours clusters of equal size.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from shoal.bootstrap.parameters import BootstrapParameters, CoarseningParameters
from shoal.clusters.grouping.information_loss import has_few_loose_groups, merge_by_terms
from shoal.clusters.grouping.membership import (
    assign_remaining_rows,
    renumber_groups,
    run_k_means,
    sample_rows,
)
from shoal.clusters.grouping.neighbour_graph import encode_one_hot, find_neighbours
from shoal.clusters.parameters import InformationLossParameters, ModelParameters
from shoal.clusters.scoring.linkage import Linkage, agglomerate_groups, compute_median_cohesion
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.vectors.matrix import Vectors
from shoal.vectors.whitening import apply_whitening, learn_whitening


def coarsen_groups(
    vectors: Vectors,
    lengths: np.ndarray,
    groups: np.ndarray,
    cluster_count: int,
    seed: int,
    parameters: BootstrapParameters,
) -> np.ndarray:
    """Merge small groups, and return int [documents]: each document's final cluster.

    Args:
        vectors: One row per document.
        lengths: int [documents], in words or characters.
        groups: int [documents], each document's small group.
        cluster_count: The number of clusters.
        seed: The seed of the row sample for the neighbour graph.
        parameters: The tuned values.
    """
    coarsening = parameters.coarsening
    whitening = learn_whitening(vectors.dense, groups, parameters.model.vectors.whitening)
    vectors = replace(vectors, dense=apply_whitening(vectors.dense, whitening))
    membership = _merge_by_linkage(vectors, groups, cluster_count, parameters.model)
    cluster_count = int(membership.max()) + 1
    rows = sample_rows(vectors, coarsening.max_graph_documents, seed)
    if cluster_count > len(np.unique(groups[rows])) or not has_few_loose_groups(
        vectors, membership, coarsening.loose_cohesion, parameters.model
    ):
        return run_k_means(vectors, membership, parameters.model.k_means.max_iterations, parameters.model)
    sample_membership = _coarsen_by_neighbours(
        vectors.take_rows(rows),
        lengths[rows],
        renumber_groups(groups[rows]),
        cluster_count,
        coarsening,
        parameters.model.information_loss,
    )
    return assign_remaining_rows(vectors, rows, sample_membership, parameters.model.scoring)


def _coarsen_by_neighbours(
    vectors: Vectors,
    lengths: np.ndarray,
    groups: np.ndarray,
    cluster_count: int,
    parameters: CoarseningParameters,
    loss_parameters: InformationLossParameters,
) -> np.ndarray:
    max_neighbours = max(1, int(parameters.max_neighbour_ratio * len(vectors) / cluster_count))
    neighbour_count = min(parameters.neighbour_count, max_neighbours)
    edges = find_neighbours(vectors, neighbour_count, np.zeros(len(vectors), np.float32))
    graph = edges + edges.T
    iterations = parameters.propagation_iterations
    groups = _propagate_labels(
        graph,
        groups,
        cluster_count,
        parameters.hops_before_merge,
        parameters.size_penalty_before_merge,
        iterations,
    )
    groups = merge_by_terms(vectors, lengths, graph, groups, cluster_count, loss_parameters)
    return _propagate_labels(
        graph,
        groups,
        cluster_count,
        parameters.hops_after_merge,
        parameters.size_penalty_after_merge,
        iterations,
    )


def _merge_by_linkage(
    vectors: Vectors, membership: np.ndarray, cluster_count: int, parameters: ModelParameters
) -> np.ndarray:
    """Merge groups, highest linkage first, down to `cluster_count`."""
    group_count = membership.max() + 1
    if group_count <= cluster_count:
        return membership
    sums = VectorSums.from_groups(vectors, membership, group_count)
    dots = compute_similarities(sums.take_sums(np.arange(group_count)))
    cohesion = compute_median_cohesion(sums.counts, sums.squared_norms, parameters.calibration)
    linkage = Linkage.from_parameters(cohesion, parameters.linkage)
    roots = agglomerate_groups(
        dots, sums.counts, sums.squared_norms, linkage, -np.inf, min_groups=cluster_count
    )
    return renumber_groups(np.append(roots, -1)[membership])


def _propagate_labels(
    graph: sparse.csr_array,
    groups: np.ndarray,
    min_groups: int,
    hop_count: int,
    size_penalty: float,
    iterations: int,
) -> np.ndarray:
    """Move each document to the group in which its random walks of `hop_count` steps most often end.

    A group can become empty. Propagation stops before an iteration that would leave fewer than `min_groups`.
    """
    transitions = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
    for _ in range(iterations):
        votes = encode_one_hot(groups)
        for _ in range(hop_count):
            votes = transitions @ votes
        new_groups = renumber_groups((votes.toarray() / np.bincount(groups) ** size_penalty).argmax(axis=1))
        if new_groups.max() + 1 < min_groups:
            break
        groups = new_groups
    return groups
