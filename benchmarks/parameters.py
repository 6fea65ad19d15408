"""Measures clustering quality under changed parameters, in one process, as a Markdown table.

python -m benchmarks.parameters DIRECTORY [NAME ...] --set model.assignment.size_prior=0.1

Each cell is BCubed F1 / NMI, the mean over the seeds, with default settings. "bootstrap" clusters the whole
corpus. "cold start" streams it in random order into an empty store. "bootstrap, stream" bootstraps on the
initial documents of the open-world split, and measures the stream that follows.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from benchmarks.corpora import Corpus, find_corpus_paths, read_corpus, split_open_world
from benchmarks.tables import print_header, print_row
from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.job import run_bootstrap
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, BootstrapParameters
from shoal.documents.records import Document
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.retained_documents import scan_documents
from shoal.query.cluster_metrics import ContingencyTable
from shoal.settings.bootstrap import BootstrapSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.store import StoreSettings
from shoal.settings.text import TextSettings
from shoal.store.factory import open_store

# Takes a corpus and a seed, and returns the rows to bootstrap on and the rows to stream.
type Scenario = Callable[[Corpus, int], tuple[np.ndarray, np.ndarray]]

NO_ROWS = np.zeros(0, np.int64)


def iterate_parameters(parameters: Any, prefix: str = "") -> Iterator[tuple[str, int | float]]:
    """Yield the dotted path, after `prefix`, and the value of each number in the dataclass `parameters`."""
    for name, value in vars(parameters).items():
        if dataclasses.is_dataclass(value):
            yield from iterate_parameters(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def replace_parameter(parameters: Any, path: str, value: object) -> Any:
    """Return a copy of the dataclass `parameters` that has `value` at the dotted `path`."""
    name, _, remainder = path.partition(".")
    if remainder:
        value = replace_parameter(getattr(parameters, name), remainder, value)
    return copy.replace(parameters, **{name: value})


def parse_overrides(overrides: Sequence[str]) -> BootstrapParameters:
    """Return the default parameters with `overrides`, each of the form PATH=VALUE, applied."""
    parameters = DEFAULT_BOOTSTRAP_PARAMETERS
    defaults = dict(iterate_parameters(parameters))
    for override in overrides:
        path, _, text = override.partition("=")
        if path not in defaults:
            raise click.UsageError(f"--set {override}: there is no parameter {path!r}. See --list.")
        value_type = type(defaults[path])
        try:
            value = value_type(text)
        except ValueError:
            raise click.UsageError(
                f"--set {override}: {path} takes a value of type {value_type.__name__}, not {text!r}."
            ) from None
        parameters = replace_parameter(parameters, path, value)
    return parameters


def cluster_documents(
    initial: Sequence[Document], stream: Sequence[Document], seed: int, parameters: BootstrapParameters
) -> dict[str, str | None]:
    """Return each document's final cluster id by document id, from a run on an in-memory store.

    Args:
        initial: The documents to bootstrap on. With none, the store starts cold.
        stream: The documents to stream afterwards.
        seed: The random seed of the generation.
        parameters: The parameters of the bootstrap and, as `parameters.model`, of the pipeline.
    """
    with open_store(StoreSettings(":memory:")) as store:
        pipeline = Pipeline(store, parameters=parameters.model)
        if initial:
            config = GenerationConfig(ClusteringSettings(seed=seed))
            run_bootstrap(pipeline, initial, config, BootstrapSettings(), parameters=parameters)
        else:
            pipeline.create_cold_start_model(TextSettings(), ClusteringSettings(seed=seed))
        if stream:
            for _ in pipeline.process_stream(stream):
                pass
            pipeline.finish_maintenance()
        batches = scan_documents(pipeline.replica, with_texts=False)
        return {document.id: document.cluster for batch in batches for document in batch}


def measure_quality(
    corpus: Corpus, scenario: Scenario, seed: int, parameters: BootstrapParameters
) -> tuple[float, float]:
    """Return BCubed F1 and NMI of the streamed documents or, if there are none, of the bootstrap's.

    Args:
        corpus: The labelled documents. One that gets no cluster counts as a cluster of its own.
        scenario: Selects the rows to bootstrap on and to stream.
        seed: The random seed of the scenario and of the generation.
        parameters: The parameters under test.
    """
    initial_rows, stream_rows = scenario(corpus, seed)
    initial = [Document(str(row), corpus.texts[row]) for row in initial_rows]
    stream = [Document(str(row), corpus.texts[row]) for row in stream_rows]
    cluster_by_id = cluster_documents(initial, stream, seed, parameters)
    rows = stream_rows if stream else initial_rows
    clusters = [cluster_by_id[str(row)] or str(row) for row in rows]
    agreement = ContingencyTable(corpus.labels[rows].tolist(), clusters).compute_agreement()
    return agreement.bcubed_f1, agreement.nmi


def _shuffle_rows(corpus: Corpus, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(len(corpus.texts))


def _split_open_world(corpus: Corpus, seed: int) -> tuple[np.ndarray, np.ndarray]:
    split = split_open_world(corpus, seed)
    return split.initial, split.stream


def _format_cells(scores: np.ndarray) -> list[str]:
    return [f"{bcubed:.3f} / {nmi:.3f}" for bcubed, nmi in scores]


SCENARIOS: dict[str, Scenario] = {
    "bootstrap": lambda corpus, seed: (_shuffle_rows(corpus, seed), NO_ROWS),
    "cold start": lambda corpus, seed: (NO_ROWS, _shuffle_rows(corpus, seed)),
    "bootstrap, stream": _split_open_world,
}


@click.command(help=__doc__)
@click.argument("directory", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("names", nargs=-1)
@click.option(
    "--set", "overrides", multiple=True, metavar="PATH=VALUE", help="Change a parameter. Repeatable."
)
@click.option("--list", "list_only", is_flag=True, help="Print every parameter with its default, and exit.")
@click.option("--seeds", "seed_count", default=3, type=click.IntRange(1), help="Runs for each cell.")
@click.option(
    "--max-documents",
    default=6000,
    type=click.IntRange(1, 100_000),
    help="Size to which a larger corpus is sampled.",
)
def main(
    directory: Path | None,
    names: tuple[str, ...],
    overrides: tuple[str, ...],
    list_only: bool,
    seed_count: int,
    max_documents: int,
) -> None:
    if list_only:
        for path, value in iterate_parameters(DEFAULT_BOOTSTRAP_PARAMETERS):
            click.echo(f"{path}={value}")
        return
    parameters = parse_overrides(overrides)
    if directory is None or not find_corpus_paths(directory):
        raise click.UsageError("Pass a DIRECTORY that has NAME.jsonl or NAME.jsonl.xz files, or --list.")
    print_header("Corpus", *SCENARIOS)
    table = []
    for name in names or find_corpus_paths(directory):
        corpus = read_corpus(directory, name).sample_rows(max_documents)
        runs = [
            [measure_quality(corpus, scenario, seed, parameters) for scenario in SCENARIOS.values()]
            for seed in range(seed_count)
        ]
        table.append(np.mean(runs, axis=0))
        print_row(name, _format_cells(table[-1]))
    print_row("mean", _format_cells(np.mean(table, axis=0)))


if __name__ == "__main__":
    main()
