"""Groups documents by real-world event.

Two reports of one event are similar in absolute terms and close in time, whatever else the corpus contains.
Stories therefore merge by their mean similarity, multiplied by a factor that falls with the time between
them. The factor follows a power law, so it has no half-life: a weak match must be from the same day, and a
strong one can continue a story months later.
"""

import numpy as np

from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.parameters import ModelParameters, StoryParameters
from shoal.clusters.scoring.linkage import AVERAGE_LINKAGE, agglomerate_groups
from shoal.clusters.scoring.vector_sums import VectorSums, compute_similarities
from shoal.vectors.matrix import Vectors

SECONDS_PER_DAY = 86_400
# Documents that are agglomerated at once. Time and memory grow with the square of this.
STORY_BATCH_SIZE = 3000


def compute_time_factors(
    times: np.ndarray, other_times: np.ndarray, parameters: StoryParameters
) -> np.ndarray:
    """Return float32 [times, other_times]: the similarity multiplier of each pair, under `parameters`.

    `times` and `other_times` are Unix seconds, or NaN if unknown.
    """
    # Single precision resolves a few minutes, and halves the time.
    days, other_days = ((array / SECONDS_PER_DAY).astype(np.float32) for array in (times, other_times))
    factors = np.abs(np.subtract.outer(days, other_days))
    factors[np.isnan(factors)] = parameters.unknown_gap_days
    factors += 1
    return np.power(factors, np.float32(-parameters.time_decay_exponent), out=factors)


def extend_stories(
    stories: VectorSums,
    last_times: np.ndarray,
    vectors: Vectors,
    times: np.ndarray,
    parameters: ModelParameters,
) -> np.ndarray:
    """Return int [rows]: each document's story. New stories are numbered from `stories.slot_count`.

    Args:
        stories: The vector sums of the existing stories.
        last_times: float [slots], the time of each one's newest document.
        vectors: The non-empty vectors of the documents.
        times: float [rows], their times in Unix seconds, or NaN.
        parameters: The tuned values.
    """
    slots = np.setdiff1d(stories.find_nearest(vectors, parameters.scoring).slots, -1)
    dots = np.hstack([compute_similarities(vectors), stories.compute_dots(vectors, slots)])
    dots *= compute_time_factors(times, np.append(times, last_times[slots]), parameters.stories)
    counts = np.append(np.ones(len(vectors)), stories.counts[slots])
    roots = agglomerate_groups(dots, counts, counts, AVERAGE_LINKAGE, parameters.stories.min_similarity)
    roots = roots[: len(vectors)]
    is_new = roots < len(vectors)
    roots[~is_new] = slots[roots[~is_new] - len(vectors)]
    roots[is_new] = stories.slot_count + renumber_groups(roots[is_new])
    return roots


def group_stories(vectors: Vectors, times: np.ndarray, parameters: ModelParameters) -> np.ndarray:
    """Return the membership of `vectors` in stories, which are extended in the order of `times`.

    `times` is float [rows], in Unix seconds or NaN. `parameters` holds the tuned values.
    """
    membership = np.full(len(vectors), -1)
    stories, last_times = VectorSums(vectors.dense.shape[1]), np.full(len(vectors), np.nan)
    order = np.argsort(times, kind="stable")
    order = order[~vectors.empty_mask[order]]
    for start in range(0, len(order), STORY_BATCH_SIZE):
        rows = order[start : start + STORY_BATCH_SIZE]
        membership[rows] = extend_stories(
            stories, last_times, vectors.take_rows(rows), times[rows], parameters
        )
        for _ in range(stories.slot_count, membership.max() + 1):
            stories.add_slot()
        stories.add_rows(vectors, rows, membership[rows])
        np.fmax.at(last_times, membership[rows], times[rows])
    return membership
