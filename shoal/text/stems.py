"""Hashes Porter stems to sparse feature indices."""

import numpy as np
from Stemmer import Stemmer

from shoal.text.keys import hash_words

# A stem's feature index is its hash modulo this, so no vocabulary is shared and unseen words have features.
STEM_FEATURE_COUNT = 1 << 20


def compute_stem_features(words: list[str]) -> np.ndarray:
    """Return the feature index of the stem of each of `words`, as int32 [words]."""
    # A stemmer has state, so threads cannot share one. Its cache is off, because the words are distinct.
    keys = hash_words(Stemmer("porter", 0).stemWords(words))
    return ((keys ^ keys >> np.uint64(32)) % np.uint64(STEM_FEATURE_COUNT)).astype(np.int32)
