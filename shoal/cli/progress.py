"""Displays progress on standard error: a progress bar on a terminal, and plain lines otherwise."""

import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, override

from shoal.progress import Progress

if TYPE_CHECKING:
    import rich.progress

LINE_INTERVAL_SECONDS = 10


class LineProgress(Progress):
    """Prints a line when a stage starts, and then its count at most once per `LINE_INTERVAL_SECONDS`."""

    @override
    def start_stage(self, stage: str, total: int | None = None) -> None:
        self._stage = stage
        self._total = total
        self._completed_count = 0
        self._write_line(stage)

    @override
    def advance(self, count: int) -> None:
        self._completed_count += count
        if time.monotonic() - self._last_write_time >= LINE_INTERVAL_SECONDS:
            self._write_line(f"{self._stage}: {_format_progress(self._completed_count, self._total)}")

    def _write_line(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)
        self._last_write_time = time.monotonic()


class BarProgress(Progress):
    """Shows the current stage as the only task of the Rich progress `display`."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display

    @override
    def start_stage(self, stage: str, total: int | None = None) -> None:
        for task in self._display.task_ids:
            self._display.remove_task(task)
        self._task = self._display.add_task(stage, total=total, count="")
        self._total = total
        self._completed_count = 0

    @override
    def advance(self, count: int) -> None:
        self._completed_count += count
        self._display.update(
            self._task,
            completed=self._completed_count,
            count=_format_progress(self._completed_count, self._total),
        )


def _format_progress(completed_count: int, total: int | None) -> str:
    return f"{completed_count:,}" if total is None else f"{completed_count:,} of {total:,}"


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress reporter for standard error. A progress bar is erased when the block exits."""
    if not sys.stderr.isatty():
        yield LineProgress()
        return

    import rich.console
    import rich.progress

    with rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TextColumn("{task.fields[count]}"),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as display:
        yield BarProgress(display)
