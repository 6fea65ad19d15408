"""A consumer of the output topics converges on the state that `shoal export` prints."""

import random

import pytest

from shoal.clusters.maintenance import corrections
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_correction, commit_move
from shoal.pipeline.maintenance import backfill, compaction
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.retained_documents import list_manual_assignments
from shoal.store import tables
from shoal.store.pages import PageSummary
from shoal.store.schema import EVENTS, SUMMARIES
from tests.pipeline import fixtures
from tests.pipeline.fixtures import (
    BOOKS,
    CORPUS,
    LIBRARY,
    NOISE,
    PARKING,
    STREAM_DOCUMENTS,
    Consumer,
    create_pipeline,
    export_clusters,
)


def drain_outbox(pipeline, consumer=None):
    consumer = consumer or Consumer()
    assert pipeline.lease.try_acquire()
    consumer.drain_outbox(Outbox(pipeline.writer, pipeline.lease))
    return consumer


def process_as_worker(pipeline, documents):
    return pipeline.process_batch(documents, lambda _: [])


def test_outbox_is_empty_until_first_worker_batch_starts_backfill(pipeline):
    pipeline.process_batch(STREAM_DOCUMENTS)
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, NOISE))
    assert not pipeline.store.list_keys(EVENTS)
    worker_assignments = process_as_worker(pipeline, [Document("from-kafka", BOOKS)])
    consumer = drain_outbox(pipeline)
    assert "from-kafka" not in consumer.documents
    assert {(record.outcome, record.source) for record in consumer.documents.values()} == {
        ("reassigned", None)
    }
    consumer.add_assignments(worker_assignments)
    assert consumer.get_clusters() == export_clusters(pipeline)
    assert consumer.resolve_id(LIBRARY) == NOISE


def test_outbox_overflow_deletes_entries_and_backfill_restores_consumer_state(pipeline, monkeypatch):
    consumer = drain_outbox(pipeline)
    pipeline.lease.release()
    monkeypatch.setattr(backfill, "MAX_OUTBOX_BYTES", 1000)
    non_worker = create_pipeline(pipeline.store)
    non_worker.process_batch([*STREAM_DOCUMENTS, Document(CORPUS[0].id, None)])
    non_worker.finish_maintenance()
    assert not pipeline.store.list_keys(EVENTS)
    assert drain_outbox(pipeline, consumer).get_clusters() == export_clusters(pipeline)


def test_restart_backfill_supersedes_reassignment_lost_by_store(pipeline):
    consumer, id = drain_outbox(pipeline), CORPUS[fixtures.CORPUS_CLUSTERS.index(NOISE)].id
    consumer.documents[id].cluster, consumer.documents[id].version = LIBRARY, pipeline.replica.totals.version
    Outbox(pipeline.writer, pipeline.lease).restart_backfill()
    assert drain_outbox(pipeline, consumer).get_clusters() == export_clusters(pipeline)


def test_delete_entries_without_lease_deletes_nothing(pipeline):
    pipeline.lease.try_acquire()
    keys = [key for key, _ in Outbox(pipeline.writer, pipeline.lease).read_entries(10)]
    other = create_pipeline(pipeline.store)
    assert not Outbox(other.writer, other.lease).delete_entries(keys)
    assert tables.EVENTS_OUTBOX.list_all_keys(pipeline.store) == keys != []


def test_split_reassigns_retained_members_except_manual_assignments(pipeline):
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, PARKING))
    pipeline.process_batch(fixtures.make_copies(600) + fixtures.make_copies(600, fixtures.PERMIT, "p"))
    for id in ("n0", "p0"):
        commit_move(pipeline.writer, id, PARKING)
    consumer = drain_outbox(pipeline)
    [part] = commit_correction(pipeline.writer, lambda model: corrections.plan_split(model, PARKING)).splits[
        PARKING
    ]
    while pipeline.run_maintenance():
        pass
    after = export_clusters(pipeline)
    assert {after["n1"], after["p1"]} == {PARKING, part}
    assert {after[f"n{number}"] for number in range(1, 600)} == {after["n1"]}
    assert (after["n0"], after["p0"]) == (PARKING, PARKING)
    assert list_manual_assignments(pipeline.replica) == {"n0": PARKING, "p0": PARKING}
    assert drain_outbox(pipeline, consumer).get_clusters() == after


def test_maintenance_planned_before_correction_conflicts_and_is_retried(pipeline, monkeypatch):
    other = create_pipeline(pipeline.store)
    pipeline.process_batch(STREAM_DOCUMENTS)
    fixtures.run_before_next_write(
        pipeline.store,
        monkeypatch,
        lambda: commit_correction(other.writer, lambda model: corrections.plan_pin(model, NOISE)),
    )
    maintained_at_count = pipeline.replica.model.maintained_at_count
    assert pipeline.run_maintenance()
    assert pipeline.replica.model.maintained_at_count == maintained_at_count
    pipeline.finish_maintenance()
    assert pipeline.replica.model.maintained_at_count > maintained_at_count


@pytest.mark.parametrize("seed", range(2))
def test_random_operations_by_three_pipelines_keep_replicas_and_consumer_consistent(store, monkeypatch, seed):
    monkeypatch.setattr(compaction, "MIN_BACKLOG_BYTES", 0)
    rng, consumer = random.Random(seed), Consumer()
    pipelines = [fixtures.create_bootstrapped_pipeline(store), Pipeline(store), Pipeline(store)]
    texts = {document.id: document.text for document in CORPUS}
    choices = [None, None, "", *(document.text for document in STREAM_DOCUMENTS)]
    for _ in range(40):
        pipeline, operation_draw = rng.choice(pipelines), rng.random()
        batch = [Document(f"d{rng.randrange(150)}", rng.choice(choices)) for _ in range(rng.randrange(30))]
        if rng.random() < 0.5:
            consumer.add_assignments(process_as_worker(pipeline, batch))
        else:
            pipeline.process_batch(batch)
        texts = {
            id: text
            for id, text in (texts | {document.id: document.text for document in batch}).items()
            if text is not None
        }
        first, second = rng.sample(list(pipeline.replica.model.clusters), 2)
        if operation_draw < 0.1:
            commit_correction(
                pipeline.writer, lambda model, pair=(first, second): corrections.plan_merge(model, *pair)
            )
        elif operation_draw < 0.2:
            commit_move(pipeline.writer, rng.choice(list(texts)), first)
        elif operation_draw < 0.3 and len(pipeline.replica.model.get_sample_rows(first)) > 5:
            commit_correction(pipeline.writer, lambda model, id=first: corrections.plan_split(model, id))
        elif operation_draw < 0.35:
            fixtures.republish_model(pipeline)
        elif operation_draw < 0.7:
            pipeline.run_maintenance()
            drain_outbox(pipeline, consumer)
            pipeline.lease.release()
        fixtures.assert_sizes_match_export(pipeline)
    pipelines[0].finish_maintenance()
    fixtures.assert_sizes_match_export(pipelines[0])
    assert {id: document.text for id, document in fixtures.export_documents(pipelines[0]).items()} == texts
    assert drain_outbox(pipelines[0], consumer).get_clusters() == export_clusters(pipelines[0])
    replicas = [pipeline.replica for pipeline in (*pipelines, create_pipeline(store))]
    stored_bytes = sum(PageSummary.from_bytes(value).size for _, value in store.iter_items(SUMMARIES))
    for replica in replicas:
        replica.sync_model()
        assert replica.model.clusters == replicas[0].model.clusters
        assert replica.model.samples.rows.keys() == replicas[0].model.samples.rows.keys() <= texts.keys()
        assert (replica.totals.documents, replica.totals.bytes) == (len(texts), stored_bytes)
