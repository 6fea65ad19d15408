"""Reads labelled corpora, and splits them into a bootstrap set and an open-world stream.

A corpus is NAME.jsonl or NAME.jsonl.xz, with `text`, `label` and optionally `timestamp` on every line.
"""

import json
import lzma
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from random import Random

import click
import numpy as np

EMERGING_CLASS_FRACTION = 0.3  # fraction of the classes that occur only in the stream
INITIAL_DOCUMENT_FRACTION = 0.3  # fraction of the other classes' documents that is bootstrapped

corpora_directory_argument = click.argument(
    "corpora_directory", type=click.Path(exists=True, file_okay=False, path_type=Path)
)


@dataclass(frozen=True)
class Corpus:
    """Documents as parallel columns: row i has `texts[i]`, `labels[i]` and `timestamps[i]`."""

    name: str
    texts: list[str]
    labels: np.ndarray
    timestamps: np.ndarray | None = None  # unparsed; None unless every document has one

    @property
    def class_count(self) -> int:
        return len(set(self.labels))

    def sample_rows(self, max_documents: int) -> Corpus:
        """Return a deterministic random sample of up to `max_documents` rows, in their original order."""
        return self.take_rows(np.sort(np.random.default_rng(0).permutation(len(self.texts))[:max_documents]))

    def shuffle_rows(self) -> Corpus:
        """Return a copy in a deterministic random order."""
        return self.take_rows(np.random.default_rng(0).permutation(len(self.texts)))

    def take_rows(self, rows: np.ndarray) -> Corpus:
        """Return a corpus of the documents at the indices `rows`."""
        timestamps = None if self.timestamps is None else self.timestamps[rows]
        return Corpus(self.name, self.get_texts(rows), self.labels[rows], timestamps)

    def get_texts(self, rows: np.ndarray) -> list[str]:
        """Return the texts at the indices `rows`."""
        return [self.texts[row] for row in rows]

    def build_vocabulary(self, max_words: int = 30_000) -> list[str]:
        """Return up to `max_words` words of three or more letters, most frequent first."""
        counts = Counter(re.findall(r"[^\W\d_]{3,}", " ".join(self.texts).lower()))
        return [word for word, _ in counts.most_common(max_words)]


@dataclass(frozen=True)
class OpenWorldSplit:
    """Row indices of a corpus: `initial` to bootstrap on, and the remaining `stream` in arrival order."""

    initial: np.ndarray
    stream: np.ndarray
    known_class_count: int


def find_corpus_paths(corpora_directory: Path) -> dict[str, Path]:
    """Return the path of every corpus in `corpora_directory`, by corpus name."""
    paths = sorted([*corpora_directory.glob("*.jsonl"), *corpora_directory.glob("*.jsonl.xz")])
    return {path.name.partition(".jsonl")[0]: path for path in paths}


def select_corpus_names(corpora_directory: Path, *preferred_names: str) -> list[str]:
    """Return the `preferred_names` that exist in `corpora_directory`, or else its first corpus name."""
    if not (names := list(find_corpus_paths(corpora_directory))):
        raise click.UsageError(
            f"{corpora_directory} contains no corpus. Add a NAME.jsonl or NAME.jsonl.xz with text and label."
        )
    return [name for name in preferred_names if name in names] or names[:1]


def read_corpus(corpora_directory: Path, name: str) -> Corpus:
    """Read and return the corpus `name` from `corpora_directory`."""
    if not (path := find_corpus_paths(corpora_directory).get(name)):
        raise click.UsageError(f"{corpora_directory} has neither {name}.jsonl nor {name}.jsonl.xz.")
    content = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    records = [json.loads(line) for line in content.splitlines() if line.strip()]
    texts = [record["text"] for record in records]
    labels = np.array([str(record["label"]) for record in records])
    timestamps = [record.get("timestamp") for record in records]
    return Corpus(name, texts, labels, None if None in timestamps else np.array(timestamps))


def split_open_world(corpus: Corpus, seed: int) -> OpenWorldSplit:
    """Return a random split of `corpus`, determined by `seed`.

    Every emerging class first appears at its own random point in the first half of the stream.
    """
    rng = np.random.default_rng(seed)
    class_names, class_indices = np.unique(corpus.labels, return_inverse=True)
    is_emerging = rng.permutation(len(class_names)) < max(
        1, round(EMERGING_CLASS_FRACTION * len(class_names))
    )
    onsets = np.where(is_emerging, rng.random(len(class_names)) / 2, 0)[class_indices]
    arrival_order = np.argsort(onsets + (1 - onsets) * rng.random(len(class_indices)))
    known_rows = rng.permutation(np.flatnonzero(~is_emerging[class_indices]))
    initial = known_rows[: round(INITIAL_DOCUMENT_FRACTION * len(known_rows))]
    return OpenWorldSplit(
        initial, arrival_order[~np.isin(arrival_order, initial)], len(set(class_indices[initial]))
    )


def generate_varied_texts(texts: Sequence[str]) -> Iterator[str]:
    """Yield `texts` in an endless shuffled cycle, every time with one word replaced by a random string."""
    rng = Random(0)
    for text in cycle(rng.sample(texts, len(texts))):
        words = text.split(" ")
        words[rng.randrange(len(words))] = "".join(rng.choices(string.ascii_lowercase, k=7))
        yield " ".join(words)
