"""Reports the input rows that a command could not read."""

from collections import Counter
from types import TracebackType
from typing import Self

import click

from shoal.cli.display import format_count
from shoal.documents.errors import BadRow

BAD_ROWS_EXIT_STATUS = 3  # 1 is a failure and 2 is a usage error
MAX_PRINTED_PER_CAUSE = 10


class BadRowReporter:
    """The `on_bad_row` callback of a reader, which counts skipped rows and prints them to standard error.

    If any row was skipped, leaving the `with` block prints a summary and exits with `BAD_ROWS_EXIT_STATUS`,
    unless an exception is already propagating.
    """

    def __init__(self) -> None:
        self._counts_by_cause: Counter[str] = Counter()

    @property
    def count(self) -> int:
        """The number of rows skipped so far."""
        return self._counts_by_cause.total()

    def __call__(self, row: BadRow) -> None:
        self._counts_by_cause[row.cause] += 1
        if self._counts_by_cause[row.cause] <= MAX_PRINTED_PER_CAUSE:
            click.echo(f"Skipped {row}", err=True)
        elif self._counts_by_cause[row.cause] == MAX_PRINTED_PER_CAUSE + 1:
            click.echo(f"Further rows with this error ({row.cause}) are counted, not shown.", err=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        error_type: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if not self.count:
            return
        summary = ", ".join(f"{count:,} {cause}" for cause, count in self._counts_by_cause.most_common())
        click.echo(f"Skipped {format_count(self.count, 'bad row')}: {summary}.", err=True)
        if error is None:
            raise click.exceptions.Exit(BAD_ROWS_EXIT_STATUS)
