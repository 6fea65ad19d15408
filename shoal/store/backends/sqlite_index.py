"""The SQLite backend's document index: a log-structured list of sorted runs, newer overriding older.

With a table keyed by fingerprint, a batch would rewrite one database page for nearly every document. Here a
write adds one run, which is merged with older runs only when they are of similar size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from shoal.store.base import WriteBatch

TOMBSTONE = -1
# A run is merged with the previous run unless that is at least this many times as long. A higher ratio leaves
# fewer runs to search, but rewrites entries more often.
MIN_RUN_SIZE_RATIO = 2


@dataclass(frozen=True)
class SortedRun:
    """An immutable mapping from fingerprints to page numbers, as two arrays of equal length."""

    fingerprints: np.ndarray  # int64, ascending and distinct
    pages: np.ndarray  # int64 page numbers; TOMBSTONE for a deleted fingerprint

    def __len__(self) -> int:
        return len(self.pages)

    @staticmethod
    def from_write(write: WriteBatch) -> SortedRun:
        """Return the run of the index changes in `write`. An insert overrides a delete."""
        fingerprints = np.fromiter(chain(write.index_deletes, *write.index_inserts.values()), np.int64)
        pages = np.repeat(
            [TOMBSTONE, *write.index_inserts],
            [len(write.index_deletes), *map(len, write.index_inserts.values())],
        )
        return merge_runs([SortedRun(fingerprints, pages)])

    def to_bytes(self) -> bytes:
        """Return the stored value: the fingerprints, then the page numbers, as little-endian int64."""
        return np.concatenate([self.fingerprints, self.pages]).astype("<i8", copy=False).tobytes()

    @staticmethod
    def from_bytes(data: bytes) -> SortedRun:
        """Return the run decoded from the stored `data`."""
        return SortedRun(*np.frombuffer(data, "<i8").reshape(2, -1))

    def take_rows(self, rows: np.ndarray) -> SortedRun:
        """Return the entries that `rows` selects, as indices or as a boolean mask."""
        return SortedRun(self.fingerprints[rows], self.pages[rows])


def merge_runs(runs: Sequence[SortedRun]) -> SortedRun:
    """Return one run with the last entry of each fingerprint in `runs`, which need not be sorted."""
    concatenated = SortedRun(
        np.concatenate([run.fingerprints for run in runs]), np.concatenate([run.pages for run in runs])
    )
    sorted_run = concatenated.take_rows(np.argsort(concatenated.fingerprints, kind="stable"))
    return sorted_run.take_rows(np.diff(sorted_run.fingerprints, append=-1) != 0)


def compact_runs(runs: Sequence[SortedRun], new_run: SortedRun) -> tuple[int, SortedRun]:
    """Merge `new_run` with the newest of `runs`, which are ordered oldest first.

    Return the number of oldest runs that are kept unchanged, and the run that replaces the others. Tombstones
    are dropped if no older run is kept.
    """
    kept_count = len(runs)
    merged_length = len(new_run)
    while kept_count and len(runs[kept_count - 1]) < MIN_RUN_SIZE_RATIO * merged_length:
        kept_count -= 1
        merged_length += len(runs[kept_count])
    run = merge_runs([*runs[kept_count:], new_run]) if kept_count < len(runs) else new_run
    return kept_count, run if kept_count else run.take_rows(run.pages != TOMBSTONE)


def search_runs(runs: Sequence[SortedRun], fingerprints: np.ndarray) -> SortedRun:
    """Return the newest entry in `runs` (oldest first) of each of `fingerprints` that is in the index."""
    sorted_fingerprints = np.sort(fingerprints)  # sorted queries improve CPU cache locality
    pages = np.full(len(sorted_fingerprints), TOMBSTONE)
    for run in runs:
        rows = np.searchsorted(run.fingerprints, sorted_fingerprints).clip(max=len(run) - 1)
        is_match = run.fingerprints[rows] == sorted_fingerprints
        pages[is_match] = run.pages[rows[is_match]]
    return SortedRun(sorted_fingerprints, pages).take_rows(pages != TOMBSTONE)
