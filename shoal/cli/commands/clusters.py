"""`shoal clusters`: the live clusters as a table, as JSON lines or as a tree."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from shoal.cli.display import echo_table, sanitize_line
from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings

if TYPE_CHECKING:
    from shoal.clusters.model.cluster import Cluster
    from shoal.query.hierarchy import Branch


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines, provisional clusters included.")
@click.option("--tree", is_flag=True, help="Group similar clusters into a hierarchy.")
@click.option("--all", "show_all", is_flag=True, help="Also show provisional clusters.")
@with_settings(storage=StoreSettings)
def clusters(as_json: bool, tree: bool, show_all: bool, storage: StoreSettings) -> None:
    """List the live clusters, largest first."""
    import msgspec

    from shoal.pipeline.state.replica import open_replica

    with open_replica(storage) as replica:
        model = replica.model
        absorbed_ids = replica.get_absorbed_ids() if as_json and not tree else {}
    sorted_clusters = sorted(model.clusters.values(), key=lambda cluster: -cluster.size)
    listed_clusters = [
        cluster for cluster in sorted_clusters if as_json or show_all or cluster.state != "provisional"
    ]
    if tree:
        from shoal.query.hierarchy import build_tree

        root = build_tree(model, listed_clusters)
        click.echo(msgspec.json.encode(root) if as_json else "\n".join(_render_tree(root)))
    elif as_json:
        records = [_build_record(cluster, absorbed_ids.get(cluster.id, [])) for cluster in listed_clusters]
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(records))
    else:
        echo_clusters(listed_clusters)
    if hidden_count := len(sorted_clusters) - len(listed_clusters):
        click.echo(f"Not shown: {hidden_count:,} provisional. --all lists them.", err=True)


def echo_clusters(clusters: list[Cluster]) -> None:
    """Print the id, size, state and label of `clusters` as a table."""
    rows = [
        (cluster.id, cluster.size, cluster.state + ", pinned" * cluster.pinned, cluster.label)
        for cluster in clusters
    ]
    echo_table(("ID", "SIZE", "STATE", "LABEL"), rows)


def _build_record(cluster: Cluster, absorbed_ids: list[str]) -> dict[str, object]:
    fields = ("id", "label", "size", "state", "pinned", "named", "origin")
    return {field: getattr(cluster, field) for field in fields} | {"absorbed": absorbed_ids}


def _render_tree(branch: Branch, indent: str = "") -> Iterator[str]:
    """Yield one line for `branch` and one for each descendant, indented by depth."""
    yield f"{indent}{sanitize_line(branch.label)} ({branch.size:,}) {branch.cluster or ''}".rstrip()
    for child in branch.children:
        yield from _render_tree(child, indent + "  ")
