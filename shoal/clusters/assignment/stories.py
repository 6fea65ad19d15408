"""Assigns a batch at the granularity of stories."""

import numpy as np

from shoal.clusters.grouping.stories import extend_stories
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors


def assign_stories(model: Model, vectors: Vectors, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's slot, or -1 if it is empty, and score. New slots start at `model.sums.slot_count`.

    `vectors` has one row per document, and `times` their times in Unix seconds, or NaN.
    """
    slots, scores = np.full(len(vectors), -1), np.full(len(vectors), -1, np.float32)
    if not len(rows := np.flatnonzero(~vectors.empty_mask)):
        return slots, scores
    slot_count = model.sums.slot_count
    slots[rows] = extend_stories(
        model.sums, model.get_last_times(), vectors.take_rows(rows), times[rows], model.parameters
    )
    new_sums = VectorSums.from_groups(vectors, slots - slot_count, max(0, slots.max() + 1 - slot_count))
    for sums, first_slot in ((model.sums, 0), (new_sums, slot_count)):
        rows = np.flatnonzero((slots >= first_slot) & (slots < first_slot + sums.slot_count))
        scores[rows] = sums.compute_paired_cosines(vectors.take_rows(rows), slots[rows] - first_slot)
    return slots, scores
