"""Prints benchmark results as Markdown tables, one row at a time, and parses them."""

from collections.abc import Sequence
from pathlib import Path

import click


def print_header(first_title: str, *other_titles: str) -> None:
    """Start a table whose columns are titled `first_title` and `other_titles`."""
    click.echo()
    print_row(first_title, other_titles)
    print_row("---", ["---"] * len(other_titles))


def print_row(row_title: str, cells: Sequence[str]) -> None:
    """Print a table row that consists of `row_title` and `cells`."""
    click.echo(f"| {' | '.join([row_title, *cells])} |")


def read_table(path: Path) -> dict[str, dict[str, str]]:
    """Return the cells of the first table in the file at `path`, by row title and column title."""
    for block in path.read_text(encoding="utf-8").split("\n\n"):
        rows = [line.strip("| ").split(" | ") for line in block.splitlines() if line.startswith("| ")]
        if len(rows) > 2:
            return {row_title: dict(zip(rows[0][1:], cells, strict=True)) for row_title, *cells in rows[2:]}
    raise click.UsageError(f"{path} contains no Markdown table.")
