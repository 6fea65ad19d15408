"""Kernels for CSR rows, where row i is the entries `starts[i]:starts[i + 1]` of flat arrays."""

from typing import NamedTuple

import numpy as np

from shoal.jit import kernel
from shoal.text.keys import compute_table_size, hash_to_slot

_BISECTION_STEPS = 10  # iterations of the binary search for a row's cut-off weight


class SparseRows(NamedTuple):
    """One sparse channel."""

    starts: np.ndarray  # int64 [rows + 1]
    features: np.ndarray  # int32 [entries]
    weights: np.ndarray  # float32 [entries]


@kernel
def sum_duplicates(starts: np.ndarray, features: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, ...]:
    """Merge the duplicate features of each row, in order of first occurrence.

    `starts` is int64 [rows + 1], `features` int32 [entries] and `values` float32 [entries]. Returns the new
    starts, and for each distinct feature of a row the index of its first entry and the sum of its values.
    """
    new_starts = np.zeros(len(starts), np.int64)
    first_entries, totals = np.empty(len(features), np.int64), np.empty(len(features), np.float32)
    max_row_length = count = 0
    for row in range(len(starts) - 1):
        max_row_length = max(max_row_length, starts[row + 1] - starts[row])
    # A slot of an earlier row holds an index below `new_starts[row]`, so the table is never cleared.
    slots = np.full(compute_table_size(4 * max_row_length), -1, np.int32)
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            slot = hash_to_slot(np.uint64(features[entry]), len(slots))
            while slots[slot] >= new_starts[row] and features[first_entries[slots[slot]]] != features[entry]:
                slot = (slot + 1) & (len(slots) - 1)
            if slots[slot] < new_starts[row]:
                slots[slot] = count
                first_entries[count] = entry
                totals[count] = 0
                count += 1
            totals[slots[slot]] += values[entry]
        new_starts[row + 1] = count
    return new_starts, first_entries[:count], totals[:count]


@kernel
def compute_row_maxima(starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return float32 [rows]: the maximum of each row's `weights`, or 0. `starts` is int64 [rows + 1]."""
    maxima = np.zeros(len(starts) - 1, np.float32)
    for row in range(len(maxima)):
        for weight in weights[starts[row] : starts[row + 1]]:
            maxima[row] = max(maxima[row], weight)
    return maxima


@kernel
def select_top_entries(
    starts: np.ndarray, weights: np.ndarray, min_ratio: float, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the new starts and the int64 indices of the highest positive entries of each row.

    Weights within a thousandth of the row's maximum from the cut-off are ties, and earlier entries win.

    Args:
        starts: int64 [rows + 1].
        weights: float32 [entries].
        min_ratio: The minimum weight, as a fraction of the row's maximum.
        max_count: The maximum number of entries in a row.
    """
    new_starts = np.zeros(len(starts), np.int64)
    kept_entries = np.empty(len(weights) + 1, np.int64)
    count = 0
    for row, max_weight in enumerate(compute_row_maxima(starts, weights)):
        row_weights = weights[starts[row] : starts[row + 1]]
        low, high = np.float32(min_ratio * max_weight), max_weight
        remaining_capacity = max_count
        for _ in range(_BISECTION_STEPS if len(row_weights) > max_count else 0):
            middle, count_above = (low + high) / np.float32(2), 0
            for entry in range(len(row_weights)):
                count_above += row_weights[entry] > middle
            if count_above > max_count:
                low = middle
            else:
                high, remaining_capacity = middle, max_count - count_above
        for entry, weight in enumerate(row_weights):
            is_kept_tie = (weight >= low) & (weight > 0) & (weight <= high) & (remaining_capacity > 0)
            kept_entries[count] = starts[row] + entry
            count += (weight > high) | is_kept_tie
            remaining_capacity -= is_kept_tie
        new_starts[row + 1] = count
    return new_starts, kept_entries[:count]


def compute_squared_norms(
    starts: np.ndarray, weights: np.ndarray, rows: np.ndarray | None = None, dtype: type = np.float32
) -> np.ndarray:
    """Return the squared norm of each selected row.

    Args:
        starts: int64 [all rows + 1].
        weights: float32 [entries].
        rows: The row indices, or None for all rows.
        dtype: The type in which the squares are accumulated and returned.
    """
    rows = np.arange(len(starts) - 1) if rows is None else rows
    return _sum_squares(starts, weights, rows, np.dtype(dtype))


@kernel
def _sum_squares(starts: np.ndarray, weights: np.ndarray, rows: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """`starts` is int64 [all rows + 1], `weights` float32 [entries], `rows` int64 [selected rows]."""
    squared_norms = np.zeros(len(rows), dtype)
    for index, row in enumerate(rows):
        for weight in weights[starts[row] : starts[row + 1]]:
            squared_norms[index] += weight * weight
    return squared_norms


@kernel
def _append_channel(
    starts: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    ends: np.ndarray,
    all_features: np.ndarray,
    all_weights: np.ndarray,
) -> None:
    """Copy each row, multiplied by its scale, into the `all_` arrays at `ends[row]`, and advance `ends`.

    `starts` is [rows + 1], `features` and `weights` are [entries], and `scales` and `ends` are [rows].
    """
    for row, scale in enumerate(scales):
        offset = ends[row]
        for entry in range(starts[row], starts[row + 1]):
            all_features[offset], all_weights[offset] = features[entry], weights[entry] * scale
            offset += 1
        ends[row] = offset


def concatenate_channels(channels: list[SparseRows], scales: np.ndarray) -> SparseRows:
    """Return `channels` joined row by row and multiplied by `scales`, which is float32 [channels, rows]."""
    starts = np.sum([channel.starts for channel in channels], axis=0)
    joined = SparseRows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32))
    ends = starts[:-1].copy()
    for channel, scale in zip(channels, scales, strict=True):
        _append_channel(*channel, scale, ends, joined.features, joined.weights)
    return joined
