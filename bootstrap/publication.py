"""Publishes a proposal to the store while the stream continues."""

import dataclasses

import msgspec

from shoal.bootstrap.carry_over import CarryOver
from shoal.bootstrap.corpus import Corpus
from shoal.bootstrap.document_assignment import DocumentAssigner
from shoal.bootstrap.proposal import Proposal
from shoal.bootstrap.report import BootstrapReport, BootstrapSummary, build_report
from shoal.clusters.maintenance.corrections import plan_sample_removal
from shoal.clusters.model.change import Change
from shoal.errors import ShoalError
from shoal.pipeline.generations import PendingGeneration
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import find_documents, list_manual_assignments, scan_documents
from shoal.progress import NULL_PROGRESS, Progress

# An attempt fails only if the workers' pause times out, or a deletion invalidates the uploaded model.
MAX_PUBLISH_ATTEMPTS = 5


class Publication:
    """Publishes one proposal. The constructor adds the carried-over clusters to the proposal's model.

    Args:
        replica: The replica of the live generation.
        pending: The generation to write, or None in a dry run.
        proposal: The new model and its clustered documents.
        start_version: The store's version when the build started. A later write to a document takes
            precedence over the proposal.
        fresh: Whether to carry nothing over from the live generation.
    """

    def __init__(
        self,
        replica: Replica,
        pending: PendingGeneration | None,
        proposal: Proposal,
        start_version: int,
        fresh: bool,
    ) -> None:
        self._replica = replica
        self._pending = pending
        self._fresh = fresh
        self._model = proposal.model
        self._carry_over = CarryOver(proposal)
        self._assigner = DocumentAssigner(self._carry_over, proposal.fits, pending, start_version, fresh)
        self._scan_cursor: dict[int, int] = {}
        self._apply_change = self._model.apply_change
        self._sync_model()

    def publish_proposal(
        self, corpus: Corpus | None, summary: BootstrapSummary, progress: Progress
    ) -> BootstrapReport:
        """Assign `corpus` and the retained documents, publish unless in a dry run, and return the report.

        The report holds `summary` with its counts filled in. `progress` receives each stage.
        """
        self._assign_documents(corpus, progress)
        if self._pending:
            return self._publish_generation(self._pending, summary, progress)
        return self._build_report(summary)

    def _assign_documents(self, corpus: Corpus | None, progress: Progress) -> None:
        if corpus:
            progress.start_stage("Assigning", len(corpus))
            for batch, retain in corpus.iter_batches():
                ids = [document.id for document in batch]
                stored = find_documents(self._replica, ids) if self._replica.head else {}
                self._assigner.assign_corpus_batch(batch, stored, retain)
                progress.advance(len(batch))
        if self._replica.retained_count:
            progress.start_stage("Reassigning retained documents", self._replica.retained_count)
            self._reassign_retained(progress)
        self._apply_change(plan_sample_removal(self._model, self._assigner.outdated_ids))
        with self._replica.lock:
            self._sync_model()
            if self._replica.head and not self._fresh:
                self._carry_over.copy_history(self._replica.model)
        for id in self._model.clusters.keys() - self._carry_over.carried_ids:
            cluster = self._model.clusters[id]
            # Otherwise maintenance would treat the documents just assigned as growth.
            cluster.reviewed_size = cluster.labelled_size = max(0, cluster.size)

    def _build_report(self, summary: BootstrapSummary) -> BootstrapReport:
        live_clusters = (
            self._replica.model.clusters | self._carry_over.replaced_clusters if self._replica.head else {}
        )
        summary = msgspec.structs.replace(summary, moved=self._assigner.moved_count)
        return build_report(self._model, live_clusters, self._carry_over.successors, summary)

    def _publish_generation(
        self, pending: PendingGeneration, summary: BootstrapSummary, progress: Progress
    ) -> BootstrapReport:
        """Make the model live, and return the report.

        1. Upload the model, which may be large.
        2. Pause the workers, and replay their concurrent writes.
        3. Switch generations in one small write.
        4. Apply the staged documents. If this process is killed, any other process completes this step.
        """
        progress.start_stage("Publishing")
        self._apply_change = pending.amend_model
        for _ in range(MAX_PUBLISH_ATTEMPTS):
            pending.upload_model(self._model)
            self._replay_concurrent_writes()  # most are replayed here, which keeps the pause short
            with pending.pause_writers():
                self._replay_concurrent_writes()
                report = self._build_report(summary)
                successors = {
                    event.cluster: event.successor for event in report.events if event.state == "retired"
                }
                if pending.publish_generation(
                    self._model, successors, report.events, report.summary.to_bytes()
                ):
                    break
        else:
            raise ShoalError(
                f"A concurrent write conflicted with each of {MAX_PUBLISH_ATTEMPTS} attempts to publish. "
                "Nothing was published; run the bootstrap again."
            )
        report = dataclasses.replace(report, generation=self._replica.generation)
        pending.apply_staged_documents(progress)
        return report

    def _reassign_retained(self, progress: Progress) -> None:
        manual_ids = list_manual_assignments(self._replica)
        for batch in scan_documents(self._replica, self._scan_cursor):
            self._assigner.reassign_retained(batch, manual_ids)
            progress.advance(len(batch))

    def _replay_concurrent_writes(self) -> None:
        # With `fresh`, no live cluster has a successor, so documents that just arrived must be reassigned.
        if self._fresh and self._replica.try_sync_model():
            self._reassign_retained(NULL_PROGRESS)
        self._sync_model()

    def _sync_model(self) -> None:
        with self._replica.lock:
            if self._replica.try_sync_model() and not self._fresh:
                changes = self._carry_over.plan_sync(self._replica.model, self._resolve_live_id)
            else:
                changes = iter([self._carry_over.plan_size_update(None)])
            for change in changes:
                if change != Change():
                    self._apply_change(change)

    def _resolve_live_id(self, id: str) -> str | None:
        return self._replica.resolve_ids([id])[0]
