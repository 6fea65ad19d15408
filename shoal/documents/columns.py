"""Detects the text, id and timestamp columns of a file from a sample of its first rows."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shoal.documents.errors import BadRecord, quote_value
from shoal.documents.field_mapping import FieldMapping, Record, get_field_value
from shoal.documents.formats import PAUSE, Row
from shoal.settings.reading import ReadingSettings

log = logging.getLogger(__name__)

SAMPLE_SIZE = 100
MAX_SAMPLE_VALUES = 500_000  # cells or JSON values; each takes up to 100 bytes once parsed
BODY_NAMES = {"abstract", "article", "body", "comment", "comments", "content", "description", "document"}
BODY_NAMES |= {"feedback", "fulltext", "message", "question", "review", "reviewtext", "sentence", "tweet"}
TITLE_NAMES = {"headline", "subject", "summary", "title"}
MIN_PROSE_WORDS = 3  # words; shorter values are names or codes, and a header this long may be a document


def sample_rows(rows: Iterator[Row], min_rows: int = 1) -> tuple[list[Row], Iterator[Row]]:
    """Return a sample of the first `rows`, and an iterator over all rows, including the sample.

    A pause in the input, or exceeding MAX_SAMPLE_VALUES, ends the sample once it has `min_rows` rows. A
    BadRecord raised by `rows` is deferred until the returned iterator reaches it.
    """
    sample: list[Row] = []
    value_count = 0
    try:
        for row in rows:
            if row is not PAUSE:
                sample.append(row)
                if isinstance(row[1], str | list):
                    value_count += count_json_values(row[1]) if isinstance(row[1], str) else len(row[1])
            if len(sample) >= (min_rows if row is PAUSE or value_count > MAX_SAMPLE_VALUES else SAMPLE_SIZE):
                return sample, itertools.chain(sample, [PAUSE] * (row is PAUSE), rows)
    except BadRecord as error:
        return sample, _yield_then_raise(sample, error)
    return sample, iter(sample)


def count_json_values(source: str) -> int:
    """Return an upper bound on the number of values nested in the JSON `source`, without parsing it."""
    return sum(map(source.count, ",[{"))


def _yield_then_raise(rows: list[Row], error: BadRecord) -> Iterator[Row]:
    yield from rows
    raise error


def normalize_column_name(name: object) -> str:
    """Return `name` without case and separators, so `Ticket ID`, `ticket_id` and `ticketId` are equal."""
    return re.sub(r"[\s_\ufeff-]", "", str(name)).casefold()


def count_known_names(cells: Iterable[object], settings: ReadingSettings) -> int:
    """Return how many distinct `cells` are common column names, or field names in `settings`."""
    mapping = FieldMapping.from_settings(settings)
    known_names = {
        *map(
            normalize_column_name,
            (*mapping.text_fields, mapping.id_field, mapping.timestamp_field, *mapping.kept_fields),
        )
    }
    return len((known_names | BODY_NAMES | TITLE_NAMES).intersection(map(normalize_column_name, cells)))


def has_own_text(record: Record, settings: ReadingSettings) -> bool:
    """Return whether `record` has a string in a text field of `settings`, or else in a common one."""
    names = settings.text_field or [
        name for name in record if normalize_column_name(name) in {"text", *BODY_NAMES}
    ]
    values = [get_field_value(record, name) for name in names]
    return any(isinstance(value[0] if isinstance(value, list) else value, str) for value in values if value)


def detect_field_mapping(
    sample: Sequence[Record], input_name: str, settings: ReadingSettings, has_fixed_columns: bool
) -> FieldMapping:
    """Return the field mapping for a file. Raise BadRecord if its text column is missing or ambiguous.

    Args:
        sample: The first records of the file.
        input_name: The file's name in log messages.
        settings: The configured field names, which are matched after `normalize_column_name`.
        has_fixed_columns: True for a table, where a missing configured text, id or timestamp column is an
            error. Later JSON records may have more fields.
    """
    columns = list(dict.fromkeys(column for record in sample for column in _list_columns(record)))

    def find_column(field: str) -> str | None:
        if field in columns or any(get_field_value(record, field) not in (None, []) for record in sample):
            return field
        return next(
            (column for column in columns if normalize_column_name(column) == normalize_column_name(field)),
            None,
        )

    configured_fields = (
        *settings.text_field,
        settings.id_field,
        settings.timestamp_field,
        *settings.keep_field,
    )
    if missing_fields := [field for field in configured_fields if field and not find_column(field)]:
        message = f"there is no column {quote_value(missing_fields[0])} among {quote_value(columns)}"
        has_no_text_column = settings.text_field and not any(map(find_column, settings.text_field))
        if has_no_text_column or (has_fixed_columns and missing_fields[0] not in settings.keep_field):
            raise BadRecord("no_text", message)
        log.warning("%s: in the first rows, %s.", input_name, message)

    configured = FieldMapping.from_settings(settings)
    mapping = dataclasses.replace(
        configured,
        text_fields=tuple(find_column(field) or field for field in configured.text_fields),
        id_field=find_column(configured.id_field) or configured.id_field,
        timestamp_field=find_column(configured.timestamp_field) or configured.timestamp_field,
        kept_fields={field: find_column(field) or field for field in configured.kept_fields},
    )
    if settings.text_field or find_column("text"):
        return mapping
    candidates = [column for column in columns if column not in (mapping.id_field, mapping.timestamp_field)]
    if not (text_columns := _detect_text_columns(sample, candidates)):
        raise BadRecord(
            "no_text", f"specify the text column with --text-field, one of {quote_value(columns)}"
        )
    log.info("%s: reading the text from %s.", input_name, " and ".join(map(quote_value, text_columns)))
    return dataclasses.replace(mapping, text_fields=text_columns)


def _list_columns(record: Record, depth: int = 3) -> Iterator[str]:
    for name, value in record.items():
        if isinstance(value, dict) and depth:
            yield from (f"{name}.{nested_name}" for nested_name in _list_columns(value, depth - 1))
        else:
            yield name


def _detect_text_columns(sample: Sequence[Record], columns: list[str]) -> tuple[str, ...]:
    """Return the title and body columns by name, or else the only prose column; () if ambiguous."""
    word_counts = {
        column: _compute_mean_word_count([get_field_value(record, column) for record in sample])
        for column in columns
    }
    prose_columns = [column for column in columns if word_counts[column] >= MIN_PROSE_WORDS]
    names = {
        column: normalize_column_name(column.rpartition(".")[2]) for column in columns if word_counts[column]
    }
    bodies = [column for column, name in names.items() if name in {"text", *BODY_NAMES}]
    titles = [column for column, name in names.items() if name in TITLE_NAMES]
    if prose_columns:
        bodies = [column for column in bodies if column in prose_columns]
    if len(bodies) == 1:
        return (*titles[:1], *bodies)
    candidates = prose_columns or titles or list(names)
    # Without a header, the first document would be read as a column name and be lost.
    if (
        len(candidates) == 1
        and len(candidates[0].split()) < MIN_PROSE_WORDS
        and not any(map(str.isdigit, columns))
    ):
        return (candidates[0],)
    return ()


def _compute_mean_word_count(values: list[Any]) -> float:
    counts = [len(value.split(maxsplit=50)) for value in values if isinstance(value, str) and value]
    return sum(counts) / max(len(counts), 1)
