"""Reads CSV, TSV and similar formats. An unclosed quote fails only its own row."""

import contextlib
import csv
import itertools
from collections.abc import Iterator

from shoal.documents.columns import SAMPLE_SIZE, count_known_names
from shoal.documents.errors import BadRecord, build_too_large_error
from shoal.documents.formats import PAUSE, Row
from shoal.documents.formats.lines import enumerate_lines, find_text_error
from shoal.documents.formats.tables import find_header
from shoal.documents.spool import TextSpool
from shoal.settings.reading import ReadingSettings

DELIMITERS = ",;\t|"

csv.field_size_limit(2**31 - 1)  # --max-document-size is the limit, and is checked here


def guess_delimiter(head: str, settings: ReadingSettings) -> tuple[str, list[str]]:
    """Return the delimiter that best parses `head`, the start of a file, as a table, and the header.

    A delimiter that `settings` specifies is the only candidate.
    """

    def score_delimiter(delimiter: str) -> tuple[tuple[int, bool, int, int], str, list[str]]:
        sample = list(itertools.islice(split_cells(iter([head]), delimiter, settings), SAMPLE_SIZE))
        _, header = find_header(sample, settings) or (0, [])
        matching_row_count = sum(isinstance(cells, list) and len(cells) == len(header) for _, cells in sample)
        score = count_known_names(header, settings), len(header) > 1, matching_row_count, len(header)
        return score, delimiter, header

    configured = "\t" if settings.format == "tsv" or settings.delimiter == r"\t" else settings.delimiter
    return max(map(score_delimiter, configured or DELIMITERS), key=lambda candidate: candidate[0])[1:]


def split_cells(chunks: Iterator[str], delimiter: str, settings: ReadingSettings) -> Iterator[Row]:
    """Yield the line number and cells of each record in the text `chunks`, split at `delimiter`.

    A record that is malformed, undecodable or over `settings.max_document_size` yields a BadRecord.
    """
    max_size = settings.max_document_size
    lines = enumerate_lines(chunks, max_size)
    # The lines that an unclosed quote consumed are read again. Only the last one may start a multi-line
    # record, which keeps the work linear.
    replay: Iterator[Row] = iter(())
    last_line: list[Row] = []
    while row := (replayed := next(replay, None)) or (last_line.pop() if last_line else next(lines, None)):
        line_number, line = row
        if row is PAUSE:
            yield PAUSE
            continue
        if '"' not in line:
            yield (
                line_number,
                find_text_error(line, settings) or [cell.strip() for cell in line.split(delimiter)],
            )
            continue
        record_lines = [row]
        record = _read_record_lines(record_lines, iter(()) if replayed else lines, max_size)
        try:
            cells = next(csv.reader(record, delimiter=delimiter, skipinitialspace=True, strict=True))
            line = "\n".join(text for _, text in record_lines)
        except csv.Error:
            if len(record_lines) > 1:
                replay, last_line = iter(record_lines[1:-1]), record_lines[-1:]
                record_size = sum(len(text) + 1 for _, text in record_lines) - 1
                if record_size > max_size and _is_inside_cell(record_lines[-1][1], max_size):
                    spool = TextSpool()
                    last_line = _spool_cell(lines, spool, max_size)
                    if last_line and last_line[0] is not PAUSE and _is_record_end(last_line[0][1], delimiter):
                        spool.close()
                        message = f"{build_too_large_error(max_size)}; it ends on line {last_line.pop()[0]}"
                        replay = iter(())
                        yield line_number, BadRecord("too_large", message)
                        continue
                    replay = itertools.chain(
                        record_lines[1:], _replay_lines(spool, record_lines[-1][0], max_size)
                    )
            if delimiter != "\t":
                yield (
                    line_number,
                    find_text_error(line, settings) or BadRecord("malformed", "a quote is not closed"),
                )
                continue
            cells = line.split(delimiter)  # many programs write TSV with no quoting at all
        yield line_number, find_text_error(line, settings) or [cell.strip() for cell in cells]


def _read_record_lines(record_lines: list[Row], lines: Iterator[Row], max_size: int) -> Iterator[str]:
    """Yield the line in `record_lines`, then further `lines` on demand, appending them to `record_lines`."""
    size = len(record_lines[0][1])
    yield record_lines[0][1] + "\n"
    while size <= max_size and (row := next(lines, None)):
        if row is not PAUSE:
            record_lines.append(row)
            size += len(row[1]) + 1
            yield row[1] + "\n"


def _is_inside_cell(line: str, max_size: int) -> bool:
    """Return whether a quoted cell that is open before `line` is known to be still open after it."""
    return len(line) <= max_size and '"' not in line.replace('""', "")


def _is_record_end(line: str, delimiter: str) -> bool:
    """Return whether `line` is a valid end of a record whose quoted cell is open before it."""
    try:
        next(csv.reader([f'"{line}'], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return line.count('"') % 2 == 1


def _spool_cell(lines: Iterator[Row], spool: TextSpool, max_size: int) -> list[Row]:
    """Spool the lines of an open cell. Return a list of the line or pause that ends the search, if any."""
    for row in lines:
        if row is PAUSE or not _is_inside_cell(row[1], max_size):
            return [row]
        spool.write_text(row[1] + "\n")
    return []


def _replay_lines(spool: TextSpool, lines_before: int, max_size: int) -> Iterator[Row]:
    with contextlib.closing(spool):
        for line_number, line in enumerate_lines(spool.read_chunks(), max_size):
            yield lines_before + line_number, line


def join_cells(rows: Iterator[Row], delimiter: str) -> Iterator[Row]:
    """Yield the `rows` of a one-column table with their cells joined, since `delimiter` is text there."""
    for row in rows:
        line_number, cells = row
        yield (line_number, [f"{delimiter} ".join(filter(None, cells))]) if isinstance(cells, list) else row
