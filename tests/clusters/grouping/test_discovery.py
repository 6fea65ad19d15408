import json
import random

import numpy as np
import pytest

from shoal.clusters.grouping.discovery import TopicLevels
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, LevelParameters, ModelParameters
from shoal.demo import INITIAL
from shoal.query.cluster_metrics import ContingencyTable
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.clusters.fixtures import WORDS, make_documents

ROWS = [json.loads(line) for line in INITIAL.read_text().splitlines()]
TEXTS, TOPICS = [row["text"] for row in ROWS], [row["topic"] for row in ROWS]


def discover_levels(texts, seed=0, parameters=DEFAULT_MODEL_PARAMETERS):
    space = FeatureSpace.fit(texts, TextSettings())
    return TopicLevels.from_documents(space, texts, space.vectorise_texts(texts), seed, parameters)


def group_texts(texts, **options):
    return discover_levels(texts, **options).compute_membership("auto").tolist()


def compute_bcubed(expected, actual):
    return ContingencyTable(expected, actual).compute_agreement().bcubed_f1


@pytest.mark.parametrize("seed", range(5))
def test_discover_finds_the_sample_topics_with_any_seed(seed):
    groups = group_texts(TEXTS, seed=seed)
    min_size = DEFAULT_MODEL_PARAMETERS.calibration.min_cluster_size
    assert np.count_nonzero(np.bincount(groups) >= min_size) == len(set(TOPICS))
    assert compute_bcubed(TOPICS, groups) > 0.93


@pytest.mark.parametrize("sizes", [(300, 60, 15, 15), (60, 40, 20, 12), (100, 100), (5, 5, 5), (3, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_discover_recovers_topics_of_any_sizes(sizes, seed):
    documents = [
        document
        for topic, size in zip(WORDS, sizes, strict=False)
        for document in make_documents(topic, count_per_topic=size)
    ]
    topics = [document.id.partition("-")[0] for document in documents]
    assert compute_bcubed(topics, group_texts([document.text for document in documents], seed=seed)) == 1


@pytest.mark.parametrize(
    "template",
    [
        "Customer portal feedback: {}",
        "{} (submitted through the council resident services portal)",
        "Steps to reproduce\nExpected behaviour\nActual behaviour\n{}\nBrowser version\nScreenshots attached",
    ],
)
@pytest.mark.parametrize("step", [1, 2], ids=["every text", "every other text"])
def test_discover_ignores_a_shared_template(template, step):
    texts = [text if row % step else template.format(text) for row, text in enumerate(TEXTS)]
    assert compute_bcubed(TOPICS, group_texts(texts)) > 0.9


def test_discover_counts_copies_once():
    copy = "Automatic reply: the mailbox is not monitored."
    expected = group_texts([*TEXTS, copy])
    assert group_texts([*TEXTS, *[copy] * 2000]) == expected + expected[-1:] * 1999


@pytest.mark.parametrize("seed", range(3))
def test_discover_returns_the_same_groups_in_any_order(seed):
    order = random.Random(seed).sample(range(len(TEXTS)), len(TEXTS))
    expected = group_texts(TEXTS)
    assert group_texts([TEXTS[row] for row in order]) == [expected[row] for row in order]


def test_discover_separates_one_template_by_its_only_varying_word():
    colours = ["red", "green", "blue"] * 10
    texts = [f"Sensor {7000 + row} reported the warning light {colour}" for row, colour in enumerate(colours)]
    assert compute_bcubed(colours, group_texts(texts)) == 1


def test_discover_puts_each_unrelated_text_in_its_own_group():
    outliers = ["The violin concerto begins in a minor key.", "Photosynthesis needs chlorophyll."]
    groups = group_texts([*(document.text for document in make_documents(*WORDS)), *outliers])
    assert [groups.count(group) for group in groups[-2:]] == [1, 1]


def test_discover_orders_broad_auto_and_fine_by_cluster_count():
    levels = discover_levels(TEXTS)
    counts = levels.count_clusters()
    assert counts["broad"] < counts["auto"] < counts["fine"]
    assert np.count_nonzero(np.bincount(levels.compute_membership("broad")) > 1) == counts["broad"]


def test_discover_assigns_documents_outside_the_graph_to_the_nearest_group():
    documents = make_documents(*WORDS)
    parameters = ModelParameters(levels=LevelParameters(max_documents=60))
    groups = group_texts([document.text for document in documents], parameters=parameters)
    assert compute_bcubed([document.id.partition("-")[0] for document in documents], groups) == 1


@pytest.mark.parametrize("seed", range(30))
def test_discover_numbers_groups_consecutively_for_random_small_corpora(seed):
    rng = random.Random(seed)
    vocabulary = rng.sample(" ".join(WORDS.values()).split(), rng.randint(1, 12))
    texts = [" ".join(rng.choices(vocabulary, k=rng.randint(1, 4))) for _ in range(rng.randint(1, 30))]
    levels = discover_levels([*texts, "the"])
    for granularity in ("broad", "auto", "fine"):
        *groups, empty_group = levels.compute_membership(granularity).tolist()
        assert (sorted(set(groups)), empty_group) == (list(range(max(groups) + 1)), -1)
