"""The migration of stores that release 0.1 wrote, in SQLite and Redis."""

import json
from collections import Counter

import pytest

from shoal.clusters.model.change import Change
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline import migrations
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.state.replica import Replica, open_replica
from shoal.pipeline.state.writer import Writer
from shoal.progress import NULL_PROGRESS
from shoal.settings.store import RetentionSettings, StoreSettings
from shoal.store import schema
from shoal.store.base import WriteBatch
from shoal.store.factory import open_store
from shoal.store.head import RetentionLimits
from shoal.store.schema import FORMAT, FORMAT_KEY, MIGRATION
from shoal.store.store_copy import StoreCopy
from tests.pipeline import fixtures
from tests.pipeline.commands import parse_records, run_shoal
from tests.store.fixtures import read_contents
from tests.store.stored_values import RELEASED, read_gzip


@pytest.fixture
def load_released(tmp_path):
    def copy_into(store, name):
        """Replace the contents of `store` with the released store `name`, still in format 1."""
        (path := tmp_path / f"{name}.db").write_bytes(read_gzip(RELEASED / "format-1" / f"{name}.db.gz"))
        with open_replica(StoreSettings(str(path))) as source, store.replace_contents() as staging:
            copy = StoreCopy(source.store, staging, NULL_PROGRESS, source.retained_count)
            copy.copy_changes()
            copy.finish_copy(source.live_head)
        return fixtures.create_pipeline(store)

    return copy_into


def assert_migrated(store):
    assert store.get_values([FORMAT_KEY, MIGRATION]) == [b"%d" % FORMAT, None]


@pytest.mark.parametrize(("name", "total_before", "total"), [("busy", 431, 394), ("cold-start", 330, 330)])
def test_migration_makes_sizes_equal_the_export_if_all_is_retained(
    store, load_released, name, total_before, total
):
    pipeline = load_released(store, name)
    sizes_before, documents = fixtures.get_sizes(pipeline), fixtures.export_clusters(pipeline)
    assert sum(sizes_before.values()) == total_before

    migrate_store(pipeline.writer)
    assert_migrated(store)
    assert fixtures.export_clusters(pipeline) == documents
    assert fixtures.get_sizes(pipeline) != sizes_before
    fixtures.assert_sizes_match_export(pipeline)
    pipeline.finish_maintenance(
        maintain_clusters=False
    )  # `busy` has a split whose members are still to be reassigned
    fixtures.assert_sizes_match_export(pipeline)
    assert (sum(fixtures.get_sizes(pipeline).values()), pipeline.replica.totals.evicted) == (total, 0)


def test_migration_after_evictions_keeps_the_total_and_covers_each_retained_count(store, load_released):
    pipeline = load_released(store, "evicted")
    counts = Counter(fixtures.export_clusters(pipeline).values())
    assert counts - Counter(fixtures.get_sizes(pipeline))

    migrate_store(pipeline.writer)
    assert not counts - Counter(fixtures.get_sizes(pipeline))
    assert (sum(fixtures.get_sizes(pipeline).values()), counts.total(), pipeline.replica.totals.evicted) == (
        280,
        150,
        130,
    )


def test_migration_keeps_the_sizes_of_a_store_whose_limit_was_raised_after_evictions(memory_store):
    pipeline = fixtures.create_bootstrapped_pipeline(
        memory_store, retention=RetentionSettings(retain_documents=100)
    )
    fixtures.republish_model(pipeline)
    assert pipeline.writer.update_head(limits=RetentionLimits(documents=5000))
    memory_store.write(WriteBatch(put={FORMAT_KEY: b"1"}))
    before = fixtures.get_sizes(pipeline)
    migrate_store(pipeline.writer)
    assert fixtures.get_sizes(pipeline) == before


def test_migration_restores_a_last_time_that_a_late_document_overwrote(memory_store, load_released):
    pipeline = load_released(memory_store, "busy")
    newest_times = {}
    for document in fixtures.export_documents(pipeline).values():
        if document.cluster and document.timestamp:
            seconds = max(document.timestamp.timestamp(), newest_times.get(document.cluster, 0))
            newest_times[document.cluster] = seconds

    def list_clusters_with_stale_last_time():
        clusters = pipeline.replica.model.clusters
        return [id for id, seconds in newest_times.items() if (clusters[id].last_time or 0) < seconds]

    assert list_clusters_with_stale_last_time()
    migrate_store(pipeline.writer)
    assert list_clusters_with_stale_last_time() == []


def test_migration_killed_at_any_write_is_invisible_and_resumes(store, load_released):
    pipeline = load_released(store, "busy")
    old_sizes, documents, states = fixtures.get_sizes(pipeline), fixtures.export_clusters(pipeline), []
    for write_index in range(20):
        pipeline = load_released(store, "busy")
        with fixtures.kill_at_write(store, write_index):
            migrate_store(pipeline.writer)
        states.append(tuple(store.get_values([FORMAT_KEY, MIGRATION])))
        other = fixtures.create_pipeline(store)
        assert fixtures.export_clusters(other) == documents
        if other.replica.data_format == FORMAT:
            break
        assert fixtures.get_sizes(other) == old_sizes
        other.process_batch([])
        assert_migrated(store)
        fixtures.assert_sizes_match_export(other)
    assert list(dict.fromkeys(states)) == [(b"1", None), (b"2", b"1"), (b"2", None)]


def test_two_concurrent_migrations_apply_the_repair_once(store, load_released, monkeypatch):
    pipeline = load_released(store, "cold-start")
    fixtures.run_before_next_write(store, monkeypatch, lambda: migrate_store(Writer(store)))
    migrate_store(pipeline.writer)
    fixtures.assert_sizes_match_export(pipeline)


def test_steps_run_in_order_up_to_the_current_format(memory_store, load_released, monkeypatch):
    pipeline, step_calls = load_released(memory_store, "cold-start"), []

    def convert_to_next_format(writer):
        step_calls.append((memory_store.get_value(MIGRATION), fixtures.assert_sizes_match_export(pipeline)))
        return writer.begin_transaction()

    monkeypatch.setitem(migrations.STEPS, FORMAT, convert_to_next_format)
    for module in (schema, migrations):
        monkeypatch.setattr(module, "FORMAT", FORMAT + 1)
    migrate_store(pipeline.writer)
    assert step_calls == [(b"%d" % FORMAT, None)]
    assert memory_store.get_values([FORMAT_KEY, MIGRATION]) == [b"%d" % (FORMAT + 1), None]


def test_first_write_of_a_migration_fences_an_older_release(store, load_released, monkeypatch):
    pipeline, old_writer = load_released(store, "cold-start"), Writer(store)
    (in_flight := old_writer.begin_transaction()).sync_model()
    in_flight.add_change(Change(arrival_counts={next(iter(old_writer.replica.model.clusters)): 1}))
    with fixtures.kill_at_write(store, 1):
        migrate_store(pipeline.writer)

    assert not in_flight.commit()
    monkeypatch.setattr(schema, "FORMAT", 1)
    with pytest.raises(
        ShoalError, match=r"has format 2, and this Shoal reads up to format 1\. Upgrade Shoal"
    ):
        Replica(store).try_sync_model()


@pytest.mark.parametrize(
    "command",
    [
        "migrate",
        "assign {file}",
        "bootstrap --from-store",
        "correct pin {cluster}",
        "correct move {document} {cluster}",
        "forget {document}",
    ],
)
def test_every_writing_command_migrates_first(sqlite_settings, load_released, tmp_path, command):
    (path := tmp_path / "new.jsonl").write_text(json.dumps({"id": "new", "text": fixtures.BOOKS}))
    with open_store(sqlite_settings) as store:
        pipeline = load_released(store, "cold-start")
        document = next(iter(fixtures.export_clusters(pipeline)))
        cluster = list(fixtures.get_sizes(pipeline))[1]
        run_shoal(sqlite_settings, *command.format(file=path, cluster=cluster, document=document).split())
        assert_migrated(store)
        fixtures.assert_sizes_match_export(pipeline)


def test_read_only_commands_do_not_migrate_and_status_suggests_migrate(store, store_settings, load_released):
    load_released(store, "busy")
    before = read_contents(store)
    for command in ("clusters", "export", "search bins", "bootstrap --from-store --dry-run"):
        assert run_shoal(store_settings, *command.split()).stdout
    assert read_contents(store) == before
    load_released(store, "cold-start")
    assert (
        "1; `shoal migrate` or the next write migrates it to 2" in run_shoal(store_settings, "status").stdout
    )


def test_restore_migrates_the_copy_and_leaves_the_backup_unchanged(store, store_settings, tmp_path):
    (path := tmp_path / "old.db").write_bytes(data := read_gzip(RELEASED / "format-1" / "busy.db.gz"))
    run_shoal(store_settings, "restore", path)
    assert_migrated(store)
    assert (
        sum(cluster["size"] for cluster in parse_records(run_shoal(store_settings, "clusters", "--json")))
        == 394
    )
    assert path.read_bytes() == data


def test_running_pipeline_migrates_again_if_the_store_reverts_to_the_old_format(store, load_released):
    pipeline = load_released(store, "cold-start")
    pipeline.process_batch([Document("first", fixtures.BOOKS)])
    load_released(store, "busy")
    pipeline.process_batch([Document("second", fixtures.BOOKS)])
    pipeline.finish_maintenance()
    assert_migrated(store)
    fixtures.assert_sizes_match_export(pipeline)
