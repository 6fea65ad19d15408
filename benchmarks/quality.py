"""Compares Shoal's clusters with those of baseline systems on the open-world stream, as a Markdown table.

python -m benchmarks.quality CORPORA_DIRECTORY [NAME ...]

Each cell is BCubed F1 / NMI, the mean over the seeds. docs/quality.md has the method.
"""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.corpora import (
    Corpus,
    OpenWorldSplit,
    corpora_directory_argument,
    find_corpus_paths,
    read_corpus,
    split_open_world,
)
from benchmarks.driver import ScratchStore
from benchmarks.tables import print_header, print_row
from shoal.query.cluster_metrics import ContingencyTable

MINILM_THRESHOLDS = np.arange(0.05, 0.8, 0.05)

# Returns the mean [BCubed F1, NMI] of a clustering system over the splits of a corpus.
Evaluator = Callable[[Corpus, list[OpenWorldSplit]], np.ndarray]


def score_predictions(
    corpus: Corpus, splits: list[OpenWorldSplit], predictions: Sequence[Sequence[object]]
) -> np.ndarray:
    """Return the mean [BCubed F1, NMI] over the `splits` of `corpus`.

    `predictions` contains, for every split, the cluster id of every streamed document.
    """
    agreements = (
        ContingencyTable(
            corpus.labels[split.stream].tolist(), list(map(str, cluster_ids))
        ).compute_agreement()
        for split, cluster_ids in zip(splits, predictions, strict=True)
    )
    return np.mean([(agreement.bcubed_f1, agreement.nmi) for agreement in agreements], axis=0)


def evaluate_shoal(flags: str, corpus: Corpus, splits: list[OpenWorldSplit]) -> np.ndarray:
    """Return Shoal's mean [BCubed F1, NMI] over the `splits` of `corpus`, bootstrapped with `flags`."""
    predictions = []
    for split in splits:
        with ScratchStore() as scratch:
            initial_path = scratch.write_documents(corpus.get_texts(split.initial))
            scratch.run_command(
                "bootstrap", initial_path, "--clusters", split.known_class_count, *shlex.split(flags)
            )
            stream_path = scratch.write_documents(corpus.get_texts(split.stream))
            predictions.append(scratch.resolve_assignments(scratch.run_command("assign", stream_path)))
    return score_predictions(corpus, splits, predictions)


def evaluate_scikit_learn(corpus: Corpus, splits: list[OpenWorldSplit]) -> np.ndarray:
    """Return MiniBatchKMeans's mean [BCubed F1, NMI] over the `splits` of `corpus`."""
    predictions = [
        peers.MiniBatchBaseline(corpus.get_texts(split.initial), split.known_class_count).assign_labels(
            corpus.get_texts(split.stream)
        )
        for split in splits
    ]
    return score_predictions(corpus, splits, predictions)


def evaluate_river(corpus: Corpus, splits: list[OpenWorldSplit]) -> np.ndarray:
    """Return TextClust's [BCubed F1, NMI] on `corpus`. It is slow, so it runs only the first of `splits`."""
    predictions = peers.TextClust(corpus.get_texts(splits[0].initial)).assign_labels(
        corpus.get_texts(splits[0].stream)
    )
    return score_predictions(corpus, splits[:1], [predictions])


def evaluate_minilm(corpus: Corpus, splits: list[OpenWorldSplit]) -> np.ndarray:
    """Return the MiniLM baseline's mean [BCubed F1, NMI] over the `splits` of `corpus`.

    It uses the threshold that scores best against the labels, which a user could not know.
    """
    vectors = peers.embed_texts_cached(corpus.texts)
    models = [
        (peers.ThresholdBaseline(vectors[split.initial], split.known_class_count), split.stream)
        for split in splits
    ]
    scores_by_threshold = (
        score_predictions(
            corpus, splits, [model.assign_labels(vectors[stream], threshold) for model, stream in models]
        )
        for threshold in MINILM_THRESHOLDS
    )
    return max(scores_by_threshold, key=lambda scores: scores[0])


BASELINE_EVALUATORS: dict[str, Evaluator] = {
    "minilm": evaluate_minilm,
    "river": evaluate_river,
    "scikit-learn": evaluate_scikit_learn,
}


@click.command(help=__doc__)
@corpora_directory_argument
@click.argument("names", nargs=-1)
@click.option("--seeds", "seed_count", default=3, help="Number of random splits of each corpus.")
@click.option("--max-documents", default=6000, help="A larger corpus is sampled down to this many documents.")
@click.option(
    "--shoal", "variants", multiple=True, default=[""], help="Bootstrap flags; one column per value."
)
@click.option(
    "--peer",
    "peer_names",
    multiple=True,
    default=list(BASELINE_EVALUATORS),
    type=click.Choice([*BASELINE_EVALUATORS, "none"]),
)
def main(
    corpora_directory: Path,
    names: tuple[str, ...],
    seed_count: int,
    max_documents: int,
    variants: list[str],
    peer_names: list[str],
) -> None:
    systems: dict[str, Evaluator] = {
        f"Shoal {flags}".strip(): partial(evaluate_shoal, flags) for flags in variants
    }
    systems |= {name: BASELINE_EVALUATORS[name] for name in peer_names if name in BASELINE_EVALUATORS}
    print_header("Corpus", *systems)
    scores = []
    for name in names or find_corpus_paths(corpora_directory):
        corpus = read_corpus(corpora_directory, name).sample_rows(max_documents)
        splits = [split_open_world(corpus, seed) for seed in range(seed_count)]
        scores.append([system(corpus, splits) for system in systems.values()])
        print_row(name, [f"{bcubed:.3f} / {nmi:.3f}" for bcubed, nmi in scores[-1]])
    print_row("mean", [f"{bcubed:.3f} / {nmi:.3f}" for bcubed, nmi in np.mean(scores, axis=0)])


if __name__ == "__main__":
    main()
