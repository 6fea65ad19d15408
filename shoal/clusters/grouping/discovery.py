"""Groups documents into topics without a given number of clusters.

1. Copies are reduced to one document, and a sample of the rest is extended by n-grams.
2. Bisecting k-means, or the caller, divides the sample into many small leaves.
3. `levels` merges the leaves, and selects the level.
4. A level of a few loose clusters is merged again, by terms, from a finer one.
5. Centroids and neighbours refine the groups. The other documents join their nearest group, and
   outliers are separated.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from shoal.clusters.grouping.information_loss import has_few_loose_groups, merge_by_terms
from shoal.clusters.grouping.levels import MergeTree, build_merge_tree
from shoal.clusters.grouping.membership import (
    assign_remaining_rows,
    bisect_into_leaves,
    find_distinct_rows,
    renumber_groups,
    sample_rows,
)
from shoal.clusters.grouping.neighbour_graph import encode_one_hot
from shoal.clusters.grouping.outliers import separate_outliers
from shoal.clusters.parameters import ModelParameters
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.settings.clustering import Granularity
from shoal.vectors.matrix import Vectors
from shoal.vectors.ngrams import add_ngram_channel
from shoal.vectors.space import FeatureSpace
from shoal.vectors.whitening import apply_whitening, learn_whitening
from shoal.vectors.words import Words

# Given the words and vectors of non-empty documents, returns a membership of many small groups.
type LeafFinder = Callable[[Words, Vectors], np.ndarray]


@dataclass(frozen=True)
class TopicLevels:
    """The topics of a set of documents at the granularities broad, auto and fine."""

    sample_rows: np.ndarray  # the documents from which the levels were read
    _vectors: Vectors  # of the distinct documents
    _distinct_indices: np.ndarray  # int [documents]: each one's row in `_vectors`, or -1 if it is empty
    _sample_indices: np.ndarray  # the rows of `_vectors` that were grouped
    _sample: Vectors  # those rows, with n-grams
    _lengths: np.ndarray  # int [sample]: characters
    _tree: MergeTree  # of `_sample`
    _parameters: ModelParameters

    @classmethod
    def from_documents(
        cls,
        space: FeatureSpace,
        texts: Sequence[str],
        vectors: Vectors,
        seed: int,
        parameters: ModelParameters,
        find_leaves: LeafFinder | None = None,
    ) -> TopicLevels:
        """Return the levels of the documents. They do not depend on the documents' order.

        Args:
            space: The feature space that extracts the words.
            texts: The documents' texts. At least one must have a usable word.
            vectors: The vectors of `texts` in `space`.
            seed: The seed of the sample and of the bisections.
            parameters: The tuned values.
            find_leaves: Replaces bisecting k-means.
        """
        distinct_rows, distinct_indices = find_distinct_rows(vectors, texts)
        vectors = vectors.take_rows(distinct_rows)
        rows = sample_rows(vectors, parameters.levels.max_documents, seed)
        sample_texts = [texts[row] for row in distinct_rows[rows].tolist()]
        words = space.extract_words(sample_texts)
        sample = vectors.take_rows(rows)
        if find_leaves:
            leaf_trials = [find_leaves(words, sample)]
        else:
            leaf_count = int(parameters.levels.leaves_per_sqrt_documents * len(rows) ** 0.5)
            # Each bisection adds its number to the seed, so the trials' seeds must be far apart.
            seeds = np.random.default_rng(seed).integers(2**32, size=parameters.levels.trial_count).tolist()
            leaf_trials = [
                bisect_into_leaves(sample, leaf_count, trial_seed, parameters) for trial_seed in seeds
            ]
        sample = add_ngram_channel(sample, words, parameters.vectors.ngrams)
        tree = build_merge_tree(sample, leaf_trials, parameters)
        lengths = np.array(list(map(len, sample_texts)))
        return cls(distinct_rows[rows], vectors, distinct_indices, rows, sample, lengths, tree, parameters)

    def count_clusters(self) -> dict[Granularity, int]:
        """Return the number of groups of the minimum cluster size at each granularity, before refinement."""
        return {granularity: self._count_large_groups(granularity) for granularity in self._tree.selected}

    def compute_membership(self, granularity: Granularity) -> np.ndarray:
        """Return int [documents]: each document's group at `granularity`, or -1 if it has no usable word."""
        parameters, tree = self._parameters, self._tree
        groups, terms = tree.get_membership(granularity), self._vectors.take_rows(self._sample_indices)
        if has_few_loose_groups(terms, groups, parameters.levels.max_remerge_cohesion, parameters):
            count = max(self._count_large_groups(granularity), 1)
            finer_groups = tree.find_membership(parameters.levels.remerge_ratio * count)
            groups = merge_by_terms(
                terms, self._lengths, tree.graph, finer_groups, count, parameters.information_loss
            )
        groups = _refine_groups(self._sample, tree.graph, groups, parameters)
        membership = assign_remaining_rows(self._vectors, self._sample_indices, groups, parameters.scoring)
        return np.append(separate_outliers(self._vectors, membership, parameters), -1)[self._distinct_indices]

    def _count_large_groups(self, granularity: Granularity) -> int:
        sizes = np.bincount(self._tree.get_membership(granularity))
        return int(np.count_nonzero(sizes >= self._parameters.calibration.min_cluster_size))


def _refine_groups(
    vectors: Vectors, graph: sparse.csr_array, groups: np.ndarray, parameters: ModelParameters
) -> np.ndarray:
    """Move each document to the group that its score and the votes of its neighbours favour together.

    The vectors are first whitened on `groups`. A document that is alone in its group stays there.
    """
    whitening = learn_whitening(vectors.dense, groups, parameters.vectors.whitening)
    vectors = replace(vectors, dense=apply_whitening(vectors.dense, whitening))
    transitions = sparse.diags_array(parameters.levels.vote_weight / graph.sum(axis=1)) @ graph
    for _ in range(parameters.levels.refinement_iterations):
        sums = VectorSums.from_groups(vectors, groups, groups.max() + 1)
        scores = sums.compute_cosines(vectors, np.arange(sums.slot_count))
        scores[np.arange(len(groups)), groups] = sums.compute_member_scores(
            vectors, groups, parameters.scoring
        )
        scores *= sums.counts**parameters.k_means.size_prior
        scores /= scores.max(axis=1, keepdims=True).clip(1e-3)
        scores += (transitions @ encode_one_hot(groups)).toarray()
        groups = renumber_groups(np.where(sums.counts[groups] > 1, scores.argmax(axis=1), groups))
    return groups
