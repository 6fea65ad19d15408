import csv
import io
import sys
from datetime import UTC, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shoal.documents.csv_writer import write_csv
from shoal.documents.formats import workbook
from shoal.errors import ShoalError

HEADER = ["id", "text", "timestamp"]
ROWS = [[7, 'Café said "no"; twice,\nthen left', datetime(2027, 1, 2, 9, 30)], [8, "The bus was late", None]]
EXPECTED = [("7", ROWS[0][1], datetime(2027, 1, 2, 9, 30, tzinfo=UTC)), ("8", ROWS[1][1], None)]
ROWS_WITH_TITLE_AND_TOTAL = [
    ["Comments"],
    ["Exported", "today"],
    [],
    ["ID", " Text ", "TimeStamp"],
    ROWS[0],
    [],
    [None] * 3,
]
ROWS_WITH_TITLE_AND_TOTAL += [ROWS[1], ["Total", None, 2]]


def encode_csv(rows, **dialect):
    output = io.StringIO()
    csv.writer(output, **dialect).writerows(rows)
    return output.getvalue()


def encode_xlsx(**sheets):
    book, output = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(output)
    return output.getvalue()


def encode_parquet(**columns):
    output = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), output)
    return output.getvalue()


CLEAN_CSV = encode_csv([HEADER, *ROWS])
EQUIVALENT_FILES = {
    "clean.csv": CLEAN_CSV,
    "no-suffix": CLEAN_CSV,
    "bom.csv": "\ufeff" + CLEAN_CSV,
    "mac.csv": encode_csv([HEADER, *ROWS], lineterminator="\r"),
    "semicolons.csv": "sep=;\n" + encode_csv([HEADER, *ROWS], delimiter=";"),
    "pipes.csv": encode_csv([HEADER, *ROWS], delimiter="|", quoting=csv.QUOTE_ALL),
    "tabs.tsv": encode_csv([HEADER, *ROWS], delimiter="\t"),
    "unicode-text.txt": encode_csv([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "decorated.csv": encode_csv(ROWS_WITH_TITLE_AND_TOTAL),
    "concatenated.csv": encode_csv([HEADER, ROWS[0], HEADER, ROWS[1]]),
    "data-frame.csv": encode_csv(
        [["", *HEADER], *([n, float(id), *rest] for n, (id, *rest) in enumerate(ROWS))]
    ),
    "clean.xlsx": encode_xlsx(tickets=[HEADER, *ROWS]),
    "decorated.xlsx": encode_xlsx(cover=[["Made for the council"]], tickets=ROWS_WITH_TITLE_AND_TOTAL),
    "workbook-named.csv": encode_xlsx(tickets=[HEADER, *ROWS]),
    "data-frame.parquet": encode_parquet(
        id=[7.0, 8.0],
        text=[row[1] for row in ROWS],
        timestamp=pyarrow.array([1_798_882_200_000_000_001, None], pyarrow.timestamp("ns")),
    ),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_read_table_variants_yield_same_documents(read_path, name):
    result = read_path(name, EQUIVALENT_FILES[name])
    assert [(document.id, document.text, document.timestamp) for document in result.documents] == EXPECTED
    assert result.errors == []


@pytest.mark.parametrize(
    ("table", "texts"),
    [
        ("Subject,Body,Agent\nBins,not emptied this week,a7", ["Bins\n\nnot emptied this week"]),
        ("n,Complaint,Area\n1,my bin is full,North End", ["my bin is full"]),
        ("kind,words\ncomment,my bin is full\nreview,the bus is late", ["my bin is full", "the bus is late"]),
        ("text\nbins, again\nbuses, again\nlights", ["bins, again", "buses, again", "lights"]),
        (",text\n0,bins\n1,buses", ["bins", "buses"]),
        (",Complaint\n0,my bin is full\n1,the bus is late", ["my bin is full", "the bus is late"]),
        ("Title,May\nn,area,body\n1,north,bins\n2,south,buses", ["bins", "buses"]),
        ("text,text\nfirst,second", ["first"]),
        ('id\ttext\n1\t"No" he said\n2\t"open\n3\tlast', ['"No" he said', '"open', "last"]),
    ],
)
def test_read_csv_detects_unambiguous_text_column(read_path, table, texts):
    assert read_path("a.csv", table).texts == texts


@pytest.mark.parametrize(
    "table",
    [
        "ask,reply\nwhere is my bin,on its way now",
        "1,my bin is full\n2,the bus is late",
        "my bin is full\nso",
    ],
)
def test_read_csv_with_two_prose_columns_or_no_header_raises_and_lists_columns(read_path, table):
    with pytest.raises(ShoalError, match=r"--text-field, one of \[.*my bin is full|\['ask', 'reply'\]"):
        read_path("a.csv", table)


def test_read_csv_matches_column_names_case_insensitively_and_rejects_unknown_name(read_path):
    table = "Ticket ID,Words,Team\n007,my bin is full,waste"
    (document,) = read_path("a.csv", table, id_field="ticket_id", keep_field=("team",)).documents
    assert (document.id, document.fields) == ("007", {"team": "waste"})
    with pytest.raises(ShoalError, match=r"no column 'key' among \['Ticket ID', 'Words', 'Team'\]"):
        read_path("a.csv", table, id_field="key")


def test_read_csv_with_missing_kept_column_yields_null_and_warns(read_path, caplog):
    (document,) = read_path("a.csv", "id,text\n1,bins", keep_field=("label",)).documents
    assert document.fields == {"label": None}
    assert "no column 'label' among ['id', 'text']" in caplog.text


def test_read_csv_skips_only_bad_rows(read_path):
    table = 'id,text\n1,"never closed\n2,two\n3,"three\nlines"\n4,stray,comma\n1.23457E+15,big\n6\n7,seven\n'
    result = read_path("a.csv", table)
    assert result.texts == ["two", "three\nlines", "seven"]
    causes = {2: "malformed", 6: "malformed", 7: "bad_id", 8: "no_text"}
    assert result.errors == [(f"a.csv, line {number}", cause) for number, cause in causes.items()]


def test_read_csv_in_legacy_encoding_requires_encoding_flag(read_path):
    table = "id,text\n1,café\n2,bus".encode("cp1252")
    result = read_path("a.csv", table)
    assert result.texts == ["bus"]
    assert "--encoding cp1252" in str(result.bad_rows[0])
    assert read_path("a.csv", table, encoding="cp1252").texts == ["café", "bus"]


def test_read_csv_with_undecodable_header_raises(read_path):
    with pytest.raises(ShoalError, match="--encoding"):
        read_path("a.csv", "numéro,plainte\na,bus\nb,my bin is full".encode("cp1252"))


def test_read_workbook_with_two_tables_requires_sheet_flag(read_path):
    book = encode_xlsx(May=[["text"], ["bins"]], June=[["text"], ["buses"]])
    with pytest.raises(ShoalError, match=r"--sheet, one of .*'May', 'June'"):
        read_path("a.xlsx", book)
    assert read_path("a.xlsx", book, sheet="june").texts == ["buses"]


def test_read_workbook_over_unpacked_size_limit_raises(read_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ShoalError, match="unpacks to more than 1,000 bytes"):
        read_path("a.xlsx", EQUIVALENT_FILES["clean.xlsx"])


@pytest.mark.parametrize("name", ["clean.xlsx", "data-frame.parquet"])
def test_read_truncated_workbook_or_parquet_raises_with_file_name(read_path, name):
    with pytest.raises(ShoalError, match=f"{name}: not a readable"):
        read_path(name, EQUIVALENT_FILES[name][:-100])


def test_read_parquet_without_pyarrow_raises_with_install_command(read_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ShoalError, match=r"pip install '\.\[parquet\]'"):
        read_path("a.parquet", EQUIVALENT_FILES["data-frame.parquet"])


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;|\t"\n', max_size=12), min_size=1, max_size=6), st.sampled_from(",;\t|"))
def test_read_csv_round_trips_csv_writer_output(read_path, texts, delimiter):
    result = read_path("a.csv", encode_csv([["id", "text"], *enumerate(texts)], delimiter=delimiter))
    assert (result.texts, result.errors) == ([text.strip() for text in texts], [])


def test_write_csv_escapes_formulas_and_preserves_numbers():
    output = io.BytesIO()
    rows = [["=1+1", " @a", "-b", "+c", "\td"], ['é,"x"', -0.5, None, {"k": "=1"}, EXPECTED[0][2]]]
    write_csv(output, ["=a", "b", "c", "d", "e"], rows)
    assert output.getvalue().startswith(b"\xef\xbb\xbf")
    assert list(csv.reader(io.StringIO(output.getvalue().decode("utf-8-sig")))) == [
        ["'=a", "b", "c", "d", "e"],
        ["'=1+1", "' @a", "'-b", "'+c", "'\td"],
        ['é,"x"', "-0.5", "", '{"k":"=1"}', "2027-01-02T09:30:00Z"],
    ]
