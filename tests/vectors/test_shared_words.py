import numpy as np
import pytest

from shoal.clusters.labelling.labels import label_clusters
from shoal.clusters.parameters import LabellingParameters
from shoal.clusters.scoring.vector_sums import compute_similarities
from shoal.settings.text import TextSettings
from shoal.vectors.ngrams import add_ngram_channel
from shoal.vectors.rows import compute_squared_norms
from shoal.vectors.space import FeatureSpace
from tests.clusters.fixtures import WORDS, make_documents

TEXTS = [document.text for document in make_documents(*WORDS)]
PREFIX = "online enquiry form submission"


def compute_cosine(space, first, second):
    return compute_similarities(space.vectorise_texts([first, second]))[0, 1]


def compute_ngram_similarities(texts, settings):
    space = FeatureSpace.fit(texts, settings)
    vectors = add_ngram_channel(
        space.vectorise_texts(texts), space.extract_words(texts), space.parameters.ngrams
    )
    squared_norms = compute_squared_norms(vectors.starts, vectors.weights) + (vectors.dense**2).sum(axis=1)
    np.testing.assert_allclose(squared_norms, 1, atol=1e-5)
    return compute_similarities(vectors)


def test_fit_discounts_a_word_that_every_text_contains():
    space = FeatureSpace.fit([f"{text} ticket" for text in TEXTS], TextSettings())
    assert compute_cosine(space, "flour ticket", "flour") > 0.99
    assert compute_cosine(space, "ticket", "ticket") == pytest.approx(1, abs=1e-5)


def test_label_clusters_omits_words_that_every_text_contains():
    texts = [f"{text} kindly escalate" for text in TEXTS[:40]]
    space = FeatureSpace.fit(texts, TextSettings())
    groups = [texts[start :: len(WORDS)] for start in range(len(WORDS))]
    assert "escalate" not in " ".join(label_clusters(space, groups, set(), LabellingParameters()))


def test_fit_learns_a_prefix_of_some_texts_and_keeps_it_if_a_text_has_nothing_else():
    texts = [text if row % 3 else f"{PREFIX} {text}" for row, text in enumerate(TEXTS)]
    space = FeatureSpace.from_bytes(FeatureSpace.fit(texts, TextSettings()).to_bytes())
    assert compute_cosine(space, f"{PREFIX} {TEXTS[1]}", TEXTS[1]) == pytest.approx(1, abs=1e-5)
    assert space.vectorise_texts([PREFIX, "the"]).empty_mask.tolist() == [False, True]


def test_fit_keeps_a_phrase_of_one_subject():
    texts = [f"{PREFIX} {text}" if row % len(WORDS) == 0 else text for row, text in enumerate(TEXTS)]
    assert not FeatureSpace.fit(texts, TextSettings()).statistics.shingles


def test_fit_does_not_depend_on_the_order_of_the_texts():
    assert (
        FeatureSpace.fit(TEXTS, TextSettings()).to_bytes()
        == FeatureSpace.fit(TEXTS[::-1], TextSettings()).to_bytes()
    )


def test_add_ngram_channel_distinguishes_phrasing():
    texts = ["where is my card", "where is my loan", "loan for the", *TEXTS]
    similarities = compute_ngram_similarities(texts, TextSettings())
    assert similarities[0, 1] > similarities[0, 2] + 0.2


def test_add_ngram_channel_ignores_the_stop_words_of_the_user():
    similarities = compute_ngram_similarities(
        ["acme oven", "oven", "acme keel", *TEXTS], TextSettings(stop_word=("acme",))
    )
    assert similarities[0, 1] == pytest.approx(1, abs=1e-5)
