"""Parses timestamps in common formats, and rejects ambiguous ones."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, tzinfo

from shoal.documents.errors import BadRecord, quote_value
from shoal.settings.reading import DateOrder

MAX_TIMESTAMP_LENGTH = 80
NULL_VALUES = {"", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", r"\n"}
YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
UNAMBIGUOUS_MONTH = re.compile(r"(?i)\d{4}[-/.]\d|\d{8}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
NUMBER = re.compile(r"\d+([.,]\d+)?")
COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{6})?")
UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
SPREADSHEET_EPOCH = datetime(1899, 12, 30)
# UTC offsets in hours of unambiguous abbreviations. CST, IST and BST have several meanings.
UTC_OFFSET_HOURS = {"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
UTC_OFFSET_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}


class AmbiguousDate(BadRecord):
    """The date in `text` is valid both day-first and month-first."""

    def __init__(self, text: str) -> None:
        remedy = "pass --date-order day-first or month-first"
        super().__init__("bad_timestamp", f"the date {quote_value(text)} is ambiguous; {remedy}")


def parse_timestamp(value: object, timezone: tzinfo, date_order: DateOrder | None) -> datetime | None:
    """Return `value` as a UTC datetime, or None if it is blank. Raise BadRecord if invalid or ambiguous.

    `timezone` applies to a value that has none. `date_order` applies to year-last dates; if it is None, the
    date itself must determine the order.
    """
    try:
        timestamp = _parse_text(value, date_order) if isinstance(value, str) else _convert_value(value)
        if timestamp is None or timestamp.tzinfo is UTC:
            return timestamp
        return (timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=timezone)).astimezone(UTC)
    except ValueError, ArithmeticError:
        message = (
            f"the timestamp {quote_value(value)} is invalid or ambiguous; use the format 2027-01-31T09:30:00Z"
        )
        raise BadRecord("bad_timestamp", message) from None


def infer_date_order(values: Iterable[object]) -> DateOrder | None:
    """Return the date order that a day above 12 in `values` implies, or None if neither or both occur."""
    matches = (YEAR_LAST.search(value[:MAX_TIMESTAMP_LENGTH]) for value in values if isinstance(value, str))
    orders = {_infer_match_order(match) for match in matches if match} - {None}
    return orders.pop() if len(orders) == 1 else None


def _infer_match_order(match: re.Match[str]) -> DateOrder | None:
    if match[2] == "-" and len(match[4]) == 2:  # 27-01-02 could also have the year first
        return None
    first, second = int(match[1]), int(match[3])
    return "day-first" if first > 12 >= second else "month-first" if second > 12 >= first else None


def _convert_value(value: object) -> datetime | None:
    if value is None or value != value:  # data frames use NaN for a missing value
        return None
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day)
    if isinstance(value, int | float):
        return _parse_number(value)
    raise ValueError


def _parse_number(number: float) -> datetime:
    """Parse a spreadsheet serial, compact date or Unix time. Their ranges are disjoint for 1973 to 2119."""
    if 20_000 <= number < 80_000:
        return SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    if COMPACT_DATE.fullmatch(digits := f"{number:.0f}"):
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}")
    for units_per_second in (1, 10**3, 10**6, 10**9):
        if 10**8 <= number / units_per_second < 10**10:
            return UNIX_EPOCH + timedelta(microseconds=number * 10**6 // units_per_second)
    raise ValueError


def _parse_text(text: str, date_order: DateOrder | None) -> datetime | None:
    if text[4:5] == "-":
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    text = " ".join(text.split())
    if text.lower() in NULL_VALUES:
        return None
    if len(text) > MAX_TIMESTAMP_LENGTH:
        raise ValueError
    if NUMBER.fullmatch(text):
        return _parse_number(int(text) if text.isdigit() else float(text.replace(",", ".")))
    return _parse_free_form(YEAR_LAST.sub(lambda match: _format_iso_date(match, date_order), text))


def _format_iso_date(match: re.Match[str], date_order: DateOrder | None) -> str:
    first, second, year = int(match[1]), int(match[3]), int(match[4])
    date_order = date_order or _infer_match_order(match)
    # Dates with dots are day-first by convention.
    if date_order is None and match[2] != "." and first != second:
        raise AmbiguousDate(match[0])
    day, month = (second, first) if date_order == "month-first" else (first, second)
    if year < 100:
        year += 2000 if year < 69 else 1900
    return date(year, month, day).isoformat()


def _parse_free_form(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

    if not UNAMBIGUOUS_MONTH.search(text):  # dateutil would guess
        raise ValueError
    # dateutil reads GMT+1 as POSIX does, as UTC-1; users and browsers mean UTC+1.
    text = re.sub(r"(?:GMT|UTC) ?(?=[+-]\d)| \(.*\)$", "", text)
    parsed, parsed_with_other_default = (
        parser.parse(text, default=default, tzinfos=_get_utc_offset)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
    )
    if parsed != parsed_with_other_default:  # the year, month or day came from the default
        raise ValueError
    return parsed


def _get_utc_offset(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in UTC_OFFSET_HOURS:
        raise ValueError
    return UTC_OFFSET_HOURS[name] * 3600
