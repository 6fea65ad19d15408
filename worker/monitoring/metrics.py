"""The worker's Prometheus metrics, which docs/worker.md lists."""

import collections
from collections.abc import Iterator, Sequence
from typing import Literal, get_args, override

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from shoal.documents.errors import Cause
from shoal.documents.records import Assignment, Outcome
from shoal.pipeline.generations import read_last_bootstrap
from shoal.pipeline.state.replica import Replica
from shoal.worker.monitoring.collectors import BatchHistogram, BusiestClustersCollector
from shoal.worker.monitoring.health import Health

GapCause = Literal["expired", "recreated", "truncated", "skipped"]

OUTCOMES = [outcome for outcome in get_args(Outcome) if outcome != "reassigned"]
PIPELINE_STAGES = ("look up", "vectorise", "decide", "commit")
STAGES = ("decode", *PIPELINE_STAGES, "publish", "upkeep")
SCORE_BOUNDS = [step / 20 for step in range(1, 21)]
STAGE_BOUNDS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
DELAY_BOUNDS = (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600)


class Metrics:
    """All metrics of one worker, in their own registry. `health` supplies `shoal_ready`."""

    def __init__(self, health: Health) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        self.documents = self._create_counter("documents", "Documents processed.", "outcome", OUTCOMES)
        self.dead_letters = self._create_counter(
            "dead_letters", "Bad records sent to the dead-letter topic.", "cause", get_args(Cause)
        )
        self.gaps = self._create_counter(
            "input_gaps", "Input offset ranges that were never read.", "cause", get_args(GapCause)
        )
        self.failures = self._create_counter(
            "failures", "Failed attempts to use a service.", "service", ("broker", "store", "decoder")
        )
        self.takeovers = self._create_counter("takeovers", "Partition takeovers.")
        self.recovered = self._create_counter(
            "recovered_documents", "Documents recovered from Kafka after the store lost writes."
        )
        self.events = self._create_counter("events_published", "Cluster events and reassignments published.")
        self.lag = self._create_gauge("consumer_lag", "Offsets not yet processed.", "partition")
        self.held_partitions = self._create_gauge(
            "held_partitions", "Partitions paused because nearly all their records are bad."
        )
        self.lease = self._create_gauge(
            "upkeep_lease", "1 on the worker that holds the maintenance lease and publishes events."
        )
        self._create_gauge("ready", "1 while /readyz returns 200.").set_function(lambda: not health.problems)
        self.stages = Histogram(
            "shoal_stage_seconds",
            "Time per batch in each stage.",
            ["stage"],
            buckets=STAGE_BOUNDS,
            registry=self.registry,
        )
        for stage in STAGES:
            self.stages.labels(stage)
        self.delay = BatchHistogram(
            "shoal_delay_seconds",
            "Time from a record's Kafka timestamp to the commit of its assignment.",
            DELAY_BOUNDS,
        )
        self.scores = BatchHistogram("shoal_score", "Scores of assigned and spawned documents.", SCORE_BOUNDS)
        self.busiest_clusters = BusiestClustersCollector()
        self.shared_state = SharedStateCollector()
        for collector in (self.delay, self.scores, self.busiest_clusters, self.shared_state):
            self.registry.register(collector)
        ProcessCollector(registry=self.registry)

    def observe_assignments(self, assignments: Sequence[Assignment]) -> None:
        """Count `assignments` by outcome and by cluster, and record their scores."""
        for outcome, count in collections.Counter([assignment.outcome for assignment in assignments]).items():
            self.documents.labels(outcome).inc(count)
        clustered = [
            assignment for assignment in assignments if assignment.outcome in ("assigned", "spawned")
        ]
        self.scores.observe(np.array([assignment.score or 0.0 for assignment in clustered]))
        self.busiest_clusters.observe(clustered)

    def observe_stages(self, seconds_before: dict[str, float], seconds_after: dict[str, float]) -> None:
        """Record a batch's stage durations from the cumulative `seconds_before` and `seconds_after` it."""
        for stage in PIPELINE_STAGES:
            self.stages.labels(stage).observe(seconds_after.get(stage, 0) - seconds_before.get(stage, 0))

    def _create_counter(
        self, name: str, help_text: str, label: str = "", values: Sequence[str] = ()
    ) -> Counter:
        counter = Counter(f"shoal_{name}", help_text, [label] if label else [], registry=self.registry)
        for value in values:
            counter.labels(value)  # start the series at 0, so that increase() counts the first increment
        return counter

    def _create_gauge(self, name: str, help_text: str, *labels: str) -> Gauge:
        return Gauge(f"shoal_{name}", help_text, labels, registry=self.registry)


class SharedStateCollector(Collector):
    """Serves cached gauges of the model and the store, so that a scrape never waits for the store."""

    def __init__(self) -> None:
        self._families: list[Metric] = []

    @override
    def collect(self) -> Iterator[Metric]:
        return iter(self._families)

    def update_values(self, replica: Replica) -> None:
        """Update the cached gauges from `replica` and its store."""
        usage = replica.store.get_usage()
        values: list[tuple[str, str, float]] = [
            ("generation", "The number of the live generation; 0 if there is no model.", replica.generation),
            ("store_used_bytes", "Bytes that the store uses.", usage.used_bytes),
            ("store_limit_bytes", "The store's size limit; 0 if there is none.", usage.limit_bytes),
        ]
        clusters = GaugeMetricFamily("shoal_clusters", "Live clusters.", labels=["state"])
        if replica.head:
            for state, count in replica.model.count_by_state().items():
                clusters.add_metric([state], count)
            values += [
                (
                    "generation_timestamp_seconds",
                    "When the live generation was created.",
                    replica.head.generations[-1].created,
                ),
                ("retained_documents", "Documents retained in the store.", replica.retained_count),
            ]
        if last_bootstrap := read_last_bootstrap(replica.store):
            values += [
                ("last_bootstrap_timestamp_seconds", "When the last bootstrap ran.", last_bootstrap.time),
                (
                    "last_bootstrap_duration_seconds",
                    "The duration of the last bootstrap.",
                    last_bootstrap.seconds,
                ),
                ("last_bootstrap_success", "1 if the last bootstrap succeeded.", last_bootstrap.succeeded),
            ]
        self._families = [
            clusters,
            *(GaugeMetricFamily(f"shoal_{name}", help_text, value) for name, help_text, value in values),
        ]
