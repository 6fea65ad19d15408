"""Stores, feature spaces and pickles as releases wrote them.

Each `released/format-N` directory has stores as `NAME.db.gz`. For each store, `NAME.printed.json.gz`
(`printed.json.gz` for `backup`) has the output of the release's commands, and `decoded.json.gz` has the head
and the model as the release decoded them. The stores of format 1 are:

- `backup`: written by `shoal backup`, with no pending work.
- `busy`: every key family but `outliving/`, with work of every kind pending. A rebuild after two splits has
  inflated its total size.
- `cold-start`: no bootstrap, so its log refits the space. A completed split has left two wrong sizes.
- `evicted`: a split under a limit of 150 documents and an age limit of 100 years.

Format 2 has a `backup` with a checksum, evictions and timestamps.
"""

import base64
import json
import pickle
from collections import Counter
from datetime import timedelta

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from shoal.cli import main
from shoal.clusters.parameters import ModelParameters, RevisionParameters
from shoal.clusters.scoring.vector_sums import compute_similarities
from shoal.kafka import serialisation
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.checkpoints import acquire_partition
from shoal.pipeline.state.replica import open_replica
from shoal.pipeline.state.retained_documents import find_documents
from shoal.settings.store import StoreSettings
from shoal.store.factory import open_store
from shoal.store.schema import FORMAT
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace
from tests.store.stored_values import DECODERS, RELEASED, get_key_family, read_entries, read_gzip, read_json

FORMAT_1 = RELEASED / "format-1"
ARCHIVES = sorted(RELEASED.glob("format-*/*.db.gz"))
PENDING_FAMILIES = {"announcing", "events", "outboxes", "rehoming", "settling", "staged", "unerased"}


def get_store_name(archive):
    return archive.name.removesuffix(".db.gz")


def extract_store(archive, output_directory):
    """Decompress `archive` into `output_directory`, and return the settings that open it."""
    path = output_directory / archive.stem
    path.write_bytes(read_gzip(archive))
    return StoreSettings(str(path))


def read_recorded_output(archive):
    """Return the JSON lines that the release printed for `archive`, by command."""
    name = get_store_name(archive)
    return read_json(archive.with_name("printed.json.gz" if name == "backup" else f"{name}.printed.json.gz"))


def run_command(settings, *arguments):
    options = ["--store", settings.store, "--namespace", settings.namespace]
    result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json_command(settings, *arguments):
    return [json.loads(line) for line in run_command(settings, *arguments).splitlines()]


def select_recorded(actual, recorded):
    """Return `actual` without the dict keys that `recorded` lacks, since later releases may add fields."""
    if isinstance(actual, dict) and isinstance(recorded, dict):
        return {key: select_recorded(actual[key], recorded[key]) for key in recorded}
    if isinstance(actual, list) and isinstance(recorded, list):
        return [select_recorded(*pair) for pair in zip(actual, recorded, strict=True)]
    return actual


def decode_store(settings):
    """Return the decoded values of a store by key family, each list in key order."""
    values = {}
    with open_store(settings, read_only=True) as store:
        for key, value in store.iter_items(""):
            family = get_key_family(key)
            values.setdefault(family, []).append(DECODERS[family](value))
    return values


def drain_events(pipeline):
    """Read and delete the events outbox as a worker does, and return its entries."""
    outbox = Outbox(pipeline.writer, pipeline.lease)
    outbox_entries = []
    while entries := outbox.read_entries(100):
        outbox_entries += [entry for _, entry in entries]
        assert pipeline.lease.try_acquire()
        assert outbox.delete_entries([key for key, _ in entries])
    pipeline.lease.release()
    return outbox_entries


@pytest.fixture(params=ARCHIVES, ids=lambda path: f"{path.parent.name}-{get_store_name(path)}")
def archive(request):
    return request.param


@pytest.fixture
def released_settings(archive, tmp_path):
    return extract_store(archive, tmp_path)


@pytest.mark.parametrize("command", ["export", "clusters --json", "generations --json"])
def test_released_store_prints_recorded_output(archive, released_settings, command):
    expected = read_recorded_output(archive)[command]
    assert select_recorded(run_json_command(released_settings, *command.split()), expected) == expected


def test_every_key_of_released_stores_decodes_and_every_family_and_change_field_occurs(tmp_path):
    families, change_fields = set(), set()
    for archive in FORMAT_1.glob("*.db.gz"):
        values = decode_store(extract_store(archive, tmp_path))
        families.update(values)
        for entry in filter(None, values["log"]):
            change_fields.update(
                f"Change.{name}" for change in entry.changes for name in msgspec.to_builtins(change)
            )
    record_families = set(map(get_key_family, read_entries(FORMAT_1 / "records.txt")))
    assert families == (record_families & DECODERS.keys()) | {"snapshots"}
    assert change_fields == {
        key for key in read_entries(FORMAT_1 / "schema.txt") if key.startswith("Change.")
    }


def test_replica_of_released_store_has_recorded_head_and_model(archive, released_settings):
    expected = read_json(archive.with_name("decoded.json.gz"))[get_store_name(archive)]
    with open_replica(released_settings) as replica:
        model, generations = replica.model, replica.live_head.generations
        samples = {
            id: model.get_cluster_at_slot(model.samples.slots[row]).id
            for id, row in model.samples.rows.items()
        }
        state = {
            "head": replica.head,
            "tally": replica.totals,
            "clusters": model.clusters,
            "calibration": model.calibration,
            "seed": model.seed,
            "clock": model.document_count,
            "upkept_at": model.maintained_at_count,
            "latest_time": model.latest_time,
            "share_at_home": model.inlier_rate,
            "samples": samples,
        }
        assert all(replica.load_generation(generation).clusters for generation in generations[:-1])
    actual = msgspec.json.decode(msgspec.json.encode(state))
    assert select_recorded(actual, expected) == expected
    assert (list(model.clusters), samples) == (list(expected["clusters"]), expected["samples"])


def test_restore_and_finish_maintenance_keep_every_document(archive, released_settings, store_settings):
    expected = {row["id"]: row for row in read_recorded_output(archive)["export"]}
    splits = [split for task in decode_store(released_settings).get("rehoming", []) for split in task.splits]
    parent_by_child = {child: split.parent for split in splits for child in split.parts}

    run_command(store_settings, "restore", released_settings.store)
    with open_store(store_settings) as store:
        pipeline = Pipeline(store)
        pipeline.finish_maintenance(maintain_clusters=False)
        assert find_documents(pipeline.replica, list(expected)).keys() == expected.keys()
        assert pipeline.replica.retained_count == len(expected)

    assert not decode_store(store_settings).keys() & {"rehoming", "settling", "staged", "unerased"}
    exported = run_json_command(store_settings, "export")
    assert Counter(row["id"] for row in exported) == Counter(expected.keys())
    assert parent_by_child.keys() <= {row["cluster"] for row in exported}
    for row in exported:
        recorded = expected[row["id"]]
        assert (row["text"], row["timestamp"]) == (recorded["text"], recorded["timestamp"])
        assert parent_by_child.get(row["cluster"], row["cluster"]) == recorded["cluster"]


def test_restored_busy_store_yields_all_unpublished_records(store_settings, tmp_path):
    released_settings = extract_store(FORMAT_1 / "busy.db.gz", tmp_path)
    stored_values = decode_store(released_settings)
    assert stored_values.keys() >= PENDING_FAMILIES
    run_command(store_settings, "restore", released_settings.store)

    with open_store(store_settings) as store:
        ownerships = [acquire_partition(store, "documents", partition) for partition in (0, 1)]
        assert [(ownership.epoch, ownership.offset) for ownership in ownerships] == [(2, 53), (3, 41)]
        records = [
            record
            for ownership in ownerships
            for _, batch in ownership.outbox
            for record in serialisation.unpack_records(batch)
        ]
        for ownership in ownerships:
            ownership.drop_outbox(ownership.offset)
        pipeline = Pipeline(store)
        pipeline.finish_maintenance(maintain_clusters=False)
        outbox_entries = drain_events(pipeline)

    assert not decode_store(store_settings).keys() & PENDING_FAMILIES
    assert Counter(record.topic for record in records) == {"shoal.assignments": 63, "shoal.dead-letters": 1}
    assert {(event.kind, event.cluster) for entry in outbox_entries for event in entry.events} >= {
        (event.kind, event.cluster) for entry in stored_values["events"] for event in entry.events
    }
    published_ids = {assignment.id for entry in outbox_entries for assignment in entry.assignments}
    published_ids.update(
        json.loads(record.value)["id"] for record in records if record.topic == "shoal.assignments"
    )
    already_published_ids = {f"m-{number}" for number in range(241, 271)}  # offsets 0 to 29 of partition 0
    assert published_ids | already_published_ids >= {
        row["id"] for row in run_json_command(store_settings, "export")
    }


def test_vectorise_reproduces_sample_vectors_of_released_store(released_settings):
    with open_replica(released_settings) as replica:
        samples = replica.model.samples.to_compacted()
        recomputed = replica.model.space.vectorise_texts(samples.texts)
    cosines = compute_similarities(Vectors.from_batches([samples.vectors, recomputed]))
    assert len(samples) > 100
    assert np.diagonal(cosines, len(samples)) == pytest.approx(1, abs=0.005)


@pytest.mark.parametrize("name", ["default", "first-sense", "no-enrichment"])
def test_released_space_reproduces_recorded_vectors(name):
    """The "first-sense" space also has stop words, strip patterns, a key term threshold and other weights."""
    expected = read_json(FORMAT_1 / "spaces.json.gz")[name]
    vectors = FeatureSpace.from_bytes(base64.b64decode(expected["space"])).vectorise_texts(expected["texts"])
    assert vectors.starts.tolist() == expected["starts"]
    assert vectors.features.tolist() == expected["features"]
    np.testing.assert_allclose(vectors.weights, expected["weights"], atol=1e-4)
    np.testing.assert_allclose(vectors.dense, expected["dense"], atol=1e-4)


@pytest.mark.parametrize("format_number", range(1, FORMAT + 1))
def test_released_backup_accepts_documents_and_a_rebuild_and_keeps_names(format_number, tmp_path):
    released_settings = extract_store(RELEASED / f"format-{format_number}" / "backup.db.gz", tmp_path)
    [bins_cluster_id] = (
        row["id"]
        for row in run_json_command(released_settings, "clusters", "--json")
        if row["label"] == "Bins"
    )
    (input_path := tmp_path / "new.jsonl").write_text('{"id": "new", "text": "Nobody emptied our bins."}\n')
    [assignment] = run_json_command(released_settings, "assign", str(input_path))
    run_command(released_settings, "bootstrap", "--from-store")

    assert assignment["cluster"] == bins_cluster_id
    labels = {row["id"]: row["label"] for row in run_json_command(released_settings, "clusters", "--json")}
    assert labels[bins_cluster_id] == "Bins"


def test_released_clusterer_pickle_loads_predicts_and_learns():
    expected = read_json(FORMAT_1 / "clusterer.json.gz")
    expected_parameters = {
        "n_clusters": 6,
        "enrich": "first-sense",
        "stop_words": ["council"],
        "spawn_threshold": 0.125,
        "upkeep": False,
        "half_life": timedelta(days=30),
        "random_state": 5,
        "namespace": "pickled",
    }
    with pickle.loads(read_gzip(FORMAT_1 / "clusterer.pickle.gz")) as clusterer:
        assert select_recorded(clusterer.get_params(), expected_parameters) == expected_parameters
        topics = msgspec.to_builtins(list(clusterer.topics_.values()))
        assert select_recorded(topics, expected["topics"]) == expected["topics"]
        assert clusterer.labels_.tolist() == expected["labels"]
        assert {id: clusterer.topic_of(id).number for id in expected["documents"]} == expected["documents"]
        assert clusterer.resolve(5).number == 4  # merged before pickling
        assert clusterer.predict(expected["texts"]).tolist() == expected["predictions"]

        clusterer.partial_fit(expected["texts"][:1], ids=["new"])
        assert clusterer.topic_of("new").number == expected["predictions"][0]
        assert sum(topic.size for topic in clusterer.topics_.values()) == len(expected["documents"]) + 1


@pytest.mark.parametrize(("mature_samples", "is_young"), [(10, False), (5000, True)])
def test_migration_ends_only_a_long_running_cold_start(tmp_path, mature_samples, is_young):
    parameters = ModelParameters(revision=RevisionParameters(mature_samples=mature_samples))
    with open_store(extract_store(FORMAT_1 / "cold-start.db.gz", tmp_path)) as store:
        pipeline = Pipeline(store, parameters=parameters)
        migrate_store(pipeline.writer)
        pipeline.replica.sync_model()
        assert pipeline.replica.model.calibration.is_young == is_young
