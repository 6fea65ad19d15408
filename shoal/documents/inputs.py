"""Expands a command's paths into input files, and selects the reader for each file's format."""

import io
import logging
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from shoal.documents.columns import count_known_names
from shoal.documents.errors import BadRecord, quote_value
from shoal.documents.field_mapping import sanitize_text
from shoal.documents.formats import Row, delimited
from shoal.documents.formats.json_values import read_json_values
from shoal.documents.formats.lines import read_lines, read_plain_lines
from shoal.documents.formats.pages import HTML_SUFFIXES, MARKDOWN_SUFFIXES, read_whole_file
from shoal.documents.formats.parquet import read_parquet
from shoal.documents.formats.tables import read_table
from shoal.documents.streams import COMPRESSED_SUFFIXES, READ_ERRORS, open_decompressed, peek_text, read_text
from shoal.errors import ShoalError
from shoal.settings.reading import Format, ReadingSettings

log = logging.getLogger(__name__)

HEAD_SIZE = 1 << 16
FORMAT_BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv", ".tab"), "csv"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys(HTML_SUFFIXES | MARKDOWN_SUFFIXES, "whole"),
    ".parquet": "parquet",
}
FORMAT_BY_MAGIC: dict[bytes, Format] = {b"PK\3\4": "xlsx", b"PAR1": "parquet"}
TEXT_SUFFIX = re.compile(r"\.(txt|text|rst|\d+)|")
JSON_ARRAY = re.compile(r'\s*\[\s*([{"\]]|$)')
INDENTED_OBJECT = re.compile(r"\s*\{[ \t]*\n")
OBJECT_START = re.compile(r'\s*\{\s*"')


@dataclass(frozen=True)
class Input:
    """One file, or standard input."""

    path: Path | None  # None is standard input
    name: str  # the prefix of its generated ids
    in_directory: bool = False

    def __str__(self) -> str:
        display_name = "standard input" if self.path is None else str(self.path)
        return display_name if display_name.isprintable() else ascii(display_name)

    @property
    def suffix(self) -> str:
        """The lower-case file extension, ignoring a compression extension."""
        name = Path(self.name.lower())
        return Path(name.stem).suffix if name.suffix in COMPRESSED_SUFFIXES else name.suffix


class RowStream(NamedTuple):
    """The rows of an open input, and its detected format."""

    rows: Iterator[Row]
    unit: str  # what a row number counts: line, row or item; empty for --format whole
    format: Format


def find_inputs(paths: Iterable[str | Path], settings: ReadingSettings) -> Iterator[Input]:
    """Yield the inputs that `paths` name, after checking that every path is readable.

    Directories are searched recursively. Unless `settings.format` is set, their files with an unknown
    extension are skipped.
    """
    if settings.format == "avro":
        raise ShoalError("--format avro is for Kafka messages; omit it to read files.")
    input_paths = [None if str(path) == "-" else Path(path) for path in paths]
    for path in input_paths:
        if path and not os.access(path, os.R_OK):
            raise ShoalError(f"{path} does not exist or is not readable.")
    for path in input_paths:
        if path and path.is_dir():
            yield from _walk_directory(path, accept_any_suffix=settings.format != "auto")
        else:
            yield Input(path, path.name if path else "stdin")


def _walk_directory(directory: Path, accept_any_suffix: bool) -> Iterator[Input]:
    def raise_listing_error(error: OSError) -> None:
        raise ShoalError(f"Cannot list {error.filename}: {error.strerror}.")

    root_name = directory.resolve().name
    skipped_counts: Counter[str] = Counter()
    for parent, subdirectories, file_names in os.walk(directory, onerror=raise_listing_error):
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith((".", "__MACOSX")))
        for path in (Path(parent, name) for name in sorted(file_names) if not name.startswith((".", "~$"))):
            input = Input(path, Path(root_name, path.relative_to(directory)).as_posix(), in_directory=True)
            is_supported = (
                accept_any_suffix or input.suffix in FORMAT_BY_SUFFIX or TEXT_SUFFIX.fullmatch(input.suffix)
            )
            if is_supported and path.is_file():
                yield input
            else:
                skipped_counts[input.suffix] += 1
    if skipped_counts:
        log.warning("%s: skipped files that are not text: %s.", directory, quote_value(dict(skipped_counts)))


@contextmanager
def open_rows(input: Input, settings: ReadingSettings) -> Iterator[RowStream]:
    """Open `input` and yield its rows, in the format that `settings` specifies or that is detected.

    A BadRecord that is raised, here or during iteration, applies to all the remaining rows.
    """
    try:
        source = input.path or sys.stdin.fileno()
        with open(source, "rb", closefd=input.path is not None) as file:
            yield _create_row_stream(input, file, settings)
    except READ_ERRORS as error:
        raise BadRecord("malformed", f"the file cannot be read ({error})") from None


def _create_row_stream(input: Input, file: io.BufferedReader, settings: ReadingSettings) -> RowStream:
    stream = open_decompressed(file)
    format = settings.format
    if format == "auto":
        suffix_format = FORMAT_BY_SUFFIX.get(input.suffix, "whole" if input.in_directory else "auto")
        format = FORMAT_BY_MAGIC.get(stream.peek(4)[:4], suffix_format)
    if format == "whole":
        name = Path(sanitize_text(input.name))
        record = {"text": read_whole_file(stream, input.suffix, settings), "path": name.as_posix()}
        return RowStream(iter([(1, record | {"folder": name.parent.name})]), "", format)
    if format not in ("xlsx", "parquet"):
        chunks = read_text(stream, settings.encoding, detect_pauses=stream is file and not file.seekable())
        return _create_text_row_stream(input, chunks, format, settings)
    if stream is not file or not file.seekable():
        raise BadRecord(
            "malformed", f"{format} cannot be read compressed or from a pipe; pass a regular file"
        )
    if format == "parquet":
        return RowStream(read_parquet(file, settings.max_document_size), "row", format)
    from shoal.documents.formats.workbook import read_workbook

    return RowStream(read_table(read_workbook(file, settings), str(input), settings), "row", format)


def _create_text_row_stream(
    input: Input, chunks: Iterator[str], format: Format, settings: ReadingSettings
) -> RowStream:
    head, chunks = peek_text(chunks, HEAD_SIZE)
    if format == "auto" and (head.count("\0") > 1 + len(head) / 1000 or head.startswith("%PDF")):
        raise BadRecord("malformed", "the file format is not supported; save it as CSV, JSON or text")
    if format in ("auto", "json"):
        is_object_line = [bool(OBJECT_START.match(line)) for line in head.split("\n") if line.strip()]
        is_single_value = input.suffix == ".json" and not any(is_object_line[1:])
        if JSON_ARRAY.match(head) or INDENTED_OBJECT.match(head) or is_single_value:
            return RowStream(read_json_values(chunks, settings), "item", "json")
        if format == "json" or any(is_object_line[:3]):
            return RowStream(read_lines(chunks, settings), "line", "json")
    if format != "text":
        delimiter, header = delimited.guess_delimiter(head, settings)
        has_column_flags = settings.text_field or settings.delimiter
        if format != "auto" or has_column_flags or (len(header) > 1 and count_known_names(header, settings)):
            cells = delimited.split_cells(chunks, delimiter, settings)
            if len(header) == 1:
                cells = delimited.join_cells(cells, delimiter)
            return RowStream(read_table(cells, str(input), settings), "line", "csv")
    return RowStream(read_plain_lines(chunks, settings), "line", "text")
