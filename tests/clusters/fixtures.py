"""An in-memory stream harness, synthetic documents, and random vectors with their dense equivalent."""

import random
from collections import Counter

import numpy as np

from shoal.bootstrap.algorithms.bisecting import cluster_by_bisection
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.assignment.assign import assign_batch, predict_clusters
from shoal.clusters.maintenance.planner import is_maintenance_due, plan_maintenance
from shoal.clusters.model.change import Change
from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS
from shoal.clusters.revision.batch_step import decide_batch
from shoal.clusters.revision.model_builder import GroupedCorpus, build_model
from shoal.documents.records import Document
from shoal.settings.clustering import ClusteringSettings, StreamSettings
from shoal.settings.text import TextSettings
from shoal.vectors.matrix import Vectors, compute_row_starts
from shoal.vectors.space import FeatureSpace

WORDS = {
    "baking": "flour oven dough yeast butter sugar bread pastry knead crust loaf batter sponge icing scone",
    "sailing": "mast keel rudder harbour anchor sail yacht tide deck buoy hull jib regatta mooring dinghy",
    "astronomy": "telescope galaxy comet orbit nebula planet eclipse asteroid quasar lunar meteor pulsar "
    "supernova constellation cosmos",
    "banking": "loan mortgage deposit credit invoice overdraft lender savings debit cheque teller interest "
    "borrower repayment collateral",
    "dentistry": "tooth molar cavity enamel gum dentist floss plaque denture incisor filling braces tartar "
    "toothache hygienist",
}
KNOWN_TOPICS = ("baking", "sailing", "astronomy")


def make_documents(*topics, count_per_topic=40, start=0, time=None):
    """Return `count_per_topic` documents per topic, interleaved, with ids `<topic>-<number>` from `start`."""

    def make_text(topic, number):
        return " ".join(random.Random(f"{topic}{number}").sample(WORDS[topic].split(), 6))

    return [
        Document(f"{topic}-{number}", make_text(topic, number), time)
        for number in range(start, start + count_per_topic)
        for topic in topics
    ]


def make_noise_documents(count, seed=0):
    rng = random.Random(seed)
    words = ("".join(rng.choices("bcdfghklmnprstvaeiou", k=7)) for _ in range(8 * count))
    return [Document(f"noise-{number}", " ".join(next(words) for _ in range(8))) for number in range(count)]


class StreamHarness:
    """Assigns documents and runs maintenance on a model, with no store."""

    def __init__(self, model, **settings):
        self.model, self.settings = model, StreamSettings(**settings)
        self.cluster_by_document, self.successors, self.events = {}, {}, []

    @classmethod
    def from_bootstrap(
        cls, documents=None, clusters=3, membership=None, parameters=DEFAULT_MODEL_PARAMETERS, **settings
    ):
        documents = documents or make_documents(*KNOWN_TOPICS)
        texts = [document.text for document in documents]
        space = FeatureSpace.fit(texts, TextSettings(), parameters.vectors)
        vectors = space.vectorise_texts(texts)
        bootstrap_parameters = BootstrapParameters(model=parameters)
        membership = (
            cluster_by_bisection(vectors, clusters, 0, bootstrap_parameters)
            if membership is None
            else np.array(membership)
        )
        corpus = GroupedCorpus(space, documents, vectors, membership, min_active_count=len(documents))
        model, ids = build_model(corpus.fit_whitening(), 0, parameters=parameters)
        stream = cls(model, **settings)
        stream.cluster_by_document = {
            document.id: ids[group] for document, group in zip(documents, membership, strict=True)
        }
        return stream

    @classmethod
    def from_cold_start(cls, granularity="auto", parameters=DEFAULT_MODEL_PARAMETERS, **settings):
        clustering = ClusteringSettings(granularity=granularity)
        return cls(Model.create_cold(TextSettings(), clustering, parameters), **settings)

    def vectorise_documents(self, documents):
        return self.model.space.vectorise_texts([document.text for document in documents])

    def assign_batch(self, documents):
        return assign_batch(self.model, documents, self.vectorise_documents(documents), self.settings)

    def predict_clusters(self, documents):
        return predict_clusters(self.model, self.vectorise_documents(documents))

    def apply_change(self, change):
        assert change.referenced_clusters <= self.model.clusters.keys()
        self.model.apply_change(Change.from_bytes(change.to_bytes()))
        clusters_by_slot = self.model.clusters_by_slot
        assert self.model.sizes.tolist() == [cluster.size if cluster else 0 for cluster in clusters_by_slot]
        assert self.model.get_state_mask("active").tolist() == [
            bool(cluster) and cluster.state == "active" for cluster in clusters_by_slot
        ]
        assert self.model.user_merged_ids == {
            cluster.id for cluster in clusters_by_slot if cluster and cluster.user_merged
        }
        self.successors |= change.successors
        self.events += change.events

    def process_documents(self, documents, batch_size=50):
        for start in range(0, len(documents), batch_size):
            batch_documents = documents[start : start + batch_size]
            vectors = self.vectorise_documents(batch_documents)
            decision, changes = decide_batch(self.model, batch_documents, vectors, self.settings)
            for change in changes:
                self.apply_change(change)
            self.cluster_by_document |= {
                document.id: cluster
                for document, cluster in zip(batch_documents, decision.clusters, strict=True)
            }
            if is_maintenance_due(self.model):
                self.run_maintenance()
        return decision

    def run_maintenance(self):
        self.apply_change(change := plan_maintenance(self.model, self.settings))
        return change

    def resolve_id(self, cluster_id):
        while cluster_id in self.successors:
            cluster_id = self.successors[cluster_id]
        return cluster_id

    def count_clusters(self, topic):
        return Counter(
            self.resolve_id(cluster_id)
            for document_id, cluster_id in self.cluster_by_document.items()
            if document_id.startswith(topic)
        )

    def find_cluster(self, topic):
        return self.model.clusters[self.count_clusters(topic).most_common(1)[0][0]]

    def count_sampled_topics(self, cluster):
        return Counter(
            self.model.samples.ids[row].split("-")[0] for row in self.model.get_sample_rows(cluster.id)
        )

    def list_event_kinds(self, cluster):
        return [event.kind for event in self.events if event.cluster == cluster.id]


def make_random_vectors(row_count, seed, feature_count=60, dimensions=8):
    """Return random unit vectors, both as `Vectors` and as one dense matrix."""
    rng = np.random.default_rng(seed)
    sparse = rng.random((row_count, feature_count)) * (rng.random((row_count, feature_count)) < 0.15)
    sparse[np.arange(row_count), rng.integers(feature_count, size=row_count)] += 0.5
    dense_matrix = np.hstack([sparse, 0.3 * rng.normal(size=(row_count, dimensions))])
    dense_matrix /= np.linalg.norm(dense_matrix, axis=1, keepdims=True)
    row_indices, columns = np.nonzero(sparse)
    vectors = Vectors(
        compute_row_starts(np.bincount(row_indices)),
        (columns * 30_011).astype(np.int32),
        dense_matrix[row_indices, columns].astype(np.float32),
        np.ascontiguousarray(dense_matrix[:, feature_count:], np.float32),
    )
    return vectors, dense_matrix
