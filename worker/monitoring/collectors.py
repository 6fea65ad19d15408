"""Prometheus collectors that observe an entire batch per call."""

import heapq
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import override

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from shoal.documents.records import Assignment

MAX_CLUSTER_SERIES = 20
# A cluster with a traffic spike gets a series within this interval. Each ranking halves the earlier counts.
RANKING_INTERVAL_SECONDS = 15


class BatchHistogram(Collector):
    """A histogram called `name`, with `help_text` and the ascending inclusive upper bucket `bounds`."""

    def __init__(self, name: str, help_text: str, bounds: Sequence[float]) -> None:
        self._name, self._help_text, self._bounds = name, help_text, np.array([*bounds, np.inf])
        self._state = np.zeros(len(self._bounds), np.int64), 0.0  # replaced atomically for concurrent scrapes

    def observe(self, values: np.ndarray) -> None:
        """Add the one-dimensional array `values` to the histogram."""
        counts, total = self._state
        batch_counts = np.bincount(np.searchsorted(self._bounds, values), minlength=len(counts))
        self._state = counts + batch_counts, total + float(values.sum())

    @override
    def collect(self) -> Iterator[Metric]:
        counts, total = self._state
        buckets = list(zip(map(floatToGoString, self._bounds), counts.cumsum().tolist(), strict=True))
        yield HistogramMetricFamily(self._name, self._help_text, buckets, total)


class BusiestClustersCollector(Collector):
    """Counts documents for the `MAX_CLUSTER_SERIES` clusters with the most recent assignments."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent_counts: Counter[str] = Counter()
        self._totals: dict[str, int] = {}
        self._labels: dict[str, str] = {}
        self._ranked_at = time.monotonic()

    def observe(self, assignments: Sequence[Assignment]) -> None:
        """Count `assignments` by cluster, and update the ranking if it is due."""
        counts = Counter([assignment.cluster or "" for assignment in assignments])
        labels = {assignment.cluster: assignment.label or "" for assignment in assignments}
        self._recent_counts.update(counts)
        with self._lock:
            if time.monotonic() - self._ranked_at >= RANKING_INTERVAL_SECONDS:
                self._update_ranking()
            for cluster, count in counts.most_common():
                if cluster in self._totals or len(self._totals) < MAX_CLUSTER_SERIES:
                    self._totals[cluster] = self._totals.get(cluster, 0) + count
                    self._labels[cluster] = labels[cluster]

    @override
    def collect(self) -> Iterator[Metric]:
        documents = CounterMetricFamily(
            "shoal_cluster_documents",
            f"Documents assigned to each of the {MAX_CLUSTER_SERIES} busiest clusters, "
            "since it entered the ranking.",
            labels=["cluster"],
        )
        cluster_info = GaugeMetricFamily(
            "shoal_cluster_info", "The label of each of the busiest clusters.", labels=["cluster", "label"]
        )
        with self._lock:
            for cluster, label in self._labels.items():
                documents.add_metric([cluster], self._totals[cluster])
                cluster_info.add_metric([cluster, label], 1)
        yield from (documents, cluster_info)

    def _update_ranking(self) -> None:
        top_clusters = heapq.nlargest(
            MAX_CLUSTER_SERIES, self._recent_counts, key=self._recent_counts.__getitem__
        )
        self._totals = {cluster: self._totals.get(cluster, 0) for cluster in top_clusters}
        self._labels = {cluster: self._labels[cluster] for cluster in top_clusters if cluster in self._labels}
        self._recent_counts = Counter(
            {cluster: count // 2 for cluster, count in self._recent_counts.items() if count > 1}
        )
        self._ranked_at = time.monotonic()
