"""The feature space: text -> vector.

A vector has three channels: the stems of the key terms, their WordNet concepts, and a dense one from word
vectors or an encoder. A space is immutable, so threads can share it, and a text has the same vector in any
batch and any process.
"""

import copy
import dataclasses
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from shoal.errors import ShoalError
from shoal.lexicon.wordnet import load_wordnet
from shoal.settings.text import TextSettings
from shoal.vectors.concepts import FIRST_CONCEPT_FEATURE, build_concept_channel
from shoal.vectors.dense import compute_mean_direction, normalise_rows, recentre_rows
from shoal.vectors.encoder import load_encoder
from shoal.vectors.matrix import Vectors
from shoal.vectors.parameters import DEFAULT_VECTOR_PARAMETERS, VectorParameters
from shoal.vectors.prose import build_encoder_inputs
from shoal.vectors.rows import SparseRows, compute_squared_norms, concatenate_channels
from shoal.vectors.statistics import Cleaner, CorpusStatistics, compute_statistics, draw_sample
from shoal.vectors.terms import Terms, extract_key_terms
from shoal.vectors.whitening import apply_whitening, learn_whitening
from shoal.vectors.word_vectors import SplitForms, load_word_vectors
from shoal.vectors.words import Parser, Words, validate_text_settings

FORMAT = 2
_MIN_FINGERPRINT_COSINE = 0.98  # below 1, because rounding differs between processors
_MIN_CHANNEL_WEIGHT = 1e-6  # keeps a vector non-zero if the text's other channels are empty


class StoredSpace(msgspec.Struct):
    format: int
    settings: TextSettings
    statistics: CorpusStatistics
    fingerprint: bytes  # float32: `Encoder.fingerprint`, or empty without an encoder


class _FormatHeader(msgspec.Struct):
    format: int


def _is_same_encoder(stored_fingerprint: np.ndarray, fingerprint: np.ndarray) -> bool:
    if len(stored_fingerprint) != len(fingerprint):
        return False
    cosine = np.vecdot(*normalise_rows(np.stack([stored_fingerprint, fingerprint])))
    return not cosine < _MIN_FINGERPRINT_COSINE


class FeatureSpace:
    """Vectorises texts under the text `settings`, the corpus `statistics` and the tuned `parameters`."""

    def __init__(
        self,
        settings: TextSettings,
        statistics: CorpusStatistics,
        parameters: VectorParameters = DEFAULT_VECTOR_PARAMETERS,
    ) -> None:
        self.parameters = parameters
        self.settings, self.statistics = settings, statistics
        self.idf = statistics.compute_idf(parameters.terms)  # float32 [FEATURE_COUNT]
        self._stem_weights = statistics.compute_stem_weights(self.idf, parameters.terms)
        self._parser = Parser(settings, parameters.lesk)
        self._cleaner = Cleaner(statistics)
        embedding = parameters.embedding
        self._encoder = (
            load_encoder(settings.encoder, embedding.max_encoder_tokens) if settings.encoder else None
        )
        default_weight = embedding.encoder_weight if self._encoder else embedding.word_vector_weight
        self._dense_weight = (
            default_weight if settings.embedding_weight is None else settings.embedding_weight
        )
        self.dimensions = (self._encoder or load_word_vectors()).dimensions
        self._centre = np.frombuffer(statistics.centre or bytes(4 * self.dimensions), np.float32).copy()
        self._whitening = np.frombuffer(statistics.whitening, np.float32).reshape(-1, self.dimensions).copy()

    @classmethod
    def fit(
        cls,
        texts: Iterable[str],
        settings: TextSettings,
        parameters: VectorParameters = DEFAULT_VECTOR_PARAMETERS,
        favours_names: bool = False,
    ) -> FeatureSpace:
        """Return a space with the text `settings` and tuned `parameters`, fitted on a sample of `texts`.

        `texts` is iterated once. If it is empty (a cold start), general English word frequencies are used.
        With `favours_names`, capitalised words get more weight than others.
        """
        sample = draw_sample(texts, parameters.corpus)
        if not sample:
            return cls(validate_text_settings(settings, []), CorpusStatistics(), parameters)
        parsed = Parser(settings, parameters.lesk).parse_texts(sample)
        statistics = compute_statistics(parsed, parameters, favours_names)
        embedding = parameters.embedding
        uncentred_space = cls(settings, statistics, parameters)
        dense = uncentred_space.vectorise_texts(sample[: embedding.centring_text_count]).dense
        scale = embedding.centring_fraction * len(dense) / (len(dense) + embedding.centring_prior_count)
        centre = compute_mean_direction(dense) * np.float32(scale)
        return cls(settings, msgspec.structs.replace(statistics, centre=centre.tobytes()), parameters)

    def fit_whitening(self, vectors: Vectors, groups: np.ndarray) -> tuple[FeatureSpace, Vectors]:
        """Return a copy of this unwhitened space with a whitening matrix, and `vectors` transformed into it.

        `groups` is int [rows]: the cluster of each vector, or a negative number to ignore it.
        """
        assert not len(self._whitening)
        space = copy.copy(self)
        space._whitening = whitening = learn_whitening(vectors.dense, groups, self.parameters.whitening)
        space.statistics = msgspec.structs.replace(self.statistics, whitening=whitening.tobytes())
        return space, dataclasses.replace(vectors, dense=apply_whitening(vectors.dense, whitening))

    def with_shingles(self, shingles: np.ndarray) -> FeatureSpace:
        """Return a copy of this space in which the uint64 keys `shingles` are boilerplate too."""
        all_shingles = np.union1d(np.frombuffer(self.statistics.shingles, np.uint64), shingles)
        space = copy.copy(self)
        space.statistics = msgspec.structs.replace(self.statistics, shingles=all_shingles.tobytes())
        space._cleaner = Cleaner(space.statistics)
        return space

    def to_bytes(self) -> bytes:
        """Return the settings, the statistics and the encoder's fingerprint as MessagePack."""
        fingerprint = self._encoder.fingerprint.tobytes() if self._encoder else b""
        return msgspec.msgpack.encode(StoredSpace(FORMAT, self.settings, self.statistics, fingerprint))

    @classmethod
    def from_bytes(
        cls, data: bytes, parameters: VectorParameters = DEFAULT_VECTOR_PARAMETERS
    ) -> FeatureSpace:
        """Return the space that `to_bytes` encoded as `data`. The tuned `parameters` are not stored in it.

        Raises ShoalError if the format is newer than this release's, or if the encoder model has changed.
        """
        if (version := msgspec.msgpack.decode(data, type=_FormatHeader).format) > FORMAT:
            raise ShoalError(
                f"The feature space has format {version}, and this release reads {FORMAT}: upgrade Shoal."
            )
        stored = msgspec.msgpack.decode(data, type=StoredSpace)
        if name := stored.settings.encoder:
            stored_fingerprint = np.frombuffer(stored.fingerprint, np.float32)
            fingerprint = load_encoder(name, parameters.embedding.max_encoder_tokens).fingerprint
            if not _is_same_encoder(stored_fingerprint, fingerprint):
                raise ShoalError(
                    f"The encoder {name} is not the model that this generation was built with: "
                    "restore the original model, or bootstrap into a new store."
                )
        return cls(stored.settings, stored.statistics, parameters)

    def extract_words(self, texts: Sequence[str]) -> Words:
        """Return the content words of `texts`, without boilerplate and off-topic quotations."""
        return self._cleaner.select_words(self._parser.parse_texts(texts))

    def vectorise_texts(self, texts: Sequence[str]) -> Vectors:
        """Return one row for each of `texts`: a unit vector, or zero if the text has no usable word."""
        words = self.extract_words(texts)
        split = load_word_vectors().split_forms(
            words.parsed.tokens, self.parameters.embedding.max_word_pieces
        )
        terms = extract_key_terms(
            words, split, self.parameters.terms, self._stem_weights, self.settings.key_term_threshold
        )
        channels = [SparseRows(terms.starts, terms.features, terms.weights)]
        channel_weights = [self.settings.stem_weight]
        if self.settings.has_concepts:
            channels.append(build_concept_channel(words, terms, self.parameters.concepts))
            channel_weights.append(self.settings.concept_weight)
        dense, coverage = self._embed_texts(words, split, terms)

        # Both sparse channels are divided by the norm of the stems, so a single weak concept stays weak.
        squared_norms = np.stack(
            [compute_squared_norms(channel.starts, channel.weights) for channel in channels]
        )
        gains = np.maximum(channel_weights, _MIN_CHANNEL_WEIGHT)[:, None] / np.maximum(
            squared_norms[0], 1e-30
        )
        dense_squared_norms = coverage * self._dense_weight
        total_squared_norms = np.maximum((gains * squared_norms).sum(axis=0) + dense_squared_norms, 1e-30)
        recentre_rows(
            dense, self._centre, np.sqrt(dense_squared_norms / total_squared_norms, dtype=np.float32)
        )
        if len(self._whitening):
            dense = apply_whitening(dense, self._whitening)
        scales = np.sqrt(gains / total_squared_norms).astype(np.float32)
        return Vectors(*concatenate_channels(channels, scales), dense)

    def get_feature_names(self, text: str) -> dict[int, str]:
        """Return a name for each sparse feature of `text`: the stem's first form there, or a synset name."""
        words = self.extract_words([text])
        word_by_stem = {
            int(stem): words.form_strings[form]
            for stem, form in zip(words.features[::-1], words.forms[::-1], strict=True)
        }
        features = self.vectorise_texts([text]).features.tolist()
        return {
            feature: word_by_stem[feature]
            if feature < FIRST_CONCEPT_FEATURE
            else load_wordnet().get_synset_name(feature - FIRST_CONCEPT_FEATURE)
            for feature in features
        }

    def _embed_texts(self, words: Words, split: SplitForms, terms: Terms) -> tuple[np.ndarray, np.ndarray]:
        """Return the dense rows, and the fraction of each text's squared term weight that they represent."""
        if self._encoder is None:
            has_vector = (split.pieces[:, 0] >= 0).take(terms.forms).astype(np.float32)
            dense = load_word_vectors().embed_rows(split, terms.starts, terms.forms, terms.coefficients)
            # Coverage scales the channel, so that one word such as "usb" cannot dominate a Chinese page.
            squared_norms = compute_squared_norms(terms.starts, terms.weights)
            covered_squared_norms = compute_squared_norms(terms.starts, terms.weights * has_vector)
            return dense, covered_squared_norms / np.maximum(squared_norms, 1e-30)
        return self._encoder.encode(build_encoder_inputs(words)), np.diff(terms.starts) > 0
