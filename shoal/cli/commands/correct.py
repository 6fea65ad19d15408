"""`shoal correct`: one subcommand per user correction."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from shoal.cli.commands.clusters import echo_clusters
from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings

if TYPE_CHECKING:
    from shoal.clusters.model.cluster import Cluster
    from shoal.pipeline.corrections import Corrector


@click.group()
def correct() -> None:
    """Rename, pin, merge or split clusters, or move a document.

    Running workers apply a correction within seconds. Neither maintenance nor a later bootstrap undoes it.
    """


def register_correction(*argument_names: str) -> Callable[[Callable[..., list[Cluster]]], click.Command]:
    """Return a decorator that registers a function as a subcommand of `correct`.

    The function receives a Corrector and the positional arguments `argument_names`, and returns the affected
    clusters, which the subcommand prints.
    """

    def decorate(apply_correction: Callable[..., list[Cluster]]) -> click.Command:
        @with_settings(storage=StoreSettings)
        @functools.wraps(apply_correction)
        def run_command(storage: StoreSettings, **values: str) -> None:
            from shoal.pipeline.pipeline import Pipeline
            from shoal.store.factory import open_store

            with open_store(storage, create=False) as store:
                echo_clusters(apply_correction(Pipeline(store).create_corrector(), **values))

        return correct.command(params=[click.Argument([name]) for name in argument_names])(run_command)

    return decorate


@register_correction("cluster", "name")
def rename(corrector: Corrector, cluster: str, name: str) -> list[Cluster]:
    """Set the label of CLUSTER to NAME, which Shoal will not change."""
    return corrector.rename_cluster(cluster, name)


@register_correction("cluster")
def pin(corrector: Corrector, cluster: str) -> list[Cluster]:
    """Prevent CLUSTER from being merged, split, relabelled or archived."""
    return corrector.pin_cluster(cluster)


@register_correction("cluster")
def unpin(corrector: Corrector, cluster: str) -> list[Cluster]:
    """Allow automatic maintenance of CLUSTER again."""
    return corrector.unpin_cluster(cluster)


@register_correction("cluster", "into")
def merge(corrector: Corrector, cluster: str, into: str) -> list[Cluster]:
    """Merge CLUSTER into the cluster INTO, which keeps its id. A name or a pin of either carries over."""
    return corrector.merge_clusters(cluster, into)


@register_correction("cluster")
def split(corrector: Corrector, cluster: str) -> list[Cluster]:
    """Split CLUSTER in two. The larger part keeps the id."""
    return corrector.split_cluster(cluster)


@register_correction("cluster", "other")
def apart(corrector: Corrector, cluster: str, other: str) -> list[Cluster]:
    """Prevent CLUSTER and OTHER from being merged."""
    return corrector.forbid_merge(cluster, other)


@register_correction("document", "cluster")
def move(corrector: Corrector, document: str, cluster: str) -> list[Cluster]:
    """Move the retained DOCUMENT to CLUSTER."""
    return corrector.move_document(document, cluster)
