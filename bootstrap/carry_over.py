"""Copies the live model's state, other than its grouping, into a proposed model. No I/O.

The live model keeps changing while a generation is built, so the sync runs several times, each time for the
changes since the previous one. The last sync is short, and the workers pause for it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from shoal.bootstrap.proposal import Proposal
from shoal.clusters.labelling.labels import has_fixed_label, label_clusters
from shoal.clusters.model.change import Change, ClusterEdit, PackedSamples
from shoal.clusters.model.cluster import Cluster, generate_cluster_id
from shoal.clusters.model.model import Model, get_latest_time
from shoal.clusters.revision.lineage import find_forbidden_merges
from shoal.errors import ShoalError


class ConcurrentCorrection(ShoalError):
    """A correction made during the build conflicts with one of the build's merges."""


class CarryOver:
    """Plans the changes that sync the model of `proposal` with the live model, which is `live` throughout."""

    def __init__(self, proposal: Proposal) -> None:
        self.model = proposal.model
        # Retired id -> a cluster of `model`. There are no chains.
        self.successors = dict(proposal.successors)
        # Clusters that are carried over unchanged. Their documents are not reassigned.
        self.carried_ids: set[str] = set()
        # Documents moved into a cluster, minus those moved out of it.
        self.size_deltas: Counter[str] = Counter()
        # Clusters that the live model retired during the build with no successor, and that get one here.
        self.replaced_clusters: dict[str, Cluster] = {}
        self._inherited_ids = set(proposal.inherited_ids)

    def resolve_id(self, id: str) -> str:
        """Return the successor of cluster `id`, or `id` itself if it has none."""
        return self.successors.get(id, id)

    def is_regrouped(self, id: str) -> bool:
        """Return whether the documents of the live cluster `id` must be reassigned."""
        return self.resolve_id(id) in self.model.clusters and id not in self.carried_ids

    def copy_history(self, live: Model) -> None:
        """Copy from `live` the document count, by which clusters age, and their ages, origins and times."""
        model = self.model
        model.document_count = model.maintained_at_count = live.document_count
        model.latest_time = get_latest_time(model.latest_time, live.latest_time)
        for id, cluster in model.clusters.items():
            cluster.last_arrival_count = live.document_count if self.size_deltas[id] > 0 else 0
            cluster.created_at_count = live.document_count
            if live_cluster := live.clusters.get(id):
                cluster.created_at_count = live_cluster.created_at_count
                cluster.origin = live_cluster.origin
        for id, live_cluster in live.clusters.items():
            successor = model.clusters[self.resolve_id(id)]
            successor.last_arrival_count = max(successor.last_arrival_count, live_cluster.last_arrival_count)
            successor.last_time = get_latest_time(successor.last_time, live_cluster.last_time)

    def plan_sync(self, live: Model, resolve_live_id: Callable[[str], str | None]) -> Iterator[Change]:
        """Yield the changes that sync `model` with `live`. Apply each to `model` before requesting the next.

        `resolve_live_id` returns an id's successor in the live generation, or None if it has none.
        """
        yield self._plan_carried_clusters(live)
        for id in sorted(self._inherited_ids - live.clusters.keys()):
            yield self._plan_retirement(id, resolve_live_id(id))
        for id in self.successors.keys() - live.clusters.keys() - self.replaced_clusters.keys():
            # A successor that is already published takes precedence over the proposal's.
            self.successors[id] = self.resolve_id(resolve_live_id(id) or id)
        if forbidden_ids := find_forbidden_merges(live.clusters, self.successors):
            raise ConcurrentCorrection(
                f"Cluster {min(forbidden_ids)} was corrected while the new generation, which merges it, was "
                "being built. Nothing was published; run the bootstrap again."
            )
        yield self._plan_field_edits(live)
        yield self._plan_label_deduplication()
        yield self.plan_size_update(live)

    def plan_size_update(self, live: Model | None) -> Change:
        """Return a change that sets each size to its predecessors' sizes in `live` plus its `size_deltas`.

        Sizes include documents that are not retained. If `live` is None, no cluster has a predecessor.
        """
        live_sizes = {id: cluster.size for id, cluster in live.clusters.items()} if live else {}
        sizes = self._sum_by_successor(live_sizes)
        sizes.update(self._sum_by_successor(self.size_deltas))
        deltas = {
            id: sizes[id] - cluster.size
            for id, cluster in self.model.clusters.items()
            if sizes[id] != cluster.size
        }
        return Change(size_deltas=deltas)

    def _sum_by_successor(self, counts: Mapping[str, int]) -> Counter[str]:
        totals: Counter[str] = Counter()
        for id, count in counts.items():
            totals[self.resolve_id(id)] += count
        return totals

    def _plan_carried_clusters(self, live: Model) -> Change:
        """Add the live clusters that have no successor, and mirror their samples in the new feature space."""
        created = [
            cluster for id, cluster in live.clusters.items() if self.resolve_id(id) not in self.model.clusters
        ]
        self.carried_ids.update(cluster.id for cluster in created)
        self._inherited_ids.update(cluster.id for cluster in created)
        live_samples = _index_samples(live, self.carried_ids)
        proposed_samples = _index_samples(self.model, self.carried_ids)
        dropped = [id for id, _ in proposed_samples.keys() - live_samples.keys()]
        missing = {sample: row for sample, row in live_samples.items() if sample not in proposed_samples}
        if not missing:
            return Change(created=created, dropped_samples=dropped)
        rows = list(missing.values())
        texts = [live.samples.texts[row] for row in rows]
        ids, clusters = map(list, zip(*missing, strict=True))
        added = PackedSamples.from_vectors(
            ids, texts, clusters, live.samples.times[rows], self.model.space.vectorise_texts(texts)
        )
        return Change(created=created, dropped_samples=dropped, added_samples=added)

    def _plan_retirement(self, id: str, live_successor: str | None) -> Change:
        """Retire an `id` that the live model retired during the build, because an id is never reused."""
        self._inherited_ids.remove(id)
        if not live_successor and id in self.carried_ids:
            return Change(successors={id: None})
        successor = live_successor and self.resolve_id(live_successor)
        created = []
        if not successor or successor == id:  # the cluster continues under another id
            successor = live_successor or generate_cluster_id()
            created = [replace(self.model.clusters[id], id=successor, size=0)]
            self.successors.pop(successor, None)
            if live_successor:
                self._inherited_ids.add(live_successor)
            else:
                self.replaced_clusters[id] = self.model.clusters[id]
        self.successors = {old: successor if new == id else new for old, new in self.successors.items()}
        self.successors[id] = successor
        return Change(created=created, successors={id: successor})

    def _plan_field_edits(self, live: Model) -> Change:
        """Copy users' corrections, and the label and state of carried clusters, from `live`."""
        cannot_link_ids: defaultdict[str, set[str]] = defaultdict(set)
        for id, cluster in live.clusters.items():
            cannot_link_ids[self.resolve_id(id)].update(
                self.resolve_id(other) for other in cluster.cannot_link_ids if other in live.clusters
            )
        user_merged_ids = {
            self.resolve_id(id) for id, cluster in live.clusters.items() if cluster.user_merged
        }
        edits = {}
        for id in self._inherited_ids:
            live_cluster = live.clusters[id]
            proposed = self.model.clusters[id]
            edit = ClusterEdit(
                label=live_cluster.label if self._should_keep_label(live_cluster) else proposed.label,
                state=live_cluster.state if id in self.carried_ids else proposed.state,
                pinned=live_cluster.pinned,
                named=live_cluster.named,
                user_merged=id in user_merged_ids,
                cannot_link_ids=tuple(sorted(cannot_link_ids[id].difference(proposed.cannot_link_ids))),
            )
            if edit != _build_no_op_edit(proposed):
                edits[id] = edit
        return Change(edits=edits)

    def _should_keep_label(self, cluster: Cluster) -> bool:
        return has_fixed_label(cluster) or cluster.id in self.carried_ids

    def _plan_label_deduplication(self) -> Change:
        """Relabel each cluster whose generated label equals a label that was carried over."""
        clusters = self.model.clusters.values()
        kept_labels = {cluster.label for cluster in clusters if self._should_keep_label(cluster)}
        duplicate_ids = [
            cluster.id
            for cluster in clusters
            if cluster.label in kept_labels and not self._should_keep_label(cluster)
        ]
        if not duplicate_ids:
            return Change()
        texts = [self.model.get_sample_texts(id) for id in duplicate_ids]
        used_labels = {cluster.label for cluster in clusters}
        labels = label_clusters(self.model.space, texts, used_labels, self.model.parameters.labelling)
        return Change(
            edits={id: ClusterEdit(label=label) for id, label in zip(duplicate_ids, labels, strict=True)}
        )


def _build_no_op_edit(cluster: Cluster) -> ClusterEdit:
    """Return the edit that sets each field that is carried over to its current value in `cluster`."""
    return ClusterEdit(
        label=cluster.label,
        state=cluster.state,
        pinned=cluster.pinned,
        named=cluster.named,
        user_merged=cluster.user_merged,
        cannot_link_ids=(),  # an edit adds to this field
    )


def _index_samples(model: Model, cluster_ids: set[str]) -> dict[tuple[str, str], int]:
    """Return the row of each sample of `cluster_ids`, keyed by (document id, cluster id)."""
    slots = model.samples.slots
    rows = np.flatnonzero(np.isin(slots, model.get_slots(cluster_ids & model.clusters.keys())))
    return {(model.samples.ids[row], model.get_cluster_at_slot(slots[row]).id): row for row in rows.tolist()}
