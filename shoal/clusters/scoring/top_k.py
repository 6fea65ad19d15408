"""Approximate top-k search: each document's best clusters, without an exact score for every cluster.

The largest clusters are scored exactly. The others are ranked by their partial score, which uses only the
sparse part of the vectors, and only the best of those candidates are scored exactly.
"""

from typing import NamedTuple

import numpy as np

from shoal.clusters.scoring.inverted_index import add_row_dots
from shoal.jit import kernel, lean_kernel

Slot = int | np.uint32  # numba omits the negative-index check for an unsigned index


class TopKMatches(NamedTuple):
    slots: np.ndarray  # int64 [rows, top_k], best first, padded with -1
    scores: np.ndarray  # float32 [rows, top_k], -1 where there is no slot
    own_scores: np.ndarray  # float32 [rows]: the cosine with the row's own sum, excluding the row

    @classmethod
    def create_empty(cls, row_count: int, top_k: int) -> TopKMatches:
        """Return `row_count` rows of `top_k` columns that hold no match."""
        return cls(
            np.full((row_count, top_k), -1),
            np.full((row_count, top_k), -1, np.float32),
            np.zeros(row_count, np.float32),
        )


@kernel
def insert_match(slots: np.ndarray, scores: np.ndarray, slot: Slot, score: float | np.float32) -> None:
    """Insert a match into a list that is sorted by descending score, discarding the last match.

    Args:
        slots: int64 [matches]. Updated.
        scores: float32 [matches]. Updated.
        slot: The slot to insert.
        score: Its score, which must exceed the last of `scores`.
    """
    rank = len(slots) - 1
    while rank > 0 and scores[rank - 1] < score:
        slots[rank], scores[rank] = slots[rank - 1], scores[rank - 1]
        rank -= 1
    slots[rank], scores[rank] = slot, score


@kernel
def compute_dense_dot(left: np.ndarray, right: np.ndarray) -> np.float32:
    """Return the dot product of `left`, float32 [dimensions], and the equally long prefix of `right`."""
    total = np.float32(0)
    for dimension in range(len(left)):
        total += left[dimension] * right[dimension]
    return total


@lean_kernel
def insert_candidate(
    slot: Slot,
    partial_score: np.float32,
    candidates: np.ndarray,
    partial_scores: np.ndarray,
    min_score_ratio: np.float32,
) -> np.float32:
    """Insert a candidate, and return the partial score that the next candidate must exceed.

    Args:
        slot: The slot to insert.
        partial_score: Its score from the sparse part alone.
        candidates: int64 [candidates], slots by descending partial score. Updated.
        partial_scores: float32 [candidates]. Updated.
        min_score_ratio: The minimum partial score, as a fraction of the best one.
    """
    insert_match(candidates, partial_scores, slot, partial_score)
    return max(partial_scores[len(partial_scores) - 1], min_score_ratio * partial_scores[0])


@lean_kernel
def rank_slots(
    posting_slots: np.ndarray,
    posting_weights: np.ndarray,
    runs: np.ndarray,
    dense_sums: np.ndarray,
    squared_norms: np.ndarray,
    scales: np.ndarray,
    exact_slots: np.ndarray,
    exact_dense_dots: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    own_slots: np.ndarray,
    min_score_ratio: np.float32,
    sparse_dots: np.ndarray,
    candidates: np.ndarray,
    partial_scores: np.ndarray,
    top_slots: np.ndarray,
    top_scores: np.ndarray,
    own_scores: np.ndarray,
) -> None:
    """Fill the arrays of an empty `TopKMatches`. A score is a dot product times the slot's scale.

    Args:
        posting_slots: int32 [postings] of the inverted index.
        posting_weights: float32 [postings] of the inverted index.
        runs: uint32 [entries, 2], the posting range of each entry of the rows.
        dense_sums: float32 [slots, dimensions], the dense part of each sum.
        squared_norms: float64 [slots], the squared norm of each sum.
        scales: float32 [slots], 0 for an excluded slot.
        exact_slots: int64 [exact], the slots that are scored exactly for every row.
        exact_dense_dots: float32 [rows, exact], the dense dot products with those slots.
        starts: int64 [rows + 1], the first entry of each row. A row without entries gets no match.
        weights: float32 [entries].
        dense: float32 [rows, dimensions].
        own_slots: int64 [rows], the slot whose sum includes the row, or -1.
        min_score_ratio: The minimum partial score of a candidate, as a fraction of the best one.
        sparse_dots: float32 [slots], scratch space that must be all zeros.
        candidates: int64 [candidates], scratch space.
        partial_scores: float32 [candidates], scratch space.
        top_slots: Output for `TopKMatches.slots`.
        top_scores: Output for `TopKMatches.scores`.
        own_scores: Output for `TopKMatches.own_scores`.
    """
    top_k = top_slots.shape[1]
    candidate_count = len(candidates)
    for row in range(len(dense)):
        first_entry, end_entry, own_slot = starts[row], starts[row + 1], own_slots[row]
        if first_entry == end_entry:
            continue
        posting_count = add_row_dots(
            posting_slots, posting_weights, runs, weights, first_entry, end_entry, sparse_dots
        )
        if own_slot >= 0:
            dot = sparse_dots[own_slot] + compute_dense_dot(dense[row], dense_sums[own_slot])
            own_scores[row] = (dot - 1) / np.sqrt(max(squared_norms[own_slot] - 2 * dot + 1, 0.01))
            sparse_dots[own_slot] = 0
        row_slots, row_scores, cutoff = top_slots[row], top_scores[row], np.float32(0)
        for column in range(len(exact_slots)):
            slot = np.uint32(exact_slots[column])
            score = (sparse_dots[slot] + exact_dense_dots[row, column]) * scales[slot]
            cutoff = max(cutoff, min_score_ratio * sparse_dots[slot] * scales[slot])
            sparse_dots[slot] = 0
            if score > row_scores[top_k - 1] and slot != own_slot:
                insert_match(row_slots, row_scores, slot, score)
        for rank in range(candidate_count):
            partial_scores[rank] = 0
        if 2 * posting_count < len(scales):  # rereading the postings is faster than scanning every slot
            for entry in range(first_entry, end_entry):
                for posting in range(runs[entry, 0], runs[entry, 1]):
                    slot = np.uint32(posting_slots[posting])
                    partial_score = sparse_dots[slot] * scales[slot]
                    sparse_dots[slot] = 0
                    if partial_score > cutoff:
                        new_cutoff = insert_candidate(
                            slot, partial_score, candidates, partial_scores, min_score_ratio
                        )
                        cutoff = max(cutoff, new_cutoff)
        else:
            for candidate in range(len(scales)):
                partial_score = sparse_dots[candidate] * scales[candidate]
                sparse_dots[candidate] = 0
                if partial_score > cutoff:
                    new_cutoff = insert_candidate(
                        candidate, partial_score, candidates, partial_scores, min_score_ratio
                    )
                    cutoff = max(cutoff, new_cutoff)
        for rank in range(candidate_count):
            if partial_scores[rank] > min_score_ratio * partial_scores[0]:
                candidate = candidates[rank]
                dense_dot = compute_dense_dot(dense[row], dense_sums[candidate])
                score = partial_scores[rank] + dense_dot * scales[candidate]
                if score > row_scores[top_k - 1]:
                    insert_match(row_slots, row_scores, candidate, score)
