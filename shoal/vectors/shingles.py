"""Shingles: hashed runs of consecutive content words, which identify a template wherever it is in a text."""

import numpy as np

from shoal.text.keys import KeyTable
from shoal.vectors.matrix import compute_row_indices
from shoal.vectors.words import Words

# Content words in one shingle. Stored keys depend on it.
SHINGLE_LENGTH = 3
_BITS_PER_STEM = np.uint64(21)


def extract_shingles(words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint64 key and the first word index of each shingle of `words`. None spans two sentences."""
    positions = np.flatnonzero(words.sentences[SHINGLE_LENGTH - 1 :] == words.sentences[: 1 - SHINGLE_LENGTH])
    keys = np.zeros(len(positions), np.uint64)
    for offset in range(SHINGLE_LENGTH):
        keys = keys << _BITS_PER_STEM | words.features[positions + offset].astype(np.uint64)
    return keys, positions


def get_shingle_stems(keys: np.ndarray) -> np.ndarray:
    """Return uint64 [keys, SHINGLE_LENGTH]: the stem features of the shingles `keys`, last word first."""
    shifts = _BITS_PER_STEM * np.arange(SHINGLE_LENGTH, dtype=np.uint64)
    return keys[:, None] >> shifts & (np.uint64(1) << _BITS_PER_STEM) - np.uint64(1)


def list_text_shingles(words: Words) -> tuple[np.ndarray, np.ndarray]:
    """Return the keys and text indices of the distinct (shingle, text) pairs of `words`, ordered by key."""
    keys, positions = extract_shingles(words)
    order = np.argsort(keys, kind="stable")
    keys, text_indices = keys[order], compute_row_indices(words.starts)[positions[order]]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = (keys[1:] != keys[:-1]) | (text_indices[1:] != text_indices[:-1])
    return keys[is_first], text_indices[is_first]


def mask_shingle_words(words: Words, shingles: KeyTable) -> np.ndarray:
    """Return bool [words]: whether each of `words` is part of one of `shingles`."""
    keys, positions = extract_shingles(words)
    mask = np.zeros(len(words.features), bool)
    mask[positions[shingles.find_indices(keys) >= 0, None] + np.arange(SHINGLE_LENGTH)] = True
    return mask


def remove_shingles(words: Words, shingles: KeyTable) -> Words:
    """Return `words` without those in `shingles`. A text that has no other word is unchanged."""
    is_kept = ~mask_shingle_words(words, shingles)
    text_indices = compute_row_indices(words.starts)
    kept_counts = np.bincount(text_indices[is_kept], minlength=len(words.starts) - 1)
    return words.filter_words(is_kept | (kept_counts[text_indices] == 0))
