"""Reads a file or a pipe as chunks of text. An empty chunk signals that the input has paused."""

import bz2
import codecs
import gzip
import io
import itertools
import json
import lzma
import select
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from shoal.documents.errors import BadRecord, build_encoding_error

READ_SIZE = 1 << 18
# Idle time that counts as a pause. Long enough that a slow writer does not end batches early, and short
# enough for interactive use.
PAUSE_SECONDS = 0.05
COMPRESSED_SUFFIXES = (".gz", ".xz", ".bz2")
DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
READ_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error)


def open_decompressed(file: io.BufferedReader) -> io.BufferedReader:
    """Return a decompressing reader of `file` if it has a gzip, xz or bzip2 header, or else `file`."""
    head = file.peek(8)
    return next(
        (opener(file) for magic, opener in DECOMPRESSORS_BY_MAGIC.items() if head.startswith(magic)), file
    )


def read_text(stream: io.BufferedReader, encoding: str | None, detect_pauses: bool) -> Iterator[str]:
    """Yield the text of `stream` in chunks, with every line ending converted to \\n.

    If `encoding` is None, it is detected from the first bytes. Undecodable bytes become surrogates, so that
    only their record fails. If `detect_pauses` is true, yield an empty chunk whenever no data arrives for
    PAUSE_SECONDS.
    """
    try:
        codec = codecs.getincrementaldecoder(encoding or json.detect_encoding(stream.peek(4)[:4]))
        decoder = io.IncrementalNewlineDecoder(codec("surrogateescape"), translate=True)
        while data := stream.read1(READ_SIZE):
            if chunk := decoder.decode(data):
                yield chunk
            if detect_pauses and not select.select([stream], [], [], PAUSE_SECONDS)[0]:
                yield ""
        if chunk := decoder.decode(b"", final=True):
            yield chunk
    except UnicodeError:
        raise build_encoding_error(encoding) from None
    except READ_ERRORS as error:
        raise BadRecord("malformed", f"the file is corrupt or truncated ({error})") from None


def peek_text(chunks: Iterator[str], size: int) -> tuple[str, Iterator[str]]:
    """Return the first `size` characters of `chunks`, and an iterator over all the chunks.

    Return fewer characters if the input ends, or pauses after a complete non-blank line.
    """
    consumed: list[str] = []
    length = 0
    for chunk in chunks:
        consumed.append(chunk)
        length += len(chunk)
        if length >= size or (not chunk and "\n" in "".join(consumed).lstrip()):
            break
    return "".join(consumed)[:size], itertools.chain(consumed, chunks)
