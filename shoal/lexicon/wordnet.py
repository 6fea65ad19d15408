"""WordNet 3.0 as flat arrays, compiled by `python -m tools`. A synset's id is its index in name order."""

import functools
from pathlib import Path

import numpy as np

from shoal.text.keys import KeyTable

WORDNET_FILE = Path(__file__).parent / "data" / "wordnet.npz"
HYPERNYM_LEVELS = 5


class WordNet:
    """The synsets, glosses and word forms of the shipped WordNet file."""

    def __init__(self) -> None:
        with np.load(WORDNET_FILE) as arrays:
            self._names: np.ndarray = arrays["names"]  # uint8: newline-separated synset names
            self.parents: np.ndarray = arrays["parents"]  # int32 [synsets]: the hypernym, or -1
            # float32 [synsets]: -log of the fraction of word occurrences under the synset; low is general.
            self.information: np.ndarray = arrays["information"].astype(np.float32)
            self.has_hypernyms: np.ndarray = arrays["has_hypernyms"]  # bool [synsets]: nouns and verbs

            # The stems of a synset's extended gloss, and the weight of each as evidence for that sense.
            self.gloss_starts: np.ndarray = _compute_starts(arrays["clue_counts"])  # int32 [synsets + 1]
            self.gloss_terms: np.ndarray = arrays["clues"]  # uint16: the low bits of a stem's feature
            self.gloss_weights: np.ndarray = arrays["clue_weights"]  # uint8

            # Every inflected form of a one-word lemma, with its stem and its senses, most frequent first.
            self.forms = KeyTable(arrays["form_keys"])
            self.form_features: np.ndarray = arrays["form_features"]  # int32 [forms]
            self.sense_starts: np.ndarray = _compute_starts(arrays["sense_counts"])  # int32 [forms + 1]
            self.senses: np.ndarray = arrays["senses"]  # int32: synsets
            # uint8 [senses]: the log frequency ratio of the form's first sense to this sense.
            self.sense_penalties: np.ndarray = arrays["handicaps"]

            # The relative frequencies of common stems among SemCor's content words.
            self.common_stems: np.ndarray = arrays["common_stems"]  # int32 features
            self.stem_rates: np.ndarray = arrays["stem_rates"]  # float32

    @functools.cached_property
    def names(self) -> list[str]:
        return self._names.tobytes().decode().split("\n")

    def get_synset_name(self, synset: int) -> str:
        """Return the name of the id `synset`, such as "motor_vehicle.n.01"."""
        return self.names[synset]

    def get_lemma(self, synset: int) -> str:
        """Return the lemma in the name of the id `synset`, such as "motor vehicle"."""
        return self.names[synset].rsplit(".", 2)[0].replace("_", " ")

    def get_hypernyms(self, synset: int) -> list[int]:
        """Return the ids of up to `HYPERNYM_LEVELS` hypernyms of the id `synset`, nearest first."""
        chain: list[int] = []
        while len(chain) < HYPERNYM_LEVELS and (synset := int(self.parents[synset])) >= 0:
            chain.append(synset)
        return chain


def _compute_starts(counts: np.ndarray) -> np.ndarray:
    return np.cumulative_sum(counts, dtype=np.int32, include_initial=True)


@functools.cache
def load_wordnet() -> WordNet:
    """Return the shipped WordNet, which is loaded once per process."""
    return WordNet()
