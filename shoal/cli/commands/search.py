"""`shoal search`: searches the clusters and the retained documents."""

import click

from shoal.cli.display import echo_json, sanitize_line
from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings

# Fewer documents are read too quickly for a progress display to be useful.
MIN_DOCUMENTS_FOR_PROGRESS = 50_000


@click.command()
@click.argument("words", metavar="QUERY", nargs=-1, required=True)
@click.option("--limit", default=10, show_default=True, help="Maximum number of documents to show.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line per cluster, with full texts.")
@with_settings(store=StoreSettings)
def search(words: tuple[str, ...], limit: int, as_json: bool, store: StoreSettings) -> None:
    """Find the clusters about QUERY, and their retained documents.

    Synonyms and narrower terms also match: "automobile" finds cars and limousines.
    """
    from shoal.cli.progress import show_progress
    from shoal.documents.field_mapping import sanitize_text
    from shoal.pipeline.state.replica import open_replica
    from shoal.query.search import Retriever

    with open_replica(store) as replica, show_progress() as progress:
        if is_large_store := replica.retained_count >= MIN_DOCUMENTS_FOR_PROGRESS:
            progress.start_stage("Reading the retained documents", replica.retained_count)
        clusters = Retriever(replica).search_documents(
            sanitize_text(" ".join(words)), limit, progress if is_large_store else None
        )
    if not clusters:
        click.echo("Nothing matches.", err=True)
    for cluster in clusters:
        if as_json:
            echo_json(cluster)
            continue
        click.echo(f"{cluster.id}  {sanitize_line(cluster.label)}  (size {cluster.size:,})")
        for document in cluster.documents:
            click.echo(
                f"  {document.score:5.2f}  {sanitize_line(document.id)}  {sanitize_line(document.text, 90)}"
            )
