"""Merges small groups into a tree, and selects the level of the tree that the data supports best.

Two groups merge in the order of their *affinity*: the log of how many more neighbour edges join them than
chance would, plus a multiple of their linkage. Both terms use centred vectors, so what the whole corpus
shares does not join two groups. The edges find clusters of any shape, and the linkage keeps a large cluster
whole and a small one separate.

A *level* is the partition at one affinity. The best level changes least over the nearby affinities, and
keeps most edges within its groups.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.grouping.neighbour_graph import (
    compute_centring_offsets,
    encode_one_hot,
    find_neighbours,
    move_nodes,
)
from shoal.clusters.parameters import LevelParameters, ModelParameters
from shoal.clusters.scoring.linkage import Linkage, compute_median_cohesion
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.settings.clustering import Granularity
from shoal.vectors.matrix import Vectors


@dataclass(frozen=True)
class MergeTree:
    """The levels of a set of documents, finest first, and their neighbour graph."""

    graph: sparse.csr_array  # [documents, documents], symmetric
    leaves: np.ndarray  # int [documents]
    levels: np.ndarray  # int [levels, leaves]: each leaf's group
    selected: dict[Granularity, int]  # the level of broad, auto and fine

    def get_membership(self, granularity: Granularity) -> np.ndarray:
        """Return int [documents]: the groups at `granularity`."""
        return self.levels[self.selected[granularity]][self.leaves]

    def find_membership(self, group_count: float) -> np.ndarray:
        """Return int [documents]: the coarsest level with `group_count` groups or more, or the finest."""
        level_count = int(np.count_nonzero(self.levels.max(axis=1) + 1 >= group_count))
        return self.levels[max(level_count - 1, 0)][self.leaves]


def build_merge_tree(
    vectors: Vectors, leaf_trials: Sequence[np.ndarray], parameters: ModelParameters
) -> MergeTree:
    """Return the best tree of the unit `vectors`, with levels selected by their mean score in all trials.

    Each of `leaf_trials` is int [rows]: many small groups, numbered from 0. `parameters` has the tuning.
    """
    if len(vectors) < 2:
        [leaves, *_] = leaf_trials
        return MergeTree(
            sparse.csr_array(np.ones((1, 1))), leaves, leaves[None], {"broad": 0, "auto": 0, "fine": 0}
        )
    level_parameters = parameters.levels
    offsets = compute_centring_offsets(vectors)
    graph = _build_graph(vectors, offsets, level_parameters)
    affinities = np.arange(
        level_parameters.max_affinity, level_parameters.min_affinity, -level_parameters.affinity_step
    )
    trials = [_run_trial(vectors, offsets, graph, leaves, affinities, parameters) for leaves in leaf_trials]
    scores = np.mean([trial.scores for trial in trials], axis=0)
    scores *= _compute_agreements(trials).clip(max=level_parameters.full_agreement)
    best_level = int(np.where(affinities >= level_parameters.min_selected_affinity, scores, -1).argmax())
    leaves, levels, _ = max(trials, key=lambda trial: trial.scores[best_level])
    return MergeTree(graph, leaves, levels, _select_levels(levels, best_level, scores, level_parameters))


class _Trial(NamedTuple):
    leaves: np.ndarray  # int [documents]
    levels: np.ndarray  # int [levels, leaves]
    scores: np.ndarray  # float [levels]


def _run_trial(
    vectors: Vectors,
    offsets: np.ndarray,
    graph: sparse.csr_array,
    leaves: np.ndarray,
    affinities: np.ndarray,
    parameters: ModelParameters,
) -> _Trial:
    """Adjust `leaves` to `graph`, merge them, and score the levels at `affinities`."""
    level_parameters = parameters.levels
    resolution = max(len(vectors) / level_parameters.leaf_documents, level_parameters.min_leaf_resolution)
    leaves = renumber_groups(move_nodes(graph, leaves, resolution, level_parameters.moving_passes))
    members = encode_one_hot(leaves)
    edge_weights = (members.T @ graph @ members).toarray() / graph.sum()
    sizes = np.bincount(leaves).astype(float)
    dots = _compute_centred_dots(vectors, leaves, offsets, level_parameters.shared_similarity_quantile)
    levels = _cut_merge_tree(dots, edge_weights.copy(), sizes.copy(), affinities, parameters)
    return _Trial(leaves, levels, _score_levels(levels, affinities, edge_weights, sizes, level_parameters))


def _compute_agreements(trials: Sequence[_Trial]) -> np.ndarray:
    """Return float [levels]: the mean BCubed precision of each trial's groups against the next trial's.

    Leaves that only reflect their seed are unchanged over many levels, so stability alone would select them.
    """
    precisions = np.zeros((len(trials), len(trials[0].levels)))
    for index, (trial, other) in enumerate(zip(trials, [*trials[1:], trials[0]], strict=True)):
        for level, (groups, other_groups) in enumerate(zip(trial.levels, other.levels, strict=True)):
            overlaps = encode_one_hot(groups[trial.leaves]).T @ encode_one_hot(other_groups[other.leaves])
            precisions[index, level] = (overlaps.power(2).sum(axis=1) / overlaps.sum(axis=1)).sum()
    return precisions.mean(axis=0) / len(trials[0].leaves)


def _select_levels(
    levels: np.ndarray, best: int, scores: np.ndarray, parameters: LevelParameters
) -> dict[Granularity, int]:
    """Return the level `best` as auto, and the best ones near a lower and a higher group count."""
    log_ratios = np.log((levels.max(axis=1) + 1) / (levels[best].max() + 1))

    def select_by_count(count_ratio: float) -> int:
        distances = (log_ratios - np.log(count_ratio)) / parameters.count_tolerance
        return int((np.log(scores.clip(1e-3)) - distances**2).argmax())

    ratio = parameters.count_ratio
    return {"broad": select_by_count(1 / ratio), "auto": best, "fine": select_by_count(ratio)}


def _build_graph(vectors: Vectors, offsets: np.ndarray, parameters: LevelParameters) -> sparse.csr_array:
    """Return the symmetric neighbour graph. Each document contributes edges of total weight 1."""
    edges = find_neighbours(vectors, min(parameters.neighbour_count, len(vectors) - 1), offsets)
    edges = edges.astype(float).power(parameters.edge_weight_exponent)
    edges = sparse.diags_array(1 / edges.sum(axis=1)) @ edges
    return (edges + edges.T).tocsr()


def _compute_centred_dots(
    vectors: Vectors, groups: np.ndarray, offsets: np.ndarray, quantile: float
) -> np.ndarray:
    """Return [groups, groups]: the dot products of the groups' centred sums, as if of unit vectors.

    Only the similarity that nearly all pairs of groups have, up to their `quantile`, is subtracted. The mean
    similarity would include what a dominant cluster's members share, and break that cluster up.
    """
    sums = VectorSums.from_groups(vectors, groups, groups.max() + 1)
    dots = compute_similarities(sums.take_sums(np.arange(sums.slot_count)))
    shared_similarity = np.quantile(dots / np.outer(sums.counts, sums.counts), quantile)
    centring = np.clip(shared_similarity / max(2 * offsets.mean(), 1e-6), 0, 1)
    group_offsets = centring * np.bincount(groups, offsets)
    corrections = np.outer(group_offsets, sums.counts)
    dots = dots - corrections - corrections.T
    scales = 1 / np.sqrt((1 - 2 * group_offsets / sums.counts).clip(1e-3))
    return dots * np.outer(scales, scales)


def _cut_merge_tree(
    dots: np.ndarray,
    edge_weights: np.ndarray,
    sizes: np.ndarray,
    affinities: np.ndarray,
    parameters: ModelParameters,
) -> np.ndarray:
    """Merge leaves, highest affinity first, and return int [levels, leaves]: their groups at each level.

    Args:
        dots: [leaves, leaves], the dot products of the leaves' sums. Overwritten, as are the next two.
        edge_weights: [leaves, leaves], the fraction of the graph's weight between two leaves.
        sizes: [leaves], their numbers of documents.
        affinities: [levels], descending.
        parameters: The tuned values.
    """
    leaf_count = len(sizes)
    cohesion = compute_median_cohesion(sizes.astype(np.int64), dots.diagonal(), parameters.calibration)
    linkage = Linkage.from_parameters(cohesion, parameters.linkage)._replace(size_penalty=0.0)
    volumes = edge_weights.sum(axis=1)
    roots = np.arange(leaf_count)

    def compute_affinities(group: int) -> np.ndarray:
        linkages = linkage.compute_score(
            dots[group], sizes[group], dots[group, group], sizes, dots.diagonal()
        )
        edge_ratios = (edge_weights[group] + 1e-9) / (volumes[group] * volumes)
        result = np.log(edge_ratios) + parameters.levels.linkage_weight * linkages
        result[group] = result[roots != np.arange(leaf_count)] = -np.inf
        return result

    pair_affinities = np.stack([compute_affinities(leaf) for leaf in range(leaf_count)])
    levels: list[np.ndarray] = []
    while len(levels) < len(affinities):
        target, source = divmod(int(pair_affinities.argmax()), leaf_count)
        if pair_affinities[target, source] < affinities[len(levels)]:
            levels.append(renumber_groups(roots))
            continue
        for array in (dots, dots.T, edge_weights, edge_weights.T, volumes, sizes):
            array[target] += array[source]
        roots[roots == source] = target
        pair_affinities[target] = pair_affinities[:, target] = compute_affinities(target)
        pair_affinities[source] = pair_affinities[:, source] = -np.inf
    return np.stack(levels)


def _score_levels(
    levels: np.ndarray,
    affinities: np.ndarray,
    edge_weights: np.ndarray,
    sizes: np.ndarray,
    parameters: LevelParameters,
) -> np.ndarray:
    """Return float [levels]: a product of three measures, with a slight preference for finer levels.

    Stability is the mean BCubed F1 between a level and the others, weighted by their closeness in affinity.
    Diversity is the chance that two documents are in different groups, which is also the highest possible
    modularity. Separation is the modularity as a fraction of that, so a dominant group does not lower it.
    """
    group_sizes = np.stack([np.bincount(groups, sizes)[groups] for groups in levels])
    # Levels are nested: the BCubed precision of a finer one against a coarser one is 1.
    recalls = (group_sizes * sizes) @ (1 / group_sizes).T / sizes.sum()
    recalls = np.minimum(recalls, recalls.T)
    closeness = np.exp(-0.5 * ((affinities[:, None] - affinities) / parameters.stability_window) ** 2)
    stabilities = np.average(2 * recalls / (1 + recalls), axis=1, weights=closeness)
    excess_weights = edge_weights - np.outer(*[edge_weights.sum(axis=1)] * 2)
    modularities = np.array([excess_weights[groups[:, None] == groups].sum() for groups in levels])
    diversities = (1 - group_sizes @ sizes / sizes.sum() ** 2).clip(1e-3)
    separations = (modularities / diversities).clip(1e-3, parameters.full_separation)
    priors = np.exp(parameters.fineness_prior * affinities.clip(max=parameters.max_favoured_affinity))
    return (
        stabilities
        * separations**parameters.separation_exponent
        * diversities**parameters.diversity_exponent
        * priors
    )
