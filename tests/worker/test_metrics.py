import re
import time

import numpy as np

from shoal.documents.records import Assignment
from shoal.pipeline.generations import record_bootstrap
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.store import StoreSettings
from shoal.settings.text import TextSettings
from shoal.store.factory import open_store
from shoal.store.records import BootstrapRecord
from shoal.worker.monitoring import collectors
from shoal.worker.monitoring.collectors import MAX_CLUSTER_SERIES, BatchHistogram, BusiestClustersCollector
from shoal.worker.monitoring.health import LIVENESS_TIMEOUT_SECONDS, Health
from shoal.worker.monitoring.metrics import Metrics
from tools.installation import ROOT


def make_assignment(cluster):
    return Assignment("id", cluster, f"about {cluster}", "active", "assigned", 0.5, (), 1, None)


def collect_totals(collector):
    return {sample.labels["cluster"]: sample.value for sample in next(collector.collect()).samples}


def test_served_metrics_and_labels_match_documentation():
    metrics = Metrics(Health())
    metrics.observe_assignments([make_assignment("c-1")])
    metrics.lag.labels(0).set(0)
    with open_store(StoreSettings(":memory:")) as store:
        pipeline = Pipeline(store)
        pipeline.create_cold_start_model(TextSettings(), ClusteringSettings())
        record_bootstrap(store, BootstrapRecord(0.0, 1.0, "published", True))
        metrics.shared_state.update_values(pipeline.replica)
    served_labels = {
        family.name + "_total" * (family.type == "counter"): set(family.samples[0].labels) - {"le"}
        for family in metrics.registry.collect()
        if not family.name.startswith("process_")
    }
    rows = re.findall(r"^\| `(shoal_\w+)` \|(.*?)\|", (ROOT / "docs/worker.md").read_text(), re.MULTILINE)
    assert {name: set(re.findall(r"\w+", labels)) for name, labels in rows} == served_labels


def test_batch_histogram_upper_bounds_are_inclusive():
    histogram = BatchHistogram("h", "", [1, 2])
    for batch in ([0.5, 1.0], [], [2.0, 7.0]):
        histogram.observe(np.array(batch))
    assert [sample.value for sample in next(histogram.collect()).samples] == [2, 3, 4, 4, 10.5]


def test_busiest_clusters_collector_limits_series_and_adds_spiking_cluster(monkeypatch):
    collector = BusiestClustersCollector()
    collector.observe([make_assignment(f"c-{index}") for index in range(1000)] + [make_assignment("c-7")] * 9)
    assert len(collect_totals(collector)) == MAX_CLUSTER_SERIES and collect_totals(collector)["c-7"] == 10
    monkeypatch.setattr(collectors, "RANKING_INTERVAL_SECONDS", 0)
    collector.observe([make_assignment("spike")] * 50)
    assert len(collect_totals(collector)) <= MAX_CLUSTER_SERIES
    assert (collect_totals(collector)["spike"], collect_totals(collector)["c-7"]) == (50, 10)


def test_health_is_not_alive_after_liveness_timeout(monkeypatch):
    health, expired_time = Health(), time.monotonic() + LIVENESS_TIMEOUT_SECONDS + 1
    assert health.is_alive
    monkeypatch.setattr(time, "monotonic", lambda: expired_time)
    assert not health.is_alive
