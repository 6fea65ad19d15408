"""Rebuilds the writes that a store has lost from the records that were published to Kafka.

The published assignments are restored as they are. No document is scored again.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec
import numpy as np

from shoal.clusters.assignment.sample_selection import compute_sample_capacity, pack_samples
from shoal.clusters.assignment.time_decay import compute_last_times, estimate_batch_time
from shoal.clusters.labelling.labels import UNNAMED_LABEL
from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Cluster, Event, build_event, resolve_successor
from shoal.clusters.model.model import Model
from shoal.documents.records import Assignment, Document
from shoal.pipeline.batch import build_removal_change
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.checkpoints import OffsetCheckpoint
from shoal.pipeline.state.staged_documents import find_deletions
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.pages import DocumentColumns


def recover_documents(
    pipeline: Pipeline,
    documents: Sequence[Document],
    assignments: Sequence[Assignment],
    checkpoints: Sequence[OffsetCheckpoint],
) -> None:
    """Store each document with its published assignment, unless the store has that or a later version.

    Args:
        pipeline: The pipeline to commit through.
        documents: The input documents, read again from Kafka.
        assignments: The published assignment of each of `documents`.
        checkpoints: The partition offsets to commit in the same write.
    """
    # A duplicate has its original's version. It sorts first, so that the original is the one in `latest`.
    published = sorted(
        zip(documents, assignments, strict=True),
        key=lambda pair: (get_version(pair[1]), pair[1].outcome != "duplicate"),
    )
    latest = {document.id: (document, record) for document, record in published}

    def prepare_transaction(transaction: Transaction) -> list[Assignment]:
        stored = transaction.find_documents(list(latest))
        stored_versions = find_deletions(transaction.store, latest) | {
            id: retained.version for id, retained in stored.items()
        }
        lost = {id: pair for id, pair in latest.items() if get_version(pair[1]) > stored_versions.get(id, -1)}
        transaction.add_change(
            build_removal_change(list(lost), (stored[id].cluster for id in lost if id in stored))
        )
        restored_documents, records = [], []
        for id, (document, record) in lost.items():
            transaction.raise_version_floor(get_version(record))
            if id in stored:
                transaction.remove_document(id)
                if record.outcome == "duplicate" and pipeline.keep_first:
                    document = msgspec.structs.replace(document, text=stored[id].text)
            if document.text is None:
                transaction.record_deletion(id, get_version(record))
            else:
                restored_documents.append(document)
                records.append(record)
        if restored_documents:
            _restore_documents(transaction, restored_documents, records)
        return []

    pipeline.commit_batch(prepare_transaction, lambda _: checkpoints)


def recover_clusters(writer: Writer, events: Sequence[Event]) -> bool:
    """Recreate the unknown clusters of the published `events`, and redo their lost retirements.

    Commits through `writer`, and returns whether any cluster was recreated or retired.
    """
    latest = {event.cluster: event for event in events}

    def prepare_transaction(transaction: Transaction) -> bool:
        transaction.sync_model()
        replica = transaction.replica
        unknown_ids = _find_unknown_clusters(transaction, [*latest, *(event.successor for event in events)])
        lost_retirements = {
            id: event.successor
            for id, event in latest.items()
            if event.state == "retired" and (id in unknown_ids or id in replica.model.clusters)
        }
        successors = {}
        for id in lost_retirements:
            successor = resolve_successor(lost_retirements, id)
            successor = successor if successor in unknown_ids else replica.resolve_ids([successor])[0]
            successors[id] = None if successor in lost_retirements else successor
        transaction.retire_clusters(
            {id: successor for id, successor in successors.items() if id in unknown_ids}
        )
        change = _build_creation_change(
            {id: latest.get(id) for id in unknown_ids if id not in lost_retirements}
        )
        change.successors = {id: successor for id, successor in successors.items() if id not in unknown_ids}
        change.events += [
            msgspec.structs.replace(latest[id], successor=successors[id]) for id in lost_retirements
        ]
        transaction.add_change(change)
        return bool(unknown_ids or lost_retirements)

    return writer.run_transaction(prepare_transaction)


def get_version(record: Assignment) -> int:
    """Return the version of `record`, or 0 if it has none."""
    return record.version or 0


def _restore_documents(
    transaction: Transaction, documents: list[Document], records: list[Assignment]
) -> None:
    """Add `documents` to `transaction` with the clusters, scores and versions of their `records`."""
    published_ids = [record.cluster for record in records]
    unknown_ids = _find_unknown_clusters(transaction, published_ids)
    resolved_ids = transaction.replica.resolve_ids(published_ids)
    clusters = [
        id if id in unknown_ids else resolved_id
        for id, resolved_id in zip(published_ids, resolved_ids, strict=True)
    ]
    change = _build_creation_change(
        {id: record for id, record in zip(published_ids, records, strict=True) if id and id in unknown_ids}
    )
    change.arrival_counts = dict(Counter(filter(None, clusters)))
    change.latest_time = estimate_batch_time(documents)
    change.last_times = compute_last_times(transaction.replica.model, documents, clusters, change.latest_time)
    _add_samples(transaction.replica.model, change, documents, clusters)
    transaction.add_change(change)
    ids = [document.id for document in documents]
    texts = [document.text or "" for document in documents]
    scores = [record.score for record in records]
    timestamps = [document.timestamp for document in documents]
    positions = list(transaction.allocate_versions(len(ids)))
    versions = list(map(get_version, records))
    transaction.add_documents(DocumentColumns(ids, clusters, scores, timestamps, positions, versions, texts))


def _add_samples(model: Model, change: Change, documents: list[Document], clusters: list[str | None]) -> None:
    """Add `documents` to `change` as samples of their `clusters`, up to the sample capacity."""
    sample_counts = {
        id: int(model.sums.counts[model.slots[id]]) if id in model.slots else 0
        for id in change.arrival_counts
    }
    capacity = compute_sample_capacity(
        model.calibration.median_cohesion, len(model.clusters), model.parameters.sampling
    )
    sample_documents, sample_clusters = [], []
    for document, cluster in zip(documents, clusters, strict=True):
        if cluster and sample_counts[cluster] < capacity:
            sample_counts[cluster] += 1
            sample_documents.append(document)
            sample_clusters.append(cluster)
    if sample_documents:
        vectors = model.space.vectorise_texts([document.text or "" for document in sample_documents])
        change.added_samples = pack_samples(
            sample_documents,
            vectors,
            np.arange(len(sample_documents)),
            sample_clusters,
            model.parameters.sampling,
        )


def _find_unknown_clusters(transaction: Transaction, ids: Iterable[str | None]) -> set[str]:
    """Return those of `ids` that are neither live nor retired.

    If there are any, `transaction` rewrites the head. Of two processes that recreate the same cluster
    concurrently, the second then has a conflict.
    """
    non_live_ids = {id for id in ids if id and id not in transaction.replica.model.clusters}
    retired = tables.SUCCESSORS.read_many(transaction.store, non_live_ids)
    if unknown_ids := {id for id in non_live_ids if id not in retired}:
        transaction.invalidate_concurrent_writes()
    return unknown_ids


def _build_creation_change(published: Mapping[str, Event | Assignment | None]) -> Change:
    """Return a change that creates each cluster with its published id, label and state."""
    change = Change()
    for id, record in published.items():
        state = record.state if record and record.state and record.state != "retired" else "provisional"
        change.created.append(cluster := Cluster(id, (record and record.label) or UNNAMED_LABEL, state))
        change.events.append(build_event("spawned", cluster))
    return change
