"""Errors for records that cannot be converted to documents."""

import reprlib
from typing import Literal, NamedTuple

from shoal.errors import ShoalError

Cause = Literal["encoding", "malformed", "too_large", "no_text", "bad_id", "bad_timestamp"]


class BadRecord(Exception):
    """A permanent error in one record. `cause` is its category, and `message` its description."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class DecoderUnavailable(ShoalError):
    """A transient error: a service that decoding needs is unavailable. Retry the same record later."""


class BadRow(NamedTuple):
    """A skipped record, as it is reported to the user."""

    location: str  # such as "tickets.csv, line 12"
    cause: Cause
    message: str

    def __str__(self) -> str:
        return f"{self.location}: {self.message}"


def build_too_large_error(max_size: int) -> BadRecord:
    """Return the error for a record over `max_size`, the value of --max-document-size."""
    return BadRecord("too_large", f"the record is larger than --max-document-size ({max_size:,})")


def build_encoding_error(encoding: str | None) -> BadRecord:
    """Return the error for bytes that are invalid in `encoding`. None means UTF-8."""
    message = f"the text is not {encoding or 'UTF-8'}; specify its encoding, such as --encoding cp1252"
    return BadRecord("encoding", message)


_short_repr = reprlib.Repr(maxstring=60, maxother=120, maxlist=40, maxlevel=1)


def quote_value(value: object) -> str:
    """Return a repr of the user's `value` for a message: truncated, with control characters escaped."""
    return _short_repr.repr(value)
