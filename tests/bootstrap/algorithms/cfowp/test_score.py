import math

import numpy as np
import pytest
from scipy import sparse

from shoal.bootstrap.algorithms.cfowp.score import compute_avg_net_frq, compute_engd, compute_pattern_scores

# Eight documents. "oil" is in four, "barrel" in two of those, and "wheat" in two others.
OIL, BARREL, WHEAT = range(3)
FREQUENCIES = np.array(
    [[4, 1, 0], [2, 2, 0], [1, 0, 0], [3, 0, 0], [0, 0, 1], [0, 0, 5], [0, 0, 0], [0, 0, 0]], np.float32
)


def count_cooccurrences(frequencies):
    return np.sign(frequencies).T @ np.sign(frequencies)


def test_compute_engd_matches_worked_example():
    ngd = (math.log(4) - math.log(2)) / (math.log(8) - math.log(2))

    similarity = compute_engd(count_cooccurrences(FREQUENCIES), document_count=8)

    assert similarity[OIL, BARREL] == similarity[BARREL, OIL] == pytest.approx(math.exp(-2 * ngd))
    assert similarity[OIL, BARREL] == pytest.approx(1 / math.e)


def test_compute_avg_net_frq_matches_worked_example():
    deviations = [(4 - 1) / 4, (2 - 2) / 2, (1 - 0) / 1, (3 - 0) / 3]

    similarity = compute_avg_net_frq(sparse.csr_array(FREQUENCIES), count_cooccurrences(FREQUENCIES))

    assert similarity[OIL, BARREL] == pytest.approx(1 - sum(deviations) / 4)


def test_compute_pattern_scores_sums_both_measures_and_ranges_from_0_to_2():
    scores = compute_pattern_scores(sparse.csr_array(FREQUENCIES))

    assert scores[OIL, BARREL] == pytest.approx(1 / math.e + 0.3125)
    assert scores[OIL, WHEAT] == 0
    assert scores.diagonal() == pytest.approx([2, 2, 2])


def test_compute_pattern_scores_is_2_for_patterns_in_every_document():
    assert compute_pattern_scores(sparse.csr_array(np.ones((5, 2), np.float32))) == pytest.approx(
        np.full((2, 2), 2)
    )


def test_compute_avg_net_frq_matches_pairwise_reference():
    for seed in range(20):
        frequencies = np.random.default_rng(seed).poisson(0.7, (15, 6)).astype(np.float32)
        frequencies[0] += 1

        similarity = compute_avg_net_frq(sparse.csr_array(frequencies), count_cooccurrences(frequencies))

        for first, second in np.ndindex(6, 6):
            pairs = [(a, b) for a, b in frequencies[:, [first, second]] if a or b]
            expected = 1 - np.mean([abs(a - b) / max(a, b) for a, b in pairs])
            assert similarity[first, second] == pytest.approx(expected, abs=1e-6)
