import numpy as np
import pytest

from shoal.clusters.scoring.agglomeration import Agglomeration

SIMILARITY = np.array(
    [
        [2.0, 1.4, 1.2, 0.1, 0.0],
        [1.4, 2.0, 1.0, 0.3, 0.0],
        [1.2, 1.0, 2.0, 0.2, 0.6],
        [0.1, 0.3, 0.2, 2.0, 1.1],
        [0.0, 0.0, 0.6, 1.1, 2.0],
    ]
)


def test_add_level_merges_all_neighbours_of_a_seed_nearest_first():
    assert Agglomeration(SIMILARITY).add_level(threshold=1.0) == {0: [1, 2], 3: [4]}


def test_add_level_sets_similarity_of_merged_groups_to_mean_over_items():
    agglomeration = Agglomeration(SIMILARITY)

    agglomeration.add_level(threshold=1.0)

    assert agglomeration.similarity[0, 3] == pytest.approx((0.1 + 0.0 + 0.3 + 0.0 + 0.2 + 0.6) / (3 * 2))


def test_add_level_skips_neighbour_that_a_merge_puts_below_threshold():
    assert Agglomeration(SIMILARITY).add_level(threshold=1.15) == {0: [1]}  # then 2 is at (1.2 + 1.0) / 2


def test_add_level_stops_at_min_groups():
    agglomeration = Agglomeration(SIMILARITY)

    agglomeration.add_level(threshold=0.0, min_groups=4)

    assert agglomeration.group_by_item.tolist() == [0, 0, 2, 3, 4]


def test_add_level_keeps_every_similarity_equal_to_mean_over_all_pairs():
    for seed in range(30):
        points = np.random.default_rng(seed).normal(size=(20, 4))
        similarity = points @ points.T
        agglomeration = Agglomeration(similarity)

        for threshold in (3.0, 1.5, 0.5):
            agglomeration.add_level(threshold)

        mask_by_group = {group: agglomeration.group_by_item == group for group in agglomeration.group_by_item}
        assert len(mask_by_group) == agglomeration.group_count
        for group, item_mask in mask_by_group.items():
            for other in mask_by_group.keys() - {group}:
                expected = similarity[item_mask][:, mask_by_group[other]].mean()
                assert agglomeration.similarity[group, other] == pytest.approx(expected, abs=1e-5)
