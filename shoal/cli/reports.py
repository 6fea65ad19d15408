"""Prints the output of `shoal bootstrap` and `shoal generations`."""

from collections.abc import Sequence
from datetime import UTC, datetime

import click
import msgspec

from shoal.bootstrap.report import BootstrapReport, BootstrapSummary, ClusterOutcome
from shoal.cli.display import echo_json, echo_table, format_count
from shoal.clusters.model.cluster import Cluster, Event
from shoal.store.head import Generation

MAX_TABLE_ROWS = 100


def print_report(report: BootstrapReport) -> None:
    """Print the clusters of `report`, their changes since the previous generation, and a summary."""
    summary = report.summary
    has_carry_over = bool(summary.kept or summary.merged or summary.retired)
    topics = [(cluster, outcome) for cluster, outcome in report.clusters if cluster.state != "provisional"]
    if has_carry_over:
        _print_changes(topics, report.events)
    else:
        rows = [(cluster.id, cluster.size, cluster.label) for cluster, _ in topics]
        _print_truncated_table(("ID", "SIZE", "LABEL"), rows)
    prefix = f"Published generation {report.generation}" if report.generation else "Would publish"
    clusters = format_count(summary.cluster_count, "cluster")
    documents = format_count(summary.documents, "document")
    click.echo(f"\n{prefix}: {clusters} from {documents}.")
    if has_carry_over:
        click.echo(f"Clusters: {summary.change_description}. Documents moved: {summary.moved:,}.")
    if sizes := [cluster.size for cluster, _ in report.clusters if cluster.state == "provisional"]:
        click.echo(
            f"Too few of their kind for a topic yet: {format_count(sum(sizes), 'document')}, in "
            f"{format_count(len(sizes), 'provisional cluster')}. `shoal clusters --all` lists them."
        )
    if report.level_counts:
        counts = report.level_counts.items()
        others = ", ".join(
            f"{name} {count:,}" for name, count in counts if name != summary.recipe.clustering.granularity
        )
        click.echo(f"Clusters at another --granularity, roughly: {others}.")
    if report.rejection_reason:
        click.echo(f"It would need --force: {report.rejection_reason}.")


def print_generations(generations: Sequence[Generation], as_json: bool) -> None:
    """Print `generations`, whose last item is the live one, as a table or, if `as_json`, as JSON lines."""
    rows = []
    for generation in generations:
        summary = BootstrapSummary.from_bytes(generation.summary)
        is_live = generation is generations[-1]
        created = datetime.fromtimestamp(int(generation.created), UTC)
        if as_json:
            record = {"generation": generation.number, "live": is_live, "created": created}
            record |= {"clusters": summary.cluster_count, **msgspec.structs.asdict(summary)}
            echo_json(record | {"recipe": summary.recipe.to_dict()})
        else:
            leading_cells = generation.number, "live" if is_live else "kept", f"{created:%Y-%m-%d %H:%M}"
            rows.append(
                (
                    *leading_cells,
                    summary.source,
                    summary.documents,
                    summary.cluster_count,
                    summary.change_description,
                )
            )
    if rows:
        echo_table(("GENERATION", "STATE", "CREATED (UTC)", "FROM", "DOCUMENTS", "CLUSTERS", "CHANGES"), rows)


def _print_changes(clusters: Sequence[tuple[Cluster, ClusterOutcome]], events: Sequence[Event]) -> None:
    rows = [
        (
            cluster.id,
            cluster.size,
            f"split from {cluster.origin}" if change == "split" else change,
            cluster.label,
        )
        for cluster, change in clusters
    ]
    _print_truncated_table(("ID", "SIZE", "CHANGE", "LABEL"), rows)
    if merges := [(event.cluster, event.successor, event.label) for event in events if event.successor]:
        click.echo()
        _print_truncated_table(("MERGED", "INTO", "LABEL"), merges)


def _print_truncated_table(header: Sequence[str], rows: Sequence[Sequence[str | int]]) -> None:
    echo_table(header, rows[:MAX_TABLE_ROWS])
    if len(rows) > MAX_TABLE_ROWS:
        click.echo(f"and {len(rows) - MAX_TABLE_ROWS:,} more")
