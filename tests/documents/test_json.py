import bz2
import gzip
import json
import lzma
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.documents import streams
from shoal.documents.errors import BadRecord
from shoal.documents.field_mapping import FieldMapping
from shoal.documents.json_records import JsonReader, parse_json
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings

RECORDS = [{"id": 7, "text": "Café closed\u2028again"}, {"id": "b", "text": 'a "late" bus, [12]'}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
EQUIVALENT_FILES = {
    "plain.jsonl": LINES,
    "lines.json": LINES,
    "no-suffix": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "unended.jsonl": LINES.rstrip(),
    "upper.JSONL": LINES.replace('"id"', '"ID"').replace('"text"', '"Text"'),
    "float-ids.jsonl": LINES.replace("7", "7.0"),
    "nan.jsonl": LINES.replace("}", ', "timestamp": NaN}'),
    "a.jsonl.gz": gzip.compress(LINES.encode()),
    "a.jsonl.xz": lzma.compress(LINES.encode()),
    "a.jsonl.bz2": bz2.compress(LINES.encode()),
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "from-jq": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"title": "An export", "results": RECORDS}),
}


@pytest.mark.parametrize("read_size", [3, streams.READ_SIZE])
@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_json_variants_yield_same_documents(read_path, monkeypatch, name, read_size):
    monkeypatch.setattr(streams, "READ_SIZE", read_size)
    result = read_path(name, EQUIVALENT_FILES[name])
    assert (result.ids, result.errors) == (["7", "b"], [])
    assert result.texts == [record["text"] for record in RECORDS]


def test_read_jsonl_reports_bad_line_numbers_and_continues(read_path):
    lines = [
        b"not json",
        b'{"text": "first"}',
        b"",
        b'{"text": "caf\xe9"}',
        b'{"title": "no text"}',
        b'{"text": 5}',
        b'{"text": "x", "id": ["a"]}',
        b'{"text": "x", "id": "%s"}' % (b"i" * 513),
        b'{"text": "x", "timestamp": "soon"}',
        b'{"text": "x", "deep": %s}' % (b"[" * 100_000),
        b'{"text": "%s"}' % (b"x" * 1_000_000),
        b"[1]",
        b'{"text": "last"}',
    ]
    result = read_path("a.jsonl", b"\n".join(lines))
    assert result.texts == ["first", "last"]
    causes = (
        "malformed - - encoding no_text no_text bad_id bad_id bad_timestamp too_large too_large malformed"
    )
    assert result.errors == [
        (f"a.jsonl, line {number}", cause) for number, cause in enumerate(causes.split(), 1) if cause != "-"
    ]
    assert all(len(str(row)) < 200 for row in result.bad_rows)


def test_read_jsonl_replaces_nul_and_lone_surrogates(read_path):
    line = r'{"text": "a\u0000b \ud83d", "tag": {"k\ud83d": [99999999999999999999999, NaN]}}'
    (document,) = read_path("a.jsonl", line, keep_field=("tag",)).documents
    assert document.text == "a b \ufffd"
    assert document.fields == {"tag": {"k\ufffd": ["99999999999999999999999", None]}}


def test_read_kept_field_over_nesting_limit_is_bad_row(read_path):
    line = '{"text": "a", "tag": %s}' % ("[" * 40 + "]" * 40)
    assert read_path("a.jsonl", line, keep_field=("tag",)).errors == [("a.jsonl, line 1", "too_large")]


def test_read_json_joins_multiple_and_nested_text_fields(read_path):
    records = [
        {"subject": "Bins", "ticket": {"notes": [{"body": "missed"}, {"body": "again"}], "key": 4}},
        {"subject": "Buses", "ticket": {"key": 5}},
    ]
    fields = {"text_field": ("subject", "ticket.notes.body"), "id_field": "ticket.key"}
    result = read_path("a.json", json.dumps(records), **fields)
    assert (result.ids, result.texts) == (["4", "5"], ["Bins\n\nmissed\n\nagain", "Buses"])


def test_read_json_string_array_yields_one_document_per_string(read_path):
    result = read_path("a.json", '["one", 2, "three"]')
    assert (result.texts, result.errors) == (["one", "three"], [("a.json, item 2", "malformed")])


def test_read_json_array_larger_than_read_size_yields_all_items(read_path):
    texts = [f"document {number} " * 20 for number in range(3000)]
    assert read_path("a.json", json.dumps([{"text": text, "n": -1.5e3} for text in texts])).texts == texts


@pytest.mark.parametrize("ending", ["", '{"text": "tw', '{"text" "two"}, {"text": "three"}]'])
def test_read_malformed_json_array_yields_valid_prefix_and_reports_location(read_path, ending):
    result = read_path("a.json", '[{"text": "one"},\n' + ending)
    assert (result.texts, result.errors) == (["one"], [("a.json, everything after item 1", "malformed")])


def test_read_truncated_gzip_yields_valid_prefix_and_reports_location(read_path):
    archive = gzip.compress("".join(f'{{"text": "{number}"}}\n' for number in range(20_000)).encode())
    result = read_path("a.jsonl.gz", archive[:-2000])
    assert 10_000 < len(result.texts) < 20_000
    assert result.errors == [(f"a.jsonl.gz, everything after line {len(result.texts)}", "malformed")]


def test_read_gzip_with_oversized_line_uses_bounded_memory(read_path):
    archive = gzip.compress(b"x" * 1_000_000) * 100 + gzip.compress(b'\n{"text": "after"}')
    tracemalloc.start()
    result = read_path("a.jsonl.gz", archive)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (result.texts, result.errors) == (["after"], [("a.jsonl.gz, line 1", "too_large")])
    assert peak_bytes < 10_000_000


def test_read_json_with_ambiguous_text_field_raises_and_lists_fields(read_path):
    with pytest.raises(ShoalError, match=r"a.jsonl: .*--text-field, one of \['ask', 'reply.words'\]"):
        read_path("a.jsonl", '{"ask": "where is my bin", "reply": {"words": "it is on its way"}}')


EDGE_CASE_TEXT = st.text(st.sampled_from('a é\0\ud83d"\n'), max_size=3)
EDGE_CASE_VALUE = st.one_of(
    EDGE_CASE_TEXT,
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.lists(EDGE_CASE_TEXT, max_size=2),
    st.sampled_from(["2027-01-02T09:30:00+01:00", 1_800_000_000, "i" * 512, "i" * 513, 10**600]),
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(
    st.fixed_dictionaries(
        {"text": st.one_of(st.just("a bus"), EDGE_CASE_VALUE)},
        optional=dict.fromkeys(["id", "timestamp", "other"], EDGE_CASE_VALUE),
    )
)
def test_json_reader_fast_path_matches_field_mapping(record):
    mapping, source = FieldMapping.from_settings(ReadingSettings()), json.dumps(record)

    def get_outcome(convert, record):
        try:
            return convert(record)
        except BadRecord as error:
            return error.cause, str(error)

    assert get_outcome(JsonReader(mapping).parse_document, source) == get_outcome(
        mapping.build_document, parse_json(source)
    )
