"""Adds many synthetic clusters to a store, without running a clustering."""

import random

import numpy as np

from shoal.clusters.model.change import Change, PackedSamples
from shoal.clusters.model.cluster import Cluster, generate_cluster_id
from tests.bootstrap.fixtures import WORDS


def add_clusters(harness, count):
    """Add `count` clusters to the store of `harness`. The cluster labelled "crowd N" has size N."""
    words = " ".join(WORDS.values()).split()
    rng = random.Random(0)
    clusters = [
        Cluster(generate_cluster_id(), f"crowd {size}", "active", size) for size in range(1, count + 1)
    ]
    ids = [cluster.id for cluster in clusters]
    texts = [" ".join(rng.sample(words, 4)) for _ in clusters]
    vectors = harness.replica.model.space.vectorise_texts(texts)
    change = Change(
        clusters, added_samples=PackedSamples.from_vectors(ids, texts, ids, np.full(count, np.nan), vectors)
    )
    harness.worker.writer.run_transaction(lambda transaction: transaction.add_change(change))
