"""The frequent ordered word patterns of a corpus, and their frequencies in each document."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shoal.bootstrap.algorithms.cfowp.common_words import map_to_common_words
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.labelling.phrases import NO_PATTERN, Patterns, mine_patterns
from shoal.settings.cfowp import CfowpSettings
from shoal.vectors.words import Words


@dataclass(frozen=True)
class PatternDictionary:
    """Two matrices [documents, patterns] with the same sparsity structure, longest patterns first."""

    frequencies: sparse.csr_array  # the paper's TDFr
    net_frequencies: sparse.csr_array  # its Fr: occurrences of the pattern and of its subpatterns


def build_dictionary(
    words: Words, settings: CfowpSettings, parameters: BootstrapParameters
) -> PatternDictionary:
    """Mine `words`, and return the frequencies of the closed patterns within the limits of `settings`.

    `parameters` holds the absolute minimum support and the maximum pattern length.
    """
    document_count = len(words.starts) - 1
    word_documents = np.repeat(np.arange(document_count), np.diff(words.starts))
    requested_support = math.ceil(round(settings.min_support * document_count, 6))
    min_support = max(parameters.model.labelling.min_phrase_support, requested_support)
    features = map_to_common_words(words.features, words.synsets, min_support, parameters.cfowp)
    patterns = mine_patterns(
        features, words.sentences, word_documents, min_support, parameters.cfowp.max_pattern_words
    )

    max_support = settings.max_support * document_count
    candidates = np.flatnonzero((patterns.support <= max_support) & _compute_closed_mask(patterns))
    selected = candidates[np.argsort(-patterns.support[candidates], kind="stable")[: settings.max_patterns]]
    selected = np.sort(selected)[::-1]

    ones = np.ones(len(patterns.positions), np.float32)
    shape = (document_count, len(patterns.lengths))
    all_frequencies = sparse.csc_array(
        (ones, word_documents[patterns.positions], patterns.starts), shape, copy=True
    )
    all_frequencies.sum_duplicates()
    frequencies = all_frequencies[:, selected].tocsr()
    net_frequencies = (all_frequencies @ _build_subpattern_matrix(patterns, selected)) * frequencies.sign()
    return PatternDictionary(frequencies, net_frequencies.tocsr())


def _compute_closed_mask(patterns: Patterns) -> np.ndarray:
    """Return bool [patterns]: true if no longer pattern that contains the pattern has the same support.

    For example, "hong" is redundant if it occurs only in documents that contain "hong kong".
    """
    is_closed = np.ones(len(patterns.lengths), bool)
    for length in range(1, patterns.max_length):
        for offset in (0, 1):
            longer = np.flatnonzero(patterns.lengths == length + 1)
            subpatterns = patterns.get_subpatterns(length, offset)[longer]
            is_closed[subpatterns[patterns.support[subpatterns] == patterns.support[longer]]] = False
    return is_closed


def _build_subpattern_matrix(patterns: Patterns, selected: np.ndarray) -> sparse.csc_array:
    """Return [patterns, selected]: 1 where the row's pattern is the column's or a subpattern of it."""
    subpatterns = np.stack(
        [
            patterns.get_subpatterns(length, offset)[selected]
            for length in range(1, patterns.max_length + 1)
            for offset in range(patterns.max_length - length + 1)
        ]
    )
    is_present = subpatterns != NO_PATTERN
    entries = np.ones(is_present.sum(), np.float32), (subpatterns[is_present], is_present.nonzero()[1])
    return sparse.csc_array(entries, (len(patterns.lengths), len(selected))).sign()
