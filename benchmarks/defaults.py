"""Compares Shoal with no flags, from a bootstrap and from a cold start, with BERTopic and EVoC.

python -m benchmarks.defaults CORPORA_DIRECTORY [NAME ...]

Each cell is BCubed F1 / NMI, and the number of clusters with at least three documents. docs/quality.md has
the method.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks import peers
from benchmarks.corpora import Corpus, corpora_directory_argument, find_corpus_paths, read_corpus
from benchmarks.driver import ScratchStore
from benchmarks.tables import print_header, print_row
from shoal.query.cluster_metrics import ContingencyTable

MIN_COUNTED_SIZE = 3  # documents


def cluster_by_bootstrap(corpus: Corpus) -> list[str]:
    """Return each document's cluster after `shoal bootstrap` on `corpus`."""
    with ScratchStore() as scratch:
        scratch.run_command("bootstrap", scratch.write_documents(corpus.texts))
        records = sorted(scratch.run_command("export").read_records(), key=lambda record: int(record["id"]))
    return [record["cluster"] or record["id"] for record in records]


def cluster_by_cold_start(corpus: Corpus) -> list[str]:
    """Return the cluster that `shoal assign` on an empty store gives each document of `corpus` on arrival."""
    with ScratchStore() as scratch:
        return scratch.resolve_assignments(
            scratch.run_command("assign", scratch.write_documents(corpus.texts))
        )


SYSTEMS: dict[str, Callable[[Corpus], Sequence[object] | np.ndarray]] = {
    "bootstrap": cluster_by_bootstrap,
    "cold start": cluster_by_cold_start,
    "BERTopic": lambda corpus: peers.cluster_as_bertopic(peers.embed_texts_cached(corpus.texts)),
    "EVoC": lambda corpus: peers.cluster_by_evoc(peers.embed_texts_cached(corpus.texts)),
}


def score_clusters(corpus: Corpus, cluster_ids: list[str]) -> tuple[float, float, int]:
    """Return the BCubed F1, the NMI and the cluster count of `cluster_ids` against the labels of `corpus`."""
    agreement = ContingencyTable(corpus.labels.tolist(), cluster_ids).compute_agreement()
    cluster_count = sum(size >= MIN_COUNTED_SIZE for size in Counter(cluster_ids).values())
    return agreement.bcubed_f1, agreement.nmi, cluster_count


@click.command(help=__doc__)
@corpora_directory_argument
@click.argument("names", nargs=-1)
@click.option("--max-documents", default=6000, help="A larger corpus is sampled down to this many documents.")
@click.option(
    "--only", "system_names", multiple=True, default=list(SYSTEMS), type=click.Choice(list(SYSTEMS))
)
def main(
    corpora_directory: Path, names: tuple[str, ...], max_documents: int, system_names: list[str]
) -> None:
    print_header("Corpus", "Classes", *system_names)
    scores = []
    for name in names or find_corpus_paths(corpora_directory):
        corpus = read_corpus(corpora_directory, name).sample_rows(max_documents).shuffle_rows()
        scores.append(
            [score_clusters(corpus, list(map(str, SYSTEMS[system](corpus)))) for system in system_names]
        )
        cells = [f"{bcubed:.3f} / {nmi:.3f} ({count})" for bcubed, nmi, count in scores[-1]]
        print_row(name, [str(corpus.class_count), *cells])
    print_row("mean", ["", *(f"{bcubed:.3f} / {nmi:.3f}" for bcubed, nmi, _ in np.mean(scores, axis=0))])


if __name__ == "__main__":
    main()
