"""The refinement of the live clusters in a rebuild."""

import numpy as np

from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.grouping.membership import renumber_groups
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.vectors.matrix import Vectors


def refine_with_margin(
    vectors: Vectors, membership: np.ndarray, user_confirmed: np.ndarray, parameters: BootstrapParameters
) -> np.ndarray:
    """Refine the clusters that a stream has formed, moving few documents, and return the new membership.

    Plain k-means lowers quality here: the stream leaves fragments inside large clusters, and k-means grows
    each until it has split the large cluster. So a document moves only if its score improves by a margin,
    and scores are weighted towards the larger cluster, as under a mixture model's prior.

    Args:
        vectors: One row per document.
        membership: The initial groups.
        user_confirmed: bool [documents], true if a user has corrected the document's cluster. For these
            documents a larger cluster gets no extra weight.
        parameters: The tuned values.
    """
    membership = membership.copy()
    rows = np.arange(len(membership))
    sums = VectorSums.from_groups(vectors, membership, membership.max() + 1)
    refinement = parameters.margin_refinement
    max_weights = np.where(user_confirmed, 1, refinement.max_size_weight)[:, None]
    for _ in range(refinement.max_iterations if sums.slot_count > 1 else 0):
        matches = sums.find_nearest(vectors, parameters.model.scoring, own=membership)
        sizes = sums.counts.clip(1)
        size_ratios = sizes[matches.slots] / sizes[membership, None]
        weights = np.minimum(size_ratios**refinement.size_ratio_exponent, max_weights)
        weighted_scores = matches.scores * weights * (matches.slots >= 0)
        best_columns = weighted_scores.argmax(axis=1)
        is_better = weighted_scores[rows, best_columns] > refinement.margin * matches.own_scores.clip(0)
        moved_rows = rows[is_better & (membership >= 0) & (sizes[membership] > 1)]
        if not len(moved_rows):
            break
        sums.remove_rows(vectors, moved_rows, membership[moved_rows])
        membership[moved_rows] = matches.slots[moved_rows, best_columns[moved_rows]]
        sums.add_rows(vectors, moved_rows, membership[moved_rows])
    return renumber_groups(membership)
