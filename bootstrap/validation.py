"""The checks that a new generation must pass to replace the live one without --force."""

from collections.abc import Sequence

import numpy as np

from shoal.bootstrap.grouping import list_active_ids
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.assignment.assign import predict_clusters
from shoal.clusters.grouping.membership import build_membership
from shoal.clusters.model.model import Model
from shoal.clusters.revision.collapse import find_collapsed_cluster
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.documents.records import Document, get_texts
from shoal.errors import ShoalError
from shoal.vectors.matrix import Vectors


class GenerationRejected(ShoalError):
    """A new generation failed a validation check, and --force is not set."""


def check_corpus_size(live: Model, document_count: int, parameters: BootstrapParameters) -> str | None:
    """Return a rejection reason if `document_count` is too small to replace `live`, otherwise None.

    `parameters` holds the limits.
    """
    live_count = sum(cluster.size for cluster in live.clusters.values())
    validation = parameters.validation
    if document_count >= validation.min_corpus_ratio * min(live_count, validation.max_reference_documents):
        return None
    return f"it is built from {document_count:,} documents, and the live generation has {live_count:,}"


def check_separation(
    live: Model, proposed: Model, sample: Sequence[Document], parameters: BootstrapParameters
) -> str | None:
    """Return a rejection reason if the new clusters explain too little variance, otherwise None.

    Args:
        live: The live model, in whose feature space the variance is measured, unless it has collapsed.
        proposed: The new model.
        sample: The corpus sample. Both models assign the same subset of it.
        parameters: The subset's size and the threshold.
    """
    texts = get_texts(sample[:: 1 + len(sample) // parameters.validation.comparison_documents])
    live_vectors, proposed_vectors = live.space.vectorise_texts(texts), proposed.space.vectorise_texts(texts)
    live_membership = _predict_membership(live, live_vectors)
    proposed_membership = _predict_membership(proposed, proposed_vectors)
    # In a collapsed model's space, most variance is that of the boilerplate which caused the collapse.
    vectors = proposed_vectors if find_collapsed_cluster(live) else live_vectors
    live_separation = compute_separation(vectors, live_membership)
    proposed_separation = max(compute_separation(vectors, proposed_membership), 0)
    # A user may request fewer clusters, so the threshold is reduced in proportion.
    count_ratio = min(1.0, (len(list_active_ids(proposed)) - 1) / max(1, len(list_active_ids(live)) - 1))
    if (
        live_separation <= 0
        or proposed_separation >= parameters.validation.min_separation_ratio * count_ratio * live_separation
    ):
        return None
    return (
        f"its clusters explain {proposed_separation:.1%} of the variance, "
        f"and the live ones {live_separation:.1%}"
    )


def compute_separation(vectors: Vectors, membership: np.ndarray) -> float:
    """Return the between-group fraction of the variance of `vectors`, minus that of a random grouping.

    `membership` is int [documents]. The unassigned documents (-1) count as one more group.
    """
    groups = np.where(vectors.empty_mask, -1, membership + 1)
    group_sums = VectorSums.from_groups(vectors, groups, groups.max() + 1)
    total_sums = VectorSums.from_groups(vectors, np.minimum(groups, 0), 1)
    document_count = int(total_sums.counts[0])
    is_non_empty = group_sums.counts > 0
    mean_term = total_sums.squared_norms[0] / max(document_count, 1)
    if is_non_empty.sum() < 2 or document_count - mean_term < 1e-3:
        return 0.0
    between_variance = (
        group_sums.squared_norms[is_non_empty] / group_sums.counts[is_non_empty]
    ).sum() - mean_term
    return float(
        between_variance / (document_count - mean_term) - (is_non_empty.sum() - 1) / (document_count - 1)
    )


def _predict_membership(model: Model, vectors: Vectors) -> np.ndarray:
    return build_membership(predict_clusters(model, vectors, list_active_ids(model)).clusters)
