import random

import numpy as np
import pytest

from shoal.bootstrap.algorithms import cfowp
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, BootstrapParameters, CfowpParameters
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.bootstrap.fixtures import WORDS, make_documents

parametrize_refine = pytest.mark.parametrize("refine", [True, False])
SIZES = {"baking": 60, "sailing": 40, "astronomy": 20, "banking": 12}
TOPICS = [topic for topic, size in SIZES.items() for _ in range(size)]
TEXTS = [
    document.text for topic, size in SIZES.items() for document in make_documents(topic, count_per_topic=size)
]


def cluster_texts(texts, cluster_count, parameters=DEFAULT_BOOTSTRAP_PARAMETERS, **settings):
    space = FeatureSpace.fit(texts, TextSettings())
    vectors = space.vectorise_texts(texts)
    return cfowp.cluster_by_patterns(
        space, texts, vectors, cluster_count, CfowpSettings(**settings), seed=0, parameters=parameters
    ).tolist()


def assert_groups_match_topics(groups):
    assert len(set(zip(TOPICS, groups, strict=True))) == len(set(groups)) == len(SIZES)


@parametrize_refine
def test_cluster_by_patterns_recovers_imbalanced_clusters(refine):
    assert_groups_match_topics(cluster_texts(TEXTS, 4, refine=refine))


def test_cluster_by_patterns_without_refine_or_count_returns_pure_groups():
    groups = cluster_texts(TEXTS, None, refine=False)

    assert len(set(zip(TOPICS, groups, strict=True))) == len(set(groups))


@parametrize_refine
def test_cluster_by_patterns_assigns_document_without_pattern_but_not_empty_document(refine):
    groups = cluster_texts([*TEXTS, "baked cake", "the of"], 4, refine=refine)

    assert groups[-2:] == [groups[0], -1]


def test_cluster_by_patterns_assigns_unmined_documents_to_nearest_cluster():
    parameters = BootstrapParameters(cfowp=CfowpParameters(max_mined_documents=100))

    assert_groups_match_topics(cluster_texts(TEXTS, 4, parameters))


def test_cluster_by_patterns_without_frequent_pattern_warns_and_bisects(caplog):
    assert_groups_match_topics(cluster_texts(TEXTS, 4, min_support=0.5))
    assert "No pattern has the support" in caplog.text


@parametrize_refine
def test_cluster_by_patterns_returns_requested_count_for_random_small_corpora(refine):
    words = " ".join(WORDS.values()).split()
    for seed in range(20):
        rng = random.Random(seed)
        vocabulary = rng.sample(words, rng.randint(1, 12))
        texts = [" ".join(rng.choices(vocabulary, k=rng.randint(1, 4))) for _ in range(rng.randint(1, 30))]
        cluster_count = rng.randint(1, len(texts))

        groups = cluster_texts(texts, cluster_count, refine=refine, max_support=rng.choice([0.5, 1]))

        assert np.unique(groups).tolist() == list(range(cluster_count))
