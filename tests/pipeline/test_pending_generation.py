import threading
import time

import pytest

from shoal.clusters.maintenance import corrections
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline import generations
from shoal.pipeline.corrections import commit_move
from shoal.pipeline.state import writer
from shoal.pipeline.state.retained_documents import find_documents
from shoal.store.base import WriteBatch
from shoal.store.schema import LEASES, SNAPSHOTS, STAGED
from tests.pipeline import fixtures
from tests.pipeline.fixtures import (
    BOOKS,
    CORPUS,
    CORPUS_CLUSTERS,
    LIBRARY,
    NOISE,
    PARKING,
    PERMIT,
    build_sample_model,
    create_pipeline,
    export_clusters,
)
from tests.store.fixtures import read_contents


def test_unpublished_generation_is_invisible_and_leaves_no_keys(store):
    pipeline = fixtures.create_bootstrapped_pipeline(store)
    before, documents = read_contents(store), export_clusters(pipeline)
    with pipeline.create_pending_generation() as pending:
        pending.stage_documents(fixtures.STREAM_DOCUMENTS, [NOISE] * len(fixtures.STREAM_DOCUMENTS))
        pending.upload_model(build_sample_model())
        other = create_pipeline(store)
        other.finish_maintenance(maintain_clusters=False)
        assert (export_clusters(other), bool(store.list_keys(STAGED))) == (documents, True)
    assert read_contents(store) == before


def test_publish_generation_after_lease_expiry_and_cleanup_raises(pipeline):
    store, snapshots, model = pipeline.store, pipeline.store.list_keys(SNAPSHOTS), build_sample_model()
    with pipeline.create_pending_generation() as pending:
        pending.stage_documents(fixtures.STREAM_DOCUMENTS, [NOISE] * len(fixtures.STREAM_DOCUMENTS))
        pending.upload_model(model)
        store.write(WriteBatch(put={f"{LEASES}bootstrap": None}))  # simulates lease expiry
        create_pipeline(store).finish_maintenance()
        assert (store.list_keys(STAGED), store.list_keys(SNAPSHOTS)) == ([], snapshots)
        with pytest.raises(ShoalError, match=r"The bootstrap lease on the store .* expired"):
            pending.publish_generation(model, {}, [], b"")
    assert pipeline.replica.generation == 1


def test_second_pending_generation_raises_while_lease_is_held(memory_store):
    with (
        create_pipeline(memory_store, lease_seconds=1.5).create_pending_generation(),
        pytest.raises(ShoalError, match="Another bootstrap"),
    ):
        create_pipeline(memory_store, lease_seconds=0.1).create_pending_generation().__enter__()


def test_first_bootstrap_killed_after_publishing_is_complete_for_readers_and_writers(store, monkeypatch):
    monkeypatch.setattr(generations, "MAX_CHUNK_DOCUMENTS", 50)
    with create_pipeline(store).create_pending_generation() as pending:
        pending.stage_documents(CORPUS, CORPUS_CLUSTERS)
        assert pending.publish_generation(build_sample_model(), {}, [], b"")
    other = create_pipeline(store)
    expected = {document.id: cluster for document, cluster in zip(CORPUS, CORPUS_CLUSTERS, strict=True)}
    assert export_clusters(other) == expected
    assert other.process_batch(CORPUS[-1:])[0].outcome == "duplicate"
    assert (export_clusters(other), store.list_keys(STAGED)) == (expected, [])


def test_publish_generation_preserves_concurrent_updates_deletes_and_moves(pipeline):
    moved, updated, deleted, user_moved = (document.id for document in CORPUS[:4])
    other, model = create_pipeline(pipeline.store), build_sample_model()
    with pipeline.create_pending_generation() as pending:
        stored = find_documents(pipeline.replica, [moved, updated, deleted, user_moved])
        pending.stage_moves(list(stored.values()), [LIBRARY] * 4)
        pending.stage_documents([Document("new", BOOKS), Document("forgotten", BOOKS)], [LIBRARY] * 2)
        pending.upload_model(model)
        other.process_batch([Document(updated, PERMIT), Document(deleted, None), Document("forgotten", None)])
        commit_move(other.writer, user_moved, NOISE)
        assert not pending.publish_generation(model, {}, [], b"")
        assert pending.publish_generation(model, {}, [], b"")
    for _ in range(2):  # before and after the staged documents are applied
        after = export_clusters(other)
        ids = (moved, updated, deleted, user_moved, "new", "forgotten")
        assert [after.get(id) for id in ids] == [LIBRARY, PARKING, None, NOISE, LIBRARY, None]
        other.finish_maintenance()
    assert (other.replica.generation, deleted in other.replica.model.samples) == (2, False)
    assert not any(CORPUS[2].text.encode() in value for value in read_contents(pipeline.store).values())


def test_publish_generation_with_missing_or_reused_cluster_id_raises(pipeline):
    merged = build_sample_model()
    merged.apply_change(corrections.plan_merge(merged, LIBRARY, NOISE))
    with pipeline.create_pending_generation() as pending:
        with pytest.raises(ValueError, match="neither keeps nor retires"):
            pending.publish_generation(merged, {}, [], b"")
        assert pending.publish_generation(merged, {LIBRARY: NOISE}, [], b"")
    assert LIBRARY not in export_clusters(pipeline).values()
    with (
        pipeline.create_pending_generation() as pending,
        pytest.raises(ValueError, match="retired ids again"),
    ):
        pending.publish_generation(build_sample_model(), {}, [], b"")


def test_publish_generation_keeps_three_latest_generations(pipeline):
    for _ in range(4):
        fixtures.republish_model(pipeline)
    generations = pipeline.replica.head.generations
    assert [generation.number for generation in generations] == [3, 4, 5]
    assert set(pipeline.store.list_keys(SNAPSHOTS)) == {
        key for generation in generations for key in generation.snapshot.keys
    }


def test_process_batch_during_pause_waits_and_commits_to_new_generation(pipeline):
    other, model, records = create_pipeline(pipeline.store), build_sample_model(), []
    thread = threading.Thread(target=lambda: records.extend(other.process_batch([Document("a", BOOKS)])))
    with pipeline.create_pending_generation() as pending:
        pending.upload_model(model)
        with pending.pause_writers():
            thread.start()
            time.sleep(0.2)
            pending.amend_model(corrections.plan_rename(model, LIBRARY, "Books"))
            assert pending.publish_generation(model, {}, [], b"")
    thread.join()
    assert [(record.generation, record.label) for record in records] == [(2, "Books")]


def test_waiting_writer_ends_pause_after_timeout(pipeline, monkeypatch):
    monkeypatch.setattr(writer, "PAUSE_TIMEOUT_SECONDS", 0.05)
    with pipeline.create_pending_generation() as pending, pending.pause_writers():
        create_pipeline(pipeline.store).process_batch([Document("a", BOOKS)])
        assert not pending.publish_generation(build_sample_model(), {}, [], b"")
    assert (pipeline.replica.generation, pipeline.replica.head.paused) == (1, False)
