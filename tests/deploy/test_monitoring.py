"""Runs the dashboard and alert queries on a real Prometheus that scrapes a real worker."""

import math
import os
import re
import subprocess

import pytest
from kafka import KafkaProducer

from shoal.demo import INITIAL, STREAM
from tests.deploy.files import ALERTS_PATH, read_dashboard, read_prometheus_rules
from tools.servers import ChildProcess, PrometheusServer, RedisServer, find_free_port, wait_until
from tools.stack import SHOAL_EXECUTABLE

TOPIC = "monitored"
QUERIES = {
    f"{panel['title']} {target['refId']}": target
    for panel in read_dashboard()["panels"]
    for target in panel["targets"]
}


@pytest.fixture(scope="module")
def prometheus(kafka_server):
    """A server that has scraped a worker before and after the sample stream and one invalid record."""
    port = find_free_port()
    with RedisServer({"maxmemory": "1gb"}) as redis, PrometheusServer([ALERTS_PATH]) as prometheus:
        prometheus.set_scrape_targets(f"127.0.0.1:{port}")
        servers = {"SHOAL_STORE": redis.url, "SHOAL_BROKERS": kafka_server.address}
        environment = os.environ | servers | {"SHOAL_NAMESPACE": TOPIC, "SHOAL_TOPIC": TOPIC}
        subprocess.run([SHOAL_EXECUTABLE, "bootstrap", INITIAL], env=environment, check=True)
        worker = ChildProcess([SHOAL_EXECUTABLE, "worker", f"--metrics-port={port}"], env=environment)
        try:
            wait_until(lambda: prometheus.query_value("shoal_ready"), "a ready worker", timeout=180)
            subprocess.run([SHOAL_EXECUTABLE, "feed", STREAM], env=environment, check=True)
            producer = KafkaProducer(bootstrap_servers=kafka_server.address)
            producer.send(TOPIC, b"{broken").get(30)
            producer.close()
            outcome_count_query = (
                "sum(shoal_documents_total offset 2s) + sum(shoal_dead_letters_total offset 2s)"
            )
            sent_count = len(STREAM.read_text().splitlines()) + 1
            wait_until(
                lambda: prometheus.query_value(outcome_count_query) == sent_count,
                "every outcome",
                timeout=180,
            )
            yield prometheus
        finally:
            worker.stop()


@pytest.mark.parametrize("name", QUERIES)
def test_dashboard_query_returns_finite_values_with_legend_labels(prometheus, name):
    target = QUERIES[name]
    series = prometheus.query_series(
        target["expr"].replace("$job", "shoal").replace("$__rate_interval", "10m")
    )
    assert series
    for labels, value in series:
        assert math.isfinite(value)
        assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) <= labels.keys()


def test_dashboard_job_variable_lists_worker_job(prometheus):
    [query] = [
        variable["query"] for variable in read_dashboard()["templating"]["list"] if variable["name"] == "job"
    ]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", query).groups()
    assert prometheus.call_api(f"label/{label}/values", **{"match[]": metric}) == ["shoal"]


def test_every_series_in_alert_rules_exists(prometheus):
    selector_pattern = r"\b(?:shoal_|process_|job:|job_cluster:)[\w:]+(?:{[^}]*})?"
    selectors = {
        selector
        for rule in read_prometheus_rules()
        for selector in re.findall(selector_pattern, rule["expr"])
    }
    selectors.remove("job:shoal_scored:increase1d_before")  # needs half an hour of history
    assert [selector for selector in selectors if not prometheus.query_series(selector)] == []


def test_rules_evaluate_and_no_alert_fires_for_healthy_worker(prometheus):
    loaded_rules = [rule for group in prometheus.call_api("rules")["groups"] for rule in group["rules"]]
    assert [rule["health"] for rule in loaded_rules] == ["ok"] * len(read_prometheus_rules())
    assert prometheus.call_api("alerts")["alerts"] == []
