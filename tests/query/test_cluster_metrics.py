import math

import numpy as np
import pytest
from sklearn import metrics

from shoal.query.cluster_metrics import ClassMatch, ContingencyTable

# Cluster x holds three oil stories and one on grain; y holds one and two; z holds the last on grain.
CLASSES = ["oil", "oil", "oil", "grain", "oil", "grain", "grain", "grain"]
CLUSTERS = ["x", "x", "x", "x", "y", "y", "y", "z"]


def make_random_labelling(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 40)
    return [[str(value) for value in rng.integers(0, rng.integers(1, 9), size)] for _ in range(2)]


def test_compute_agreement_matches_a_worked_example():
    agreement = ContingencyTable(CLASSES, CLUSTERS).compute_agreement()

    oil_in_x, grain_in_y = 2 * 3 / (4 + 4), 2 * 2 / (4 + 3)
    assert agreement.f_measure == pytest.approx(4 / 8 * oil_in_x + 4 / 8 * grain_in_y)
    assert agreement.purity == pytest.approx((3 + 2 + 1) / 8)
    entropy_x = -(3 / 4 * math.log2(3 / 4) + 1 / 4 * math.log2(1 / 4))
    entropy_y = -(1 / 3 * math.log2(1 / 3) + 2 / 3 * math.log2(2 / 3))
    assert agreement.entropy == pytest.approx(4 / 8 * entropy_x + 3 / 8 * entropy_y)


def test_match_classes_returns_the_best_cluster_of_each_class():
    assert ContingencyTable(CLASSES, CLUSTERS).match_classes() == [
        ClassMatch("grain", 4, "y", pytest.approx(2 / 3), 0.5, pytest.approx(4 / 7)),
        ClassMatch("oil", 4, "x", 0.75, 0.75, 0.75),
    ]


def test_compute_agreement_matches_scikit_learn():
    for seed in range(150):
        classes, clusters = make_random_labelling(seed)
        agreement = ContingencyTable(classes, clusters).compute_agreement()

        assert agreement.nmi == pytest.approx(metrics.normalized_mutual_info_score(classes, clusters))
        assert agreement.ari == pytest.approx(metrics.adjusted_rand_score(classes, clusters))
        table = metrics.cluster.contingency_matrix(classes, clusters)
        assert agreement.purity == pytest.approx(table.max(axis=0).sum() / len(classes))
        conditional_entropy = metrics.mutual_info_score(classes, classes) - metrics.mutual_info_score(
            classes, clusters
        )
        assert agreement.entropy == pytest.approx(conditional_entropy / math.log(2))


def test_compute_agreement_bcubed_matches_a_brute_force_pair_count():
    for seed in range(50):
        classes, clusters = make_random_labelling(seed)
        same_class, same_cluster = (np.equal.outer(values, values) for values in (classes, clusters))
        correct_counts = (same_class & same_cluster).sum(axis=1)
        precision, recall = (
            np.mean(correct_counts / pair_mask.sum(axis=1)) for pair_mask in (same_cluster, same_class)
        )

        agreement = ContingencyTable(classes, clusters).compute_agreement()

        assert (agreement.bcubed_precision, agreement.bcubed_recall) == pytest.approx((precision, recall))
        assert agreement.bcubed_f1 == pytest.approx(2 / (1 / precision + 1 / recall))
