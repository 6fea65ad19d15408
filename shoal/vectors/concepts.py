"""The concept channel: the senses of a text's key terms, and their hypernyms up to five levels."""

import functools

import numpy as np

from shoal.jit import kernel
from shoal.lexicon.wordnet import load_wordnet
from shoal.text.stems import STEM_FEATURE_COUNT
from shoal.vectors.parameters import ConceptParameters
from shoal.vectors.rows import SparseRows, select_top_entries, sum_duplicates
from shoal.vectors.terms import Terms
from shoal.vectors.words import Words

FIRST_CONCEPT_FEATURE = STEM_FEATURE_COUNT  # a synset's feature is this plus its id


@functools.cache
def _compute_specificity(min_information: float, full_weight_information: float) -> np.ndarray:
    """Return float32 [synsets]: the information content, mapped linearly from the given range to 0..1."""
    information_range = full_weight_information - min_information
    return ((load_wordnet().information - min_information) / information_range).clip(0, 1)


def build_concept_channel(words: Words, terms: Terms, parameters: ConceptParameters) -> SparseRows:
    """Return the concept channel: for each text, the highest-weighted senses and hypernyms of its `terms`.

    `words` is the context for disambiguation, and `parameters` has the limits and weights.
    """
    starts, source_terms = select_top_entries(
        terms.starts, terms.weights, parameters.min_source_weight_ratio, parameters.max_source_terms
    )
    synsets, confidence = words.resolve_senses(starts, terms.positions.take(source_terms))
    weights = terms.weights.take(source_terms) * confidence
    specificity = _compute_specificity(parameters.min_information, parameters.full_weight_information)
    weighting = parameters.own_sense_weight, parameters.hypernym_decay, parameters.hypernym_levels
    all_concepts = SparseRows(
        *_expand_hypernyms(starts, synsets, weights, load_wordnet().parents, specificity, *weighting)
    )
    starts, first_entries, weights = sum_duplicates(*all_concepts)
    starts, kept_entries = select_top_entries(
        starts, weights, parameters.min_concept_weight_ratio, parameters.max_concepts
    )
    return SparseRows(
        starts, all_concepts.features.take(first_entries.take(kept_entries)), weights.take(kept_entries)
    )


@kernel
def _expand_hypernyms(
    term_starts: np.ndarray,
    synsets: np.ndarray,
    term_weights: np.ndarray,
    parents: np.ndarray,
    specificity: np.ndarray,
    own_sense_weight: float,
    decay: float,
    hypernym_levels: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (starts, features, weights) of each term's sense and hypernyms, with repeats.

    `term_starts` is [texts + 1], `synsets` and `term_weights` are [terms], and `parents` and `specificity`
    are [all synsets]. A chain ends at the first synset whose specificity is 0.
    """
    capacity = len(synsets) * (hypernym_levels + 1)
    count = 0
    starts = np.zeros(len(term_starts), np.int64)
    features, weights = np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    for text in range(len(starts) - 1):
        for term in range(term_starts[text], term_starts[text + 1]):
            synset, weight, level = synsets[term], term_weights[term], 0
            while synset >= 0 and level <= hypernym_levels and specificity[synset] > 0:
                features[count] = FIRST_CONCEPT_FEATURE + synset
                weights[count] = weight * specificity[synset] * (1 if level else own_sense_weight)
                synset = parents[synset]
                weight = weight * decay
                level += 1
                count += 1
        starts[text + 1] = count
    return starts, features[:count], weights[:count]
