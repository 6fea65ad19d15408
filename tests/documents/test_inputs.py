import gzip
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from shoal.cli.bad_rows import BadRowReporter
from shoal.documents import files
from shoal.documents.files import read_batches
from shoal.errors import ShoalError
from shoal.settings.reading import ReadingSettings

HTML_PAGE = """<html><head><meta charset="windows-1252"><title>Bins</title><style>p {}</style></head>
<body><nav>Home</nav><p>The <b>c</b>afé &amp; its
bins<p>were missed<script>track()</script><!-- draft --></body></html>"""
MARKDOWN_NOTE = (
    "---\ntitle: Buses\nlayout: post\n---\n# Route 12\n\nIt was **late**, see [the map](https://example.org)."
)


def test_read_directory_yields_one_document_per_file_without_markup(read_path, caplog):
    contents = {
        "a/page.html": HTML_PAGE.encode("cp1252"),
        "a/note.md": MARKDOWN_NOTE.encode(),
        "b/10234": b"one\r\ntwo\r\n",
        "b/bad.txt": b"caf\xe9",
        "b/old.TXT.gz": gzip.compress(b"packed"),
        "b/photo.png": b"\x89PNG",
        "b/rows.jsonl": b'{"text": "r1"}\n{"text": "r2"}',
        ".git/HEAD": b"hidden",
    }
    for name, content in contents.items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_bytes(content)
    result = read_path("docs", keep_field=("folder",))
    assert result.texts == [
        "Buses\n\nRoute 12\n\nIt was late, see the map.",
        "Bins\n\nThe café & its bins\n\nwere missed",
        *("one\ntwo", "packed", "r1", "r2"),
    ]
    assert re.fullmatch(r"docs/a/note\.md:[0-9a-f]{16}:1", result.ids[0])
    assert [document.fields["folder"] for document in result.documents[:4]] == ["a", "a", "b", "b"]
    assert result.errors == [("docs/b/bad.txt", "encoding")]
    assert "skipped files that are not text: {'.png': 1}" in caplog.text


def test_read_html_over_nesting_limit_raises(read_path):
    with pytest.raises(ShoalError, match="nested more than 2,000 levels"):
        read_path("a.html", "<b>" * 100_000 + "</i>" * 100_000)


def test_read_text_file_yields_one_document_per_line_unless_format_is_whole(read_path):
    text = "[urgent] bins, again\n\n{sigh} buses, again\n"
    assert read_path("a.txt", text).texts == ["[urgent] bins, again", "{sigh} buses, again"]
    assert read_path("a.txt", text, format="whole").texts == [text.strip()]


def test_read_unsupported_binary_file_raises(read_path):
    with pytest.raises(ShoalError, match=r"a\.xls: the file format is not supported"):
        read_path("a.xls", b"\xd0\xcf\x11\xe0" + bytes(100))


def test_generated_ids_are_equal_only_for_same_text_and_path(read_path):
    first = read_path("may/a.txt", "bins\nbins").ids
    assert read_path("may/../may/a.txt").ids == first
    assert (
        len({*first, *read_path("june/a.txt", "bins\nbins").ids, *read_path("may/a.txt", "buses\nbuses").ids})
        == 6
    )


def test_read_batches_with_missing_path_raises_before_first_batch(tmp_path):
    (tmp_path / "a.txt").write_text("bins")
    with pytest.raises(ShoalError, match=r"b\.txt does not exist"):
        next(read_batches([tmp_path / "a.txt", tmp_path / "b.txt"], ReadingSettings(), print, 1))


def test_read_batches_spans_files_and_limits_document_and_character_counts(tmp_path, monkeypatch):
    (path := tmp_path / "a.txt").write_text("bins\n" * 5)
    assert [len(batch) for batch in read_batches([path, path], ReadingSettings(), print, 4)] == [4, 4, 2]
    monkeypatch.setattr(files, "MAX_BATCH_CHARACTERS", 8)
    assert [len(batch) for batch in read_batches([path], ReadingSettings(), print, 4)] == [2, 2, 1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ('{"text": "bins"}\n{"te', 'xt": "buses"}\n'),
        ("bins\n", "buses\n"),
        ("id,text\n1,bins\n", '2,"buses"\n'),
        ('[\n{"text": "bins"}', ', {"text": "buses"}'),
    ],
)
def test_read_batches_yields_partial_batch_when_pipe_pauses(first, second):
    read_descriptor, write_descriptor = os.pipe()
    batches = read_batches([f"/dev/fd/{read_descriptor}"], ReadingSettings(), print)
    with ThreadPoolExecutor() as pool, os.fdopen(write_descriptor, "wb", buffering=0) as pipe:
        for written, text in ((first, "bins"), (second, "buses")):
            pipe.write(written.encode())
            assert [document.text for document in pool.submit(next, batches).result(20)] == [text]
    batches.close()
    os.close(read_descriptor)


@pytest.mark.parametrize(("bad_row_count", "exit_code", "line_count"), [(0, 0, 0), (1, 3, 2), (500, 3, 12)])
def test_bad_rows_limits_printed_errors_and_sets_exit_status(tmp_path, bad_row_count, exit_code, line_count):
    (path := tmp_path / "a.jsonl").write_text('{"text": "bins"}\n' + "{\n" * bad_row_count)

    @click.command()
    def count_documents():
        with BadRowReporter() as bad_rows:
            click.echo(sum(map(len, read_batches([path], ReadingSettings(), bad_rows))))

    result = CliRunner().invoke(count_documents)
    assert (result.exit_code, result.stdout, len(result.stderr.splitlines())) == (
        exit_code,
        "1\n",
        line_count,
    )
    assert not bad_row_count or (
        "a.jsonl, line 2: not JSON" in result.stderr and f"{bad_row_count} malformed." in result.stderr
    )
