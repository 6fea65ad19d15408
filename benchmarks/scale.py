"""Measures Shoal with many clusters, on a long stream, and on the large store that the stream produces.

python -m benchmarks.scale CORPORA_DIRECTORY [--only clusters] [--only stream] [--only commands]
"""

import contextlib
import random
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from subprocess import PIPE
from typing import IO

import click
import psutil

from benchmarks.commands import compare_stores
from benchmarks.corpora import (
    Corpus,
    corpora_directory_argument,
    generate_varied_texts,
    read_corpus,
    select_corpus_names,
)
from benchmarks.driver import ScratchStore, pin_to_one_core, time_call
from benchmarks.tables import print_header, print_row

BASELINE_TOPIC_COUNT = 100
WORDS_PER_TOPIC = 14
WORDS_PER_TEXT = 10
TEXTS_PER_TOPIC = 6  # bootstrap texts of the large model; the small model gets the same total
BOOTSTRAP_DOCUMENT_COUNT = 5000
SMALL_STREAM_LENGTH = 5000
UNTIMED_DOCUMENT_COUNT = 2000  # documents at both ends of the stream, excluding start-up and exit
DEFAULT_BACKUP_PATH = Path(__file__).parent.parent / ".cache" / "stream.backup"


def generate_synthetic_texts(vocabulary: list[str], topic_count: int) -> Iterator[str]:
    """Yield texts of `topic_count` synthetic topics in an endless round-robin.

    A topic is a random set of words from `vocabulary`, and a text is a random subset of its topic.
    """
    rng = random.Random(0)
    for words in cycle([rng.sample(vocabulary, WORDS_PER_TOPIC) for _ in range(topic_count)]):
        yield " ".join(rng.sample(words, WORDS_PER_TEXT))


def time_many_clusters(
    vocabulary: list[str], large_topic_count: int, document_count: int, run_count: int
) -> None:
    """Print the throughput of a model with many clusters relative to one with `BASELINE_TOPIC_COUNT`.

    The runs alternate, so that background load affects both models equally.

    Args:
        vocabulary: The words of the synthetic topics.
        large_topic_count: The number of topics of the large model.
        document_count: Documents per timed run.
        run_count: Runs per model, of which the median is reported.
    """
    with ScratchStore() as small_store, ScratchStore() as large_store:
        stores = {BASELINE_TOPIC_COUNT: small_store, large_topic_count: large_store}
        streams = {}
        for topic_count, scratch in stores.items():
            texts = generate_synthetic_texts(vocabulary, topic_count)
            scratch.run_command(
                "bootstrap",
                scratch.write_documents(islice(texts, TEXTS_PER_TOPIC * large_topic_count)),
                "--clusters",
                topic_count,
            )
            streams[topic_count] = scratch.write_documents(islice(texts, document_count)), next(texts)
        with pin_to_one_core():
            rates_by_run = [
                [scratch.measure_throughput(*streams[topic_count]) for topic_count, scratch in stores.items()]
                for _ in range(run_count)
            ]
        print_header("Topics", "Live before", "Live after", "Documents/s", "Share of the first")
        for column, (topic_count, scratch) in enumerate(stores.items()):
            initial_cluster_count = len(scratch.list_clusters())
            scratch.run_command("assign", streams[topic_count][0])
            values = (
                initial_cluster_count,
                len(scratch.list_clusters()),
                median(rates[column] for rates in rates_by_run),
            )
            relative_rate = median(rates[column] / rates[0] for rates in rates_by_run)
            print_row(f"{topic_count:,}", [*(f"{value:,.0f}" for value in values), f"{relative_rate:.2f}"])


def prepare_stream(scratch: ScratchStore, corpus: Corpus, document_count: int) -> Path:
    """Bootstrap `scratch` from a sample of `corpus`, and return a file of `document_count` varied texts."""
    initial = corpus.sample_rows(BOOTSTRAP_DOCUMENT_COUNT)
    scratch.run_command(
        "bootstrap", scratch.write_documents(initial.texts), "--clusters", initial.class_count
    )
    return scratch.write_documents(islice(generate_varied_texts(corpus.texts), document_count))


def copy_to_pipe(path: Path, pipe: IO[bytes]) -> None:
    """Copy the file at `path` to `pipe`, and close the pipe."""
    with contextlib.suppress(BrokenPipeError), pipe, path.open("rb") as file:
        shutil.copyfileobj(file, pipe)


def skip_lines(pipe: IO[bytes], line_count: int) -> None:
    """Read and discard `line_count` lines from `pipe`."""
    if sum(1 for _ in islice(pipe, line_count)) < line_count:
        raise click.ClickException("shoal assign exited before it had processed all of its input.")


def monitor_stream(corpus: Corpus, document_count: int, report_count: int, backup_path: Path) -> None:
    """Print the throughput, memory and store size of one `shoal assign` process at regular intervals.

    Between intervals its output is not read, so it blocks and does no untimed work beyond the pipe's buffer.

    Args:
        corpus: The source of the texts.
        document_count: The length of the timed stream.
        report_count: The number of intervals.
        backup_path: Receives a backup of the final store.
    """
    print_header("Documents", "Documents/s", "Resident MB", "Live clusters", "Store MB")
    interval = document_count // report_count
    with ScratchStore() as scratch, ThreadPoolExecutor() as pool:
        path = prepare_stream(scratch, corpus, document_count + 2 * UNTIMED_DOCUMENT_COUNT)
        with scratch.start_command("assign", "-", stdin=PIPE, stdout=PIPE) as process:
            assert process.stdin and process.stdout
            pool.submit(copy_to_pipe, path, process.stdin)
            skip_lines(process.stdout, UNTIMED_DOCUMENT_COUNT)
            for processed_count in range(interval, document_count + 1, interval):
                rate = interval / time_call(skip_lines, process.stdout, interval)
                resident_megabytes = psutil.Process(process.pid).memory_info().rss / 1e6
                values = (rate, resident_megabytes, len(scratch.list_clusters()), scratch.megabytes)
                print_row(f"{processed_count:,}", [f"{value:,.0f}" for value in values])
            skip_lines(process.stdout, UNTIMED_DOCUMENT_COUNT)
            process.wait()
        backup_path.parent.mkdir(parents=True, exist_ok=True)
        scratch.run_command("backup", backup_path, "--replace")


def time_commands(corpus: Corpus, backup_path: Path, query_count: int) -> None:
    """Print command and request timings on a small store and on the one restored from `backup_path`.

    `corpus` provides the small store's documents and `query_count` query texts.
    """
    if not backup_path.exists():
        raise click.UsageError(f"{backup_path} does not exist. Run --only stream first.")
    with ScratchStore() as small_store, ScratchStore() as large_store:
        small_store.run_command("assign", prepare_stream(small_store, corpus, SMALL_STREAM_LENGTH))
        large_store.run_command("restore", backup_path)
        compare_stores([small_store, large_store], corpus.sample_rows(query_count).texts)


PARTS = ("clusters", "stream", "commands")


@click.command(help=__doc__)
@corpora_directory_argument
@click.option("--only", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option(
    "--corpus", "name", help="A corpus of short texts: the source of the vocabulary and the stream."
)
@click.option("--topics", "topic_count", default=10_000, help="clusters: topic count to compare with 100.")
@click.option("--documents", "document_count", default=200_000, help="clusters: documents in each timed run.")
@click.option("--runs", "run_count", default=5, help="clusters: runs; the median is reported.")
@click.option("--streamed", "stream_length", default=5_000_000, help="stream: number of documents.")
@click.option("--reports", "report_count", default=10, help="stream: number of reported intervals.")
@click.option(
    "--backup",
    "backup_path",
    default=DEFAULT_BACKUP_PATH,
    type=Path,
    help="The store backup that the stream part writes and the commands part reads.",
)
@click.option("--queries", "query_count", default=30, help="commands: texts to search, explain and classify.")
def main(
    corpora_directory: Path,
    parts: list[str],
    name: str | None,
    topic_count: int,
    document_count: int,
    run_count: int,
    stream_length: int,
    report_count: int,
    backup_path: Path,
    query_count: int,
) -> None:
    corpus = read_corpus(corpora_directory, name or select_corpus_names(corpora_directory, "tweets")[0])
    if "clusters" in parts:
        time_many_clusters(corpus.build_vocabulary(), topic_count, document_count, run_count)
    if "stream" in parts:
        monitor_stream(corpus, stream_length, report_count, backup_path)
    if "commands" in parts:
        time_commands(corpus, backup_path, query_count)


if __name__ == "__main__":
    main()
