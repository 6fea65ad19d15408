from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.errors import ShoalError
from shoal.settings.text import TextSettings
from shoal.vectors import statistics
from shoal.vectors.concepts import FIRST_CONCEPT_FEATURE
from shoal.vectors.matrix import Vectors
from shoal.vectors.parameters import ConceptParameters, CorpusParameters, TermParameters
from shoal.vectors.rows import select_top_entries
from shoal.vectors.space import FeatureSpace
from tests.vectors.fixtures import (
    TEXTS,
    assert_vectors_equal,
    compute_cosines,
    compute_neighbour_accuracy,
    extract_content_words,
)

property_settings = settings(deadline=None, derandomize=True, max_examples=100)
EDGE_CASE_TEXTS = ["", "the of and", "東京", "zxqvjk", "https://example.com 1234567", " ".join(TEXTS)]


@pytest.fixture(scope="module")
def space():
    return FeatureSpace.fit(iter(TEXTS), TextSettings())


def test_nearest_neighbours_share_label_in_fitted_and_cold_start_spaces(space):
    assert compute_neighbour_accuracy(space.vectorise_texts(TEXTS)) > 0.85
    assert compute_neighbour_accuracy(FeatureSpace.fit([], TextSettings()).vectorise_texts(TEXTS)) > 0.8


@pytest.mark.parametrize(
    "options",
    [{}, {"enrich": "none"}, {"embedding_weight": 0}, {"stem_weight": 0}, {"key_term_threshold": 1}],
)
@pytest.mark.parametrize("corpus", [[], [""], ["one text"], TEXTS[:40]], ids=len)
def test_vectorise_texts_returns_unit_norm_unless_text_has_no_content_word(options, corpus):
    vectors = FeatureSpace.fit(corpus, TextSettings(**options)).vectorise_texts(
        [*EDGE_CASE_TEXTS, *TEXTS[:5]]
    )
    assert np.flatnonzero(vectors.empty_mask).tolist() == [0, 1, 4]
    np.testing.assert_allclose(compute_cosines(vectors).diagonal(), ~vectors.empty_mask, atol=1e-5)
    for row in np.split(vectors.features, vectors.starts[1:-1]):
        assert len(set(row)) == len(row) <= TermParameters().max_terms + ConceptParameters().max_concepts


@property_settings
@given(st.lists(st.sampled_from([*TEXTS, *EDGE_CASE_TEXTS]) | st.text(max_size=40), min_size=1, max_size=6))
def test_vectorise_texts_is_independent_of_batch(space, texts):
    assert_vectors_equal(
        space.vectorise_texts(texts), Vectors.from_batches([space.vectorise_texts([text]) for text in texts])
    )


def test_vectorise_texts_returns_no_rows_for_empty_batch(space):
    assert space.vectorise_texts([]).dense.shape == (0, space.dimensions)


def test_vectorise_texts_returns_same_vectors_in_concurrent_threads(space):
    texts = [f"{text} blorp{'ing' * (number % 7)}" for number, text in enumerate(TEXTS)]
    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(space.vectorise_texts, [texts] * 16):
            assert_vectors_equal(vectors, space.vectorise_texts(texts))


def test_from_bytes_restores_settings_and_vectors():
    space = FeatureSpace.fit(
        TEXTS, TextSettings(enrich="first-sense", stop_word=("bin",), strip_pattern=("Road",))
    )
    restored = FeatureSpace.from_bytes(space.to_bytes())
    assert restored.settings == space.settings
    assert_vectors_equal(restored.vectorise_texts(TEXTS), space.vectorise_texts(TEXTS))


def test_from_bytes_rejects_newer_format():
    with pytest.raises(ShoalError, match=r"format 99.*upgrade Shoal"):
        FeatureSpace.from_bytes(msgspec.msgpack.encode({"format": 99}))


def test_shared_out_of_vocabulary_word_increases_cosine(space):
    cosines = compute_cosines(
        space.vectorise_texts(["zorblax outage", "zorblax is down again", "quuxtron is down again"])
    )
    assert cosines[0, 1] > cosines[0, 2] + 0.3


def test_shared_hypernym_gives_positive_cosine_without_shared_words():
    def compute_similarity(enrich):
        space = FeatureSpace.fit([], TextSettings(enrich=enrich, embedding_weight=0))
        return compute_cosines(space.vectorise_texts(["violin", "cello"]))[0, 1]

    assert compute_similarity("lesk") > 0.01
    assert compute_similarity("none") == 0


def test_feature_names_include_word_and_specific_concepts_only(space):
    names = space.get_feature_names("Automobiles")
    assert [name for feature, name in names.items() if feature < FIRST_CONCEPT_FEATURE] == ["automobiles"]
    assert {"car.n.01", "motor_vehicle.n.01"} <= set(names.values())
    assert "container.n.01" not in names.values()


def test_key_term_threshold_drops_low_weight_terms():
    text = "Volcano, volcano, volcano: people got a thing"
    assert "thing" in FeatureSpace.fit([], TextSettings()).get_feature_names(text).values()
    strict = FeatureSpace.fit([], TextSettings(enrich="none", key_term_threshold=0.6))
    assert list(strict.get_feature_names(text).values()) == ["volcano"]


@pytest.mark.parametrize(
    "texts",
    [
        ["信用卡付款被拒绝了", "我的信用卡无法付款", "明天北京天气下雨", "北京今天的天气很好"],
        ["บัตรเครดิตถูกปฏิเสธ", "ใช้บัตรเครดิตไม่ได้", "พรุ่งนี้ฝนตกหนัก", "วันนี้ฝนตกหนักมาก"],
        [
            "Платёж картой отклонён",
            "платёж картой не прошёл",
            "Завтра сильный дождь",
            "сильный ДОЖДЬ сегодня",
        ],
    ],
)
def test_nearest_neighbours_share_label_in_non_latin_scripts(texts):
    assert (
        compute_neighbour_accuracy(
            FeatureSpace.fit(texts, TextSettings()).vectorise_texts(texts), np.array([0, 0, 1, 1])
        )
        == 1
    )


def test_extract_words_drops_custom_stop_words_and_strip_pattern_matches():
    space = FeatureSpace.fit(
        [], TextSettings(stop_word=("Ticket", "Acme Corp"), strip_pattern=(r"^Agent:.*$",))
    )
    assert (
        extract_content_words(space, "Tickets about ACME printers\nAgent: Bob Stone\njammed")
        == "printers jammed"
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strip_pattern": ("(",)}, r"--strip-pattern '\(' is not a regular expression"),
        ({"stem_weight": 0, "embedding_weight": 0, "enrich": "none"}, "Every channel has weight 0"),
        ({"enrich": "all"}, "--enrich must be lesk, first-sense or none"),
    ],
)
def test_text_settings_reject_invalid_values_with_the_cause(options, message):
    with pytest.raises(ShoalError, match=message):
        TextSettings(**options)


def test_draw_sample_is_uniform_and_drops_duplicates():
    parameters = CorpusParameters(max_texts=1000)
    sample = statistics.draw_sample(map(str, range(20_000)), parameters)
    assert 700 < len(sample) <= 1000
    assert np.mean([int(text) for text in sample]) == pytest.approx(10_000, rel=0.08)
    assert statistics.draw_sample(["same"] * 5000, parameters) == ["same"]


@property_settings
@given(st.lists(st.integers(0, 20), max_size=30), st.sampled_from([0.0, 0.5]), st.integers(1, 10))
def test_select_top_entries_matches_sorting_reference(weights, min_ratio, max_count):
    eligible = [
        index for index, weight in enumerate(weights) if weight > 0 and weight >= min_ratio * max(weights)
    ]
    expected = sorted(sorted(eligible, key=lambda index: -weights[index])[:max_count])
    _, kept_entries = select_top_entries(
        np.array([0, len(weights)]), np.array(weights, np.float32), min_ratio, max_count
    )
    assert kept_entries.tolist() == expected
