"""Compiles the table that maps every Unicode code point to its character kind."""

import unicodedata

import numpy as np

from shoal.text import characters

_LAST_LETTER_CODE_POINT = 0x323AF
_UNSPACED_NAME_PREFIXES = (
    "CJK",
    "HIRAGANA",
    "KATAKANA",
    "HANGUL",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
    "IDEOGRAPHIC",
    "YI ",
)
_CHARACTERS_BY_KIND = {
    characters.NEWLINE: "\n\x0b\x0c\x85\u2028\u2029",
    characters.SPACE: "\t\r\u200b",
    characters.JOINER: "-_\u2010\u2011",
    characters.APOSTROPHE: "'\u2019",
    characters.SENTENCE_TERMINATOR: ".!?\u3002\u0964\u0965\u061f\u06d4\u0589\u1362\u104b\u17d4",
}


def classify_character(character: str) -> int:
    """Return the kind of `character`, as a constant of `shoal.text.characters`."""
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    for kind, members in _CHARACTERS_BY_KIND.items():
        if character in members:
            return kind
    # Optional marks: Arabic and Hebrew vowel points, and the dot that case folding adds to a Turkish i.
    is_optional = category == "Mn" and name.startswith(
        ("ARABIC", "HEBREW", "VARIATION", "COMBINING DOT ABOVE")
    )
    if category == "Cf" or is_optional:
        return characters.IGNORABLE
    if category[0] == "L" or category == "Nd":
        return characters.UNSPACED_LETTER if name.startswith(_UNSPACED_NAME_PREFIXES) else characters.LETTER
    return {"M": characters.COMBINING_MARK, "Z": characters.SPACE}.get(category[0], characters.PUNCTUATION)


def compile_characters() -> None:
    """Write the table of character kinds. Its last entry applies to all later code points."""
    kinds = [classify_character(chr(code_point)) for code_point in range(_LAST_LETTER_CODE_POINT + 2)]
    np.save(characters.KINDS_FILE, np.array(kinds, np.uint8))
