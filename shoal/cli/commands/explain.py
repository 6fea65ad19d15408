"""`shoal explain`: shows how a text is scored against the clusters."""

import sys
from typing import TYPE_CHECKING

import click

from shoal.cli.display import echo_json, echo_table, sanitize_line
from shoal.cli.options import with_settings
from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings

if TYPE_CHECKING:
    from shoal.query.explain import Explanation


@click.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_settings(store=StoreSettings, stream=StreamSettings)
def explain(words: tuple[str, ...], as_json: bool, store: StoreSettings, stream: StreamSettings) -> None:
    """Show how TEXT would be assigned and why, without storing it. TEXT may be - for standard input.

    Lists the selected word senses, the added hypernyms, and the terms that contribute to the best scores.
    """
    from shoal.documents.field_mapping import sanitize_text
    from shoal.pipeline.state.replica import open_replica
    from shoal.query.explain import explain_text

    text = sys.stdin.buffer.read().decode(errors="replace") if words == ("-",) else " ".join(words)
    with open_replica(store) as replica:
        explanation = explain_text(replica.model, sanitize_text(text), stream)
    (echo_json if as_json else _echo_explanation)(explanation)


def _echo_explanation(explanation: Explanation) -> None:
    if explanation.outcome == "empty":
        click.echo("The text has no usable word, so it would get no cluster.")
        return
    echo_table(
        ("word", "sense", "hypernyms"),
        ((word.word, word.sense or "-", " > ".join(word.hypernyms)) for word in explanation.words),
    )
    for candidate in explanation.clusters:
        shares = [
            f"{sanitize_line(term.term)} {term.share:.0%}" for term in candidate.terms if term.share >= 0.01
        ]
        shares += [f"embedding {candidate.embedding_share:.0%}"] * (candidate.embedding_share > 0)
        click.echo(f"\n{candidate.score:.3f}  {candidate.cluster}  {sanitize_line(candidate.label)}")
        click.echo(f"       {', '.join(shares)}")
    cluster_id = explanation.cluster
    click.echo(
        f"\nIt would join {cluster_id}."
        if cluster_id
        else "\nIt fits none well, and would open a new cluster."
    )
