"""Enrichment before mining: synonyms are replaced by one common word, so that their support is summed."""

import numpy as np

from shoal.bootstrap.parameters import CfowpParameters
from shoal.lexicon.wordnet import load_wordnet
from shoal.query.cluster_metrics import argmax_by_group
from shoal.vectors.matrix import FEATURE_COUNT


def map_to_common_words(
    stems: np.ndarray, synsets: np.ndarray, min_occurrences: int, parameters: CfowpParameters
) -> np.ndarray:
    """Return int [words]: for each word of a corpus, an id that it shares with its synonyms.

    Each stem maps to its most frequent sense, because dividing its occurrences by sense would lower support.

    Args:
        stems: int [words], each word's feature index.
        synsets: int [words], each word's WordNet sense, or -1. A stem with no sense keeps its feature index.
        min_occurrences: A rarer sense is replaced by its nearest hypernym that reaches this count.
        parameters: The limits on generalising to hypernyms.
    """
    lexicon = load_wordnet()
    synset_count = len(lexicon.parents)
    has_sense = synsets >= 0
    pairs, pair_counts = np.unique(
        stems[has_sense].astype(np.int64) * synset_count + synsets[has_sense], return_counts=True
    )
    mapped_stems, senses = np.divmod(pairs[argmax_by_group(pairs // synset_count, pair_counts)], synset_count)
    stem_counts = np.bincount(stems)[mapped_stems]

    is_resolved = np.zeros(len(senses), bool)
    candidates = senses
    for _ in range(parameters.hypernym_levels + 1):
        is_frequent = np.bincount(candidates, stem_counts)[candidates] >= min_occurrences
        senses = np.where(is_frequent & ~is_resolved, candidates, senses)
        is_resolved |= is_frequent
        parents = lexicon.parents[candidates]
        is_specific = lexicon.information[parents] >= parameters.min_hypernym_information
        use_parent = ~is_resolved & (parents >= 0) & is_specific
        candidates = np.where(use_parent, parents, candidates)

    replacements = np.arange(FEATURE_COUNT)
    replacements[mapped_stems] = FEATURE_COUNT + senses
    return replacements[stems]
