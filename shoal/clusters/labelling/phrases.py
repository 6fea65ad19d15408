"""Frequent ordered word patterns, mined level by level with Apriori (Pushpalatha and Raju).

They are the features of CFOWP, and the phrases of every cluster's label.
"""

from dataclasses import dataclass

import numpy as np

from shoal.vectors.matrix import compute_row_starts

NO_PATTERN = -1


@dataclass(frozen=True)
class Patterns:
    """Patterns, shortest first. Pattern p occurs at the words `positions[starts[p]:starts[p + 1]]`."""

    lengths: np.ndarray  # int [patterns], in words
    support: np.ndarray  # int [patterns], in documents
    starts: np.ndarray  # int [patterns + 1]
    positions: np.ndarray  # int [occurrences]
    # int [max_length, words]: the pattern of each length that starts at each position, or NO_PATTERN.
    pattern_by_position: np.ndarray

    @property
    def max_length(self) -> int:
        """The `max_length` with which the patterns were mined, in words."""
        return len(self.pattern_by_position)

    @property
    def first_positions(self) -> np.ndarray:
        """int [patterns]: the word position of each pattern's first occurrence."""
        return self.positions[self.starts[:-1]]

    def get_positions(self, pattern: int) -> np.ndarray:
        """Return the word positions at which the pattern with index `pattern` starts."""
        return self.positions[self.starts[pattern] : self.starts[pattern + 1]]

    def get_subpatterns(self, length: int, offset: int) -> np.ndarray:
        """Return int [patterns]: the subpattern of `length` words that starts `offset` words into each.

        The value is NO_PATTERN where the pattern is too short.
        """
        is_long_enough = self.lengths >= offset + length
        positions = self.first_positions[is_long_enough] + offset
        subpatterns = np.full(len(self.lengths), NO_PATTERN)
        subpatterns[is_long_enough] = self.pattern_by_position[length - 1, positions]
        return subpatterns


def mine_patterns(
    words: np.ndarray, sentences: np.ndarray, documents: np.ndarray, min_support: int, max_length: int
) -> Patterns:
    """Return the frequent word n-grams that lie within one sentence.

    Args:
        words: int [words], the id of each word of the corpus, in text order.
        sentences: int [words], the sentence of each word.
        documents: int [words], the document of each word.
        min_support: The minimum number of documents that contain a pattern.
        max_length: The maximum number of words in a pattern.
    """
    pattern_by_position = np.full((max_length, len(words)), NO_PATTERN)
    candidates, keys = np.arange(len(words)), words
    levels, pattern_count = [], 0
    for length, level_patterns in enumerate(pattern_by_position, start=1):
        positions, occurrence_counts, support = _find_frequent_keys(candidates, keys, documents, min_support)
        level_patterns[positions] = pattern_count + np.repeat(np.arange(len(support)), occurrence_counts)
        levels.append((np.full(len(support), length), support, occurrence_counts, positions))
        pattern_count += len(support)
        # Apriori: an n-gram can be frequent only if its prefix and its suffix of n - 1 words both are.
        prefixes, suffixes = level_patterns[:-1], level_patterns[1:]
        candidates = np.flatnonzero(
            (prefixes != NO_PATTERN) & (suffixes != NO_PATTERN) & (sentences[:-1] == sentences[1:])
        )
        keys = prefixes[candidates] * pattern_count + suffixes[candidates]
    lengths, support, occurrence_counts, positions = map(np.concatenate, zip(*levels, strict=True))
    return Patterns(lengths, support, compute_row_starts(occurrence_counts), positions, pattern_by_position)


def _find_frequent_keys(
    candidates: np.ndarray, keys: np.ndarray, documents: np.ndarray, min_support: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the positions of the frequent keys, grouped by key, and each key's count and support."""
    order = np.argsort(keys, kind="stable")
    positions = candidates[order]
    is_new_key = np.diff(keys[order], prepend=NO_PATTERN) != 0
    is_new_document = is_new_key | (np.diff(documents[positions], prepend=NO_PATTERN) != 0)
    key_indices = np.cumsum(is_new_key) - 1
    occurrence_counts, support = np.bincount(key_indices), np.bincount(key_indices[is_new_document])
    is_frequent = support >= min_support
    return positions[is_frequent[key_indices]], occurrence_counts[is_frequent], support[is_frequent]
