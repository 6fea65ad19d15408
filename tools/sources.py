"""Reads WordNet and SemCor from an NLTK data directory."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import nltk
import numpy as np
from nltk.corpus.reader.wordnet import WordNetCorpusReader

from shoal.text.stems import compute_stem_features
from shoal.text.stop_words import STOP_WORD, get_word_roles
from shoal.text.tokens import tokenise_texts

PARTS_OF_SPEECH = "nvar"
# Smoothing: a lemma's sense of rank n gets this pseudo-count divided by n, on top of its observed count.
_PSEUDO_COUNT = 2.0


class Occurrence(NamedTuple):
    """One word occurrence in SemCor: its lower-case form, and its synset id or -1 if it is untagged."""

    form: str
    synset: int


class LexiconSources:
    """The corpora `corpora/wordnet` and `corpora/semcor` under `nltk_directory`.

    A synset id is an index into `synsets`, which is sorted by name. `sense_counts` maps (lemma, part of
    speech) to the smoothed occurrence count of every synset id.
    """

    def __init__(self, nltk_directory: Path) -> None:
        self.corpora_directory = nltk_directory.resolve() / "corpora"
        nltk.data.path.insert(0, str(nltk_directory.resolve()))
        with warnings.catch_warnings(action="ignore"):  # NLTK warns that the multilingual data is missing
            self.reader = WordNetCorpusReader(nltk.data.find("corpora/wordnet"), None)
        self.synsets: list[Any] = sorted(self.reader.all_synsets(), key=lambda synset: synset.name())
        self.synset_ids = {synset.name(): synset_id for synset_id, synset in enumerate(self.synsets)}
        self.synset_ids_by_sense_key = {
            lemma.key(): synset_id
            for synset_id, synset in enumerate(self.synsets)
            for lemma in synset.lemmas()
        }
        self.sense_counts: dict[tuple[str, str], Counter[int]] = {}
        for line in (self.corpora_directory / "wordnet" / "index.sense").read_text().splitlines():
            key, _, rank, count = line.split()
            lemma, _, lexical_sense = key.partition("%")
            if key in self.synset_ids_by_sense_key:
                counts: Any = self.sense_counts.setdefault(
                    (lemma, "nvara"[int(lexical_sense[0]) - 1]), Counter()
                )
                counts[self.synset_ids_by_sense_key[key]] = int(count) + _PSEUDO_COUNT / int(rank)

    def read_tagged_texts(self) -> Iterator[list[Occurrence]]:
        """Yield the word occurrences of every SemCor text."""
        for path in sorted((self.corpora_directory / "semcor").glob("brown*/tagfiles/*.xml")):
            yield [self._parse_occurrence(word) for word in ElementTree.parse(path).iter("wf")]

    def _parse_occurrence(self, word: ElementTree.Element) -> Occurrence:
        key = "" if word.get("pn") else f"{word.get('lemma')}%{word.get('lexsn')}"
        return Occurrence((word.text or "").lower(), self.synset_ids_by_sense_key.get(key, -1))


def extract_content_stems(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets [len(`texts`) + 1] of the texts' content words, and those words' stem features."""
    tokens = tokenise_texts(texts)
    is_content = (get_word_roles(tokens.keys) & STOP_WORD == 0)[tokens.forms]
    starts = np.cumulative_sum(is_content, include_initial=True)[tokens.starts]
    return starts, compute_stem_features(tokens.decode_forms())[tokens.forms[is_content]]
