"""Runs the bundled sample through the real bootstrap and pipeline, and prints each step."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.clusters.model.cluster import Cluster
from shoal.demo import INITIAL, STREAM
from shoal.documents.errors import BadRow
from shoal.documents.files import read_batches
from shoal.documents.records import Assignment, Document
from shoal.errors import ShoalError
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.retained_documents import scan_documents
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.reading import ReadingSettings
from shoal.store.base import Store
from shoal.store.pages import StoredDocument

BATCH_SIZE = 4
INITIAL_ASSIGNMENTS_SHOWN = 5  # after these, only assignments to new clusters are shown
LINE_DELAY_SECONDS = 0.25  # on a terminal, so that the user can read each assignment
NEW_CLUSTER_STYLE = "bold green"


class Demo:
    """The demo, which builds its model in the empty `store` and prints to `console`."""

    def __init__(self, store: Store, console: Console) -> None:
        self._pipeline = Pipeline(store)
        self._console = console
        self._initial_documents = _read_documents(INITIAL)
        self._stream_documents = _read_documents(STREAM)
        self._bootstrap_cluster_ids: set[str] = set()

    def run_demo(self) -> None:
        """Bootstrap on the initial documents, process the stream, and print the resulting clusters."""
        self._run_bootstrap()
        self._process_stream()
        self._print_summary()

    @property
    def _clusters(self) -> list[Cluster]:
        return sorted(self._pipeline.replica.model.clusters.values(), key=lambda cluster: -cluster.size)

    @property
    def _retained_documents(self) -> Iterator[StoredDocument]:
        return itertools.chain.from_iterable(scan_documents(self._pipeline.replica))

    def _run_bootstrap(self) -> None:
        document_count = len(self._initial_documents)
        self._print_heading(f"1. Bootstrap: {document_count} messages to a town's help desk (model-written)")
        self._console.print("Shoal gets no labels and no number of topics. A first run also compiles code.\n")
        with self._console.status("Clustering"):
            run_bootstrap(self._pipeline, self._initial_documents, GenerationConfig(), BootstrapSettings())
        self._pipeline.replica.sync_model()
        self._bootstrap_cluster_ids = {cluster.id for cluster in self._clusters}
        self._print_clusters()

    def _process_stream(self) -> None:
        document_count = len(self._stream_documents)
        self._print_heading(f"2. Stream: {document_count} more arrive, and each joins a cluster or opens one")
        reported_ids = set(self._bootstrap_cluster_ids)
        numbers = itertools.count(1)
        for batch in itertools.batched(self._stream_documents, BATCH_SIZE, strict=False):
            for document, assignment in zip(batch, self._pipeline.process_batch(batch), strict=True):
                number = next(numbers)
                if number <= INITIAL_ASSIGNMENTS_SHOWN or assignment.cluster not in reported_ids:
                    self._print_assignment(number, document, assignment)
            while self._pipeline.run_maintenance():
                pass
            for cluster in self._clusters:
                if cluster.state == "active" and cluster.id not in reported_ids:
                    reported_ids.add(cluster.id)
                    kind = "Split off" if cluster.origin else "New topic"
                    self._console.print(
                        Text(f"     {kind}: {cluster.label} ({cluster.size} so far)", NEW_CLUSTER_STYLE)
                    )
        self._pipeline.finish_maintenance()

    def _print_summary(self) -> None:
        self._print_heading("3. The clusters now")
        self._print_clusters()
        if provisional_count := sum(cluster.state == "provisional" for cluster in self._clusters):
            self._console.print(
                f"Provisional clusters, too small yet to count as topics: {provisional_count}."
            )
        self._console.print(Text(f"\n{self._describe_result()}"))

    def _describe_result(self) -> str:
        """Return a comparison of the clusters with the sample's `topic` labels, which clustering ignores."""
        topics_by_id = {
            document.id: (document.fields or {})["topic"]
            for document in self._initial_documents + self._stream_documents
        }
        initial_topics = {topics_by_id[document.id] for document in self._initial_documents}
        (new_topic,) = set(topics_by_id.values()) - initial_topics
        counts_by_cluster = Counter(
            document.cluster
            for document in self._retained_documents
            if topics_by_id[document.id] == new_topic
        )
        topic_size = counts_by_cluster.total()
        introduction = (
            f"The stream had {topic_size} messages about {new_topic}, which the bootstrap never saw."
        )
        new_clusters = [
            cluster
            for cluster in self._clusters
            if cluster.id not in self._bootstrap_cluster_ids
            and cluster.state == "active"
            and counts_by_cluster[cluster.id]
        ]
        if not new_clusters:
            return f"{introduction}\nNo new cluster formed around them."
        best_cluster = max(new_clusters, key=lambda cluster: counts_by_cluster[cluster.id])
        member_count = counts_by_cluster[best_cluster.id]
        other_count = best_cluster.size - member_count
        return (
            f'{introduction}\nThe new cluster "{best_cluster.label}" '
            f"holds {member_count} of them, and {other_count} others."
        )

    def _print_heading(self, title: str) -> None:
        self._console.print(f"\n{title}", style="bold")

    def _print_clusters(self) -> None:
        documents_by_score = sorted(self._retained_documents, key=lambda document: document.score or 0)
        examples = {document.cluster: document.text for document in documents_by_score}
        table = Table(
            Column("Cluster", no_wrap=True, max_width=34),
            Column("Size", justify="right"),
            Column("Example", no_wrap=True, ratio=1),
            box=None,
            expand=True,
        )
        for cluster in self._clusters:
            if cluster.state == "active":
                is_new = cluster.id not in self._bootstrap_cluster_ids
                label = (
                    Text(f"NEW {cluster.label}", NEW_CLUSTER_STYLE) if is_new else Text(cluster.label, "cyan")
                )
                table.add_row(label, str(cluster.size), Text(examples.get(cluster.id) or ""))
        self._console.print(table)

    def _print_assignment(self, number: int, document: Document, assignment: Assignment) -> None:
        if assignment.outcome == "spawned":
            outcome = Text("opens a provisional cluster", "yellow")
        elif assignment.state == "provisional":
            outcome = Text("joins a provisional cluster", "yellow")
        else:
            outcome = Text(f"joins {assignment.label}", "cyan")
        line = Table.grid(
            Column(width=4),
            Column(ratio=3, no_wrap=True),
            Column(ratio=2, no_wrap=True),
            padding=(0, 1),
            expand=True,
        )
        line.add_row(Text(f"{number:4}", "dim"), Text(document.text or ""), outcome)
        self._console.print(line)
        if self._console.is_terminal:
            time.sleep(LINE_DELAY_SECONDS)


def _read_documents(path: Path) -> list[Document]:
    def raise_bad_row(row: BadRow) -> None:
        raise ShoalError(f"The bundled sample is damaged ({row}); install Shoal again.")

    batches = read_batches([path], ReadingSettings(keep_field=("topic",)), raise_bad_row)
    return list(itertools.chain.from_iterable(batches))
