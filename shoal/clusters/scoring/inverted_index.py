"""Kernels for an inverted index that maps each feature to its weight in each slot's vector sum.

The index is three arrays. `table`, int32 [buckets, 4], is an open-addressing hash table whose bucket count is
a power of two. A bucket holds the feature plus one (0 if the bucket is free), and the start, length and
capacity of the feature's run: its consecutive postings in `posting_slots`, int32 [postings], and
`posting_weights`, float32 [postings]. A full run is moved to the end of those arrays with twice the capacity.

An entry is one (feature, weight) pair of a sparse row of `Vectors`.
"""

import numpy as np

from shoal.jit import kernel, lean_kernel, prefetch

KEY, START, LENGTH, CAPACITY = range(4)
# A posting whose absolute weight is below this after a subtraction is rounding error, and is deleted.
ZERO_WEIGHT_TOLERANCE = 1e-4
_PREFETCH_DISTANCE = 8  # in entries


@kernel
def hash_feature(table: np.ndarray, feature: int) -> int:
    """Return the bucket of `table` at which probing for `feature` starts."""
    return (int(feature) * 0x9E3779B1 >> 15) & (len(table) - 1)


@kernel
def find_bucket(table: np.ndarray, feature: int) -> int:
    """Return the bucket of `table` that holds `feature`, or the free bucket in which to insert it."""
    bucket, mask = hash_feature(table, feature), len(table) - 1
    while table[bucket, KEY] != feature + 1 and table[bucket, KEY] != 0:
        bucket = (bucket + 1) & mask
    return bucket


@lean_kernel
def add_rows(
    table: np.ndarray,
    posting_slots: np.ndarray,
    posting_weights: np.ndarray,
    used_counts: np.ndarray,
    dense_sums: np.ndarray,
    squared_norms: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
    dense: np.ndarray,
    rows: np.ndarray,
    target_slots: np.ndarray,
    sign: float,
) -> int:
    """Add `sign` times each of `rows` to its slot's sum, and return the number of rows processed.

    The kernel stops before a row that might exceed the capacity of the index. The caller then enlarges the
    index and passes the remaining rows.

    Args:
        table: The index's hash table.
        posting_slots: The slot of each posting.
        posting_weights: The weight of each posting.
        used_counts: int64 [2], the numbers of occupied buckets and of allocated postings. Updated.
        dense_sums: float32 [slots, dimensions], the dense part of each sum. Updated.
        squared_norms: float64 [slots], the squared norm of each sum. Updated.
        starts: int64 [vectors + 1], the first entry of each vector.
        features: int32 [entries].
        weights: float32 [entries].
        dense: float32 [vectors, dimensions].
        rows: int64 [rows], the indices of the vectors to add.
        target_slots: int64 [rows], the slot to which each row is added.
        sign: 1.0 to add, -1.0 to subtract.
    """
    for row_index in range(len(rows)):
        row, slot = rows[row_index], target_slots[row_index]
        entry_count = starts[row + 1] - starts[row]
        if 2 * (used_counts[0] + entry_count) > len(table):
            return row_index
        if used_counts[1] + entry_count * 2 * len(squared_norms) > len(posting_slots):
            required_postings = 0
            for entry in range(starts[row], starts[row + 1]):
                required_postings += 2 * table[find_bucket(table, features[entry]), LENGTH] + 1
            if used_counts[1] + required_postings > len(posting_slots):
                return row_index
        next_row = rows[min(row_index + 1, len(rows) - 1)]
        for entry in range(starts[next_row], starts[next_row + 1]):
            prefetch(table, table.strides[0] * hash_feature(table, features[entry]))
        sparse_norm_delta, dense_norm_delta = 0.0, np.float32(0)
        for entry in range(starts[row], starts[row + 1]):
            bucket = find_bucket(table, features[entry])
            if table[bucket, KEY] == 0:
                table[bucket, KEY] = features[entry] + 1
                used_counts[0] += 1
            start, length = table[bucket, START], table[bucket, LENGTH]
            posting = start + length - 1
            while posting >= start and posting_slots[posting] != slot:
                posting -= 1
            if posting < start:
                if length == table[bucket, CAPACITY]:
                    for offset in range(length):
                        posting_slots[used_counts[1] + offset] = posting_slots[start + offset]
                        posting_weights[used_counts[1] + offset] = posting_weights[start + offset]
                    start = table[bucket, START] = used_counts[1]
                    table[bucket, CAPACITY] = 2 * length + 1
                    used_counts[1] += 2 * length + 1
                posting = start + length
                posting_slots[posting], posting_weights[posting] = slot, 0.0
                length += 1
            old_weight = posting_weights[posting]
            posting_weights[posting] = old_weight + sign * weights[entry]
            sparse_norm_delta += np.float64(posting_weights[posting]) ** 2 - np.float64(old_weight) ** 2
            if sign < 0 and abs(posting_weights[posting]) < ZERO_WEIGHT_TOLERANCE:
                length -= 1
                posting_slots[posting] = posting_slots[start + length]
                posting_weights[posting] = posting_weights[start + length]
            table[bucket, LENGTH] = length
        for dimension in range(dense.shape[1]):
            delta = np.float32(sign) * dense[row, dimension]
            dense_norm_delta += delta * (np.float32(2) * dense_sums[slot, dimension] + delta)
            dense_sums[slot, dimension] += delta
        squared_norms[slot] += sparse_norm_delta + dense_norm_delta
    return len(rows)


@kernel
def repack_index(
    table: np.ndarray,
    posting_slots: np.ndarray,
    posting_weights: np.ndarray,
    new_table: np.ndarray,
    new_posting_slots: np.ndarray,
    new_posting_weights: np.ndarray,
    used_counts: np.ndarray,
) -> None:
    """Copy the non-empty runs into a new index, without gaps or spare capacity.

    Args:
        table: The old hash table.
        posting_slots: The slot of each old posting.
        posting_weights: The weight of each old posting.
        new_table: The new hash table, all zeros.
        new_posting_slots: Output for the slots.
        new_posting_weights: Output for the weights.
        used_counts: int64 [2], output for the numbers of occupied buckets and of allocated postings.
    """
    used_counts[:] = 0
    for old_bucket in range(len(table)):
        start, length = table[old_bucket, START], table[old_bucket, LENGTH]
        if length:
            bucket = find_bucket(new_table, table[old_bucket, KEY] - 1)
            new_table[bucket, KEY], new_table[bucket, START] = table[old_bucket, KEY], used_counts[1]
            new_table[bucket, LENGTH] = new_table[bucket, CAPACITY] = length
            for offset in range(length):
                new_posting_slots[used_counts[1] + offset] = posting_slots[start + offset]
                new_posting_weights[used_counts[1] + offset] = posting_weights[start + offset]
            used_counts[0] += 1
            used_counts[1] += length


@lean_kernel
def find_runs(table: np.ndarray, features: np.ndarray, runs: np.ndarray) -> None:
    """Fill `runs`, uint32 [entries, 2], with the posting range in `table` of each of `features`."""
    for entry in range(len(features)):
        if entry + _PREFETCH_DISTANCE < len(features):
            prefetch(table, table.strides[0] * hash_feature(table, features[entry + _PREFETCH_DISTANCE]))
        bucket = find_bucket(table, features[entry])
        runs[entry, 0], runs[entry, 1] = table[bucket, START], table[bucket, START] + table[bucket, LENGTH]


@lean_kernel
def add_row_dots(
    posting_slots: np.ndarray,
    posting_weights: np.ndarray,
    runs: np.ndarray,
    weights: np.ndarray,
    first_entry: int,
    end_entry: int,
    dots: np.ndarray,
) -> int:
    """Add one row's sparse dot product with every sum to `dots`, and return the number of postings read.

    Args:
        posting_slots: The slot of each posting.
        posting_weights: The weight of each posting.
        runs: uint32 [entries, 2], from `find_runs`.
        weights: float32 [entries].
        first_entry: The row's first entry.
        end_entry: The entry after the row's last.
        dots: float32 [slots]. Updated.
    """
    posting_count = 0
    for entry in range(first_entry, end_entry):
        prefetch_posting = runs[min(entry + _PREFETCH_DISTANCE, len(runs) - 1), 0]
        weight = weights[entry]
        prefetch(posting_slots, 4 * prefetch_posting)
        prefetch(posting_weights, 4 * prefetch_posting)
        for posting in range(runs[entry, 0], runs[entry, 1]):
            dots[np.uint32(posting_slots[posting])] += weight * posting_weights[posting]
        posting_count += runs[entry, 1] - runs[entry, 0]
    return posting_count


@lean_kernel
def add_sparse_dots(
    posting_slots: np.ndarray,
    posting_weights: np.ndarray,
    runs: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    query_slots: np.ndarray,
    dots: np.ndarray,
) -> None:
    """Add every row's sparse dot products with the sums in `query_slots` to `dots`.

    Args:
        posting_slots: The slot of each posting.
        posting_weights: The weight of each posting.
        runs: uint32 [entries, 2], from `find_runs`.
        starts: int64 [rows + 1], the first entry of each row.
        weights: float32 [entries].
        scratch: float32 [slots]. Overwritten.
        query_slots: int64 [columns], the slot of each column of `dots`.
        dots: float32 [rows, columns]. Updated.
    """
    for row in range(len(dots)):
        for slot in range(len(scratch)):
            scratch[slot] = 0
        add_row_dots(posting_slots, posting_weights, runs, weights, starts[row], starts[row + 1], scratch)
        for column in range(len(query_slots)):
            dots[row, column] += scratch[np.uint64(query_slots[column])]


@kernel
def gather_sparse_rows(
    table: np.ndarray, posting_slots: np.ndarray, posting_weights: np.ndarray, slot_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Transpose the index into one sparse row per slot.

    Args:
        table: The index's hash table.
        posting_slots: The slot of each posting.
        posting_weights: The weight of each posting.
        slot_count: The number of rows to build.

    Returns:
        The rows' starts, int64 [slots + 1], features, int32 [entries], and weights, float32 [entries].
    """
    buckets, bucket_count = np.empty(len(table) + 1, np.uint32), 0
    for bucket in range(len(table)):
        # The next iteration overwrites an empty bucket, which is faster than a branch.
        buckets[bucket_count] = bucket
        bucket_count += table[bucket, LENGTH] > 0
    ends = np.zeros(slot_count + 2, np.int64)
    for bucket in buckets[:bucket_count]:
        for posting in range(table[bucket, START], table[bucket, START] + table[bucket, LENGTH]):
            ends[posting_slots[posting] + 2] += 1
    for row in range(slot_count):
        ends[row + 2] += ends[row + 1]
    features, weights = np.empty(ends[-1], np.int32), np.empty(ends[-1], np.float32)
    for bucket in buckets[:bucket_count]:
        for posting in range(table[bucket, START], table[bucket, START] + table[bucket, LENGTH]):
            row = posting_slots[posting] + 1
            features[ends[row]] = table[bucket, KEY] - 1
            weights[ends[row]] = posting_weights[posting]
            ends[row] += 1
    return ends[: slot_count + 1], features, weights
