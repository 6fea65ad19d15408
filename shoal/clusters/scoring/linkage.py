"""The similarity of two groups of documents, on one scale for any size and cohesion.

A group's *cohesion* is the mean similarity between its members. The *linkage* of two groups is the mean
similarity between a member of each, divided by the geometric mean of their cohesions. It is about 1 for two
samples of one cluster, whatever its cohesion, and about 0 for unrelated clusters. One linkage threshold
therefore decides spawns, merges and splits.
"""

from typing import Any, NamedTuple

import numpy as np

from shoal.clusters.parameters import CalibrationParameters, LinkageParameters
from shoal.jit import kernel

# A dot product that prevents two groups from merging, directly or through a third group.
CANNOT_LINK = -1e30


class Linkage(NamedTuple):
    """The linkage function for one corpus: its median cohesion, and the `LinkageParameters`."""

    median_cohesion: float
    shrinkage: float
    min_cohesion_ratio: float
    size_penalty: float
    max_penalised_size: float

    @classmethod
    def from_parameters(cls, cohesion: float, parameters: LinkageParameters) -> Linkage:
        """Return the linkage under `parameters` for a corpus whose typical cluster has `cohesion`."""
        return cls(
            cohesion,
            parameters.shrinkage,
            parameters.min_cohesion_ratio,
            parameters.size_penalty,
            parameters.max_penalised_size,
        )

    def compute_score(
        self, dots: Any, counts: Any, squared_norms: Any, other_counts: Any, other_squared_norms: Any
    ) -> Any:
        """Return the linkage of pairs of groups. The arguments are scalars or arrays, and broadcast.

        Args:
            dots: The dot product of the two groups' vector sums.
            counts: The first group's number of members.
            squared_norms: The squared norm of the first group's sum.
            other_counts: The second group's number of members.
            other_squared_norms: The squared norm of the second group's sum.
        """
        # `py_func` is the uncompiled function, which broadcasts over arrays of any shape and dtype.
        compute_scale = compute_group_scale.py_func  # type: ignore[attr-defined]
        compute_log_sizes = compute_log_size.py_func  # type: ignore[attr-defined]
        cohesion_parameters = self.median_cohesion, self.shrinkage, self.min_cohesion_ratio
        scales = compute_scale(counts, squared_norms, *cohesion_parameters)
        other_scales = compute_scale(other_counts, other_squared_norms, *cohesion_parameters)
        log_sizes = compute_log_sizes(counts, other_counts, self.max_penalised_size)
        return dots * scales * other_scales - self.size_penalty * log_sizes


# With these values, the linkage is the unnormalised mean similarity between the members of two groups.
AVERAGE_LINKAGE = Linkage(
    median_cohesion=1.0, shrinkage=1e12, min_cohesion_ratio=0.0, size_penalty=0.0, max_penalised_size=1.0
)


def compute_median_cohesion(
    counts: np.ndarray, squared_norms: np.ndarray, parameters: CalibrationParameters
) -> float:
    """Return the cohesion of the median document's group, within the bounds of `parameters`.

    `counts` and `squared_norms` have each group's number of members and the squared norm of their sum. Groups
    of one document are ignored. If there are no others, return `parameters.initial_cohesion`.
    """
    counts, squared_norms = counts[counts > 1], squared_norms[counts > 1]
    if not len(counts):
        return parameters.initial_cohesion
    median = np.median(np.repeat((squared_norms / counts - 1) / (counts - 1), counts))
    return float(median.clip(parameters.min_cohesion, parameters.max_cohesion))


@kernel
def compute_group_scale(
    count: Any, squared_norm: Any, median_cohesion: float, shrinkage: float, min_cohesion_ratio: float
) -> Any:
    """Return `1 / (count * sqrt(cohesion))`, the factor that normalises a group's dot products.

    Args:
        count: The group's number of members.
        squared_norm: The squared norm of the group's vector sum.
        median_cohesion: The cohesion towards which the group's measured cohesion is shrunk.
        shrinkage: The weight of `median_cohesion`, in documents.
        min_cohesion_ratio: The minimum cohesion, as a fraction of `median_cohesion`.
    """
    cohesion = (squared_norm / count - 1 + shrinkage * median_cohesion) / (count - 1 + shrinkage)
    return 1 / (count * np.sqrt(np.maximum(cohesion, min_cohesion_ratio * median_cohesion)))


@kernel
def compute_log_size(count: Any, other_count: Any, max_penalised_size: float) -> Any:
    """Return the log of the harmonic mean of `count` and `other_count`, capped at `max_penalised_size`."""
    return np.log(np.minimum(2 * count * other_count / (count + other_count), max_penalised_size))


def agglomerate_groups(
    dots: np.ndarray,
    counts: np.ndarray,
    squared_norms: np.ndarray,
    linkage: Linkage,
    threshold: float,
    *,
    min_merge_linkages: np.ndarray | None = None,
    min_groups: int = 1,
) -> np.ndarray:
    """Repeatedly merge the two groups with the highest linkage, and return each group's root.

    The free groups come first. The other groups absorb free groups, but never merge with each other.

    Args:
        dots: float [free groups, groups], the dot products of the groups' sums, or CANNOT_LINK.
        counts: [groups], the number of members of each group.
        squared_norms: float [groups], the squared norm of each group's sum.
        linkage: The linkage function.
        threshold: The minimum linkage of a merge.
        min_merge_linkages: float [groups], or None. A merge also requires a linkage of at least the lower
            of the two groups' values.
        min_groups: The number of groups at which merging stops.

    Returns:
        int [groups]: the group into which each was finally merged, or its own index.
    """
    min_merge_linkages = np.full(len(counts), -np.inf) if min_merge_linkages is None else min_merge_linkages
    arrays = (
        dots.astype(np.float32, order="C"),
        counts.astype(float),
        squared_norms.astype(float),
        min_merge_linkages.astype(float),
    )
    return merge_greedily(*arrays, *linkage, float(threshold), min_groups)


@kernel
def find_max_index(values: np.ndarray) -> int:
    """Return the index of the first maximum of `values`. This replaces `argmax`; see `kernel`."""
    max_index = 0
    for index in range(len(values)):
        max_index = index if values[index] > values[max_index] else max_index
    return max_index


@kernel
def merge_greedily(
    dots: np.ndarray,
    counts: np.ndarray,
    squared_norms: np.ndarray,
    min_merge_linkages: np.ndarray,
    median_cohesion: float,
    shrinkage: float,
    min_cohesion_ratio: float,
    size_penalty: float,
    max_penalised_size: float,
    threshold: float,
    min_groups: int,
) -> np.ndarray:
    """Run the merge loop of `agglomerate_groups`, overwriting the arrays, and return each group's root.

    Each free group caches its best partner. When that partner changes, the cached linkage is kept as an upper
    bound, and is recomputed only when it becomes the highest of all.

    Args:
        dots: float32 [free groups, groups].
        counts: float64 [groups].
        squared_norms: float64 [groups].
        min_merge_linkages: float64 [groups]. A merge requires the lower of the two groups' values.
        median_cohesion: See `Linkage`, whose fields are this and the next four arguments.
        shrinkage: See `LinkageParameters`.
        min_cohesion_ratio: See `LinkageParameters`.
        size_penalty: See `LinkageParameters`.
        max_penalised_size: See `LinkageParameters`.
        threshold: The minimum linkage of a merge.
        min_groups: The number of groups at which merging stops.
    """
    free_count, group_count = dots.shape
    roots, scales = np.arange(group_count), np.empty(group_count)
    for group in range(group_count):
        scales[group] = compute_group_scale(
            counts[group], squared_norms[group], median_cohesion, shrinkage, min_cohesion_ratio
        )
    partners, best_linkages = np.full(free_count, -1), np.full(free_count, np.inf)
    remaining_count, unvisited_count = group_count, free_count
    while remaining_count > min_groups and free_count:
        unvisited_count -= 1
        source = unvisited_count if unvisited_count >= 0 else find_max_index(best_linkages)
        if best_linkages[source] == -np.inf:
            break
        target = partners[source]
        if target < 0:  # no valid cached partner
            best_score = threshold
            for group in range(group_count):
                score = dots[source, group] * scales[source] * scales[group]
                if score >= best_score and roots[group] == group and group != source:
                    score -= size_penalty * compute_log_size(
                        counts[source], counts[group], max_penalised_size
                    )
                    min_linkage = min(min_merge_linkages[source], min_merge_linkages[group])
                    if score >= best_score and score >= min_linkage:
                        best_score, partners[source] = score, group
            best_linkages[source] = best_score if partners[source] >= 0 else -np.inf
            continue
        squared_norms[target] += squared_norms[source] + 2 * dots[source, target]
        counts[target] += counts[source]
        min_merge_linkages[target] = max(min_merge_linkages[target], min_merge_linkages[source])
        scales[target] = compute_group_scale(
            counts[target], squared_norms[target], median_cohesion, shrinkage, min_cohesion_ratio
        )
        roots[source] = target
        best_linkages[source] = -np.inf
        remaining_count -= 1
        if target < free_count:
            for group in range(group_count):
                dots[target, group] += dots[source, group]
            partners[target], best_linkages[target] = -1, np.inf
        for group in range(free_count):
            if roots[group] == group:
                dots[group, target] += dots[source, group]
                if partners[group] == source or partners[group] == target:
                    partners[group] = -1
                score = dots[group, target] * scales[group] * scales[target]
                if score >= max(best_linkages[group], threshold) and group != target:
                    partners[group], best_linkages[group] = -1, score
    for group in range(group_count):
        while roots[roots[group]] != roots[group]:
            roots[group] = roots[roots[group]]
    return roots
