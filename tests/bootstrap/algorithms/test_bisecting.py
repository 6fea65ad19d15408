import numpy as np
import pytest

from shoal.bootstrap.algorithms.bisecting import cluster_by_bisection
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS
from shoal.clusters.grouping.membership import run_k_means
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, KMeansParameters
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.clusters.fixtures import make_documents

SIZES = {"baking": 300, "sailing": 60, "astronomy": 15, "banking": 15}


def vectorise_texts(texts):
    return FeatureSpace.fit(texts, TextSettings()).vectorise_texts(texts)


@pytest.fixture(scope="module")
def imbalanced_vectors():
    return vectorise_texts(
        [
            document.text
            for topic, size in SIZES.items()
            for document in make_documents(topic, count_per_topic=size)
        ]
    )


def get_run_lengths(membership):
    return np.diff(np.flatnonzero(np.diff(membership, prepend=-2, append=-2))).tolist()


@pytest.mark.parametrize("seed", range(3))
def test_cluster_by_bisection_recovers_imbalanced_clusters(imbalanced_vectors, seed):
    membership = cluster_by_bisection(imbalanced_vectors, 4, seed, DEFAULT_BOOTSTRAP_PARAMETERS)
    assert (get_run_lengths(membership), membership.max()) == (list(SIZES.values()), 3)


def test_cluster_by_bisection_is_deterministic_for_a_seed(imbalanced_vectors):
    assert (
        cluster_by_bisection(imbalanced_vectors, 9, 5, DEFAULT_BOOTSTRAP_PARAMETERS).tolist()
        == cluster_by_bisection(imbalanced_vectors, 9, 5, DEFAULT_BOOTSTRAP_PARAMETERS).tolist()
    )


@pytest.mark.parametrize("cluster_count", [1, 2, 3, 4])
def test_cluster_by_bisection_returns_requested_count_and_skips_empty_documents(cluster_count):
    membership = cluster_by_bisection(
        vectorise_texts(["bread", "bread", "the", "a yacht", "a comet"]),
        cluster_count,
        0,
        DEFAULT_BOOTSTRAP_PARAMETERS,
    )
    assert membership[2] == -1
    assert sorted(set(membership.tolist()) - {-1}) == list(range(cluster_count))


def test_run_k_means_corrects_misassigned_documents(imbalanced_vectors):
    membership = np.repeat([0, 1, 2, 3], list(SIZES.values()))
    misassigned = membership.copy()
    misassigned[:360:10] = 1 - misassigned[:360:10]
    assert (
        run_k_means(
            imbalanced_vectors, misassigned, KMeansParameters().max_iterations, DEFAULT_MODEL_PARAMETERS
        ).tolist()
        == membership.tolist()
    )
