"""The read-only endpoints."""

from typing import Annotated, get_args

import numpy as np
from fastapi import Body, Query
from pydantic import AfterValidator

from shoal.clusters.assignment.assign import assign_batch
from shoal.documents.field_mapping import sanitize_text
from shoal.documents.records import Document, State
from shoal.pipeline.corrections import get_retained_document
from shoal.query.explain import Explanation, explain_text
from shoal.query.hierarchy import Branch
from shoal.query.search import FoundCluster
from shoal.vectors.matrix import Vectors
from shoal.web.detail import build_cluster_detail
from shoal.web.listing import Order, list_clusters
from shoal.web.live import LiveModel, ModelProvider
from shoal.web.records import Classification, ClusterDetail, ClusterPage, PlacedDocument, Resolution, Status
from shoal.web.routing import RouteRegistry

MAX_CLASSIFY_TEXTS = 1000
MAX_PAGE_SIZE = 1000
MAX_SEARCH_RESULTS = 100

SanitizedText = Annotated[str, AfterValidator(sanitize_text)]


def add_query_routes(routes: RouteRegistry, provider: ModelProvider) -> None:
    """Register the read-only endpoints in `routes`. They read the model of `provider`."""

    @routes.add("GET", "/status")
    def status() -> Status:
        """Return the live generation and its cluster and document counts."""
        with provider.acquire_model() as live:
            return live.get_status()

    @routes.add("GET", "/clusters")
    def clusters(
        state: Annotated[list[State] | None, Query(description="Repeatable. By default, all states.")] = None,
        match: Annotated[str, Query(description="A substring of a label, or a cluster id.")] = "",
        order: Order = "size",
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)] = 100,
    ) -> ClusterPage:
        """Return one page of the live clusters."""
        with provider.acquire_model() as live:
            return list_clusters(live, state or get_args(State), match, order, offset, limit)

    @routes.add("GET", "/clusters/{id}")
    def cluster(id: str) -> ClusterDetail:
        """Return a cluster's phrases, documents, neighbours and lineage.

        A merged cluster's id returns its successor.
        """
        with provider.acquire_model() as live:
            return build_cluster_detail(live, id)

    @routes.add("GET", "/resolve/{id}")
    def resolve(id: str) -> Resolution:
        """Return the live cluster that an id resolves to."""
        with provider.acquire_model() as live:
            successor = live.replica.resolve_id(id)
            return Resolution(id, successor, _get_label(live, successor))

    @routes.add("GET", "/hierarchy")
    def hierarchy() -> Branch:
        """Return the hierarchy of all non-provisional clusters."""
        with provider.acquire_model() as live:
            return live.get_hierarchy()

    @routes.add("GET", "/documents/{id:path}")
    def document(id: str) -> PlacedDocument:
        """Return a retained document and its current cluster."""
        with provider.acquire_model() as live:
            stored = get_retained_document(live.replica, id)
            label = _get_label(live, stored.cluster)
            return PlacedDocument(id, stored.cluster, label, stored.score, stored.timestamp, stored.text)

    @routes.add("GET", "/search")
    def search(
        q: SanitizedText, limit: Annotated[int, Query(ge=1, le=MAX_SEARCH_RESULTS)] = 10
    ) -> list[FoundCluster]:
        """Return the `limit` most relevant documents, grouped by cluster."""
        with provider.acquire_model() as live:
            return live.retriever.search_documents(q, limit)

    @routes.add("POST", "/classify")
    def classify(
        texts: Annotated[list[SanitizedText], Body(embed=True, max_length=MAX_CLASSIFY_TEXTS)],
    ) -> list[Classification]:
        """Return the assignment each text would get as the next document. Nothing is learned or stored."""
        with provider.acquire_model() as live:
            vectors = live.replica.model.space.vectorise_texts(texts)
            return [
                _classify_text(live, text, vectors.take_rows(np.array([row])))
                for row, text in enumerate(texts)
            ]

    @routes.add("POST", "/explain")
    def explain(text: Annotated[SanitizedText, Body(embed=True)]) -> Explanation:
        """Return a text's assignment and the terms that contribute to the best scores. Nothing is stored."""
        with provider.acquire_model() as live:
            return explain_text(live.replica.model, text, live.stream)


def _get_label(live: LiveModel, cluster_id: str | None) -> str | None:
    return live.replica.model.clusters[cluster_id].label if cluster_id else None


def _classify_text(live: LiveModel, text: str, vector: Vectors) -> Classification:
    """Classify `text` in its own batch, because the texts of one batch could spawn a cluster together."""
    batch = assign_batch(live.replica.model, [Document("", text)], vector, live.stream)
    if batch.spawned[0] or not batch.clusters[0]:
        return Classification("spawned" if batch.spawned[0] else "empty")
    fields = batch.clusters[0], batch.labels[0], batch.states[0], batch.scores[0], batch.secondary_matches[0]
    return Classification("assigned", *fields)
