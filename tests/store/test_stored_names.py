"""Pins the names and hashes by which a release finds its data in SQLite, Redis and Kafka."""

import contextlib
import secrets
import sqlite3
from typing import get_args

import redis
from kafka import KafkaAdminClient

from shoal.clusters.model.cluster import Event
from shoal.documents.errors import Cause
from shoal.kafka.admin import Topics
from shoal.kafka.serialisation import REPLAY_HEADER, build_event_record
from shoal.pipeline.pipeline import Pipeline
from shoal.settings.kafka import KafkaSettings
from shoal.settings.store import StoreSettings
from shoal.store import schema
from shoal.store.base import LOG, WriteBatch
from shoal.store.factory import open_store
from shoal.store.pages import compute_fingerprints, hash_cluster_id
from shoal.store.snapshots import SnapshotReference
from shoal.worker.committer import Signature
from shoal.worker.configuration import Configuration
from shoal.worker.kafka_clients import open_kafka_clients
from shoal.worker.monitoring.metrics import GapCause
from tests.store.stored_values import DECODERS, get_key_family, read_records

KEYS = {
    "BACKFILL": "announcing",
    "CHECKSUM": "checksum",
    "CORRECTIONS": "corrections/",
    "DELETED": "deleted/",
    "EVENTS": "events/",
    "FORMAT_KEY": "format",
    "HEAD": "head",
    "LAST_BOOTSTRAP": "last-bootstrap",
    "LEASES": "leases/",
    "MIGRATION": "migration",
    "OUTBOXES": "outboxes/",
    "EVICTED_SAMPLES": "outliving/",
    "PAGES": "pages/",
    "PARTITIONS": "partitions/",
    "PENDING_SIZES": "pending-sizes",
    "SPLIT_REASSIGNMENTS": "rehoming/",
    "STAGED_GENERATION": "settling",
    "SNAPSHOTS": "snapshots/",
    "STAGED": "staged/",
    "SUCCESSORS": "successors/",
    "SUMMARIES": "summaries/",
    "TEXTS": "texts/",
    "PENDING_ERASURES": "unerased/",
}


def test_key_constants_have_released_values_and_decoders():
    constants = {name: value for name, value in vars(schema).items() if name.isupper() and type(value) is str}
    assert constants == KEYS
    assert {get_key_family(key) for key in (LOG, *KEYS.values())} == DECODERS.keys()


def test_log_and_snapshot_keys_have_released_format(store):
    store.write(WriteBatch(log_entry=b"entry", token="token"))
    assert store.list_keys(LOG) == ["log/0000000000000001/token"]
    expected = ["snapshots/name/000000000000", "snapshots/name/000002097152"]
    assert SnapshotReference(name="name", size=2**21 + 1).keys == expected


def test_leases_have_released_names(store):
    pipeline = Pipeline(store)
    assert pipeline.lease.try_acquire()
    with pipeline.create_pending_generation():
        assert store.list_keys("leases/") == ["leases/bootstrap", "leases/upkeep"]


def test_id_fingerprints_and_cluster_hashes_have_released_values():
    expected = [1072876662431549107, 7580906662200327173, 1622210670741801569]
    assert compute_fingerprints(["m-1", "café ☕", ""]) == expected
    assert [hash_cluster_id(cluster) for cluster in ("c-bins", "c-café", None)] == [3802701418, 3264162374, 0]


def test_redis_store_has_released_keys_and_types(redis_settings):
    with open_store(redis_settings) as store:
        store.write(WriteBatch(put={"texts/1": b"value"}, index_inserts={131: [2**63 - 1]}, token="token"))
    prefix = f"shoal:{{{redis_settings.namespace}}}:"
    with redis.Redis.from_url(redis_settings.store, decode_responses=True) as client:
        assert set(client.keys(f"{prefix}*")) == {
            prefix + name for name in ("values", "keys", "index", "receipts")
        }
        assert client.hget(f"{prefix}values", "texts/1") == "value"
        assert client.zscore(f"{prefix}keys", "texts/1") == 0
        assert client.hgetall(f"{prefix}index") == {"9223372036854775807": "131"}
        assert client.zrange(f"{prefix}receipts", -1, -1) == ["token"]


def test_sqlite_store_has_released_tables_and_index_runs(tmp_path):
    path, records = tmp_path / "store.db", read_records(1)
    with open_store(StoreSettings(str(path), "news")) as store:
        store.write(
            WriteBatch(put={"texts/1": b"value"}, index_inserts={131: [5, 2**63 - 1, 3], 132: [7, 9]})
        )
        store.write(WriteBatch(index_deletes=[5], index_inserts={133: [4]}))
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA application_id").fetchall() == [(0x53686F6C,)]
        assert dict(database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'")) == {
            "values of news": 'CREATE TABLE "values of news" (key TEXT PRIMARY KEY, value BLOB NOT NULL)',
            "index of news": 'CREATE TABLE "index of news" (rank INTEGER PRIMARY KEY, name TEXT, run BLOB)',
        }
        runs = database.execute('SELECT rank, run FROM "index of news" ORDER BY rank').fetchall()
    assert runs == [(0, records["index-run/0"]), (1, records["index-run/1"])]


def test_kafka_topics_and_headers_have_released_names():
    topics = Topics.from_settings(KafkaSettings(), "news")
    assert (topics.assignments, topics.clusters) == ("news.assignments", "news.clusters")
    assert topics.dead_letters == "news.dead-letters"
    record = build_event_record(
        topics, Event(kind="pinned", cluster="c-1", label="Bins", state="active"), "store-id"
    )
    assert (record.key, record.headers) == (b"c-1", [("shoal-store", b"store-id")])
    assert REPLAY_HEADER == ("shoal-replay", b"1")


def test_dead_letter_causes_include_released_values():
    assert set(get_args(Cause)) >= {
        "encoding",
        "malformed",
        "too_large",
        "no_text",
        "bad_id",
        "bad_timestamp",
    }
    assert set(get_args(GapCause)) >= {"expired", "recreated", "truncated", "skipped"}


def test_offset_metadata_has_released_format():
    signature = Signature(topic_id="topic-id", store_id="store-id")
    assert str(signature) == "shoal/topic-id/store-id"
    assert Signature.from_metadata("shoal/topic-id/store-id") == signature


def test_worker_registers_released_transactional_ids(kafka_server):
    namespace = f"t{secrets.token_hex(4)}"
    kafka = KafkaSettings(brokers=kafka_server.address, topic=f"{namespace}-input")
    configuration = Configuration(store=StoreSettings(":memory:", namespace), kafka=kafka)
    with open_kafka_clients(configuration, "process-id", may_create_input=True) as clients:
        clients.outcome_publisher.ensure_connected()
        clients.event_publisher.ensure_connected()
    with KafkaAdminClient(bootstrap_servers=kafka_server.address) as admin:
        transactional_ids = [
            entry.transactional_id for entries in admin.list_transactions().values() for entry in entries
        ]
    actual = {name for name in transactional_ids if name.startswith(namespace)}
    assert actual == {f"{namespace}.worker-process-id", f"{namespace}.events"}
