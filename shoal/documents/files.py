"""Reads documents from files, directories and standard input."""

import contextlib
import dataclasses
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from shoal.documents.columns import detect_field_mapping, sample_rows
from shoal.documents.errors import BadRecord, BadRow
from shoal.documents.field_mapping import FieldMapping, Record, get_field_value
from shoal.documents.formats import PAUSE, Row
from shoal.documents.generated_ids import PIPE_WINDOW_ROWS, ContentIdGenerator
from shoal.documents.inputs import Input, RowStream, find_inputs, open_rows
from shoal.documents.json_records import JsonReader, parse_json
from shoal.documents.records import Document
from shoal.documents.timestamps import YEAR_LAST, infer_date_order
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings

log = logging.getLogger(__name__)

MAX_BATCH_CHARACTERS = 16_000_000
# How a spreadsheet or a data frame writes 7 and 1234567890123456 into a column of numbers.
ID_AS_FLOAT = re.compile(r"-?\d+\.0|\d\.\d+[eE]\+\d\d")


def read_batches(
    paths: Iterable[str | Path],
    settings: ReadingSettings,
    on_bad_row: Callable[[BadRow], None],
    batch_size: int = 2048,
) -> Iterator[list[Document]]:
    """Yield the documents of `paths` in order, in batches. A pause in a pipe ends a batch early.

    Raise ShoalError if a path cannot be read at all, after yielding the documents before it.

    Args:
        paths: Files and directories; `-` is standard input.
        settings: The format and the field names.
        on_bad_row: Called for each record that is skipped.
        batch_size: The maximum number of documents in a batch.
    """
    batch: list[Document] = []
    character_count = 0
    try:
        for input in find_inputs(paths, settings):
            id_generator, input_start = _create_id_generator(input), len(batch)
            try:
                for document in _read_documents(input, settings, on_bad_row):
                    if document is not None:
                        batch.append(document)
                        character_count += len(document.text or "")
                        if len(batch) < batch_size and character_count < MAX_BATCH_CHARACTERS:
                            continue
                    if batch:
                        id_generator.assign_ids(batch[input_start:])
                        yield batch
                        batch, character_count, input_start = [], 0, 0
            finally:
                id_generator.assign_ids(batch[input_start:])
    except ShoalError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch


def _create_id_generator(input: Input) -> ContentIdGenerator:
    if input.path and input.path.is_file():
        return ContentIdGenerator(input.name, str(input.path.resolve()))
    # Not resolved: /dev/stdin and /dev/fd/63 link to a pipe whose name differs in every process.
    return ContentIdGenerator(input.name, str(input.path.absolute()) if input.path else "", PIPE_WINDOW_ROWS)


def _read_documents(
    input: Input, settings: ReadingSettings, on_bad_row: Callable[[BadRow], None]
) -> Iterator[Document | None]:
    """Yield the documents of `input`, and None for a pause. A record without an id gets an empty id."""
    row_number = 0
    try:
        with open_rows(input, settings) as row_stream:
            mapping, rows = _detect_mapping(input, row_stream, settings)
            convert_json = JsonReader(mapping).parse_document if row_stream.format == "json" else None
            convert_record = (
                _build_table_converter(mapping)
                if row_stream.format in ("csv", "xlsx")
                else mapping.build_document
            )
            for row in rows:
                if row is PAUSE:
                    yield None
                    continue
                row_number, record = row
                try:
                    if convert_json and type(record) is str:
                        yield convert_json(record)
                    elif isinstance(record, BadRecord):
                        raise record
                    else:
                        yield convert_record(record)
                except BadRecord as error:
                    location = f"{input}, {row_stream.unit} {row_number}" if row_stream.unit else str(input)
                    on_bad_row(BadRow(location, error.cause, str(error)))
    except BadRecord as error:
        if not row_number and not input.in_directory:
            raise ShoalError(f"{input}: {error}.") from None
        location = f"{input}, everything after {row_stream.unit} {row_number}" if row_number else str(input)
        on_bad_row(BadRow(location, error.cause, str(error)))
    else:
        if not row_number:
            log.warning("%s contains no documents.", input)


def _detect_mapping(
    input: Input, row_stream: RowStream, settings: ReadingSettings
) -> tuple[FieldMapping, Iterator[Row]]:
    """Return the field mapping detected from the first rows, and an iterator over all rows."""
    mapping = FieldMapping.from_settings(settings)
    if row_stream.format in ("text", "whole"):
        return dataclasses.replace(mapping, text_fields=("text",)), row_stream.rows
    sample, rows = sample_rows(row_stream.rows)
    if not (records := list(_parse_valid_records(sample))):
        return mapping, rows
    mapping = detect_field_mapping(
        records, str(input), settings, has_fixed_columns=row_stream.format != "json"
    )
    dates = [get_field_value(record, mapping.timestamp_field) for record in records]
    if mapping.date_order or not any(isinstance(date, str) and YEAR_LAST.search(date) for date in dates):
        return mapping, rows
    if input.path and input.path.is_file():  # a date that determines the order may be in any row
        with open_rows(input, settings) as second_pass:
            order = infer_date_order(
                get_field_value(record, mapping.timestamp_field)
                for record in _parse_valid_records(second_pass.rows)
            )
    else:
        order = infer_date_order(dates)
    return dataclasses.replace(mapping, date_order=order), rows


def _parse_valid_records(rows: Iterable[Row]) -> Iterator[Record]:
    """Yield the valid records of `rows`. `_read_documents` reports the invalid ones."""
    with contextlib.suppress(BadRecord):
        for _, record in rows:
            with contextlib.suppress(BadRecord):
                if isinstance(parsed := parse_json(record) if isinstance(record, str) else record, dict):
                    yield parsed


def _build_table_converter(mapping: FieldMapping) -> Callable[[Record], Document]:
    """Return a record converter that also handles integer ids that were exported as floats."""

    def convert_record(record: Record) -> Document:
        id = record.get(mapping.id_field)
        if isinstance(id, str) and ID_AS_FLOAT.fullmatch(id):
            if "+" in id:
                raise BadRecord("bad_id", f"the id {id} has lost digits as a number; save ids as text")
            return mapping.build_document(record, id.removesuffix(".0"))
        return mapping.build_document(record)

    return convert_record
