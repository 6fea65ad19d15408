"""Writes that the stream and users make during a build are preserved in the new generation."""

import random
import threading

import pytest

from shoal.bootstrap.carry_over import ConcurrentCorrection
from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.corrections import commit_correction, commit_move
from shoal.pipeline.generations import read_last_bootstrap
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from tests.bootstrap.fixtures import FIRST_TOPICS, WORDS, Harness, StageHook, make_documents

parametrize_stage = pytest.mark.parametrize("stage", ["Clustering", "Publishing"])


@parametrize_stage
def test_rebuild_keeps_concurrently_spawned_cluster_assignable_under_its_id(harness, stage):
    assignments = []
    arrivals = make_documents("dentistry", "baking", start=30)
    hook = StageHook(stage, lambda: assignments.extend(harness.worker.process_batch(arrivals)))
    harness.run_bootstrap(text=TextSettings(enrich="none"), progress=hook)
    assert {
        assignment.id: assignment.cluster for assignment in assignments
    }.items() <= harness.export_clusters().items()
    [later_assignment] = harness.worker.process_batch(make_documents("dentistry", count_per_topic=1))
    assert (later_assignment.cluster, later_assignment.generation) == (harness.find_cluster("dentistry"), 2)
    harness.assert_sizes_match_documents()


@parametrize_stage
def test_rebuild_preserves_concurrent_corrections(harness, stage):
    baking, sailing, astronomy, banking = map(harness.find_cluster, FIRST_TOPICS)

    def apply_corrections():
        harness.apply_correction(corrections.plan_rename, baking, "Bread")
        harness.apply_correction(corrections.plan_pin, sailing)
        harness.apply_correction(corrections.plan_cannot_link, baking, astronomy)
        harness.apply_correction(corrections.plan_merge, astronomy, banking)
        commit_move(harness.worker.writer, "baking-0", sailing)

    assert harness.run_bootstrap(progress=StageHook(stage, apply_corrections)).summary.moved == 0
    assert (harness.clusters[baking].label, harness.clusters[baking].cannot_link_ids) == ("Bread", (banking,))
    assert harness.clusters[sailing].pinned and harness.export_clusters()["baking-0"] == sailing
    assert harness.replica.resolve_id(astronomy) == banking and len(harness.get_members(banking)) == 60
    harness.assert_sizes_match_documents()


@parametrize_stage
def test_rebuild_leaves_no_trace_of_concurrently_deleted_document(harness, stage):
    secret = "flour oven dough yeast butter sugar bread pastry knead crust."
    harness.worker.process_batch([Document("secret", secret)])
    harness.run_bootstrap(progress=StageHook(stage, lambda: harness.worker.forget_documents(["secret"])))
    assert "secret" not in harness.export_clusters()
    assert [key for key, value in harness.read_contents().items() if secret.encode() in value] == []


@parametrize_stage
def test_rebuild_preserves_concurrent_document_update(harness, stage):
    update = Document("baking-0", "mast keel rudder anchor")
    hook = StageHook(stage, lambda: harness.worker.process_batch([update]))
    harness.run_bootstrap(make_documents(*FIRST_TOPICS), progress=hook)
    assert harness.export_clusters()["baking-0"] == harness.find_cluster("sailing")
    harness.assert_sizes_match_documents()


@parametrize_stage
@pytest.mark.parametrize("order", [1, -1])
def test_rebuild_keeps_live_id_when_user_concurrently_makes_same_merge(empty_harness, stage, order):
    empty_harness.run_bootstrap(make_documents("baking", "sailing"), clusters=2)
    retired, survivor = list(empty_harness.clusters)[::order]
    hook = StageHook(stage, lambda: empty_harness.apply_correction(corrections.plan_merge, retired, survivor))
    empty_harness.run_bootstrap(clusters=1, progress=hook)
    assert list(empty_harness.clusters) == [survivor] == [empty_harness.replica.resolve_id(retired)]
    empty_harness.assert_sizes_match_documents()


@pytest.mark.parametrize("stage", ["Publishing", "Storing documents"])
@pytest.mark.parametrize("fresh", [False, True])
def test_rebuild_keeps_sizes_exact_when_staged_documents_are_deleted_updated_or_moved(
    empty_harness, stage, fresh
):
    documents = make_documents(*FIRST_TOPICS)
    empty_harness.run_bootstrap(documents, clusters=2)
    added = make_documents("dentistry")

    def change_documents():
        empty_harness.worker.process_batch([Document(document.id, None) for document in documents[:8]])
        empty_harness.worker.process_batch(
            [Document(document.id, WORDS["baking"]) for document in documents[8:16]]
        )
        empty_harness.worker.process_batch(added[:5])
        for document in documents[16:24]:
            commit_move(empty_harness.worker.writer, document.id, next(iter(empty_harness.clusters)))

    hook = StageHook(stage, change_documents)
    assert (
        empty_harness.run_bootstrap(documents + added, clusters=5, fresh=fresh, progress=hook).summary.moved
        > 30
    )
    empty_harness.assert_sizes_match_documents()


def test_rebuild_does_not_reuse_concurrently_retired_id(harness):
    baking = harness.find_cluster("baking")
    hook = StageHook(
        "Publishing",
        lambda: commit_correction(harness.worker.writer, lambda _: Change(successors={baking: None})),
    )
    report = harness.run_bootstrap(progress=hook)
    successor = harness.replica.resolve_id(baking)
    assert successor and successor != baking and len(harness.get_members(successor)) == 30
    assert [(event.cluster, event.successor) for event in report.events if event.kind == "merged"] == [
        (baking, successor)
    ]
    harness.assert_sizes_match_documents()


def test_rebuild_aborts_on_conflicting_concurrent_correction(harness):
    before = harness.export_clusters()
    pair = harness.find_cluster("baking"), harness.find_cluster("sailing")
    with pytest.raises(ConcurrentCorrection, match="Nothing was published"):
        harness.run_bootstrap(
            clusters=1,
            progress=StageHook(
                "Publishing", lambda: harness.apply_correction(corrections.plan_cannot_link, *pair)
            ),
        )
    assert (harness.replica.generation, harness.export_clusters()) == (1, before)
    assert not read_last_bootstrap(harness.store).succeeded


def test_fresh_bootstrap_reassigns_documents_that_arrive_during_build(harness):
    hook = StageHook("Publishing", lambda: harness.worker.process_batch(make_documents("baking", start=30)))
    harness.run_bootstrap(clusters=4, fresh=True, progress=hook)
    assert len(harness.get_members(harness.find_cluster("baking"))) == 60
    harness.assert_sizes_match_documents()


def test_first_bootstrap_preserves_concurrent_cold_start(empty_harness):
    def start_cold_and_stream():
        empty_harness.worker.create_cold_start_model(TextSettings(), ClusteringSettings())
        empty_harness.worker.process_batch(make_documents("dentistry"))

    empty_harness.run_bootstrap(
        make_documents("baking", "sailing"),
        clusters=2,
        progress=StageHook("Publishing", start_cold_and_stream),
    )
    assert (empty_harness.replica.generation, len(empty_harness.export_clusters())) == (2, 90)
    empty_harness.assert_sizes_match_documents()


def test_bootstrap_fails_while_another_is_running(harness):
    def run_second_bootstrap():
        with pytest.raises(ShoalError, match=r"Another bootstrap .* is running"):
            harness.run_bootstrap()

    assert harness.run_bootstrap(progress=StageHook("Clustering", run_second_bootstrap)).generation == 2


def test_rebuilds_with_concurrent_worker_on_redis_lose_no_document_or_id(redis_server):
    harness = Harness(redis_server.url, "rebuild-busy")
    assignments = {}
    stop_event = threading.Event()
    harness.run_bootstrap(make_documents(*FIRST_TOPICS), clusters=4)

    def stream_documents():
        rng = random.Random(0)
        while not stop_event.is_set():
            batch = make_documents(rng.choice(list(WORDS)), count_per_topic=5, start=100 + len(assignments))
            assignments.update(
                (assignment.id, assignment.cluster) for assignment in harness.worker.process_batch(batch)
            )
            harness.worker.run_maintenance()

    worker = threading.Thread(target=stream_documents)
    worker.start()
    try:
        reports = [harness.run_bootstrap(clusters=clusters) for clusters in (None, 2, 6, None)]
    finally:
        stop_event.set()
        worker.join()
    assert [report.generation for report in reports] == [2, 3, 4, 5]
    assert assignments and len(harness.export_clusters()) == 120 + len(assignments)
    assert all(harness.replica.resolve_id(id) for id in set(assignments.values()))
    harness.assert_sizes_match_documents()
    harness.store.close()


def test_rebuild_keeps_concurrently_published_successor(harness):
    [merge, _] = [
        event for event in harness.run_bootstrap(clusters=2, dry_run=True).events if event.successor
    ]
    other = next(
        cluster.id
        for cluster, _ in harness.run_bootstrap(clusters=2, dry_run=True).clusters
        if cluster.id != merge.successor
    )
    hook = StageHook(
        "Publishing", lambda: harness.apply_correction(corrections.plan_merge, merge.cluster, other)
    )
    harness.run_bootstrap(clusters=2, progress=hook)
    assert harness.replica.resolve_id(merge.cluster) == other
    harness.assert_sizes_match_documents()
