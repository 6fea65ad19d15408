"""`shoal export`: the retained documents with their current clusters."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from shoal.cli.display import describe_eviction
from shoal.cli.options import with_settings
from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings

if TYPE_CHECKING:
    from shoal.pipeline.state.replica import Replica

COLUMNS = ("id", "cluster", "label", "score", "timestamp", "text")


@click.command()
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "csv"], case_sensitive=False),
    default="jsonl",
    show_default=True,
    help="JSON lines, or CSV that is safe to open in a spreadsheet.",
)
@click.option("--text/--no-text", "with_texts", default=True, help="Whether to include each document's text.")
@click.option(
    "--cluster", metavar="ID", help="Export only this cluster. A merged id resolves to its successor."
)
@with_settings(storage=StoreSettings)
def export(output_format: str, with_texts: bool, cluster: str | None, storage: StoreSettings) -> None:
    """Print the retained documents with their current clusters, oldest first."""
    import msgspec

    from shoal.documents.csv_writer import write_csv
    from shoal.pipeline.state.replica import open_replica
    from shoal.pipeline.state.retained_documents import get_oldest_arrival

    columns = COLUMNS if with_texts else COLUMNS[:-1]
    with open_replica(storage) as replica:
        batches = _read_row_batches(replica, with_texts, cluster)
        if output_format == "csv":
            write_csv(sys.stdout.buffer, columns, (row for rows in batches for row in rows))
        else:
            row_type = msgspec.defstruct("Line", columns, gc=False)
            encoder = msgspec.json.Encoder()
            for rows in batches:
                sys.stdout.buffer.write(encoder.encode_lines([row_type(*row) for row in rows]))
        if replica.totals.evicted:
            sys.stdout.buffer.flush()  # so that a terminal shows the notice last
            eviction = describe_eviction(replica.totals.evicted, get_oldest_arrival(replica))
            click.echo(f"Not exported, because a retention limit evicted them: {eviction}.", err=True)


def _read_row_batches(
    replica: Replica, with_texts: bool, cluster_id: str | None
) -> Iterator[list[tuple[object, ...]]]:
    """Yield batches of rows in the order of `COLUMNS`, for all clusters if `cluster_id` is None."""
    from shoal.pipeline.state.staged_documents import scan_documents_with_staged

    if cluster_id is not None and replica.resolve_id(cluster_id) is None:
        raise ShoalError(f"The cluster {cluster_id!r} was retired with no successor.")
    column_count = len(COLUMNS) - (not with_texts)
    for documents in scan_documents_with_staged(replica, with_texts):
        if cluster_id is not None:
            resolved_id = replica.resolve_id(cluster_id)
            documents = [
                document for document in documents if resolved_id and document.cluster == resolved_id
            ]
        live_clusters = replica.model.clusters
        labels = {id: live_clusters[id].label for id in {document.cluster for document in documents} if id}
        yield [
            (
                document.id,
                document.cluster,
                labels.get(document.cluster or ""),
                document.score,
                document.timestamp,
                document.text,
            )[:column_count]
            for document in documents
        ]
