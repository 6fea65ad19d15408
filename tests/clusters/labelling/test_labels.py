import pytest

from shoal.clusters.labelling.labels import label_clusters
from shoal.clusters.parameters import LabellingParameters
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace

OIL_TEXTS = [
    "Crude oil prices rose on Monday, OPEC said.",
    "Traders expect crude oil prices to fall.",
    "The minister said crude oil prices would hold.",
    "Airlines suffer from high crude oil prices.",
    "A lower crude oil price helps refiners.",
]
BANK_TEXTS = [
    "The Bank of England met today.",
    "Sterling slid as the Bank of England waited.",
    "Critics rounded on the Bank of England.",
]


@pytest.fixture(scope="module")
def space():
    return FeatureSpace.fit([], TextSettings())


def test_label_clusters_returns_shared_phrase_in_most_frequent_form(space):
    assert label_clusters(space, [OIL_TEXTS], set(), LabellingParameters()) == ["crude oil prices"]


def test_label_clusters_keeps_stop_words_inside_phrase(space):
    assert label_clusters(space, [BANK_TEXTS], set(), LabellingParameters()) == ["bank of england"]


def test_label_clusters_does_not_join_words_across_sentences(space):
    texts = [
        f"{subject} sold wheat. Copper {verb}."
        for subject, verb in [("I", "fell"), ("We", "rose"), ("He", "held")]
    ]

    assert "wheat copper" not in label_clusters(space, [texts], set(), LabellingParameters())[0]


@pytest.mark.parametrize("count", [0, 1, 2])
def test_label_clusters_discloses_no_words_below_min_support(space, count):
    assert label_clusters(
        space, [["Dorothea Quillfeather has herpes"] * count], set(), LabellingParameters()
    ) == ["unnamed topic 1"]


def test_label_clusters_omits_word_repeated_in_only_one_document(space):
    texts = ["Quillfeather refund. " * 30, "Where is my refund?", "A refund is overdue."]

    assert label_clusters(space, [texts], set(), LabellingParameters()) == ["refund"]


def test_label_clusters_omits_varying_text_between_phrase_words(space):
    texts = ["invoice 4417 overdue", "invoice 9052 overdue", "invoice bob@example.com overdue"]

    assert set(label_clusters(space, [texts], set(), LabellingParameters())[0].split(", ")) == {
        "invoice",
        "overdue",
    }


def test_label_clusters_returns_unnamed_label_without_shared_phrase(space):
    assert label_clusters(space, [["apples", "trains", "", "the of"]], set(), LabellingParameters()) == [
        "unnamed topic 1"
    ]


def test_label_clusters_appends_phrase_when_label_already_exists(space):
    texts = [f"{text} Venezuela." for text in OIL_TEXTS[:3]] + OIL_TEXTS[3:]

    assert label_clusters(space, [texts], {"crude oil prices"}, LabellingParameters()) == [
        "crude oil prices, venezuela"
    ]


def test_label_clusters_returns_unique_labels_for_identical_texts(space):
    existing_labels = {"bank of england (2)", "unnamed topic 3"}

    labels = label_clusters(
        space, [BANK_TEXTS, [], BANK_TEXTS, ["lone"], BANK_TEXTS], existing_labels, LabellingParameters()
    )

    assert labels[::2] == ["bank of england", "bank of england (3)", "bank of england (4)"]
    assert len(set(labels) | existing_labels) == len(labels) + len(existing_labels)


def test_label_clusters_counts_support_separately_for_each_cluster(space):
    labels = label_clusters(
        space, [["zinc", "zinc", "tea"], ["zinc", "zinc", "rice"]], set(), LabellingParameters()
    )

    assert labels == ["unnamed topic 1", "unnamed topic 2"]
