"""Pins the encoding of every stored value to the bytes that a release wrote.

For a new format N, add `released/format-N/records.txt` with records for the new fields, `schema.txt` with
the lines of the new or changed fields, and the expected objects as `EXPECTED_RECORDS[N]`.
"""

import importlib
import itertools
import pkgutil
from datetime import datetime

import msgspec
import pytest

from shoal.bootstrap.report import BootstrapSummary
from shoal.clusters.model.model import ModelSnapshot
from shoal.documents.records import Assignment
from shoal.errors import ShoalError
from shoal.kafka.serialisation import ClusterRecord, DeadLetter
from shoal.pipeline.state.checkpoints import acquire_partition
from shoal.store.backends.sqlite_index import SortedRun
from shoal.store.base import WriteBatch
from shoal.store.pages import DocumentColumns, Page, StoredDocument, read_pages
from shoal.store.schema import FORMAT
from shoal.vectors.space import FeatureSpace, StoredSpace
from tests.store.expected_records import EXPECTED_RECORDS, TEXTS, TIMESTAMP
from tests.store.stored_schema import STORED_TYPES, describe_fields, get_default, get_fields
from tests.store.stored_values import (
    DECODERS,
    RELEASED,
    get_key_family,
    make_decoder,
    read_entries,
    read_records,
)

FORMATS = range(1, FORMAT + 1)
RECORD_DECODERS = DECODERS | {
    "bootstrap-summary": BootstrapSummary.from_bytes,
    "kafka-assignment": msgspec.json.Decoder(Assignment).decode,
    "kafka-cluster": msgspec.json.Decoder(ClusterRecord).decode,
    "kafka-dead-letter": msgspec.json.Decoder(DeadLetter).decode,
    "model": make_decoder(ModelSnapshot),
    "space": make_decoder(StoredSpace),
}
parametrize_stored_types = pytest.mark.parametrize("stored_type", STORED_TYPES, ids=STORED_TYPES.get)


def walk_values(value, path=""):
    """Yield (path, value) for `value` and for everything nested in it."""
    yield path, value
    if type(value) in STORED_TYPES:
        children = [(field.name, getattr(value, field.name)) for field in get_fields(type(value))]
    elif isinstance(value, dict):
        children = value.items()
    else:
        children = enumerate(value) if isinstance(value, list | tuple) else ()
    for name, child in children:
        yield from walk_values(child, f"{path}/{name}")


def flatten_value(root):
    """Return {path: (type, scalar)}. It includes types because `1 == 1.0 == True`."""
    scalar_types = str | bytes | int | float | datetime | frozenset
    return {
        path: (type(value), value if isinstance(value, scalar_types) else None)
        for path, value in walk_values(root)
    }


def find_instances(stored_type):
    return [value for _, value in walk_values(EXPECTED_RECORDS) if type(value) is stored_type]


def read_schema(format_number):
    return read_entries(RELEASED / f"format-{format_number}" / "schema.txt")


@pytest.mark.parametrize(
    ("format_number", "name"),
    [(number, name) for number in EXPECTED_RECORDS for name in EXPECTED_RECORDS[number]],
)
def test_released_record_decodes_to_expected_object(format_number, name):
    decoded = RECORD_DECODERS[get_key_family(name)](read_records(format_number)[name])
    assert flatten_value(decoded) == flatten_value(EXPECTED_RECORDS[format_number][name])


@pytest.mark.parametrize("format_number", FORMATS)
def test_every_record_has_an_expected_object(format_number):
    names = {name for name in read_records(format_number) if get_key_family(name) != "index-run"}
    assert names == EXPECTED_RECORDS[format_number].keys()


def test_every_key_family_has_a_record():
    families = {get_key_family(name) for records in EXPECTED_RECORDS.values() for name in records}
    assert families | {"snapshots"} == RECORD_DECODERS.keys()  # the "model" record is a whole snapshot


def test_stored_fields_have_released_names_types_and_defaults():
    expected = {key: line for number in FORMATS for key, line in read_schema(number).items()}
    actual = {key: line for stored in STORED_TYPES for key, line in describe_fields(stored).items()}
    assert actual == expected


@pytest.mark.parametrize("format_number", FORMATS)
def test_stored_fields_have_released_order(format_number):
    schema = read_schema(format_number)
    for stored_type, name in STORED_TYPES.items():
        expected = [key for key in schema if key.startswith(f"{name}.")]
        assert [key for key in describe_fields(stored_type) if key in schema] == expected


def find_structs(package_name):
    package = importlib.import_module(package_name)
    for module in pkgutil.walk_packages(package.__path__, f"{package_name}."):
        importlib.import_module(module.name)
    return {cls for cls in msgspec.Struct.__subclasses__() if cls.__module__.startswith(package_name)}


def test_pipeline_package_defines_no_struct():
    assert find_structs("shoal.pipeline") == set()  # stored structs belong in shoal.store.records


@pytest.mark.parametrize("package_name", ["shoal.store", "shoal.kafka"])
def test_every_struct_in_a_storage_package_is_listed_as_stored(package_name):
    structs = find_structs(package_name)
    assert structs
    assert structs - STORED_TYPES.keys() <= {StoredDocument}  # which is stored as one row of DocumentColumns


@parametrize_stored_types
def test_every_stored_field_is_non_default_in_some_record(stored_type):
    instances = find_instances(stored_type)
    uncovered = [
        field.name
        for field in get_fields(stored_type)
        if all(getattr(instance, field.name) in (None, get_default(field)) for instance in instances)
    ]
    assert uncovered == []


@parametrize_stored_types
def test_every_pair_of_stored_fields_differs_in_some_record(stored_type):
    instances, names = find_instances(stored_type), [field.name for field in get_fields(stored_type)]
    indistinguishable = [
        (first, second)
        for first, second in itertools.combinations(names, 2)
        if all(repr(getattr(instance, first)) == repr(getattr(instance, second)) for instance in instances)
    ]
    assert indistinguishable == []


def test_read_pages_returns_documents_of_released_page(store):
    records, families = read_records(1), ("summaries", "pages", "texts")
    store.write(WriteBatch(put={f"{family}/0000000000000000131": records[family] for family in families}))
    expected = [
        StoredDocument(
            id="m-1",
            cluster="c-bins",
            score=0.875,
            timestamp=TIMESTAMP,
            position=131,
            version=133,
            text=TEXTS[0],
        ),
        StoredDocument(
            id="m-2", cluster=None, score=None, timestamp=None, position=132, version=134, text=TEXTS[1]
        ),
    ]
    [page] = read_pages(store, [131])
    assert page.rows.to_documents() == expected
    assert DocumentColumns.from_documents(expected) == page.rows

    # The precondition must match the version prefix of the stored summary.
    page.add_precondition(write := WriteBatch())
    assert store.write(write)


def test_page_add_to_write_produces_released_bytes():
    rows, records = EXPECTED_RECORDS[1]["staged"].rows, read_records(1)
    Page(131, rows).add_to_write(write := WriteBatch(), version=218, same_texts=False)
    families = ("summaries", "pages", "texts")
    assert write.put == {f"{family}/0000000000000000131": records[family] for family in families}


def test_acquire_partition_reads_released_partition_and_outbox(store):
    records = read_records(1)
    outbox_key = "outboxes/documents/3/0000000000000000214"
    store.write(
        WriteBatch(put={"partitions/documents/3": records["partitions"], outbox_key: records["outboxes"]})
    )
    ownership = acquire_partition(store, "documents", 3)
    assert (ownership.epoch, ownership.offset, ownership.origin) == (213 + 1, 214, "topic-id")
    assert ownership.outbox == [(214, records["outboxes"])]


def test_released_samples_unpack_to_expected_vectors():
    vectors = RECORD_DECODERS["model"](read_records(1)["model"]).samples.to_vectors()
    assert vectors.starts.tolist() == [0, 2, 3]
    assert vectors.features.tolist() == [143, 144, 145]
    assert vectors.weights.tolist() == [0.5, 0.25, 0.75]
    assert vectors.dense.tolist() == [[0.125, -0.375], [0.625, -0.875]]


def test_space_from_bytes_reads_format_field_first():
    with pytest.raises(ShoalError, match="has format 99"):
        FeatureSpace.from_bytes(b"\x81\xa6format\x63")


@pytest.mark.parametrize(
    ("name", "fingerprints", "pages"),
    [
        ("index-run/0", [3, 5, 7, 9, 2**63 - 1], [131, 131, 132, 132, 131]),
        ("index-run/1", [4, 5], [133, -1]),
    ],
)
def test_released_index_run_decodes_and_encodes(name, fingerprints, pages):
    run = SortedRun.from_bytes(data := read_records(1)[name])
    assert (run.fingerprints.tolist(), run.pages.tolist()) == (fingerprints, pages)
    assert run.to_bytes() == data
