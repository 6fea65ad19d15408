"""Synthetic documents on well-separated topics, and a harness that runs bootstraps on a store."""

import random
from collections import Counter

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_correction
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.retained_documents import scan_documents
from shoal.progress import Progress
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings, StreamSettings
from shoal.settings.store import StoreSettings
from shoal.settings.text import TextSettings
from shoal.store.factory import open_store

WORDS = {
    "baking": "flour oven dough yeast butter sugar bread pastry knead crust",
    "sailing": "mast keel rudder harbour anchor sail yacht tide deck buoy",
    "astronomy": "telescope galaxy comet orbit nebula planet eclipse asteroid quasar lunar",
    "banking": "loan mortgage deposit credit invoice overdraft lender savings debit cheque",
    "dentistry": "tooth molar cavity enamel gum dentist floss plaque denture incisor",
}
FIRST_TOPICS = ("baking", "sailing", "astronomy", "banking")


def make_documents(*topics, count_per_topic=30, start=0):
    """Return `count_per_topic` documents per topic, interleaved, with ids numbered from `start`."""

    def make_text(topic, number):
        return " ".join(random.Random(f"{topic}{number}").sample(WORDS[topic].split(), 6))

    return [
        Document(f"{topic}-{number}", make_text(topic, number))
        for number in range(start, start + count_per_topic)
        for topic in topics
    ]


class StageHook(Progress):
    """Calls `action` once, when the bootstrap starts `stage`."""

    def __init__(self, stage, action):
        self.stage = stage
        self.action = action

    def start_stage(self, stage, total=None):
        if stage == self.stage:
            self.stage = None
            self.action()


class Harness:
    """A store, and a pipeline that acts as the workers. Each bootstrap uses its own pipeline."""

    def __init__(self, location, namespace="shoal"):
        self.store = open_store(StoreSettings(location, namespace))
        self.worker = Pipeline(self.store, StreamSettings(upkeep="off"))

    def run_bootstrap(
        self, documents=None, clusters=None, progress=None, text=None, from_topic=False, **settings
    ):
        config = GenerationConfig(ClusteringSettings(clusters), text or TextSettings())
        job_settings = BootstrapSettings(**settings)
        progress = progress or Progress()
        report = run_bootstrap(Pipeline(self.store), documents, config, job_settings, progress, from_topic)
        if not job_settings.dry_run:
            assert not isinstance(progress, StageHook) or progress.stage is None, (
                "the hook's stage did not start"
            )
        return report

    def apply_correction(self, correction, *arguments):
        return commit_correction(self.worker.writer, lambda model: correction(model, *arguments))

    @property
    def replica(self):
        self.worker.replica.try_sync_model()
        return self.worker.replica

    @property
    def clusters(self):
        return self.replica.model.clusters

    def export_clusters(self):
        """Return each retained document's cluster id, by document id."""
        return {document.id: document.cluster for batch in scan_documents(self.replica) for document in batch}

    def get_members(self, cluster):
        return {id for id, assigned in self.export_clusters().items() if assigned == cluster}

    def find_cluster(self, topic):
        """Return the id of the cluster that has the most documents of `topic`."""
        counts = Counter(cluster for id, cluster in self.export_clusters().items() if id.startswith(topic))
        return counts.most_common(1)[0][0]

    def list_topics(self):
        """Return a sorted list with the sorted topics of each cluster."""
        topics_by_cluster = {}
        for id, cluster in self.export_clusters().items():
            topics_by_cluster.setdefault(cluster, set()).add(id.split("-")[0])
        return sorted(sorted(topics) for topics in topics_by_cluster.values())

    def assert_sizes_match_documents(self):
        assert {id: cluster.size for id, cluster in self.clusters.items() if cluster.size} == Counter(
            self.export_clusters().values()
        )

    def read_contents(self):
        return dict(self.store.iter_items(""))
