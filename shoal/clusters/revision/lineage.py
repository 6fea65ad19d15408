"""Decides which new group inherits which old cluster id.

Each old cluster maps to the group that received most of its documents. Of the clusters that map to one
group, one keeps its id and the others resolve to it. No other choice of successors lets more documents keep
their cluster id.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from shoal.clusters.model.cluster import Cluster

# Document counts by (old cluster id, new group). The id is None for a document that had no cluster.
Overlap = Mapping[tuple[str | None, int], int]


@dataclass(frozen=True)
class Lineage:
    kept_ids: dict[int, str]  # group -> the old id that it keeps
    merge_targets: dict[str, int]  # any other old id -> the group that it resolves to
    split_origins: dict[int, str]  # group with no old id -> the cluster that supplied most of its documents


def compute_lineage(overlap: Overlap, preferred_ids: Collection[str] = ()) -> Lineage:
    """Return the mapping between the old ids and the new groups of `overlap`.

    A cluster in `preferred_ids` keeps its id even if a larger one maps to the same group.
    """
    ranked = sorted(overlap.items(), key=lambda item: (-item[1], item[0][1]))
    target_groups: dict[str, int] = {}
    sizes: Counter[int] = Counter()
    for (old_id, group), count in ranked:
        sizes[group] += count
        if old_id is not None:
            target_groups.setdefault(old_id, group)

    source_ids: defaultdict[int, list[str]] = defaultdict(list)
    for old_id, group in target_groups.items():  # the largest contribution comes first
        source_ids[group].append(old_id)
    kept_ids = {group: max(ids, key=preferred_ids.__contains__) for group, ids in source_ids.items()}
    merge_targets = {old_id: group for old_id, group in target_groups.items() if kept_ids[group] != old_id}
    split_origins = {
        group: old_id
        for (old_id, group), count in ranked
        if old_id is not None and group not in kept_ids and 2 * count > sizes[group]
    }
    return Lineage(kept_ids, merge_targets, split_origins)


def compute_group_lineage(
    old_ids: Iterable[str | None], membership: np.ndarray, preferred_ids: Collection[str] = ()
) -> Lineage:
    """Return the lineage from each document's entry of `old_ids` to its group in `membership`, if it has one.

    `preferred_ids` is passed to `compute_lineage`.
    """
    pairs = zip(old_ids, membership.tolist(), strict=True)
    return compute_lineage(Counter(pair for pair in pairs if pair[1] >= 0), preferred_ids)


def find_forbidden_merges(clusters: Mapping[str, Cluster], successors: Mapping[str, str]) -> set[str]:
    """Return the ids in `successors` whose merge would lose a name or a pin, or join a cannot-link pair.

    `clusters` are the live clusters by id.
    """
    return {
        id
        for id, successor in successors.items()
        if (cluster := clusters.get(id))
        and (
            cluster.named
            or cluster.pinned
            or any(
                successors.get(other, other) == successor
                for other in cluster.cannot_link_ids
                if other in clusters
            )
        )
    }
