from datetime import UTC, datetime

import pytest

from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_correction, commit_move
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.replica import NoModel, UnknownCluster
from shoal.pipeline.state.retained_documents import find_documents, find_latest_members, scan_documents
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.store import StoreSettings, UpdateSettings
from shoal.settings.text import TextSettings
from shoal.store import page_buffer
from shoal.store.factory import open_store
from shoal.store.schema import PAGES
from tests.pipeline import fixtures
from tests.pipeline.fixtures import (
    BOOKS,
    CORPUS,
    LIBRARY,
    NOISE,
    OUTLIER,
    PARKING,
    PERMIT,
    create_pipeline,
    export_clusters,
    get_sizes,
)


def get_outcomes(assignments):
    return [(assignment.outcome, assignment.cluster) for assignment in assignments]


def test_process_batch_returns_one_assignment_per_document_in_order(pipeline):
    timestamp = datetime(2027, 1, 2, tzinfo=UTC)
    batch = [Document("a", BOOKS, timestamp, {"team": 1}), Document("b", "?! the"), Document("c", OUTLIER)]
    books, empty, outlier = pipeline.process_batch(batch)
    assert get_outcomes([books, empty]) == [("assigned", LIBRARY), ("empty", None)]
    assert (books.id, books.timestamp, books.fields, books.source) == ("a", timestamp, {"team": 1}, None)
    assert (books.generation, books.label) == (1, pipeline.replica.model.clusters[LIBRARY].label)
    assert (outlier.outcome, outlier.state) == ("spawned", "provisional")
    assert list(export_clusters(pipeline).items())[-3:] == [
        ("a", LIBRARY),
        ("b", None),
        ("c", outlier.cluster),
    ]


TEXTS_AND_OUTCOMES = [
    (BOOKS, "assigned"),
    (BOOKS, "duplicate"),
    (PERMIT, "updated"),
    (None, "deleted"),
    (PERMIT, "assigned"),
]


@pytest.mark.parametrize("batch_size", [1, 2, 3, 5])
def test_duplicates_updates_and_tombstones_have_same_outcomes_at_any_batch_size(pipeline, batch_size):
    before, documents = get_sizes(pipeline), [Document("a", text) for text, _ in TEXTS_AND_OUTCOMES]
    records = [
        record
        for start in range(0, 5, batch_size)
        for record in pipeline.process_batch(documents[start : start + batch_size])
    ]
    assert [record.outcome for record in records] == [outcome for _, outcome in TEXTS_AND_OUTCOMES]
    assert [record.cluster for record in records] == [LIBRARY, LIBRARY, PARKING, None, PARKING]
    versions = [record.version for record in records]
    assert versions[0] == versions[1] < versions[2] < versions[3] < versions[4]
    assert get_sizes(pipeline) == before | {PARKING: before[PARKING] + 1}
    assert BOOKS not in pipeline.replica.model.samples.texts
    assert fixtures.export_documents(pipeline)["a"].text == PERMIT
    assert pipeline.replica.retained_count == len(CORPUS) + 1


def test_keep_first_treats_new_text_as_duplicate_and_applies_tombstone(pipeline):
    keep_first_pipeline = create_pipeline(pipeline.store, updates=UpdateSettings("keep-first"))
    records = keep_first_pipeline.process_batch([Document("a", BOOKS), Document("a", PERMIT)])
    records += keep_first_pipeline.process_batch([Document("a", PERMIT), Document("a", None)])
    assert get_outcomes(records) == [("assigned", LIBRARY), *[("duplicate", LIBRARY)] * 2, ("deleted", None)]


def test_duplicate_of_bootstrap_document_resolves_through_successor_chain(pipeline):
    assert pipeline.replica.get_absorbed_ids() == {}
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, PARKING))
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, PARKING, NOISE))
    assert get_outcomes(pipeline.process_batch([CORPUS[fixtures.CORPUS_CLUSTERS.index(LIBRARY)]])) == [
        ("duplicate", NOISE)
    ]
    for replica in (pipeline.replica, create_pipeline(pipeline.store).replica):
        replica.sync_model()
        assert {id: set(ids) for id, ids in replica.get_absorbed_ids().items()} == {NOISE: {LIBRARY, PARKING}}
    commit_correction(pipeline.writer, lambda model: Change(successors={NOISE: None}))
    assert pipeline.replica.resolve_id(LIBRARY) is None
    with pytest.raises(UnknownCluster, match="'c-never' is unknown"):
        pipeline.replica.resolve_id("c-never")


def test_concurrent_insert_of_same_document_is_counted_once(store, monkeypatch):
    pipeline, other = fixtures.create_bootstrapped_pipeline(store), create_pipeline(store)
    before = get_sizes(pipeline)
    fixtures.run_before_next_write(store, monkeypatch, lambda: other.process_batch([Document("a", BOOKS)]))
    records = pipeline.process_batch([Document("a", BOOKS), Document("b", BOOKS)])
    assert get_outcomes(records) == [("duplicate", LIBRARY), ("assigned", LIBRARY)]
    assert get_sizes(pipeline) == get_sizes(other) == before | {LIBRARY: before[LIBRARY] + 2}


def test_concurrent_updates_keep_last_committed_text(pipeline, monkeypatch):
    other = create_pipeline(pipeline.store)
    pipeline.process_batch([Document("a", OUTLIER)])
    fixtures.run_before_next_write(
        pipeline.store, monkeypatch, lambda: other.process_batch([Document("a", BOOKS)])
    )
    pipeline.process_batch([Document("a", PERMIT)])
    assert export_clusters(other)["a"] == PARKING
    assert sum(get_sizes(other).values()) == other.replica.retained_count == len(CORPUS) + 1


def test_process_batch_after_concurrent_merge_retries_with_cached_vectors(pipeline, monkeypatch):
    other, space, calls = create_pipeline(pipeline.store), pipeline.replica.model.space, []
    vectorise = space.vectorise_texts
    monkeypatch.setattr(space, "vectorise_texts", lambda texts: calls.append(texts) or vectorise(texts))
    fixtures.run_before_next_write(
        pipeline.store,
        monkeypatch,
        lambda: commit_correction(other.writer, lambda model: corrections.plan_merge(model, LIBRARY, NOISE)),
    )
    assert get_outcomes(pipeline.process_batch([Document("a", BOOKS)])) == [("assigned", NOISE)]
    assert calls.count([BOOKS]) == 1


def test_process_batch_distinguishes_ids_with_colliding_fingerprints(memory_store, monkeypatch):
    pipeline = fixtures.create_bootstrapped_pipeline(memory_store)
    monkeypatch.setattr(page_buffer, "compute_fingerprints", lambda ids: [7 for _ in ids])
    records = pipeline.process_batch([Document("a", BOOKS), Document("b", BOOKS)])
    records += pipeline.process_batch([Document("c", BOOKS)])
    assert get_outcomes(records) == [("assigned", LIBRARY)] * 3
    assert list(export_clusters(pipeline))[-3:] == ["a", "b", "c"]


def test_small_batches_and_short_lived_processes_reuse_open_page(pipeline):
    for document in fixtures.make_copies(20):
        pipeline.process_batch([document])
    for document in fixtures.make_copies(3, prefix="short-lived"):
        create_pipeline(pipeline.store).process_batch([document])
    assert len(pipeline.store.list_keys(PAGES)) == 2


def test_find_latest_members_spans_pages_and_absorbed_clusters(pipeline):
    pipeline.process_batch(fixtures.make_copies(5000) + fixtures.make_copies(3, PERMIT, "p"))
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, PARKING, NOISE))
    members = find_latest_members(pipeline.replica, [LIBRARY, NOISE], limit=50)
    assert [document.id for document in members[LIBRARY]] == [
        f"n{number}" for number in range(4999, 4949, -1)
    ]
    expected = [id for id, cluster in export_clusters(pipeline).items() if cluster == NOISE][::-1][:50]
    assert [(document.id, document.cluster) for document in members[NOISE]] == [
        (id, NOISE) for id in expected
    ]


def test_scan_documents_with_cursor_yields_only_newly_stored_texts(pipeline):
    cursor = {}
    assert sum(map(len, scan_documents(pipeline.replica, cursor))) == len(CORPUS)
    pipeline.process_batch([Document("a", BOOKS), Document(CORPUS[0].id, PERMIT), CORPUS[1]])
    commit_move(pipeline.writer, CORPUS[2].id, LIBRARY)
    assert [document.id for batch in scan_documents(pipeline.replica, cursor) for document in batch] == [
        "a",
        CORPUS[0].id,
    ]
    assert not list(scan_documents(pipeline.replica, cursor))
    assert list(find_documents(pipeline.replica, ["a", "absent"])) == ["a"]


def test_process_batch_raises_no_model_until_cold_start(memory_store):
    pipeline = Pipeline(memory_store)
    with pytest.raises(NoModel, match="shoal bootstrap"):
        pipeline.process_batch(CORPUS)
    assert pipeline.create_cold_start_model(TextSettings(), ClusteringSettings())
    assert not Pipeline(memory_store).create_cold_start_model(TextSettings(), ClusteringSettings())
    assert [len(assignments) for assignments in pipeline.process_stream(CORPUS)] == [240]


def test_process_stream_with_same_input_is_deterministic():
    def compute_partition():
        with open_store(StoreSettings(":memory:")) as store:
            pipeline = Pipeline(store)
            pipeline.create_cold_start_model(TextSettings(), ClusteringSettings())
            assigned_clusters = [
                record.cluster
                for batch in pipeline.process_stream(CORPUS + fixtures.STREAM_DOCUMENTS)
                for record in batch
            ]
            pipeline.finish_maintenance()
            clusters = assigned_clusters + list(export_clusters(pipeline).values())
            return [clusters.index(cluster) for cluster in clusters]

    assert compute_partition() == compute_partition()
