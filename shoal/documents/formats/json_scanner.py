"""Parses one JSON value at a time from chunks of text, and skips an oversized one without parsing it."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from typing import Any

import numpy as np

from shoal.documents.errors import BadRecord, build_too_large_error
from shoal.documents.formats import PAUSE, Row
from shoal.documents.json_records import LENIENT_DECODER, build_json_error

VALUE_START = re.compile(r"[^\s,]")
SCALAR_END = re.compile(r'[\s,:"\[\]{}]')
MAX_LITERAL_LENGTH = len("-Infinity")
# Characters that are skipped in one step. The first step is short because the value may end soon.
FIRST_SKIP_SIZE, MAX_SKIP_SIZE = 1 << 12, 1 << 18
# For bytes.translate: each character's effect on the nesting depth, as a signed byte.
DEPTH_STEPS = bytes(1 if code in b"[{" else 255 if code in b"]}" else 0 for code in range(256))


class JsonScanner:
    """Scans JSON with a buffer of little more than `max_size` characters.

    Its generator methods yield PAUSE and return their result, so call them with `yield from`.
    """

    def __init__(self, chunks: Iterator[str], max_size: int, lines_before: int = 0) -> None:
        """`lines_before` is the number of lines in the file before the first of `chunks`."""
        self._chunks, self._max_size, self._lines_before = chunks, max_size, lines_before
        self._text = ""
        self.index = 0

    def count_lines(self) -> int:
        """Return the number of complete lines before `index`."""
        return self._lines_before + self._text.count("\n", 0, self.index)

    def find_token(self) -> Generator[Row, None, str]:
        """Skip whitespace and commas. Return the next character, or "" at the end of the input."""
        while not (match := VALUE_START.search(self._text, self.index)):
            self.index = len(self._text)
            if not (yield from self._extend_buffer()):
                return ""
        self.index = match.start()
        return match[0]

    def parse_value(self) -> Generator[Row, None, tuple[Any, str]]:
        """Return the value at `index` and its source. Raise BadRecord if it is not JSON.

        A value past the size or nesting limit is not consumed: the result is a BadRecord and an empty source.
        """
        while True:
            is_buffer_full = len(self._text) - self.index > self._max_size
            # A number that reaches the end of the buffer may continue in the next chunk.
            if self._text[self.index] not in '"[{' and not SCALAR_END.search(self._text, self.index):
                if is_buffer_full:
                    return build_too_large_error(self._max_size), ""
                if (yield from self._extend_buffer()):
                    continue
            try:
                value, end = LENIENT_DECODER.raw_decode(self._text, self.index)
            except json.JSONDecodeError as error:
                line = self._lines_before + error.lineno
                is_truncated = (
                    error.msg.startswith("Unterminated") or error.pos >= len(self._text) - MAX_LITERAL_LENGTH
                )
                if is_truncated and is_buffer_full:
                    return build_too_large_error(self._max_size), ""
                if not is_truncated or not (yield from self._extend_buffer()):
                    raise BadRecord("malformed", f"not JSON ({error.msg}: line {line})") from None
            except (ValueError, RecursionError) as error:
                return build_json_error(error), ""
            else:
                if end - self.index > self._max_size:
                    return build_too_large_error(self._max_size), ""
                source, self.index = self._text[self.index : end], end
                return value, source

    def skip_value(self, write: Callable[[str], object] | None = None, depth: int = 0) -> Generator[Row]:
        """Skip the value at `index`, passing its source to `write`. Raise BadRecord if it is truncated.

        With a `depth` of 1, skip to the end of the enclosing array or object instead.
        """
        is_scalar = not depth and self._text[self.index] not in '"[{'
        nesting, size = _NestingTracker(depth), FIRST_SKIP_SIZE
        while True:
            chunk = self._text[self.index : self.index + size]
            if is_scalar:
                end = match.start() if (match := SCALAR_END.search(chunk)) else None
            else:
                end = nesting.find_end(chunk)
            if write:
                write(chunk[:end])
            self.index += len(chunk) if end is None else end
            if end is not None:
                return
            size = min(2 * size, MAX_SKIP_SIZE)
            if self.index == len(self._text) and not (yield from self._extend_buffer()):
                if is_scalar:
                    return
                raise BadRecord("malformed", "the file ends inside a JSON value")

    def _extend_buffer(self) -> Generator[Row, None, bool]:
        """Double the buffer, so that a long value is parsed few times. Return False at end of input."""
        self._lines_before = self.count_lines()
        parts = [self._text[self.index :]]
        added_length = 0
        for chunk in self._chunks:
            if not chunk:
                yield PAUSE
            parts.append(chunk)
            added_length += len(chunk)
            if added_length > len(parts[0]) or (
                added_length and (not chunk or added_length + len(parts[0]) > self._max_size)
            ):
                break
        self._text, self.index = "".join(parts), 0
        return added_length > 0


class _NestingTracker:
    """Finds the end of a string, array or object from quotes and brackets alone, a chunk at a time."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._in_string = self._in_escape = False

    def find_end(self, chunk: str) -> int | None:
        """Return the index in `chunk` just past the value, or None if the value continues."""
        if not chunk:
            return None
        data = chunk.encode("ascii", "replace")  # one byte per character, so indices agree
        if self._in_escape:
            data = b" " + data[1:]
        if b"\\" in data:
            data = data.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
        self._in_escape = data.endswith(b"\\")
        if self._in_string and b'"' not in data:
            return None
        in_string = np.logical_xor.accumulate(np.frombuffer(data, np.uint8) == ord('"')) ^ self._in_string
        steps = np.frombuffer(data.translate(DEPTH_STEPS), np.int8) * ~in_string
        has_ended = (steps.cumsum(dtype=np.int32) == np.int64(-self._depth)) & ~in_string
        if has_ended.any():
            return int(has_ended.argmax()) + 1
        self._depth += int(steps.sum())
        self._in_string = bool(in_string[-1])
        return None
