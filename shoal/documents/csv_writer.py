"""Writes CSV in which a spreadsheet evaluates no cell as a formula."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import batched, chain
from typing import IO

import msgspec

# The characters that start a formula, including their full-width forms.
FORMULA_PREFIX = re.compile(r"[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
ROW_BATCH_SIZE = 1000


def write_csv(output: IO[bytes], columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write the header `columns` and then `rows` to `output` as UTF-8, with nested values as JSON."""
    output.write(codecs.BOM_UTF8)  # without it, Excel reads UTF-8 as the local code page
    for batch in batched(chain([columns], rows), ROW_BATCH_SIZE, strict=False):
        buffer = io.StringIO()
        writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows(map(_format_cell, row) for row in msgspec.to_builtins(batch))
        output.write(buffer.getvalue().encode())


def _format_cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if FORMULA_PREFIX.match(value) else value
    return msgspec.json.encode(value).decode() if isinstance(value, (dict, list, tuple)) else value
