"""`shoal evaluate`: computes clustering quality metrics."""

import dataclasses
from typing import TYPE_CHECKING

import click

from shoal.cli.display import echo_json, echo_table
from shoal.cli.options import with_settings
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import StoreSettings

if TYPE_CHECKING:
    from shoal.query.evaluation import Evaluation

DEFAULT_LABEL_FIELD = "label"
MAX_TABLE_ROWS = 20


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option(
    "--label-field", help=f"Field or column that holds the true class. By default `{DEFAULT_LABEL_FIELD}`."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, with every class and cluster.")
@with_settings(store=StoreSettings, reading=ReadingSettings)
def evaluate(
    paths: tuple[str, ...],
    label_field: str | None,
    as_json: bool,
    store: StoreSettings,
    reading: ReadingSettings,
) -> None:
    """Evaluate the clusters on files or, with no PATH, on the retained documents. Nothing is stored.

    Reports cohesion, separation and cluster sizes. For labelled documents it also reports F-measure, purity,
    entropy, NMI, ARI and BCubed.
    """
    from shoal.cli.bad_rows import BadRowReporter
    from shoal.cli.progress import show_progress
    from shoal.documents.files import read_batches
    from shoal.pipeline.state.replica import open_replica
    from shoal.query.evaluation import evaluate_documents, evaluate_retained

    if label_field and not paths:
        raise ShoalError(
            "The store has no class labels: pass the PATH of a file that contains the --label-field."
        )
    with BadRowReporter() as bad_rows:
        with open_replica(store) as replica, show_progress() as progress:
            if paths:
                reading = dataclasses.replace(reading, keep_field=(label_field or DEFAULT_LABEL_FIELD,))
                batches = read_batches(paths, reading, bad_rows)
                evaluation = evaluate_documents(
                    replica, batches, label_field or DEFAULT_LABEL_FIELD, progress
                )
            else:
                evaluation = evaluate_retained(replica, progress)
        if label_field and not evaluation.labelled:
            raise ShoalError(f"No document has a value in {label_field!r}: check --label-field.")
        if paths and not evaluation.labelled:
            click.echo(
                f"No document has a `{DEFAULT_LABEL_FIELD}`; --label-field names another field.", err=True
            )
        (echo_json if as_json else _echo_evaluation)(evaluation)


def _echo_evaluation(evaluation: Evaluation) -> None:
    sizes, agreement = evaluation.sizes, evaluation.agreement
    click.echo(
        f"Documents: {evaluation.documents:,} measured, {evaluation.labelled:,} of them labelled; "
        f"{evaluation.empty:,} left out because they have no usable word"
    )
    click.echo(
        f"Clusters: {len(evaluation.clusters):,}, of sizes {sizes.smallest:,} to {sizes.largest:,}, "
        f"median {sizes.median:,.0f}\n"
    )
    metrics = {"cohesion": evaluation.cohesion, "separation": evaluation.separation}
    if agreement:
        metrics |= {
            "F-measure": agreement.f_measure,
            "purity": agreement.purity,
            "entropy (bits)": agreement.entropy,
            "NMI": agreement.nmi,
            "ARI": agreement.ari,
            "BCubed F1": agreement.bcubed_f1,
        }
    echo_table(("measure", "value"), metrics.items())
    click.echo()
    rows: list[tuple[str | int | float, ...]]
    if agreement:
        header = ("class", "size", "precision", "recall", "F", "best cluster", "label")
        labels = {cluster.id: cluster.label for cluster in evaluation.clusters}
        rows = [
            (
                entry.name,
                entry.size,
                entry.precision,
                entry.recall,
                entry.f_measure,
                entry.cluster,
                labels[entry.cluster],
            )
            for entry in evaluation.classes
        ]
        echo_table(header, rows[:MAX_TABLE_ROWS])
    else:
        rows = [
            (entry.id, entry.size, entry.cohesion, entry.separation, entry.label)
            for entry in evaluation.clusters
        ]
        echo_table(("cluster", "size", "cohesion", "separation", "label"), rows[:MAX_TABLE_ROWS])
    if len(rows) > MAX_TABLE_ROWS:
        click.echo(f"and {len(rows) - MAX_TABLE_ROWS:,} smaller ones, which --json lists")
