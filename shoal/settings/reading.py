"""Settings for converting files and messages to documents."""

import re
import zoneinfo
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Literal

from shoal.errors import ShoalError
from shoal.settings import Settings, setting

Format = Literal["auto", "json", "text", "csv", "tsv", "xlsx", "parquet", "whole", "avro"]
DateOrder = Literal["day-first", "month-first"]


@dataclass(frozen=True)
class ReadingSettings(Settings):
    """The format and fields of input files and messages."""

    format: Format = setting(
        "auto",
        "Format of the input: text is a document per line or message, whole a document per file. "
        "By default it is detected from a file's name and content, and messages are JSON.",
    )
    text_field: tuple[str, ...] = setting(
        (),
        "Field or column that contains the text; a.b is nested. Repeat it to join several. "
        "By default `text`, or a file's detected text column.",
    )
    id_field: str | None = setting(None, "Field or column that contains the id. By default `id`, if present.")
    timestamp_field: str | None = setting(
        None, "Field or column that contains the event time. By default `timestamp`, if present."
    )
    keep_field: tuple[str, ...] = setting((), "Field or column to copy into the assignment. Repeatable.")
    date_order: DateOrder | None = setting(
        None, "How to read 01/02/2027. If unset, it is rejected unless the file's other dates show the order."
    )
    timezone: str = setting("UTC", "Time zone of timestamps that have none, such as Europe/Paris.")
    encoding: str | None = setting(
        None, "Encoding of the input, such as cp1252. By default UTF-8, or a file's byte order mark."
    )
    delimiter: str | None = setting(None, "Character between the cells of a CSV file. Detected if unset.")
    sheet: str | None = setting(None, "Sheet to read from a workbook that has several.")
    max_document_size: int = setting(
        1_000_000,
        "Maximum record size, in bytes of a message or characters of a file.",
        minimum=1,
        maximum=100_000_000,
    )
    key_as_id: bool = setting(False, "Use a message's key as the id; a tombstone then deletes the document.")
    schema_registry: str | None = setting(
        None, "URL of the Schema Registry for --format avro, with user:password@ if needed.", secret=True
    )
    decoder: str | None = setting(
        None, "Custom message decoder, as module:function. It takes bytes and returns a dict or a string."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.get_timezone()
        if self.delimiter and not re.fullmatch(r'[^"\s]|\t|\\t', self.delimiter):
            raise ShoalError(f"--delimiter must be one character such as ; or \\t, not {self.delimiter!r}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise ShoalError(f"--encoding {self.encoding!r} is unknown; try cp1252 or utf-16.") from None

    def get_timezone(self) -> tzinfo:
        """Return the time zone that `timezone` names. Raise ShoalError if it is unknown."""
        try:
            return UTC if self.timezone.upper() == "UTC" else zoneinfo.ZoneInfo(self.timezone)
        except KeyError, ValueError, OSError:
            raise ShoalError(f"--timezone {self.timezone!r} is not a zone such as Europe/Paris.") from None
