import itertools

import numpy as np
import pytest

from shoal.clusters.parameters import LinkageParameters, TwoMeansParameters
from shoal.clusters.scoring.linkage import AVERAGE_LINKAGE, CANNOT_LINK, Linkage, agglomerate_groups
from shoal.clusters.scoring.two_means import split_two_means
from tests.clusters.fixtures import make_random_vectors

LINKAGE = Linkage.from_parameters(0.2, LinkageParameters())


def agglomerate_naively(sums, counts, free_count, threshold, min_groups):
    groups = [{index} for index in range(len(sums))]

    def compute_linkage(pair):
        if all(max(group) >= free_count for group in pair):
            return -np.inf
        left, right = (sums[list(group)].sum(0) for group in pair)
        left_count, right_count = (counts[list(group)].sum() for group in pair)
        return LINKAGE.compute_score(left @ right, left_count, left @ left, right_count, right @ right)

    while len(groups) > min_groups:
        pair = max(itertools.combinations(groups, 2), key=compute_linkage)
        if compute_linkage(pair) < threshold:
            break
        groups = [group for group in groups if group not in pair] + [pair[0] | pair[1]]
    return sorted(map(sorted, groups))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("free_count", "threshold", "min_groups"), [(24, 0.7, 1), (24, -np.inf, 4), (18, 0.6, 1)]
)
def test_agglomerate_groups_matches_naive_implementation(seed, free_count, threshold, min_groups):
    matrix, groups = make_random_vectors(40, seed)[1], np.arange(40) % 24
    sums, counts = np.array([matrix[groups == group].sum(axis=0) for group in range(24)]), np.bincount(groups)

    roots = agglomerate_groups(
        (sums @ sums.T)[:free_count], counts, (sums**2).sum(1), LINKAGE, threshold, min_groups=min_groups
    )

    actual_groups = sorted(np.flatnonzero(roots == root).tolist() for root in set(roots))
    assert 1 < len(actual_groups) < 24
    assert actual_groups == agglomerate_naively(sums, counts, free_count, threshold, min_groups)


@pytest.mark.parametrize("cohesion", [0.05, 0.6])
@pytest.mark.parametrize("counts", [(300, 300), (300, 3000)])
def test_compute_score_is_one_for_two_samples_of_a_cluster_at_any_cohesion(cohesion, counts):
    left, right = ((count, count + count * (count - 1) * cohesion) for count in counts)
    linkage_score = LINKAGE._replace(size_penalty=0).compute_score(
        counts[0] * counts[1] * cohesion, *left, *right
    )
    assert linkage_score == pytest.approx(1, abs=0.02)


def test_agglomerate_groups_keeps_cannot_link_pair_separate_despite_common_neighbour():
    dots, ones = np.array([[1, CANNOT_LINK, 0.9], [CANNOT_LINK, 1, 0.8], [0.9, 0.8, 1]]), np.ones(3)
    roots = agglomerate_groups(dots, ones, ones, AVERAGE_LINKAGE, 0.1)
    assert roots[0] == roots[2] != roots[1]


@pytest.mark.parametrize(("guards", "expected_merge"), [((0.7, 0.6), False), ((0.7, 0.4), True)])
def test_agglomerate_groups_merges_only_above_lower_min_merge_linkage(guards, expected_merge):
    dots, ones = np.array([[1, 0.5], [0.5, 1]]), np.ones(2)
    roots = agglomerate_groups(dots, ones, ones, AVERAGE_LINKAGE, 0.1, min_merge_linkages=np.array(guards))
    assert (roots[0] == roots[1]) == expected_merge


@pytest.mark.parametrize("seed", range(5))
def test_split_two_means_returns_correct_sums_and_a_local_optimum(seed):
    vectors, matrix = make_random_vectors(80, seed)
    halves = split_two_means(vectors, np.arange(10, 50), seed, TwoMeansParameters(), trial_count=2)
    larger, smaller = matrix[halves.larger].sum(axis=0), matrix[halves.smaller].sum(axis=0)

    assert sorted([*halves.larger, *halves.smaller]) == list(range(10, 50))
    assert len(halves.larger) >= len(halves.smaller) > 0
    assert (*halves.squared_norms, halves.dot) == pytest.approx(
        (larger @ larger, smaller @ smaller, larger @ smaller), 1e-3
    )
    move_deltas = np.vstack([-matrix[halves.larger], matrix[halves.smaller]])
    objectives_after_move = np.linalg.norm(larger + move_deltas, axis=1) + np.linalg.norm(
        smaller - move_deltas, axis=1
    )
    assert objectives_after_move.max() <= np.linalg.norm(larger) + np.linalg.norm(smaller) + 1e-3
