"""Commits user corrections. The command line, the HTTP API and the Python API all use this module."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from shoal.clusters.maintenance import corrections
from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model
from shoal.documents.errors import quote_value
from shoal.documents.field_mapping import sanitize_text
from shoal.errors import ShoalError
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import find_documents, read_member_texts
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.pages import StoredDocument
from shoal.store.records import Correction


class UnknownDocument(ShoalError):
    """No retained document has the requested id."""


class RetiredCluster(ShoalError):
    """A correction refers to the retired cluster `id`, which resolves to `successor` or to None."""

    def __init__(self, id: str, successor: str | None) -> None:
        reason = (
            f"was merged into {successor}; name that one" if successor else "was retired with no successor"
        )
        super().__init__(f"The cluster {id} {reason}.")


def get_retained_document(replica: Replica, id: str) -> StoredDocument:
    """Sync `replica`, and return the retained document `id`. Raises UnknownDocument if there is none."""
    if id != sanitize_text(id) or not (documents := find_documents(replica, [id])):
        raise UnknownDocument(
            f"No document {quote_value(id)} is retained; `shoal export` lists those that are."
        )
    return documents[id]


class Corrector:
    """Each method commits one correction, and returns copies of the affected live clusters.

    A retired id raises RetiredCluster instead of resolving to its successor, because the user chose the
    correction without seeing that successor.
    """

    def __init__(self, writer: Writer, finish_maintenance: Callable[[], None]) -> None:
        """Commit through `writer`. `finish_maintenance` runs all due maintenance except that of clusters."""
        self._writer, self._replica = writer, writer.replica
        self._finish_maintenance = finish_maintenance

    def rename_cluster(self, cluster: str, name: str) -> list[Cluster]:
        """Set the user-defined name of `cluster` to `name`, and return that cluster."""
        return self._commit_plan(
            lambda model: corrections.plan_rename(model, cluster, sanitize_text(name)), cluster
        )

    def pin_cluster(self, cluster: str) -> list[Cluster]:
        """Pin `cluster`, and return it."""
        return self._commit_plan(lambda model: corrections.plan_pin(model, cluster), cluster)

    def unpin_cluster(self, cluster: str) -> list[Cluster]:
        """Unpin `cluster`, and return it."""
        return self._commit_plan(lambda model: corrections.plan_pin(model, cluster, pinned=False), cluster)

    def merge_clusters(self, cluster: str, into: str) -> list[Cluster]:
        """Merge `cluster` into the cluster `into`, and return the surviving cluster."""
        return self._commit_plan(lambda model: corrections.plan_merge(model, cluster, into), cluster, into)

    def split_cluster(self, cluster: str) -> list[Cluster]:
        """Split `cluster` in two. Return the cluster that kept the id, then the new one."""
        read_members = partial(read_member_texts, self._replica)
        parts = self._commit_plan(lambda model: corrections.plan_split(model, cluster, read_members), cluster)
        self._finish_maintenance()  # reassigns the members, unless another process holds the lease
        return self._copy_live_clusters([part.id for part in parts])

    def forbid_merge(self, cluster: str, other: str) -> list[Cluster]:
        """Add a cannot-link constraint between `cluster` and `other`, and return both."""
        return self._commit_plan(
            lambda model: corrections.plan_cannot_link(model, cluster, other), cluster, other
        )

    def move_document(self, document: str, cluster: str) -> list[Cluster]:
        """Move the retained `document` to `cluster`, and return that cluster."""
        with self._replica.lock:
            get_retained_document(self._replica, document)
            self._check_live(cluster)
            commit_move(self._writer, document, cluster)
            return self._copy_live_clusters([cluster])

    def _commit_plan(self, plan: Callable[[Model], Change], *ids: str) -> list[Cluster]:
        def check_and_plan(model: Model) -> Change:
            self._check_live(*ids)  # on every attempt, because a concurrent write may retire a cluster
            return plan(model)

        with self._replica.lock:
            self._replica.sync_model()
            change = commit_correction(self._writer, check_and_plan)
            return self._copy_live_clusters([*ids, *(cluster.id for cluster in change.created)])

    def _check_live(self, *ids: str) -> None:
        for id in ids:
            if (successor := self._replica.resolve_id(id)) != id:
                raise RetiredCluster(id, successor)

    def _copy_live_clusters(self, ids: list[str]) -> list[Cluster]:
        clusters = self._replica.model.clusters
        return [replace(clusters[id]) for id in ids if id in clusters]


def commit_correction(writer: Writer, plan: Callable[[Model], Change]) -> Change:
    """Commit and return a user's correction, which `plan` derives from the latest model of `writer`."""

    def prepare_transaction(transaction: Transaction) -> Change:
        transaction.sync_model()
        return record_correction(transaction, plan(writer.replica.model), {})

    migrate_store(writer)
    return writer.run_transaction(prepare_transaction)


def commit_move(writer: Writer, document: str, cluster: str) -> Change:
    """Move the retained `document` to `cluster` through `writer`, as a correction. Return the change."""

    def prepare_transaction(transaction: Transaction) -> Change:
        if not (stored := transaction.find_documents([document]).get(document)):
            raise ShoalError(f"No document {document!r} is retained; `shoal export` lists those that are.")
        change = corrections.plan_move(writer.replica.model, document, stored.cluster, cluster)
        transaction.move_document(document, cluster, None)
        return record_correction(transaction, change, {document: cluster})

    migrate_store(writer)
    return writer.run_transaction(prepare_transaction)


def record_correction(transaction: Transaction, change: Change, manual_assignments: dict[str, str]) -> Change:
    """Add `change` to `transaction` with a correction record, and return `change`.

    `manual_assignments` maps the id of each document that the user moved to its new cluster.
    """
    transaction.add_change(change)
    # Maintenance that was planned before this correction must conflict, or it could undo the correction.
    transaction.invalidate_concurrent_writes()
    version = transaction.allocate_version()
    change_without_texts = replace(change, added_samples=None)
    tables.CORRECTIONS[version].create(
        transaction.write, Correction(version, change_without_texts, manual_assignments)
    )
    return change
