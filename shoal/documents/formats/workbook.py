"""Reads Excel workbooks row by row."""

import warnings
import zipfile
from collections.abc import Iterator
from typing import IO, Any

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.escape import unescape

from shoal.documents.columns import count_known_names, sample_rows
from shoal.documents.errors import BadRecord, build_too_large_error, quote_value
from shoal.documents.formats import Row
from shoal.documents.formats.tables import find_header
from shoal.documents.formats.workbook_xml import OVERSIZED_CELL, SizeLimitedArchive
from shoal.settings.reading import ReadingSettings

# A workbook's strings are shared between cells, so all of them are in memory at once.
MAX_UNPACKED_BYTES = 1_000_000_000


def read_workbook(file: IO[bytes], settings: ReadingSettings) -> Iterator[Row]:
    """Yield the numbered rows of cells of one sheet of `file`: `settings.sheet`, or the only table.

    Raise BadRecord if the workbook is unreadable or too large, or if the sheet is ambiguous.
    """
    warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which are not read
    try:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
            message = f"the workbook unpacks to more than {MAX_UNPACKED_BYTES:,} bytes; save it as CSV"
            raise BadRecord("too_large", message)
        reader = ExcelReader(file, read_only=True, data_only=True, keep_links=False)
        reader.archive = SizeLimitedArchive(file, settings.max_document_size)
        reader.read()
        yield from _read_sheet_rows(_choose_sheet(reader.wb.worksheets, settings), settings)
    except BadRecord:
        raise
    except Exception as error:  # openpyxl propagates any exception of its zip and XML parsers
        raise BadRecord("malformed", f"not a readable xlsx workbook ({quote_value(str(error))})") from None


def _choose_sheet(sheets: list[Any], settings: ReadingSettings) -> Any:
    if settings.sheet:
        candidates = [sheet for sheet in sheets if sheet.title.casefold() == settings.sheet.casefold()]
    else:
        headers = {
            sheet: header[1]
            for sheet in sheets
            if sheet.sheet_state == "visible"
            and (header := find_header(sample_rows(_read_sheet_rows(sheet, settings))[0], settings))
        }
        with_known_columns = [
            sheet for sheet, header in headers.items() if count_known_names(header, settings)
        ]
        candidates = with_known_columns or list(headers) or sheets[:1]
    if len(candidates) != 1:
        titles = quote_value([sheet.title for sheet in sheets])
        raise BadRecord("malformed", f"specify the sheet to read with --sheet, one of {titles}")
    return candidates[0]


def _read_sheet_rows(sheet: Any, settings: ReadingSettings) -> Iterator[Row]:
    sheet.reset_dimensions()  # some programs write wrong dimensions, which would truncate the table
    for row_number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if OVERSIZED_CELL in cells:
            yield row_number, build_too_large_error(settings.max_document_size)
        elif cells:
            yield row_number, [_convert_cell(cell) for cell in cells]


def _convert_cell(cell: object) -> object:
    """Return `cell` as the text that a CSV file would contain, except that a date is unchanged."""
    if isinstance(cell, int | float):
        return str(cell).removesuffix(".0")
    return unescape(cell).strip() if isinstance(cell, str) else "" if cell is None else cell
