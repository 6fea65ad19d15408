"""Counts each cluster's recent activity from the retained documents.

The latest documents are sorted by time and divided into slices of equal document count. A cluster's counts
are therefore its share of the traffic: they do not depend on the time of day or on a backlog, and need no
timestamps.
"""

from datetime import UTC, datetime
from itertools import batched
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from shoal.clusters.model.cluster import Cluster
from shoal.pipeline.state.replica import Replica
from shoal.store import tables
from shoal.store.pages import Page, read_pages

# More documents show slower trends, and take longer to count at each change.
WINDOW_DOCUMENTS = 50_000
SLICE_COUNT = 24
SUMMARY_BATCH_SIZE = 256
# A cluster is rising if its rate in the recent slices is MIN_RATE_RATIO times its earlier rate, and its count
# is MIN_Z_SCORE standard deviations above the expected one. A lower z-score would flag a few of every
# thousand steady clusters.
RECENT_SLICE_COUNT = 6
MIN_RATE_RATIO = 2.0
MIN_Z_SCORE = 4.0


Trend = Literal["new", "rising"]


class Window(msgspec.Struct):
    """The latest retained documents, over which activity is counted."""

    documents: int
    start: datetime | None
    end: datetime | None


class PageArrivals(NamedTuple):
    """The time and cluster of each document on one page of the store, at the page's `version`."""

    version: int
    times: np.ndarray  # event time, or arrival time if there is none, in Unix seconds
    clusters: list[str | None]

    @classmethod
    def from_page(cls, page: Page) -> PageArrivals:
        """Return the arrivals of the documents on `page`."""
        time_pairs = zip(page.rows.timestamps, page.rows.positions, strict=True)
        times = np.array(
            [timestamp.timestamp() if timestamp else position / 1e6 for timestamp, position in time_pairs]
        )
        return cls(page.summary.version if page.summary else 0, times, page.rows.clusters)


class Activity:
    """The recent document counts of each cluster in `replica`. Callers must hold the replica's lock."""

    def __init__(self, replica: Replica) -> None:
        self.window = Window(0, None, None)
        self._replica = replica
        self._pages: dict[int, PageArrivals] = {}
        self._row_by_cluster: dict[str | None, int] = {}
        self._counts = np.zeros((1, SLICE_COUNT), np.int64)  # the last row serves clusters with no document
        self._z_scores = [0.0]

    def update_counts(self) -> None:
        """Recompute the counts and `window`, reading only the pages that have changed."""
        self._read_pages()
        self._replica.sync_model()  # after the pages, so that the model knows every cluster they name
        pages = [self._pages[page_number] for page_number in sorted(self._pages)]
        times = np.concatenate([np.zeros(0), *(page.times for page in pages)])
        cluster_ids = self._replica.resolve_ids(
            [cluster_id for page in pages for cluster_id in page.clusters]
        )
        self._row_by_cluster = {cluster_id: row for row, cluster_id in enumerate(dict.fromkeys(cluster_ids))}
        # Omit the oldest remainder: slices that differ by one document would look like a periodic pattern.
        order = np.argsort(times, kind="stable")[len(times) % SLICE_COUNT * (len(times) > SLICE_COUNT) :]
        rows = np.fromiter(map(self._row_by_cluster.__getitem__, cluster_ids), np.int64, len(cluster_ids))
        cells = rows[order] * SLICE_COUNT + np.arange(len(order)) * SLICE_COUNT // max(len(order), 1)
        cell_count = (len(self._row_by_cluster) + 1) * SLICE_COUNT
        self._counts = np.bincount(cells, minlength=cell_count).reshape(-1, SLICE_COUNT)
        self._z_scores = _compute_z_scores(self._counts).tolist()
        time_bounds = [to_datetime(times[order[end]]) if len(order) else None for end in (0, -1)]
        self.window = Window(len(order), *time_bounds)

    def get_counts(self, cluster: Cluster) -> list[int]:
        """Return the number of documents of `cluster` in each slice, oldest first."""
        return list(self._counts[self._row_by_cluster.get(cluster.id, -1)].tolist())

    def compute_z_score(self, cluster: Cluster) -> float:
        """Return the z-score of the recent count of `cluster`, or 0 below `MIN_RATE_RATIO`."""
        return float(self._z_scores[self._row_by_cluster.get(cluster.id, -1)])

    def classify_trend(self, cluster: Cluster) -> Trend | None:
        """Return "new" or "rising" for an active `cluster`, or None if it is neither.

        It is new if the stream spawned it, or a repeated bootstrap found it, in the later half of the window.
        """
        if cluster.state != "active":
            return None
        age = self._replica.model.document_count - cluster.created_at_count
        if cluster.created_at_count and not cluster.origin and 2 * age <= self.window.documents + SLICE_COUNT:
            return "new"
        return "rising" if self.compute_z_score(cluster) >= MIN_Z_SCORE else None

    def _read_pages(self) -> None:
        store = self._replica.store
        versions = {}
        document_count = 0
        newest_first = reversed(tables.PAGE_SUMMARIES.list_all_keys(store))
        for page_numbers in batched(newest_first, SUMMARY_BATCH_SIZE, strict=False):
            if document_count >= WINDOW_DOCUMENTS:
                break
            for page_number, summary in tables.PAGE_SUMMARIES.read_many(store, page_numbers).items():
                if document_count < WINDOW_DOCUMENTS:
                    versions[page_number] = summary.version
                    document_count += summary.documents
        self._pages = {
            page_number: page
            for page_number, page in self._pages.items()
            if versions.get(page_number) == page.version
        }
        changed_pages = read_pages(
            store, [page_number for page_number in versions if page_number not in self._pages], False
        )
        self._pages.update((page.number, PageArrivals.from_page(page)) for page in changed_pages)


def _compute_z_scores(counts: np.ndarray) -> np.ndarray:
    """Return float [rows]: the binomial z-score of the recent slices of `counts` [rows, slices].

    It is 0 where the recent rate is less than `MIN_RATE_RATIO` times the earlier one.
    """
    recent_counts = counts[:, -RECENT_SLICE_COUNT:].sum(axis=1)
    total_counts = counts.sum(axis=1)
    recent_fraction = RECENT_SLICE_COUNT / SLICE_COUNT
    standard_deviations = np.sqrt(np.maximum(total_counts, 1) * recent_fraction * (1 - recent_fraction))
    z_scores = (recent_counts - recent_fraction * total_counts) / standard_deviations
    min_recent_rates = MIN_RATE_RATIO * (total_counts - recent_counts) / (1 - recent_fraction)
    return np.where(recent_counts / recent_fraction >= min_recent_rates, z_scores, 0.0)


def to_datetime(seconds: float) -> datetime | None:
    """Return Unix `seconds` as a UTC datetime, or None if it is NaN or out of range."""
    try:
        return datetime.fromtimestamp(seconds, UTC)
    except ValueError, OverflowError:  # float rounding can exceed datetime.min or datetime.max
        return None
