"""Builds a hierarchy of the live clusters. It is built on request, so it is never stale."""

import itertools

import msgspec
import numpy as np

from shoal.clusters.labelling.labels import UNNAMED_LABEL, get_first_phrase
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model, compute_centroids
from shoal.clusters.scoring.agglomeration import Agglomeration
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.vectors.matrix import Vectors

# The mean cosine at which each level joins branches, from the leaves up. More levels make a deeper tree.
# Branches less similar than the last threshold become separate children of the root.
LEVEL_THRESHOLDS = (0.6, 0.42, 0.28, 0.18, 0.11, 0.06, 0.02)
# Comparing all pairs of more clusters than this is slow, so they are first partitioned by their nearest
# among the PARTITION_COUNT largest clusters.
MAX_PAIRWISE_CLUSTERS = 600
PARTITION_COUNT = 200
MAX_LABEL_PHRASES = 3


class Branch(msgspec.Struct):
    """A leaf with one `cluster`, or a group of two or more `children`, largest first."""

    label: str
    size: int
    cluster: str | None = None
    children: list[Branch] = []


def build_tree(model: Model, clusters: list[Cluster] | None = None) -> Branch:
    """Return the root of the hierarchy of `clusters`. None means all live clusters of `model`."""
    sorted_clusters = sorted(
        model.clusters.values() if clusters is None else clusters, key=lambda cluster: -cluster.size
    )
    leaves = [Branch(cluster.label, cluster.size, cluster.id) for cluster in sorted_clusters]
    top_branches = _build_levels(
        leaves, compute_centroids(model, [cluster.id for cluster in sorted_clusters])
    )
    if len(top_branches) == 1 and top_branches[0].children:
        top_branches = top_branches[0].children
    return Branch(
        "all topics", sum(branch.size for branch in top_branches), children=_sort_by_size(top_branches)
    )


def _build_levels(branches: list[Branch], centroids: Vectors) -> list[Branch]:
    """Return the top-level branches after agglomerating `branches`, which are sorted largest first."""
    if len(branches) < 2:
        return branches
    if len(branches) > MAX_PAIRWISE_CLUSTERS:
        pivots = centroids.take_rows(np.arange(PARTITION_COUNT))
        nearest = (
            VectorSums.from_groups(pivots, np.arange(PARTITION_COUNT), PARTITION_COUNT)
            .compute_dots(centroids)
            .argmax(axis=1)
        )
        nearest[:PARTITION_COUNT] = np.arange(PARTITION_COUNT)
        partitions = (np.flatnonzero(nearest == partition) for partition in range(PARTITION_COUNT))
        branches = [
            _join_branches(_build_levels([branches[row] for row in rows], centroids.take_rows(rows)))
            for rows in partitions
        ]
        centroids = pivots
    branch_by_index = dict(enumerate(branches))
    agglomeration = Agglomeration(compute_similarities(centroids))
    for threshold in LEVEL_THRESHOLDS:
        for seed, merged_indices in agglomeration.add_level(threshold).items():
            branch_by_index[seed] = _join_branches(
                [branch_by_index[seed], *map(branch_by_index.pop, merged_indices)]
            )
    return list(branch_by_index.values())


def _join_branches(branches: list[Branch]) -> Branch:
    if len(branches) == 1:
        return branches[0]
    children = _sort_by_size(branches)
    return Branch(_build_parent_label(children), sum(child.size for child in children), children=children)


def _sort_by_size(branches: list[Branch]) -> list[Branch]:
    return sorted(branches, key=lambda branch: -branch.size)


def _build_parent_label(children: list[Branch]) -> str:
    """Join the first phrase of each child, then the second ones: "crude oil / coffee / natural gas"."""
    child_phrases = (
        child.label.split(" / ") if child.children else [get_first_phrase(child.label)] for child in children
    )
    interleaved = itertools.chain.from_iterable(itertools.zip_longest(*child_phrases))
    phrases = dict.fromkeys(
        phrase for phrase in interleaved if phrase and not phrase.startswith(UNNAMED_LABEL)
    )
    return " / ".join(itertools.islice(phrases, MAX_LABEL_PHRASES)) or f"{UNNAMED_LABEL}s"
