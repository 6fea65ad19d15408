"""Searches the retained documents, and groups the results by cluster.

A document's relevance is the weighted sum of three scores: its lexical match with the query (the same word, a
synonym or a hyponym), its cosine to the query, and its cluster's cosine to the query. So of two documents
that contain the word, the one in a cluster about it ranks first, and a rare word still finds its one document
in any cluster.
"""

import heapq
from collections.abc import Iterable
from datetime import datetime
from typing import Protocol

import msgspec
import numpy as np

from shoal.clusters.assignment.assign import compute_scores
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.documents.records import State
from shoal.errors import ShoalError
from shoal.pipeline.state import retained_documents
from shoal.pipeline.state.replica import Replica
from shoal.progress import Progress
from shoal.query.search_index import SEGMENT_ROWS, Postings, Query, WordIndex
from shoal.store.pages import StoredDocument
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace

MAX_QUERY_CHARACTERS = 1000
MAX_RESULTS = 1000
# Weights relative to the document's cosine. A higher MATCH_WEIGHT ranks more like BM25; a higher
# CLUSTER_WEIGHT finds more documents on the subject that do not contain the query's words.
MATCH_WEIGHT = 0.5
CLUSTER_WEIGHT = 1.0
# The minimum cosine at which a cluster, or a document with no lexical match, is returned.
MIN_RELATED_COSINE = 0.2
# The number of nearest clusters that are listed even with no documents, and whose samples are candidates.
NEAREST_CLUSTER_COUNT = 3

# Documents fetched and scored beyond the limit: the best index matches, and the nearest samples. More lets
# the cosines promote documents that the index ranks lower, and costs one vectorisation per document.
EXTRA_MATCH_COUNT = 150
NEAREST_SAMPLE_COUNT = 50


class FoundDocument(msgspec.Struct):
    id: str
    text: str
    timestamp: datetime | None
    score: float  # its relevance


class FoundCluster(msgspec.Struct):
    id: str
    label: str
    state: State
    size: int
    score: float  # the relevance of its best document, or only the cluster's weighted cosine if it has none
    documents: list[FoundDocument]


class Candidate(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def timestamp(self) -> datetime | None: ...
    @property
    def cluster(self) -> str | None: ...


class Search:
    """The state of a search for up to `limit` documents that match `query`, vectorised in `space`.

    The model may change between calls. The constructor raises `ShoalError` for an invalid query or limit.
    """

    def __init__(self, space: FeatureSpace, query: str, limit: int) -> None:
        if len(query) > MAX_QUERY_CHARACTERS:
            raise ShoalError(
                f"The query has {len(query):,} characters: shorten it to {MAX_QUERY_CHARACTERS:,}."
            )
        if not 1 <= limit <= MAX_RESULTS:
            raise ShoalError(f"The limit of a search must be from 1 to {MAX_RESULTS:,}, not {limit}.")
        self._space, self._query, self._limit = space, query, limit
        self.terms = Query.from_words(space.extract_words([query]), space.idf)
        if not len(self.terms.stems):
            raise ShoalError(
                "The query has no word to search for: stop words, addresses, URLs and numbers are ignored."
            )
        self.match_count = 0  # scored documents that have a lexical match
        self._relevance: dict[str, float] = {}  # by document id, without the cluster's cosine

    def score_candidates(self, documents: Iterable[Candidate]) -> None:
        """Compute and record the relevance of those `documents` that have none yet."""
        unscored = [document for document in documents if document.id not in self._relevance]
        texts = [document.text for document in unscored]
        matches = Postings.from_words(self._space.extract_words(texts)).compute_match_scores(self.terms)
        cosines = self._compute_query_cosines(self._space, self._space.vectorise_texts(texts))
        self.match_count += int(np.count_nonzero(matches))
        for row in np.flatnonzero((matches > 0) | (cosines >= MIN_RELATED_COSINE)):
            self._relevance[unscored[row].id] = float(MATCH_WEIGHT * matches[row] + cosines[row])

    def find_nearest_samples(self, model: Model, max_count: int) -> list[str]:
        """Return the ids of the `max_count` best samples in the clusters of `model` nearest to the query."""
        rows = np.flatnonzero(
            np.isin(model.samples.slots, _select_nearest_slots(self._compute_cluster_scores(model)))
        )
        cosines = self._compute_query_cosines(model.space, model.samples.vectors.take_rows(rows))
        return [model.samples.ids[row] for row in rows[np.argsort(-cosines, kind="stable")[:max_count]]]

    def build_results(self, model: Model, documents: Iterable[Candidate]) -> list[FoundCluster]:
        """Return the most relevant of the scored `documents`, grouped by their cluster in `model`.

        The clusters nearest to the query are included even with no documents. The best cluster is first.
        """
        cluster_scores = self._compute_cluster_scores(model)
        scored = [
            (self._relevance[document.id] + CLUSTER_WEIGHT * cluster_scores[slot], slot, document)
            for document in documents
            if document.cluster and document.id in self._relevance
            for slot in [model.slots[document.cluster]]
        ]
        result_by_slot: dict[int, FoundCluster] = {}
        for score, slot, document in heapq.nlargest(self._limit, scored, key=lambda entry: entry[0]):
            document_result = FoundDocument(
                document.id, document.text, document.timestamp, round(float(score), 3)
            )
            cluster_result = _build_cluster_result(model.get_cluster_at_slot(slot), score)
            result_by_slot.setdefault(slot, cluster_result).documents.append(document_result)
        for slot in _select_nearest_slots(cluster_scores):
            score = CLUSTER_WEIGHT * cluster_scores[slot]
            result_by_slot.setdefault(slot, _build_cluster_result(model.get_cluster_at_slot(slot), score))
        return sorted(result_by_slot.values(), key=lambda cluster: -cluster.score)

    def _compute_query_cosines(self, space: FeatureSpace, vectors: Vectors) -> np.ndarray:
        query_sums = VectorSums.from_groups(space.vectorise_texts([self._query]), np.zeros(1, np.int64), 1)
        return query_sums.compute_dots(vectors)[:, 0]

    def _compute_cluster_scores(self, model: Model) -> np.ndarray:
        return compute_scores(model, model.space.vectorise_texts([self._query]))[0]


def _select_nearest_slots(cluster_scores: np.ndarray) -> list[int]:
    return [
        slot
        for slot in np.argsort(-cluster_scores)[:NEAREST_CLUSTER_COUNT].tolist()
        if cluster_scores[slot] >= MIN_RELATED_COSINE
    ]


def _build_cluster_result(cluster: Cluster, score: float) -> FoundCluster:
    return FoundCluster(cluster.id, cluster.label, cluster.state, cluster.size, round(float(score), 3), [])


class Retriever:
    """Searches the retained documents of `replica`.

    Keep one instance for the life of a process: it indexes every retained document once, then only new ones.
    The index only supplies candidate ids. Texts and clusters are read from the store at each search, so
    results reflect later deletions, updates and moves.
    """

    def __init__(self, replica: Replica) -> None:
        self._replica = replica
        self._index_key: object = None
        self._synced_version: object = None
        self._index = WordIndex()
        self._cursor: dict[int, int] = {}

    def sync_index(self, progress: Progress | None = None) -> None:
        """Index the documents stored since the last call, advancing `progress` by one for each.

        Calling this at startup takes the indexing time out of the first search.
        """
        replica, progress = self._replica, progress or Progress()
        with replica.lock:
            replica.sync_model()
            space = replica.model.space
            version = replica.generation, replica.last_log_key
            if version == self._synced_version:  # every write of documents adds to the log
                return
            # Term ids are stable across generations unless the text settings change.
            index_key = replica.live_head.id, space.settings
            if index_key != self._index_key or len(self._index) > 2 * (replica.retained_count + SEGMENT_ROWS):
                self._index_key = index_key
                self._index = WordIndex()
                self._cursor = {}
            for batch in retained_documents.scan_documents(replica, self._cursor):
                words = space.extract_words([document.text for document in batch])
                max_position = max(document.position for document in batch)
                self._index.add_documents([document.id for document in batch], words, max_position)
                progress.advance(len(batch))
            self._index.drop_segments_before(retained_documents.get_oldest_position(replica) or 0)
            self._synced_version = version

    def search_documents(
        self, query: str, limit: int = 10, progress: Progress | None = None
    ) -> list[FoundCluster]:
        """Return the `limit` documents most relevant to `query`, grouped by cluster, best cluster first.

        The index is synced first, which reports to `progress`.
        """
        replica = self._replica
        with replica.lock:
            replica.sync_model()
            search = Search(replica.model.space, query, limit)
            self.sync_index(progress)
            documents: dict[str, StoredDocument] = {}
            for ids in self._index.iter_ranked_ids(search.terms, limit + EXTRA_MATCH_COUNT):
                documents |= retained_documents.find_documents(replica, ids)
                search.score_candidates(documents.values())
                if search.match_count >= limit:
                    break
            sample_ids = search.find_nearest_samples(replica.model, NEAREST_SAMPLE_COUNT)
            documents |= retained_documents.find_documents(
                replica, [id for id in sample_ids if id not in documents]
            )
            search.score_candidates(documents.values())
            resolved_documents = replica.resolve_documents(list(documents.values()))
            return search.build_results(replica.model, resolved_documents)
