"""Assigns every document to a cluster of the next generation, in batches."""

from collections.abc import Collection, Mapping, Sequence

from shoal.bootstrap.carry_over import CarryOver
from shoal.bootstrap.grouping import list_active_ids
from shoal.clusters.assignment.assign import predict_clusters
from shoal.documents.records import Document, Fit
from shoal.pipeline.generations import PendingGeneration
from shoal.store.pages import StoredDocument


class DocumentAssigner:
    """Stages the documents' new clusters, and counts the size changes in `carry_over.size_deltas`.

    Args:
        carry_over: Holds the proposed model and the successors of the live ids.
        fits: The cluster and score of each clustered document, by document id.
        pending: The generation to stage documents in. None, in a dry run, only counts them.
        start_version: The store's version when the build started. Later writes take precedence.
        fresh: Whether to reassign every retained document, including those that a user moved.
    """

    def __init__(
        self,
        carry_over: CarryOver,
        fits: Mapping[str, Fit],
        pending: PendingGeneration | None,
        start_version: int,
        fresh: bool,
    ) -> None:
        self.moved_count = 0
        self.outdated_ids: list[str] = []  # clustered documents whose text or cluster changed in the build
        self._carry_over = carry_over
        self._fits = fits
        self._pending = pending
        self._start_version = start_version
        self._fresh = fresh
        self._replaced_ids: set[str] = set()

    def assign_corpus_batch(
        self, documents: Sequence[Document], stored: Mapping[str, StoredDocument], retain: bool
    ) -> None:
        """Assign the `documents` that are not in `stored` with the same text; `reassign_retained` does those.

        If `retain` is false the batch is only counted, unless it replaces the text of a stored document.
        """
        new_documents = [
            document
            for document in documents
            if document.id not in stored or stored[document.id].text != document.text
        ]
        fits = [self._fits.get(document.id) for document in new_documents]
        clusters, scores = self._predict_clusters(new_documents, fits)
        replaced = [stored[document.id] for document in new_documents if document.id in stored]
        self._replaced_ids.update(document.id for document in replaced)
        self._update_size_deltas(replaced, clusters)
        if self._pending and (retain or replaced):
            self._pending.stage_documents(new_documents, clusters, scores)
        elif self._pending:
            self._pending.record_unretained_documents(clusters)

    def reassign_retained(self, retained: Sequence[StoredDocument], manual_ids: Collection[str]) -> None:
        """Reassign `retained`. A document in `manual_ids` stays in its cluster or that one's successor."""
        self.outdated_ids += [
            document.id
            for document in retained
            if document.version > self._start_version and document.id in self._fits
        ]
        movable = [
            document
            for document in retained
            if document.id not in self._replaced_ids and not self._should_keep_cluster(document, manual_ids)
        ]
        fits = [
            None if document.position > self._start_version else self._fits.get(document.id)
            for document in movable
        ]
        clusters, scores = self._predict_clusters(movable, fits)
        rows = [
            row
            for row, (document, cluster) in enumerate(zip(movable, clusters, strict=True))
            if cluster != (document.cluster and self._carry_over.resolve_id(document.cluster))
        ]
        moved = [movable[row] for row in rows]
        new_clusters = [clusters[row] for row in rows]
        self.moved_count += len(moved)
        self._update_size_deltas(moved, new_clusters)
        if self._pending:
            self._pending.stage_moves(moved, new_clusters, [scores[row] for row in rows])

    def _should_keep_cluster(self, document: StoredDocument, manual_ids: Collection[str]) -> bool:
        if self._fresh or not document.cluster:
            return False
        moved_during_build = document.version > max(self._start_version, document.position)
        return (
            moved_during_build
            or document.id in manual_ids
            or not self._carry_over.is_regrouped(document.cluster)
        )

    def _predict_clusters(
        self, documents: Sequence[Document | StoredDocument], fits: Sequence[Fit | None]
    ) -> tuple[list[str | None], list[float | None]]:
        """Return each document's cluster and score: from its fit or, if that is None, from the model."""
        clusters = [self._carry_over.resolve_id(fit.cluster) if fit else None for fit in fits]
        scores = [fit.score if fit else None for fit in fits]
        if rows := [row for row, fit in enumerate(fits) if not fit]:
            model = self._carry_over.model
            vectors = model.space.vectorise_texts([documents[row].text or "" for row in rows])
            # Most stories are provisional, and so is every cluster of a very small corpus.
            candidate_ids = None if model.has_stories else list_active_ids(model) or None
            prediction = predict_clusters(model, vectors, candidate_ids)
            for row, cluster, score in zip(rows, prediction.clusters, prediction.scores, strict=True):
                clusters[row] = cluster
                scores[row] = score
        return clusters, scores

    def _update_size_deltas(
        self, removed: Sequence[StoredDocument], new_clusters: Sequence[str | None]
    ) -> None:
        self._carry_over.size_deltas.subtract(document.cluster for document in removed if document.cluster)
        self._carry_over.size_deltas.update(filter(None, new_clusters))
