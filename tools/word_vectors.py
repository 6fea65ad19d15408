"""Compiles the word vectors: WordLlama's and MiniLM's, concatenated and reduced to principal components."""

import importlib.metadata
import json
import re
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from shoal.text.keys import hash_words
from shoal.vectors.encoder import Encoder
from shoal.vectors.word_vectors import CONTINUATION, WORD_VECTORS_FILE

DIMENSIONS = 128  # doubling it adds 0.004 BCubed F1, and doubles the cost of dense vector operations
_MINILM_MODEL = "Xenova/all-MiniLM-L6-v2"
_MINILM_WEIGHT = 0.7  # norm of the MiniLM part, relative to the WordLlama part
_WORD_START = "\u2581"
_PIECE_PATTERN = re.compile(f"({CONTINUATION})?[a-z0-9\u00df-\u00f6\u00f8-\u017f]+")
# A proper noun is a single token only when capitalised, so a word's vector averages three letter cases.
# The weight of a case is multiplied by _TOKEN_WEIGHT_DECAY per token, which favours short tokenisations.
_CASE_WEIGHTS = ((str.lower, 1.0), (str.capitalize, 1.0), (str.upper, 0.3))
_TOKEN_WEIGHT_DECAY = 0.3


class WordLlama:
    """The token embeddings and the tokenizer of the installed `wordllama` package."""

    def __init__(self) -> None:
        package_directory = Path(str(importlib.metadata.distribution("wordllama").locate_file("wordllama")))
        self.embeddings = load_file(package_directory / "weights/l2_supercat_256.safetensors")[
            "embedding.weight"
        ].astype(np.float32)
        self.tokenizer = Tokenizer.from_file(
            package_directory / "tokenizers/l2_supercat_tokenizer_config.json"
        ).compile()
        self.ids: dict[str, int] = self.tokenizer.get_vocab()

    def list_pieces(self) -> set[str]:
        """Return the vocabulary in lower case and WordPiece notation."""
        lowercase_tokens = {token.lower() for token in self.ids}
        return {
            token[1:] if token.startswith(_WORD_START) else CONTINUATION + token for token in lowercase_tokens
        }

    def embed_piece(self, piece: str) -> np.ndarray:
        """Return the weighted mean embedding of `piece` over its letter cases, or zeros if it is unknown."""
        tokenisations = []
        for convert_case, weight in _CASE_WEIGHTS:
            text = convert_case(piece.removeprefix(CONTINUATION))
            if not piece.startswith(CONTINUATION):
                tokenisations.append(
                    (list(self.tokenizer.encode(text, add_special_tokens=False).ids), weight)
                )
            elif text in self.ids:
                tokenisations.append(([self.ids[text]], weight))
        vectors = [self.embeddings[ids].sum(axis=0) for ids, _ in tokenisations] or [
            np.zeros(self.embeddings.shape[1])
        ]
        return np.average(
            vectors, 0, [weight * _TOKEN_WEIGHT_DECAY ** len(ids) for ids, weight in tokenisations] or [1]
        )


def _normalise_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _compute_principal_components(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the top `count` principal directions of `rows` as columns, and their variances."""
    variances, directions = np.linalg.eigh(rows.T @ rows)
    return directions[:, ::-1][:, :count], variances[::-1][:count]


def compute_source_vectors() -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the word pieces, their WordLlama vectors and their MiniLM vectors, one row per piece."""
    wordllama = WordLlama()
    minilm_vocabulary = json.loads(Path(hf_hub_download(_MINILM_MODEL, "tokenizer.json")).read_text())[
        "model"
    ]["vocab"]
    words = {word for word in minilm_vocabulary if not word.startswith(CONTINUATION)}
    pieces = sorted(filter(_PIECE_PATTERN.fullmatch, wordllama.list_pieces() | words))
    wordllama_vectors = np.array([wordllama.embed_piece(piece) for piece in pieces], np.float32)
    pieces = [piece for piece, row in zip(pieces, wordllama_vectors, strict=True) if row.any()]
    wordllama_vectors = wordllama_vectors[wordllama_vectors.any(axis=1)]
    return (
        pieces,
        wordllama_vectors,
        Encoder(_MINILM_MODEL).encode([piece.removeprefix(CONTINUATION) for piece in pieces]),
    )


def combine_vectors(wordllama_vectors: np.ndarray, minilm_vectors: np.ndarray) -> np.ndarray:
    """Return `wordllama_vectors` and `minilm_vectors` combined, with shape [pieces, DIMENSIONS].

    The result keeps WordLlama's relative norms, because its training gives informative words a larger norm.
    """
    centred = minilm_vectors - minilm_vectors.mean(axis=0)
    directions, variances = _compute_principal_components(centred, wordllama_vectors.shape[1])
    concatenated = np.hstack(
        [
            _normalise_rows(wordllama_vectors),
            _MINILM_WEIGHT * _normalise_rows(centred @ directions / variances**0.25),
        ]
    )
    norms = np.linalg.norm(wordllama_vectors, axis=1, keepdims=True)
    return (
        _normalise_rows(concatenated @ _compute_principal_components(concatenated, DIMENSIONS)[0])
        * norms
        / np.median(norms)
    )


def save_word_vectors(pieces: list[str], vectors: np.ndarray) -> None:
    """Write the word vector file: one row of `vectors`, quantised to int8, per item of `pieces`."""
    scales = np.abs(vectors).max(axis=1, keepdims=True) / 127
    np.savez(
        WORD_VECTORS_FILE,
        keys=hash_words(pieces),
        table=np.rint(vectors / scales).astype(np.int8),
        scales=scales.ravel().astype(np.float32),
        lengths=np.linalg.norm(vectors, axis=1).astype(np.float32),
    )


def compile_word_vectors() -> None:
    """Compute the word vectors and write their file."""
    pieces, wordllama_vectors, minilm_vectors = compute_source_vectors()
    save_word_vectors(pieces, combine_vectors(wordllama_vectors, minilm_vectors))
