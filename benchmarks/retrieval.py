"""Measures the precision of search against BM25, and its latency on a large store.

python -m benchmarks.retrieval precision CORPORA_DIRECTORY
python -m benchmarks.retrieval delay CORPORA_DIRECTORY
"""

import functools
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import Stemmer
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from benchmarks.corpora import Corpus, corpora_directory_argument, read_corpus
from benchmarks.driver import ScratchStore, time_call
from shoal.cli.display import echo_table
from shoal.errors import ShoalError
from shoal.pipeline.state.replica import open_replica
from shoal.query.explain import explain_text
from shoal.query.search import Retriever
from shoal.settings.store import StoreSettings

# The corpora whose class names are words that can serve as queries.
DEFAULT_CORPORA = ("bbc", "reuters", "ng20", "stackoverflow", "banking77")
TOP_K = 10
BM25_K1 = 1.2
BM25_B = 0.75


class Bm25:
    """An Okapi BM25 index of `texts`: Porter stems without stop words, with Lucene's idf and constants."""

    def __init__(self, texts: list[str]) -> None:
        self._stemmer = Stemmer.Stemmer("porter")
        self._vectorizer = CountVectorizer(analyzer=self._extract_stems)
        weights = self._vectorizer.fit_transform(texts).astype(float).tocoo()
        lengths = np.bincount(weights.row, weights.data, len(texts))
        document_frequencies = np.bincount(weights.col)
        idf = np.log1p((len(texts) - document_frequencies + 0.5) / (document_frequencies + 0.5))
        damping = BM25_K1 * (1 - BM25_B + BM25_B * lengths / lengths.mean())
        weights.data *= idf[weights.col] * (BM25_K1 + 1) / (weights.data + damping[weights.row])
        self._weights = weights.tocsr()

    def _extract_stems(self, text: str) -> list[str]:
        words = re.findall(r"[^\W_]+", text.lower())
        return list(self._stemmer.stemWords([word for word in words if word not in ENGLISH_STOP_WORDS]))

    def search_rows(self, query: str) -> list[int]:
        """Return the row indices of up to `TOP_K` texts that match `query`, best first."""
        scores = self._weights @ self._vectorizer.transform([query]).toarray()[0]
        return [row for row in np.argsort(-scores, kind="stable")[:TOP_K].tolist() if scores[row] > 0]


def build_query(class_name: str) -> str:
    """Return `class_name` with its punctuation replaced by spaces."""
    return re.sub(r"[\W_]+", " ", class_name).strip()


def search_shoal(retriever: Retriever, query: str) -> list[int]:
    """Return the ids, which are row indices, of the documents that `retriever` finds for `query`."""
    try:
        return [
            int(document.id)
            for cluster in retriever.search_documents(query, TOP_K)
            for document in cluster.documents
        ]
    except ShoalError:  # the query consists of stop words
        return []


def compute_mean_precision(
    corpus: Corpus, class_names: list[str], search: Callable[[str], list[int]]
) -> float:
    """Return the mean precision at `TOP_K` of `search` on `corpus`, with `class_names` as the queries.

    If a query has fewer than `TOP_K` results, the missing ones count as incorrect.
    """
    hit_counts = [np.sum(corpus.labels[search(build_query(name))] == name) for name in class_names]
    return float(np.mean(hit_counts)) / TOP_K


@click.group()
def main() -> None:
    """Measure the precision or the latency of search."""


@main.command()
@corpora_directory_argument
@click.argument("names", nargs=-1)
def precision(corpora_directory: Path, names: tuple[str, ...]) -> None:
    """Precision at 10, with the name of each class of 10 or more documents as a query."""
    rows = []
    for name in names or DEFAULT_CORPORA:
        corpus = read_corpus(
            corpora_directory, name
        ).shuffle_rows()  # otherwise ties would be ordered by class
        labels, sizes = np.unique(corpus.labels, return_counts=True)
        class_names = labels[sizes >= TOP_K].tolist()
        with ScratchStore() as scratch:
            scratch.run_command("bootstrap", scratch.write_documents(corpus.texts), "--clusters", len(labels))
            with open_replica(StoreSettings(str(scratch.store_path))) as replica:
                shoal_precision = compute_mean_precision(
                    corpus, class_names, functools.partial(search_shoal, Retriever(replica))
                )
        rows.append(
            (
                name,
                len(class_names),
                shoal_precision,
                compute_mean_precision(corpus, class_names, Bm25(corpus.texts).search_rows),
            )
        )
    echo_table(("corpus", "queries", "Shoal", "BM25"), rows)


@main.command()
@corpora_directory_argument
@click.argument("name", default="banking77")
@click.option(
    "--documents",
    "document_count",
    default=1_000_000,
    show_default=True,
    help="Store size; the corpus is repeated to reach it.",
)
def delay(corpora_directory: Path, name: str, document_count: int) -> None:
    """Milliseconds for a search and an explanation in a running process."""
    corpus = read_corpus(corpora_directory, name)
    queries = list(map(build_query, np.unique(corpus.labels)))
    with ScratchStore() as scratch:
        path = scratch.write_documents(itertools.islice(itertools.cycle(corpus.texts), document_count))
        scratch.run_command("bootstrap", path, "--clusters", len(queries))
        with open_replica(StoreSettings(str(scratch.store_path))) as replica:
            retriever = Retriever(replica)
            indexing_seconds = time_call(retriever.sync_index)
            click.echo(f"Indexed {replica.retained_count:,} documents in {indexing_seconds:.1f} s")
            latencies_by_call = {
                "search": [time_call(search_shoal, retriever, query) for query in queries],
                "explain": [time_call(explain_text, replica.model, query) for query in queries],
            }
    rows = [
        (call, *np.percentile(np.multiply(latencies, 1000), [50, 95]).tolist())
        for call, latencies in latencies_by_call.items()
    ]
    echo_table(("call", "median ms", "95th percentile"), rows)


if __name__ == "__main__":
    main()
