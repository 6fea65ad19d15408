"""Regroups a young model together with a batch, as a bootstrap of all their documents would group them.

A young model keeps every distinct document as a sample. Each time the samples have grown by a factor, the
feature space, the groups and the thresholds are fitted again. Ids carry over as in a rebuild: a cluster's id
goes to the group with most of its samples, or resolves to that group's id.
"""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from shoal.clusters.assignment.assign import BatchDecision, build_assignment_columns, find_first_rows
from shoal.clusters.assignment.sample_selection import pack_samples
from shoal.clusters.assignment.time_decay import compute_last_times, get_event_times
from shoal.clusters.grouping.discovery import TopicLevels
from shoal.clusters.grouping.membership import build_membership
from shoal.clusters.grouping.stories import group_stories
from shoal.clusters.labelling.labels import UNNAMED_LABEL, add_edit_with_event
from shoal.clusters.maintenance.merging import retire_cluster
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster, build_event
from shoal.clusters.model.model import Model
from shoal.clusters.revision.lineage import Lineage, compute_group_lineage
from shoal.clusters.revision.model_builder import GroupedCorpus, build_model
from shoal.documents.records import Document, get_texts
from shoal.settings.clustering import StreamSettings
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace


def regroup_model(
    model: Model,
    documents: Sequence[Document],
    decision: BatchDecision,
    settings: StreamSettings,
    manual_ids: Collection[str],
    is_young: bool,
) -> BatchDecision:
    """Return the assignments of a batch, and the change that regroups it together with the samples.

    Args:
        model: The young model. It is not modified.
        documents: The batch.
        decision: The batch's assignments without regrouping, which still hold for the fixed clusters.
        settings: The user's stream settings.
        manual_ids: The documents that a user has moved. They stay in their clusters.
        is_young: Whether the model stays young.
    """
    excluded_ids = {*manual_ids, *(document.id for document in documents)}
    sample_rows = [row for id, row in model.samples.rows.items() if id not in excluded_ids]
    samples = [model.samples.get_document(row) for row in sample_rows]
    sample_clusters = [
        model.get_cluster_at_slot(slot).id for slot in model.samples.slots[sample_rows].tolist()
    ]
    keeps_groups = _keeps_groups(model, settings)
    fixed_ids = {
        cluster.id
        for cluster in (*model.clusters.values(), *decision.change.created)
        if keeps_groups or cluster.is_corrected or cluster.state == "archived"
    }
    corpus = _group_documents(
        model, [*samples, *documents], [*sample_clusters, *decision.clusters], fixed_ids
    )
    old_clusters = [*sample_clusters, *(id if id in fixed_ids else None for id in decision.clusters)]
    lineage = compute_group_lineage(old_clusters, corpus.membership)
    relabelled_ids = {*lineage.kept_ids.values(), *lineage.merge_targets} - fixed_ids
    corpus = corpus if keeps_groups else corpus.fit_whitening()
    fitted, ids = build_model(
        corpus,
        model.seed,
        [lineage.kept_ids.get(group) for group in range(corpus.membership.max() + 1)],
        model.parameters,
        is_young=is_young,
        existing_labels={cluster.label for id, cluster in model.clusters.items() if id not in relabelled_ids},
    )
    batch_slots = corpus.membership[len(samples) :]
    change = Change(
        latest_time=decision.change.latest_time,
        arrival_counts=dict(Counter(ids[slot] for slot in batch_slots.tolist() if slot >= 0)),
        space=fitted.space.to_bytes(),
        calibration=fitted.calibration,
        is_maintenance=True,
    )
    if keeps_groups:  # groups that the user's settings formed say nothing about the threshold
        change.calibration = replace(
            fitted.calibration, linkage_threshold=model.calibration.linkage_threshold
        )
    _plan_clusters(model, change, fitted, lineage, fixed_ids)
    for sample, old_id, slot in zip(samples, sample_clusters, corpus.membership.tolist(), strict=False):
        if slot >= 0:
            change.move_sample(sample.id, old_id, ids[slot])
        if sample.id not in fitted.samples:
            change.dropped_samples.append(sample.id)
    batch_vectors = corpus.vectors.take_rows(np.arange(len(samples), len(corpus.documents)))
    return _assign_to_groups(model, change, fitted, documents, batch_vectors, batch_slots)


def _keeps_groups(model: Model, settings: StreamSettings) -> bool:
    """Return whether `settings` define the groups, so that only the space and the thresholds are refitted."""
    has_own_rule = settings.spawn_threshold is not None or settings.half_life is not None
    return has_own_rule or (settings.upkeep == "off" and bool(model.clusters))


def _group_documents(
    model: Model, documents: Sequence[Document], clusters: Sequence[str | None], fixed_ids: Collection[str]
) -> GroupedCorpus:
    """Fit a space to `documents` and group them. Those whose entry of `clusters` is fixed stay together."""
    parameters, granularity = model.parameters, model.calibration.granularity
    texts = get_texts(documents)
    space = FeatureSpace.fit(texts, model.space.settings, parameters.vectors, granularity == "story")
    vectors = space.vectorise_texts(texts)
    membership = build_membership([id if id in fixed_ids else None for id in clusters])
    if len(rows := np.flatnonzero((membership < 0) & ~vectors.empty_mask)):
        if granularity == "story":
            groups = group_stories(vectors.take_rows(rows), get_event_times(documents)[rows], parameters)
        else:
            free_texts = [texts[row] for row in rows.tolist()]
            levels = TopicLevels.from_documents(
                space, free_texts, vectors.take_rows(rows), model.seed, parameters
            )
            groups = levels.compute_membership(granularity)
        membership[rows] = membership.max() + 1 + groups
    return GroupedCorpus(space, documents, vectors, membership, granularity)


def _plan_clusters(
    model: Model, change: Change, fitted: Model, lineage: Lineage, fixed_ids: Collection[str]
) -> None:
    """Add to `change` the creations, edits and merges that give `model` the clusters of `fitted`.

    The clusters of `fitted` get the labels and states that they have after `change`.
    """
    document_count = model.document_count + sum(change.arrival_counts.values())
    for slot, cluster in enumerate(fitted.clusters.values()):
        if cluster.label.startswith(UNNAMED_LABEL):  # as everywhere in the stream, promotion needs a label
            cluster.label, cluster.state = UNNAMED_LABEL, "provisional"
        if live := model.clusters.get(cluster.id):
            _plan_edit(change, live, cluster, is_fixed=cluster.id in fixed_ids)
        else:
            cluster.origin = lineage.split_origins.get(slot)
            cluster.created_at_count = cluster.last_arrival_count = document_count
            change.created.append(replace(cluster, size=0))
            change.events.append(build_event("split" if cluster.origin else "spawned", cluster))
    for id, slot in lineage.merge_targets.items():
        retire_cluster(change, model.clusters[id], fitted.get_cluster_at_slot(slot).id)


def _plan_edit(change: Change, live: Cluster, fitted: Cluster, is_fixed: bool) -> None:
    """Add to `change` the edit of `live` towards `fitted`, and reset the fields of `fitted` that it keeps."""
    if is_fixed or fitted.state == "provisional":
        fitted.label, fitted.state = live.label, live.state
    if is_fixed:
        return
    change.edits[live.id] = ClusterEdit(
        reviewed_size=fitted.size,
        labelled_size=fitted.labelled_size,
        min_merge_linkage=fitted.min_merge_linkage,
    )
    if fitted.state != live.state:
        add_edit_with_event(change, live, "promoted", ClusterEdit(label=fitted.label, state=fitted.state))
    elif fitted.label != live.label:
        add_edit_with_event(change, live, "renamed", ClusterEdit(label=fitted.label))


def _assign_to_groups(
    model: Model,
    change: Change,
    fitted: Model,
    documents: Sequence[Document],
    vectors: Vectors,
    slots: np.ndarray,
) -> BatchDecision:
    """Add the batch's samples and times to `change`, and return its assignments to `slots` of `fitted`."""
    parameters = model.parameters
    scores = fitted.sums.compute_paired_cosines(vectors, slots.clip(0))
    matches = fitted.sums.find_nearest(vectors, parameters.scoring)
    assignments = build_assignment_columns(
        fitted.clusters_by_slot,
        slots,
        scores,
        matches,
        fitted.calibration.spawn_threshold,
        parameters.assignment,
    )
    if len(rows := np.flatnonzero([document.id in fitted.samples for document in documents])):
        cluster_ids = [fitted.get_cluster_at_slot(slot).id for slot in slots[rows].tolist()]
        change.added_samples = pack_samples(documents, vectors, rows, cluster_ids, parameters.sampling)
    change.last_times = compute_last_times(model, documents, assignments.clusters, change.latest_time)
    spawned_slots = fitted.get_slots(cluster.id for cluster in change.created if not cluster.origin)
    spawned = find_first_rows(slots) & np.isin(slots, spawned_slots)
    return BatchDecision(**vars(assignments), spawned=spawned.tolist(), change=change)
