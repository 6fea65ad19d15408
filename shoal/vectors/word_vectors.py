"""The shipped word vectors. An out-of-vocabulary word is the sum of its greedy longest-match pieces."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shoal.jit import CACHE_LINE_BYTES, kernel, prefetch
from shoal.text.keys import EMPTY_KEY, KeyTable, extend_key, find_slot, hash_words
from shoal.text.tokens import Tokens

WORD_VECTORS_FILE = Path(__file__).parent / "data" / "word_vectors.npz"
CONTINUATION = "##"  # the prefix of a piece that continues a word
_MAX_PIECE_LENGTH = 14  # bytes
_NEWLINE = 10  # the byte that terminates each form in `Tokens.form_bytes`
_PREFETCH_DISTANCE = 6  # entries


class SplitForms(NamedTuple):
    """The word pieces of each form of a batch, as row indices of the embedding table."""

    pieces: np.ndarray  # int32 [forms, max_pieces]: valid up to the first -1
    norms: np.ndarray  # float32 [forms]: the approximate norm of their sum; 1 (typical) without a vector


class WordVectors:
    """The quantised embedding table of words and word pieces."""

    def __init__(self) -> None:
        with np.load(WORD_VECTORS_FILE) as arrays:
            self._keys = KeyTable(arrays["keys"])
            self._table: np.ndarray = arrays["table"]  # int8 [pieces, dimensions]
            self._scales: np.ndarray = arrays["scales"]  # float32 [pieces]
            self._norms: np.ndarray = arrays["lengths"]  # float32 [pieces]
        self._continuation_key = hash_words([CONTINUATION])
        self.dimensions: int = self._table.shape[1]

    def split_forms(self, tokens: Tokens, max_pieces: int) -> SplitForms:
        """Return the pieces of each form of `tokens`. A form that needs over `max_pieces` gets none."""
        key_table = self._keys
        forms = key_table.find_indices(tokens.keys), tokens.offsets, tokens.form_bytes
        return SplitForms(
            *_split_into_pieces(
                *forms, key_table.slots, key_table.keys, self._continuation_key, self._norms, max_pieces
            )
        )

    def split_forms_with_fallback(self, tokens: Tokens, max_pieces: int) -> SplitForms:
        """Return `split_forms` of `tokens` and `max_pieces`, with a hashed piece for each form that has none.

        That piece's vector is arbitrary, but it makes the texts that share the form similar.
        """
        split = self.split_forms(tokens, max_pieces)
        is_missing = split.pieces[:, 0] < 0
        split.pieces[is_missing] = -1
        split.pieces[is_missing, 0] = tokens.keys[is_missing] % np.uint64(len(self._table))
        return split

    def embed_rows(
        self, split: SplitForms, starts: np.ndarray, forms: np.ndarray, coefficients: np.ndarray
    ) -> np.ndarray:
        """Return float32 [rows, dimensions]: the weighted sum of the word vectors of each row.

        Args:
            split: The word pieces of the batch's forms.
            starts: int64 [rows + 1]: the offsets of the rows in `forms`.
            forms: int32 [entries]: form indices.
            coefficients: float32 [entries]: the weight of each entry.
        """
        return _sum_piece_vectors(starts, forms, coefficients, split.pieces, self._table, self._scales)


@functools.cache
def load_word_vectors() -> WordVectors:
    """Return the shipped word vectors, which are loaded once per process."""
    return WordVectors()


@kernel
def _split_into_pieces(
    exact_matches: np.ndarray,
    offsets: np.ndarray,
    form_bytes: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    continuation_key: np.ndarray,
    piece_norms: np.ndarray,
    max_pieces: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the two arrays of `SplitForms`.

    `exact_matches` is [forms]: the table row of the entire form, or -1. `offsets` and `form_bytes` are those
    of `Tokens`, and `slots` and `keys` those of the pieces' `KeyTable`. `continuation_key` is uint64 [1], and
    `piece_norms` float32 [pieces].
    """
    pieces, norms = (
        np.empty((len(exact_matches), max_pieces), np.int32),
        np.empty(len(exact_matches), np.float32),
    )
    for form in range(len(exact_matches)):
        pieces[form, 0], pieces[form, 1] = exact_matches[form], -1
        if exact_matches[form] >= 0:
            norms[form] = piece_norms[exact_matches[form]]
            continue
        offset, count, squared_norm = offsets[form], 0, 0.0
        while form_bytes[offset] != _NEWLINE and count < max_pieces:
            key = continuation_key[0] if count else EMPTY_KEY
            piece, start = -1, offset
            for byte_index in range(start, start + _MAX_PIECE_LENGTH):
                if form_bytes[byte_index] == _NEWLINE:
                    break
                key = extend_key(key, form_bytes[byte_index])
                match = slots[find_slot(slots, keys, key)]
                if match >= 0:
                    piece, offset = match, byte_index + 1
            if piece < 0:
                break
            pieces[form, count] = piece
            squared_norm += piece_norms[piece] ** 2
            count += 1
        if form_bytes[offset] != _NEWLINE:
            count, squared_norm = 0, 1.0
        if count < max_pieces:
            pieces[form, count] = -1
        norms[form] = np.sqrt(squared_norm)
    return pieces, norms


@kernel
def _sum_piece_vectors(
    starts: np.ndarray,
    forms: np.ndarray,
    coefficients: np.ndarray,
    pieces: np.ndarray,
    table: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    """Return the result of `embed_rows`, which documents the first three arrays.

    `pieces` is int32 [forms, max_pieces], `table` int8 [pieces, dimensions] and `scales` float32 [pieces].
    """
    sums = np.zeros((len(starts) - 1, table.shape[1]), np.float32)
    for row in range(len(sums)):
        for entry in range(starts[row], starts[row + 1]):
            prefetch_piece = pieces[forms[min(entry + _PREFETCH_DISTANCE, len(forms) - 1)], 0]
            for offset in range(0, table.shape[1], CACHE_LINE_BYTES):
                prefetch(table, prefetch_piece * table.shape[1] + offset)
            for piece_index in range(pieces.shape[1]):
                piece = pieces[forms[entry], piece_index]
                if piece < 0:
                    break
                scale = coefficients[entry] * scales[piece]
                for dimension in range(table.shape[1]):
                    sums[row, dimension] += scale * np.float32(table[piece, dimension])
    return sums
