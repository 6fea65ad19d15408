"""Reads multi-line JSON: an array, a sequence of indented objects, or a wrapper object around an array."""

import contextlib
import itertools
import json
from collections.abc import Generator, Iterator
from typing import Any

from shoal.documents.columns import count_json_values, has_own_text
from shoal.documents.errors import BadRecord, quote_value
from shoal.documents.formats import PAUSE, Row
from shoal.documents.formats.json_scanner import JsonScanner
from shoal.documents.formats.lines import find_text_error
from shoal.documents.json_records import build_json_error, parse_json
from shoal.documents.spool import TextSpool
from shoal.settings.reading import ReadingSettings

# An oversized object with more members is not examined further as a possible wrapper.
MAX_WRAPPER_MEMBERS = 100_000
# A wrapper's items are measured without indentation and escapes. One character takes at most two \uXXXX.
MAX_ESCAPE_LENGTH = 12


def read_json_values(chunks: Iterator[str], settings: ReadingSettings) -> Iterator[Row]:
    """Yield the numbered items in `chunks`. An item over `settings.max_document_size` is a BadRecord."""
    numbers = itertools.count(1)
    for item in _read_items(JsonScanner(chunks, settings.max_document_size), settings):
        yield PAUSE if item is PAUSE else (next(numbers), item)


def _read_items(scanner: JsonScanner, settings: ReadingSettings, in_wrapper: bool = False) -> Iterator[Any]:
    in_array = False
    while character := (yield from scanner.find_token()):
        if character == "[]"[in_array]:
            scanner.index += 1
            in_array = not in_array
            continue
        value, source = yield from scanner.parse_value()
        if source and (in_array or (items := _unwrap_items(value, settings)) is None):
            yield find_text_error(source, settings) or _to_row_content(value, source)
        elif source:
            yield from (_serialize_item(item, settings) for item in items or ())
        elif in_wrapper:
            yield (yield from _read_long_item(scanner, settings)) or value
        elif character == "{" and not in_array:
            yield from _read_large_object(scanner, value, settings)
        else:
            yield value
            yield from scanner.skip_value()
    if in_array:
        raise BadRecord("malformed", "the JSON array is truncated")


def _read_large_object(scanner: JsonScanner, error: BadRecord, settings: ReadingSettings) -> Iterator[Any]:
    """Yield the items of an oversized object if it is a wrapper, and `error` otherwise.

    Even the last member can show that it is not a wrapper, so the array is spooled until the object ends.
    """
    lines_before = None  # of the spooled array
    scanner.index += 1
    with contextlib.closing(TextSpool()) as spool:
        for _ in range(MAX_WRAPPER_MEMBERS):
            if (yield from scanner.find_token()) == "}":
                scanner.index += 1
                if lines_before is None:
                    yield error
                else:
                    items = JsonScanner(spool.read_chunks(), settings.max_document_size, lines_before)
                    yield from _read_items(items, settings, in_wrapper=True)
                return
            name = yield from _read_member_name(scanner)
            if (yield from scanner.find_token()) != "[":
                if has_own_text({name: (yield from _read_or_skip_value(scanner))}, settings):
                    break
                continue
            scanner.index += 1
            first_character = yield from scanner.find_token()
            first_item, source = (None, "") if first_character in "]" else (yield from scanner.parse_value())
            scanner.index -= len(source)
            if first_character == '"' and not source:
                first_item = "oversized"
            is_record_array = first_character == "{"
            is_document = has_own_text({name: [first_item]}, settings) or (
                is_record_array and lines_before is not None
            )
            if is_record_array and not is_document:
                lines_before = scanner.count_lines()
                spool.write_text("[")
                yield from scanner.skip_value(spool.write_text, depth=1)
            else:
                yield from scanner.skip_value(depth=1)
            if is_document:
                break
    yield error
    yield from scanner.skip_value(depth=1)


def _read_member_name(scanner: JsonScanner) -> Generator[Row, None, str]:
    """Consume `"name":`, and return the name."""
    if (yield from scanner.find_token()) == '"':
        name: str = yield from _read_or_skip_value(scanner)
        if (yield from scanner.find_token()) == ":":
            scanner.index += 1
            return name
    raise BadRecord("malformed", f'not JSON (Expecting "name": or }}: line {scanner.count_lines() + 1})')


def _read_or_skip_value(scanner: JsonScanner) -> Generator[Row, None, Any]:
    """Return the next value. For an oversized one, return a placeholder if it is a string, else None."""
    if not (character := (yield from scanner.find_token())):
        raise BadRecord("malformed", "the file ends inside a JSON value")
    value, source = yield from scanner.parse_value()
    if source:
        return value
    yield from scanner.skip_value()
    return "oversized" if character == '"' else None


def _read_long_item(scanner: JsonScanner, settings: ReadingSettings) -> Generator[Row, None, object]:
    """Consume an item with oversized source. Return None unless its formatting may be the only cause."""
    max_size = settings.max_document_size
    parts: list[str] = []
    length = value_count = 0

    def collect_source(part: str) -> None:
        nonlocal length, value_count
        if length <= MAX_ESCAPE_LENGTH * max_size and value_count <= max_size:
            parts.append(part)
            length += len(part)
            value_count += count_json_values(part)

    yield from scanner.skip_value(collect_source)
    if length > MAX_ESCAPE_LENGTH * max_size or value_count > max_size:
        return None
    try:
        return _serialize_item(parse_json("".join(parts)), settings)
    except BadRecord as error:
        return error


def _unwrap_items(value: object, settings: ReadingSettings) -> list[Any] | None:
    """Return the records of a wrapper such as {"count": 2, "results": [{...}, {...}]}, or else None."""
    if not isinstance(value, dict) or has_own_text(value, settings):
        return None
    arrays = [
        item for item in value.values() if isinstance(item, list) and item and isinstance(item[0], dict)
    ]
    return arrays[0] if len(arrays) == 1 else None


def _serialize_item(item: object, settings: ReadingSettings) -> object:
    try:
        source = json.dumps(item, ensure_ascii=False, separators=(",", ":"))
    except RecursionError as error:
        return build_json_error(error)
    return find_text_error(source, settings) or _to_row_content(item, source)


def _to_row_content(value: object, source: str) -> object:
    """Return a row's content. An object stays as `source`, which can take 30 times less memory."""
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, dict):
        return source
    return BadRecord("malformed", f"the item is {quote_value(value)}, not an object or a string")
