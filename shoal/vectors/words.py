"""Parses texts into content words. Each distinct form is looked up once per batch."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.jit import kernel
from shoal.lexicon.lesk import Candidates, Targets, disambiguate_senses
from shoal.lexicon.parameters import LeskParameters
from shoal.lexicon.wordnet import load_wordnet
from shoal.settings.text import TextSettings
from shoal.text.keys import EMPTY_KEY, extend_key
from shoal.text.sentences import Sentences, find_sentences
from shoal.text.stems import compute_stem_features
from shoal.text.stop_words import STOP_WORD, get_word_roles
from shoal.text.strip_patterns import check_strip_pattern, get_strip_pattern
from shoal.text.tokens import IN_QUOTE, LINE_BREAK, Tokens, tokenise_texts


@dataclass(frozen=True)
class ParsedTexts:
    """A batch split into tokens and sentences."""

    texts: Sequence[str]  # without the matches of the strip patterns
    tokens: Tokens
    sentences: Sentences
    lexicon_entries: np.ndarray  # int32 [forms]: the index in `WordNet.forms`, or -1
    form_features: np.ndarray  # int32 [forms]: the stem, or -1 for a stop word
    sentence_keys: np.ndarray  # uint64 [sentences]: a hash of the stems
    sentence_sizes: np.ndarray  # int32 [sentences]: the number of content words
    enrich: str
    lesk: LeskParameters

    def select_words(self, sentence_mask: np.ndarray) -> Words:
        """Return the content words of the sentences in `sentence_mask`, which is bool [sentences]."""
        tokens, sentences = self.tokens, self.sentences
        columns = _gather_content_words(
            sentences.starts,
            sentences.bounds,
            sentence_mask,
            tokens.forms,
            tokens.separators,
            self.form_features,
        )
        return Words(*columns, self, sentence_mask)

    def select_best_sentences(self, ranks: np.ndarray) -> np.ndarray:
        """Return bool [sentences]: in each text, the sentences of the lowest rank that has a content word.

        `ranks` is uint8 [sentences].
        """
        return _mask_lowest_rank(self.sentences.starts, self.sentence_sizes, ranks)


@dataclass(frozen=True)
class Words:
    """The content words of a batch, in order. Text i has the words `starts[i]:starts[i + 1]`."""

    starts: np.ndarray  # int64 [texts + 1]
    sentences: np.ndarray  # int32 [words]: the sentence index in the batch, non-decreasing
    forms: np.ndarray  # int32 [words]: an index into `spellings`
    features: np.ndarray  # int32 [words]: the stem
    adjacent: np.ndarray  # bool [words]: whether only a space or a hyphen separates it from the previous word
    token_indices: np.ndarray  # int32 [words]: an index into the batch's tokens
    parsed: ParsedTexts
    sentence_mask: np.ndarray  # bool [sentences]: the selected sentences

    def filter_words(self, mask: np.ndarray) -> Words:
        """Return the words for which `mask`, bool [words], is true."""
        adjacent = self.adjacent & np.roll(mask, 1)
        columns = self.sentences, self.forms, self.features, adjacent, self.token_indices
        sentences, forms, features, adjacent, token_indices = (column[mask] for column in columns)
        starts = np.cumulative_sum(mask, include_initial=True)[self.starts]
        return Words(
            starts, sentences, forms, features, adjacent, token_indices, self.parsed, self.sentence_mask
        )

    @functools.cached_property
    def form_strings(self) -> list[str]:
        """The string of each form of the batch."""
        return self.parsed.tokens.decode_forms()

    @functools.cached_property
    def synsets(self) -> np.ndarray:
        """int32 [words]: the sense of each noun and verb, or -1."""
        return self.resolve_senses(self.starts, np.arange(len(self.forms)))[0]

    def resolve_senses(self, starts: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the synset (-1 unless a noun or verb) and its probability for each selected word.

        `positions` has ascending word indices, and `starts` the offset of each text in `positions`.
        """
        if self.parsed.enrich == "none":
            return np.full(len(positions), -1, np.int32), np.ones(len(positions), np.float32)
        lexicon = load_wordnet()
        synsets, confidence = disambiguate_senses(
            lexicon,
            Candidates(lexicon.sense_starts, lexicon.senses, lexicon.sense_penalties),
            self.starts,
            self.features,
            Targets(starts, positions, self.parsed.lexicon_entries.take(self.forms.take(positions))),
            self.parsed.lesk.window_size if self.parsed.enrich == "lesk" else 0,
            self.parsed.lesk.overlap_weight,
        )
        return np.where(lexicon.has_hypernyms.take(synsets), synsets, np.int32(-1)), confidence


def validate_text_settings(settings: TextSettings, texts: Sequence[str]) -> TextSettings:
    """Return the `settings` of a new generation without empty strip patterns, which mean "no pattern".

    Raises ShoalError if a pattern times out on `texts`. Stored settings are never validated.
    """
    patterns = tuple(filter(None, settings.strip_pattern))
    for pattern in patterns:
        check_strip_pattern(pattern, texts)
    return dataclasses.replace(settings, strip_pattern=patterns)


class Parser:
    """Tokenises and stems texts under the text `settings`, and passes the `lesk` parameters to the result.

    It keeps no state between batches, so it is thread-safe and its memory does not grow with the vocabulary.
    """

    def __init__(self, settings: TextSettings, lesk: LeskParameters) -> None:
        self._lesk = lesk
        self._enrich = settings.enrich
        self._patterns = [get_strip_pattern(pattern) for pattern in settings.strip_pattern]
        self._stop_stems = compute_stem_features(tokenise_texts(settings.stop_word).decode_forms())

    def parse_texts(self, texts: Sequence[str]) -> ParsedTexts:
        """Return the tokens, sentences and stems of `texts`, after applying the strip patterns."""
        for pattern in self._patterns:
            texts = pattern.strip_texts(texts)
        lexicon, tokens = load_wordnet(), tokenise_texts(texts)
        entries, roles = lexicon.forms.find_indices(tokens.keys), get_word_roles(tokens.keys)
        features = lexicon.form_features.take(entries)
        unknown_forms = np.flatnonzero(entries < 0)
        features[unknown_forms] = compute_stem_features(tokens.decode_forms(unknown_forms))
        features[roles & STOP_WORD != 0] = -1
        if len(self._stop_stems):
            features[np.isin(features, self._stop_stems)] = -1
        sentences = find_sentences(tokens, roles.take(tokens.forms))
        keys, sizes = _hash_sentences(sentences.bounds, tokens.forms, features)
        return ParsedTexts(texts, tokens, sentences, entries, features, keys, sizes, self._enrich, self._lesk)


@kernel
def _hash_sentences(
    bounds: np.ndarray, forms: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the uint64 hash and the int32 content word count of each sentence.

    `bounds` is [sentences + 1], `forms` is [tokens], and `features` is [forms], with -1 for a stop word.
    """
    keys, sizes = np.empty(len(bounds) - 1, np.uint64), np.empty(len(bounds) - 1, np.int32)
    for sentence in range(len(keys)):
        key, size = EMPTY_KEY, 0
        for token in range(bounds[sentence], bounds[sentence + 1]):
            key = extend_key(key, features[forms[token]] + 1)
            size += features[forms[token]] >= 0
        keys[sentence], sizes[sentence] = key, size
    return keys, sizes


@kernel
def _mask_lowest_rank(starts: np.ndarray, sizes: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return bool [sentences]. `starts` is [texts + 1], and `sizes` and `ranks` are [sentences]."""
    sentence_mask = np.empty(len(ranks), np.bool_)
    for text in range(len(starts) - 1):
        min_rank = 255
        for sentence in range(starts[text], starts[text + 1]):
            if sizes[sentence] and ranks[sentence] < min_rank:
                min_rank = ranks[sentence]
        for sentence in range(starts[text], starts[text + 1]):
            sentence_mask[sentence] = ranks[sentence] == min_rank
    return sentence_mask


@kernel
def _gather_content_words(
    sentence_starts: np.ndarray,
    bounds: np.ndarray,
    sentence_mask: np.ndarray,
    token_forms: np.ndarray,
    separators: np.ndarray,
    form_features: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the first six arrays of `Words`.

    `sentence_starts` is [texts + 1], `bounds` [sentences + 1], `sentence_mask` [sentences], `token_forms` and
    `separators` [tokens], and `form_features` [forms].
    """
    capacity, count = len(token_forms), 0
    starts, adjacent = np.zeros(len(sentence_starts), np.int64), np.empty(capacity, np.bool_)
    sentences = np.empty(capacity, np.int32)
    forms = np.empty(capacity, np.int32)
    features = np.empty(capacity, np.int32)
    token_indices = np.empty(capacity, np.int32)
    for text in range(len(starts) - 1):
        for sentence in range(sentence_starts[text], sentence_starts[text + 1]):
            is_content_word = False  # refers to the previous token until it is reassigned
            for token in range(bounds[sentence], bounds[sentence + 1] if sentence_mask[sentence] else 0):
                # Every token is written, and the next one overwrites a stop word. This avoids a slow branch.
                sentences[count], forms[count], token_indices[count] = sentence, token_forms[token], token
                features[count] = form_features[token_forms[token]]
                adjacent[count] = is_content_word & (separators[token] & ~(LINE_BREAK | IN_QUOTE) == 0)
                is_content_word = features[count] >= 0
                count += is_content_word
        starts[text + 1] = count
    return starts, sentences[:count], forms[:count], features[:count], adjacent[:count], token_indices[:count]
