"""Selects the samples that represent a cluster.

Every distinct member becomes a sample until the cluster reaches its sample capacity. After that, a decreasing
fraction of the arrivals is admitted, and each replaces the oldest sample, so the samples track concept drift.
"""

from collections.abc import Sequence

import numpy as np

from shoal.clusters.assignment.subclusters import group_samples
from shoal.clusters.assignment.time_decay import get_event_times
from shoal.clusters.model.change import PackedSamples
from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, SamplingParameters
from shoal.clusters.scoring.top_k import compute_dense_dot
from shoal.clusters.scoring.vector_sums import compute_similarities
from shoal.documents.records import Document
from shoal.jit import lean_kernel
from shoal.vectors.matrix import VectorArrays, Vectors
from shoal.vectors.rows import compute_squared_norms


def compute_sample_capacity(
    cohesion: float, cluster_count: int, parameters: SamplingParameters = DEFAULT_MODEL_PARAMETERS.sampling
) -> int:
    """Return the number of samples that one cluster may hold.

    Clusters with a lower `cohesion` (the typical mean cosine between members) need more samples to reach the
    signal-to-noise ratio in `parameters`. The total sample budget is divided by `cluster_count`.
    """
    target_count = round(parameters.signal_to_noise_ratio * (1 - cohesion) / cohesion)
    return min(
        max(target_count, parameters.min_samples), _compute_budget_per_cluster(cluster_count, parameters)
    )


def get_stream_capacity(model: Model) -> int:
    """Return the samples that a cluster of `model` may hold after a batch. A young model keeps them all."""
    parameters = model.parameters.sampling
    if model.calibration.is_young:
        return parameters.total_sample_budget
    return compute_sample_capacity(model.calibration.median_cohesion, len(model.clusters), parameters)


def _compute_budget_per_cluster(cluster_count: int, parameters: SamplingParameters) -> int:
    budget = parameters.total_sample_budget // max(cluster_count, 1)
    return min(max(budget, parameters.min_samples), parameters.max_samples)


def pack_samples(
    documents: Sequence[Document],
    vectors: Vectors,
    rows: np.ndarray,
    cluster_ids: list[str],
    parameters: SamplingParameters = DEFAULT_MODEL_PARAMETERS.sampling,
) -> PackedSamples:
    """Return the selected documents as samples in their stored form.

    Args:
        documents: The batch.
        vectors: One row per document.
        rows: The indices of the documents to pack.
        cluster_ids: The cluster of each of `rows`.
        parameters: Provides the length at which texts are truncated.
    """
    sample_documents = [documents[row] for row in rows.tolist()]
    return PackedSamples.from_vectors(
        [document.id for document in sample_documents],
        [(document.text or "")[: parameters.max_text_characters] for document in sample_documents],
        cluster_ids,
        get_event_times(sample_documents),
        vectors.take_rows(rows),
    )


def select_new_samples(
    model: Model,
    vectors: Vectors,
    slots: np.ndarray,
    scores: np.ndarray,
    sizes: np.ndarray,
    in_noise_burst: bool,
) -> np.ndarray:
    """Return the rows of a batch that become samples.

    Args:
        model: The clusters before the batch.
        vectors: One row per document of the batch.
        slots: int [rows]: the assigned slot or -1. Slots from `model.sums.slot_count` are new clusters.
        scores: float [rows]: the score for that slot.
        sizes: int [rows]: the size of the row's cluster, including the batch.
        in_noise_burst: If true, only provisional and new clusters receive samples.
    """
    calibration = model.calibration
    parameters = model.parameters.sampling
    capacity = get_stream_capacity(model)
    padded_slots = np.minimum(slots, model.sums.slot_count)
    has_capacity = np.append(model.sums.counts, 0)[padded_slots] < capacity
    admission_rates = np.maximum(
        parameters.turnover * capacity / sizes.clip(1), parameters.min_admission_rate
    )
    admission_rates *= scores >= calibration.outlier_threshold
    random_values = np.random.default_rng([model.seed, model.document_count]).random(len(slots))
    is_admitted = (slots >= 0) & (has_capacity | (random_values < admission_rates))
    if in_noise_burst and not calibration.is_young:
        is_admitted &= np.append(model.get_state_mask("provisional"), True)[padded_slots]
    rows = np.flatnonzero(is_admitted)
    return select_distinct_rows(model, vectors, slots, rows, capacity)


def select_distinct_rows(
    model: Model, vectors: Vectors, slots: np.ndarray, rows: np.ndarray, max_rows_per_slot: int
) -> np.ndarray:
    """Return those of `rows` that duplicate neither an earlier row nor a sample of the same slot.

    Args:
        model: Provides the existing samples and the duplicate threshold.
        vectors: One row per document.
        slots: int [documents]: each document's slot.
        rows: The candidate indices into `vectors`, in order of preference.
        max_rows_per_slot: The limit on the rows returned for one slot.
    """
    duplicate_cosine = model.parameters.sampling.duplicate_cosine
    min_dense_dots = (
        np.float32(duplicate_cosine) - compute_squared_norms(vectors.starts, vectors.weights)[rows]
    )
    slot_count = slots.max(initial=0) + 1
    keep_mask = np.empty(len(rows), bool)
    mask_distinct_rows(
        *(model.samples.vectors.arrays, model.samples.slots, vectors.arrays, slots.astype(np.int64), rows),
        min_dense_dots,
        duplicate_cosine,
        *(np.full(slot_count, max_rows_per_slot), np.full(slot_count, -1), np.full(len(rows), -1), keep_mask),
    )
    return rows[keep_mask]


def select_typical_samples(model: Model, cluster_id: str, max_count: int) -> list[int]:
    """Return up to `max_count` sample rows of `model` that represent `cluster_id`, the most central first.

    Each further row is the one that most raises the samples' similarity to their nearest selected row (greedy
    facility location), so a cluster with several subtopics shows each of them.
    """
    rows = model.get_sample_rows(cluster_id)
    similarities = compute_similarities(model.samples.vectors.take_rows(rows))
    coverage = np.zeros(len(rows))
    selected: list[int] = []
    for _ in range(min(max_count, len(rows))):
        totals = np.maximum(similarities, coverage).sum(axis=1)
        totals[selected] = -np.inf
        selected.append(int(totals.argmax()))
        coverage = np.maximum(coverage, similarities[selected[-1]])
    return rows[selected].tolist()


def select_displaced_samples(model: Model, new_sample_counts: np.ndarray) -> list[str]:
    """Return the ids of the oldest samples of the clusters in `model` that would exceed their capacity.

    `new_sample_counts` is int [slots]: the number of samples that the batch adds to each slot.
    """
    arrivals = new_sample_counts[: model.sums.slot_count]
    # A cluster with no new samples is limited only by the total budget, or any batch could evict from it.
    budget = _compute_budget_per_cluster(len(model.clusters), model.parameters.sampling)
    capacity = get_stream_capacity(model)
    capacities = np.where(arrivals, capacity, max(capacity, budget))
    excess = model.sums.counts + arrivals - capacities
    slots = np.flatnonzero(excess > 0)
    dropped_ids = []
    for slot, rows in zip(slots.tolist(), model.get_sample_rows_by_slot(slots), strict=True):
        if model.get_cluster_at_slot(slot).user_merged:
            rows = _order_by_age_within_subclusters(model, rows)
        dropped_ids += [model.samples.ids[row] for row in rows[: excess[slot]].tolist()]
    return dropped_ids


def _order_by_age_within_subclusters(model: Model, rows: np.ndarray) -> np.ndarray:
    """Order a user-merged cluster's sample `rows` so that the largest subcluster loses its oldest first.

    By age alone, one side of the merge could lose every sample to the other.
    """
    subclusters = group_samples(model, rows)
    newer_counts = np.zeros(len(rows), np.int64)
    for subcluster in np.unique(subclusters):
        newer_counts[subclusters == subcluster] = np.arange(np.count_nonzero(subclusters == subcluster))[::-1]
    return rows[np.argsort(-newer_counts, kind="stable")]


@lean_kernel
def is_duplicate(
    vectors: VectorArrays,
    row: int,
    other_vectors: VectorArrays,
    other_row: int,
    min_dense_dot: np.float32,
    duplicate_cosine: float,
) -> bool:
    """Return whether two unit vectors have a cosine of at least `duplicate_cosine`.

    Args:
        vectors: Row starts [rows + 1], features and weights [entries], and dense [rows, dimensions].
        row: The first vector's index in `vectors`.
        other_vectors: The same layout as `vectors`.
        other_row: The second vector's index in `other_vectors`.
        min_dense_dot: The dense dot product below which the sparse channel cannot reach the threshold. Most
            pairs are rejected by this test.
        duplicate_cosine: The threshold.
    """
    starts, features, weights, dense = vectors
    other_starts, other_features, other_weights, other_dense = other_vectors
    dot = compute_dense_dot(dense[row], other_dense[other_row])
    if dot < min_dense_dot:
        return False
    squared_distance = np.float32(0)  # over the entries visited so far
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        other_weight = np.float32(0)
        for other_entry in range(np.uint64(other_starts[other_row]), np.uint64(other_starts[other_row + 1])):
            other_weight += other_weights[other_entry] * np.float32(
                features[entry] == other_features[other_entry]
            )
        dot += weights[entry] * other_weight
        squared_distance += (weights[entry] - other_weight) ** 2
        if squared_distance > 2 * (1 - duplicate_cosine):
            return False
    return bool(dot >= duplicate_cosine)


@lean_kernel
def mask_distinct_rows(
    sample_vectors: VectorArrays,
    sample_slots: np.ndarray,
    vectors: VectorArrays,
    slots: np.ndarray,
    rows: np.ndarray,
    min_dense_dots: np.ndarray,
    duplicate_cosine: float,
    capacities: np.ndarray,
    chain_heads: np.ndarray,
    chain_next: np.ndarray,
    keep_mask: np.ndarray,
) -> None:
    """Fill `keep_mask` with the `rows` that fit their slot's capacity and duplicate no row or sample in it.

    Args:
        sample_vectors: The existing samples, in the layout that `is_duplicate` describes.
        sample_slots: int [samples]: their slots.
        vectors: The batch, in the same layout.
        slots: int [documents]: each document's slot.
        rows: int [candidates]: indices into `vectors`.
        min_dense_dots: float32 [candidates]: see `is_duplicate`.
        duplicate_cosine: The cosine from which two vectors are duplicates.
        capacities: int [slots]: the number of rows that each slot may take. Decremented in place.
        chain_heads: int [slots], initially -1: the head of each slot's linked list of kept candidates.
        chain_next: int [candidates], initially -1: the next (earlier) candidate in that list.
        keep_mask: bool [candidates]: the output.
    """
    for index, row in enumerate(rows):
        slot = slots[row]
        keep_mask[index] = capacities[slot] > 0
        other_index = chain_heads[slot]
        while other_index >= 0 and keep_mask[index]:
            keep_mask[index] = not is_duplicate(
                vectors, row, vectors, rows[other_index], min_dense_dots[index], duplicate_cosine
            )
            other_index = chain_next[other_index]
        if keep_mask[index]:
            chain_next[index] = chain_heads[slot]
            chain_heads[slot] = index
            capacities[slot] -= 1
    for sample, slot in enumerate(sample_slots):
        index = chain_heads[slot] if 0 <= slot < len(chain_heads) else -1
        while index >= 0:
            keep_mask[index] = keep_mask[index] and not is_duplicate(
                vectors, rows[index], sample_vectors, sample, min_dense_dots[index], duplicate_cosine
            )
            index = chain_next[index]
