"""Computes the effect of one batch of documents on the model and the store.

Each document is classified as a new text, a duplicate or a deletion, with the same result as if the documents
were processed one at a time.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from shoal.clusters.assignment.assign import BatchDecision
from shoal.clusters.model.change import Change
from shoal.clusters.model.model import Model
from shoal.clusters.revision.batch_step import decide_batch
from shoal.documents.records import Assignment, Document, Outcome
from shoal.pipeline.state.retained_documents import list_moved_ids
from shoal.pipeline.state.transaction import Transaction, build_deletion_assignment
from shoal.pipeline.stopwatch import Stopwatch
from shoal.settings.clustering import StreamSettings
from shoal.store.pages import DocumentColumns, StoredDocument
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace


class Batch:
    """One batch of documents. It caches its vectors, so a retry after a conflict does not vectorise."""

    def __init__(
        self, documents: Sequence[Document], settings: StreamSettings, keep_first: bool, stopwatch: Stopwatch
    ) -> None:
        """Create a batch without reading the store.

        Args:
            documents: The documents in input order. One whose text is None is a deletion.
            settings: The settings for assigning and spawning.
            keep_first: Whether a different text under a known id is a duplicate instead of an update.
            stopwatch: Receives the duration of each stage.
        """
        self._documents = documents
        self._ids = [document.id for document in documents]
        self._settings = settings
        self._keep_first = keep_first
        self._stopwatch = stopwatch
        self._vector_cache: tuple[FeatureSpace, list[str], Vectors] | None = None

    def prepare_transaction(self, transaction: Transaction) -> list[Assignment]:
        """Add the batch's changes to `transaction`, and return one assignment per document, in order."""
        plan = plan_batch(self._documents, transaction.find_documents(self._ids), self._keep_first)
        self._stopwatch.record_lap("look up")
        removed_ids = [document.id for document in plan.replaced_documents]
        removed_ids += [self._ids[row] for row in plan.deletion_rows]
        if removed_ids:
            transaction.add_change(
                build_removal_change(removed_ids, (document.cluster for document in plan.replaced_documents))
            )
        for document in plan.replaced_documents:
            transaction.remove_document(document.id)
        versions = transaction.allocate_versions(len(self._documents))
        new_assignments = self._assign_and_store(transaction, plan, versions) if plan.new_rows else []
        if len(new_assignments) == len(self._documents):
            return new_assignments
        assignments = dict(zip(plan.new_rows, new_assignments, strict=True))
        generation, model = transaction.replica.generation, transaction.replica.model
        for row in plan.deletion_rows:
            transaction.record_deletion(self._ids[row], versions[row])
            assignments[row] = build_deletion_assignment(self._documents[row], generation, versions[row])
        for row, earlier in plan.duplicates.items():
            original = assignments[earlier] if isinstance(earlier, int) else earlier
            assignments[row] = build_duplicate_assignment(self._documents[row], original, model, generation)
        return [assignments[row] for row in range(len(self._documents))]

    def _assign_and_store(
        self, transaction: Transaction, plan: BatchPlan, all_versions: range
    ) -> list[Assignment]:
        """Assign and store the documents of `plan.new_rows`, and return their assignments."""
        documents = [self._documents[row] for row in plan.new_rows]
        ids = [document.id for document in documents]
        texts = [document.text or "" for document in documents]
        timestamps = [document.timestamp for document in documents]
        versions = [all_versions.start + row for row in plan.new_rows]
        decision = self._assign_clusters(transaction, plan, documents, texts)
        rows = DocumentColumns(ids, decision.clusters, decision.scores, timestamps, versions, versions, texts)
        if plan.superseded_rows:
            rows = rows.take_rows(
                [index for index, row in enumerate(plan.new_rows) if row not in plan.superseded_rows]
            )
        transaction.add_documents(rows)
        cluster_columns = (decision.clusters, decision.labels, decision.states)
        score_columns = (compute_outcomes(decision, plan), decision.scores, decision.secondary_matches)
        generations = [transaction.replica.generation] * len(ids)
        sources = [None] * len(ids)
        fields = [document.fields for document in documents]
        metadata_columns = (generations, timestamps, versions, sources, fields)
        return list(map(Assignment, ids, *cluster_columns, *score_columns, *metadata_columns, strict=True))

    def _assign_clusters(
        self, transaction: Transaction, plan: BatchPlan, documents: list[Document], texts: list[str]
    ) -> BatchDecision:
        """Assign `documents` to clusters, and add the resulting model changes to `transaction`."""
        model = transaction.replica.model
        if not (
            self._vector_cache and self._vector_cache[0] is model.space and self._vector_cache[1] == texts
        ):
            self._vector_cache = (model.space, texts, model.space.vectorise_texts(texts))
        self._stopwatch.record_lap("vectorise")
        # A superseded text needs an outcome too. It is assigned under a temporary id, so that it does not
        # collide with the later text of its document, and is removed in the same transaction.
        superseded_indexes = [index for index, row in enumerate(plan.new_rows) if row in plan.superseded_rows]
        for index in superseded_indexes:
            documents[index] = Document(
                f"\0{index}", texts[index], documents[index].timestamp, documents[index].fields
            )
        decision, changes = decide_batch(
            model,
            documents,
            self._vector_cache[2],
            self._settings,
            partial(list_moved_ids, transaction.replica),
        )
        for change in changes:
            transaction.add_change(change)
        if superseded_indexes:
            ids = [documents[index].id for index in superseded_indexes]
            clusters = [decision.clusters[index] for index in superseded_indexes]
            transaction.add_change(build_removal_change(ids, clusters))
        self._stopwatch.record_lap("decide")
        return decision


def build_removal_change(ids: list[str], clusters: Iterable[str | None]) -> Change:
    """Return a change that drops the samples `ids` and decrements a size per entry of `clusters`.

    An entry of None is a document with no cluster, and is ignored.
    """
    return Change(
        dropped_samples=ids, size_deltas={id: -count for id, count in Counter(filter(None, clusters)).items()}
    )


def compute_outcomes(decision: BatchDecision, plan: BatchPlan) -> list[Outcome]:
    """Return the outcome of each of `plan.new_rows`, whose clusters are in `decision`."""
    outcomes: list[Outcome] = ["spawned" if spawned else "assigned" for spawned in decision.spawned]
    if plan.update_rows or None in decision.clusters:
        for index, (row, cluster) in enumerate(zip(plan.new_rows, decision.clusters, strict=True)):
            if cluster is None or row in plan.update_rows:
                outcomes[index] = "updated" if cluster else "empty"
    return outcomes


def build_duplicate_assignment(
    document: Document, original: Assignment | StoredDocument, model: Model, generation: int
) -> Assignment:
    """Return the `duplicate` assignment of a document.

    Args:
        document: The duplicate.
        original: The earlier assignment or stored document, whose cluster, score and version are copied.
        model: Provides the cluster's label and state if `original` is a stored document.
        generation: The number of the live generation.
    """
    if isinstance(original, Assignment):
        label, state = original.label, original.state
    else:
        cluster = model.clusters.get(original.cluster or "")
        label, state = (cluster.label, cluster.state) if cluster else (None, None)
    return Assignment(
        id=document.id,
        cluster=original.cluster,
        label=label,
        state=state,
        outcome="duplicate",
        score=original.score,
        also=(),
        generation=generation,
        timestamp=document.timestamp,
        version=original.version,
        fields=document.fields,
    )


@dataclass
class BatchPlan:
    """The classification of a batch's documents. A row is an index into the batch."""

    # Rows with a new text, which must be assigned to a cluster.
    new_rows: list[int] = field(default_factory=list)
    # The new rows that replace an earlier text.
    update_rows: set[int] = field(default_factory=set)
    # The new rows that are replaced or deleted later in the batch.
    superseded_rows: set[int] = field(default_factory=set)
    # Each duplicate row, with the earlier row or stored document that it duplicates.
    duplicates: dict[int, int | StoredDocument] = field(default_factory=dict)
    deletion_rows: list[int] = field(default_factory=list)
    # Stored documents that the batch updates or deletes.
    replaced_documents: list[StoredDocument] = field(default_factory=list)


def plan_batch(
    documents: Sequence[Document], stored: dict[str, StoredDocument], keep_first: bool
) -> BatchPlan:
    """Return the classification of `documents`, given the `stored` documents among their ids.

    With `keep_first`, a different text under a known id is a duplicate instead of an update.
    """
    # Fast path: every document has a text and a distinct, unknown id.
    row_count = len(documents)
    if not stored and len({document.id for document in documents if document.text is not None}) == row_count:
        return BatchPlan(new_rows=list(range(row_count)))
    plan = BatchPlan()
    latest_by_id: dict[str, int | StoredDocument] = dict(stored)
    for row, document in enumerate(documents):
        earlier = latest_by_id.get(document.id)
        if earlier is not None:
            text = (documents[earlier] if isinstance(earlier, int) else earlier).text
            if document.text is not None and (keep_first or document.text == text):
                plan.duplicates[row] = earlier
                continue
            if isinstance(earlier, int):
                plan.superseded_rows.add(earlier)
            else:
                plan.replaced_documents.append(earlier)
            if document.text is not None:
                plan.update_rows.add(row)
        if document.text is None:
            latest_by_id.pop(document.id, None)
            plan.deletion_rows.append(row)
        else:
            latest_by_id[document.id] = row
            plan.new_rows.append(row)
    return plan
