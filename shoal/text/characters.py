"""Character classification and Unicode normalisation for the tokeniser."""

import functools
import re
import unicodedata
from pathlib import Path

import numpy as np

from shoal.jit import kernel

# `UNSPACED_LETTER` is a letter of a script without spaces between words.
# `SILENT` is ignored within a word, like a soft hyphen.
(
    LETTER,
    UNSPACED_LETTER,
    COMBINING_MARK,
    IGNORABLE,
    SPACE,
    NEWLINE,
    JOINER,
    APOSTROPHE,
    SENTENCE_TERMINATOR,
    PUNCTUATION,
) = range(10)
KINDS_FILE = Path(__file__).parent / "data" / "characters.npy"
# Normalising a run of combining marks takes quadratic time, so a long text is normalised in chunks.
_MAX_CHUNK_CHARACTERS = 500
_CHUNK_PATTERN = re.compile(
    rf".{{1,{_MAX_CHUNK_CHARACTERS}}}(?:\s|$)|.{{1,{_MAX_CHUNK_CHARACTERS}}}", re.DOTALL
)

# Indexed by byte: the lower case of an ASCII letter or digit, and 0 for any other byte.
ASCII_LOWERCASE = np.array(
    [ord(chr(byte).lower()) * (byte < 128 and chr(byte).isalnum()) for byte in range(256)], np.uint8
)


@functools.cache
def load_character_kinds() -> np.ndarray:
    """Return the kind of each code point, as uint8 [code points].

    The table is package data, so that tokens do not depend on a Python release's Unicode tables.
    """
    return np.load(KINDS_FILE)


def normalise_text(text: str) -> bytes:
    """Return `text` as NFKC-normalised, case-folded UTF-8. ASCII text does not need this step."""
    chunks = _CHUNK_PATTERN.findall(text) if len(text) > _MAX_CHUNK_CHARACTERS else [text]
    return (
        "".join([unicodedata.normalize("NFKC", chunk) for chunk in chunks])
        .casefold()
        .encode(errors="replace")
    )


@kernel
def read_character(data: np.ndarray, offset: int, kinds: np.ndarray) -> tuple[int, int]:
    """Return the kind and the byte length of the character at `offset` in `data`.

    `data` is UTF-8 as uint8 [bytes], and `kinds` is the result of `load_character_kinds`.
    """
    code_point = int(np.int64(data[offset]))
    if code_point < 0x80:
        return kinds[code_point], 1
    length = 2 if code_point < 0xE0 else 3 if code_point < 0xF0 else 4
    code_point &= 0x7F >> length
    for index in range(1, length):
        code_point = code_point << 6 | data[offset + index] & 0x3F
    return kinds[min(code_point, len(kinds) - 1)], length


@kernel
def is_digit(byte: int) -> bool:
    """Return whether `byte` is an ASCII digit."""
    return 48 <= byte <= 57


@kernel
def matches_literal(data: np.ndarray, offset: int, literal: bytes) -> bool:
    """Return whether `data` (uint8 [bytes]) has the lower-case `literal` at `offset`, ignoring ASCII case.

    `data` must end with a newline, which keeps the comparison within bounds.
    """
    matched_count = 0
    while (
        matched_count < len(literal)
        and (ASCII_LOWERCASE[data[offset + matched_count]] or data[offset + matched_count])
        == literal[matched_count]
    ):
        matched_count += 1
    return matched_count == len(literal)
