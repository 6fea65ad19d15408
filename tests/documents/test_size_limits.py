import bz2
import gzip
import io
import json
import lzma
import re
import tracemalloc
import zipfile

import numpy as np
import pyarrow
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from shoal.documents import columns, spool, streams
from shoal.documents.formats import json_scanner, parquet
from shoal.errors import ShoalError
from tests.documents.test_tables import encode_csv, encode_parquet, encode_xlsx

MAX_DOCUMENT_SIZE = 10_000
REPEAT_COUNT = 3_000_000
OVERSIZED_VALUES = {
    "string": lambda: '"' + 'x]}\\"\\\\' * REPEAT_COUNT + '"',
    "numbers": lambda: "[" + "1," * REPEAT_COUNT + "1]",
    "objects": lambda: "[" + "{}," * REPEAT_COUNT + "{}]",
    "nesting": lambda: "[" * REPEAT_COUNT + "]" * REPEAT_COUNT,
    "digits": lambda: "1" * 5 * REPEAT_COUNT,
}
CONTAINERS = {
    "bare-item": '[{"text": "before"}, %s, {"text": "after"}]',
    "item": '[{"text": "before"}, {"text": "x", "value": %s}, {"text": "after"}]',
    "object": '{\n"text": "before"} {"value": %s, "text": "x"} {"text": "after"}',
    "wrapper": '{"results": [{"text": "before"}, {"value": %s}, {"text": "after"}], "next": null}',
}


@pytest.fixture
def read_with_peak(read_path):
    def read_with_peak(name, content, **options):
        tracemalloc.start()
        try:
            return read_path(name, content, **options), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return read_with_peak


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", OVERSIZED_VALUES)
def test_read_json_skips_oversized_item_in_bounded_memory(read_with_peak, shape, container):
    archive = gzip.compress((CONTAINERS[container] % OVERSIZED_VALUES[shape]()).encode(), 1)
    result, peak_bytes = read_with_peak("a.json.gz", archive, max_document_size=MAX_DOCUMENT_SIZE)
    assert (result.texts, result.errors) == (["before", "after"], [("a.json.gz, item 2", "too_large")])
    assert peak_bytes < 12_000_000


@pytest.mark.parametrize("options", [{}, {"indent": 8}, {"ensure_ascii": False}])
def test_read_large_json_wrapper_yields_items_for_any_formatting(read_path, options):
    records = [{"text": f"{number} " + "é😀" * 30, "tags": [1, 2]} for number in range(50)]
    wrapper = {
        "note": "x" * 500,
        "ids": [*range(99)],
        "none": [],
        "results": records,
        "links": {"a": [{}] * 99},
    }
    result = read_path("a.json", json.dumps(wrapper, **options), max_document_size=100)
    assert (result.texts, result.errors) == ([record["text"] for record in records], [])


@pytest.mark.parametrize(
    "member", [{"text": "own"}, {"body": "x" * 500}, {"text": ["x" * 500]}, {"more": [{}]}]
)
def test_large_object_with_own_text_or_two_arrays_is_one_bad_row(read_path, member):
    result = read_path(
        "a.json", json.dumps({"replies": [{"text": "reply"}] * 50} | member), max_document_size=100
    )
    assert (result.texts, result.errors) == ([], [("a.json, item 1", "too_large")])


def test_read_truncated_json_wrapper_raises_at_every_length(read_path):
    source = json.dumps({"note": "x" * 40, "results": [{"text": "a"}], "ids": [12], "next": 12})
    for length in range(1, len(source)):
        with pytest.raises(ShoalError, match=r"not JSON|ends inside a JSON value"):
            read_path("a.json", source[:length], max_document_size=30)


def test_read_large_json_wrapper_with_syntax_error_reports_line(read_path):
    source = '{\n"results":\n[\n' + "\n" * 20 + '{"text" "b"}]}'
    with pytest.raises(ShoalError, match="line 24"):
        read_path("a.json", source, max_document_size=20)


def test_spool_write_failure_suggests_tmpdir(read_path, monkeypatch, tmp_path):
    monkeypatch.setattr(spool, "READ_SIZE", 1)
    monkeypatch.setattr(spool.tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(ShoalError, match="Set TMPDIR"):
        read_path("a.json", json.dumps({"results": [{"text": "a"}] * 50}), max_document_size=100)


JSON_VALUES = st.recursive(
    st.one_of(st.none(), st.integers(), st.floats(), st.text('a"\\[]{},:é😀\n', max_size=30)),
    lambda values: st.lists(values) | st.dictionaries(st.text('"\\]}', max_size=3), values),
    max_leaves=8,
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=300,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(JSON_VALUES, min_size=1, max_size=5), st.integers(1, 40), st.integers(25, 80), st.booleans())
def test_read_json_rejects_exactly_the_oversized_items(
    read_path, monkeypatch, values, read_size, max_size, is_wrapped
):
    monkeypatch.setattr(streams, "READ_SIZE", read_size)
    monkeypatch.setattr(json_scanner, "FIRST_SKIP_SIZE", read_size)
    items = [
        json.dumps({"text": str(index), "v": value}, ensure_ascii=False, separators=(",", ":"))
        for index, value in enumerate(values)
    ]
    source = ('{"count": 12345.5e3, "results": [%s]}' if is_wrapped else "[%s]") % ",".join(items)
    result = read_path("a.json", source, max_document_size=max_size)
    assert result.texts == [str(index) for index, item in enumerate(items) if len(item) <= max_size]
    assert result.errors == [
        (f"a.json, item {number}", "too_large")
        for number, item in enumerate(items, 1)
        if len(item) > max_size
    ]


@pytest.mark.parametrize(
    ("name", "template", "separator"), [("a.jsonl", "%s", "\n"), ("a.json", "[%s]", ",")]
)
def test_sample_of_rows_with_many_values_is_bounded(read_with_peak, monkeypatch, name, template, separator):
    monkeypatch.setattr(columns, "MAX_SAMPLE_VALUES", 10_000)
    source = template % separator.join([json.dumps({"text": "a", "value": [{}] * 2000})] * 100)
    result, peak_bytes = read_with_peak(name, source)
    assert (len(result.texts), peak_bytes < 5_000_000) == (100, True)


@pytest.mark.parametrize("header", [["text"], ["id", "text"]])
def test_oversized_multiline_csv_cell_is_one_bad_row(read_path, header):
    texts = ["before", 'a "quoted", line\n' * 100 + "end", "after"]
    table = encode_csv([header, *([id, text][-len(header) :] for id, text in enumerate(texts))])
    result = read_path("a.csv", table, max_document_size=100)
    assert (result.texts, result.errors) == (["before", "after"], [("a.csv, line 3", "too_large")])
    assert "it ends on line 103" in result.bad_rows[0].message


@pytest.mark.parametrize("last_row", ["100,last", '100,"last"'])
def test_unclosed_csv_quote_loses_no_row_past_the_size_limit(read_path, last_row):
    rows = "".join(f"{number},row\n" for number in range(1, 100))
    result = read_path("a.csv", f'id,text\n0,"open\n{rows}{last_row}\n101', max_document_size=100)
    assert result.ids == [str(number) for number in range(1, 101)]
    assert result.errors == [("a.csv, line 2", "malformed"), ("a.csv, line 103", "no_text")]


def build_workbook(placeholder_xml, is_shared):
    """Return a workbook with `placeholder_xml` as the content of the string in row 3."""
    output = io.BytesIO()
    workbook = encode_xlsx(tickets=[["text"], ["before"], ["PLACEHOLDER"], ["after"]])
    with zipfile.ZipFile(io.BytesIO(workbook)) as source, zipfile.ZipFile(output, "w") as target:
        members = {name: source.read(name).decode() for name in source.namelist()}
        if is_shared:
            inline_cell = 't="inlineStr"><is><t>PLACEHOLDER</t></is>'
            members = {name: xml.replace(inline_cell, 't="s"><v>0</v>') for name, xml in members.items()}
            members["xl/strings.xml"] = f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>PLACEHOLDER</t></si></sst>'
            override = f'<Override PartName="/xl/strings.xml" ContentType="{SHARED_STRINGS}"/></Types>'
            members["[Content_Types].xml"] = members["[Content_Types].xml"].replace("</Types>", override)
        for name, xml in members.items():
            target.writestr(name, xml.replace("<t>PLACEHOLDER</t>", placeholder_xml), zipfile.ZIP_DEFLATED, 1)
    return output.getvalue()


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize(("template", "unit"), [("<t>%s</t>", "0123456789"), ("%s", "<r><t>x</t></r>")])
def test_read_workbook_skips_oversized_cell_in_bounded_memory(read_with_peak, is_shared, template, unit):
    workbook = build_workbook(template % (unit * REPEAT_COUNT), is_shared)
    result, peak_bytes = read_with_peak("a.xlsx", workbook, max_document_size=MAX_DOCUMENT_SIZE)
    assert (result.texts, result.errors) == (["before", "after"], [("a.xlsx, row 3", "too_large")])
    assert peak_bytes < 15_000_000


def test_oversized_parquet_cell_fails_its_row_only_if_its_column_is_used(read_with_peak, read_path):
    values = pyarrow.ListArray.from_arrays([0, 1, REPEAT_COUNT, REPEAT_COUNT], np.ones(REPEAT_COUNT))
    table = encode_parquet(text=["before", "x", "after"], value=values)
    result, peak_bytes = read_with_peak("a.parquet", table)
    assert (result.texts, result.errors, peak_bytes < 15_000_000) == (["before", "x", "after"], [], True)
    for options in ({"keep_field": ("value",)}, {"id_field": "value"}, {"timestamp_field": "value"}):
        assert ("a.parquet, row 2", "too_large") in read_path("a.parquet", **options).errors


@pytest.mark.parametrize("type_name", ["string", "string_view", "dictionary"])
def test_oversized_parquet_text_is_one_bad_row(read_path, type_name):
    texts = pyarrow.array(["before", "x" * REPEAT_COUNT, "after, and not stored inline"])
    column = texts.dictionary_encode() if type_name == "dictionary" else texts.cast(type_name)
    result = read_path("a.parquet", encode_parquet(text=column), max_document_size=MAX_DOCUMENT_SIZE)
    assert (len(result.texts), result.errors) == (2, [("a.parquet, row 2", "too_large")])


def test_repeated_oversized_parquet_text_is_not_copied_for_a_whole_batch(read_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_DICTIONARY_BYTES_PER_BATCH", 1_000_000)
    batch_bytes, convert_column = [], parquet._convert_column

    def record_size(column, *limits):
        batch_bytes.append(column.nbytes)
        return convert_column(column, *limits)

    monkeypatch.setattr(parquet, "_convert_column", record_size)
    table = encode_parquet(text=["before", *["x" * 200_000] * 50, "after"])
    result = read_path("a.parquet", table, max_document_size=MAX_DOCUMENT_SIZE)
    assert (result.texts, len(result.errors)) == (["before", "after"], 50)
    assert max(batch_bytes) < 1_100_000


def test_parquet_column_chunk_with_oversized_mean_cell_is_not_decoded(read_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_OVERSIZED_CHUNK_BYTES", 1000)
    result = read_path(
        "a.parquet", encode_parquet(text=["a", "x" * REPEAT_COUNT]), max_document_size=MAX_DOCUMENT_SIZE
    )
    assert result.errors == [("a.parquet, row 1", "too_large"), ("a.parquet, row 2", "too_large")]
    assert re.search(r"'text' takes [\d,]+ bytes in this row group of 2 rows", result.bad_rows[0].message)
    table = encode_parquet(text=["a", "b"], image=[b"", bytes(REPEAT_COUNT)])
    assert read_path("a.parquet", table, max_document_size=MAX_DOCUMENT_SIZE).texts == ["a", "b"]


@pytest.mark.parametrize("page", ["a.html", "a.md"])
@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("xz", lzma.compress), ("bz2", lambda data: bz2.compress(data, 1))],
)
def test_read_compressed_html_or_markdown_enforces_decompressed_size_limit(read_path, page, suffix, compress):
    assert read_path(f"{page}.{suffix}", compress(b"<p>bins</p>")).texts == ["bins"]
    with pytest.raises(ShoalError, match="larger than --max-document-size"):
        read_path(
            f"{page}.{suffix}",
            compress(b"<p>bins</p>" * MAX_DOCUMENT_SIZE),
            max_document_size=MAX_DOCUMENT_SIZE,
        )
