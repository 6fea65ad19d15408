from collections import Counter

import pytest

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import roll_back_generation, run_bootstrap
from shoal.bootstrap.validation import GenerationRejected
from shoal.clusters.maintenance import corrections
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.corrections import commit_move
from shoal.pipeline.generations import read_last_bootstrap
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from tests.bootstrap.fixtures import FIRST_TOPICS, WORDS, make_documents


def drain_outbox(harness):
    """Empty the outbox, and return its events and assignments."""
    outbox = Outbox(harness.worker.writer, harness.worker.lease)
    events = []
    assignments = []
    harness.worker.lease.try_acquire()
    while entries := outbox.read_entries(100):
        for _, entry in entries:
            events += entry.events
            assignments += entry.assignments
        outbox.delete_entries([key for key, _ in entries])
    harness.worker.lease.release()
    return events, assignments


def test_rebuild_from_store_keeps_ids_and_spawned_clusters(harness):
    harness.worker.process_batch(make_documents("dentistry", "baking", start=30))
    harness.worker.finish_maintenance()
    before = harness.export_clusters()
    report = harness.run_bootstrap()
    assert harness.export_clusters() == before
    assert (report.generation, report.summary.change_description) == (2, "5 kept, 0 new, 0 merged, 0 split")
    harness.assert_sizes_match_documents()


def test_rebuild_from_files_adds_new_cluster_and_keeps_absent_ones(harness):
    before = harness.export_clusters()
    report = harness.run_bootstrap(make_documents("dentistry", "baking", start=30))
    assert before.items() <= harness.export_clusters().items()
    assert harness.list_topics() == sorted([topic] for topic in WORDS)
    assert report.summary.change_description == "4 kept, 1 new, 0 merged, 0 split"
    harness.assert_sizes_match_documents()


def test_rebuild_from_files_updates_retained_document(harness):
    harness.run_bootstrap([Document("baking-0", "mast keel rudder anchor"), *make_documents("sailing")])
    assert harness.export_clusters()["baking-0"] == harness.find_cluster("sailing")
    harness.assert_sizes_match_documents()


def test_rebuild_from_topic_does_not_retain_its_documents(harness):
    before = harness.export_clusters()
    harness.run_bootstrap(make_documents("baking", start=30), from_topic=True)
    assert harness.export_clusters() == before


def test_rebuild_with_fewer_clusters_resolves_old_ids_to_successors(harness):
    before = harness.export_clusters()
    report = harness.run_bootstrap(clusters=2)
    assert report.summary.change_description == "2 kept, 0 new, 2 merged, 0 split"
    assert harness.export_clusters() == {
        id: harness.replica.resolve_id(cluster) for id, cluster in before.items()
    }
    harness.assert_sizes_match_documents()


def test_rebuild_with_more_clusters_splits_and_publishes_reassignments(empty_harness):
    empty_harness.run_bootstrap(make_documents(*FIRST_TOPICS), clusters=2)
    before = empty_harness.export_clusters()
    drain_outbox(empty_harness)
    report = empty_harness.run_bootstrap(clusters=4)
    events, assignments = drain_outbox(empty_harness)
    moved = dict(empty_harness.export_clusters().items() - before.items())
    assert report.summary.moved == len(moved) == 60
    assert {
        assignment.id: assignment.cluster for assignment in assignments if assignment.outcome == "reassigned"
    } == moved
    assert {event.cluster: event.origin for event in events if event.kind == "split"} == {
        moved[id]: before[id] for id in moved
    }
    empty_harness.assert_sizes_match_documents()


def test_rebuild_sizes_include_unretained_documents(harness):
    harness.worker.forget_documents(["baking-0"])
    total = sum(cluster.size for cluster in harness.clusters.values())
    harness.run_bootstrap(clusters=2)
    assert sum(cluster.size for cluster in harness.clusters.values()) == total


def test_rebuild_merge_keeps_id_and_name_of_named_cluster(harness):
    baking = harness.find_cluster("baking")
    harness.apply_correction(corrections.plan_rename, baking, "Bread")
    harness.run_bootstrap(clusters=1)
    assert [(cluster.id, cluster.label, cluster.named) for cluster in harness.clusters.values()] == [
        (baking, "Bread", True)
    ]


@pytest.mark.parametrize("correction_kind", ["names", "pins", "cannot_link"])
def test_rebuild_skips_merge_that_conflicts_with_correction(harness, correction_kind):
    pair = baking, sailing = harness.find_cluster("baking"), harness.find_cluster("sailing")
    if correction_kind == "cannot_link":
        harness.apply_correction(corrections.plan_cannot_link, baking, sailing)
    for id in pair if correction_kind == "names" else ():
        harness.apply_correction(corrections.plan_rename, id, f"Name of {id}")
    for id in pair if correction_kind == "pins" else ():
        harness.apply_correction(corrections.plan_pin, id)
    harness.run_bootstrap(clusters=1)
    harness.run_bootstrap(clusters=1)
    assert harness.find_cluster("baking") != harness.find_cluster("sailing")
    first_cluster, second_cluster = (harness.clusters[harness.replica.resolve_id(id)] for id in pair)
    assert {
        "names": (first_cluster.label, second_cluster.label) == (f"Name of {baking}", f"Name of {sailing}"),
        "pins": first_cluster.pinned
        and second_cluster.pinned
        and first_cluster.size == second_cluster.size == 30,
        "cannot_link": first_cluster.cannot_link_ids == (second_cluster.id,)
        and second_cluster.cannot_link_ids == (first_cluster.id,),
    }[correction_kind]
    harness.assert_sizes_match_documents()


@pytest.mark.parametrize("clusters", [None, 6])
def test_rebuild_does_not_split_user_merged_cluster(harness, clusters):
    harness.apply_correction(
        corrections.plan_merge, harness.find_cluster("baking"), harness.find_cluster("sailing")
    )
    harness.run_bootstrap(clusters=clusters)
    assert len(harness.get_members(harness.find_cluster("sailing"))) == 60
    assert harness.clusters[harness.find_cluster("sailing")].user_merged


@pytest.mark.parametrize("clusters", [None, 4])
def test_rebuild_preserves_manual_assignment(harness, clusters):
    commit_move(harness.worker.writer, "baking-0", harness.find_cluster("sailing"))
    harness.run_bootstrap(clusters=clusters)
    harness.run_bootstrap(make_documents("baking"), clusters=clusters)
    assert harness.export_clusters()["baking-0"] == harness.find_cluster("sailing")
    harness.assert_sizes_match_documents()


def test_rebuild_with_every_cluster_pinned_fails_with_remedy(harness):
    for id in list(harness.clusters):
        harness.apply_correction(corrections.plan_pin, id)
    with pytest.raises(ShoalError, match=r"nothing to rebuild.*Unpin one"):
        harness.run_bootstrap()


def test_rebuild_from_files_skips_deleted_document(harness):
    harness.worker.forget_documents(["baking-0"])
    harness.run_bootstrap(make_documents(*FIRST_TOPICS))
    assert "baking-0" not in harness.export_clusters() and "baking-0" not in harness.replica.model.samples


def test_rebuild_inherits_text_settings_until_overridden(harness):
    harness.run_bootstrap(text=TextSettings(enrich="none", stop_word=("oven",)))
    harness.run_bootstrap(text=TextSettings(key_term_threshold=0.1))
    assert harness.replica.model.space.settings == TextSettings(
        "none", key_term_threshold=0.1, stop_word=("oven",)
    )
    run_bootstrap(
        Pipeline(harness.store), None, GenerationConfig(chosen=frozenset({"enrich"})), BootstrapSettings()
    )
    assert harness.replica.model.space.settings == TextSettings(key_term_threshold=0.1, stop_word=("oven",))


def test_fresh_bootstrap_discards_ids_and_corrections_and_keeps_documents(harness):
    before = harness.export_clusters()
    harness.apply_correction(corrections.plan_pin, harness.find_cluster("baking"))
    commit_move(harness.worker.writer, "baking-0", harness.find_cluster("sailing"))
    report = harness.run_bootstrap(clusters=4, fresh=True)
    assert report.summary.change_description == "0 kept, 4 new, 0 merged, 0 split, 4 retired"
    assert {harness.replica.resolve_id(id) for id in before.values()} == {None}
    assert harness.list_topics() == sorted([topic] for topic in FIRST_TOPICS)
    assert not any(cluster.pinned for cluster in harness.clusters.values())
    harness.assert_sizes_match_documents()


def test_dry_run_reports_changes_and_writes_nothing(harness):
    before = harness.read_contents()
    dry_run_report = harness.run_bootstrap(clusters=6, dry_run=True)
    assert dry_run_report.generation is None and harness.read_contents() == before
    assert dry_run_report.summary == harness.run_bootstrap(clusters=6).summary


EXCESSIVE_STOP_WORDS = TextSettings(stop_word=tuple(" ".join(WORDS.values()).split()[3:]))


@pytest.mark.parametrize(
    ("arguments", "rejection_reason"),
    [
        (
            {"documents": make_documents("baking", count_per_topic=5)},
            "built from 5 documents, and the live generation has 120",
        ),
        ({"text": EXCESSIVE_STOP_WORDS, "clusters": 4}, "its clusters explain .* and the live ones"),
    ],
)
def test_rebuild_that_fails_validation_is_published_only_with_force(harness, arguments, rejection_reason):
    with pytest.raises(GenerationRejected, match=f"{rejection_reason}.*--force"):
        harness.run_bootstrap(**arguments)
    assert (harness.replica.generation, read_last_bootstrap(harness.store).result) == (1, "refused")
    assert harness.run_bootstrap(**arguments, dry_run=True).rejection_reason
    assert harness.run_bootstrap(**arguments, force=True).generation == 2
    assert read_last_bootstrap(harness.store).succeeded


def test_rollback_restores_grouping_and_settings_and_reuses_no_retired_id(harness):
    first_ids = set(harness.clusters)
    harness.run_bootstrap(clusters=2, text=TextSettings(enrich="none"))
    second_ids = set(harness.clusters)
    harness.worker.process_batch(make_documents("baking", start=30))
    report = roll_back_generation(Pipeline(harness.store), 1, BootstrapSettings())
    assert (report.generation, report.summary.source) == (3, "generation 1")
    assert harness.list_topics() == sorted([topic] for topic in FIRST_TOPICS)
    assert harness.replica.model.space.settings == TextSettings()
    assert set(harness.clusters) & first_ids == second_ids
    assert Counter(harness.export_clusters().values()).total() == 150
    harness.assert_sizes_match_documents()


@pytest.mark.parametrize("number", [2, 7])
def test_rollback_to_unavailable_generation_lists_available_ones(harness, number):
    harness.run_bootstrap()
    with pytest.raises(ShoalError, match=f"generation {number}: 2 is live, and --rollback accepts 1"):
        roll_back_generation(Pipeline(harness.store), number, BootstrapSettings())


def test_rebuild_after_cold_start_finds_topics_and_inherits_text_settings(empty_harness):
    empty_harness.worker.create_cold_start_model(TextSettings(enrich="none"), ClusteringSettings())
    empty_harness.worker.process_batch(make_documents(*FIRST_TOPICS))
    empty_harness.run_bootstrap(clusters=4)
    assert empty_harness.list_topics() == sorted([topic] for topic in FIRST_TOPICS)
    assert empty_harness.replica.model.space.settings.enrich == "none"
    empty_harness.assert_sizes_match_documents()


def test_bootstrap_replaces_empty_cold_start(empty_harness):
    empty_harness.worker.create_cold_start_model(TextSettings(), ClusteringSettings())
    assert empty_harness.run_bootstrap(make_documents(*FIRST_TOPICS)).generation == 2
    assert len(empty_harness.export_clusters()) == 120 and all(
        len(topics) == 1 for topics in empty_harness.list_topics()
    )


def test_rebuild_with_cfowp_keeps_ids_and_algorithm_is_inherited(harness):
    before = harness.export_clusters()
    config = GenerationConfig(ClusteringSettings(algorithm="cfowp"))
    run_bootstrap(Pipeline(harness.store), None, config, BootstrapSettings())
    assert harness.export_clusters() == before
    assert harness.run_bootstrap(clusters=2).summary.recipe.clustering.algorithm == "cfowp"


def test_rebuild_keeps_linkage_threshold_and_cluster_history(harness):
    [split_cluster] = harness.apply_correction(corrections.plan_split, harness.find_cluster("baking")).created
    harness.worker.finish_maintenance()
    calibration = harness.replica.model.calibration
    document_count = harness.replica.model.document_count
    harness.run_bootstrap()
    assert harness.replica.model.calibration.linkage_threshold == calibration.linkage_threshold
    assert harness.replica.model.document_count == document_count
    assert (
        harness.clusters[split_cluster.id].origin,
        harness.clusters[split_cluster.id].created_at_count,
    ) == (
        split_cluster.origin,
        split_cluster.created_at_count,
    )
