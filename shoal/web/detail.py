"""Builds the detailed view of one cluster."""

from datetime import UTC, datetime
from itertools import islice

import numpy as np

from shoal.clusters.assignment.assign import compute_scores
from shoal.clusters.assignment.sample_selection import select_typical_samples
from shoal.clusters.labelling.labels import rank_phrases
from shoal.clusters.model.cluster import Cluster, Event
from shoal.clusters.model.model import Model, compute_centroids
from shoal.pipeline.corrections import RetiredCluster
from shoal.pipeline.state import retained_documents
from shoal.pipeline.state.replica import Replica
from shoal.query.counts import to_datetime
from shoal.store.records import Correction
from shoal.web.listing import build_summary, get_listing_fields, get_summary_fields
from shoal.web.live import LiveModel
from shoal.web.records import ClusterDetail, Excerpt, Lineage, Neighbour, PastCorrection

MAX_PHRASES = 12
MAX_SAMPLES = 5
MAX_LATEST_DOCUMENTS = 10
MAX_NEIGHBOURS = 5
MAX_CORRECTIONS = 10
MAX_EXCERPT_CHARACTERS = 2000


def build_cluster_detail(live: LiveModel, id: str) -> ClusterDetail:
    """Return the details of the cluster of `live` that `id` resolves to.

    Raises RetiredCluster if the cluster was retired with no successor.
    """
    replica = live.replica
    activity = live.get_activity()
    live_id = _resolve_live_id(replica, id)
    latest = retained_documents.find_latest_members(replica, [live_id], MAX_LATEST_DOCUMENTS).popitem()[1]
    model = replica.model  # the read above synced the model, so the id is resolved again
    cluster = model.clusters[_resolve_live_id(replica, id)]
    [phrases] = rank_phrases(
        model.space, [model.get_sample_texts(cluster.id) or [""]], model.parameters.labelling
    )
    return ClusterDetail(
        **get_listing_fields(cluster, activity),
        window=activity.window,
        phrases=[phrase.text for phrase in islice(phrases, MAX_PHRASES)],
        samples=_list_typical_samples(model, cluster),
        latest=[_build_excerpt(document.id, document.text, document.timestamp) for document in latest],
        neighbours=_find_neighbours(model, cluster),
        lineage=_build_lineage(replica, cluster),
    )


def _resolve_live_id(replica: Replica, id: str) -> str:
    if (successor := replica.resolve_id(id)) is None:
        raise RetiredCluster(id, None)
    return successor


def _build_excerpt(id: str, text: str, timestamp: datetime | None) -> Excerpt:
    return Excerpt(id, text[:MAX_EXCERPT_CHARACTERS] + "…" * (len(text) > MAX_EXCERPT_CHARACTERS), timestamp)


def _list_typical_samples(model: Model, cluster: Cluster) -> list[Excerpt]:
    samples = model.samples
    rows = select_typical_samples(model, cluster.id, MAX_SAMPLES)
    return [
        _build_excerpt(samples.ids[row], samples.texts[row], to_datetime(samples.times[row])) for row in rows
    ]


def _find_neighbours(model: Model, cluster: Cluster) -> list[Neighbour]:
    similarities = compute_scores(model, compute_centroids(model, [cluster.id]))[0]
    nearest = (
        model.clusters_by_slot[slot]
        for slot in np.argsort(-similarities)[: np.count_nonzero(similarities > 0)]
    )
    candidates = (
        other for other in nearest if other and other is not cluster and other.state != "provisional"
    )
    return [
        Neighbour(
            **get_summary_fields(other), similarity=round(float(similarities[model.slots[other.id]]), 3)
        )
        for other in islice(candidates, MAX_NEIGHBOURS)
    ]


def _build_lineage(replica: Replica, cluster: Cluster) -> Lineage:
    clusters = replica.model.clusters
    absorbed_ids = replica.get_absorbed_ids().get(cluster.id, [])
    [origin] = replica.resolve_ids([cluster.origin])
    equivalent_ids = {cluster.id, *absorbed_ids}
    corrections = (
        PastCorrection(datetime.fromtimestamp(correction.version / 1e6, UTC), kind)
        for correction in reversed(retained_documents.list_corrections(replica))
        if (kind := _get_correction_kind(correction, cluster.id))
    )
    return Lineage(
        origin=build_summary(clusters[origin]) if origin and origin != cluster.id else None,
        parts=[
            build_summary(part)
            for part in clusters.values()
            if part.origin in equivalent_ids and part is not cluster
        ],
        absorbed=list(absorbed_ids),
        apart=[build_summary(clusters[id]) for id in cluster.cannot_link_ids if id in clusters],
        corrections=list(islice(corrections, MAX_CORRECTIONS)),
    )


def _get_correction_kind(correction: Correction, cluster_id: str) -> str | None:
    """Return the kind of `correction`, or None if it does not affect `cluster_id`."""
    if cluster_id in correction.manual_assignments.values():
        return "moved"
    events = correction.change.events
    return next((event.kind for event in events if cluster_id in _get_event_cluster_ids(event)), None)


def _get_event_cluster_ids(event: Event) -> tuple[str | None, ...]:
    return event.cluster, event.successor, event.origin if event.kind == "split" else None
