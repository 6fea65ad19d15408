"""Scores Shoal's Lesk on an all-words sense disambiguation set, given gold lemmas and parts of speech.

    python -m benchmarks.senses DATASET_DIRECTORY NLTK_DATA

DATASET_DIRECTORY contains ALL.data.xml and ALL.gold.key.txt of Raganato, Camacho-Collados and Navigli (2017).
NLTK_DATA contains corpora/wordnet, which maps the gold sense keys and lemmas to synsets. The glosses are
those that ship with Shoal.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from shoal.lexicon.lesk import Candidates, Targets, disambiguate_senses
from shoal.lexicon.parameters import LeskParameters
from shoal.lexicon.wordnet import WordNet, load_wordnet
from tools.lexicon import pack_candidates
from tools.sources import LexiconSources, extract_content_stems

PARTS_OF_SPEECH = {"NOUN": "n", "VERB": "v", "ADJ": "a", "ADV": "r"}


@dataclass(frozen=True)
class SenseDataset:
    """The arguments of Lesk for a data set, with every target's gold synset ids and subset name."""

    word_starts: np.ndarray
    stems: np.ndarray
    targets: Targets
    candidates: Candidates
    gold: list[set[int]]
    subsets: np.ndarray

    def compute_correct_mask(self, lexicon: WordNet, window: int) -> np.ndarray:
        """Return a boolean per target: whether Lesk selects a gold synset with `lexicon` and `window`."""
        predicted, _ = disambiguate_senses(
            lexicon, self.candidates, self.word_starts, self.stems, self.targets, window
        )
        return np.array([synset in gold for synset, gold in zip(predicted, self.gold, strict=True)])


def read_dataset(dataset_directory: Path, sources: LexiconSources) -> SenseDataset:
    """Return the data set in `dataset_directory`, with lemmas and sense keys resolved through `sources`."""
    gold_keys = {
        instance_id: sense_keys
        for instance_id, *sense_keys in map(
            str.split, (dataset_directory / "ALL.gold.key.txt").read_text().splitlines()
        )
    }
    texts = [
        text.findall("sentence/*")
        for text in ElementTree.parse(dataset_directory / "ALL.data.xml").iter("text")
    ]
    words = [word for text in texts for word in text]
    starts, stems = extract_content_stems([word.text or "" for word in words])
    text_starts = np.cumsum([0, *map(len, texts)])
    target_indices = np.flatnonzero([word.tag == "instance" for word in words])
    instances = [words[index].attrib for index in target_indices]
    # A target that is a stop word gets the index of the next content word, or of its text's last one.
    last_word_indices = starts[text_starts[np.searchsorted(text_starts, target_indices, side="right")]] - 1
    targets = Targets(
        np.searchsorted(target_indices, text_starts),
        np.minimum(starts[target_indices], last_word_indices),
        np.arange(len(target_indices), dtype=np.int32),
    )
    return SenseDataset(
        starts[text_starts],
        stems,
        targets,
        pack_candidates(
            [
                sources.sense_counts[instance["lemma"].lower(), PARTS_OF_SPEECH[instance["pos"]]]
                for instance in instances
            ]
        ),
        [
            {sources.synset_ids_by_sense_key.get(key, -1) for key in gold_keys[instance["id"]]}
            for instance in instances
        ],
        np.array([instance["id"].partition(".")[0] for instance in instances]),
    )


def main() -> None:
    """Print the F1 of the first-sense baseline and of Lesk on every subset."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("nltk_data", type=Path)
    options = parser.parse_args()
    dataset = read_dataset(options.dataset_directory, LexiconSources(options.nltk_data))
    first_sense_correct = dataset.compute_correct_mask(load_wordnet(), 0)
    lesk_correct = dataset.compute_correct_mask(load_wordnet(), LeskParameters.window_size)
    print(f"{'F1':12} {'instances':>9} {'first sense':>12} {'Lesk':>6}")
    for name in [*dict.fromkeys(dataset.subsets), "all"]:
        subset_mask = (dataset.subsets == name) | (name == "all")
        first_sense_f1 = 100 * first_sense_correct[subset_mask].mean()
        lesk_f1 = 100 * lesk_correct[subset_mask].mean()
        print(f"{name:12} {subset_mask.sum():9} {first_sense_f1:12.2f} {lesk_f1:6.2f}")


if __name__ == "__main__":
    main()
