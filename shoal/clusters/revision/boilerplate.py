"""Learns the boilerplate that first appears in the stream, such as a new footer.

A phrase that is suddenly frequent is either boilerplate or the key phrase of a new subject. It is boilerplate
if, without it, the texts that contain it are ordinary members of several different clusters.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from shoal.clusters.maintenance.merging import retire_cluster
from shoal.clusters.model.change import Change
from shoal.clusters.model.model import Model
from shoal.documents.records import Document, get_texts
from shoal.settings.clustering import StreamSettings
from shoal.text.keys import KeyTable
from shoal.vectors.matrix import compute_row_indices
from shoal.vectors.shingles import get_shingle_stems, list_text_shingles, mask_shingle_words
from shoal.vectors.space import FeatureSpace


def plan_boilerplate_removal(
    model: Model, documents: Sequence[Document], settings: StreamSettings
) -> Change | None:
    """Return the change that removes new boilerplate from the space of `model`, or None if there is none.

    The batch `documents` and the newest samples are searched, once per interval. Unless `settings` turn
    maintenance off, the change also dissolves the clusters that the boilerplate has spawned.
    """
    interval = model.parameters.revision.boilerplate_interval
    if model.document_count % interval + len(documents) < interval or not model.clusters:
        return None
    texts = _list_recent_texts(model, documents)
    shingles = _find_new_shingles(model, texts)
    if not len(shingles):
        return None
    space = model.space.with_shingles(shingles)
    affected_texts = [texts[row] for row in np.flatnonzero(_mask_affected_texts(model, texts, shingles))]
    if not _are_ordinary_members(model, space, affected_texts):
        return None
    change = Change(space=space.to_bytes())
    if settings.upkeep == "on":
        _dissolve_affected_clusters(model, change, space, shingles)
    return change


def _list_recent_texts(model: Model, documents: Sequence[Document]) -> list[str]:
    """Return the distinct texts of a random sample of `documents` and, if few, the newest samples."""
    window = model.parameters.revision.boilerplate_window
    batch_rows = np.random.default_rng(model.seed).permutation(len(documents))[:window]
    texts = get_texts([documents[row] for row in batch_rows.tolist()])
    rows = model.samples.live_rows[::-1][: window - len(texts)]
    return list(dict.fromkeys([*texts, *(model.samples.texts[row] for row in rows.tolist())]))


def _find_new_shingles(model: Model, texts: Sequence[str]) -> np.ndarray:
    """Return the keys of the shingles that are frequent in `texts`, and have a stem that was rare before."""
    parameters = model.parameters.revision
    keys, counts = np.unique(list_text_shingles(model.space.extract_words(texts))[0], return_counts=True)
    is_frequent = counts >= parameters.min_boilerplate_share * parameters.boilerplate_window
    keys, shares = keys[is_frequent], counts[is_frequent] / len(texts)
    fitted_shares = np.exp(-model.space.idf[get_shingle_stems(keys)]).min(axis=1)
    return keys[shares >= parameters.min_frequency_ratio * fitted_shares]


def _mask_affected_texts(model: Model, texts: Sequence[str], shingles: np.ndarray) -> np.ndarray:
    """Return bool [texts]: whether each text contains one of `shingles`."""
    words = model.space.extract_words(texts)
    rows = compute_row_indices(words.starts)[mask_shingle_words(words, KeyTable(shingles))]
    return np.bincount(rows, minlength=len(texts)) > 0


def _are_ordinary_members(model: Model, space: FeatureSpace, texts: Sequence[str]) -> bool:
    """Return whether enough of `texts`, vectorised in `space`, are inliers of different active clusters."""
    parameters = model.parameters.revision
    matches = model.sums.find_nearest(
        space.vectorise_texts(texts), model.parameters.scoring, model.get_state_mask("active")
    )
    slots, scores = matches.slots[:, 0], matches.scores[:, 0]
    inlier_slots = slots[(slots >= 0) & (scores >= model.calibration.median_score)]
    return bool(
        len(inlier_slots) >= parameters.min_cleaned_inlier_rate * len(texts)
        and np.bincount(inlier_slots).max() <= parameters.max_cleaned_cluster_share * len(inlier_slots)
    )


def _dissolve_affected_clusters(
    model: Model, change: Change, space: FeatureSpace, shingles: np.ndarray
) -> None:
    """Retire each spawned cluster most of whose samples contain `shingles`, and redistribute its members."""
    spawned_ids = [
        id
        for id, cluster in model.clusters.items()
        if cluster.min_merge_linkage is None and not cluster.is_corrected
    ]
    rows = np.flatnonzero(np.isin(model.samples.slots, model.get_slots(spawned_ids)))
    texts = [model.samples.texts[row] for row in rows.tolist()]
    slots = model.samples.slots[rows]
    affected_counts = np.bincount(slots, _mask_affected_texts(model, texts, shingles), model.sums.slot_count)
    is_dissolved = 2 * affected_counts > model.sums.counts
    is_target = model.get_state_mask("active") & ~is_dissolved
    if not is_target.any():
        return
    for slot in np.flatnonzero(is_dissolved).tolist():
        cluster = model.get_cluster_at_slot(slot)
        indices = np.flatnonzero(slots == slot).tolist()
        vectors = space.vectorise_texts([texts[index] for index in indices])
        target_slots = model.sums.find_nearest(vectors, model.parameters.scoring, is_target).slots[:, 0]
        target_ids = [model.get_cluster_at_slot(target).id for target in target_slots.tolist()]
        retire_cluster(change, cluster, Counter(target_ids).most_common(1)[0][0])
        for index, target_id in zip(indices, target_ids, strict=True):
            change.move_sample(model.samples.ids[rows[index]], cluster.id, target_id)
