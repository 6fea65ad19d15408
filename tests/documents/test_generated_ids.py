import json
import os
import subprocess
import sys
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.documents import files
from shoal.documents.field_mapping import MAX_ID_LENGTH
from shoal.documents.generated_ids import ContentIdGenerator, OccurrenceCounter
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Document, Source
from shoal.settings.reading import ReadingSettings
from tests.documents.test_tables import encode_csv, encode_parquet, encode_xlsx


def encode_json_lines(texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


ENCODERS = {
    "a.jsonl": encode_json_lines,
    "array.json": lambda texts: json.dumps([{"text": text} for text in texts]),
    "wrapper.json": lambda texts: json.dumps({"results": [{"text": text} for text in texts]}),
    "a.txt": "\n".join,
    "a.csv": lambda texts: encode_csv([["id", "text"], *(["", text] for text in texts)]),
    "a.xlsx": lambda texts: encode_xlsx(tickets=[["text"], *([text] for text in texts)]),
    "a.parquet": lambda texts: encode_parquet(text=texts),
}
TEXTS = ["thanks", "the bus was late", "thanks"]


def generate_ids(texts, batch_size=1000, window_rows=None):
    generator = ContentIdGenerator("a", "/a", window_rows)
    documents = [Document("", text) for text in texts]
    for start in range(0, len(documents), batch_size):
        generator.assign_ids(documents[start : start + batch_size])
    return [document.id for document in documents]


@pytest.mark.parametrize("name", ENCODERS)
def test_inserted_row_keeps_other_ids_in_every_format(read_path, name):
    ids = read_path(f"export/{name}", ENCODERS[name](TEXTS)).ids
    directory_ids = read_path("export").ids
    new_ids = read_path(f"export/{name}", ENCODERS[name](["a new row", *TEXTS])).ids
    assert (new_ids[1:], len(set(new_ids))) == (ids, 4)
    if name != "a.txt":  # in a directory, a text file is one document
        assert read_path("export").ids[1:] == directory_ids


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_inserted_row_keeps_other_ids_on_standard_input(path):
    script = (
        "import sys; from shoal.documents.files import ReadingSettings, read_batches\n"
        "for batch in read_batches(sys.argv[1:], ReadingSettings(), print): print(*(d.id for d in batch))"
    )
    ids, new_ids = (
        subprocess.check_output(
            [sys.executable, "-c", script, path], input="\n".join(texts), text=True
        ).split()
        for texts in (TEXTS, ["a new row", *TEXTS])
    )
    assert (new_ids[1:], len(set(new_ids))) == (ids, 4)


def test_generated_id_depends_on_timestamp_value_and_not_its_format(read_path):
    [old_id] = read_path("a.csv", "text,timestamp\nthanks,2027-01-01T10:00:00Z").ids
    assert read_path("a.csv", "text,timestamp\nthanks,2027-01-08T10:00:00Z").ids != [old_id]
    table = "text,timestamp\nthanks,2027-01-08\nthanks,soon\nthanks,2027-01-01 11:00+01:00"
    assert read_path("a.csv", table).ids[1] == old_id


def test_read_batches_counts_occurrences_per_file_within_one_batch(tmp_path):
    paths = [tmp_path / name for name in ("a.txt", "b.txt", "a.txt")]
    for path in paths:
        path.write_text("thanks\n" * 3)
    ids = [
        document.id for batch in files.read_batches(paths, ReadingSettings(), print, 2) for document in batch
    ]
    assert [(id[0], id[-1]) for id in ids] == [(name, number) for name in "aba" for number in "123"]
    assert ids[:3] == ids[6:]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text("ab", max_size=3), max_size=80), st.integers(1, 9), st.data())
def test_ids_depend_only_on_the_multiset_of_texts(texts, batch_size, data):
    inserted = data.draw(st.lists(st.text("abc", max_size=2), max_size=5))
    new_texts = data.draw(st.permutations(texts + inserted))
    old_documents = dict(zip(generate_ids(texts), texts, strict=True))
    new_documents = dict(zip(generate_ids(new_texts, batch_size), new_texts, strict=True))
    assert (len(old_documents), len(new_documents)) == (len(texts), len(new_texts))
    assert old_documents.items() <= new_documents.items()


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text("ab", max_size=2), max_size=60), st.integers(1, 9), st.integers(1, 12))
def test_windowed_ids_are_unique_and_independent_of_batch_size(texts, batch_size, window_rows):
    ids = generate_ids(texts, batch_size, window_rows)
    assert len(set(ids)) == len(texts)
    assert ids == generate_ids(texts, window_rows=window_rows)
    assert ids[:window_rows] == generate_ids(texts)[:window_rows]


def test_occurrence_counter_matches_reference_counter():
    rng, counter, reference = np.random.default_rng(0), OccurrenceCounter(), Counter()
    values = rng.integers(0, 2**64, 5000, np.uint64)
    for _ in range(200):
        hashes, expected = rng.choice(values, rng.integers(1, 300)), []
        for value in hashes.tolist():
            reference[value] += 1
            expected.append(reference[value])
        assert counter.count_occurrences(hashes).tolist() == expected


@pytest.mark.parametrize(("window_rows", "max_bytes"), [(None, 1_000_000), (5000, 100_000)])
def test_generator_memory_is_small_per_row_and_bounded_by_the_window(window_rows, max_bytes):
    generator = ContentIdGenerator("a", "/a", window_rows)
    tracemalloc.start()
    for start in range(0, 100_000, 1000):
        generator.assign_ids([Document("", str(number)) for number in range(start, start + 1000)])
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < max_bytes


def test_window_applies_to_pipes_and_not_to_files(read_path, monkeypatch):
    monkeypatch.setattr(files, "PIPE_WINDOW_ROWS", 2)
    read_descriptor, write_descriptor = os.pipe()
    os.write(write_descriptor, b"a\nb\na\n")
    os.close(write_descriptor)
    assert [id[-1] for id in read_path(f"/dev/fd/{read_descriptor}").ids] == ["1", "1", "3"]
    assert [id[-1] for id in read_path("a.txt", "a\nb\na\n").ids] == ["1", "1", "2"]
    os.close(read_descriptor)


def test_generated_id_for_long_path_is_within_max_id_length(read_path):
    read_path(Path("top", *["d" * 200] * 3, "a.txt"), "thanks")
    assert len(read_path("top").ids[0]) <= MAX_ID_LENGTH


def test_content_id_format_is_stable(read_path):
    documents = [Document("", "thanks"), read_path("a.csv", "text,timestamp\ncafé,2027-01-01").documents[0]]
    documents[1].id = ""
    ContentIdGenerator("a.csv", "/data/a.csv").assign_ids(documents)
    assert [document.id for document in documents] == ["a.csv:6e0aeff8579fcda7:1", "a.csv:ed7e27a1eb67dd18:1"]


def test_kafka_record_without_id_keeps_the_id_of_release_0_1():
    document = MessageDecoder(ReadingSettings()).decode(None, b'{"text": "bins"}', Source("t", 2, 9041), "x")
    assert document.id == "t:2:9041:ebdbf59b"
