import contextlib
import sqlite3
import subprocess
import sys

import pytest

from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings
from shoal.store.base import StoreFull, WriteBatch
from shoal.store.factory import open_store


@pytest.mark.parametrize("options", [{"read_only": True}, {"create": False}])
def test_open_store_without_create_raises_and_creates_no_file(sqlite_settings, tmp_path, options):
    with pytest.raises(ShoalError, match=r"no store at .*shoal\.db.*shoal bootstrap"):
        open_store(sqlite_settings, **options)
    assert not list(tmp_path.iterdir())


def test_open_store_read_only_leaves_directory_unchanged(sqlite_settings, tmp_path):
    with open_store(sqlite_settings) as store:
        store.write(WriteBatch(put={"key": b"value"}))
    original_contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open_store(sqlite_settings, read_only=True) as store:
        assert store.get_value("key") == b"value"
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == original_contents


def test_open_store_rejects_foreign_file_and_leaves_it_unchanged(tmp_path):
    text_path, database_path = tmp_path / "notes.txt", tmp_path / "other.db"
    text_path.write_text("These are my notes. " * 20)
    with contextlib.closing(sqlite3.connect(database_path)) as connection:
        connection.execute("CREATE TABLE mine (x)")
    for path, message in ((text_path, "is not a Shoal store"), (database_path, "another program's database")):
        original_contents = path.read_bytes()
        with pytest.raises(ShoalError, match=message):
            open_store(StoreSettings(str(path)))
        assert path.read_bytes() == original_contents


def test_open_store_in_missing_directory_raises_error_with_path(tmp_path):
    with pytest.raises(ShoalError, match=r"absent.*in a writable directory"):
        open_store(StoreSettings(str(tmp_path / "absent" / "shoal.db")))


def test_open_store_escapes_uri_characters_in_path(tmp_path):
    path = tmp_path / "what?mode=memory #1 100%.db"
    open_store(StoreSettings(str(path))).close()
    assert list(tmp_path.iterdir()) == [path]


def test_in_memory_stores_are_isolated():
    with open_store(StoreSettings(":memory:")) as first, open_store(StoreSettings(":memory:")) as second:
        first.write(WriteBatch(put={"key": b"1"}))
        first.purge_deleted()
        assert (first.get_value("key"), second.get_value("key")) == (b"1", None)


def test_write_to_full_disk_raises_store_full_and_changes_nothing(sqlite_settings):
    with open_store(sqlite_settings) as store:
        store._connection.execute("PRAGMA max_page_count = 10")
        with pytest.raises(StoreFull, match="is full"):
            store.write(WriteBatch(put={"key": bytes(2**20)}, index_inserts={1: [1]}))
        assert (store.get_value("key"), store.locate_pages([1])) == (None, {})


def test_open_store_succeeds_in_processes_that_create_file_concurrently(sqlite_settings):
    script = """
import sys
from shoal.settings.store import StoreSettings
from shoal.store.base import WriteBatch
from shoal.store.factory import open_store
print(flush=True)
for line in sys.stdin:
    with open_store(StoreSettings(sys.argv[1] + line.strip())) as store:
        store.write(WriteBatch(log_entry=b""))
    print(flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", script, sqlite_settings.store]
        children = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        for attempt in range(10):
            assert all(child.stdout.readline() for child in children)
            for child in children:
                print(attempt, file=child.stdin)
        assert all(child.stdout.readline() for child in children)
    with open_store(StoreSettings(f"{sqlite_settings.store}9")) as store:
        assert len(store.list_keys("log/")) == 3
