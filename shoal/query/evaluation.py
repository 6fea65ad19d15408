"""Evaluates a model on a set of documents, with or without their true classes.

The documents are the store's retained ones, or are supplied by the caller. Nothing is written to the store.
"""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from shoal.clusters.assignment.assign import compute_scores, predict_clusters
from shoal.clusters.model.model import Model
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.state import retained_documents
from shoal.pipeline.state.replica import Replica
from shoal.progress import Progress
from shoal.query.cluster_metrics import Agreement, ClassMatch, ContingencyTable


class ClusterShape(msgspec.Struct):
    id: str
    label: str
    size: int  # among the documents evaluated
    cohesion: float
    separation: float


class Sizes(msgspec.Struct):
    smallest: int
    median: float
    largest: int


class Evaluation(msgspec.Struct):
    documents: int  # the number evaluated
    empty: int  # the number skipped for having no usable word
    labelled: int  # the number with a class, on which `agreement` and `classes` are based
    cohesion: float  # the mean cosine of a document to its cluster's centroid
    separation: float  # the mean margin of that over its cosine to the nearest other centroid
    sizes: Sizes
    agreement: Agreement | None
    classes: list[ClassMatch]  # largest first
    clusters: list[ClusterShape]  # largest first


class Evaluator:
    """Accumulates the metrics of `model` one batch at a time, without keeping texts.

    The model must not change while the evaluator is in use.
    """

    def __init__(self, model: Model) -> None:
        if not model.clusters:
            raise ShoalError("The model has no clusters to evaluate yet: assign documents to it first.")
        self._model = model
        self._totals = np.zeros((model.sums.slot_count, 3))  # document count, cohesion, separation
        self._empty_count = 0
        self._classes: list[str] = []
        self._clusters: list[str] = []

    def add_batch(
        self, texts: Sequence[str], cluster_ids: Sequence[str | None], classes: Sequence[str | None]
    ) -> None:
        """Add one document for each of `texts`, with its entry in `cluster_ids` and in `classes`.

        A document whose cluster is None, or newer than the model, counts in its nearest cluster. A class of
        None means that the document is unlabelled.
        """
        model = self._model
        vectors = model.space.vectorise_texts(texts)
        if not all(map(model.clusters.__contains__, cluster_ids)):
            nearest_ids = predict_clusters(model, vectors).clusters
            cluster_ids = [
                cluster_id if cluster_id in model.clusters else nearest_id
                for cluster_id, nearest_id in zip(cluster_ids, nearest_ids, strict=True)
            ]
        cluster_by_row = {row: cluster for row, cluster in enumerate(cluster_ids) if cluster}
        self._empty_count += len(texts) - len(cluster_by_row)
        for row, cluster in cluster_by_row.items():
            if (class_name := classes[row]) is not None:
                self._classes.append(class_name)
                self._clusters.append(cluster)

        cosines = compute_scores(model, vectors)[list(cluster_by_row)]
        slots = model.get_slots(cluster_by_row.values())
        own_cells = np.arange(len(slots)), slots
        own_cosines = cosines[own_cells]
        cosines[own_cells] = 0
        np.add.at(
            self._totals,
            slots,
            np.column_stack([np.ones(len(own_cosines)), own_cosines, own_cosines - cosines.max(axis=1)]),
        )

    def build_evaluation(self) -> Evaluation:
        """Return the metrics of all added documents. Raise `ShoalError` if none had a usable word."""
        sizes = self._totals[:, 0].astype(int)
        if not sizes.any():
            raise ShoalError("There is no document with a usable word to evaluate.")
        slots = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        cohesion, separation = self._totals[:, 1:].sum(axis=0) / sizes.sum()
        table = ContingencyTable(self._classes, self._clusters) if self._classes else None
        return Evaluation(
            documents=int(sizes.sum()),
            empty=self._empty_count,
            labelled=len(self._classes),
            cohesion=float(cohesion),
            separation=float(separation),
            sizes=Sizes(int(sizes[slots[-1]]), float(np.median(sizes[slots])), int(sizes[slots[0]])),
            agreement=table.compute_agreement() if table else None,
            classes=table.match_classes() if table else [],
            clusters=list(map(self._build_cluster_shape, slots)),
        )

    def _build_cluster_shape(self, slot: int) -> ClusterShape:
        cluster = self._model.get_cluster_at_slot(slot)
        size, cohesion, separation = self._totals[slot].tolist()
        return ClusterShape(cluster.id, cluster.label, int(size), cohesion / size, separation / size)


def evaluate_retained(replica: Replica, progress: Progress) -> Evaluation:
    """Return the evaluation of the retained documents of `replica`, reporting to `progress`."""
    evaluator = _create_evaluator(replica)
    progress.start_stage("Evaluating the retained documents", replica.retained_count)
    for batch in retained_documents.scan_documents(replica):
        texts, clusters = [document.text for document in batch], [document.cluster for document in batch]
        evaluator.add_batch(texts, clusters, [None] * len(batch))
        progress.advance(len(batch))
    return evaluator.build_evaluation()


def evaluate_documents(
    replica: Replica, batches: Iterable[list[Document]], label_field: str, progress: Progress
) -> Evaluation:
    """Return the evaluation of the model on the given documents.

    A document that is retained with the same text counts in its stored cluster, and any other in its nearest.

    Args:
        replica: Provides the model and the retained documents.
        batches: The documents.
        label_field: The field that holds a document's true class. Letter case and extra whitespace are
            ignored.
        progress: Advanced by one for each document.
    """
    evaluator = _create_evaluator(replica)
    label_by_casefold: dict[str, str] = {}
    progress.start_stage("Evaluating")
    for batch in batches:
        retained_by_id = retained_documents.find_documents(replica, [document.id for document in batch])
        clusters = [
            retained.cluster
            if (retained := retained_by_id.get(document.id)) and retained.text == document.text
            else None
            for document in batch
        ]
        labels = (_format_label((document.fields or {}).get(label_field)) for document in batch)
        classes = [label_by_casefold.setdefault(label.casefold(), label) or None for label in labels]
        evaluator.add_batch([document.text or "" for document in batch], clusters, classes)
        progress.advance(len(batch))
    return evaluator.build_evaluation()


def _create_evaluator(replica: Replica) -> Evaluator:
    """Return an evaluator of a copy of the model, since reading the store syncs the replica's model."""
    with replica.lock:
        return Evaluator(Model.from_bytes(replica.model.to_bytes(), replica.parameters))


def _format_label(label: object) -> str:
    """Return `label` as a class name with normalised whitespace. A spreadsheet's 3.0 becomes '3'."""
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return "" if label is None else " ".join(str(label).split())
