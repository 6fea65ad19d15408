from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.documents.errors import BadRecord
from shoal.documents.timestamps import parse_timestamp
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings

TIMESTAMP = datetime(2027, 1, 31, 14, 30, tzinfo=UTC)
UNIX_SECONDS = int(TIMESTAMP.timestamp())


@pytest.mark.parametrize(
    "value",
    [
        "2027-01-31T14:30:00Z",
        " 2027-01-31 14:30 ",
        "2027-01-31T15:30:00.000000000+01:00",
        "2027-01-31 14:30:00 UTC",
        "2027-01-31 09:30:00 -0500",
        "2027/1/31 14:30",
        "20270131T143000Z",
        "20270131143000",
        "31/01/2027 14:30",
        "1/31/27 2:30 PM",
        "31.01.2027, 14:30",
        "31-Jan-27 14:30",
        "January 31st, 2027 at 2:30\u202fpm",
        "Sun, 31 Jan 2027 09:30:00 EST",
        "Sun Jan 31 14:30:00 +0000 2027",
        "Sun Jan 31 2027 15:30:00 GMT+0100 (Central European Standard Time)",
        UNIX_SECONDS,
        float(UNIX_SECONDS),
        str(UNIX_SECONDS * 1000),
        UNIX_SECONDS * 10**6,
        UNIX_SECONDS * 10**9,
        "46418,604167",
    ],
)
def test_parse_timestamp_returns_same_instant_for_all_formats(value):
    assert parse_timestamp(value, UTC, None) == TIMESTAMP


@pytest.mark.parametrize(
    "value",
    [
        *(
            "01/02/2027",
            "1-2-27",
            "27-01-31",
            "01 02 2027",
            "31/31/2027",
            "2027-02-30",
            "14:30",
            "Jan 31",
            "March 2027",
            "soon",
            "2027",
        ),
        *("2027-01-31 14:30 IST", "0001-01-01T00:00:00+05:00", 7, -5, 10**400, float("inf"), True, []),
    ],
)
def test_parse_timestamp_rejects_invalid_or_ambiguous_value(value):
    with pytest.raises(BadRecord) as exception_info:
        parse_timestamp(value, UTC, None)
    assert exception_info.value.cause == "bad_timestamp"


@pytest.mark.parametrize("blank", [None, "", " ", "N/A", "NaT", "null", float("nan")])
def test_parse_timestamp_returns_none_for_blank_value(blank):
    assert parse_timestamp(blank, UTC, None) is None


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"0139/-:.,+ TZ²", "2027", "Jan", "UTC", "pm", "99"]), max_size=12))
def test_parse_timestamp_returns_utc_or_raises_bad_record_for_any_text(parts):
    try:
        timestamp = parse_timestamp("".join(parts), UTC, None)
    except BadRecord as error:
        assert error.cause == "bad_timestamp"
    else:
        assert timestamp is None or timestamp.tzinfo is UTC


def build_dated_csv(*dates):
    return "text,timestamp\n" + "".join(f"bins,{date}\n" for date in dates)


@pytest.mark.parametrize(("unambiguous_date", "month"), [("13/02/2027", 2), ("02/13/2027", 1)])
def test_read_csv_infers_date_order_from_row_after_sample(read_path, unambiguous_date, month):
    result = read_path("a.csv", build_dated_csv(*["01/02/2027"] * 300, unambiguous_date))
    assert (result.documents[0].timestamp.month, result.errors) == (month, [])


@pytest.mark.parametrize("others", [[], ["13/02/2027", "02/13/2027"]])
def test_read_csv_with_ambiguous_date_order_suggests_flag(read_path, others):
    (bad_row,) = read_path("a.csv", build_dated_csv("01/02/2027", *others)).bad_rows
    assert str(bad_row).startswith("a.csv, line 2: the date '01/02/2027' is ambiguous; pass --date-")


def test_read_csv_uses_configured_date_order_and_timezone(read_path):
    result = read_path(
        "a.csv", build_dated_csv("01/07/2027 12:00"), date_order="day-first", timezone="Europe/Paris"
    )
    assert result.documents[0].timestamp == datetime(2027, 7, 1, 10, tzinfo=UTC)


@pytest.mark.parametrize("name", ["timezone", "encoding", "delimiter"])
def test_reading_settings_rejects_invalid_timezone_encoding_or_delimiter(name):
    with pytest.raises(ShoalError, match=f"--{name} .*'nowhere'"):
        ReadingSettings(**{name: "nowhere"})
