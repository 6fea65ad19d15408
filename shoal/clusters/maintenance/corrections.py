"""Plans users' corrections. Each `plan_*` function returns a change and does not modify the model."""

import msgspec

from shoal.clusters.labelling.labels import add_edit_with_event, combine_labels
from shoal.clusters.maintenance.merging import retire_cluster
from shoal.clusters.maintenance.splitting import MemberReader, split_clusters
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster, build_event
from shoal.clusters.model.model import Model
from shoal.clusters.scoring.two_means import split_two_means
from shoal.errors import ShoalError

MAX_NAME_CHARACTERS = 120


def get_live_cluster(model: Model, cluster_id: str) -> Cluster:
    """Return the cluster `cluster_id` of `model`. Raise `ShoalError` if it is unknown or retired."""
    if cluster_id not in model.clusters:
        raise ShoalError(f"There is no live cluster {cluster_id!r}; `shoal clusters` lists them.")
    return model.clusters[cluster_id]


def get_live_pair(model: Model, first_id: str, second_id: str) -> tuple[Cluster, Cluster]:
    """Return the clusters `first_id` and `second_id` of `model`, which must be live and distinct."""
    if first_id == second_id:
        raise ShoalError(f"Name two different clusters, not {first_id!r} twice.")
    return get_live_cluster(model, first_id), get_live_cluster(model, second_id)


def plan_rename(model: Model, cluster_id: str, name: str) -> Change:
    """Return the change that labels `cluster_id` in `model` with `name`, its whitespace normalised."""
    name = " ".join(name.split())
    if not 0 < len(name) <= MAX_NAME_CHARACTERS:
        raise ShoalError(f"A name has 1 to {MAX_NAME_CHARACTERS} characters, not {len(name)}.")
    renamed = msgspec.structs.replace(get_live_cluster(model, cluster_id), label=name)
    return Change(
        edits={cluster_id: ClusterEdit(label=name, named=True)}, events=[build_event("renamed", renamed)]
    )


def plan_pin(model: Model, cluster_id: str, pinned: bool = True) -> Change:
    """Return the change that pins `cluster_id` in `model`, or unpins it if `pinned` is false."""
    event = build_event("pinned" if pinned else "unpinned", get_live_cluster(model, cluster_id))
    return Change(edits={cluster_id: ClusterEdit(pinned=pinned)}, events=[event])


def plan_cannot_link(model: Model, first_id: str, second_id: str) -> Change:
    """Return the change that prevents maintenance from merging `first_id` and `second_id` in `model`."""
    first, second = get_live_pair(model, first_id, second_id)
    edits = {
        first_id: ClusterEdit(cannot_link_ids=(second_id,)),
        second_id: ClusterEdit(cannot_link_ids=(first_id,)),
    }
    return Change(edits=edits, events=[build_event("parted", first), build_event("parted", second)])


def plan_merge(model: Model, source_id: str, target_id: str) -> Change:
    """Return the change that merges the cluster `source_id` of `model` into `target_id`.

    The merged cluster is active, and pinned if either cluster was.
    """
    source, target = get_live_pair(model, source_id, target_id)
    change = Change(edits={target_id: (edit := ClusterEdit(user_merged=True))})
    retire_cluster(change, source, target_id)
    if source.named and not target.named:
        label, edit.named = source.label, True
    else:
        label = target.label if target.named else combine_labels(model, source, target, MAX_NAME_CHARACTERS)
    if target.state != "active":
        add_edit_with_event(change, target, "promoted", ClusterEdit(label=label, state="active"))
    elif label != target.label:
        add_edit_with_event(change, target, "renamed", ClusterEdit(label=label))
    if source.pinned and not target.pinned:
        add_edit_with_event(change, target, "pinned", ClusterEdit())
        edit.pinned = True
    return change


def plan_split(model: Model, cluster_id: str, read_members: MemberReader | None = None) -> Change:
    """Return the change that bisects `cluster_id` in `model`, with a cannot-link between the halves.

    The samples are split by 2-means. The half that attracts more of the members that `read_members` yields
    keeps the id.
    """
    rows = model.get_sample_rows(get_live_cluster(model, cluster_id).id)
    if len(rows) < 2:
        raise ShoalError(
            f"Cluster {cluster_id!r} has fewer than two distinct documents, so it cannot be split."
        )
    change = Change()
    bisection = split_two_means(model.samples.vectors, rows, model.seed, model.parameters.two_means)
    split_clusters(model, change, {cluster_id: bisection}, read_members)
    [new_cluster] = change.created
    new_cluster.cannot_link_ids = (cluster_id,)
    change.edits.setdefault(cluster_id, ClusterEdit()).cannot_link_ids = (new_cluster.id,)
    return change


def plan_move(model: Model, document_id: str, source_id: str | None, target_id: str) -> Change:
    """Return the change that moves one retained document, and its sample if it has one.

    Args:
        model: The current clusters.
        document_id: The document to move.
        source_id: Its current cluster, or None.
        target_id: Its new cluster, which must be live.
    """
    cluster = get_live_cluster(model, target_id)
    size_deltas = (
        {}
        if source_id == target_id
        else {target_id: 1} | ({source_id: -1} if source_id in model.clusters else {})
    )
    change = Change(moved_samples={document_id: target_id}, size_deltas=size_deltas)
    if cluster.state == "provisional":  # otherwise maintenance could absorb it, with the moved document
        add_edit_with_event(change, cluster, "promoted", ClusterEdit(state="active"))
        change.edits[target_id].user_merged = True
    return change


def plan_sample_removal(model: Model, document_ids: list[str]) -> Change:
    """Return the change that drops those of `document_ids` that are samples of `model`."""
    return Change(
        dropped_samples=[document_id for document_id in document_ids if document_id in model.samples]
    )
