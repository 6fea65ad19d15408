"""Measures quality with cold starts, reordering, bursts, dates and e-mail noise.

python -m benchmarks.robustness CORPORA_DIRECTORY [NAME ...] [--only CHECK]

With no NAME, every check uses its default corpora. Quality is BCubed F1 / NMI.
"""

import dataclasses
import random
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from benchmarks import quality
from benchmarks.corpora import (
    Corpus,
    corpora_directory_argument,
    find_corpus_paths,
    read_corpus,
    select_corpus_names,
    split_open_world,
)
from benchmarks.driver import ScratchStore
from benchmarks.noise import wrap_in_noise
from benchmarks.tables import print_header, print_row
from shoal.pipeline.state.replica import open_replica
from shoal.query.cluster_metrics import ContingencyTable
from shoal.settings.store import StoreSettings

RANDOM_WORD_COUNT = 12  # per text of the random-word burst
DATED_FLAGS = ("--granularity story",)


class CheckOptions(NamedTuple):
    """The command-line options that the checks share."""

    max_documents: int
    burst_size: int
    dated_flags: Sequence[str]


def format_scores(bcubed: float, nmi: float) -> str:
    """Return the table cell for the scores `bcubed` and `nmi`."""
    return f"{bcubed:.3f} / {nmi:.3f}"


def evaluate_cold_start(corpus: Corpus, *flags: str, **fields: Sequence[object]) -> list[str]:
    """Assign `corpus` to an empty store, and return the cells for class count, cluster count and quality.

    `flags` are passed to `shoal assign`. `fields` maps additional field names to one value per document.
    """
    with ScratchStore() as scratch:
        cluster_ids = scratch.resolve_assignments(
            scratch.run_command("assign", scratch.write_documents(corpus.texts, **fields), *flags)
        )
    agreement = ContingencyTable(corpus.labels.tolist(), cluster_ids).compute_agreement()
    return [
        f"{corpus.class_count:,}",
        f"{len(set(cluster_ids)):,}",
        format_scores(agreement.bcubed_f1, agreement.nmi),
    ]


def check_cold_start(corpora: Iterable[Corpus], options: CheckOptions) -> None:
    """Print the cold-start quality on the complete `corpora` in file order. `options` is unused."""
    print_header("Cold start, in the file's order", "Classes", "Clusters", "Quality")
    for corpus in corpora:
        print_row(corpus.name, evaluate_cold_start(corpus))


def check_date_order(corpora: Iterable[Corpus], options: CheckOptions) -> None:
    """Print the cold-start quality on `corpora` in date order, with no flags and `options.dated_flags`."""
    print_header("Cold start, in date order", "Flags", "Classes", "Clusters", "Quality")
    for corpus in corpora:
        if corpus.timestamps is None:
            click.echo(f"{corpus.name} has no timestamps.", err=True)
            continue
        sorted_corpus = corpus.take_rows(np.argsort(corpus.timestamps, kind="stable"))
        timestamps = np.sort(corpus.timestamps).tolist()
        for flags in ("", *options.dated_flags):
            print_row(
                corpus.name,
                [flags, *evaluate_cold_start(sorted_corpus, *flags.split(), timestamp=timestamps)],
            )


def check_arrival_order(corpora: Iterable[Corpus], options: CheckOptions) -> None:
    """Print the adjusted Rand index between two arrival orders of `corpora`, sampled per `options`."""
    print_header("Two orders of arrival", "ARI between them")
    ari_scores = []
    for corpus in (full_corpus.sample_rows(options.max_documents) for full_corpus in corpora):
        split = split_open_world(corpus, seed=0)
        predictions = []
        with ScratchStore() as scratch:
            initial_path = scratch.write_documents(corpus.get_texts(split.initial))
            scratch.run_command("bootstrap", initial_path, "--clusters", split.known_class_count)
            for rows in (split.stream, np.random.default_rng(1).permutation(split.stream)):
                with scratch.copy() as clone:
                    cluster_ids = clone.resolve_assignments(
                        clone.run_command("assign", clone.write_documents(corpus.get_texts(rows)))
                    )
                predictions.append([cluster_ids[index] for index in np.argsort(rows)])
        ari_scores.append(ContingencyTable(*predictions).compute_agreement().ari)
        print_row(corpus.name, [f"{ari_scores[-1]:.3f}"])
    print_row("mean", [f"{np.mean(ari_scores):.3f}"])


def check_noise_bursts(corpora: Iterable[Corpus], options: CheckOptions) -> None:
    """Print the effect of bursts of `options.burst_size` noise documents on models of `corpora`."""
    print_header("Burst", "Initial clusters still active", "Held-out quality", "Live clusters", "Samples")
    for corpus in (full_corpus.sample_rows(options.max_documents).shuffle_rows() for full_corpus in corpora):
        rng = random.Random(0)
        words = corpus.build_vocabulary()
        half = len(corpus.texts) // 2
        bursts = {
            "random words": [
                " ".join(rng.choices(words, k=RANDOM_WORD_COUNT)) for _ in range(options.burst_size)
            ],
            "copies of one text": [corpus.texts[0]] * options.burst_size,
        }
        with ScratchStore() as scratch:
            initial = corpus.take_rows(np.arange(half))
            scratch.run_command(
                "bootstrap", scratch.write_documents(initial.texts), "--clusters", initial.class_count
            )
            held_out_path = scratch.write_documents(corpus.texts[half:], label=corpus.labels[half:].tolist())
            initial_ids = read_active_cluster_ids(scratch)
            print_row(f"{corpus.name}, before", describe_model(scratch, initial_ids, held_out_path))
            for name, texts in bursts.items():
                with scratch.copy() as clone:
                    clone.run_command("assign", clone.write_documents(texts))
                    print_row(
                        f"{options.burst_size:,} {name}", describe_model(clone, initial_ids, held_out_path)
                    )


def read_active_cluster_ids(scratch: ScratchStore) -> set[str]:
    """Return the ids of the active clusters in the store `scratch`."""
    return {cluster["id"] for cluster in scratch.list_clusters() if cluster["state"] == "active"}


def describe_model(scratch: ScratchStore, initial_ids: set[str], held_out_path: Path) -> list[str]:
    """Return the table cells that describe the model in `scratch`.

    They are: how many of `initial_ids` are active, the quality on the file at `held_out_path`, the live
    cluster count and the sample count.
    """
    agreement = scratch.run_command("evaluate", held_out_path, "--json").read_records()[0]["agreement"]
    with open_replica(StoreSettings(str(scratch.store_path))) as replica:
        sizes = [f"{len(replica.model.clusters):,}", f"{len(replica.model.samples):,}"]
    still_active = f"{len(initial_ids & read_active_cluster_ids(scratch))} of {len(initial_ids)}"
    return [still_active, format_scores(agreement["bcubed_f1"], agreement["nmi"]), *sizes]


def check_email_noise(corpora: Iterable[Corpus], options: CheckOptions) -> None:
    """Print the quality on `corpora`, sampled per `options`, with and without e-mail noise."""
    print_header("E-mail noise", "Clean", "Wrapped in noise", "BCubed lost")
    for corpus in (full_corpus.sample_rows(options.max_documents) for full_corpus in corpora):
        splits = [split_open_world(corpus, seed) for seed in range(3)]
        noisy_corpus = dataclasses.replace(corpus, texts=wrap_in_noise(corpus.texts))
        clean, noisy = (quality.evaluate_shoal("", variant, splits) for variant in (corpus, noisy_corpus))
        print_row(corpus.name, [format_scores(*clean), format_scores(*noisy), f"{clean[0] - noisy[0]:.3f}"])


# name: (the check, its default corpora). An empty tuple selects all corpora.
CHECKS: dict[str, tuple[Callable[[Iterable[Corpus], CheckOptions], None], tuple[str, ...]]] = {
    "cold": (check_cold_start, ("gnews", "gnews_t", "tweets", "tweets_t")),
    "order": (check_arrival_order, ()),
    "bursts": (check_noise_bursts, ("stackoverflow",)),
    "dates": (check_date_order, ("storynews", "basil", "wikievents")),
    "noise": (check_email_noise, ("banking77",)),
}


@click.command(help=__doc__)
@corpora_directory_argument
@click.argument("names", nargs=-1)
@click.option("--only", "check_names", multiple=True, default=list(CHECKS), type=click.Choice(list(CHECKS)))
@click.option("--max-documents", default=6000, help="Sample size per corpus, except for cold starts.")
@click.option("--burst-size", default=100_000, help="bursts: documents per burst.")
@click.option(
    "--dated", "dated_flags", multiple=True, default=DATED_FLAGS, help="dates: flags; one row per value."
)
def main(
    corpora_directory: Path,
    names: list[str],
    check_names: list[str],
    max_documents: int,
    burst_size: int,
    dated_flags: list[str],
) -> None:
    for check, default_names in map(CHECKS.__getitem__, check_names):
        corpus_names = names or select_corpus_names(
            corpora_directory, *(default_names or find_corpus_paths(corpora_directory))
        )
        check(
            (read_corpus(corpora_directory, name) for name in corpus_names),
            CheckOptions(max_documents, burst_size, dated_flags),
        )


if __name__ == "__main__":
    main()
