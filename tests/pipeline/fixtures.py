"""A model built from the bundled sample's labels, so that no test here depends on clustering parameters."""

import contextlib
import functools
import itertools
import json
from collections import Counter

import numpy as np

from shoal.clusters.model.model import Model
from shoal.clusters.revision.model_builder import GroupedCorpus, build_model
from shoal.demo import INITIAL, STREAM
from shoal.documents.records import Document
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.staged_documents import scan_documents_with_staged
from shoal.settings.clustering import StreamSettings
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace

ROWS = [json.loads(line) for line in INITIAL.read_text().splitlines()]
CORPUS = [Document(row["id"], row["text"]) for row in ROWS]
STREAM_DOCUMENTS = [
    Document(row["id"], row["text"]) for row in map(json.loads, STREAM.read_text().splitlines())
]
TOPICS = sorted({row["topic"] for row in ROWS})
CORPUS_CLUSTERS = [f"c-{row['topic']}" for row in ROWS]
LIBRARY, PARKING, NOISE = "c-library", "c-parking", "c-noise"

BOOKS = "The library should lend more books and keep the reading room open."
PERMIT = "I got a parking ticket although my parking permit was on the car."
OUTLIER = "Quasars and pulsars orbit a distant galaxy seen by the telescope."


@functools.cache
def _build_model_bytes():
    texts = [document.text for document in CORPUS]
    space = FeatureSpace.fit(texts, TextSettings())
    membership = np.array([TOPICS.index(row["topic"]) for row in ROWS])
    ids = [f"c-{topic}" for topic in TOPICS]
    return build_model(GroupedCorpus(space, CORPUS, space.vectorise_texts(texts), membership), 0, ids)[
        0
    ].to_bytes()


def build_sample_model():
    return Model.from_bytes(_build_model_bytes())


def create_pipeline(store, **options):
    """Return a pipeline with its own replica, as another process would have.

    Its maintenance does not change established clusters, and OUTLIER always spawns a cluster.
    """
    return Pipeline(store, StreamSettings(upkeep="off", spawn_threshold=0.1), **options)


def create_bootstrapped_pipeline(store, **options):
    pipeline = create_pipeline(store, **options)
    with pipeline.create_pending_generation() as pending:
        pending.stage_documents(CORPUS, CORPUS_CLUSTERS)
        assert pending.publish_generation(build_sample_model(), {}, [], b"")
        pending.apply_staged_documents()
    return pipeline


def republish_model(pipeline):
    """Publish the live model again as a new generation."""
    with pipeline.create_pending_generation() as pending:
        assert pending.publish_generation(Model.from_bytes(pipeline.replica.model.to_bytes()), {}, [], b"")
        pending.apply_staged_documents()


def export_documents(pipeline):
    documents = [document for batch in scan_documents_with_staged(pipeline.replica) for document in batch]
    assert len({document.id for document in documents}) == len(documents)
    return {document.id: document for document in documents}


def export_clusters(pipeline):
    return {id: document.cluster for id, document in export_documents(pipeline).items()}


def get_sizes(pipeline):
    pipeline.replica.sync_model()
    return {id: cluster.size for id, cluster in pipeline.replica.model.clusters.items()}


def assert_sizes_match_export(pipeline):
    counts = Counter(filter(None, export_clusters(pipeline).values()))
    assert {id: size for id, size in get_sizes(pipeline).items() if size} == counts


def make_copies(count, text=BOOKS, prefix="n"):
    return [Document(f"{prefix}{number}", text) for number in range(count)]


def run_before_next_write(store, monkeypatch, action):
    """Run `action` once, after a transaction is prepared and before its write appends to the log."""
    write = store.write

    def run_action_then_write(write_batch):
        if write_batch.log_entry is not None:
            monkeypatch.setattr(store, "write", write)
            action()
        return write(write_batch)

    monkeypatch.setattr(store, "write", run_action_then_write)


class Killed(BaseException):
    """Aborts a call at a write, as SIGKILL would."""


@contextlib.contextmanager
def kill_at_write(store, write_index):
    """Fail the write with that index, counted from 0, and every later one, so that no cleanup is stored."""
    write, indexes = store.write, itertools.count()

    def write_until_killed(write_batch):
        if next(indexes) >= write_index:
            raise Killed
        return write(write_batch)

    store.write = write_until_killed
    try:
        with contextlib.suppress(Killed):
            yield
    finally:
        del store.write


class Consumer:
    """Reconstructs the state of documents and clusters from the output topics' records alone."""

    def __init__(self):
        self.documents, self.events = {}, {}

    def add_assignments(self, assignments):
        for record in assignments:
            if record.id not in self.documents or record.version >= self.documents[record.id].version:
                self.documents[record.id] = record

    def drain_outbox(self, outbox):
        while entries := outbox.read_entries(100):
            for _, entry in entries:
                self.add_assignments(entry.assignments)
                self.events.update((event.cluster, event) for event in entry.events)
            assert outbox.delete_entries([key for key, _ in entries])

    def resolve_id(self, cluster):
        while cluster and self.events[cluster].state == "retired":
            cluster = self.events[cluster].successor
        return cluster

    def get_clusters(self):
        return {
            id: self.resolve_id(record.cluster)
            for id, record in self.documents.items()
            if record.outcome != "deleted"
        }
