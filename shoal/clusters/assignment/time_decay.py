"""Event times and time decay: with a half-life, an idle cluster's scores decrease exponentially."""

import math
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

import numpy as np

from shoal.clusters.model.model import Model, get_latest_time
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, AssignmentParameters
from shoal.documents.records import Document

# A timestamp further ahead than this is a producer error. It is ignored, or every cluster would decay.
MAX_SECONDS_AHEAD = 86_400
# Documents of a batch whose median timestamp is the batch's event time.
TIME_SAMPLE_SIZE = 16


class Timestamped(Protocol):
    @property
    def timestamp(self) -> datetime | None: ...


def get_event_times(documents: Sequence[Timestamped]) -> np.ndarray:
    """Return the timestamps of `documents` in Unix seconds; NaN if missing or too far in the future."""
    times = np.array(
        [document.timestamp.timestamp() if document.timestamp else np.nan for document in documents]
    )
    return np.where(times > time.time() + MAX_SECONDS_AHEAD, np.nan, times)


def estimate_batch_time(documents: Sequence[Document]) -> float | None:
    """Return the median event time of a sample of `documents` in Unix seconds, or None if it has none."""
    times = get_event_times(
        [document for document in documents[:: len(documents) // TIME_SAMPLE_SIZE + 1] if document.timestamp]
    )
    times = np.sort(times[~np.isnan(times)])
    return float(times[len(times) // 2]) if len(times) else None


def compute_last_times(
    model: Model, documents: Sequence[Document], cluster_ids: Sequence[str | None], batch_time: float | None
) -> dict[str, float]:
    """Return the newest event time among each cluster's documents, in Unix seconds, by cluster id.

    A document with no valid timestamp counts as current: the later of `batch_time` and the model's latest
    time. So does one that joins a cluster whose earlier members had no timestamp.

    Args:
        model: The clusters before the batch.
        documents: The batch.
        cluster_ids: Each document's cluster, or None.
        batch_time: The result of `estimate_batch_time`.
    """
    if (current_time := get_latest_time(model.latest_time, batch_time)) is None:
        return {}
    last_times = dict[str, float]()
    for cluster_id, seconds in zip(
        cluster_ids, np.nan_to_num(get_event_times(documents), nan=current_time).tolist(), strict=True
    ):
        if cluster_id and seconds > last_times.get(cluster_id, -math.inf):
            last_times[cluster_id] = seconds
    for cluster_id, seconds in last_times.items():
        if cluster_id in model.clusters and model.clusters[cluster_id].last_time is None:
            last_times[cluster_id] = max(seconds, current_time)
    return last_times


def compute_batch_ends(
    documents: Sequence[Document],
    half_life: timedelta | None,
    parameters: AssignmentParameters = DEFAULT_MODEL_PARAMETERS.assignment,
) -> list[int]:
    """Return the exclusive end indices that split `documents` into batches of a limited event time span.

    A file then gets the same time decay as a live stream. The limit is a fraction of `half_life`, set in
    `parameters`. If `half_life` is None, there is one batch.
    """
    if half_life is None:
        return [len(documents)]
    max_span_seconds = parameters.max_batch_half_lives * half_life.total_seconds()
    periods = np.fmax.accumulate(get_event_times(documents)) // max_span_seconds
    return [*(np.flatnonzero(np.diff(periods) > 0) + 1).tolist(), len(documents)]


def compute_decay_multipliers(
    model: Model, event_time: float | None, half_life: timedelta | None
) -> np.ndarray:
    """Return float [slots]: `0.5 ** (idle_seconds / half_life)` for each cluster of `model`.

    `idle_seconds` is `event_time` (Unix seconds) minus the cluster's `last_time`, and at least 0. Every
    multiplier is 1 if `event_time` or `half_life` is None.
    """
    if half_life is None or event_time is None:
        return np.ones(model.sums.slot_count)
    idle_seconds = [
        event_time - (cluster.last_time or event_time) if cluster else 0.0
        for cluster in model.clusters_by_slot
    ]
    return 0.5 ** (np.array(idle_seconds).clip(0) / half_life.total_seconds())
