"""Reads one record per line: JSON Lines or plain text."""

from collections.abc import Iterable, Iterator

from shoal.documents.errors import BadRecord, build_encoding_error, build_too_large_error
from shoal.documents.formats import PAUSE, Row
from shoal.settings.reading import ReadingSettings


def enumerate_lines(chunks: Iterable[str], max_size: int) -> Iterator[Row]:
    """Yield the numbered lines of the text `chunks`, and PAUSE for an empty chunk.

    Of a line over `max_size` characters, only a prefix that exceeds the limit is buffered and yielded.
    """
    line_number = 1
    partial_line: list[str] = []
    length = 0
    for chunk in chunks:
        if not chunk:
            yield PAUSE
        *lines, remainder = chunk.split("\n")
        if lines:
            if length <= max_size:
                yield line_number, "".join((*partial_line, lines[0]))
            yield from enumerate(lines[1:], line_number + 1)
            line_number, partial_line, length = line_number + len(lines), [], 0
        if length <= max_size:
            partial_line.append(remainder)
            length += len(remainder)
            if length > max_size:
                yield line_number, "".join(partial_line)
    if 0 < length <= max_size:
        yield line_number, "".join(partial_line)


def find_text_error(text: str, settings: ReadingSettings) -> BadRecord | None:
    """Return an error if `text` is over the size limit of `settings` or was undecodable, else None."""
    if len(text) > settings.max_document_size:
        return build_too_large_error(settings.max_document_size)
    try:
        text.encode()
    except UnicodeEncodeError:  # read_text left surrogates for the bytes that it could not decode
        return build_encoding_error(settings.encoding)
    return None


def read_lines(chunks: Iterable[str], settings: ReadingSettings) -> Iterator[Row]:
    """Yield the numbered non-blank lines of `chunks`. One that is invalid under `settings` is a BadRecord."""
    max_size = settings.max_document_size
    for row in enumerate_lines(chunks, max_size):
        line_number, line = row
        if line is None:
            yield PAUSE
        elif (len(line) > max_size or not line.isascii()) and (error := find_text_error(line, settings)):
            yield line_number, error
        elif line.strip():
            yield row


def read_plain_lines(chunks: Iterable[str], settings: ReadingSettings) -> Iterator[Row]:
    """Yield the lines of `chunks` as `read_lines` does with `settings`, each as a {"text": ...} record."""
    for row in read_lines(chunks, settings):
        yield (row[0], {"text": row[1].strip()}) if isinstance(row[1], str) else row
