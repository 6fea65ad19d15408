"""A cluster's size equals the number of documents assigned to it, after every write."""

import pytest

from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.pipeline.corrections import commit_correction
from shoal.pipeline.maintenance import split_reassignment
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.store import RetentionSettings
from shoal.store.schema import PENDING_SIZES, SPLIT_REASSIGNMENTS, STAGED_GENERATION
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents
from tests.pipeline import fixtures

COPY_COUNT = 900


@pytest.fixture
def skewed_harness():
    """One cluster, in which baking has twice the samples of sailing and sailing has most of the documents."""
    harness = Harness(":memory:")
    with harness.store:
        harness.run_bootstrap(
            make_documents("baking", count_per_topic=20) + make_documents("sailing", count_per_topic=10),
            clusters=1,
        )
        [parent] = harness.clusters
        copies = fixtures.make_copies(
            COPY_COUNT, make_documents("sailing", count_per_topic=1)[0].text, "sailing-copy-"
        )
        assert {assignment.cluster for assignment in harness.worker.process_batch(copies)} == {parent}
        yield harness


def split_by_correction(harness, parent):
    harness.worker.create_corrector().split_cluster(parent)


def split_by_maintenance(harness, parent):
    calibration = Calibration(linkage_threshold=0.6)  # `--clusters 1` had made the model too coarse
    commit_correction(
        harness.worker.writer,
        lambda _: Change(edits={parent: ClusterEdit(reviewed_size=1)}, calibration=calibration),
    )
    Pipeline(harness.store).finish_maintenance()


@pytest.mark.parametrize("split", [split_by_correction, split_by_maintenance])
def test_split_keeps_the_id_on_the_subcluster_with_more_documents(skewed_harness, split):
    [parent] = skewed_harness.clusters
    split(skewed_harness, parent)

    assert skewed_harness.list_topics() == [["baking"], ["sailing"]]
    assert skewed_harness.find_cluster("sailing") == parent
    assert [cluster.size for cluster in skewed_harness.clusters.values()] == [COPY_COUNT + 10, 20]


def test_split_sizes_match_the_export_after_each_reassignment_step(pipeline, monkeypatch):
    monkeypatch.setattr(split_reassignment, "PAGE_BATCH_SIZE", 1)
    pipeline.create_corrector().merge_clusters(fixtures.LIBRARY, fixtures.PARKING)
    pipeline.process_batch(fixtures.make_copies(600) + fixtures.make_copies(900, fixtures.PERMIT, "p"))
    assert pipeline.lease.try_acquire()  # so that the correction leaves the reassignment to this pipeline
    _, part = fixtures.create_pipeline(pipeline.store).create_corrector().split_cluster(fixtures.PARKING)
    part_sizes = []
    while pipeline.store.list_keys(SPLIT_REASSIGNMENTS):
        fixtures.assert_sizes_match_export(pipeline)
        part_sizes.append(fixtures.get_sizes(pipeline)[part.id])
        pipeline.run_maintenance()
    fixtures.assert_sizes_match_export(pipeline)
    assert len(set(part_sizes)) > 3
    assert fixtures.export_clusters(pipeline)["n0"] == part.id


def test_split_leaves_evicted_documents_with_the_parent(skewed_harness):
    [parent] = skewed_harness.clusters
    Pipeline(
        skewed_harness.store, retention=RetentionSettings(retain_documents=COPY_COUNT + 15)
    ).finish_maintenance(False)
    split_by_correction(skewed_harness, parent)
    assert [cluster.size for cluster in skewed_harness.clusters.values()] == [COPY_COUNT + 25, 5]


def test_rebuild_after_a_split_keeps_the_total(skewed_harness):
    split_by_correction(skewed_harness, *skewed_harness.clusters)
    skewed_harness.run_bootstrap()
    skewed_harness.assert_sizes_match_documents()


def test_rebuild_killed_at_any_write_leaves_exact_sizes(monkeypatch):
    monkeypatch.setattr("shoal.pipeline.generations.MAX_CHUNK_DOCUMENTS", 20)
    generations = []
    for write_index in range(100):
        harness = Harness(":memory:")
        with harness.store:
            harness.run_bootstrap(make_documents(*FIRST_TOPICS, count_per_topic=15), clusters=2)
            report = None
            with fixtures.kill_at_write(harness.store, write_index):
                report = harness.run_bootstrap(
                    make_documents(*FIRST_TOPICS, "dentistry", count_per_topic=15), clusters=5
                )
            fixtures.assert_sizes_match_export(harness.worker)
            generations.append((harness.replica.generation, bool(harness.store.get_value(STAGED_GENERATION))))
            harness.worker.finish_maintenance(maintain_clusters=False)
            harness.assert_sizes_match_documents()
            assert harness.store.get_values([STAGED_GENERATION, PENDING_SIZES]) == [None, None]
        if report:
            break
    assert list(dict.fromkeys(generations)) == [(1, False), (2, True), (2, False)]
