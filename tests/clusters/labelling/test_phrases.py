from collections import defaultdict

import numpy as np

from shoal.clusters.labelling.phrases import NO_PATTERN, mine_patterns


def mine_ngrams(documents, min_support):
    """Return the patterns and their n-grams. A document is a list of sentences, each a list of word ids."""
    sentences = [(row, sentence) for row, document in enumerate(documents) for sentence in document]
    columns = [
        (word, sentence_index, row)
        for sentence_index, (row, sentence) in enumerate(sentences)
        for word in sentence
    ]
    words, sentence_indices, rows = np.array(columns, np.int64).reshape(-1, 3).T
    patterns = mine_patterns(words, sentence_indices, rows, min_support, max_length=3)
    spans = zip(patterns.first_positions, patterns.lengths, strict=True)
    return patterns, [tuple(words[start : start + length]) for start, length in spans]


def index_all_ngrams(documents):
    rows_by_ngram = defaultdict(list)
    for row, document in enumerate(documents):
        for sentence in document:
            for length in (1, 2, 3):
                for start in range(len(sentence) - length + 1):
                    rows_by_ngram[tuple(sentence[start : start + length])].append(row)
    return rows_by_ngram


def test_mine_patterns_preserves_word_order_and_sentence_boundaries():
    allen, studying, physics, many, students = range(5)
    document = [[allen, studying, physics], [many, students, studying, physics]]

    _, ngrams = mine_ngrams([document, document], min_support=2)

    assert {(allen, studying, physics), (students, studying, physics), (studying, physics)} <= set(ngrams)
    assert (physics, many) not in ngrams
    assert (physics, studying) not in ngrams


def test_mine_patterns_counts_support_in_documents_not_occurrences():
    patterns, ngrams = mine_ngrams([[[7, 7, 7, 7, 8]], [[8]]], min_support=2)

    assert (ngrams, patterns.support.tolist()) == ([(8,)], [2])


def test_get_subpatterns_returns_contained_ngram_or_no_pattern():
    patterns, ngrams = mine_ngrams([[[1, 2, 3]]], min_support=1)
    trigram = ngrams.index((1, 2, 3))

    assert ngrams[patterns.get_subpatterns(2, 1)[trigram]] == (2, 3)
    assert ngrams[patterns.get_subpatterns(1, 2)[trigram]] == (3,)
    assert patterns.get_subpatterns(2, 2)[trigram] == NO_PATTERN


def test_mine_patterns_matches_exhaustive_ngram_count():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        documents = [
            [rng.integers(0, 4, rng.integers(0, 7)).tolist() for _ in range(rng.integers(0, 3))]
            for _ in range(rng.integers(0, 12))
        ]
        min_support = rng.integers(1, 4)

        patterns, ngrams = mine_ngrams(documents, min_support)

        actual = zip(ngrams, patterns.support, np.diff(patterns.starts), strict=True)
        assert sorted(actual) == sorted(
            (ngram, len(set(rows)), len(rows))
            for ngram, rows in index_all_ngrams(documents).items()
            if len(set(rows)) >= min_support
        )
