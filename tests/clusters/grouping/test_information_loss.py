import math

import numpy as np
import pytest
from scipy import sparse

from shoal.clusters.grouping.information_loss import compute_mixing_entropy, merge_by_information_loss
from shoal.clusters.parameters import InformationLossParameters


def test_compute_mixing_entropy_of_equal_groups_is_one_bit_per_term():
    assert compute_mixing_entropy(np.array(4.0), np.array(4.0)) == pytest.approx(8 * math.log(2))


def test_merge_by_information_loss_merges_large_similar_groups_before_small_dissimilar_ones():
    term_weights = sparse.csr_array(
        np.array([[90, 80, 0, 0], [30, 40, 1, 0], [0, 0, 4, 1], [0, 0, 0, 4]], float)
    )

    merged = merge_by_information_loss(
        term_weights, np.eye(4), cluster_count=3, parameters=InformationLossParameters()
    )

    assert merged.tolist() == [0, 0, 1, 2]
