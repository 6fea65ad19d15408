"""Converts a Kafka record to a document."""

import pkgutil
from collections.abc import Callable

from shoal.documents.errors import (
    BadRecord,
    DecoderUnavailable,
    build_encoding_error,
    build_too_large_error,
    quote_value,
)
from shoal.documents.field_mapping import FieldMapping, parse_id
from shoal.documents.generated_ids import generate_offset_id
from shoal.documents.json_records import JsonReader
from shoal.documents.records import Document, Source
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings


class MessageDecoder:
    """Decodes records with the format, or the custom decoder, that `settings` specifies."""

    def __init__(self, settings: ReadingSettings) -> None:
        self._settings = settings
        self._encoding = settings.encoding or "utf-8"
        self._mapping = FieldMapping.from_settings(settings)
        self._json_reader = JsonReader(self._mapping)
        self._deserialize: Callable[[bytes], object] | None = None
        self._read_avro: Callable[[bytes], object] | None = None
        if settings.decoder:
            self._deserialize = _load_custom_decoder(settings.decoder)
        elif settings.format == "avro":
            from shoal.documents.avro import AvroReader

            self._deserialize = self._read_avro = AvroReader(settings.schema_registry).decode_message
        elif settings.format == "text":
            self._deserialize = self._decode_text
        elif settings.format not in ("auto", "json"):
            raise ShoalError(f"--format {settings.format} is for files; messages are json, text or avro.")

    def decode(self, key: bytes | None, value: bytes | None, source: Source, topic_id: str = "") -> Document:
        """Return the document in a Kafka record. Raise BadRecord or DecoderUnavailable on failure.

        Args:
            key: The record's key, which is used only with --key-as-id.
            value: The record's value. None is a tombstone, which yields a deletion.
            source: The record's topic, partition and offset, from which a missing id is generated.
            topic_id: Distinguishes the generated ids of a recreated topic from those of the old one.
        """
        id = self._parse_key(key) if self._settings.key_as_id else None
        if value is None:
            if id is None:
                raise BadRecord("no_text", "the message has no value; a tombstone requires --key-as-id")
            return Document(id, None)
        if len(value) > self._mapping.max_size:
            raise build_too_large_error(self._mapping.max_size)
        if self._deserialize is None:
            document = self._json_reader.parse_document(self._decode_text(value), id)
        else:
            record = self._deserialize(value)
            if isinstance(record, str):
                record = {self._mapping.text_fields[0]: record}
            document = self._mapping.build_document(record, id)
        if not document.id:
            text = document.text or ""
            document.id = generate_offset_id(source.topic, source.partition, source.offset, topic_id, text)
        return document

    def _decode_text(self, value: bytes) -> str:
        try:
            return value.decode(self._encoding)
        except UnicodeError:
            raise build_encoding_error(self._settings.encoding) from None

    def _parse_key(self, key: bytes | None) -> str:
        if self._read_avro and key and key[0] == 0:
            id = parse_id(self._read_avro(key))
        else:
            id = parse_id((key or b"").decode(errors="surrogateescape"))
        if id is None:
            raise BadRecord("bad_id", "the message has no key, which --key-as-id requires")
        return id


def _load_custom_decoder(name: str) -> Callable[[bytes], object]:
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code
        remedy = "specify module:function, with the module installed or on PYTHONPATH"
        raise ShoalError(f"Cannot load --decoder {name} ({error!r}); {remedy}.") from None
    if not callable(function):
        raise ShoalError(f"--decoder {name} is not a function; specify module:function.")

    def deserialize(value: bytes) -> object:
        try:
            return function(value)
        except BadRecord, DecoderUnavailable:
            raise
        except (ConnectionError, TimeoutError) as error:
            raise DecoderUnavailable(
                f"--decoder {name} failed with a connection error or timeout ({error!r})."
            ) from None
        except Exception as error:
            raise BadRecord("malformed", f"{name} raised {quote_value(error)}") from None

    return deserialize
