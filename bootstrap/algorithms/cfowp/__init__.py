"""Clustering on Frequent Ordered Word Patterns (Pushpalatha and Raju).

The documents that contain a frequent pattern form a cluster, and clusters merge if their patterns co-occur.
The method therefore compares patterns, not documents:

1. `dictionary`: replace synonyms by one word, and mine the patterns.
2. `score`: compute the similarity of every pair of patterns.
3. `merging`: merge them level by level; then merge the clusters that share most of their documents.
4. `coarsening`, which is not in the paper: merge the small clusters down to the requested number. Without
   one, `shoal.clusters.grouping.discovery` merges them.
"""

import logging
from collections.abc import Sequence

import numpy as np

from shoal.bootstrap.algorithms.cfowp.dictionary import PatternDictionary, build_dictionary
from shoal.bootstrap.algorithms.cfowp.membership import (
    compute_strengths,
    find_overlapping_members,
    find_strongest_clusters,
)
from shoal.bootstrap.algorithms.cfowp.merging import merge_overlapping_clusters, merge_patterns
from shoal.bootstrap.algorithms.cfowp.score import compute_pattern_scores
from shoal.bootstrap.algorithms.coarsening import coarsen_groups
from shoal.bootstrap.parameters import BootstrapParameters, CfowpParameters
from shoal.clusters.grouping.membership import (
    assign_remaining_rows,
    bisect_groups,
    bisect_into_leaves,
    sample_rows,
)
from shoal.settings.cfowp import CfowpSettings
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace
from shoal.vectors.words import Words

log = logging.getLogger(__name__)


def cluster_by_patterns(
    space: FeatureSpace,
    texts: Sequence[str],
    vectors: Vectors,
    cluster_count: int | None,
    settings: CfowpSettings,
    seed: int,
    parameters: BootstrapParameters,
) -> np.ndarray:
    """Return int [documents]: each document's group, numbered from 0, or -1 if it has no usable word.

    Args:
        space: The feature space that extracts the words.
        texts: The documents' texts.
        vectors: The vectors of `texts` in `space`.
        cluster_count: The number of groups, or None for as many as the patterns form.
        settings: The support limits and merge thresholds.
        seed: The seed of the row samples and of any bisection.
        parameters: The tuned values.
    """
    rows = sample_rows(vectors, parameters.cfowp.max_mined_documents, seed)
    words = space.extract_words([texts[row] for row in rows])
    sample = vectors.take_rows(rows)
    groups = find_pattern_leaves(words, sample, cluster_count, settings, seed, parameters)
    if cluster_count and settings.refine:
        groups = coarsen_groups(sample, np.diff(words.starts), groups, cluster_count, seed, parameters)
    membership = assign_remaining_rows(vectors, rows, groups, parameters.model.scoring)
    # The patterns may yield fewer groups than `cluster_count`.
    return bisect_groups(vectors, membership, cluster_count or 1, seed, parameters.model.two_means)


def find_pattern_leaves(
    words: Words,
    vectors: Vectors,
    cluster_count: int | None,
    settings: CfowpSettings,
    seed: int,
    parameters: BootstrapParameters,
) -> np.ndarray:
    """Return the membership after the paper's steps: several groups per cluster, if `settings.refine`.

    Args:
        words: The content words of non-empty documents.
        vectors: Their vectors, by which a document with no pattern joins the nearest group.
        cluster_count: The number of final clusters, or None if it is unknown.
        settings: The support limits and merge thresholds.
        seed: The seed of the bisections, if no pattern is frequent enough.
        parameters: The tuned values.
    """
    cfowp = parameters.cfowp
    group_count = cluster_count or round(len(vectors) ** 0.5)
    if settings.refine:
        group_count = cfowp.groups_per_cluster * group_count + cfowp.extra_groups
    dictionary = build_dictionary(words, settings, parameters)
    if not dictionary.frequencies.nnz:
        log.warning("No pattern has the support that CFOWP needs, so bisecting k-means is used instead.")
        return bisect_into_leaves(vectors, group_count, seed, parameters.model)
    groups = _group_by_patterns(dictionary, group_count, cluster_count, settings, cfowp)
    return assign_remaining_rows(vectors, np.arange(len(vectors)), groups, parameters.model.scoring)


def _group_by_patterns(
    dictionary: PatternDictionary,
    min_groups: int,
    cluster_count: int | None,
    settings: CfowpSettings,
    parameters: CfowpParameters,
) -> np.ndarray:
    """Return each document's group by the paper's method, or -1 if it contains no pattern."""
    frequencies = dictionary.frequencies
    scores = compute_pattern_scores(dictionary.net_frequencies)
    max_documents = settings.max_cluster_share * frequencies.shape[0]
    pattern_clusters = merge_patterns(
        scores, frequencies, min_groups, settings.merge_similarity, max_documents, parameters
    )
    strengths = compute_strengths(frequencies, scores, pattern_clusters)
    groups = find_strongest_clusters(strengths)
    members = find_overlapping_members(strengths, parameters.membership_ratio)
    if cluster_count and not settings.refine:
        # sizeT can stop level-by-level merging early. The paper then continues by overlap alone.
        roots = merge_overlapping_clusters(members, 0, cluster_count)
    else:
        roots = merge_overlapping_clusters(members, settings.merge_overlap, cluster_count or 1)
    return np.append(roots, -1)[groups]
