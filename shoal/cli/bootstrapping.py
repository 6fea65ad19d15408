"""Runs `shoal bootstrap`: selects the source of documents, and runs the job once or on a schedule."""

import contextlib
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import click

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.bootstrap.schedule import run_periodically
from shoal.cli.bad_rows import BadRowReporter
from shoal.cli.progress import show_progress
from shoal.cli.reports import print_report
from shoal.documents.errors import BadRecord
from shoal.documents.files import read_batches
from shoal.documents.records import Document, Source
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.bootstrap import BootstrapSettings, SourceSettings
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import DEFAULT_STORE, RetentionSettings, StoreSettings
from shoal.store.base import Store
from shoal.store.factory import open_store


@dataclass
class BootstrapRunner:
    """The input `paths` and the settings of one `shoal bootstrap` command."""

    paths: tuple[str, ...]
    config: GenerationConfig
    source: SourceSettings
    job: BootstrapSettings
    store: StoreSettings
    retention: RetentionSettings
    reading: ReadingSettings
    kafka: KafkaSettings

    def run_command(self) -> None:
        """Validate the options, then run the bootstrap once or, with --every, until interrupted."""
        self._validate_options()
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM releases the lease
        if self.source.every:
            with contextlib.suppress(KeyboardInterrupt):
                run_periodically(self._run_scheduled, self.source.every)
        else:
            self._run_once()

    def _validate_options(self) -> None:
        source = self.source
        source_count = bool(self.paths) + source.from_store + source.from_topic
        if source_count > 1 or not (source_count or source.every):
            raise click.UsageError("Give one source of documents: files, --from-store or --from-topic.")
        if source.window and not source.from_topic:
            raise click.UsageError("--window selects a time range of the Kafka topic: add --from-topic.")
        if source.every and "-" in self.paths:
            raise click.UsageError("--every cannot read standard input twice: pass a file.")
        if source.every and self.job.fresh:
            raise click.UsageError(
                "--fresh with --every would retire all ids at each restart: run --fresh separately."
            )

    def _run_once(self) -> None:
        with BadRowReporter() as bad_rows, self._open_store() as store:
            pipeline = Pipeline(store, retention=self.retention)
            with show_progress() as progress:
                if self.source.from_topic:
                    report = run_bootstrap(
                        pipeline, self._read_topic(), self.config, self.job, progress, from_topic=True
                    )
                else:
                    documents = chain.from_iterable(read_batches(self.paths, self.reading, bad_rows))
                    report = run_bootstrap(
                        pipeline, documents if self.paths else None, self.config, self.job, progress
                    )
            print_report(report)

    def _open_store(self) -> Store:
        location = self.store.store or DEFAULT_STORE
        is_missing = "://" not in location and not Path(location).expanduser().exists()
        if self.job.dry_run and is_missing and not self.source.from_store:
            return open_store(StoreSettings(":memory:"))  # a dry run must not create the store
        return open_store(self.store, read_only=self.job.dry_run)

    def _run_scheduled(self) -> None:
        with contextlib.suppress(click.exceptions.Exit):  # bad rows are reported, and the schedule continues
            self._run_once()
        # Later runs inherit the stored config, except for the cluster count: the stream may add clusters.
        self.config = GenerationConfig()

    def _read_topic(self) -> Iterator[Document]:
        from shoal.kafka.range_reader import read_documents

        skipped_count = 0

        def report_bad_record(source: Source, error: BadRecord) -> None:
            nonlocal skipped_count
            if not skipped_count:
                click.echo(
                    f"Skipped offset {source.offset} of partition {source.partition}: {error}", err=True
                )
            skipped_count += 1

        for batch in read_documents(self.kafka, self.reading, self.source.window, report_bad_record):
            yield from batch
        if skipped_count > 1:
            click.echo(f"Skipped {skipped_count:,} bad records in total.", err=True)
