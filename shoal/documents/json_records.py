"""Converts one JSON object to one document. This is the hot path of both JSON Lines and Kafka."""

import json
from typing import Any

import msgspec

from shoal.documents.errors import BadRecord
from shoal.documents.field_mapping import MAX_ID_LENGTH, FieldMapping
from shoal.documents.records import Document
from shoal.documents.timestamps import parse_timestamp

# Unlike msgspec, it accepts what Python and JavaScript programs write: NaN and lone surrogates.
LENIENT_DECODER = json.JSONDecoder(strict=False)
FLAT_RECORD_FIELDS: list[Any] = [
    ("text", str),
    ("id", str | int | None, None),
    ("timestamp", str | int | float | None, None),
]


def parse_json(source: str) -> Any:
    """Return the value of the JSON `source`, ignoring a byte order mark. Raise BadRecord if invalid."""
    try:
        return LENIENT_DECODER.decode(source.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise build_json_error(error) from None


def build_json_error(error: ValueError | RecursionError) -> BadRecord:
    """Return the BadRecord that corresponds to the JSON decoder's `error`."""
    if isinstance(error, json.JSONDecodeError):
        return BadRecord("malformed", f"not JSON ({error.msg.removesuffix(' at')} at column {error.colno})")
    return BadRecord("too_large", "the JSON is nested too deeply or contains a number with too many digits")


class JsonReader:
    """Decodes a flat record directly into its three fields, and falls back to `mapping` for others."""

    def __init__(self, mapping: FieldMapping) -> None:
        self._mapping = mapping
        names = {"text": mapping.text_fields[0], "id": mapping.id_field, "timestamp": mapping.timestamp_field}
        is_flat = all(name.replace("-", "_").isidentifier() for name in names.values())
        self._decode = None
        if (
            is_flat
            and len(mapping.text_fields) == 1
            and not mapping.kept_fields
            and len(set(names.values())) == len(names)
        ):
            record_type = msgspec.defstruct("FlatRecord", FLAT_RECORD_FIELDS, rename=names, gc=False)
            self._decode = msgspec.json.Decoder(record_type).decode

    def parse_document(self, source: str, id: str | None = None) -> Document:
        """Return the document in the JSON `source`, whose size the caller has checked.

        `id` and the errors are as in `FieldMapping.document`.
        """
        try:
            record: Any = self._decode and self._decode(source)
        except msgspec.DecodeError, RecursionError:
            record = None
        if record is not None and "\0" not in (text := record.text):
            document_id = id or ("" if record.id is None else str(record.id))
            if not document_id or (
                "\0" not in document_id and document_id.strip() and len(document_id) <= MAX_ID_LENGTH
            ):
                timestamp = record.timestamp
                if timestamp is not None:
                    timestamp = parse_timestamp(timestamp, self._mapping.timezone, self._mapping.date_order)
                return Document(document_id, text, timestamp)
        return self._mapping.build_document(parse_json(source), id)
