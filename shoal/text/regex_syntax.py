"""Translates a pattern of `re` into a pattern of `regex` that has the same matches.

Stored generations were built with `re`, and only `regex` has a timeout. The two read one pattern differently:
`regex` has POSIX classes and fuzzy quantifiers, counts combining marks in \\w and \\b, and has other rules
for \\s and for case. So `re` parses the pattern, and each node is translated with its flags made explicit.
"""

import functools
import re
import sys
from collections.abc import Iterable
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import regex

_QUANTIFIER_SUFFIXES = {"MAX_REPEAT": "", "MIN_REPEAT": "?", "POSSESSIVE_REPEAT": "+"}
_CATEGORIES = {  # the members of each class: under re.ASCII, and otherwise
    "DIGIT": ("0-9", r"\p{Nd}"),
    "SPACE": (r"\t-\r\x20", r"\s\x1c-\x1f"),
    "WORD": ("a-zA-Z0-9_", r"\p{L}\p{N}_"),
}
_ANY_CHARACTER = "(?s:.)"


def translate_pattern(pattern: str, flags: int) -> regex.Pattern[str]:
    """Return `pattern`, in the syntax of `re` and with the `re` `flags`, compiled by `regex`."""
    tree = _parser.parse(pattern, flags)
    return _compile_translation(_translate_sequence(tree, tree.state.flags))


def _compile_translation(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.VERSION1)  # version 1 has nested sets and set difference


def _translate_sequence(nodes: Iterable[tuple[Any, Any]], flags: int) -> str:
    return "".join(_translate_node(opcode, argument, flags) for opcode, argument in nodes)


def _translate_node(opcode: Any, argument: Any, flags: int) -> str:
    match opcode.name, argument:
        case "LITERAL" | "NOT_LITERAL" | "IN", _:
            return _translate_character_set(
                opcode, tuple(argument) if opcode.name == "IN" else argument, flags
            )
        case "ANY", _:
            return _ANY_CHARACTER if flags & re.DOTALL else "."
        case "AT", _:
            return _translate_anchor(argument.name, flags)
        case "BRANCH", (_, branches):
            return f"(?:{'|'.join(_translate_sequence(branch, flags) for branch in branches)})"
        case "SUBPATTERN", (group, added_flags, removed_flags, body):
            inner = _translate_sequence(body, _compiler._combine_flags(flags, added_flags, removed_flags))
            return f"({inner})" if group else f"(?:{inner})"
        case "ATOMIC_GROUP", body:
            return f"(?>{_translate_sequence(body, flags)})"
        case name, (minimum, maximum, body) if name in _QUANTIFIER_SUFFIXES:
            bounds = f"{minimum},{'' if maximum == _parser.MAXREPEAT else maximum}"
            return f"(?:{_translate_sequence(body, flags)}){{{bounds}}}{_QUANTIFIER_SUFFIXES[name]}"
        case "ASSERT" | "ASSERT_NOT" as name, (direction, body):
            prefix = "<" * (direction < 0) + ("=" if name == "ASSERT" else "!")
            return f"(?{prefix}{_translate_sequence(body, flags)})"
        case "GROUPREF", group:
            modifiers = ("ai-f" if flags & re.ASCII else "i-f") if flags & re.IGNORECASE else ""
            return rf"(?{modifiers}:\g<{group}>)"
        case "GROUPREF_EXISTS", (group, if_set, if_unset):
            branches = (_translate_sequence(branch or (), flags) for branch in (if_set, if_unset))
            return f"(?({group}){'|'.join(branches)})"
        case "FAILURE", _:
            return "(?!)"
    raise NotImplementedError(f"The opcode {opcode.name} of `re` has no translation.")


def _translate_anchor(name: str, flags: int) -> str:
    if name in ("AT_BOUNDARY", "AT_NON_BOUNDARY"):
        word = _translate_category("CATEGORY_WORD", flags)
        after_word, after_other = "!=" if name == "AT_BOUNDARY" else "=!"
        return f"(?(?<={word})(?{after_word}{word})|(?{after_other}{word}))"
    modifiers = "m" if flags & re.MULTILINE else ""
    return {
        "AT_BEGINNING": f"(?{modifiers}:^)",
        "AT_END": f"(?{modifiers}:$)",
        "AT_BEGINNING_STRING": r"\A",
        "AT_END_STRING": r"\Z",
    }[name]


def _translate_category(name: str, flags: int) -> str:
    ascii_members, unicode_members = _CATEGORIES[name.rpartition("_")[2]]
    return f"[{'^' * ('_NOT_' in name)}{ascii_members if flags & re.ASCII else unicode_members}]"


@functools.lru_cache(maxsize=1024)
def _translate_character_set(opcode: Any, argument: Any, flags: int) -> str:
    """Translate a node that matches one character. With re.IGNORECASE, `re` defines the cased matches."""
    source = _translate_case_sensitive_set(opcode.name, argument, flags)
    if not flags & re.IGNORECASE:
        return source
    node = _parser.SubPattern(_parser.State(), [(opcode, argument)])
    expected = set(_compiler.compile(node, flags).findall(_list_cased_characters()))
    actual = set(_compile_translation(source).findall(_list_cased_characters()))
    if missing := expected - actual:
        source = f"[{source}{_escape_code_points(map(ord, sorted(missing)))}]"
    if surplus := actual - expected:
        source = f"[{source}--[{_escape_code_points(map(ord, sorted(surplus)))}]]"
    return source


def _translate_case_sensitive_set(name: str, argument: Any, flags: int) -> str:
    match name:
        case "LITERAL":
            return _escape_code_points([argument])
        case "NOT_LITERAL":
            return f"[^{_escape_code_points([argument])}]"
        case "NEGATE":
            return "^"
        case "RANGE":
            return _escape_code_points(argument, separator="-")
        case "CATEGORY":
            return _translate_category(argument.name, flags)
    members = (_translate_case_sensitive_set(opcode.name, value, flags) for opcode, value in argument)
    return f"[{''.join(members)}]"


def _escape_code_points(code_points: Iterable[int], separator: str = "") -> str:
    return separator.join(rf"\U{code_point:08x}" for code_point in code_points)


@functools.cache
def _list_cased_characters() -> str:
    characters = map(chr, range(sys.maxunicode + 1))
    return "".join(
        character for character in characters if character.lower() != character.upper() or character.islower()
    )
