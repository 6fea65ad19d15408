"""Removes oversized rows and shared strings from a workbook's XML before openpyxl builds them in memory."""

import io
import re
import secrets
import zipfile
from collections.abc import Iterator
from typing import IO, Any, override

from shoal.documents.streams import READ_SIZE

# The text of the cell that replaces an oversized element. It is random so that no real cell equals it.
OVERSIZED_CELL = secrets.token_hex(16)
MAX_BYTES_PER_CHARACTER = 10  # as in &#1114111;
MARKUP_BYTES = 2_000_000  # allowance for the tags of a row with all 16,384 columns
MAX_TAG_COUNT = 250_000  # in one element; openpyxl takes several hundred bytes for each
ELEMENT_START = re.compile(rb"<(\w{1,32}:|)(row|si)(?:\s[^<>]*)?(?<!/)>")
ELEMENT_END = re.compile(rb"</(?:\w{1,32}:)?(?:row|si)\s{0,16}>")
LAST_ELEMENT_END = re.compile(rb"(?s:.*)" + ELEMENT_END.pattern)
TAG_OVERLAP = 4096  # bytes kept between reads, so that a tag across their boundary is found


class SizeLimitedArchive(zipfile.ZipFile):
    """A workbook archive whose members are read with OVERSIZED_CELL in place of each oversized element."""

    def __init__(self, file: IO[bytes], max_document_size: int) -> None:
        """Open the workbook `file`.

        An element is replaced only if it is far over `max_document_size`, which is in characters.
        """
        super().__init__(file)
        self._max_bytes = MAX_BYTES_PER_CHARACTER * max_document_size + MARKUP_BYTES

    @override
    def open(self, *arguments: Any, **options: Any) -> IO[bytes]:
        """Open a member for reading, with its oversized elements replaced."""
        chunks = _replace_oversized_elements(super().open(*arguments, **options), self._max_bytes)
        return io.BufferedReader(_ChunkReader(chunks))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._remainder = memoryview(b"")

    @override
    def readable(self) -> bool:
        return True

    @override
    def readinto(self, buffer: Any) -> int:
        chunk = self._remainder or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(chunk))
        buffer[:size], self._remainder = chunk[:size], chunk[size:]
        return size


def _replace_oversized_elements(member: IO[bytes], max_bytes: int) -> Iterator[bytes]:
    """Yield the XML of `member`, buffering each row or shared string until its end tag is read."""
    pending, tag_count = bytearray(), 0
    with member:
        while chunk := member.read(READ_SIZE):
            search_start = max(len(pending) - TAG_OVERLAP, 0)
            pending += chunk
            tag_count += chunk.count(b"<")
            if end := LAST_ELEMENT_END.match(pending, search_start):
                size = end.end()
            elif len(pending) <= max_bytes and tag_count <= MAX_TAG_COUNT:
                continue
            elif start := ELEMENT_START.search(pending):
                yield bytes(pending[: start.end()]) + _format_placeholder(
                    start[1].decode(), start[2] == b"row"
                )
                pending, size = bytearray(_skip_to_end_tag(member, bytes(pending[-TAG_OVERLAP:]))), 0
                if end := LAST_ELEMENT_END.match(pending):
                    size = end.end()
            else:  # XML outside any row, such as a long list of hyperlinks
                size = len(pending) - TAG_OVERLAP
            yield bytes(pending[:size])
            del pending[:size]
            tag_count = pending.count(b"<")
    yield bytes(pending)


def _skip_to_end_tag(member: IO[bytes], data: bytes) -> bytes:
    """Return the bytes read from the next end tag of a row or shared string onwards."""
    while chunk := member.read(READ_SIZE):
        data = data[-TAG_OVERLAP:] + chunk
        if end := ELEMENT_END.search(data):
            return data[end.start() :]
    return b""


def _format_placeholder(prefix: str, is_row: bool) -> bytes:
    text = f"<{prefix}t>{OVERSIZED_CELL}</{prefix}t>"
    cell = f'<{prefix}c t="inlineStr"><{prefix}is>{text}</{prefix}is></{prefix}c>'
    return (cell if is_row else text).encode()
