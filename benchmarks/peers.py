"""Baseline systems: stream clusterers that are initialised on a corpus, and clusterers of a whole corpus."""

import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import Stemmer
from sklearn.cluster import KMeans, MiniBatchKMeans
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.preprocessing import normalize

from shoal.vectors.encoder import load_encoder

MINILM_MODEL = "Xenova/all-MiniLM-L6-v2"
EMBEDDING_CACHE_DIRECTORY = Path(__file__).parent.parent / ".cache" / "embeddings"


class MiniBatchBaseline:
    """scikit-learn's TF-IDF and MiniBatchKMeans, fitted to `texts`, with a fixed `cluster_count`."""

    def __init__(self, texts: Sequence[str], cluster_count: int) -> None:
        self._vectorizer = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32)
        vectors = self._vectorizer.fit_transform(texts)
        initial_centroids = KMeans(cluster_count, n_init=3, random_state=0).fit(vectors).cluster_centers_
        self._kmeans = MiniBatchKMeans(cluster_count, init=initial_centroids, n_init=1, random_state=0).fit(
            vectors
        )

    def assign_labels(self, texts: Sequence[str]) -> list[int]:
        """Update the model with `texts` and return their cluster labels."""
        batches = (
            self._vectorizer.transform(texts[start : start + 1000]) for start in range(0, len(texts), 1000)
        )
        return [label for batch in batches for label in self._kmeans.partial_fit(batch).labels_.tolist()]


class TextClust:
    """River's text stream clusterer with automatic radius, initialised by learning `texts`."""

    def __init__(self, texts: Sequence[str]) -> None:
        from river import cluster

        self._model: Any = cluster.TextClust(auto_r=True)
        self._stemmer = Stemmer.Stemmer("porter")
        self._successors: dict[int, int] = {}
        self._counts: dict[int, int] = {}
        self.assign_labels(texts)

    def assign_labels(self, texts: Sequence[str]) -> list[int]:
        """Update the model with `texts` and return their cluster labels, resolved through merges."""
        labels = list(map(self._learn_text, texts))
        return list(map(self._resolve_successor, labels))

    def _learn_text(self, text: str) -> int:
        """Learn `text` and return the cluster whose count increased, as River does not report assignments."""
        words = [word for word in re.findall(r"\w{2,}", text.lower()) if word not in ENGLISH_STOP_WORDS]
        self._model.learn_one(Counter(self._stemmer.stemWords(words)))
        previous_counts = self._counts
        self._counts = {}
        label = -1
        for cluster in self._model.micro_clusters.values():
            self._counts[cluster.id] = cluster.n
            if increase := cluster.n - previous_counts.get(cluster.id, 0):
                label = cluster.id if increase == 1 or label < 0 else label  # an increase above 1 is a merge
                self._successors.update(dict.fromkeys(cluster.merged_ids, cluster.id))
        return label

    def _resolve_successor(self, label: int) -> int:
        while label in self._successors:
            label = self._successors[label]
        return label


def embed_texts(texts: Sequence[str]) -> np.ndarray:
    """Return the unit-length MiniLM embeddings of `texts`."""
    vectors = load_encoder(MINILM_MODEL).encode(texts)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)


def embed_texts_cached(texts: Sequence[str]) -> np.ndarray:
    """Return the embeddings of `texts` from a disk cache: encoding a corpus of articles takes minutes."""
    path = EMBEDDING_CACHE_DIRECTORY / f"{hashlib.sha256(repr(texts).encode()).hexdigest()[:20]}.npy"
    if not path.exists():
        EMBEDDING_CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.save(path, embed_texts(texts))
    return np.load(path)


class ThresholdBaseline:
    """Threshold clustering of embeddings, initialised by k-means on `vectors` with `cluster_count`."""

    def __init__(self, vectors: np.ndarray, cluster_count: int) -> None:
        self._initial_sums = np.zeros((cluster_count, vectors.shape[1]), np.float32)
        np.add.at(
            self._initial_sums, KMeans(cluster_count, n_init=3, random_state=0).fit_predict(vectors), vectors
        )

    def assign_labels(self, vectors: np.ndarray, threshold: float) -> list[int]:
        """Return the cluster labels of `vectors`, starting from the initial centroids on every call.

        A vector joins the nearest centroid, or spawns a cluster if its cosine is below `threshold`.
        """
        sums = np.pad(self._initial_sums, ((0, len(vectors)), (0, 0)))
        cluster_count = len(self._initial_sums)
        norms = np.linalg.norm(sums, axis=1)
        labels = []
        for vector in vectors:
            cosines = sums[:cluster_count] @ vector / norms[:cluster_count].clip(1e-9)
            label = int(cosines.argmax()) if cosines.max() >= threshold else cluster_count
            labels.append(label)
            cluster_count = max(cluster_count, label + 1)
            sums[label] += vector
            norms[label] = np.linalg.norm(sums[label])
        return labels


def cluster_as_bertopic(vectors: np.ndarray) -> np.ndarray:
    """Return the clusters of the embeddings `vectors` by UMAP and HDBSCAN, with BERTopic 0.17's defaults.

    BERTopic itself would add only the topics' names, and requires PyTorch.
    """
    from hdbscan import HDBSCAN
    from umap import UMAP

    reducer = UMAP(
        n_neighbors=15,
        n_components=5,
        min_dist=0.0,
        metric="cosine",
        random_state=0,
        n_jobs=1,
        compatibility_layout=True,
    )
    return _assign_noise(vectors, HDBSCAN(min_cluster_size=10).fit_predict(reducer.fit_transform(vectors)))


def cluster_by_evoc(vectors: np.ndarray) -> np.ndarray:
    """Return the clusters of the embeddings `vectors` by EVoC with its defaults."""
    from evoc import EVoC

    return _assign_noise(vectors, EVoC(random_state=0).fit_predict(vectors))


def _assign_noise(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return `labels` with each -1 replaced by the cluster of the nearest centroid."""
    if labels.max() < 0:
        return labels
    centroids = normalize([vectors[labels == label].sum(axis=0) for label in range(labels.max() + 1)])
    return np.where(labels < 0, (vectors @ centroids.T).argmax(axis=1), labels)
