"""The data that a rebuild reads from the live generation: its config, documents and assignments."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.report import BootstrapSummary
from shoal.clusters.model.model import Model
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import (
    find_documents,
    list_deletions,
    list_manual_assignments,
    scan_documents,
)
from shoal.store.head import Generation

log = logging.getLogger(__name__)


class PreviousGeneration:
    """The sampled documents and the live model's samples, each with its live cluster.

    The model's samples are included so that a cluster with no document in the corpus still gets a successor.

    Args:
        live: The live model.
        sample: The documents sampled from the corpus.
        clusters: The live cluster of each retained document in `sample`, by document id.
        manual_ids: The ids of the documents that a user has moved.
    """

    def __init__(
        self,
        live: Model,
        sample: Sequence[Document],
        clusters: Mapping[str, str | None],
        manual_ids: Collection[str],
    ) -> None:
        self.live = live
        self._manual_ids = manual_ids
        self._assignments = {document.id: (document, clusters.get(document.id)) for document in sample}
        for id, row in live.samples.rows.items():
            document, cluster = self._assignments.get(id, (None, None))
            if not document or (not cluster and document.text == live.samples.texts[row]):
                cluster = live.get_cluster_at_slot(live.samples.slots[row]).id
                self._assignments[id] = (live.samples.get_document(row), cluster)

    @property
    def documents(self) -> list[Document]:
        return [document for document, _ in self._assignments.values()]

    def get_excluded_ids(self, *, include_provisional: bool, include_user_merged: bool) -> set[str]:
        """Return the ids of the clusters to carry over unchanged.

        These are the pinned and archived ones, and those that `include_provisional` and
        `include_user_merged` add.
        """
        states = ("archived", "provisional") if include_provisional else ("archived",)
        clusters = self.live.clusters.values()
        return {
            cluster.id
            for cluster in clusters
            if cluster.pinned or cluster.state in states or (include_user_merged and cluster.user_merged)
        }

    def list_movable_documents(
        self, excluded_ids: Collection[str]
    ) -> tuple[list[Document], list[str | None]]:
        """Return the documents outside `excluded_ids` that no user has moved, and their live clusters."""
        movable = [
            (document, cluster)
            for id, (document, cluster) in self._assignments.items()
            if cluster not in excluded_ids and id not in self._manual_ids
        ]
        if not movable:
            raise ShoalError(
                "There is nothing to rebuild: every cluster is pinned, archived or merged by a user. "
                "Unpin one, or retire every cluster with --fresh."
            )
        return [document for document, _ in movable], [cluster for _, cluster in movable]


def get_generation_config(generation: Generation, model: Model) -> GenerationConfig:
    """Return the config of `generation`. A cold start has no summary, so `model` supplies what it has."""
    config = BootstrapSummary.from_bytes(generation.summary).recipe
    clustering = replace(config.clustering, granularity=model.calibration.granularity)
    return replace(config, clustering=clustering, text=model.space.settings)


def iter_retained_documents(replica: Replica) -> Iterator[Document]:
    """Sync `replica`, and yield every retained document."""
    replica.sync_model()
    for batch in scan_documents(replica):
        yield from (Document(document.id, document.text, document.timestamp) for document in batch)


def filter_deleted_documents(replica: Replica, documents: Iterable[Document]) -> Iterator[Document]:
    """Yield `documents`, except those deleted from the store of `replica`, which a source may still hold."""
    tombstone_ids = list(list_deletions(replica)) if replica.head else []
    deleted_ids = set(tombstone_ids).difference(
        find_documents(replica, tombstone_ids) if tombstone_ids else ()
    )
    skipped_count = 0
    for document in documents:
        if document.id not in deleted_ids:
            yield document
        elif document.text is not None:
            skipped_count += 1
    if skipped_count:
        log.info("Documents skipped because they were deleted from the store: %d.", skipped_count)


def load_previous_generation(replica: Replica, sample: Sequence[Document]) -> PreviousGeneration:
    """Return the live generation of `replica`, with the live clusters of the documents in `sample`."""
    manual_ids = list_manual_assignments(replica)
    stored = find_documents(replica, [document.id for document in sample])
    clusters = {
        document.id: stored[document.id].cluster
        for document in sample
        if document.id in stored and stored[document.id].text == document.text
    }
    return PreviousGeneration(replica.model, sample, clusters, manual_ids)
