import random
import re
import sys
import unicodedata

import pytest

from shoal.text.regex_syntax import translate_pattern

pytestmark = pytest.mark.filterwarnings("ignore:Possible :FutureWarning")

ALPHABET = "aaabbAiIks1_ \n\r:-\u0301\u0130\u0131\u017f\u212a\xdf\xb2\x1c\u2028"
ATOMS = [*"aabAik :.", "ss", "\xdf", r"\n", r"\w", r"\W", r"\s", r"\S", r"\d", "[a-z]", "[^a]", r"[^\W\d]"]
ANCHORS = ["^", "$", r"\b", r"\B", r"\A", r"\Z", r"(?<=\w)", "(?<!a)"]
GROUP_PREFIXES = ["(", "(", "(?:", "(?>", "(?=", "(?!", "(?i:", "(?-i:", "(?a:", "(?s:", "(?-m:"]
QUANTIFIERS = ["", "", "", "*", "+", "?", "*?", "+?", "??", "++", "{2}", "{1,3}", "{,2}?"]


def assert_same_result(pattern, text):
    expected = re.sub(pattern, "#", text, flags=re.MULTILINE)
    assert translate_pattern(pattern, re.MULTILINE).sub("#", text) == expected, (pattern, text)


def generate_pattern(rng, depth=0):
    parts = []
    for _ in range(rng.randint(1, 3)):
        draw = rng.random()
        if draw < 0.15:
            parts.append(rng.choice(ANCHORS))
        elif draw < 0.4 and depth < 2:
            branches = (generate_pattern(rng, depth + 1) for _ in range(rng.randint(1, 2)))
            parts.append(f"{rng.choice(GROUP_PREFIXES)}{'|'.join(branches)}){rng.choice(QUANTIFIERS)}")
        else:
            parts.append(rng.choice(ATOMS) + rng.choice(QUANTIFIERS))
    return "".join(parts)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        (r"\w+", "cafe\u0301 x\xb2 \u0939\u093f\u0928\u094d\u0926\u0940 a\u200db"),
        (r"\bcafe\b", "cafe\u0301 cafes cafe"),
        (r"\B", ""),
        (r"\s", "a\x1cb\x85c"),
        ("[[:alpha:]]+", "word a] :]]"),
        ("[a&&b]|[x~~y]", "a & b ~"),
        ("cat{e<=1}", "cot cat{e<=1}"),
        ("ref{d}", "re ref{d}"),
        ("(?i)stra\xdfe", "STRASSE STRA\u1e9eE"),
        ("(?i)istanbul", "\u0130STANBUL \u0131stanbul"),
        ("(?ai)k", "K \u212a"),
        ("(?x) a \\  b  # comment", "a b ab"),
        (r"(?P<word>\w+) (?P=word)", "the the The the"),
        (r"(?i)(\w+) \1", "The the ss \xdf"),
        (r"(<)?\w+(?(1)>|!)", "<a> b! <c"),
        (r"(<)?a(?(1)>)", "<a> a <a"),
        ("a(?!)|b", "ab"),
        (r"[^\s\S]|[^\w\W]", "a b"),
        ("", "ab"),
        ("\ud800", "a\ud800"),
    ],
)
def test_translate_pattern_matches_re_where_the_libraries_differ(pattern, text):
    assert_same_result(pattern, text)


@pytest.mark.parametrize("flags", ["", "(?i)", "(?a)", "(?ai)"])
def test_translate_pattern_matches_re_on_every_assigned_character(flags):
    characters = map(chr, range(sys.maxunicode + 1))
    text = "".join(
        character for character in characters if unicodedata.category(character) not in ("Cn", "Co")
    )
    for source in [r"\w", r"\D", r"\s", r"\b", ".", "[^a-z]", "[\u0100-\u1fff]", r"[^\W\d_]"]:
        pattern = flags + source
        is_equal = translate_pattern(pattern, 0).sub("#", text) == re.sub(pattern, "#", text)
        assert is_equal, pattern


def test_translate_pattern_matches_re_on_random_patterns():
    rng = random.Random(0)
    for _ in range(1000):
        pattern = rng.choice(["", "", "(?i)"]) + generate_pattern(rng)
        for _ in range(5):
            assert_same_result(pattern, "".join(rng.choices(ALPHABET, k=rng.randint(0, 12))))
