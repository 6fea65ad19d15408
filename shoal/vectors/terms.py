"""The key terms of each text (Sinari and Dhanaraj, 4.1.1.2), and their weights."""

from dataclasses import dataclass

import numpy as np

from shoal.vectors.parameters import TermParameters
from shoal.vectors.rows import compute_row_maxima, select_top_entries, sum_duplicates
from shoal.vectors.word_vectors import SplitForms
from shoal.vectors.words import Words


@dataclass(frozen=True)
class Terms:
    """Text i has the terms `starts[i]:starts[i + 1]`: distinct stems, in order of first occurrence."""

    starts: np.ndarray  # int64 [texts + 1]
    positions: np.ndarray  # int64 [terms]: the word index of the first occurrence
    forms: np.ndarray  # int32 [terms]: the form of that occurrence
    features: np.ndarray  # int32 [terms]
    coefficients: np.ndarray  # float32 [terms]: the multiplier of the term's word vector
    weights: np.ndarray  # float32 [terms]: the coefficient times that vector's norm


def extract_key_terms(
    words: Words,
    split: SplitForms,
    parameters: TermParameters,
    stem_weights: np.ndarray | None = None,
    threshold: float = 0,
) -> Terms:
    """Return the key terms of each text, selected by augmented tf-idf.

    The idf of a word is here its stem weight times the norm of its vector, which measures its
    informativeness.

    Args:
        words: The content words of the batch.
        split: The word pieces of their forms.
        parameters: The frequency smoothing and the maximum number of terms.
        stem_weights: float32 [STEM_FEATURE_COUNT] from the corpus statistics, or None for weights of 1.
        threshold: The minimum tf-idf of a key term, as a fraction of the text's highest.
    """
    starts, positions, counts = sum_duplicates(
        words.starts, words.features, np.ones(len(words.features), np.float32)
    )
    forms, features = words.forms.take(positions), words.features.take(positions)
    term_weights = (
        np.ones(len(positions), np.float32) if stem_weights is None else stem_weights.take(features)
    )
    idf = term_weights * split.norms.take(forms)
    smoothing = parameters.frequency_smoothing
    max_counts = np.repeat(compute_row_maxima(starts, counts), np.diff(starts))
    augmented_frequencies = smoothing + (1 - smoothing) * counts / max_counts
    starts, kept_terms = select_top_entries(
        starts, augmented_frequencies * idf, float(threshold), parameters.max_terms
    )
    log_frequencies = 1 + np.log(counts.take(kept_terms))
    return Terms(
        starts,
        positions.take(kept_terms),
        forms.take(kept_terms),
        features.take(kept_terms),
        log_frequencies * term_weights.take(kept_terms),
        log_frequencies * idf.take(kept_terms),
    )
