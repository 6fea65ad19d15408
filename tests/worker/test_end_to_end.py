import json
import subprocess

from shoal.demo import INITIAL
from shoal.query.cluster_metrics import ContingencyTable
from tests.chaos.checker import check_consistency
from tests.worker.documents import KNOWN_CLUSTER_DOCUMENTS, NEW_CLUSTER_DOCUMENTS, get_sorted_ids
from tools.installation import TIMEOUT_SECONDS
from tools.servers import find_program, wait_until


def feed_documents(installation, documents):
    path = installation.work_directory / "feed.jsonl"
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    assert f"Sent {len(documents)} documents" in installation.run_shoal("feed", path).stderr


def test_worker_clusters_stream_across_restart_and_exports_counts_to_prometheus(
    installation, prometheus_server
):
    first_worker = installation.start_worker()
    instance_selector = f'instance="127.0.0.1:{first_worker.port}"'
    prometheus_server.set_scrape_targets(f"127.0.0.1:{first_worker.port}")

    def wait_for_metric(query, expected):
        wait_until(
            lambda: prometheus_server.query_value(query) == expected,
            f"{query} to be {expected}",
            TIMEOUT_SECONDS,
        )

    first_worker.wait_until_unready("There is no model")
    assert first_worker.get("/healthz") == (200, "ok\n")
    installation.run_shoal("bootstrap", INITIAL, "--clusters", 8)
    bootstrapped_ids = {cluster["id"] for cluster in installation.run_shoal_json("clusters", "--json")}
    feed_documents(installation, KNOWN_CLUSTER_DOCUMENTS)
    installation.wait_until_drained()
    wait_for_metric(f"sum(shoal_documents_total{{{instance_selector}}})", len(KNOWN_CLUSTER_DOCUMENTS))
    assert first_worker.stop() == 0
    assert first_worker.log.count("There is no model") == 1

    feed_documents(installation, NEW_CLUSTER_DOCUMENTS)
    second_worker = installation.start_worker(port=first_worker.port)
    installation.wait_until_drained()
    assert not check_consistency(installation)
    assignments = [
        assignment
        for assignment in installation.read_committed_values("assignments")
        if "source" in assignment
    ]
    assert get_sorted_ids(assignments) == get_sorted_ids(KNOWN_CLUSTER_DOCUMENTS, NEW_CLUSTER_DOCUMENTS)
    new_cluster_assignments = [
        assignment for assignment in assignments if assignment["id"] in get_sorted_ids(NEW_CLUSTER_DOCUMENTS)
    ]
    spawned_ids = {
        assignment["cluster"] for assignment in new_cluster_assignments if assignment["outcome"] == "spawned"
    }
    assert spawned_ids and not spawned_ids & bootstrapped_ids
    second_worker.wait_until(
        lambda: (
            spawned_ids
            <= {
                event["cluster"]
                for event in installation.read_committed_values("clusters")
                if event["event"] == "spawned"
            }
        ),
        "the spawns to be published",
    )

    wait_for_metric(f"sum(shoal_documents_total{{{instance_selector}}})", len(NEW_CLUSTER_DOCUMENTS))
    wait_for_metric(f'shoal_documents_total{{{instance_selector},outcome="spawned"}}', len(spawned_ids))
    wait_for_metric(f"shoal_delay_seconds_count{{{instance_selector}}}", len(NEW_CLUSTER_DOCUMENTS))
    wait_for_metric(f"shoal_score_count{{{instance_selector}}}", len(NEW_CLUSTER_DOCUMENTS))
    wait_for_metric(
        f"shoal_retained_documents{{{instance_selector}}}",
        240 + len(KNOWN_CLUSTER_DOCUMENTS) + len(NEW_CLUSTER_DOCUMENTS),
    )
    wait_for_metric(
        f"sum(shoal_clusters{{{instance_selector}}})", len(installation.run_shoal_json("clusters", "--json"))
    )
    wait_for_metric(f"sum(shoal_consumer_lag{{{instance_selector}}})", 0)
    wait_for_metric(f"shoal_generation{{{instance_selector}}}", 1)
    wait_for_metric(f"shoal_last_bootstrap_success{{{instance_selector}}}", 1)

    promtool_command = [find_program("promtool"), "check", "metrics"]
    lint_result = subprocess.run(
        promtool_command, input=second_worker.get("/metrics")[1], capture_output=True, text=True
    )
    assert (lint_result.returncode, lint_result.stdout + lint_result.stderr) == (0, "")


def test_two_cold_start_workers_regroup_to_the_topics_with_consistent_output(installation):
    rows = [json.loads(line) for line in INITIAL.read_text().splitlines()]
    for _ in range(2):
        installation.start_worker("--cold-start", "--batch-size", "10").wait_until_ready()
    feed_documents(installation, rows)
    installation.wait_until_drained()

    assert not check_consistency(installation)
    clusters = {record["id"]: record["cluster"] for record in installation.run_shoal_json("export")}
    table = ContingencyTable([row["topic"] for row in rows], [clusters[row["id"]] for row in rows])
    assert table.compute_agreement().bcubed_f1 > 0.8


def test_worker_stores_its_granularity_in_a_cold_start_and_warns_of_another(installation):
    installation.start_worker("--cold-start", "--granularity", "story").wait_until_ready()
    worker = installation.start_worker("--granularity", "fine")
    worker.wait_until(lambda: "has the granularity story, not fine" in worker.log, "the warning")
    worker.wait_until_ready()
