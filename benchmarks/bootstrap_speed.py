"""Times `shoal bootstrap`: on one corpus against scikit-learn, and on a very large corpus.

python -m benchmarks.bootstrap_speed CORPORA_DIRECTORY
"""

import fnmatch
import json
import statistics
import sys
from itertools import islice
from pathlib import Path

import click
import numpy as np
from sklearn.cluster import BisectingKMeans
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.corpora import (
    Corpus,
    corpora_directory_argument,
    find_corpus_paths,
    generate_varied_texts,
    read_corpus,
    select_corpus_names,
)
from benchmarks.driver import CommandResult, ScratchStore, time_call

# Performance targets for the large corpus.
MAX_SECONDS = 300
MAX_GIGABYTES = 4


@click.command(help=__doc__)
@corpora_directory_argument
@click.option("--corpus", "corpus_name", help="The corpus to compare with scikit-learn on; '' skips it.")
@click.option("--runs", "run_count", default=3, help="Runs of the comparison; the median is reported.")
@click.option(
    "--documents", "document_count", default=1_000_000, help="Size of the large corpus; 0 skips it."
)
@click.option(
    "--source-pattern", default="*", help="Glob of the corpora that the large corpus is built from."
)
def main(
    corpora_directory: Path, corpus_name: str | None, run_count: int, document_count: int, source_pattern: str
) -> None:
    corpus_name = select_corpus_names(corpora_directory, "ng20")[0] if corpus_name is None else corpus_name
    with ScratchStore() as scratch:
        tiny_corpus_path = scratch.write_documents(["fresh bread", "stale bread", "a yacht", "two yachts"])
        run_bootstrap(tiny_corpus_path, "--clusters", 2)  # fills the JIT cache
        targets_met = not document_count or time_large_corpus(
            scratch, corpora_directory, source_pattern, document_count
        )
        targets_met &= not corpus_name or compare_with_scikit_learn(
            scratch, read_corpus(corpora_directory, corpus_name), run_count, tiny_corpus_path
        )
    sys.exit(not targets_met)


def time_large_corpus(
    scratch: ScratchStore, corpora_directory: Path, source_pattern: str, document_count: int
) -> bool:
    """Print the time and memory of a large bootstrap, and return whether both meet their targets.

    Args:
        scratch: Receives the generated corpus file.
        corpora_directory: The directory of the source corpora.
        source_pattern: A glob that selects the source corpora by name.
        document_count: The size of the generated corpus.
    """
    if not (names := fnmatch.filter(find_corpus_paths(corpora_directory), source_pattern)):
        raise click.UsageError(f"No corpus in {corpora_directory} matches {source_pattern!r}.")
    texts = [text for name in names for text in read_corpus(corpora_directory, name).texts]
    path = scratch.write_documents(islice(generate_varied_texts(texts), document_count))
    run = run_bootstrap(path)
    description = f"{document_count:,} documents, {path.stat().st_size / 1e6:,.0f} MB"
    click.echo(f"{description}: {run.seconds:.0f} s, {run.peak_gigabytes:.2f} GB peak memory")
    return run.seconds < MAX_SECONDS and run.peak_gigabytes < MAX_GIGABYTES


def compare_with_scikit_learn(
    scratch: ScratchStore, corpus: Corpus, run_count: int, tiny_corpus_path: Path
) -> bool:
    """Print both systems' times, and return whether Shoal, excluding start-up, is at least as fast.

    Args:
        scratch: Receives the corpus file.
        corpus: The documents to cluster.
        run_count: Runs per system, of which the median is reported.
        tiny_corpus_path: A corpus whose bootstrap time is taken as Shoal's start-up time.
    """
    path = scratch.write_documents(corpus.texts)
    cluster_count = corpus.class_count
    timings = [
        (
            run_bootstrap(path, "--clusters", cluster_count).seconds,
            run_bootstrap(tiny_corpus_path).seconds,
            time_call(run_scikit_learn, path, cluster_count),
        )
        for _ in range(run_count)
    ]
    total_seconds, start_up_seconds, baseline_seconds = map(statistics.median, zip(*timings, strict=True))
    shoal_seconds = total_seconds - start_up_seconds
    click.echo(
        f"{corpus.name}, {len(corpus.texts):,} documents in {cluster_count} clusters: "
        f"Shoal {shoal_seconds:.1f} s after {start_up_seconds:.1f} s of start-up, "
        f"scikit-learn {baseline_seconds:.1f} s; {baseline_seconds / shoal_seconds:.2f} times its speed"
    )
    return shoal_seconds <= baseline_seconds


def run_bootstrap(path: Path, *flags: object) -> CommandResult:
    """Bootstrap an empty store from the file at `path` with `flags`, and return the measurements."""
    with ScratchStore() as empty_store:
        return empty_store.run_command("bootstrap", path, *flags)


def run_scikit_learn(path: Path, cluster_count: int) -> None:
    """Cluster the file at `path` into `cluster_count` clusters with TF-IDF and BisectingKMeans."""
    with path.open(encoding="utf-8") as lines:
        texts = [json.loads(line)["text"] for line in lines]
    vectors = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32).fit_transform(texts)
    BisectingKMeans(cluster_count, n_init=3, random_state=0).fit(vectors)


if __name__ == "__main__":
    main()
