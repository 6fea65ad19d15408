"""Unsupervised tests of whether a stem, a phrase, a sentence or a quotation indicates the subject of a text.

It does if the texts that contain it are also similar in their remaining words. "Crude" passes that test;
"yesterday" and a legal footer do not.
"""

import numpy as np

from shoal.jit import kernel
from shoal.text.keys import KeyTable
from shoal.text.sentences import BODY, BOILERPLATE, QUOTE
from shoal.vectors.dense import compute_mean_direction, normalise_rows, recentre_rows
from shoal.vectors.matrix import compute_row_indices, compute_row_starts
from shoal.vectors.parameters import CleaningParameters, TermParameters
from shoal.vectors.shingles import list_text_shingles, mask_shingle_words
from shoal.vectors.terms import extract_key_terms
from shoal.vectors.word_vectors import SplitForms, load_word_vectors
from shoal.vectors.words import ParsedTexts, Words


def compute_topicality(
    words: Words, split: SplitForms, parameters: TermParameters
) -> tuple[np.ndarray, np.ndarray]:
    """Return the int32 stem features that are key terms of at least two texts, and their float32 topicality.

    Topicality is the mean cosine between the texts that contain the stem, with the stem itself left out,
    relative to the mean over all stems. It is smoothed towards 1 by the prior count in `parameters`. `words`
    are the corpus's content words, and `split` has the word pieces of their forms.
    """
    terms = extract_key_terms(words, split, parameters)
    word_vectors = load_word_vectors()
    text_vectors = word_vectors.embed_rows(split, terms.starts, terms.forms, terms.coefficients)
    stems, starts, entries = _group_by_key(terms.features, 2)
    if not len(stems):
        return stems, np.zeros(0, np.float32)
    forms, form_indices = np.unique(terms.forms[entries], return_inverse=True)
    form_vectors = word_vectors.embed_rows(
        split, np.arange(len(forms) + 1), forms, np.ones(len(forms), np.float32)
    )
    text_indices = compute_row_indices(terms.starts)[entries]
    cosines, counts = _compute_mean_cosines(
        starts,
        text_indices,
        text_vectors,
        compute_mean_direction(text_vectors),
        form_indices,
        terms.coefficients[entries],
        form_vectors,
    )
    evidence = (counts - 1).clip(0)
    mean_cosine = max(np.average(cosines, weights=counts + 1e-9), 1e-3)
    prior_count = parameters.topicality_prior_count
    scores = (evidence * cosines.clip(0) / mean_cosine + prior_count) / (evidence + prior_count)
    return stems, scores.astype(np.float32)


def find_boilerplate(parsed: ParsedTexts, split: SplitForms, parameters: CleaningParameters) -> np.ndarray:
    """Return the uint64 keys of the sentences that many otherwise unrelated texts of `parsed` repeat.

    Real messages also recur, so the minimum repeat count rises in each round: a frequent sentence is then
    tested against the rarer repeated ones. `split` has the word pieces of the forms, and `parameters` the
    thresholds.
    """
    keys = parsed.sentence_keys
    text_indices = compute_row_indices(parsed.sentences.starts)
    sections = parsed.sentences.sections
    eligible = np.flatnonzero((parsed.sentence_sizes > 0) & (sections != BOILERPLATE))
    first_occurrences = eligible[
        np.unique(keys[eligible] + text_indices[eligible].astype(np.uint64), True)[1]
    ]
    boilerplate = np.zeros(0, np.uint64)
    min_count = max(parameters.min_repeat_count, round(parameters.min_repeat_fraction * len(parsed.texts)))
    while True:
        candidates, starts, entries = _group_by_key(keys[first_occurrences], min_count)
        if np.isin(candidates, boilerplate).all():
            return boilerplate
        remaining_words = parsed.select_words(
            (sections == BODY) & ~np.isin(keys, np.union1d(candidates, boilerplate))
        )
        is_unrelated = _are_groups_unrelated(
            remaining_words, split, starts, text_indices[first_occurrences[entries]], parameters
        )
        boilerplate = np.union1d(boilerplate, candidates[is_unrelated])
        min_count *= parameters.repeat_growth_factor


def find_boilerplate_shingles(words: Words, split: SplitForms, parameters: CleaningParameters) -> np.ndarray:
    """Return the uint64 keys of the shingles that many otherwise unrelated texts of `words` contain.

    These are the parts of a template that are not whole sentences, such as a prefix. `split` has the word
    pieces of the forms, and `parameters` the thresholds.
    """
    keys, text_indices = list_text_shingles(words)
    text_count = np.count_nonzero(np.diff(words.starts))
    min_count = max(parameters.min_shingle_count, round(parameters.min_shingle_fraction * text_count))
    candidates, starts, entries = _group_by_key(keys, min_count)
    if not len(candidates):
        return candidates
    remaining_words = words.filter_words(~mask_shingle_words(words, KeyTable(candidates)))
    return candidates[
        _are_groups_unrelated(remaining_words, split, starts, text_indices[entries], parameters)
    ]


def _are_groups_unrelated(
    remaining_words: Words,
    split: SplitForms,
    starts: np.ndarray,
    text_indices: np.ndarray,
    parameters: CleaningParameters,
) -> np.ndarray:
    """Return bool [groups]: whether a group's `remaining_words` are dissimilar, and enough in most texts.

    Group i has the texts `text_indices[starts[i]:starts[i + 1]]`.
    """
    text_vectors = _embed_words(remaining_words, split)
    no_exclusions = (
        np.zeros(len(text_indices), np.int64),
        np.zeros(len(text_indices), np.float32),
        text_vectors,
    )
    cosines, _ = _compute_mean_cosines(
        starts, text_indices, text_vectors, compute_mean_direction(text_vectors), *no_exclusions
    )
    message_counts = np.add.reduceat(
        np.diff(remaining_words.starts)[text_indices] >= parameters.min_remaining_words,
        starts[:-1],
        dtype=int,
    )
    return (cosines < parameters.unrelated_cosine) & (2 * message_counts > np.diff(starts))


def are_quotes_on_topic(
    parsed: ParsedTexts, split: SplitForms, sections: np.ndarray, parameters: CleaningParameters
) -> bool:
    """Return whether the replies in `parsed` have the same subject as their quotations, as in a forum.

    Args:
        parsed: The corpus sample.
        split: The word pieces of its forms.
        sections: uint8 [sentences]: `BODY`, `QUOTE` or `BOILERPLATE`.
        parameters: The minimum reply count and the cosine threshold.
    """
    body, quote = (_embed_words(parsed.select_words(sections == section), split) for section in (BODY, QUOTE))
    is_reply = body.any(axis=1) & quote.any(axis=1)
    if is_reply.sum() < parameters.min_reply_count:
        return False
    body, quote = (
        normalise_rows(rows[is_reply], compute_mean_direction(rows[is_reply])) for rows in (body, quote)
    )
    return bool(np.vecdot(body, quote).mean() > parameters.unrelated_cosine)


def _embed_words(words: Words, split: SplitForms) -> np.ndarray:
    return load_word_vectors().embed_rows(
        split, words.starts, words.forms, np.ones(len(words.forms), np.float32)
    )


def _group_by_key(keys: np.ndarray, min_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the `keys` that occur at least `min_count` times, and their indices as (starts, indices)."""
    order = np.argsort(keys)
    distinct_keys, counts = np.unique(keys[order], return_counts=True)
    is_frequent = counts >= min_count
    return (
        distinct_keys[is_frequent],
        compute_row_starts(counts[is_frequent]),
        order[np.repeat(is_frequent, counts)],
    )


@kernel
def _compute_mean_cosines(
    starts: np.ndarray,
    text_indices: np.ndarray,
    text_vectors: np.ndarray,
    centre: np.ndarray,
    form_indices: np.ndarray,
    coefficients: np.ndarray,
    form_vectors: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's mean pairwise cosine of centred contexts, and its number of non-zero contexts.

    Group g has the entries `starts[g]:starts[g + 1]`. The context of entry i is
    `text_vectors[text_indices[i]] - coefficients[i] * form_vectors[form_indices[i]]`.
    `text_vectors` is float32 [texts, dimensions], `form_vectors` float32 [forms, dimensions], and `centre`
    float32 [dimensions]. Both results have the shape [groups].
    """
    cosines, counts = np.zeros(len(starts) - 1, np.float32), np.zeros(len(starts) - 1, np.int64)
    context, context_sum = np.empty((1, len(centre)), np.float32), np.zeros(len(centre), np.float32)
    unit_norm = np.full(1, 1, np.float32)
    for group in range(len(counts)):
        count, squared_sum_norm = 0, 0.0
        for entry in range(starts[group], starts[group + 1]):
            squared_norm = np.float32(0)
            for dimension in range(len(centre)):
                context[0, dimension] = (
                    text_vectors[text_indices[entry], dimension]
                    - coefficients[entry] * form_vectors[form_indices[entry], dimension]
                )
                squared_norm += context[0, dimension] * context[0, dimension]
            if squared_norm > 1e-6:
                recentre_rows(context, centre, unit_norm)
                count += 1
                for dimension in range(len(centre)):
                    context_sum[dimension] += context[0, dimension]
        for dimension in range(len(centre)):
            squared_sum_norm += context_sum[dimension] * context_sum[dimension]
            context_sum[dimension] = 0
        cosines[group] = (squared_sum_norm - count) / (count * (count - 1)) if count > 1 else 0
        counts[group] = count
    return cosines, counts
