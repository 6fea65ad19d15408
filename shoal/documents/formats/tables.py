"""Converts rows of cells to records, for both CSV files and workbooks."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from shoal.documents.columns import count_known_names, sample_rows
from shoal.documents.errors import BadRecord, quote_value
from shoal.documents.formats import Row
from shoal.settings.reading import ReadingSettings

log = logging.getLogger(__name__)

MAX_TITLE_ROWS = 10
TOTAL_LABEL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


def _measure_width(cells: Sequence[Any]) -> int:
    """Return the number of `cells` up to and including the last non-blank one."""
    width = len(cells)
    while width and cells[width - 1] == "":
        width -= 1
    return width


def find_header(sample: Sequence[Row], settings: ReadingSettings) -> Row | None:
    """Return the header row of `sample`, or None if all rows are blank.

    The header is the first row that is as wide as the table, unless that row may be a title and another has
    known column names: common ones, or those in `settings`.
    """
    rows = [
        (row_number, cells)
        for row_number, cells in sample
        if isinstance(cells, list) and _measure_width(cells)
    ]
    if not rows:
        return None
    widths = Counter(_measure_width(cells) for _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    header, previous_row_number = None, 0
    for row_number, cells in rows[: MAX_TITLE_ROWS + 1]:
        known_count = count_known_names(cells, settings)
        is_full_width = _measure_width(cells) >= width
        if known_count > 1 or (
            known_count and is_full_width and (header is None or row_number > previous_row_number + 1)
        ):
            return row_number, cells
        if header is None and is_full_width:
            header = row_number, cells
        previous_row_number = row_number
    return header or rows[0]


def read_table(rows: Iterator[Row], input_name: str, settings: ReadingSettings) -> Iterator[Row]:
    """Yield a record for each data row in `rows`, which are lists of cells with "" for a blank.

    Title, header, empty and total rows are skipped. `settings` is used to find the header, and `input_name`
    in log messages.
    """
    sample, rows = sample_rows(rows, min_rows=2)
    header_number, header = find_header(sample, settings) or (0, [])
    title_rows = [cells for row_number, cells in sample if row_number < header_number]
    for cells in title_rows:
        if isinstance(cells, BadRecord):
            raise cells  # it may be the real header, in which case a document would be used as the header
    if any(map(_measure_width, title_rows)):
        log.info(
            "%s: using row %d as the header, and skipping the title rows above it.", input_name, header_number
        )
    columns = _build_column_names(header)
    for row in rows:
        row_number, cells = row
        if not isinstance(cells, list):
            yield row
        elif (
            row_number <= header_number
            or cells == header
            or not _measure_width(cells)
            or _is_total_row(cells)
        ):
            continue
        elif _measure_width(cells) > len(columns):
            message = f"the row has more cells than the header, from {quote_value(cells[len(columns)])} on"
            yield row_number, BadRecord("malformed", message)
        else:
            yield row_number, dict(zip(columns, cells, strict=False))


def _is_total_row(cells: list[Any]) -> bool:
    """Return whether `cells` is a summary row: a label such as `Total`, followed by numbers."""
    if not isinstance(cells[0], str) or not TOTAL_LABEL.fullmatch(cells[0]) or len(cells) == 1:
        return False
    return not any(character.isalpha() for cell in cells[1:] for character in str(cell))


def _build_column_names(header: Sequence[Any]) -> list[str]:
    """Return unique column names for `header`: a second `notes` becomes `notes 2`."""
    name_counts: Counter[str] = Counter()
    names = []
    for cell in header:
        name = re.sub(r"\s+", " ", str(cell)) or "unnamed"
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name} {name_counts[name]}")
    return names
