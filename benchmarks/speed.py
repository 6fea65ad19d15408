"""Measures the throughput of Shoal and the baseline systems on one core, in documents per second.

python -m benchmarks.speed CORPORA_DIRECTORY [NAME ...]

Every system is initialised, untimed, on the initial part of the open-world split. Shoal and scikit-learn then
process the stream, repeated under new ids, from file to file. River and MiniLM process a prefix in memory.
"""

import json
import statistics
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import click

from benchmarks import peers
from benchmarks.corpora import corpora_directory_argument, read_corpus, select_corpus_names, split_open_world
from benchmarks.driver import ScratchStore, pin_to_one_core, time_call
from benchmarks.tables import print_header, print_row
from shoal import Clusterer

MINILM_THRESHOLD = 0.4  # arbitrary: encoding dominates MiniLM's time
# River's document count relative to MiniLM's. River slows down as its clusters grow, so a very short run
# would overstate its throughput.
RIVER_DOCUMENT_FACTOR = 10


@dataclass(frozen=True)
class Workload:
    """The texts of one corpus to initialise on and to stream, and how often to repeat a measurement."""

    name: str
    initial: list[str]
    stream: list[str]
    cluster_count: int
    run_count: int


def build_workload(corpora_directory: Path, name: str, document_count: int, run_count: int) -> Workload:
    """Return the workload of one corpus.

    Args:
        corpora_directory: The directory of the corpus.
        name: The corpus name.
        document_count: The length of the stream, which repeats its texts as needed.
        run_count: Runs per measurement.
    """
    corpus = read_corpus(corpora_directory, name)
    split = split_open_world(corpus, seed=0)
    stream = list(islice(cycle(corpus.get_texts(split.stream)), document_count))
    return Workload(name, corpus.get_texts(split.initial), stream, split.known_class_count, run_count)


def measure_shoal_and_scikit_learn(workload: Workload) -> list[float]:
    """Return the medians of Shoal's throughput, scikit-learn's and their ratio on `workload`.

    The runs alternate, so that background load affects both systems equally.
    """
    with ScratchStore() as scratch:
        scratch.run_command(
            "bootstrap", scratch.write_documents(workload.initial), "--clusters", workload.cluster_count
        )
        input_path = scratch.write_documents(workload.stream)
        output_path = scratch.directory / "labels.jsonl"
        measurements = []
        for _ in range(workload.run_count):
            model = peers.MiniBatchBaseline(workload.initial, workload.cluster_count)
            shoal_rate = scratch.measure_throughput(input_path, workload.stream[0])
            baseline_rate = len(workload.stream) / time_call(label_file, model, input_path, output_path)
            measurements.append((shoal_rate, baseline_rate, shoal_rate / baseline_rate))
    return list(map(statistics.median, zip(*measurements, strict=True)))


def label_file(model: peers.MiniBatchBaseline, input_path: Path, output_path: Path) -> None:
    """Label the documents at `input_path` with `model`, and write the labels to `output_path`."""
    with input_path.open(encoding="utf-8") as lines, output_path.open("w", encoding="utf-8") as output:
        while records := list(map(json.loads, islice(lines, 1000))):
            labels = model.assign_labels([record["text"] for record in records])
            for record, label in zip(records, labels, strict=True):
                output.write(json.dumps({"id": record["id"], "cluster": label}) + "\n")


def measure_river(workload: Workload, document_count: int) -> float:
    """Return River's documents per second on `workload`.

    It processes `RIVER_DOCUMENT_FACTOR` times `document_count` texts.
    """
    max_documents = RIVER_DOCUMENT_FACTOR * document_count
    model = peers.TextClust(workload.initial[:max_documents])
    texts = workload.stream[:max_documents]
    return len(texts) / time_call(model.assign_labels, texts)


def measure_minilm(workload: Workload, document_count: int) -> float:
    """Return MiniLM's documents per second on `document_count` texts of `workload`.

    The texts are distinct, because the encoder caches recent results.
    """
    initial = workload.initial[: workload.cluster_count]
    model = peers.ThresholdBaseline(peers.embed_texts(initial), len(initial))
    texts = [text for text in dict.fromkeys(workload.stream) if text not in initial][:document_count]
    return len(texts) / time_call(lambda: model.assign_labels(peers.embed_texts(texts), MINILM_THRESHOLD))


def compare_throughput(workloads: list[Workload], slow_document_count: int) -> None:
    """Print the throughput of all systems on `workloads`.

    `slow_document_count` sizes the runs of River and MiniLM; 0 skips them.
    """
    slow_baselines = {"river": measure_river, "minilm": measure_minilm} if slow_document_count else {}
    print_header("Corpus", "Words", "Shoal", "scikit-learn", *slow_baselines, "Shoal / scikit-learn")
    for workload in workloads:
        mean_word_count = statistics.fmean(len(text.split()) for text in workload.stream)
        shoal_rate, baseline_rate, ratio = measure_shoal_and_scikit_learn(workload)
        values = [
            mean_word_count,
            shoal_rate,
            baseline_rate,
            *(
                measure_baseline(workload, slow_document_count)
                for measure_baseline in slow_baselines.values()
            ),
        ]
        print_row(workload.name, [*(f"{value:,.0f}" for value in values), f"{ratio:.2f}"])


def time_start_up(workload: Workload) -> None:
    """Print the seconds of `shoal --help`, and of assigning one document of `workload`."""
    print_header("Start-up", "Seconds")
    with ScratchStore() as scratch:
        elapsed_seconds = statistics.median(
            scratch.run_command("--help").seconds for _ in range(workload.run_count)
        )
        print_row("`shoal --help`", [f"{elapsed_seconds:.2f}"])
        scratch.run_command(
            "bootstrap", scratch.write_documents(workload.initial), "--clusters", workload.cluster_count
        )
        print_row(
            "`shoal assign`, one document",
            [f"{scratch.time_start_up(workload.stream[0], workload.run_count):.2f}"],
        )


def time_python_api(workloads: list[Workload]) -> None:
    """Print the documents per second of `Clusterer.partial_fit` and `predict` on `workloads`."""

    def time_one_run(workload: Workload) -> tuple[float, float]:
        with Clusterer(n_clusters=workload.cluster_count) as clusterer:
            clusterer.fit(workload.initial).partial_fit(workload.initial[:100])  # loads the compiled code
            return time_call(clusterer.partial_fit, workload.stream), time_call(
                clusterer.predict, workload.stream
            )

    print_header("Python API", "`partial_fit`", "`predict`")
    for workload in workloads:
        medians = map(
            statistics.median, zip(*(time_one_run(workload) for _ in range(workload.run_count)), strict=True)
        )
        print_row(
            workload.name, [f"{len(workload.stream) / elapsed_seconds:,.0f}" for elapsed_seconds in medians]
        )


PARTS = ("assign", "start-up", "python")


@click.command(help=__doc__)
@corpora_directory_argument
@click.argument("names", nargs=-1)
@click.option("--only", "parts", multiple=True, default=PARTS, type=click.Choice(PARTS))
@click.option("--documents", "document_count", default=60_000, help="Documents in each timed run.")
@click.option(
    "--slice",
    "slow_document_count",
    default=200,
    help="Documents for MiniLM; River gets ten times as many. 0 skips both.",
)
@click.option("--runs", "run_count", default=5, help="Runs per measurement; the median is reported.")
def main(
    corpora_directory: Path,
    names: list[str],
    parts: list[str],
    document_count: int,
    slow_document_count: int,
    run_count: int,
) -> None:
    names = names or select_corpus_names(corpora_directory, "ng20", "tweets")
    workloads = [build_workload(corpora_directory, name, document_count, run_count) for name in names]
    with pin_to_one_core():
        if "assign" in parts:
            compare_throughput(workloads, slow_document_count)
        if "start-up" in parts:
            time_start_up(workloads[0])
        if "python" in parts:
            time_python_api(workloads)


if __name__ == "__main__":
    main()
