"""Formats results for standard output, as text or JSON."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import click
import msgspec


def sanitize_line(text: str, max_width: int = 200) -> str:
    """Return `text` as one line of at most `max_width` characters, with no terminal control characters."""
    line = " ".join("".join(char if char.isprintable() else " " for char in text[: 20 * max_width]).split())
    return line if len(line) <= max_width else line[: max_width - 3] + "..."


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1: "1,200 documents"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def describe_eviction(evicted_count: int, oldest_arrival: datetime | None) -> str:
    """Return a description of `evicted_count` evicted documents.

    `oldest_arrival` is the UTC arrival time of the oldest retained document, or None if there is none.
    """
    remainder = (
        f"the rest arrived since {oldest_arrival:%Y-%m-%d %H:%M:%S} UTC" if oldest_arrival else "none is left"
    )
    return f"{format_count(evicted_count, 'document')}; {remainder}"


def echo_json(value: object) -> None:
    """Print `value` as one line of JSON."""
    click.echo(msgspec.json.encode(value))


def echo_table(header: Sequence[str], rows: Iterable[Sequence[str | int | float]]) -> None:
    """Print `header` in upper case and then `rows`, in aligned columns. Numbers are right-aligned."""
    rows = list(rows)
    lines = [list(map(str.upper, header)), *(list(map(_format_cell, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligners = [str.ljust if isinstance(cell, str) else str.rjust for cell in (rows or [header])[0]]
    for line in lines:
        cells = (align(cell, width) for align, cell, width in zip(aligners, line, widths, strict=True))
        click.echo("  ".join(cells).rstrip())


def _format_cell(cell: str | int | float) -> str:
    if isinstance(cell, str):
        return sanitize_line(cell)
    return f"{cell:,}" if isinstance(cell, int) else f"{cell:.3f}"
