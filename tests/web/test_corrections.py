"""Tests each correction through the command line, the HTTP API and the Python API."""

import pytest
from click.testing import CliRunner

from shoal import Clusterer
from shoal.cli import main
from shoal.documents.records import Document
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import Pipeline
from tests.bootstrap.fixtures import FIRST_TOPICS, make_documents
from tools.installation import Installation


def run_shoal(store, *arguments):
    return CliRunner().invoke(main, arguments, env={"SHOAL_STORE": store}, catch_exceptions=False)


@pytest.fixture(params=["command", "http", "python"])
def correct(request, store, client):
    def correct_with_cli(kind, **fields):
        assert run_shoal(store, "correct", kind, *fields.values()).exit_code == 0

    def correct_with_http(kind, **fields):
        assert client.post(f"/api/corrections/{kind}", json=fields).status_code == 200

    def correct_with_python(kind, **fields):
        with Clusterer(store=store) as clusterer:
            getattr(clusterer, {"apart": "keep_apart"}.get(kind, kind))(*fields.values())

    return {"command": correct_with_cli, "http": correct_with_http, "python": correct_with_python}[
        request.param
    ]


def drain_outbox(harness):
    """Run maintenance, empty the outbox, and return the events and assignments that it contained."""
    outbox = Outbox(harness.worker.writer, harness.worker.lease)
    events, assignments = [], []
    while harness.worker.run_maintenance():
        pass
    while entries := outbox.read_entries(100):
        for _, entry in entries:
            events += [(event.kind, event.cluster) for event in entry.events]
            assignments += [
                (assignment.outcome, assignment.id, assignment.cluster) for assignment in entry.assignments
            ]
        assert outbox.delete_entries([key for key, _ in entries])
    harness.worker.lease.release()
    return events, assignments


def test_corrections_publish_events_and_apply_to_running_pipeline(harness, correct):
    baking, sailing, astronomy, banking = map(harness.find_cluster, FIRST_TOPICS)
    drain_outbox(harness)
    correct("rename", cluster=baking, name=" Cakes\n& bread ")
    correct("pin", cluster=baking)
    correct("unpin", cluster=baking)
    correct("apart", cluster=baking, other=sailing)
    correct("merge", cluster=banking, into=baking)
    correct("move", document="astronomy-1", cluster=baking)
    events, assignments = drain_outbox(harness)
    kinds = ["renamed", "pinned", "unpinned", "parted"]
    assert events == [*((kind, baking) for kind in kinds), ("parted", sailing), ("merged", banking)]
    assert assignments == [("reassigned", "astronomy-1", baking)]

    correct("split", cluster=sailing)
    events, assignments = drain_outbox(harness)
    [split_id] = [cluster for kind, cluster in events if kind == "split"]
    assert assignments
    assert sorted(assignments) == sorted(("reassigned", id, split_id) for id in harness.get_members(split_id))
    [assignment] = harness.worker.process_batch(make_documents("banking", count_per_topic=1, start=500))
    assert (assignment.cluster, assignment.label) == (baking, "Cakes & bread")
    assert harness.clusters[astronomy].size == 59


def test_corrections_survive_maintenance_and_bootstrap(harness, store):
    baking, sailing, astronomy, banking = map(harness.find_cluster, FIRST_TOPICS)
    with Clusterer(store=store) as clusterer:
        clusterer.rename(astronomy, "Stars")
        clusterer.merge(banking, into=baking)  # dissimilar clusters, which maintenance would split
        split_id = clusterer.split(sailing).id  # one subject, whose halves maintenance would merge
        clusterer.move("astronomy-1", baking)
        clusterer.pin(dentistry := harness.find_cluster("dentistry"))
    pinned_label = harness.clusters[dentistry].label
    worker = Pipeline(harness.store)
    for start in (1000, 2000):
        for batch_start in range(start, start + 400, 50):
            worker.process_batch(
                make_documents(*FIRST_TOPICS, "dentistry", count_per_topic=50, start=batch_start)
            )
            worker.finish_maintenance()
        for _ in ("after maintenance", "after a bootstrap"):
            clusters = harness.clusters
            assert harness.find_cluster("banking") == harness.find_cluster("baking") == baking
            assert harness.get_members(sailing)
            assert harness.get_members(split_id)
            assert harness.export_clusters()["astronomy-1"] == baking
            assert (clusters[astronomy].label, clusters[dentistry].label) == ("Stars", pinned_label)
            assert clusters[dentistry].pinned
            harness.run_bootstrap()


def test_small_cluster_merged_into_large_dissimilar_cluster_does_not_respawn(harness, client):
    dentistry, sailing = harness.find_cluster("dentistry"), harness.find_cluster("sailing")
    client.post("/api/corrections/merge", json={"cluster": dentistry, "into": sailing})
    later_documents = make_documents("dentistry", count_per_topic=30, start=20)
    explanation = client.post("/api/explain", json={"text": later_documents[0].text}).json()
    assignments = harness.worker.process_batch(
        [*later_documents, Document("unrelated", "violin cello sonata orchestra")]
    )
    assert [assignment.cluster == sailing for assignment in assignments] == [True] * 30 + [False]
    assert explanation["clusters"][0]["score"] == pytest.approx(assignments[0].score, abs=0.002)


def test_running_worker_publishes_and_applies_correction(kafka_server, store, harness, tmp_path):
    baking = harness.find_cluster("baking")
    with Installation(kafka_server, tmp_path / "worker.db", tmp_path, partitions=1) as installation:
        installation.run_shoal("restore", store)
        worker = installation.start_worker().wait_until_ready()
        installation.run_shoal("correct", "rename", baking, "Cakes")
        worker.wait_until(
            lambda: any(
                event["label"] == "Cakes" for event in installation.read_committed_values("clusters")
            ),
            "the event",
        )
        installation.send_records([{"id": "next", "text": "flour oven dough yeast butter"}])
        installation.wait_until_drained()
        assert [
            assignment["label"]
            for assignment in installation.read_committed_values("assignments")
            if assignment["id"] == "next"
        ] == ["Cakes"]


def test_resolve_prints_one_line_per_id(harness, store):
    baking, banking = harness.find_cluster("baking"), harness.find_cluster("banking")
    assert baking in run_shoal(store, "correct", "merge", banking, baking).stdout
    assert run_shoal(store, "resolve", banking, baking).stdout == f"{baking}\n{baking}\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("pin c-none", "'c-none' is unknown"),
        ("pin {old}", "{old} was merged into {baking}; name that one"),
        ("move baking-1 {old}", "{old} was merged into {baking}"),
        ("merge {baking} {baking}", "two different clusters"),
        ("move none {baking}", "No document 'none' is retained"),
        ("move \udcff {baking}", "is retained"),
        ("rename {baking} \t", "1 to 120 characters, not 0"),
        ("split {singleton}", "cannot be split"),
    ],
)
def test_invalid_correction_reports_cause_and_leaves_store_unchanged(harness, store, arguments, message):
    [singleton] = harness.worker.process_batch([Document("singleton", "violin cello sonata orchestra")])
    ids = {
        "baking": harness.find_cluster("baking"),
        "old": harness.find_cluster("banking"),
        "singleton": singleton.cluster,
    }
    run_shoal(store, "correct", "merge", ids["old"], ids["baking"])
    contents_before = harness.read_contents()
    result = run_shoal(store, "correct", *arguments.format(**ids).split(" "))
    assert result.exit_code == 1
    assert message.format(**ids) in result.stderr
    assert harness.read_contents() == contents_before
