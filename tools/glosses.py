"""Builds the extended glosses for Lesk: the weighted stems that indicate a synset."""

from typing import Any

import numpy as np
from scipy import sparse

from shoal.lexicon.lesk import GLOSS_TERM_COUNT, UNITS_PER_NAT
from tools.sources import LexiconSources, Occurrence, extract_content_stems

MAX_GLOSS_TERMS = 64  # per synset: a longer gloss finds more overlaps, but takes longer to compare
# Weights of a word in a related synset's gloss and near a tagged occurrence. The synset's own gloss has 1.
_RELATED_GLOSS_WEIGHT = 0.5
_CONTEXT_WEIGHT = 0.3
_CONTEXT_WINDOW = 8  # content words on either side of a tagged occurrence
# Smoothing: words of general English added to every gloss. More words lower the weights of short glosses.
_BACKGROUND_WORD_COUNT = 50
_RELATIONS = """
    hypernyms instance_hypernyms hyponyms part_meronyms part_holonyms member_meronyms member_holonyms
    substance_meronyms substance_holonyms attributes similar_tos also_sees verb_groups entailments causes
    topic_domains in_topic_domains
""".split()  # noqa: SIM905


def _find_related_synsets(synset: Any) -> set[str]:
    related = [other for relation in _RELATIONS for other in getattr(synset, relation)()]
    for lemma in synset.lemmas():
        related += [other.synset() for other in lemma.derivationally_related_forms() + lemma.pertainyms()]
    return {other.name() for other in related}


def _build_count_matrix(rows: Any, columns: Any, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.coo_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape).tocsr()


def count_gloss_terms(sources: LexiconSources, texts: list[list[Occurrence]]) -> tuple[sparse.csr_array, ...]:
    """Return three count matrices [synsets, gloss terms] for the synsets of `sources`.

    They count the terms in a synset's own gloss, in the glosses of related synsets, and in the context of its
    tagged occurrences in `texts`.
    """
    synset_count = len(sources.synsets)
    glosses = [
        " ; ".join([*synset.lemma_names(), synset.definition(), *synset.examples()])
        for synset in sources.synsets
    ]
    starts, stems = extract_content_stems(glosses)
    own_counts = _build_count_matrix(
        np.repeat(np.arange(synset_count), np.diff(starts)),
        stems % GLOSS_TERM_COUNT,
        (synset_count, GLOSS_TERM_COUNT),
    )
    pairs = [
        (row, sources.synset_ids[name])
        for row, synset in enumerate(sources.synsets)
        for name in _find_related_synsets(synset)
    ]
    related_counts = (
        _build_count_matrix(
            [row for row, _ in pairs], [other for _, other in pairs], (synset_count, synset_count)
        )
        @ own_counts.sign()
    )

    occurrences = [occurrence for text in texts for occurrence in text]
    starts, stems = extract_content_stems([occurrence.form for occurrence in occurrences])
    synsets = np.array([occurrence.synset for occurrence in occurrences])
    tagged_indices = np.flatnonzero(synsets >= 0)
    steps = np.arange(_CONTEXT_WINDOW)
    context_indices = np.hstack(
        [starts[tagged_indices, None] - 1 - steps, starts[tagged_indices + 1, None] + steps]
    )
    context_terms = stems.take(context_indices.ravel(), mode="clip") % GLOSS_TERM_COUNT
    return (
        own_counts,
        related_counts,
        _build_count_matrix(
            np.repeat(synsets[tagged_indices], 2 * _CONTEXT_WINDOW),
            context_terms,
            (synset_count, GLOSS_TERM_COUNT),
        ),
    )


def compute_gloss_weights(
    counts: tuple[sparse.csr_array, ...], synset_mask: np.ndarray
) -> dict[str, np.ndarray]:
    """Select and weight the gloss terms, and return them as arrays of the WordNet file.

    `counts` is the result of `count_gloss_terms`. Only synsets in the boolean `synset_mask` get terms. A
    term's weight is the log ratio of its probability given the synset to its overall probability.
    """
    own_counts, related_counts, context_counts = counts
    term_counts = (
        own_counts + _RELATED_GLOSS_WEIGHT * related_counts + _CONTEXT_WEIGHT * context_counts
    ).tocsr()
    term_counts.sort_indices()
    background_rates = term_counts.sum(axis=0) / term_counts.sum()
    lengths, terms, weights = np.zeros(len(synset_mask), np.uint8), [], []
    for synset in np.flatnonzero(synset_mask):
        row = slice(term_counts.indptr[synset], term_counts.indptr[synset + 1])
        stems, count = term_counts.indices[row], term_counts.data[row]
        smoothed_total = count.sum() + _BACKGROUND_WORD_COUNT
        weight = np.log((count / background_rates[stems] + _BACKGROUND_WORD_COUNT) / smoothed_total).clip(0)
        top_indices = np.argsort(-count * weight, kind="stable")[:MAX_GLOSS_TERMS]
        lengths[synset] = len(top_indices)
        terms.append(stems[top_indices])
        weights.append(weight[top_indices])
    return {
        "clue_counts": lengths,
        "clues": np.concatenate(terms).astype(np.uint16),
        "clue_weights": np.rint(np.concatenate(weights) * UNITS_PER_NAT).clip(0, 255).astype(np.uint8),
    }
