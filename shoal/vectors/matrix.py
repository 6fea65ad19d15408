"""The vectors of many documents, as flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Sparse features have indices below this limit. A feature has the same index in every process.
FEATURE_COUNT = 1 << 21

VectorArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Vectors:
    """A CSR matrix and a dense matrix with one row per document.

    Row i has `weights[starts[i]:starts[i + 1]]` at those `features`, and `dense[i]`. The two parts together
    have unit norm, so a dot product is a cosine. A document with no usable word has norm 0. A feature occurs
    at most once in a row, in no particular order.
    """

    starts: np.ndarray  # int64 [rows + 1]
    features: np.ndarray  # int32 [entries]
    weights: np.ndarray  # float32 [entries]
    dense: np.ndarray  # float32 [rows, dimensions]

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def arrays(self) -> VectorArrays:
        """The four arrays as a tuple, which a kernel can take as an argument."""
        return self.starts, self.features, self.weights, self.dense

    @property
    def empty_mask(self) -> np.ndarray:
        """bool [rows]: the documents with no usable word."""
        return self.starts[1:] == self.starts[:-1]

    def take_rows(self, rows: np.ndarray) -> Vectors:
        """Return a copy of the rows at the indices `rows`, in that order."""
        source_starts = self.starts.take(rows)
        lengths = self.starts[1:].take(rows) - source_starts
        starts = compute_row_starts(lengths)
        entries = np.repeat(source_starts - starts[:-1], lengths) + np.arange(starts[-1])
        return Vectors(
            starts, self.features.take(entries), self.weights.take(entries), self.dense.take(rows, 0)
        )

    @staticmethod
    def from_batches(batches: Sequence[Vectors]) -> Vectors:
        """Return the rows of all `batches`, concatenated in order."""
        return Vectors(
            compute_row_starts(np.concatenate([np.diff(batch.starts) for batch in batches])),
            np.concatenate([batch.features for batch in batches]),
            np.concatenate([batch.weights for batch in batches]),
            np.concatenate([batch.dense for batch in batches]),
        )


def compute_row_starts(lengths: np.ndarray) -> np.ndarray:
    """Return the int64 [rows + 1] CSR offsets of rows with the given `lengths`."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def compute_row_indices(starts: np.ndarray) -> np.ndarray:
    """Return int64 [entries]: the row of each entry under the CSR offsets `starts`."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def ensure_capacity(array: np.ndarray, row_count: int) -> np.ndarray:
    """Return `array` if it has at least `row_count` rows, or else a zero-padded copy of twice that count."""
    if row_count <= len(array):
        return array
    grown = np.zeros((2 * row_count, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
