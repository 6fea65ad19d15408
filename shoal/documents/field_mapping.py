"""Converts a record of any format to a document."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, time, tzinfo
from decimal import Decimal
from typing import Any, Self
from uuid import UUID

from shoal.documents.errors import BadRecord, build_too_large_error, quote_value
from shoal.documents.records import Document
from shoal.documents.timestamps import parse_timestamp
from shoal.settings.reading import DateOrder, ReadingSettings

MAX_ID_LENGTH = 512
MAX_NESTING = 32
FIELD_SEPARATOR = "\n\n"
SURROGATE = re.compile("[\ud800-\udfff]")

Record = Mapping[str, Any]


@dataclass(frozen=True)
class FieldMapping:
    """The record fields that contain a document's text, id and timestamp, and how to parse them."""

    text_fields: tuple[str, ...]
    id_field: str
    timestamp_field: str
    kept_fields: Mapping[str, str]  # name in the assignment -> field of the record
    timezone: tzinfo  # of timestamps that have none
    date_order: DateOrder | None
    max_size: int  # --max-document-size

    @classmethod
    def from_settings(cls, settings: ReadingSettings) -> Self:
        """Return the mapping that `settings` configures, with default names for unset fields."""
        return cls(
            text_fields=settings.text_field or ("text",),
            id_field=settings.id_field or "id",
            timestamp_field=settings.timestamp_field or "timestamp",
            kept_fields={name: name for name in settings.keep_field},
            timezone=settings.get_timezone(),
            date_order=settings.date_order,
            max_size=settings.max_document_size,
        )

    def build_document(self, record: object, id: str | None = None) -> Document:
        """Return the document in `record`. Raise BadRecord if a field is invalid or the text is missing.

        `id` overrides the record's id. If there is neither, the document's id is empty.
        """
        if not isinstance(record, dict | Mapping):
            raise BadRecord("malformed", f"the record is {quote_value(record)}, not an object with fields")
        text = self._extract_text(record)
        kept_values = {
            name: to_serializable(_read_field(record, field)) for name, field in self.kept_fields.items()
        }
        return Document(
            id or parse_id(_read_field(record, self.id_field)) or "",
            text,
            parse_timestamp(_read_field(record, self.timestamp_field), self.timezone, self.date_order),
            kept_values or None,
        )

    def _extract_text(self, record: Record) -> str:
        parts = []
        for field in self.text_fields:
            value = _read_field(record, field)
            for part in value if isinstance(value, list) else (value,):
                if isinstance(part, str):
                    parts.append(part)
                elif part is not None and part == part:  # data frames use NaN for a missing value
                    raise BadRecord(
                        "no_text", f"the field {quote_value(field)} contains {quote_value(part)}, not text"
                    )
        if not parts:
            expected = " or ".join(map(quote_value, self.text_fields))
            actual = quote_value([*record])
            message = f"no text in the field {expected} (see --text-field); the record has {actual}"
            raise BadRecord("no_text", message)
        text = FIELD_SEPARATOR.join(filter(None, parts))
        if len(text) > self.max_size:
            raise build_too_large_error(self.max_size)
        return sanitize_text(text)


def _read_field(record: Record, path: str) -> Any:
    """Return `get_field_value(record, path)`, but raise it if it is an oversized cell's BadRecord."""
    if isinstance(value := get_field_value(record, path), BadRecord):
        raise value.with_traceback(None)
    return value


def get_field_value(record: object, path: str) -> Any:
    """Return the field `path` of `record`, or None if it is absent.

    Unless a field has that exact name, `a.b` is the field `b` nested in `a`. A list along the path yields a
    flat list of its items' values.
    """
    if isinstance(record, list):
        values = (get_field_value(item, path) for item in record if not isinstance(item, list))
        return [part for value in values for part in (value if isinstance(value, list) else (value,))]
    if not isinstance(record, dict | Mapping):
        return record if isinstance(record, BadRecord) else None
    if path in record:
        return record[path]
    parent_name, dot, nested_path = path.partition(".")
    return get_field_value(record.get(parent_name), nested_path) if dot else None


def sanitize_text(text: str) -> str:
    """Return `text` with NUL as a space and lone surrogates as U+FFFD, so it can be encoded and stored."""
    return (text if text.isascii() else SURROGATE.sub("\ufffd", text)).replace("\0", " ")


def parse_id(value: object) -> str | None:
    """Return `value` as an id string, or None if it is blank. Raise BadRecord if it is not a valid id."""
    if isinstance(value, float | Decimal):
        if math.isnan(value):
            return None
        if isinstance(value, float) and abs(value) >= 2**53:
            raise BadRecord("bad_id", f"the id {value} has lost digits as a number; save ids as text")
        value = str(value).removesuffix(".0")
    elif isinstance(value, int | UUID) and not isinstance(value, bool):
        value = str(value)
    if value is None:
        return None
    if not isinstance(value, str) or value != sanitize_text(value):
        raise BadRecord("bad_id", f"the id {quote_value(value)} is neither plain text nor a number")
    if len(value) > MAX_ID_LENGTH:
        raise BadRecord("bad_id", f"the id {quote_value(value)} is longer than {MAX_ID_LENGTH} characters")
    return value if value.strip() else None


def to_serializable(value: object, depth: int = 0) -> Any:
    """Return a kept field's `value` in types that both JSON and MessagePack support.

    `depth` is the nesting level of `value`. Raise BadRecord if it exceeds MAX_NESTING.
    """
    if depth > MAX_NESTING:
        raise BadRecord("too_large", f"a kept field is nested more than {MAX_NESTING} levels deep")
    match value:
        case None | bool():
            return value
        case int():
            return value if -(2**63) <= value < 2**64 else str(value)
        case float():
            return value if math.isfinite(value) else None
        case Mapping():
            return {
                sanitize_text(str(name)): to_serializable(item, depth + 1) for name, item in value.items()
            }
        case list() | tuple():
            return [to_serializable(item, depth + 1) for item in value]
        case date() | time():
            return value.isoformat()
        case bytes():
            return base64.b64encode(value).decode()
    return sanitize_text(str(value))
