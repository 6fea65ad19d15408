"""Compiles WordNet into the arrays that `shoal.lexicon.wordnet` loads."""

import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from shoal.lexicon.lesk import UNITS_PER_NAT, Candidates
from shoal.lexicon.wordnet import WORDNET_FILE
from shoal.text.keys import hash_words
from shoal.text.stems import compute_stem_features
from tools.glosses import compute_gloss_weights, count_gloss_terms
from tools.sources import PARTS_OF_SPEECH, LexiconSources, Occurrence, extract_content_stems

# Senses beyond these limits are almost never selected, and every sense costs a gloss comparison.
_MAX_SENSES = 6
_MIN_SENSE_RATIO = 1 / 20  # relative to the count of the most frequent sense
# Weight of the lemma's count in any inflection, relative to the exact form's: "arms" is seldom a limb.
_LEMMA_COUNT_WEIGHT = 0.25
_MIN_STEM_COUNT = 3  # occurrences in SemCor that a stem needs for its rate to be stored
_EXCEPTION_FILES = {"n": "noun.exc", "v": "verb.exc", "a": "adj.exc", "r": "adv.exc"}


def pack_candidates(entries: list[Mapping[int, float]]) -> Candidates:
    """Return the most frequent senses of `entries`, which map synset ids to occurrence counts.

    A sense's penalty is the log ratio of the entry's highest count to the sense's count.
    """
    starts, synsets, penalties = [0], [], []
    for counts in entries:
        max_count = max(counts.values())
        for synset in sorted(counts, key=lambda synset: (-counts[synset], synset))[:_MAX_SENSES]:
            if counts[synset] >= max_count * _MIN_SENSE_RATIO:
                synsets.append(synset)
                penalties.append(round(np.log(max_count / counts[synset]) * UNITS_PER_NAT))
        starts.append(len(synsets))
    return Candidates(np.array(starts, np.int32), np.array(synsets, np.int32), np.array(penalties, np.uint8))


def _generate_regular_forms(lemma: str, part_of_speech: str) -> Iterator[str]:
    yield lemma
    if part_of_speech not in "nv" or len(lemma) < 3:
        return
    base = re.sub("(?<=[^aeiou])y$", "ie", lemma)
    yield base + ("es" if re.search("([sxz]|[cs]h)$", lemma) else "s")
    if part_of_speech == "v":
        yield base.removesuffix("e") + "ed"
        yield re.sub("(?<=[^eoy])e$", "", lemma) + "ing"


def _count_senses_by_form(
    sources: LexiconSources, texts: list[list[Occurrence]]
) -> dict[str, dict[int, float]]:
    """Return the weighted occurrence count of every synset, by inflected word form."""
    inflections = {
        (form, *entry) for entry in sources.sense_counts for form in _generate_regular_forms(*entry)
    }
    for part_of_speech in PARTS_OF_SPEECH:
        for line in (
            (sources.corpora_directory / "wordnet" / _EXCEPTION_FILES[part_of_speech])
            .read_text()
            .splitlines()
        ):
            form, *lemmas = line.split()
            inflections |= {
                (form, lemma, part_of_speech)
                for lemma in lemmas
                if (lemma, part_of_speech) in sources.sense_counts
            }
    tagged_counts = Counter(occurrence for text in texts for occurrence in text)
    senses: dict[str, dict[int, float]] = defaultdict(dict)
    for form, lemma, part_of_speech in sorted(inflections):
        if form.isalnum() and not form.isdigit() and len(form) > 1:
            for synset, lemma_count in sources.sense_counts[lemma, part_of_speech].items():
                senses[form][synset] = (
                    _LEMMA_COUNT_WEIGHT * lemma_count + tagged_counts[Occurrence(form, synset)]
                )
    return senses


def _build_hierarchy(sources: LexiconSources) -> dict[str, np.ndarray]:
    """Return the arrays of the hypernym tree. A synset's parent is its most frequent hypernym."""
    counts = np.zeros(len(sources.synsets))
    for senses in sources.sense_counts.values():
        counts[list(senses)] += list(senses.values())
    parents = np.full(len(counts), -1, np.int32)
    for synset_id, synset in enumerate(sources.synsets):
        hypernym_ids = sorted(
            sources.synset_ids[hypernym.name()]
            for hypernym in synset.hypernyms() + synset.instance_hypernyms()
        )
        parents[synset_id] = max(hypernym_ids, key=lambda hypernym_id: counts[hypernym_id], default=-1)
    subtree_counts = counts.copy()
    for synset_id in range(len(counts)):
        seen, ancestor = {synset_id}, int(parents[synset_id])
        while ancestor >= 0:
            subtree_counts[ancestor] += counts[synset_id]
            seen.add(ancestor)
            if parents[ancestor] in seen:  # WordNet 3.0 has a cycle among its verbs
                parents[ancestor] = -1
            ancestor = int(parents[ancestor])
    return {
        "parents": parents,
        "information": np.log(counts.sum() / subtree_counts.clip(1)).astype(np.float16),
        "has_hypernyms": np.array([synset.pos() in "nv" for synset in sources.synsets]),
    }


def _compute_stem_rates(texts: list[list[Occurrence]]) -> dict[str, np.ndarray]:
    _, stems = extract_content_stems([occurrence.form for text in texts for occurrence in text])
    unique_stems, counts = np.unique(stems, return_counts=True)
    is_common = counts >= _MIN_STEM_COUNT
    return {
        "common_stems": unique_stems[is_common],
        "stem_rates": (counts[is_common] / len(stems)).astype(np.float32),
    }


def compile_lexicon(sources: LexiconSources) -> None:
    """Write the WordNet file from `sources`, and copy the licences of the corpora next to it."""
    texts = list(sources.read_tagged_texts())
    senses_by_form = _count_senses_by_form(sources, texts)
    candidates = pack_candidates(list(senses_by_form.values()))
    is_ambiguous = np.zeros(len(sources.synsets), bool)
    for candidate_table in (candidates, pack_candidates(list(sources.sense_counts.values()))):
        counts = np.diff(candidate_table.starts)
        is_ambiguous[candidate_table.synsets[np.repeat(counts > 1, counts)]] = True
    arrays: dict[str, Any] = {
        "names": np.frombuffer("\n".join(sources.synset_ids).encode(), np.uint8),
        "form_keys": hash_words(senses_by_form),
        "form_features": compute_stem_features(list(senses_by_form)),
        "sense_counts": np.diff(candidates.starts).astype(np.uint8),
        "senses": candidates.synsets,
        "handicaps": candidates.sense_penalties,
        **_compute_stem_rates(texts),
        **_build_hierarchy(sources),
        **compute_gloss_weights(count_gloss_terms(sources, texts), is_ambiguous),
    }
    np.savez(WORDNET_FILE, **arrays)
    for corpus in ("wordnet", "semcor"):
        shutil.copyfile(
            sources.corpora_directory / corpus / "LICENSE", WORDNET_FILE.with_name(f"LICENSE-{corpus}.txt")
        )
