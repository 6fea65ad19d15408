"""`shoal backup` and `shoal restore`: complete copies, and no change or leftover after a failure."""

import os
import random
import resource
import signal
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from itertools import count

import pytest

from shoal.clusters.maintenance import corrections
from shoal.demo import STREAM
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.corrections import commit_correction
from shoal.pipeline.state.checkpoints import OffsetCheckpoint, acquire_partition
from shoal.settings.store import StoreSettings
from shoal.store import atomic_file
from shoal.store.backends.redis import STAGING_PREFIX, STAGING_TTL_SECONDS, make_key_names
from shoal.store.base import WriteBatch
from shoal.store.factory import open_store
from shoal.store.pages import compute_fingerprints
from shoal.store.schema import CHECKSUM, FORMAT_KEY, TEXTS
from tests.pipeline import fixtures
from tests.pipeline.commands import run_shoal
from tests.pipeline.fixtures import BOOKS, CORPUS, LIBRARY, NOISE, STREAM_DOCUMENTS
from tests.store.fixtures import read_contents
from tests.store.stored_values import RELEASED, read_gzip
from tools.servers import RedisServer

# Runs `shoal`, and sends the process a signal when it calls one function: `OWNER FUNCTION SIGNAL ARGUMENT...`
SIGNALLING_PROGRAM = """
import os, pkgutil, sys
from shoal.cli import main
owner, function, signal_number, *arguments = sys.argv[1:]
setattr(pkgutil.resolve_name(owner), function, lambda *_: os.kill(os.getpid(), int(signal_number)))
main(arguments)
"""
COPY_CLASS = "shoal.store.store_copy:StoreCopy"


def run_process(settings, *arguments, max_file_bytes=resource.RLIM_INFINITY):
    environment = os.environ | {"SHOAL_STORE": settings.store, "SHOAL_NAMESPACE": settings.namespace}
    return subprocess.run(
        [sys.executable, "-c", *map(str, arguments)],
        env=environment,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes)),
        capture_output=True,
        text=True,
    )


def read_state(store):
    """Return every value of `store`, and the index entries of every id that a test uses."""
    return read_contents(store), store.locate_pages(
        compute_fingerprints(document.id for document in CORPUS + STREAM_DOCUMENTS)
    )


@pytest.fixture
def backup_path(tmp_path):
    """A backup that has more documents than `create_bootstrapped_pipeline` stores."""
    source = StoreSettings(str(tmp_path / "source.db"))
    with open_store(source) as store:
        fixtures.create_bootstrapped_pipeline(store).process_batch(
            STREAM_DOCUMENTS + fixtures.make_copies(2000, BOOKS * 10)
        )
    run_shoal(source, "backup", tmp_path / "backup.db")
    return tmp_path / "backup.db"


def test_backup_and_restore_from_sqlite_to_redis_and_back_preserve_contents(
    sqlite_pipeline, sqlite_settings, redis_settings, tmp_path
):
    ownership = acquire_partition(sqlite_pipeline.store, "in", 0)
    sqlite_pipeline.process_batch(
        STREAM_DOCUMENTS, lambda _: [OffsetCheckpoint(ownership, 120, "t", b"unpublished")]
    )
    commit_correction(sqlite_pipeline.writer, lambda model: corrections.plan_merge(model, LIBRARY, NOISE))
    fixtures.republish_model(sqlite_pipeline)
    round_trip_settings = StoreSettings(str(tmp_path / "back.db"))
    for source, target in ((sqlite_settings, redis_settings), (redis_settings, round_trip_settings)):
        run_shoal(source, "backup", "--replace", tmp_path / "backup.db")
        run_shoal(target, "restore", tmp_path / "backup.db")
    with open_store(round_trip_settings) as store:
        restored, original = read_contents(store), read_contents(sqlite_pipeline.store)
        assert {key for key in restored | original if restored.get(key) != original.get(key)} == {"head"}
        pipeline = fixtures.create_pipeline(store)
        assert {record.outcome for record in pipeline.process_batch(CORPUS + STREAM_DOCUMENTS)} == {
            "duplicate"
        }
        assert pipeline.replica.head == sqlite_pipeline.replica.head


def test_backup_and_restore_overwrite_only_with_replace(sqlite_pipeline, sqlite_settings, tmp_path):
    backup = tmp_path / "backup.db"
    run_shoal(sqlite_settings, "backup", backup)
    assert backup.read_bytes()[18] == 1  # not in WAL mode, which a read-only mount cannot open
    sqlite_pipeline.process_batch([Document("later", BOOKS)])
    assert "--replace" in run_shoal(sqlite_settings, "backup", backup, status=1).stderr
    assert "--replace" in run_shoal(sqlite_settings, "restore", backup, status=1).stderr
    for command in ("backup", "restore"):
        assert (
            "the store itself"
            in run_shoal(sqlite_settings, command, "--replace", sqlite_settings.store, status=1).stderr
        )
    assert "not a Shoal store" in run_shoal(sqlite_settings, "restore", "--replace", STREAM, status=1).stderr
    assert "later" in fixtures.export_clusters(sqlite_pipeline)
    run_shoal(sqlite_settings, "restore", "--replace", backup)
    assert sqlite_pipeline.process_batch([Document("later", BOOKS)])[0].outcome == "assigned"


def test_backup_during_concurrent_writes_is_point_in_time_consistent(store, store_settings, tmp_path):
    pipeline = fixtures.create_bootstrapped_pipeline(store)
    ownership = acquire_partition(store, "in", 0)
    stop_event = threading.Event()

    def process_batches():
        for offset in count(1):
            pipeline.process_batch(
                [Document(f"n{offset}", BOOKS)],
                lambda _, next_offset=offset: [OffsetCheckpoint(ownership, next_offset, "t")],
            )
            if stop_event.is_set():
                return

    thread = threading.Thread(target=process_batches)
    thread.start()
    try:
        run_shoal(store_settings, "backup", tmp_path / "backup.db")
    finally:
        stop_event.set()
        thread.join()
    with open_store(StoreSettings(str(tmp_path / "backup.db"))) as backup:
        copy = fixtures.create_pipeline(backup)
        expected = len(CORPUS) + acquire_partition(backup, "in", 0).offset
        assert (
            len(fixtures.export_clusters(copy))
            == sum(fixtures.get_sizes(copy).values())
            == copy.replica.retained_count
            == expected
        )
        assert not copy.replica.head.paused


def test_restore_replaces_every_value_and_index_entry(store, store_settings, backup_path):
    fixtures.create_bootstrapped_pipeline(store).process_batch([Document("only-in-target", BOOKS)])
    assert (
        "Restored generation 1 and 2,360 documents"
        in run_shoal(store_settings, "restore", "--replace", backup_path).stderr
    )
    with open_store(StoreSettings(str(backup_path)), read_only=True) as backup:
        (values, index), (expected_values, expected_index) = read_state(store), read_state(backup)
    assert {key for key in values | expected_values if values.get(key) != expected_values.get(key)} == {
        CHECKSUM,
        "head",
    }
    assert index == expected_index
    assert store.locate_pages(compute_fingerprints(["only-in-target"])) == {}


def test_restore_of_a_randomly_damaged_backup_fails_or_is_complete(sqlite_settings, backup_path, tmp_path):
    """Damage to unused bytes of the file is harmless."""
    rng, original, damaged_path = random.Random(0), backup_path.read_bytes(), tmp_path / "damaged.db"
    with open_store(sqlite_settings) as store:
        run_shoal(sqlite_settings, "restore", backup_path)
        expected = read_contents(store) | {"head": None}
        statuses = []
        for length in [1, 1, 1, 64, 4096, 65_536] * 5:
            offset, data = rng.randrange(len(original) - length), bytearray(original)
            data[offset : offset + length] = rng.choice([bytes(length), rng.randbytes(length)])
            damaged_path.write_bytes(data[: offset if rng.random() < 0.1 else None])
            result = run_shoal(sqlite_settings, "restore", "--replace", damaged_path, status=None)
            statuses.append(result.exit_code)
            assert result.exit_code == 0 or f"The backup {damaged_path} is damaged" in result.stderr
            assert read_contents(store) | {"head": None} == expected
    assert statuses.count(1) > len(statuses) / 2


def test_restore_detects_one_changed_letter_by_the_checksum(store, store_settings, backup_path):
    fixtures.create_bootstrapped_pipeline(store)
    before = read_state(store)
    backup_path.write_bytes(backup_path.read_bytes().replace(b"reading room", b"reading boom"))
    assert (
        "checksum does not match"
        in run_shoal(store_settings, "restore", "--replace", backup_path, status=1).stderr
    )
    assert read_state(store) == before


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE {} SET value = substr(value, 1, 99) WHERE key LIKE 'pages/%'", "cannot be decoded"),
        ("DELETE FROM {} WHERE key LIKE 'summaries/%'", "it has 0 of"),
    ],
)
def test_restore_detects_damage_in_a_released_backup_without_checksum(
    sqlite_settings, tmp_path, statement, cause
):
    (path := tmp_path / "old.db").write_bytes(read_gzip(RELEASED / "format-1" / "backup.db.gz"))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement.format('"values of shoal"'))
    assert cause in run_shoal(sqlite_settings, "restore", path, status=1).stderr
    assert not os.path.lexists(sqlite_settings.store)


def test_restore_detects_a_zeroed_text_in_a_backup_without_checksum(sqlite_settings, backup_path):
    with open_store(StoreSettings(str(backup_path))) as backup:
        key, value = next(backup.iter_items(TEXTS))
        backup.write(WriteBatch(put={key: value[:-9] + bytes(9)}))
    assert "overwritten with zeros" in run_shoal(sqlite_settings, "restore", backup_path, status=1).stderr


def test_backup_that_a_document_was_erased_from_can_be_restored(sqlite_settings, backup_path):
    run_shoal(StoreSettings(str(backup_path)), "forget", CORPUS[0].id)
    assert "2,359 documents" in run_shoal(sqlite_settings, "restore", backup_path).stderr


def test_backup_has_the_format_of_its_source_and_does_not_migrate_it(tmp_path):
    (path := tmp_path / "old.db").write_bytes(read_gzip(RELEASED / "format-1" / "busy.db.gz"))
    run_shoal(StoreSettings(str(path)), "backup", tmp_path / "backup.db")
    for name in ("old.db", "backup.db"):
        with open_store(StoreSettings(str(tmp_path / name)), read_only=True) as store:
            assert store.get_value(FORMAT_KEY) == b"1"
            assert bool(store.get_value(CHECKSUM)) == (name == "backup.db")


def test_restore_killed_before_its_last_step_leaves_the_store_unchanged(store, store_settings, backup_path):
    fixtures.create_bootstrapped_pipeline(store)
    before = read_state(store)
    arguments = [
        "shoal.pipeline.backup",
        "migrate_store",
        int(signal.SIGKILL),
        "restore",
        "--replace",
        backup_path,
    ]
    assert run_process(store_settings, SIGNALLING_PROGRAM, *arguments).returncode == -signal.SIGKILL
    assert read_state(store) == before
    assert "2,360 documents" in run_shoal(store_settings, "restore", "--replace", backup_path).stderr


def test_keys_of_a_killed_redis_restore_expire_and_forget_deletes_them(
    redis_settings, redis_server, backup_path
):
    run_shoal(redis_settings, "restore", backup_path)
    client = redis_server.create_client()
    assert {client.ttl(name) for name in make_key_names(redis_settings.namespace)} == {-1}
    run_process(
        redis_settings, SIGNALLING_PROGRAM, COPY_CLASS, "finish_copy", 9, "restore", "--replace", backup_path
    )
    staged_names = make_key_names(redis_settings.namespace, STAGING_PREFIX)
    assert all(0 < client.ttl(name) <= STAGING_TTL_SECONDS for name in staged_names)
    run_shoal(redis_settings, "forget", CORPUS[0].id)
    assert client.exists(*staged_names) == 0


@pytest.mark.parametrize("key_index", range(3))
def test_redis_replacement_fails_if_a_staged_key_was_evicted(redis_settings, redis_server, key_index):
    with open_store(redis_settings) as store:
        before = read_contents(store)
        with pytest.raises(ShoalError, match="run the restore again"), store.replace_contents() as staging:
            redis_server.create_client().delete(
                make_key_names(redis_settings.namespace, STAGING_PREFIX)[key_index]
            )
            staging.write(WriteBatch(put={"key": b"value"}, index_inserts={1: [1]}))
        assert read_contents(store) == before


def test_restore_into_a_full_redis_leaves_the_store_unchanged(backup_path):
    with RedisServer() as server, open_store(settings := StoreSettings(server.url)) as store:
        fixtures.create_bootstrapped_pipeline(store)
        before, client = read_state(store), server.create_client()
        client.config_set("maxmemory", client.info("memory")["used_memory"] + 2**20)
        assert "no space to hold" in run_shoal(settings, "restore", "--replace", backup_path, status=1).stderr
        assert (read_state(store), client.dbsize()) == (before, 4)


def test_restore_that_cannot_grow_its_files_leaves_the_store_unchanged(sqlite_settings, backup_path):
    with open_store(sqlite_settings) as store:
        fixtures.create_bootstrapped_pipeline(store)
        before = read_state(store)
    program, limit = "from shoal.cli import main; main()", backup_path.stat().st_size // 2
    result = run_process(sqlite_settings, program, "restore", "--replace", backup_path, max_file_bytes=limit)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    with open_store(sqlite_settings) as store:
        assert read_state(store) == before


@pytest.mark.parametrize(
    ("owner", "function", "signal_number"),
    [
        (COPY_CLASS, "finish_copy", signal.SIGTERM),
        (COPY_CLASS, "finish_copy", signal.SIGKILL),
        ("os", "fsync", signal.SIGTERM),
    ]
    + [("os", "fsync", signal.SIGKILL)] * (sys.platform == "linux"),
)
def test_terminated_backup_leaves_no_file(
    sqlite_pipeline, sqlite_settings, tmp_path, owner, function, signal_number
):
    (output_directory := tmp_path / "backups").mkdir()
    arguments = [owner, function, int(signal_number), "backup", output_directory / "backup.db"]
    result = run_process(sqlite_settings, SIGNALLING_PROGRAM, *arguments)
    assert (result.returncode != 0, "Copying documents" in result.stderr) == (True, True)
    assert list(output_directory.iterdir()) == []


def test_backup_that_cannot_be_written_keeps_the_previous_one(backup_path, tmp_path):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    source, program = StoreSettings(str(tmp_path / "source.db")), "from shoal.cli import main; main()"
    result = run_process(source, program, "backup", "--replace", backup_path, max_file_bytes=2**19)
    assert (result.returncode, "Traceback" in result.stderr) == (1, False)
    assert str(backup_path) in result.stderr.splitlines()[-1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_move_contents_copies_all_chunks_and_deletes_stale_partial_files(
    tmp_path, monkeypatch, has_unnamed_files
):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    monkeypatch.setattr(atomic_file, "CHUNK_BYTES", 1000)
    for name in (".b[1].db.0a1b2c3d.partial", ".b[1].db.0a1b2c3d.partial-wal", "b[1].db.0a1b2c3d.partial"):
        (tmp_path / name).touch()
    (tmp_path / "source").write_bytes(data := random.Random(0).randbytes(3500))
    with (tmp_path / "source").open("r+b") as source:
        atomic_file.move_contents(source, tmp_path / "b[1].db")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"source": b"", "b[1].db": data}


def test_new_store_its_journal_and_a_backup_are_readable_by_their_owner_only(sqlite_settings, tmp_path):
    previous_umask = os.umask(0o022)
    try:
        with open_store(sqlite_settings) as store:
            fixtures.create_bootstrapped_pipeline(store)
            run_shoal(sqlite_settings, "backup", tmp_path / "backup.db")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    finally:
        os.umask(previous_umask)
    assert modes == dict.fromkeys(["shoal.db", "shoal.db-wal", "shoal.db-shm", "backup.db"], 0o600)
