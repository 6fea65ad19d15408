import numpy as np
import pytest

from shoal.bootstrap.algorithms.cfowp.common_words import map_to_common_words
from shoal.bootstrap.algorithms.cfowp.dictionary import build_dictionary
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, CfowpParameters
from shoal.errors import ShoalError
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace


def extract_words(texts, enrich="first-sense"):
    return FeatureSpace.fit([], TextSettings(enrich=enrich)).extract_words(texts)


def group_synonyms(text, min_occurrences, enrich="first-sense"):
    """Return the words of `text`, grouped by the common word that replaces them."""
    words = extract_words([text], enrich)
    common_ids = map_to_common_words(words.features, words.synsets, min_occurrences, CfowpParameters())
    return sorted(
        sorted({words.form_strings[form] for form in words.forms[common_ids == common_id]})
        for common_id in set(common_ids)
    )


def test_map_to_common_words_merges_synonyms():
    assert group_synonyms("car automobile wheat zzyzx", min_occurrences=1) == [
        ["automobile", "car"],
        ["wheat"],
        ["zzyzx"],
    ]


def test_map_to_common_words_replaces_rare_words_with_frequent_hypernym():
    assert group_synonyms("limousine sedan hatchback violin", 3) == [
        ["hatchback", "limousine", "sedan"],
        ["violin"],
    ]


def test_map_to_common_words_keeps_frequent_words():
    assert group_synonyms("limousine sedan " * 3, min_occurrences=3) == [["limousine"], ["sedan"]]


def test_map_to_common_words_without_enrichment_keeps_synonyms_distinct():
    assert group_synonyms("car automobile", 1, enrich="none") == [["automobile"], ["car"]]


def test_build_dictionary_net_frequency_includes_subpattern_occurrences():
    texts = ["Crude oil. Oil. Oil.", "Crude oil.", "Crude oil.", "Oil."]

    dictionary = build_dictionary(
        extract_words(texts), CfowpSettings(max_support=1), DEFAULT_BOOTSTRAP_PARAMETERS
    )

    # "crude oil", then "oil". "crude" never occurs alone, so it is not closed.
    assert dictionary.frequencies.toarray().tolist() == [[1, 3], [1, 1], [1, 1], [0, 1]]
    assert dictionary.net_frequencies.toarray().tolist() == [[1 + 1 + 3, 3], [3, 1], [3, 1], [0, 1]]


@pytest.mark.parametrize(
    ("settings", "expected_supports"),
    [
        (CfowpSettings(), [3, 7]),
        (CfowpSettings(min_support=0.35), [7]),
        (CfowpSettings(max_support=1), [3, 7, 20]),
        (CfowpSettings(max_support=1, max_patterns=2), [7, 20]),
    ],
)
def test_build_dictionary_keeps_patterns_within_support_limits(settings, expected_supports):
    texts = [f"News. {word}." for word in ["zinc"] * 2 + ["wheat"] * 3 + ["tennis"] * 7 + [""] * 8]

    frequencies = build_dictionary(extract_words(texts), settings, DEFAULT_BOOTSTRAP_PARAMETERS).frequencies

    assert sorted(np.bincount(frequencies.indices)) == expected_supports


def test_cfowp_settings_reject_min_support_above_max_support():
    with pytest.raises(ShoalError, match=r"--min-support 0\.6 is above --max-support 0\.5"):
        CfowpSettings(min_support=0.6)
