"""Average-linkage agglomeration in which a seed group absorbs all of its near neighbours in one level.

This is step 10 of Pushpalatha and Raju. It groups patterns in CFOWP, and clusters in the hierarchy.
"""

from collections.abc import Callable

import numpy as np


class Agglomeration:
    """The groups formed so far from items with the pairwise `similarity`, float [items, items].

    Every item starts as its own group, and a group is identified by the index of its seed item. `owners`, int
    [items], holds each item's group, and `groups` is the number of groups.
    """

    def __init__(self, similarity: np.ndarray) -> None:
        self.similarity = similarity.astype(np.float32)
        np.fill_diagonal(self.similarity, -np.inf)
        self.item_counts = np.ones(len(similarity), np.float32)
        self.group_by_item = np.arange(len(similarity))
        self.group_count = len(similarity)

    def add_level(
        self,
        threshold: float,
        min_groups: int = 1,
        can_merge: Callable[[int, int], bool] = lambda seed, other: True,
    ) -> dict[int, list[int]]:
        """Merge each seed with its neighbours, nearest first, and return the absorbed groups by seed.

        A neighbour has a similarity of at least `threshold`, and a group takes part in a level only once.
        Merging stops at `min_groups` groups. `can_merge` is called with both groups immediately before each
        merge, and prevents it by returning False.
        """
        max_similarities = self.similarity.max(axis=1, initial=-np.inf)
        is_available = max_similarities >= threshold
        merged_by_seed: dict[int, list[int]] = {}
        for seed in np.argsort(-max_similarities, kind="stable")[: is_available.sum()].tolist():
            if not is_available[seed]:
                continue
            seed_similarities = self.similarity[seed]
            neighbours = np.flatnonzero(is_available & (seed_similarities >= threshold))
            for other in neighbours[np.argsort(-seed_similarities[neighbours], kind="stable")].tolist():
                # Each merge changes the seed's row, so a neighbour may now be below the threshold.
                is_near = seed_similarities[other] >= threshold
                if self.group_count > min_groups and is_near and can_merge(seed, other):
                    self.merge_groups(seed, other)
                    is_available[seed] = is_available[other] = False
                    merged_by_seed.setdefault(seed, []).append(other)
        return merged_by_seed

    def merge_groups(self, seed: int, other: int) -> None:
        """Merge the group `other` into the group `seed`.

        The new similarities are the means over all pairs of items (equation 7), computed as the weighted mean
        of the two groups' rows.
        """
        pair = [seed, other]
        total_similarities = (self.item_counts[pair, None] * self.similarity[pair]).sum(axis=0)
        mean_similarities = total_similarities / self.item_counts[pair].sum()
        self.similarity[seed] = self.similarity[:, seed] = mean_similarities
        self.similarity[other] = self.similarity[:, other] = -np.inf
        self.item_counts[seed] += self.item_counts[other]
        self.group_by_item[self.group_by_item == other] = seed
        self.group_count -= 1
