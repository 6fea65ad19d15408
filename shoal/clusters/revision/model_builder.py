"""Builds a model from groups of documents: samples, thresholds and labels."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from shoal.clusters.assignment import sample_selection
from shoal.clusters.assignment.time_decay import get_event_times
from shoal.clusters.labelling.labels import UNNAMED_LABEL, label_clusters
from shoal.clusters.model.calibration import Calibration, calibrate_thresholds, find_nearest_by_linkage
from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Cluster, generate_cluster_id
from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, ModelParameters
from shoal.clusters.scoring.linkage import compute_median_cohesion
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.documents.records import Document, get_texts
from shoal.settings.clustering import Granularity
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace


@dataclass(frozen=True)
class GroupedCorpus:
    """Documents, their vectors in `space`, and their groups."""

    space: FeatureSpace
    documents: Sequence[Document]
    vectors: Vectors
    membership: np.ndarray  # int [documents]: each document's group, or -1. No group is empty.
    granularity: Granularity = "auto"
    min_active_count: int = 0  # this many of the largest groups are active, however small

    def fit_whitening(self) -> GroupedCorpus:
        """Return the corpus in a space that is whitened on its groups. Stories are not whitened.

        Their threshold is an absolute cosine, which whitening would lower by an amount that varies by corpus.
        """
        if self.granularity == "story":
            return self
        space, vectors = self.space.fit_whitening(self.vectors, self.membership)
        return GroupedCorpus(
            space, self.documents, vectors, self.membership, self.granularity, self.min_active_count
        )


def build_model(
    corpus: GroupedCorpus,
    seed: int,
    ids: Sequence[str | None] | None = None,
    parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS,
    is_young: bool = False,
    existing_labels: Set[str] = frozenset(),
) -> tuple[Model, list[str]]:
    """Return a model with one cluster per group, in the group's slot, and each group's cluster id.

    A group with too few distinct texts is provisional.

    Args:
        corpus: The grouped documents.
        seed: The model's random seed.
        ids: Each group's cluster id. An id is generated where this, or an element of it, is None.
        parameters: The tuned values.
        is_young: Whether every distinct document becomes a sample, so that the stream can regroup them.
        existing_labels: Labels that no cluster may get.
    """
    membership = corpus.membership
    sizes = np.bincount(membership[membership >= 0])
    cluster_ids = [id or generate_cluster_id() for id in ids or [None] * len(sizes)]
    member_texts = _list_distinct_texts(corpus)
    text_counts = np.array(list(map(len, member_texts)))
    is_active = text_counts >= parameters.calibration.min_cluster_size
    is_active[np.lexsort((-sizes, -text_counts))[: corpus.min_active_count]] = True

    model = Model(corpus.space, Calibration.from_parameters(parameters.calibration), seed, parameters)
    ranked_rows, capacity = _rank_samples(model, corpus)
    rows = sample_selection.select_distinct_rows(model, corpus.vectors, membership, ranked_rows, capacity)
    calibration = _calibrate_on_groups(model, corpus, rows, sizes, is_active | ~is_active.any())
    if is_young:
        rows = sample_selection.select_distinct_rows(
            model, corpus.vectors, membership, ranked_rows, len(ranked_rows)
        )
    sample_clusters = [cluster_ids[group] for group in membership[rows].tolist()]
    model.apply_change(
        Change(
            [
                Cluster(id, UNNAMED_LABEL, "active" if active else "provisional", reviewed_size=size)
                for id, size, active in zip(cluster_ids, sizes.tolist(), is_active, strict=True)
            ],
            added_samples=sample_selection.pack_samples(
                corpus.documents, corpus.vectors, rows, sample_clusters, parameters.sampling
            ),
            arrival_counts=dict(zip(cluster_ids, sizes.tolist(), strict=True)),
            calibration=replace(
                calibration,
                is_young=is_young,
                fitted_sample_count=len(rows),
                fitted_largest_share=float(sizes.max() / sizes.sum()),
            ),
            is_maintenance=True,
        )
    )
    latest_times = np.full(len(sizes) + 1, np.nan)
    np.fmax.at(latest_times, membership, get_event_times(corpus.documents))
    for cluster, seconds in zip(model.clusters.values(), latest_times.tolist(), strict=False):
        cluster.last_time = None if np.isnan(seconds) else seconds
    _label_active_clusters(model, member_texts, existing_labels)
    if corpus.granularity != "story":
        _set_min_merge_linkages(model)
    return model, cluster_ids


def _list_distinct_texts(corpus: GroupedCorpus) -> list[list[str]]:
    """Return the distinct texts of each group."""
    texts_by_group: list[dict[str, None]] = [{} for _ in range(corpus.membership.max() + 2)]
    for text, group in zip(get_texts(corpus.documents), corpus.membership.tolist(), strict=True):
        texts_by_group[group][text] = None
    return list(map(list, texts_by_group[:-1]))


def _rank_samples(model: Model, corpus: GroupedCorpus) -> tuple[np.ndarray, int]:
    """Return the grouped rows in random order with atypical ones last, and a cluster's sample capacity."""
    membership, parameters = corpus.membership, model.parameters
    sums = VectorSums.from_groups(corpus.vectors, membership, membership.max() + 1)
    scores = sums.compute_member_scores(corpus.vectors, membership, parameters.scoring)
    rows = np.random.default_rng(model.seed).permutation(np.flatnonzero(membership >= 0))
    atypical_score = np.quantile(scores[rows], parameters.calibration.outlier_quantile)
    cohesion = compute_median_cohesion(sums.counts, sums.squared_norms, parameters.calibration)
    return (
        rows[np.argsort(scores[rows] < atypical_score, kind="stable")],
        sample_selection.compute_sample_capacity(cohesion, sums.slot_count, parameters.sampling),
    )


def _calibrate_on_groups(
    model: Model, corpus: GroupedCorpus, rows: np.ndarray, sizes: np.ndarray, group_mask: np.ndarray
) -> Calibration:
    """Return the thresholds of the sample `rows` whose groups are in `group_mask`."""
    rows = rows[group_mask[corpus.membership[rows]]]
    groups = (np.cumsum(group_mask) - 1)[corpus.membership[rows]]
    return calibrate_thresholds(
        corpus.vectors.take_rows(rows),
        groups,
        sizes[group_mask],
        corpus.granularity,
        model.seed,
        model.parameters,
    )


def _label_active_clusters(model: Model, member_texts: list[list[str]], existing_labels: Set[str]) -> None:
    """Label each active cluster from its samples or, if near duplicates left too few, its `member_texts`."""
    slots = np.flatnonzero(model.get_state_mask("active"))
    labelling = model.parameters.labelling
    texts = [
        [model.samples.texts[row] for row in rows]
        if len(rows) >= labelling.min_phrase_support
        else member_texts[slot]
        for slot, rows in zip(slots, model.get_sample_rows_by_slot(slots), strict=True)
    ]
    for slot, label in zip(
        slots.tolist(), label_clusters(model.space, texts, existing_labels, labelling), strict=True
    ):
        cluster = model.get_cluster_at_slot(slot)
        cluster.label, cluster.labelled_size = label, cluster.size


def _set_min_merge_linkages(model: Model) -> None:
    """Keep maintenance from merging two active clusters unless they become more similar than they are now."""
    is_active = model.get_state_mask("active")
    slots = np.flatnonzero(is_active)
    _, linkages = find_nearest_by_linkage(
        model.sums, slots, model.linkage, model.parameters.scoring, is_active
    )
    margin = model.parameters.calibration.merge_linkage_margin
    for slot, linkage in zip(slots.tolist(), linkages.clip(-1).tolist(), strict=True):
        model.get_cluster_at_slot(slot).min_merge_linkage = linkage + margin
