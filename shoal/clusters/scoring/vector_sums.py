"""The vector sums of groups of documents, from which every similarity in Shoal is computed.

A document's mean similarity to a group is its dot product with the group's sum, divided by the group's count.
"""

import numpy as np

from shoal.clusters.parameters import ScoringParameters
from shoal.clusters.scoring import inverted_index
from shoal.clusters.scoring.top_k import TopKMatches, rank_slots
from shoal.vectors.matrix import Vectors, ensure_capacity
from shoal.vectors.rows import compute_squared_norms


class VectorSums:
    """One vector sum per slot. The sparse parts share an inverted index; the dense parts are a matrix.

    A new instance has `slot_count` empty slots, with dense parts of `dimensions` elements.
    """

    def __init__(self, dimensions: int, slot_count: int = 0) -> None:
        self.slot_count = slot_count
        self._counts = np.zeros(slot_count, np.int64)
        self._squared_norms = np.zeros(slot_count)
        # For each slot, the total of the squared norms of its members' sparse parts.
        self._member_squared_norms = np.zeros(slot_count)
        self._dense = np.zeros((slot_count, dimensions), np.float32)
        # The hash table, posting slots and posting weights that `inverted_index` describes.
        self._index = (np.zeros((16, 4), np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))
        self._used_counts = np.zeros(2, np.int64)
        # Cached until the next change, because one maintenance run calls `take_sums` several times.
        self._cached_vectors: Vectors | None = None

    @classmethod
    def from_groups(cls, vectors: Vectors, groups: np.ndarray, slot_count: int) -> VectorSums:
        """Return the sums of `vectors` by group, in `slot_count` slots.

        `groups`, int [rows], is each row's slot. A row whose group is negative is omitted.
        """
        sums, rows = cls(vectors.dense.shape[1], slot_count), np.flatnonzero(groups >= 0)
        # One allocation suffices for short texts. It is capped because long texts share many features, and
        # need far fewer postings than they have entries.
        sums._reserve_capacity(min(len(vectors.features), 20_000))
        sums.add_rows(vectors, rows, groups[rows])
        return sums

    @property
    def counts(self) -> np.ndarray:
        """int64 [slots]: the number of vectors in each sum."""
        return self._counts[: self.slot_count]

    @property
    def squared_norms(self) -> np.ndarray:
        """float64 [slots]: the squared norm of each sum."""
        return self._squared_norms[: self.slot_count]

    @property
    def dense(self) -> np.ndarray:
        """float32 [slots, dimensions]: the dense part of each sum."""
        return self._dense[: self.slot_count]

    def compute_term_cohesions(self) -> np.ndarray:
        """Return float [slots]: the mean dot product between the sparse parts of two members."""
        sparse_squared_norms = self.squared_norms - np.vecdot(self.dense, self.dense)
        pairwise_totals = sparse_squared_norms - self._member_squared_norms[: self.slot_count]
        return pairwise_totals / (self.counts * (self.counts - 1)).clip(1)

    def add_slot(self) -> int:
        """Append an empty slot and return its index."""
        self.slot_count += 1
        self._cached_vectors = None
        self._counts = ensure_capacity(self._counts, self.slot_count)
        self._squared_norms = ensure_capacity(self._squared_norms, self.slot_count)
        self._member_squared_norms = ensure_capacity(self._member_squared_norms, self.slot_count)
        self._dense = ensure_capacity(self._dense, self.slot_count)
        return self.slot_count - 1

    def add_rows(self, vectors: Vectors, rows: np.ndarray, slots: np.ndarray, sign: int = 1) -> None:
        """Add `sign` (1 or -1) times each of the `rows` of `vectors` to the corresponding one of `slots`."""
        self._cached_vectors = None
        # Sorted by slot, a row finds its slot's postings at the end of their runs, where the search starts.
        order = np.argsort(slots, kind="stable")
        rows, slots = rows[order].astype(np.int64), slots[order].astype(np.int64)
        self._counts[: self.slot_count] += sign * np.bincount(slots, minlength=self.slot_count)
        sparse_squared_norms = compute_squared_norms(vectors.starts, vectors.weights, rows, np.float64)
        self._member_squared_norms[: self.slot_count] += sign * np.bincount(
            slots, sparse_squared_norms, self.slot_count
        )
        arrays = vectors.arrays
        while len(rows):
            processed_count = inverted_index.add_rows(
                *self._index,
                self._used_counts,
                self._dense,
                self._squared_norms,
                *arrays,
                rows,
                slots,
                float(sign),
            )
            rows, slots = rows[processed_count:], slots[processed_count:]
            if len(rows):
                self._reserve_capacity(int(vectors.starts[rows[0] + 1] - vectors.starts[rows[0]]))
        if sign < 0:
            is_empty = self._counts == 0
            self._squared_norms[is_empty], self._dense[is_empty] = 0, 0

    def remove_rows(self, vectors: Vectors, rows: np.ndarray, slots: np.ndarray) -> None:
        """Subtract each of the `rows` of `vectors` from the corresponding one of `slots`."""
        self.add_rows(vectors, rows, slots, -1)

    def compute_dots(self, vectors: Vectors, slots: np.ndarray | None = None) -> np.ndarray:
        """Return float32 [rows, slots]: the dot products of `vectors` with the sums in `slots`.

        If `slots` is None, all slots are used.
        """
        slots = np.arange(self.slot_count) if slots is None else slots.astype(np.int64)
        dots, scratch = vectors.dense @ self._dense[slots].T, np.empty(self.slot_count, np.float32)
        inverted_index.add_sparse_dots(
            *self._find_postings(vectors), vectors.starts, vectors.weights, scratch, slots, dots
        )
        return dots

    def compute_cosines(self, vectors: Vectors, slots: np.ndarray) -> np.ndarray:
        """Return float32 [rows, slots]: the cosines of the unit `vectors` with the sums in `slots`.

        The cosine with an empty slot is -1.
        """
        norms = np.sqrt(self.squared_norms[slots].clip(1e-6)).astype(np.float32)
        cosines = self.compute_dots(vectors, slots) / norms
        cosines[:, self.counts[slots] == 0] = -1
        return cosines

    def compute_paired_cosines(self, vectors: Vectors, slots: np.ndarray) -> np.ndarray:
        """Return float32 [rows]: the cosine of each of the unit `vectors` with its own entry of `slots`."""
        used_slots, columns = np.unique(slots, return_inverse=True)
        return self.compute_cosines(vectors, used_slots)[np.arange(len(slots)), columns]

    def take_sums(self, slots: np.ndarray) -> Vectors:
        """Return the sums in `slots` as vectors, which are not normalised."""
        if self._cached_vectors is None:
            self._cached_vectors = Vectors(
                *inverted_index.gather_sparse_rows(*self._index, self.slot_count), self.dense
            )
        return self._cached_vectors.take_rows(slots)

    def find_nearest(
        self,
        vectors: Vectors,
        parameters: ScoringParameters,
        score_multipliers: np.ndarray | None = None,
        own: np.ndarray | None = None,
    ) -> TopKMatches:
        """Return each row's best slots by cosine times score multiplier. Empty slots are excluded.

        Args:
            vectors: The query rows.
            parameters: The number of matches, and the limits of the approximate search.
            score_multipliers: float [slots], where 0 excludes a slot. None means 1 for every slot.
            own: int [rows], the slot whose sum includes each row, or -1. That slot is excluded from the row's
                matches and is scored, without the row, in `own_scores`. None means -1 for every row.
        """
        score_multipliers = np.ones(self.slot_count) if score_multipliers is None else score_multipliers
        usable_slots = np.flatnonzero((self.counts > 0) & (score_multipliers > 0))
        norms = np.sqrt(np.maximum(self.squared_norms[usable_slots], 1e-6))
        scales = np.zeros(self.slot_count, np.float32)
        scales[usable_slots] = score_multipliers[usable_slots] / norms
        largest_first = np.argsort(-self.counts[usable_slots], kind="stable")
        exact_slots = usable_slots[largest_first[: parameters.exact_cluster_count]]
        exact_dense_dots = vectors.dense @ self._dense[exact_slots].T
        matches = TopKMatches.create_empty(len(vectors), parameters.top_k)
        rank_slots(
            *self._find_postings(vectors),
            *(self._dense, self._squared_norms, scales, exact_slots, exact_dense_dots),
            *(vectors.starts, vectors.weights, vectors.dense),
            np.full(len(vectors), -1) if own is None else own.astype(np.int64),
            np.float32(parameters.min_partial_score_ratio),
            np.zeros_like(scales),
            np.empty(parameters.candidate_count, np.int64),
            np.empty(parameters.candidate_count, np.float32),
            *matches,
        )
        return matches

    def compute_member_scores(
        self, vectors: Vectors, slots: np.ndarray, parameters: ScoringParameters
    ) -> np.ndarray:
        """Return float [rows]: the cosine of each of `vectors` with the rest of the sum that includes it.

        `slots`, int [rows], has that sum's slot or -1. `parameters` is passed to `find_nearest`.
        """
        return self.find_nearest(vectors, parameters, np.zeros(self.slot_count), slots).own_scores

    def _find_postings(self, vectors: Vectors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the postings' slots and weights, and the posting range of each entry of `vectors`."""
        runs = np.empty((len(vectors.features), 2), np.uint32)
        inverted_index.find_runs(self._index[0], vectors.features, runs)
        return *self._index[1:], runs

    def _reserve_capacity(self, entry_count: int) -> None:
        """Rebuild the inverted index with capacity for at least `entry_count` more entries."""
        run_lengths = self._index[0][:, inverted_index.LENGTH]
        bucket_count = 1 << (3 * int(np.count_nonzero(run_lengths)) + 2 * entry_count).bit_length()
        posting_capacity = 5 * (int(run_lengths.sum()) + entry_count) + 1000
        index = (
            np.zeros((bucket_count, 4), np.int32),
            np.empty(posting_capacity, np.int32),
            np.empty(posting_capacity, np.float32),
        )
        inverted_index.repack_index(*self._index, *index, self._used_counts)
        self._index = index


def compute_similarities(vectors: Vectors) -> np.ndarray:
    """Return float32 [rows, rows]: the dot product of every pair of `vectors`."""
    return VectorSums.from_groups(vectors, np.arange(len(vectors)), len(vectors)).compute_dots(vectors)
