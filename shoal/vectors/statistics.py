"""The corpus statistics of a feature space. They are plain data, stored with the generation."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
import xxhash

from shoal.lexicon.wordnet import load_wordnet
from shoal.text.keys import KeyTable
from shoal.text.sentences import BODY, BOILERPLATE, QUOTE
from shoal.text.stems import STEM_FEATURE_COUNT, compute_stem_features
from shoal.vectors.coherence import (
    are_quotes_on_topic,
    compute_topicality,
    find_boilerplate,
    find_boilerplate_shingles,
)
from shoal.vectors.matrix import FEATURE_COUNT
from shoal.vectors.parameters import CorpusParameters, TermParameters, VectorParameters
from shoal.vectors.rows import sum_duplicates
from shoal.vectors.shingles import remove_shingles
from shoal.vectors.word_vectors import load_word_vectors
from shoal.vectors.words import ParsedTexts, Words


class CorpusStatistics(msgspec.Struct, frozen=True):
    # The number of distinct non-empty texts in the sample.
    text_count: int = msgspec.field(name="texts", default=0)
    stems: bytes = b""  # int32, ascending
    frequencies: bytes = b""  # int32 [stems]: document frequencies
    topicality: bytes = b""  # float16 [stems]
    # The fraction of content words that are not in WordNet.
    unknown_word_fraction: float = msgspec.field(name="foreign", default=0.0)
    boilerplate: bytes = b""  # uint64: keys of sentences
    keeps_quotes: bool = False  # whether quotations count as body text
    centre: bytes = b""  # float32 [dimensions] of the dense channel
    whitening: bytes = b""  # float32 [dimensions, dimensions]; empty until it is fitted on clusters
    shingles: bytes = b""  # uint64: keys of the shingles that are boilerplate
    discounts: bytes = b""  # float16 [stems]: weight multipliers; empty in a space of format 1

    def compute_idf(self, parameters: TermParameters) -> np.ndarray:
        """Return the idf, float32 [FEATURE_COUNT], smoothed by the general English prior of `parameters`."""
        lexicon, stems = load_wordnet(), np.frombuffer(self.stems, np.int32)
        frequencies = np.full(
            FEATURE_COUNT, parameters.unseen_document_frequency if not self.text_count else 1, np.float32
        )
        frequencies[lexicon.common_stems] -= parameters.prior_text_count * np.expm1(
            -parameters.prior_text_words * lexicon.stem_rates
        )
        frequencies[stems] += np.frombuffer(self.frequencies, np.int32)
        np.divide(self.text_count + parameters.prior_text_count + 2, frequencies, out=frequencies)
        return np.log(frequencies, out=frequencies)

    def get_discounts(self, features: np.ndarray) -> np.ndarray:
        """Return the discount of each of the stem `features`; 1 for a stem that the corpus lacks."""
        if not self.discounts:
            return np.ones(len(features))
        stems = np.frombuffer(self.stems, np.int32)
        indices = np.searchsorted(stems, features).clip(max=len(stems) - 1)
        return np.where(stems[indices] == features, np.frombuffer(self.discounts, np.float16)[indices], 1)

    def compute_stem_weights(self, idf: np.ndarray, parameters: TermParameters) -> np.ndarray:
        """Return float32 [STEM_FEATURE_COUNT]: a weight multiplier for each stem, typically near 1.

        It is the product of the discount, the scaled `idf` and the topicality. The last two are raised to
        their exponents in `parameters`.
        """
        unknown_fractions = [parameters.english_unknown_fraction, parameters.foreign_unknown_fraction]
        exponent = np.interp(
            self.unknown_word_fraction, unknown_fractions, [parameters.english_idf_exponent, 1]
        )
        stem_weights = (idf[:STEM_FEATURE_COUNT] / np.float32(parameters.reference_idf)) ** np.float32(
            exponent
        )
        topicality = np.frombuffer(self.topicality, np.float16).astype(np.float32)
        stems = np.frombuffer(self.stems, np.int32)
        stem_weights[stems] *= topicality**parameters.topicality_exponent
        stem_weights[stems] *= np.frombuffer(self.discounts, np.float16) if self.discounts else 1
        return stem_weights


class Cleaner:
    """Selects the body of each text or, if that is empty, its quotations or, failing those, its boilerplate.

    `statistics` has the learned boilerplate, and says whether quotations count as body text.
    """

    def __init__(self, statistics: CorpusStatistics) -> None:
        self._boilerplate = KeyTable(np.frombuffer(statistics.boilerplate, np.uint64))
        self._shingles = KeyTable(np.frombuffer(statistics.shingles, np.uint64))
        self._ranks = np.array([BODY, BODY if statistics.keeps_quotes else QUOTE, BOILERPLATE], np.uint8)

    def classify_sentences(self, parsed: ParsedTexts) -> np.ndarray:
        """Return uint8 [sentences]: the sections of `parsed`, with learned boilerplate as `BOILERPLATE`."""
        is_boilerplate = self._boilerplate.find_indices(parsed.sentence_keys) >= 0
        return np.where(is_boilerplate, np.uint8(BOILERPLATE), parsed.sentences.sections)

    def select_words(self, parsed: ParsedTexts) -> Words:
        """Return the content words of the best-ranked non-empty section of each text of `parsed`."""
        ranks = self._ranks.take(self.classify_sentences(parsed))
        words = parsed.select_words(parsed.select_best_sentences(ranks))
        return remove_shingles(words, self._shingles) if len(self._shingles.keys) else words


def draw_sample(texts: Iterable[str], parameters: CorpusParameters) -> list[str]:
    """Return a uniform sample of the distinct `texts`, whatever their order, in one pass and bounded memory.

    `parameters` limits the size of the sample and the length of each text.
    """
    sampling_rate = 1.0
    character_count = 0
    sample: dict[str, float] = {}
    for text in texts:
        text = text[: parameters.max_text_characters]
        priority = xxhash.xxh3_64_intdigest(text.encode(errors="replace")) / 2**64
        if priority < sampling_rate and text not in sample:
            sample[text] = priority
            character_count += len(text)
            while len(sample) > parameters.max_texts or character_count > parameters.max_characters:
                sampling_rate *= 0.8
                sample = {text: priority for text, priority in sample.items() if priority < sampling_rate}
                character_count = sum(map(len, sample))
    return sorted(sample, key=sample.__getitem__)


def _drop_duplicate_texts(words: Words) -> Words:
    """Return `words` with every duplicate message emptied, because duplicates inflate topicality."""
    parsed, starts = words.parsed, words.parsed.sentences.starts
    message_hashes = np.diff(
        np.cumulative_sum(parsed.sentence_keys * words.sentence_mask, include_initial=True)[starts]
    )
    is_first = np.zeros(len(message_hashes), bool)
    is_first[np.unique(message_hashes, return_index=True)[1]] = True
    return parsed.select_words(words.sentence_mask & np.repeat(is_first, np.diff(starts)))


def _find_common_stems(texts: Sequence[str]) -> np.ndarray:
    """Return the stem features of the words that `texts` have more often in lower case than capitalised."""
    counts = Counter(re.findall(r"\w+", " ".join(texts)))
    return compute_stem_features(
        [word for word, count in counts.items() if word.islower() and count >= counts[word.capitalize()]]
    )


def compute_statistics(
    parsed: ParsedTexts, parameters: VectorParameters, favours_names: bool
) -> CorpusStatistics:
    """Return the statistics of the corpus sample `parsed` under the tuned `parameters`.

    With `favours_names`, lower-case words are discounted. The centre and the whitening are left empty: they
    are fitted on vectors, which need the other fields.
    """
    replace = msgspec.structs.replace
    split = load_word_vectors().split_forms_with_fallback(parsed.tokens, parameters.embedding.max_word_pieces)
    cleaning = CorpusStatistics(boilerplate=find_boilerplate(parsed, split, parameters.cleaning).tobytes())
    sections = Cleaner(cleaning).classify_sentences(parsed)
    cleaning = replace(
        cleaning, keeps_quotes=are_quotes_on_topic(parsed, split, sections, parameters.cleaning)
    )
    words = _drop_duplicate_texts(Cleaner(cleaning).select_words(parsed))
    shingles = find_boilerplate_shingles(words, split, parameters.cleaning)
    words = remove_shingles(words, KeyTable(shingles))
    _, first_entries, _ = sum_duplicates(
        words.starts, words.features, np.ones(len(words.features), np.float32)
    )
    stems, frequencies = np.unique(words.features[first_entries], return_counts=True)
    recurring_stems, scores = compute_topicality(words, split, parameters.terms)
    stem_topicality = np.ones(len(stems), np.float16)
    stem_topicality[np.searchsorted(stems, recurring_stems)] = scores
    text_count = int(np.count_nonzero(np.diff(words.starts)))
    discounts = 1 - ((frequencies - 1) / max(text_count - 1, 1)) ** parameters.terms.shared_stem_exponent
    discounts = discounts.clip(parameters.terms.min_shared_stem_weight)
    if favours_names:
        discounts[np.isin(stems, _find_common_stems(parsed.texts))] *= parameters.terms.common_word_weight
    return replace(
        cleaning,
        text_count=text_count,
        stems=stems.tobytes(),
        frequencies=frequencies.astype(np.int32).tobytes(),
        topicality=stem_topicality.tobytes(),
        unknown_word_fraction=int(np.count_nonzero(parsed.lexicon_entries[words.forms] < 0))
        / max(len(words.forms), 1),
        shingles=shingles.tobytes(),
        discounts=discounts.astype(np.float16).tobytes(),
    )
