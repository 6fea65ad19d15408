"""Tokenises a batch of texts in one compiled pass, without creating a Python object per word.

Scripts without spaces produce overlapping character bigrams. Markup, addresses and numbers produce no tokens.
In every kernel, `data` is UTF-8 as uint8 [bytes] with a newline after each text, `kinds` is the result of
`load_character_kinds`, and `form_bytes` is uint8 [4 * bytes].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.jit import kernel, lean_kernel
from shoal.text.characters import (
    APOSTROPHE,
    ASCII_LOWERCASE,
    COMBINING_MARK,
    IGNORABLE,
    JOINER,
    LETTER,
    NEWLINE,
    SENTENCE_TERMINATOR,
    SPACE,
    UNSPACED_LETTER,
    is_digit,
    load_character_kinds,
    matches_literal,
    normalise_text,
    read_character,
)
from shoal.text.keys import EMPTY_KEY, extend_key, factorise_keys
from shoal.text.nonwords import (
    AT_SIGN,
    BLOCK_TAG,
    COLON,
    DOT,
    GREATER_THAN,
    HASH,
    HIDDEN_TAG,
    LESS_THAN,
    NO_TAG,
    QUOTE_TAG,
    SLASH,
    find_address_end,
    find_entity_end,
    find_hidden_element_end,
    is_address_punctuation,
    is_quantity,
    is_serial_number,
    parse_tag,
)

# Separator flags: what lies between a token and the previous one. SIGNATURE_DELIMITER is the "--" line above
# a signature. `OVERLAP` marks a bigram whose first letter is the last letter of the previous bigram.
(
    PHRASE_BREAK,
    SENTENCE_BREAK,
    LINE_BREAK,
    PARAGRAPH_BREAK,
    AFTER_COLON,
    SIGNATURE_DELIMITER,
    IN_QUOTE,
    OVERLAP,
) = (1 << bit for bit in range(8))
_MAX_WORD_BYTES = 96
_AMPERSAND, _PLUS, _LETTER_T = b"&+t"
_IS_RULE_CHARACTER = np.array([chr(byte) in "-=_*~" for byte in range(256)])  # horizontal rules
# Indexed by the byte after a run of ASCII letters and digits.
_MAY_CONTINUE_WORD = np.array([byte >= 0x80 or chr(byte) in "'+#" for byte in range(256)])


@dataclass(frozen=True)
class Tokens:
    """The tokens of a batch. Text i has the tokens `starts[i]:starts[i + 1]`.

    A form is a distinct normalised word in this batch.
    """

    starts: np.ndarray  # int64 [texts + 1]
    forms: np.ndarray  # int32 [tokens]: form indices
    separators: np.ndarray  # uint8 [tokens]: separator flags
    keys: np.ndarray  # uint64 [forms]
    offsets: np.ndarray  # int64 [forms]: the form's offset in `letters`
    form_bytes: np.ndarray  # uint8: the forms in UTF-8, each followed by a newline

    def decode_forms(self, forms: np.ndarray | slice = slice(None)) -> list[str]:
        """Return the strings of the form indices `forms`, by default of all forms."""
        return _gather_lines(self.form_bytes, self.offsets[forms]).tobytes().decode().split("\n")[:-1]


def tokenise_texts(texts: Sequence[str]) -> Tokens:
    """Return the tokens of `texts`. A text's tokens do not depend on the rest of the batch."""
    encoded = [text.encode() if text.isascii() else normalise_text(text) for text in texts]
    lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
    ends = np.cumsum(lengths + 1) - 1
    data = np.frombuffer(b"\n".join([*encoded, b""]), np.uint8)
    run_capacity, token_capacity = lengths.max(initial=0) // 2 + 2, len(data) // 2 + 1
    scratch = np.empty(run_capacity, np.uint64), np.empty(run_capacity, np.int64)
    starts, form_bytes = np.zeros(len(texts) + 1, np.int64), np.empty(4 * len(data), np.uint8)
    keys, separators, offsets = (np.empty(token_capacity, dtype) for dtype in (np.uint64, np.uint8, np.int64))
    _scan_texts(data, ends, load_character_kinds(), *scratch, starts, keys, separators, offsets, form_bytes)
    forms, first_positions = factorise_keys(keys[: starts[-1]])
    return Tokens(
        starts,
        forms,
        separators[: starts[-1]],
        keys.take(first_positions),
        offsets.take(first_positions),
        form_bytes,
    )


@kernel
def _gather_lines(form_bytes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the lines of `form_bytes` that start at `offsets` (int64 [lines]), concatenated as uint8."""
    lines, byte_count = np.empty(len(offsets) * (_MAX_WORD_BYTES + 1), np.uint8), 0
    for offset in offsets:
        while form_bytes[offset] != 10:
            lines[byte_count] = form_bytes[offset]
            byte_count, offset = byte_count + 1, offset + 1
        lines[byte_count] = 10
        byte_count += 1
    return lines[:byte_count]


@kernel
def _find_letter_end(data: np.ndarray, offset: int, kinds: np.ndarray) -> int:
    """Return the end offset of the letter at `offset`, including its combining marks."""
    offset += read_character(data, offset, kinds)[1]
    while read_character(data, offset, kinds)[0] == COMBINING_MARK:
        offset += read_character(data, offset, kinds)[1]
    return offset


@lean_kernel
def _find_word_end(data: np.ndarray, offset: int, kinds: np.ndarray) -> tuple[int, int]:
    """Return the end of the word at `offset`, and the offset to resume at: bigrams overlap."""
    start = offset
    kind, length = read_character(data, offset, kinds)
    if kind == UNSPACED_LETTER:
        first_end = _find_letter_end(data, offset, kinds)
        if read_character(data, first_end, kinds)[0] != UNSPACED_LETTER:
            return first_end, first_end
        second_end = _find_letter_end(data, first_end, kinds)
        return second_end, first_end if read_character(data, second_end, kinds)[
            0
        ] == UNSPACED_LETTER else second_end
    while kind in (LETTER, COMBINING_MARK, IGNORABLE):
        offset += length
        kind, length = read_character(data, offset, kinds)
    if (
        kind == APOSTROPHE
        and data[offset + length] | 32 == _LETTER_T
        and not ASCII_LOWERCASE[data[offset + length + 1]]
    ):
        offset += length + 1  # "won't" is not "won"
    elif matches_literal(data, offset, b"++"):
        offset += 2
    elif data[offset] == HASH and offset == start + 1 and not is_digit(data[offset + 1]):
        offset += 1
    return offset, offset


@kernel
def _write_word(
    data: np.ndarray, offset: int, stop: int, kinds: np.ndarray, form_bytes: np.ndarray, write_offset: int
) -> tuple[np.uint64, int]:
    """Write `data[offset:stop]`, without ignorable characters, as a line of `form_bytes` at `write_offset`.

    Return the word's key and the next write offset.
    """
    key = EMPTY_KEY
    while offset < stop:
        kind, length = read_character(data, offset, kinds)
        if kind != IGNORABLE and kind != APOSTROPHE:
            for position in range(offset, offset + length):
                form_bytes[write_offset] = ASCII_LOWERCASE[data[position]] or data[position]
                key, write_offset = extend_key(key, form_bytes[write_offset]), write_offset + 1
        offset += length
    form_bytes[write_offset] = 10
    return key, write_offset + 1


@kernel
def _is_signature_delimiter(data: np.ndarray, offset: int) -> bool:
    """Return whether the line at `offset` is "--", optionally followed by one space."""
    if not matches_literal(data, offset, b"--"):
        return False
    return data[offset + 2 + (data[offset + 2] == 32)] in (10, 13)


@kernel
def _get_punctuation_flags(
    byte: int, kind: int, after_word: bool, before_word: bool, after_initial: bool
) -> int:
    """Return the separator flags for the punctuation `byte`.

    "crude-oil" and "asp.net" have none, and "J." does not end a sentence.
    """
    if (byte == DOT and before_word) or kind == JOINER:
        return 0 if after_word and before_word else PHRASE_BREAK
    if kind == SENTENCE_TERMINATOR and not (byte == DOT and after_initial):
        return PHRASE_BREAK | SENTENCE_BREAK
    return PHRASE_BREAK | AFTER_COLON if byte == COLON else PHRASE_BREAK


@lean_kernel
def _find_ascii_runs(
    data: np.ndarray, offset: int, end: int, form_bytes: np.ndarray, keys: np.ndarray, stops: np.ndarray
) -> None:
    """Find the runs of ASCII letters and digits in `data[offset:end]`.

    For each run, `keys` (uint64 [runs]) receives its key, and `stops` (int64 [runs]) twice its end offset,
    plus 1 if it has a digit. It is copied in lower case to the same offset in `form_bytes`. The loop is
    branchless, which avoids a branch misprediction at the end of every word.
    """
    run_index, key, has_digit, in_run = np.uint64(0), EMPTY_KEY, False, False
    for position in range(np.uint64(offset), np.uint64(end + 1)):
        letter = ASCII_LOWERCASE[data[position]]
        form_bytes[position], keys[run_index], stops[run_index] = (
            max(letter, np.uint8(10)),
            key,
            2 * np.int64(position) + has_digit,
        )
        run_index, in_run = run_index + np.uint64(in_run & (letter == 0)), letter != 0
        key, has_digit = (
            extend_key(key, letter) if in_run else EMPTY_KEY,
            in_run & (has_digit | (letter < 58)),
        )


@lean_kernel
def _scan_texts(
    data: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    run_keys: np.ndarray,
    run_stops: np.ndarray,
    starts: np.ndarray,
    keys: np.ndarray,
    separators: np.ndarray,
    offsets: np.ndarray,
    form_bytes: np.ndarray,
) -> None:
    """Tokenise the texts in `data`, whose newlines are at the offsets `ends` (int64 [texts]).

    `run_keys` and `run_stops` are scratch arrays for `_find_ascii_runs`. The outputs are `starts` (int64
    [texts + 1]), `form_bytes`, and one entry per token in `keys` (uint64), `separators` (uint8) and `offsets`
    (int64, into `form_bytes`).
    """
    # A word that is not a plain ASCII run is written to `form_bytes` after the first `len(data)` bytes.
    token_count, write_offset, offset = 0, len(data), 0
    for text_index, end in enumerate(ends):
        _find_ascii_runs(data, offset, end, form_bytes, run_keys, run_stops)
        run_index = 0
        separator, line_start, quote_depth, may_have_closing_tag = (
            LINE_BREAK | PARAGRAPH_BREAK,
            offset,
            0,
            True,
        )
        line_quote_flag = 0
        # The first token of a compound like "first.last" or "ord-". Its tokens are removed if it turns out
        # to be an address or a serial number.
        compound_start = token_count
        while offset < end:
            byte = data[offset]
            if byte == 32:
                offset, compound_start = offset + 1, token_count
                continue
            kind, length = (LETTER, 1) if ASCII_LOWERCASE[byte] else read_character(data, offset, kinds)
            if kind <= UNSPACED_LETTER:
                start, key, has_digit, form_offset = offset, EMPTY_KEY, 0, offset
                if byte < 0x80:
                    while run_stops[run_index] >> 1 <= offset:
                        run_index += 1
                    key, offset, has_digit, run_index = (
                        run_keys[run_index],
                        run_stops[run_index] >> 1,
                        run_stops[run_index] & 1,
                        run_index + 1,
                    )
                stop = offset
                if _MAY_CONTINUE_WORD[data[offset]]:
                    stop, offset = _find_word_end(data, start, kinds)
                    form_offset = write_offset
                    key, write_offset = _write_word(data, start, stop, kinds, form_bytes, write_offset)
                if stop - start > _MAX_WORD_BYTES or (has_digit and is_serial_number(data, start, stop)):
                    separator = (
                        separators[compound_start] if compound_start < token_count else separator
                    ) | PHRASE_BREAK
                    token_count = compound_start
                elif has_digit and is_digit(byte) and is_quantity(data, start, stop):
                    separator |= PHRASE_BREAK
                else:
                    keys[token_count], offsets[token_count] = key, form_offset
                    separators[token_count] = separator | line_quote_flag | (IN_QUOTE if quote_depth else 0)
                    token_count, separator = token_count + 1, 0
                    if kind == UNSPACED_LETTER:
                        separator, compound_start = OVERLAP if offset < stop else PHRASE_BREAK, token_count
                is_space = data[offset] == 32
                offset, compound_start = offset + is_space, token_count if is_space else compound_start
                continue
            tag, tag_end = parse_tag(data, offset, end) if byte == LESS_THAN else (NO_TAG, offset)
            if tag != NO_TAG:
                is_closing = data[offset + 1] == SLASH
                if tag == HIDDEN_TAG and may_have_closing_tag and not is_closing:
                    closing_tag_offset = find_hidden_element_end(data, tag_end, end)
                    may_have_closing_tag = closing_tag_offset < end  # a failed search is not repeated
                    tag_end = closing_tag_offset if may_have_closing_tag else tag_end
                elif tag == QUOTE_TAG:
                    quote_depth = max(quote_depth + (-1 if is_closing else 1), 0)
                if tag >= BLOCK_TAG:
                    separator |= (
                        LINE_BREAK | SENTENCE_BREAK | (PARAGRAPH_BREAK if separator & LINE_BREAK else 0)
                    )
                    line_start, line_quote_flag = tag_end, 0
                offset, compound_start = tag_end, token_count
                continue
            if byte in (AT_SIGN, COLON, DOT) and is_address_punctuation(data, offset):
                separator = (
                    separators[compound_start] if compound_start < token_count else separator
                ) | PHRASE_BREAK
                offset, token_count = find_address_end(data, offset), compound_start
                continue
            if kind == NEWLINE:
                separator |= LINE_BREAK | (PARAGRAPH_BREAK if separator & LINE_BREAK else 0)
                line_start, line_quote_flag = offset + length, 0
            elif byte == GREATER_THAN and separator & LINE_BREAK:
                line_quote_flag = IN_QUOTE
            elif offset == line_start and _is_signature_delimiter(data, offset):
                separator |= SIGNATURE_DELIMITER
            elif byte == _AMPERSAND:
                entity_end = find_entity_end(data, offset)
                line_quote_flag |= (
                    IN_QUOTE if separator & LINE_BREAK and matches_literal(data, offset, b"&gt;") else 0
                )
                offset, separator = entity_end, separator if entity_end > offset else separator | PHRASE_BREAK
            elif kind not in (SPACE, IGNORABLE):
                after_initial = (
                    compound_start < token_count and form_bytes[offsets[token_count - 1] + 1] == 10
                )
                separator |= _get_punctuation_flags(
                    byte,
                    kind,
                    compound_start < token_count,
                    ASCII_LOWERCASE[data[offset + length]] != 0,
                    after_initial,
                )
            if kind != JOINER and byte not in (DOT, _PLUS):
                compound_start = token_count
            offset += length
            # Skip to the last character of a horizontal rule.
            while _IS_RULE_CHARACTER[byte] and data[offset] == byte and data[offset + 1] == byte:
                offset += 1
        starts[text_index + 1], offset = token_count, end + 1
