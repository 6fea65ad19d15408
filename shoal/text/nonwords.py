"""Recognises text that produces no tokens: HTML markup, addresses, serial numbers and quantities.

In every kernel, `data` is UTF-8 as uint8 [bytes] and ends with a newline, and positions are byte offsets.
"""

import numpy as np

from shoal.jit import kernel
from shoal.text.characters import ASCII_LOWERCASE, is_digit, matches_literal

NO_TAG, INLINE_TAG, BLOCK_TAG, QUOTE_TAG, HIDDEN_TAG = range(5)
_TAGS = {
    INLINE_TAG: "a b i u s em strong span font small big sub sup code center img meta link wbr o",
    BLOCK_TAG: "p br hr div ul ol li dl dt dd table tbody thead tr td th pre h1 h2 h3 h4 h5 h6 "
    "html head title body header footer section article",
    QUOTE_TAG: "blockquote",
    HIDDEN_TAG: "style script",
}
# A tag name is identified by its last seven bytes, packed into one integer.
_TAG_NAMES = np.array(
    [int.from_bytes(tag.encode()[-7:]) for names in _TAGS.values() for tag in names.split()]
)
_TAG_KINDS = np.array([kind for kind, names in _TAGS.items() for _ in names.split()])
_IS_ADDRESS_DELIMITER = np.array([byte <= 32 or byte > 126 or chr(byte) in '<>"()[]' for byte in range(256)])
LESS_THAN, GREATER_THAN, SLASH, EQUALS, EXCLAMATION_MARK, HASH, SEMICOLON, AT_SIGN, DOT, COLON, DOLLAR = (
    b"<>/=!#;@.:$"
)


@kernel
def parse_tag(data: np.ndarray, offset: int, end: int) -> tuple[int, int]:
    """Return the kind and the end offset of the HTML tag whose "<" is at `offset` in `data`.

    If no tag starts there and closes before `end`, the kind is `NO_TAG`. `List<String>` is not a tag.
    """
    is_closing = data[offset + 1] == SLASH
    packed_name, cursor = 0, offset + 1 + is_closing
    while ASCII_LOWERCASE[data[cursor]]:
        packed_name = (packed_name << 8 | ASCII_LOWERCASE[data[cursor]]) & 0xFFFFFFFFFFFFFF
        cursor += 1
    if packed_name == 0 and data[cursor] != EXCLAMATION_MARK:
        return NO_TAG, offset
    kind = INLINE_TAG if is_closing or packed_name == 0 else NO_TAG
    for tag_index in range(len(_TAG_NAMES)):
        if _TAG_NAMES[tag_index] == packed_name:
            kind = _TAG_KINDS[tag_index]
    # Stopping at the next "<" keeps the running time linear.
    while cursor < end and data[cursor] != GREATER_THAN and data[cursor] != LESS_THAN:
        if kind == NO_TAG and data[cursor] == EQUALS and ASCII_LOWERCASE[data[cursor - 1]]:
            kind = INLINE_TAG
        cursor += 1
    return (kind, cursor + 1) if cursor < end and data[cursor] == GREATER_THAN else (NO_TAG, offset)


@kernel
def find_hidden_element_end(data: np.ndarray, offset: int, end: int) -> int:
    """Return the offset of the first closing style or script tag in `data[offset:end]`, or `end`."""
    while offset < end and not (
        matches_literal(data, offset, b"</style") or matches_literal(data, offset, b"</script")
    ):
        offset += 1
    return offset


@kernel
def find_entity_end(data: np.ndarray, offset: int) -> int:
    """Return the offset of the ";" of the HTML entity whose "&" is at `offset` in `data`, or `offset`."""
    cursor = offset + 1 + (data[offset + 1] == HASH)
    while ASCII_LOWERCASE[data[cursor]] and cursor < offset + 9:
        cursor += 1
    return cursor if data[cursor] == SEMICOLON and cursor > offset + 2 else offset


@kernel
def is_address_punctuation(data: np.ndarray, offset: int) -> bool:
    """Return whether the punctuation at `offset` in `data` is part of a URL, email address or @handle."""
    if data[offset] == AT_SIGN:
        return ASCII_LOWERCASE[data[offset + 1]] != 0
    if data[offset] == COLON:
        return matches_literal(data, offset, b"://")
    if (
        data[offset] != DOT
        or offset == 0
        or not (ASCII_LOWERCASE[data[offset - 1]] and ASCII_LOWERCASE[data[offset + 1]])
    ):
        return False
    if offset >= 3 and matches_literal(data, offset - 3, b"www"):
        return True
    for domain in (b".com", b".org", b".edu", b".gov", b".co."):
        if matches_literal(data, offset, domain):
            return ASCII_LOWERCASE[data[offset + 4]] == 0 or data[offset + 3] == DOT
    return False


@kernel
def find_address_end(data: np.ndarray, offset: int) -> int:
    """Return the end of the address that includes `offset` in `data`, excluding trailing punctuation."""
    last_alphanumeric = offset
    while not _IS_ADDRESS_DELIMITER[data[offset]]:
        last_alphanumeric = offset if ASCII_LOWERCASE[data[offset]] else last_alphanumeric
        offset += 1
    return last_alphanumeric + 1


@kernel
def is_serial_number(data: np.ndarray, start: int, stop: int) -> bool:
    """Return whether `data[start:stop]`, a word with digits, is a long number or a code.

    "mh370", "x11", "i18n" and "404" are not.
    """
    digit_count, run_count = 0, 0
    for offset in range(start, stop):
        digit_count += is_digit(data[offset])
        run_count += offset == start or is_digit(data[offset]) != is_digit(data[offset - 1])
    return digit_count > 4 or run_count > 3 or stop - start > 24


@kernel
def is_quantity(data: np.ndarray, start: int, stop: int) -> bool:
    """Return whether the word from `start` to `stop` in `data` is an amount or part of a date or time.

    The word must start with a digit.
    """
    if start > 0 and (data[start - 1] == HASH or data[start - 1] == DOLLAR):
        return True
    if start > 1 and data[start - 1] > 32 and is_digit(data[start - 2]):
        return True
    if data[stop] > 32 and is_digit(data[stop + 1]):
        return True
    return is_digit(data[stop - 1]) and stop - start != 3
