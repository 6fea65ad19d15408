import pytest

from shoal.clusters.model.cluster import Event
from shoal.documents.records import Document
from shoal.pipeline.recovery import recover_clusters, recover_documents
from shoal.pipeline.state.checkpoints import OffsetCheckpoint, StalePartition, acquire_partition
from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store
from tests.pipeline import fixtures
from tests.pipeline.fixtures import (
    BOOKS,
    CORPUS,
    LIBRARY,
    NOISE,
    OUTLIER,
    PARKING,
    PERMIT,
    export_clusters,
    get_sizes,
)


def test_checkpoints_commit_several_partitions_and_acquire_partition_returns_outbox(store):
    pipeline = fixtures.create_bootstrapped_pipeline(store)
    first, tenth = acquire_partition(store, "in", 1), acquire_partition(store, "in", 10)
    assert (first.epoch, first.offset, first.outbox) == (1, None, [])
    checkpoints = [OffsetCheckpoint(first, 9, "t", b"nine"), OffsetCheckpoint(tenth, 3, "t")]
    pipeline.process_batch([Document("a", BOOKS)], lambda _: checkpoints)
    pipeline.process_batch([], lambda _: [OffsetCheckpoint(first, 10, "t", b"ten")])
    pipeline.process_batch([], lambda _: [OffsetCheckpoint(first, 11, "t", b"eleven")])
    first.drop_outbox(9)
    ownership = acquire_partition(store, "in", 1)
    assert (ownership.epoch, ownership.offset, ownership.origin) == (2, 11, "t")
    assert ownership.outbox == first.outbox == [(10, b"ten"), (11, b"eleven")]
    assert (acquire_partition(store, "in", 10).offset, tenth.outbox) == (3, [])


def test_stale_ownership_raises_and_writes_nothing(store):
    pipeline, stale = fixtures.create_bootstrapped_pipeline(store), acquire_partition(store, "in", 0)
    pipeline.process_batch([], lambda _: [OffsetCheckpoint(stale, 1, "t", b"one")])
    acquire_partition(store, "in", 0)
    with pytest.raises(StalePartition, match="Partition 0 of in"):
        pipeline.process_batch([Document("a", BOOKS)], lambda _: [OffsetCheckpoint(stale, 2, "t", b"two")])
    with pytest.raises(StalePartition):
        stale.drop_outbox(1)
    assert "a" not in export_clusters(pipeline)
    assert acquire_partition(store, "in", 0).outbox == [(1, b"one")]


def test_recover_documents_rebuilds_lost_writes_idempotently(pipeline):
    documents = [
        *(Document("a", BOOKS), Document("a", BOOKS), Document("b", OUTLIER), Document("c", "")),
        *(Document(CORPUS[0].id, PERMIT), Document(CORPUS[1].id, None), Document("d", BOOKS)),
        Document("d", None),
    ]
    with open_store(StoreSettings(":memory:")) as store:
        lagging = fixtures.create_bootstrapped_pipeline(store)
        published = pipeline.process_batch(documents)
        ownership = acquire_partition(store, "in", 0)
        for _ in range(2):
            recover_documents(
                lagging, documents, published, [OffsetCheckpoint(ownership, len(documents), "t")]
            )
            assert (export_clusters(lagging), get_sizes(lagging)) == (
                export_clusters(pipeline),
                get_sizes(pipeline),
            )
        assert ownership.offset == len(documents)
        assert lagging.process_batch([Document("e", OUTLIER)])[0].cluster == published[2].cluster


def test_recover_documents_preserves_later_updates_and_deletions(pipeline):
    documents = [Document("a", BOOKS), Document("b", BOOKS)]
    published = pipeline.process_batch(documents)
    pipeline.process_batch([Document("a", PERMIT), Document("b", None)])
    recover_documents(pipeline, documents, published, [])
    assert (export_clusters(pipeline)["a"], export_clusters(pipeline).get("b")) == (PARKING, None)


def test_recover_clusters_restores_published_successor_chains(pipeline):
    events = [
        Event("merged", LIBRARY, "", "retired", "c-lost"),
        Event("merged", "c-lost", "", "retired", "c-new"),
        Event("promoted", "c-new", "new", "active"),
        Event("retired", "c-gone", "", "retired"),
    ]
    assert [recover_clusters(pipeline.writer, events) for _ in range(2)] == [True, False]
    resolved = [pipeline.replica.resolve_id(id) for id in (LIBRARY, "c-lost", "c-gone", NOISE)]
    assert resolved == ["c-new", "c-new", None, NOISE]
    assert pipeline.replica.model.clusters["c-new"].label == "new"
