"""Builds the next generation's model from a sample and the live model. No I/O."""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import batched

import numpy as np
from msgspec.structs import replace

from shoal.bootstrap.algorithms.refinement import refine_with_margin
from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.grouping import (
    BATCH_SIZE,
    cluster_from_scratch,
    list_active_ids,
    simulate_stream,
)
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.bootstrap.previous_generation import PreviousGeneration
from shoal.clusters.assignment.assign import round_scores
from shoal.clusters.grouping.membership import build_membership, renumber_groups
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import generate_cluster_id
from shoal.clusters.model.model import Model
from shoal.clusters.revision.collapse import find_collapsed_cluster
from shoal.clusters.revision.lineage import compute_group_lineage, find_forbidden_merges
from shoal.clusters.revision.model_builder import GroupedCorpus, build_model
from shoal.documents.records import Document, Fit, get_texts
from shoal.errors import ShoalError
from shoal.progress import Progress
from shoal.settings.clustering import Granularity, StreamSettings
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace
from shoal.vectors.words import validate_text_settings


@dataclass(frozen=True)
class Proposal:
    model: Model
    fits: dict[str, Fit]  # each clustered document's cluster and score, by document id
    inherited_ids: Collection[str] = ()  # live ids that are kept in `model`
    successors: dict[str, str] = field(default_factory=dict)  # merged live id -> its successor
    level_counts: dict[Granularity, int] = field(default_factory=dict)  # see `cluster_from_scratch`


def propose_first_generation(
    sample: Sequence[Document], config: GenerationConfig, progress: Progress, parameters: BootstrapParameters
) -> Proposal:
    """Return a proposal that is clustered from scratch and inherits no id.

    Args:
        sample: The documents to cluster.
        config: The generation's settings.
        progress: Receives each stage.
        parameters: The tuned values.
    """
    sample = sorted(sample, key=lambda document: (document.text or "", document.id))  # for order independence
    space, vectors = _fit_space(sample, sample, config, progress, parameters)
    progress.start_stage("Clustering")
    corpus, level_counts = cluster_from_scratch(
        space, sample, vectors, config.clustering.clusters, config, parameters
    )
    ids = [generate_cluster_id() for _ in range(corpus.membership.max() + 1)]
    proposal = _build_proposal(corpus, ids, bool(level_counts), config, progress, parameters)
    return dataclasses.replace(proposal, level_counts=level_counts)


def propose_rebuild(
    previous: PreviousGeneration,
    config: GenerationConfig,
    overrides: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> Proposal:
    """Return a proposal in a newly fitted feature space that inherits the live ids.

    The live clusters are refined, unless `overrides` require clustering from scratch, none is active, or the
    model is young or has collapsed.

    Args:
        previous: The live model and the documents to cluster.
        config: The generation's settings.
        overrides: The settings that the user gave.
        progress: Receives each stage.
        parameters: The tuned values.
    """
    active_ids = list_active_ids(previous.live)
    is_unreliable = previous.live.calibration.is_young or find_collapsed_cluster(previous.live)
    has_usable_groups = bool(active_ids) and not is_unreliable
    if has_usable_groups and not overrides.requests_regrouping:
        return _propose_refinement(previous, config, progress, parameters)
    cluster_count = config.clustering.clusters
    has_own_granularity = overrides.requests_granularity or config.clustering.granularity != "auto"
    keeps_count = has_usable_groups and not cluster_count and not has_own_granularity
    excluded_ids = previous.get_excluded_ids(include_provisional=keeps_count, include_user_merged=True)
    documents, live_clusters = previous.list_movable_documents(excluded_ids)
    space, vectors = _fit_space(previous.documents, documents, config, progress, parameters)
    progress.start_stage("Clustering")
    if keeps_count:
        cluster_count = len(set(active_ids) - excluded_ids) or None
    corpus, level_counts = cluster_from_scratch(space, documents, vectors, cluster_count, config, parameters)
    proposal = _build_proposal_with_lineage(
        corpus, live_clusters, previous.live, bool(level_counts), config, progress, parameters
    )
    return dataclasses.replace(proposal, level_counts=level_counts)


def propose_rollback(
    previous: PreviousGeneration,
    earlier_model: Model,
    config: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> Proposal:
    """Return a proposal with the grouping, feature space and thresholds of an earlier generation.

    Args:
        previous: The live model and the documents to cluster.
        earlier_model: The model of the generation to restore.
        config: The generation's settings.
        progress: Receives each stage.
        parameters: The tuned values.
    """
    documents, live_clusters = previous.list_movable_documents(
        previous.get_excluded_ids(include_provisional=True, include_user_merged=True)
    )
    vectors = _vectorise_documents(earlier_model.space, documents, progress)
    progress.start_stage("Clustering")
    clusters = simulate_stream(earlier_model, documents, StreamSettings(upkeep="off"))
    membership = _unassign_empty_rows(build_membership(clusters), vectors)
    corpus = GroupedCorpus(earlier_model.space, documents, vectors, membership, config.clustering.granularity)
    proposal = _build_proposal_with_lineage(
        corpus, live_clusters, previous.live, False, config, progress, parameters
    )
    proposal.model.calibration = replace(earlier_model.calibration, is_young=False)
    return proposal


def _propose_refinement(
    previous: PreviousGeneration,
    config: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> Proposal:
    live = previous.live
    excluded_ids = previous.get_excluded_ids(include_provisional=True, include_user_merged=False)
    documents, live_clusters = previous.list_movable_documents(excluded_ids)
    space, vectors = _fit_space(previous.documents, documents, config, progress, parameters)
    progress.start_stage("Clustering")
    unassigned = [document for document, cluster in zip(documents, live_clusters, strict=True) if not cluster]
    simulated_clusters = iter(simulate_stream(live, unassigned, StreamSettings()))
    initial_membership = build_membership(
        [cluster or next(simulated_clusters) for cluster in live_clusters], excluded_ids=excluded_ids
    )
    user_confirmed = np.array([id is not None and live.clusters[id].is_corrected for id in live_clusters])
    initial_membership = _unassign_empty_rows(initial_membership, vectors)
    corpus = GroupedCorpus(
        space, documents, vectors, initial_membership, config.clustering.granularity
    ).fit_whitening()
    if not live.has_stories:  # scores alone would merge similar events, whatever their times
        membership = refine_with_margin(corpus.vectors, initial_membership, user_confirmed, parameters)
        corpus = dataclasses.replace(corpus, membership=membership)
    proposal = _build_proposal_with_lineage(corpus, live_clusters, live, False, config, progress, parameters)
    _copy_merge_thresholds(proposal.model, live)
    return proposal


def _copy_merge_thresholds(model: Model, live: Model) -> None:
    """Keep the thresholds of `live`: recalibrated on the stream's clusters, they would drift each rebuild."""
    model.calibration = replace(model.calibration, linkage_threshold=live.calibration.linkage_threshold)
    for id in model.clusters.keys() & live.clusters.keys():
        model.clusters[id].min_merge_linkage = live.clusters[id].min_merge_linkage


def _fit_space(
    corpus: Sequence[Document],
    documents: Sequence[Document],
    config: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> tuple[FeatureSpace, Vectors]:
    progress.start_stage("Weighting terms")
    texts = get_texts(corpus)
    settings = validate_text_settings(config.text, texts)
    space = FeatureSpace.fit(
        texts, settings, parameters.model.vectors, config.clustering.granularity == "story"
    )
    return space, _vectorise_documents(space, documents, progress)


def _vectorise_documents(space: FeatureSpace, documents: Sequence[Document], progress: Progress) -> Vectors:
    progress.start_stage("Enriching", len(documents))
    batches = []
    for batch in batched(documents, BATCH_SIZE, strict=False):
        batches.append(space.vectorise_texts(get_texts(batch)))
        progress.advance(len(batch))
    vectors = Vectors.from_batches(batches)
    if vectors.empty_mask.all():
        raise ShoalError(
            f"None of the {len(documents):,} documents has a usable word: check --text-field, "
            "--stop-word and --strip-pattern."
        )
    return vectors


def _unassign_empty_rows(membership: np.ndarray, vectors: Vectors) -> np.ndarray:
    return renumber_groups(np.where(vectors.empty_mask, -1, membership))


def _build_proposal_with_lineage(
    corpus: GroupedCorpus,
    live_clusters: Sequence[str | None],
    live: Model,
    may_be_young: bool,
    config: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> Proposal:
    """Build a proposal whose groups inherit live ids. A merge that a correction forbids is skipped."""
    membership = corpus.membership
    named_ids = {id for id, cluster in live.clusters.items() if cluster.named}
    lineage = compute_group_lineage(live_clusters, membership, named_ids)
    successors = {id: lineage.kept_ids[group] for id, group in lineage.merge_targets.items()}
    if forbidden_ids := find_forbidden_merges(live.clusters, successors):
        membership = renumber_groups(np.where([id in forbidden_ids for id in live_clusters], -1, membership))
        lineage = compute_group_lineage(live_clusters, membership, named_ids)
    ids = [lineage.kept_ids.get(group) or generate_cluster_id() for group in range(membership.max() + 1)]
    corpus = dataclasses.replace(corpus, membership=membership)
    proposal = _build_proposal(corpus, ids, may_be_young, config, progress, parameters)
    # An active cluster never becomes provisional again.
    edits = {
        id: ClusterEdit(label=live.clusters[id].label, state="active")
        for id in lineage.kept_ids.values()
        if live.clusters[id].state == "active" != proposal.model.clusters[id].state
    }
    proposal.model.apply_change(Change(edits=edits))
    for group, origin in lineage.split_origins.items():
        proposal.model.clusters[ids[group]].origin = origin
    successors = {id: ids[group] for id, group in lineage.merge_targets.items()}
    return Proposal(proposal.model, proposal.fits, list(lineage.kept_ids.values()), successors)


def _build_proposal(
    corpus: GroupedCorpus,
    ids: list[str],
    may_be_young: bool,
    config: GenerationConfig,
    progress: Progress,
    parameters: BootstrapParameters,
) -> Proposal:
    """Build the model of `corpus`. With `may_be_young`, it is young if the corpus has few distinct texts."""
    progress.start_stage("Choosing samples and labels")
    text_count = len(set(get_texts(corpus.documents)))
    is_young = may_be_young and text_count < parameters.model.revision.max_young_bootstrap_documents
    model, _ = build_model(corpus, config.clustering.seed, ids, parameters.model, is_young)
    fits = {}
    grouped_rows = np.flatnonzero(corpus.membership >= 0)
    for rows in np.array_split(grouped_rows, 1 + len(grouped_rows) // BATCH_SIZE):
        groups = corpus.membership[rows]
        scores = round_scores(model.sums.compute_paired_cosines(corpus.vectors.take_rows(rows), groups))
        for row, group, score in zip(rows.tolist(), groups.tolist(), scores.tolist(), strict=True):
            fits[corpus.documents[row].id] = Fit(ids[group], score)
    return Proposal(model, fits)
