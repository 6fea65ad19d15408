"""Runs and times the `shoal` command on a temporary store."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import click
from threadpoolctl import threadpool_limits

SHOAL_EXECUTABLE = Path(sys.executable).with_name("shoal")


class CommandResult(NamedTuple):
    """The measurements of one finished command, and the path of its standard output."""

    seconds: float
    peak_gigabytes: float  # peak resident memory
    output_path: Path

    def read_records(self) -> list[dict[str, Any]]:
        """Return the standard output parsed as JSON Lines."""
        return list(map(json.loads, self.output_path.read_bytes().splitlines()))


class ScratchStore:
    """A context manager that owns a temporary directory with a SQLite store and input files."""

    def __enter__(self) -> Self:
        self._temporary_directory = tempfile.TemporaryDirectory()
        self.directory = Path(self._temporary_directory.name)
        self.store_path = self.directory / "shoal.db"
        self._next_document_id = 0
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._temporary_directory.cleanup()

    @contextlib.contextmanager
    def copy(self) -> Iterator[ScratchStore]:
        """Yield a temporary copy of the store, whose document ids continue this one's."""
        with ScratchStore() as clone:
            shutil.copy(self.store_path, clone.store_path)
            clone._next_document_id = self._next_document_id
            yield clone

    @property
    def megabytes(self) -> float:
        """The size of the store on disk, including its journal."""
        return sum(path.stat().st_size for path in self.directory.glob(f"{self.store_path.name}*")) / 1e6

    def write_documents(self, texts: Iterable[str], **fields: Sequence[object]) -> Path:
        """Write `texts` to a new JSON Lines file and return its path.

        Ids are consecutive across files. `fields` maps additional field names to one value per text.
        """
        path = self.directory / f"from-{self._next_document_id}.jsonl"
        with path.open("w", encoding="utf-8") as file:
            for row, text in enumerate(texts):
                field_values = {name: values[row] for name, values in fields.items()}
                file.write(
                    json.dumps({"id": str(self._next_document_id), "text": text, **field_values}) + "\n"
                )
                self._next_document_id += 1
        return path

    @contextlib.contextmanager
    def start_command(self, *arguments: object, **popen_options: Any) -> Iterator[subprocess.Popen[bytes]]:
        """Start `shoal` with `arguments` and `popen_options`, yield the process, and terminate it on exit.

        SHOAL_* environment variables are ignored, so the command uses the default settings.
        """
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SHOAL_")}
        environment["SHOAL_STORE"] = str(self.store_path)
        with subprocess.Popen(
            [SHOAL_EXECUTABLE, *map(str, arguments)], env=environment, **popen_options
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def run_command(self, *arguments: object) -> CommandResult:
        """Run `shoal` with `arguments` and return its measurements. The next run overwrites its output."""
        output_path, log_path = self.directory / "output", self.directory / "log"
        with output_path.open("wb") as stdout, log_path.open("wb") as stderr:
            start_time = time.perf_counter()
            with self.start_command(*arguments, stdout=stdout, stderr=stderr) as process:
                _, process.returncode, usage = os.wait4(process.pid, 0)
            elapsed_seconds = time.perf_counter() - start_time
        if process.returncode:
            raise click.ClickException(f"shoal {arguments[0]} failed:\n{log_path.read_text()[-2000:]}")
        return CommandResult(
            elapsed_seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, output_path
        )

    def list_clusters(self) -> list[dict[str, Any]]:
        """Return the live clusters, largest first."""
        return self.run_command("clusters", "--json").read_records()

    def time_assign(self, path: Path, run_count: int) -> float:
        """Return the median seconds to assign the file at `path`, over `run_count` copies of the store."""

        def time_one_run() -> float:
            with self.copy() as clone:
                return clone.run_command("assign", path).seconds

        return statistics.median(time_one_run() for _ in range(run_count))

    def time_start_up(self, text: str, run_count: int) -> float:
        """Return the median seconds of `run_count` runs that assign the single document `text`.

        An untimed first run fills the JIT cache.
        """
        path = self.write_documents([text])
        self.time_assign(path, 1)
        return self.time_assign(path, run_count)

    def measure_throughput(self, path: Path, text: str) -> float:
        """Return the documents per second of assigning the file at `path` to a copy of the store.

        The start-up time, measured by assigning only `text`, is subtracted.
        """
        with path.open("rb") as lines:
            document_count = sum(1 for _ in lines)
        start_up_seconds = self.time_start_up(text, 1)
        total_seconds = self.time_assign(path, 1)
        if total_seconds <= start_up_seconds:
            raise click.ClickException(
                f"Assigning {document_count:,} documents took {total_seconds:.2f} s, which does not "
                f"exceed the start-up time of {start_up_seconds:.2f} s. Increase --documents."
            )
        return document_count / (total_seconds - start_up_seconds)

    def resolve_assignments(self, assign_run: CommandResult) -> list[str]:
        """Return the cluster id of every document of `assign_run`, resolved through later merges.

        An unassigned document gets its own id, so that it counts as a singleton cluster.
        """
        cluster_ids = [record["cluster"] or record["id"] for record in assign_run.read_records()]
        successors = {
            absorbed_id: cluster["id"]
            for cluster in self.list_clusters()
            for absorbed_id in cluster["absorbed"]
        }
        return [successors.get(cluster_id, cluster_id) for cluster_id in cluster_ids]


def time_call(function: Callable[..., object], *arguments: object) -> float:
    """Call `function` with `arguments` and return the elapsed seconds."""
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


@contextlib.contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Restrict this process and its children to one CPU core. Only Linux supports this."""
    if not hasattr(os, "sched_setaffinity"):
        click.echo("This platform cannot set CPU affinity, so the benchmark may use several cores.", err=True)
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, cores)
