"""A further channel for comparing the texts of one corpus: tf-idf of all words and word pairs.

It includes function words, so it reflects how a text is phrased. Its features are numbered per corpus, so it
serves grouping only and is never stored.
"""

import numpy as np

from shoal.text.stop_words import STOP_WORD, get_word_roles
from shoal.vectors.matrix import FEATURE_COUNT, Vectors, compute_row_indices, compute_row_starts
from shoal.vectors.parameters import NgramParameters
from shoal.vectors.rows import SparseRows, compute_squared_norms, concatenate_channels, sum_duplicates
from shoal.vectors.words import Words

_PAIR_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def add_ngram_channel(vectors: Vectors, words: Words, parameters: NgramParameters) -> Vectors:
    """Return the non-empty `vectors` extended by the n-grams of their `words`, with unit norms.

    `parameters` has the channel weights and the limits.
    """
    ngrams = _weight_ngrams(*_extract_ngrams(words, parameters.max_tokens), len(vectors), parameters)
    terms = SparseRows(vectors.starts, vectors.features, vectors.weights)
    term_squared_norms = compute_squared_norms(terms.starts, terms.weights)
    ngram_squared_norms = compute_squared_norms(ngrams.starts, ngrams.weights)
    # Relative to the terms, so that a space with no weight on stems gets none on n-grams.
    ngram_gains = parameters.weight * term_squared_norms / np.maximum(ngram_squared_norms, 1e-30)
    totals = (
        term_squared_norms
        + ngram_gains * ngram_squared_norms
        + parameters.dense_gain * np.vecdot(vectors.dense, vectors.dense)
    )
    scales = np.sqrt(np.stack([1 / totals, ngram_gains / totals]), dtype=np.float32)
    dense = vectors.dense * np.sqrt(parameters.dense_gain / totals, dtype=np.float32)[:, None]
    return Vectors(*concatenate_channels([terms, ngrams], scales), dense)


def _extract_ngrams(words: Words, max_tokens: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint64 key and the text index of each unigram and bigram, ordered by text."""
    parsed = words.parsed
    tokens = parsed.tokens
    is_function_word = get_word_roles(tokens.keys) & STOP_WORD != 0
    is_selected = np.repeat(words.sentence_mask, np.diff(parsed.sentences.bounds))
    is_used = is_selected & is_function_word[tokens.forms]
    is_used[words.token_indices] = True
    text_indices = compute_row_indices(tokens.starts)[is_used]
    form_keys = np.where(is_function_word, tokens.keys, parsed.form_features.astype(np.uint64))
    keys = form_keys[tokens.forms[is_used]]
    is_leading = np.arange(len(keys)) - np.searchsorted(text_indices, text_indices) < max_tokens
    keys, text_indices = keys[is_leading], text_indices[is_leading]
    pairs = np.flatnonzero(text_indices[1:] == text_indices[:-1])
    keys = np.append(keys, (keys[pairs] + np.uint64(1)) * _PAIR_MULTIPLIER ^ keys[pairs + 1])
    text_indices = np.append(text_indices, text_indices[pairs])
    order = np.argsort(text_indices, kind="stable")
    return keys[order], text_indices[order]


def _weight_ngrams(
    keys: np.ndarray, text_indices: np.ndarray, text_count: int, parameters: NgramParameters
) -> SparseRows:
    """Return the tf-idf rows of the n-grams that are in at least two texts and are not ubiquitous."""
    features = np.unique(keys, return_inverse=True)[1].astype(np.int32)
    starts = compute_row_starts(np.bincount(text_indices, minlength=text_count))
    _, entries, counts = sum_duplicates(starts, features, np.ones(len(features), np.float32))
    features, text_indices = features[entries], text_indices[entries]
    frequencies = np.bincount(features)[features]
    is_kept = (frequencies > 1) & (frequencies <= parameters.max_text_fraction * text_count)
    weights = (1 + np.log(counts[is_kept])) * (1 + np.log(text_count / frequencies[is_kept]))
    return SparseRows(
        compute_row_starts(np.bincount(text_indices[is_kept], minlength=text_count)),
        features[is_kept] + np.int32(FEATURE_COUNT),
        weights.astype(np.float32),
    )
