"""Adapted Lesk (Banerjee and Pedersen 2002) with a sense-frequency prior.

A sense's score is the overlap of its extended gloss with the words around the target, minus a penalty for
being rarer than the word's first sense. Both are logarithms, so a softmax of the scores is a confidence.
"""

from typing import NamedTuple

import numpy as np

from shoal.jit import CACHE_LINE_BYTES, kernel, prefetch
from shoal.lexicon.parameters import LeskParameters
from shoal.lexicon.wordnet import WordNet

GLOSS_TERM_COUNT = 1 << 16  # a gloss term is a stem feature modulo this number
UNITS_PER_NAT = 16  # the fixed-point scale of sense penalties and gloss weights
_PREFETCH_DISTANCE = 8  # glosses; a cache miss takes longer than comparing a gloss


class Targets(NamedTuple):
    """Text i has the targets `starts[i]:starts[i + 1]`, in the order of its words."""

    starts: np.ndarray  # int64 [texts + 1]
    positions: np.ndarray  # int64 [targets]: word indices
    entries: np.ndarray  # int32 [targets]: the entry of `Candidates`, or -1


class Candidates(NamedTuple):
    """Entry i has the senses `starts[i]:starts[i + 1]`, most frequent first."""

    starts: np.ndarray  # int32 [entries + 1]
    synsets: np.ndarray  # int32 [senses]
    sense_penalties: np.ndarray  # uint8 [senses]


def disambiguate_senses(
    lexicon: WordNet,
    candidates: Candidates,
    word_starts: np.ndarray,
    features: np.ndarray,
    targets: Targets,
    window: int = LeskParameters.window_size,
    overlap_weight: float = LeskParameters.overlap_weight,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each target's int32 synset (-1 if it has no sense) and the float32 probability of that synset.

    Args:
        lexicon: The source of the glosses.
        candidates: The senses of each entry.
        word_starts: Text i has the content words `word_starts[i]:word_starts[i + 1]`.
        features: int32 [words]: the stem of each content word.
        targets: The words to disambiguate.
        window: Context words on each side of a target. With 0, the first sense is chosen.
        overlap_weight: The weight of the gloss overlap relative to the sense penalty.
    """
    candidate_starts, synsets, penalties = _list_senses(targets.entries, *candidates)
    gloss_ranges = lexicon.gloss_starts.take(synsets), lexicon.gloss_starts[1:].take(synsets)
    context = word_starts, features, targets.starts, targets.positions, window
    overlaps = _compute_overlaps(
        *context, candidate_starts, *gloss_ranges, lexicon.gloss_terms, lexicon.gloss_weights
    )
    return _select_best_senses(
        candidate_starts, synsets, (overlap_weight * overlaps - penalties) / UNITS_PER_NAT
    )


@kernel
def _list_senses(
    entries: np.ndarray, sense_starts: np.ndarray, senses: np.ndarray, sense_penalties: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the candidates of each target: starts [targets + 1], synsets and penalties [candidates].

    `entries` is [targets]. The other arrays are those of `Candidates`.
    """
    candidate_starts = np.zeros(len(entries) + 1, np.int64)
    for target, entry in enumerate(entries):
        prefetch(sense_starts, 4 * entries[min(target + 2 * _PREFETCH_DISTANCE, len(entries) - 1)])
        sense_count = (sense_starts[entry + 1] - sense_starts[entry]) * (entry >= 0)
        candidate_starts[target + 1] = candidate_starts[target] + sense_count
    synsets, penalties = np.empty(candidate_starts[-1], np.int32), np.empty(candidate_starts[-1], np.uint8)
    for target, entry in enumerate(entries):
        prefetch_index = sense_starts[entries[min(target + _PREFETCH_DISTANCE, len(entries) - 1)]]
        prefetch(senses, 4 * prefetch_index)
        prefetch(sense_penalties, prefetch_index)
        for sense in range(candidate_starts[target], candidate_starts[target + 1]):
            source = sense_starts[entry] + sense - candidate_starts[target]
            synsets[sense], penalties[sense] = senses[source], sense_penalties[source]
    return candidate_starts, synsets, penalties


@kernel
def _compute_overlaps(
    word_starts: np.ndarray,
    features: np.ndarray,
    target_starts: np.ndarray,
    positions: np.ndarray,
    window: int,
    candidate_starts: np.ndarray,
    gloss_starts: np.ndarray,
    gloss_ends: np.ndarray,
    gloss_terms: np.ndarray,
    gloss_weights: np.ndarray,
) -> np.ndarray:
    """Return float32 [candidates]: the total weight of the gloss terms within `window` words of the target.

    `word_starts` and `target_starts` are [texts + 1], `features` is [words], `positions` [targets] and
    `candidate_starts` [targets + 1]. `gloss_starts` and `gloss_ends` are [candidates], and delimit ranges of
    `gloss_terms` and `gloss_weights`.
    """
    overlaps = np.zeros(len(gloss_starts), np.float32)
    window_counts = np.zeros(
        GLOSS_TERM_COUNT, np.uint8
    )  # how often each stem occurs in the words `left:right`
    left = right = 0
    for text in range(len(word_starts) - 1 if window else 0):
        for target in range(target_starts[text], target_starts[text + 1]):
            if candidate_starts[target + 1] - candidate_starts[target] < 2:
                continue
            position = positions[target]
            while left < max(position - window, word_starts[text]):
                window_counts[features[left] & (GLOSS_TERM_COUNT - 1)] -= left < right
                left += 1
            right = max(left, right)
            while right < min(position + window + 1, word_starts[text + 1]):
                window_counts[features[right] & (GLOSS_TERM_COUNT - 1)] += 1
                right += 1
            target_term = features[position] & (GLOSS_TERM_COUNT - 1)
            target_count = window_counts[target_term]
            window_counts[target_term] = 0  # the target's own stem is not context
            for sense in range(candidate_starts[target], candidate_starts[target + 1]):
                prefetch_index = gloss_starts[min(sense + _PREFETCH_DISTANCE, len(overlaps) - 1)]
                overlap = 0
                for cache_line in range(3):
                    prefetch(gloss_terms, 2 * prefetch_index + cache_line * CACHE_LINE_BYTES)
                prefetch(gloss_weights, prefetch_index)
                for term_index in range(np.uint32(gloss_starts[sense]), np.uint32(gloss_ends[sense])):
                    if window_counts[gloss_terms[term_index]]:
                        overlap += gloss_weights[term_index]
                overlaps[sense] = overlap
            window_counts[target_term] = target_count
    return overlaps


@kernel
def _select_best_senses(
    candidate_starts: np.ndarray, synsets: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest-scoring synset of each target, and its softmax probability.

    `candidate_starts` is [targets + 1], and `synsets` and `scores` are [candidates].
    """
    best_synsets, confidence = (
        np.empty(len(candidate_starts) - 1, np.int32),
        np.empty(len(candidate_starts) - 1, np.float32),
    )
    for target in range(len(best_synsets)):
        best, normaliser = candidate_starts[target], np.float32(0)
        for sense in range(candidate_starts[target], candidate_starts[target + 1]):
            best = sense if scores[sense] > scores[best] else best
        for sense in range(candidate_starts[target], candidate_starts[target + 1]):
            normaliser += np.exp(scores[sense] - scores[best])
        best_synsets[target], confidence[target] = (
            (synsets[best], 1 / normaliser) if normaliser else (np.int32(-1), 0.0)
        )
    return best_synsets, confidence
