import time
from datetime import timedelta

import pytest

from shoal.clusters.maintenance import corrections
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.corrections import commit_correction
from shoal.pipeline.maintenance import cleanup, compaction
from shoal.pipeline.state.replica import UnknownCluster
from shoal.settings.store import RetentionSettings
from shoal.store.base import LOG, WriteBatch
from shoal.store.factory import open_store
from shoal.store.schema import HEAD, SNAPSHOTS
from tests.pipeline import fixtures
from tests.pipeline.fixtures import (
    BOOKS,
    CORPUS,
    LIBRARY,
    NOISE,
    OUTLIER,
    PARKING,
    create_pipeline,
    export_clusters,
    get_sizes,
)
from tests.store.fixtures import read_contents

DAY_SECONDS = 86_400


def contains_text(store, text):
    return any(text.encode() in value for value in read_contents(store).values())


@pytest.fixture
def advance_time(monkeypatch):
    def add_seconds(seconds):
        previous_time_ns = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: previous_time_ns() + seconds * 10**9)
        monkeypatch.setattr(time, "time", lambda: time.time_ns() / 1e9)

    return add_seconds


def test_eviction_removes_oldest_documents_using_stored_limit(store):
    fixtures.create_bootstrapped_pipeline(store, retention=RetentionSettings(retain_documents=300))
    pipeline = create_pipeline(store, retention=RetentionSettings())
    pipeline.process_batch(fixtures.make_copies(1000))
    pipeline.finish_maintenance()
    assert list(export_clusters(pipeline)) == [f"n{number}" for number in range(700, 1000)]
    records = pipeline.process_batch([Document("n699", BOOKS), Document("n700", BOOKS)])
    assert [record.outcome for record in records] == ["assigned", "duplicate"]


def test_eviction_enforces_byte_limit(memory_store):
    pipeline = fixtures.create_bootstrapped_pipeline(
        memory_store, retention=RetentionSettings(retain_megabytes=0.25)
    )
    pipeline.process_batch(fixtures.make_copies(300, BOOKS * 30))
    pipeline.finish_maintenance()
    retained_characters = sum(len(document.text) for document in fixtures.export_documents(pipeline).values())
    assert 0.8 * 2**18 < retained_characters < pipeline.replica.totals.bytes <= 2**18


def test_expired_text_is_erased_from_samples_log_and_previous_generations(memory_store, advance_time):
    pipeline = fixtures.create_bootstrapped_pipeline(
        memory_store, retention=RetentionSettings(retain_age=timedelta(days=30))
    )
    fixtures.republish_model(pipeline)
    advance_time(20 * DAY_SECONDS)
    pipeline.process_batch([Document("young", OUTLIER)])
    pipeline.finish_maintenance()
    assert contains_text(memory_store, CORPUS[0].text)
    advance_time(11 * DAY_SECONDS)
    pipeline.finish_maintenance()
    assert not any(contains_text(memory_store, document.text) for document in CORPUS[::20])
    assert list(export_clusters(pipeline)) == list(pipeline.replica.model.samples.rows) == ["young"]
    assert len(pipeline.process_batch(fixtures.STREAM_DOCUMENTS)) == len(fixtures.STREAM_DOCUMENTS)
    pipeline.finish_maintenance()


def test_sample_of_evicted_document_is_kept_until_age_limit(memory_store, advance_time):
    limits = RetentionSettings(retain_documents=10, retain_age=timedelta(days=30))
    pipeline = fixtures.create_bootstrapped_pipeline(memory_store, retention=limits)
    advance_time(DAY_SECONDS)
    pipeline.finish_maintenance()
    assert len(pipeline.replica.model.samples) == len(fixtures.build_sample_model().samples)
    advance_time(30 * DAY_SECONDS)
    pipeline.finish_maintenance()
    assert not any(contains_text(memory_store, document.text) for document in CORPUS[::20])


@pytest.mark.parametrize("use_tombstone", [False, True])
def test_deleted_text_is_erased_from_sqlite_files(sqlite_settings, tmp_path, use_tombstone):
    texts = [OUTLIER, "Xylophones and zithers were unloaded at the wharf."]

    def find_texts_on_disk():
        files = b"".join(path.read_bytes() for path in tmp_path.iterdir())
        return [text for text in texts if text[:12].encode() in files]

    with open_store(sqlite_settings) as store, open_store(sqlite_settings, read_only=True):
        pipeline = fixtures.create_bootstrapped_pipeline(store)
        for text in texts:  # each is in an earlier generation's samples
            pipeline.process_batch([Document("secret", text)])
            fixtures.republish_model(pipeline)
        assert find_texts_on_disk() == texts
        if use_tombstone:
            pipeline.process_batch([Document("secret", None)])
            pipeline.finish_maintenance()
        else:
            assert pipeline.forget_documents(["secret", "never seen"]) == ["secret"]
        assert find_texts_on_disk() == []
        assert len(export_clusters(create_pipeline(store))) == len(CORPUS)


def test_lagging_replica_reloads_without_erased_text(store):
    pipeline, lagging = fixtures.create_bootstrapped_pipeline(store), create_pipeline(store)
    lagging.process_batch([Document("secret", OUTLIER)])
    pipeline.forget_documents(["secret"])
    assert not contains_text(store, OUTLIER)
    assert get_sizes(lagging) == get_sizes(pipeline)
    assert "secret" not in lagging.replica.model.samples


def test_key_count_is_bounded_on_continuous_stream(memory_store, monkeypatch):
    monkeypatch.setattr(compaction, "MIN_BACKLOG_BYTES", 0)
    pipeline = fixtures.create_bootstrapped_pipeline(
        memory_store, retention=RetentionSettings(retain_documents=200)
    )
    lagging, key_counts = create_pipeline(memory_store), []
    lagging.replica.try_sync_model()
    for batch in range(90):
        pipeline.process_batch(fixtures.make_copies(20, prefix=f"{batch}-"))
        pipeline.run_maintenance()
        key_counts.append(len(memory_store.list_keys("")))
    assert max(key_counts[60:]) <= max(key_counts[:60]) + 3 < 60
    assert get_sizes(lagging) == get_sizes(pipeline)


def test_delete_expired_records_keeps_successors_that_documents_reference(pipeline, monkeypatch):
    monkeypatch.setattr(cleanup, "MIN_KEPT_SUCCESSORS", 1)
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, PARKING))
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, PARKING, NOISE))
    pipeline.lease.try_acquire()
    cleanup.delete_expired_records(pipeline.replica, pipeline.lease)
    assert pipeline.replica.resolve_id(LIBRARY) == NOISE
    pipeline.process_batch([Document(document.id, None) for document in CORPUS])
    cleanup.delete_expired_records(pipeline.replica, pipeline.lease)
    assert pipeline.replica.resolve_id(PARKING) == NOISE
    with pytest.raises(UnknownCluster, match="retired too long ago"):
        pipeline.replica.resolve_id(LIBRARY)


def test_sync_model_reverts_writes_lost_by_store(pipeline):
    store, before = pipeline.store, get_sizes(pipeline)
    saved = read_contents(store)
    commit_correction(pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, NOISE))
    store.write(WriteBatch(put=dict.fromkeys(store.list_keys("")) | saved))
    create_pipeline(store).process_batch([])  # another entry at the same position
    assert get_sizes(pipeline) == before


@pytest.mark.parametrize("prefix", [SNAPSHOTS, LOG])
def test_sync_model_with_missing_snapshot_or_log_entry_raises(pipeline, prefix):
    pipeline.store.write(WriteBatch(put={pipeline.store.list_keys(prefix)[0]: None}))
    assert pipeline.store.get_value(HEAD)
    with pytest.raises(ShoalError, match=r"lacks part of its model.*shoal restore"):
        create_pipeline(pipeline.store).replica.try_sync_model()


def test_eviction_is_counted_across_processes_and_compaction_and_logged_once(store, caplog):
    pipeline = fixtures.create_bootstrapped_pipeline(store, retention=RetentionSettings(retain_documents=300))
    assert (pipeline.replica.totals.evicted, caplog.messages) == (0, [])
    for prefix in "ab":
        pipeline.process_batch(fixtures.make_copies(100, prefix=prefix))
        pipeline.finish_maintenance()
    pipeline.forget_documents(["b0"])  # not an eviction; it also compacts the log into a snapshot
    other = create_pipeline(store)
    assert (sum(get_sizes(other).values()), other.replica.retained_count, other.replica.totals.evicted) == (
        439,
        299,
        140,
    )
    [message] = caplog.messages
    assert "--retain-documents 300" in message
    assert "oldest documents are evicted: 40 so far" in message
