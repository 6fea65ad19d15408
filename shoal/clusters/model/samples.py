"""Columnar storage for the sample documents that represent the clusters."""

from datetime import UTC, datetime

import numpy as np

from shoal.documents.records import Document
from shoal.vectors.matrix import Vectors, ensure_capacity

DROPPED_SLOT = -1


class Samples:
    """Sample rows in order of arrival, whose dense vectors have `dimensions` elements.

    A dropped row keeps its index, with the slot DROPPED_SLOT, until `to_compacted` removes it.
    """

    def __init__(self, dimensions: int) -> None:
        self.ids: list[str] = []
        self.texts: list[str] = []
        self.rows: dict[str, int] = {}  # document id -> row, without dropped rows
        self._slots = np.zeros(0, np.int32)
        self._times = np.zeros(0)
        self._starts = np.zeros(1, np.int64)
        self._features = np.zeros(0, np.int32)
        self._weights = np.zeros(0, np.float32)
        self._dense = np.zeros((0, dimensions), np.float32)

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, document_id: str) -> bool:
        return document_id in self.rows

    @property
    def slots(self) -> np.ndarray:
        """int32 [rows]: the slot of each sample's cluster, or DROPPED_SLOT."""
        return self._slots[: len(self.ids)]

    @property
    def times(self) -> np.ndarray:
        """float64 [rows]: each document's timestamp in Unix seconds, or NaN if it had none."""
        return self._times[: len(self.ids)]

    @property
    def vectors(self) -> Vectors:
        """A view of the vectors of all rows, including dropped rows."""
        starts = self._starts[: len(self.ids) + 1]
        return Vectors(
            starts, self._features[: starts[-1]], self._weights[: starts[-1]], self._dense[: len(self.ids)]
        )

    @property
    def live_rows(self) -> np.ndarray:
        """The indices of the rows that are not dropped."""
        return np.flatnonzero(self.slots != DROPPED_SLOT)

    def get_rows(self, document_ids: list[str]) -> np.ndarray:
        """Return the rows of `document_ids`, omitting the ids that are not samples."""
        return np.array([self.rows[id] for id in document_ids if id in self.rows], np.int64)

    def get_document(self, row: int) -> Document:
        """Return the id, stored text and timestamp of the sample in `row`."""
        seconds = self.times[row]
        timestamp = None if np.isnan(seconds) else datetime.fromtimestamp(seconds, UTC)
        return Document(self.ids[row], self.texts[row], timestamp)

    def append_rows(
        self, ids: list[str], texts: list[str], slots: np.ndarray, times: np.ndarray, vectors: Vectors
    ) -> np.ndarray:
        """Append samples and return their row indices.

        Args:
            ids: The document ids, none of which may be a sample already.
            texts: The text of each document.
            slots: The slot of each document's cluster.
            times: Each document's timestamp in Unix seconds, or NaN.
            vectors: The vector of each document.
        """
        first_row, end_row = len(self.ids), len(self.ids) + len(ids)
        first_entry = self._starts[first_row]
        self._slots = _write_values(self._slots, first_row, slots)
        self._times = _write_values(self._times, first_row, times)
        self._dense = _write_values(self._dense, first_row, vectors.dense)
        self._starts = _write_values(self._starts, first_row + 1, vectors.starts[1:] + first_entry)
        self._features = _write_values(self._features, first_entry, vectors.features)
        self._weights = _write_values(self._weights, first_entry, vectors.weights)
        self.ids += ids
        self.texts += texts
        self.rows.update(zip(ids, range(first_row, end_row), strict=True))
        return np.arange(first_row, end_row)

    def drop_rows(self, rows: np.ndarray) -> None:
        """Mark the distinct live `rows` as dropped, and release their texts."""
        self._slots[rows] = DROPPED_SLOT
        for row in rows.tolist():
            del self.rows[self.ids[row]]
            self.texts[row] = ""

    def to_compacted(self) -> Samples:
        """Return a copy without the dropped rows."""
        rows = self.live_rows
        compacted = Samples(self._dense.shape[1])
        compacted.append_rows(
            [self.ids[row] for row in rows],
            [self.texts[row] for row in rows],
            self.slots[rows],
            self.times[rows],
            self.vectors.take_rows(rows),
        )
        return compacted


def _write_values(column: np.ndarray, offset: int, values: np.ndarray) -> np.ndarray:
    """Write `values` at `offset`, and return `column` or, if it was too short, its enlarged copy."""
    column = ensure_capacity(column, offset + len(values))
    column[offset : offset + len(values)] = values
    return column
