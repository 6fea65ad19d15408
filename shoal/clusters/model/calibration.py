"""The thresholds of a generation, derived from its own clusters without ground-truth labels."""

import msgspec
import numpy as np

from shoal.clusters.grouping.outliers import compute_min_member_score
from shoal.clusters.parameters import (
    CalibrationParameters,
    ModelParameters,
    NoiseParameters,
    ScoringParameters,
)
from shoal.clusters.scoring.linkage import Linkage, compute_median_cohesion
from shoal.clusters.scoring.two_means import split_two_means
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.settings.clustering import Granularity
from shoal.vectors.matrix import Vectors


class Calibration(msgspec.Struct, frozen=True):
    """A cold start uses the defaults until it has clusters to measure."""

    # The linkage at which two groups are one cluster.
    linkage_threshold: float = msgspec.field(
        name="link_threshold", default=CalibrationParameters.default_linkage_threshold
    )
    # The cohesion of the median document's cluster.
    median_cohesion: float = msgspec.field(
        name="usual_cohesion", default=CalibrationParameters.initial_cohesion
    )
    # The score below which a document is a spawn candidate.
    spawn_candidate_threshold: float = msgspec.field(
        name="doubtful_score", default=CalibrationParameters.initial_spawn_candidate_threshold
    )
    # The score below which a member is atypical, and is not sampled.
    outlier_threshold: float = msgspec.field(name="fringe_score", default=0.0)
    # The median score of a member against the rest of its cluster.
    median_score: float = 0.0
    # The term cohesion of the median document's cluster.
    term_cohesion: float = msgspec.field(name="word_cohesion", default=0.0)
    # The number of distinct documents that a cluster needs to be promoted.
    min_cluster_size: int = msgspec.field(
        name="enough_members", default=CalibrationParameters.min_cluster_size
    )
    # The fraction of the stream that a cluster near a larger one must receive.
    min_stream_share: float = msgspec.field(name="least_share", default=0.0)
    # Whether every distinct document is a sample, so that the stream can regroup them as they grow.
    is_young: bool = msgspec.field(name="cold", default=False)
    # The score below which a document is an outlier, and joins no existing cluster.
    min_member_score: float = 0.0
    granularity: Granularity = "auto"
    # The number of samples, and the largest cluster's fraction of the documents, when the model was fitted.
    fitted_sample_count: int = 0
    fitted_largest_share: float = 0.6

    @classmethod
    def from_parameters(cls, parameters: CalibrationParameters) -> Calibration:
        """Return the initial thresholds of `parameters`."""
        return cls(
            linkage_threshold=parameters.default_linkage_threshold,
            median_cohesion=parameters.initial_cohesion,
            spawn_candidate_threshold=parameters.initial_spawn_candidate_threshold,
            min_cluster_size=parameters.min_cluster_size,
        )

    @property
    def spawn_threshold(self) -> float:
        """The score below which a single document is not assigned to a large cluster."""
        return float(self.linkage_threshold * np.sqrt(self.median_cohesion))

    def compute_promotable_mask(
        self, sums: VectorSums, is_noise_burst: bool, parameters: NoiseParameters
    ) -> np.ndarray:
        """Return bool [slots]: whether each group of `sums` has enough members and term cohesion.

        `parameters` sets the minimum term cohesion, which is higher if `is_noise_burst`.
        """
        ratio = (
            parameters.burst_min_term_cohesion_ratio if is_noise_burst else parameters.min_term_cohesion_ratio
        )
        is_negligible = self.term_cohesion < parameters.negligible_term_cohesion
        is_cohesive = (sums.compute_term_cohesions() >= self.term_cohesion * ratio) | is_negligible
        return (sums.counts >= self.min_cluster_size) & is_cohesive


def _compute_member_statistics(
    vectors: Vectors, groups: np.ndarray, sums: VectorSums, parameters: ModelParameters
) -> Calibration:
    """Return a calibration with measured cohesions and score quantiles, and the initial granularity.

    Args:
        vectors: The samples' unit vectors.
        groups: int [rows], the slot of each sample.
        sums: The sums of `vectors` by `groups`.
        parameters: The quantiles and initial values.
    """
    scores = sums.compute_member_scores(vectors, groups, parameters.scoring)[sums.counts[groups] > 1]
    initial = Calibration.from_parameters(parameters.calibration)
    if not len(scores):
        return initial
    quantiles = [
        parameters.calibration.spawn_candidate_quantile,
        parameters.calibration.outlier_quantile,
        0.5,
    ]
    spawn_candidate_threshold, outlier_threshold, median_score = np.quantile(scores, quantiles).tolist()
    term_cohesion = float(np.median(sums.compute_term_cohesions()[groups][sums.counts[groups] > 1]))
    return msgspec.structs.replace(
        initial,
        median_cohesion=compute_median_cohesion(sums.counts, sums.squared_norms, parameters.calibration),
        spawn_candidate_threshold=spawn_candidate_threshold,
        outlier_threshold=outlier_threshold,
        median_score=median_score,
        min_member_score=compute_min_member_score(scores, parameters.calibration),
        term_cohesion=term_cohesion,
    )


def find_nearest_by_linkage(
    sums: VectorSums,
    slots: np.ndarray,
    linkage: Linkage,
    parameters: ScoringParameters,
    candidate_mask: np.ndarray | None = None,
    min_member_score: float = -np.inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Find the neighbour with the highest linkage for each of `slots`, among its top-k matches.

    Args:
        sums: The vector sums of all groups.
        slots: The slots whose neighbours are searched for.
        linkage: The linkage function.
        parameters: The limits of the top-k search.
        candidate_mask: [all slots], a mask or score multipliers; 0 excludes a neighbour. None allows all.
        min_member_score: The mean score that a group's members must have for its neighbour.

    Returns:
        The neighbours' slots and their linkages, or -1 and -inf where a slot has no neighbour.
    """
    matches = sums.find_nearest(sums.take_sums(slots), parameters, candidate_mask, slots)
    dots = matches.scores * np.sqrt(sums.squared_norms[matches.slots].clip(0))
    own_group = sums.counts[slots, None].clip(1), sums.squared_norms[slots, None]
    linkage_scores = linkage.compute_score(
        dots, *own_group, sums.counts[matches.slots].clip(1), sums.squared_norms[matches.slots]
    )
    linkage_scores[(matches.slots < 0) | (matches.scores < min_member_score * own_group[0])] = -np.inf
    best_indices = np.arange(len(slots)), linkage_scores.argmax(axis=1)
    return matches.slots[best_indices], linkage_scores[best_indices]


def calibrate_thresholds(
    vectors: Vectors,
    groups: np.ndarray,
    sizes: np.ndarray,
    granularity: Granularity,
    seed: int,
    parameters: ModelParameters,
) -> Calibration:
    """Return thresholds under which the stream keeps the granularity of these groups of samples.

    The linkage threshold should be above the linkages between neighbouring groups, and below the linkages
    between the halves of one group. If that range is wide, the threshold is as near
    `default_linkage_threshold` as the range allows, but never below its midpoint.

    Args:
        vectors: The samples' unit vectors.
        groups: int [rows], the slot of each sample.
        sizes: The number of documents in each group, including those that are not samples.
        granularity: The granularity of the groups. Stories have a fixed threshold in `parameters`.
        seed: The seed for bisecting the groups.
        parameters: The quantiles and initial values.
    """
    calibration = parameters.calibration
    default_threshold = calibration.default_linkage_threshold
    sums = VectorSums.from_groups(vectors, groups, len(sizes))
    measured = _compute_member_statistics(vectors, groups, sums, parameters)
    measured = msgspec.structs.replace(measured, granularity=granularity)
    if granularity == "story":
        return measured
    linkage = Linkage.from_parameters(measured.median_cohesion, parameters.linkage)
    _, linkage_scores = find_nearest_by_linkage(sums, np.arange(sums.slot_count), linkage, parameters.scoring)
    rows_by_group = np.split(np.argsort(groups, kind="stable"), np.cumsum(sums.counts)[:-1])
    half_linkages = [
        split_two_means(vectors, rows, seed, parameters.two_means).compute_linkage(linkage)
        for rows in rows_by_group
        if len(rows) >= calibration.min_bisection_samples
    ]
    between_linkage = np.quantile(linkage_scores.clip(-1), calibration.between_cluster_quantile)
    within_linkage = (
        np.quantile(half_linkages, calibration.within_cluster_quantile)
        if half_linkages
        else max(between_linkage, default_threshold)
    )
    midpoint = (between_linkage + within_linkage) / 2
    small_size = np.quantile(sizes, calibration.small_cluster_quantile)
    relative_min_size = round(calibration.min_cluster_size_ratio * np.median(sums.counts))
    return msgspec.structs.replace(
        measured,
        linkage_threshold=float(max(midpoint, min(default_threshold, within_linkage))),
        min_stream_share=float(calibration.min_growth_ratio * small_size / sizes.sum()),
        min_cluster_size=max(calibration.min_cluster_size, relative_min_size),
    )
