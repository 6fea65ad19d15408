"""The SQLite backend: one file, which several processes on one machine may share."""

import contextlib
import secrets
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, override

import msgspec
import numpy as np

from shoal.errors import ShoalError
from shoal.store.backends.sqlite_index import TOMBSTONE, SortedRun, compact_runs, search_runs
from shoal.store.base import (
    LOG,
    Store,
    StoreDamaged,
    StoreFull,
    StoreUnreachable,
    Usage,
    WriteBatch,
    format_log_key,
    get_prefix_end,
    parse_log_position,
)

IN_MEMORY = ":memory:"
APPLICATION_ID = int.from_bytes(b"Shol")
LOCK_TIMEOUT_SECONDS = 30

CONNECTION_PRAGMAS = """
    PRAGMA page_size = 32768;  -- values are large, and each page costs system calls
    PRAGMA synchronous = NORMAL;  -- a power failure may lose the last writes, but never part of one
    PRAGMA secure_delete = ON;  -- deleted text does not remain in free pages
    PRAGMA cache_size = -16384;  -- kilobytes
    PRAGMA wal_autocheckpoint = 256;  -- pages; overwriting a short WAL is cheaper than growing it
    PRAGMA journal_size_limit = 67108864;
    PRAGMA temp_store = MEMORY;
"""


def encode_json_array(values: Sequence[object]) -> str:
    """Return `values` as a JSON array for `json_each`, several times faster than one call per value."""
    return msgspec.json.encode(values).decode()


class SqliteStore(Store):
    """A namespace in a SQLite database: one table of values and one of index runs.

    Args:
        path: The database file, or IN_MEMORY.
        namespace: The namespace, which is part of the table names.
        read_only: Whether `write` raises ShoalError.
        create: Whether to create a missing file. Otherwise a missing file raises ShoalError.
        use_wal: If False, there is no journal on disk, so a crash during a write corrupts the file.
    """

    def __init__(
        self, path: str, namespace: str, read_only: bool, create: bool, use_wal: bool = True
    ) -> None:
        self.name = path
        self._lock = threading.RLock()
        self._values_table = f'"values of {namespace}"'
        self._index_table = f'"index of {namespace}"'
        self._tables_exist = False
        self._is_replacing = False
        self._runs: dict[str, SortedRun] = {}  # the cache of `_read_runs`
        with self._lock_and_translate_errors():
            self._connection = sqlite3.connect(
                prepare_database_uri(path, create),
                uri=True,
                timeout=LOCK_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            with self._lock_and_translate_errors():
                self._initialise_database(read_only, use_wal)
        except ShoalError:
            self.close()
            raise

    def _initialise_database(self, read_only: bool, use_wal: bool) -> None:
        [(application_id, table_count)] = self._connection.execute(
            "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        )
        if table_count and application_id != APPLICATION_ID:
            raise ShoalError(f"{self.name} is another program's database. Name another file with --store.")
        self._connection.executescript(CONNECTION_PRAGMAS)
        if read_only:
            self._connection.execute("PRAGMA query_only = ON")
            return
        if use_wal:
            self._enable_wal()
        else:
            self._connection.execute("PRAGMA journal_mode = MEMORY")
        if not self._has_tables():
            self._connection.executescript(f"""
                BEGIN IMMEDIATE;
                PRAGMA application_id = {APPLICATION_ID};
                CREATE TABLE IF NOT EXISTS
                    {self._values_table} (key TEXT PRIMARY KEY, value BLOB NOT NULL);
                CREATE TABLE IF NOT EXISTS
                    {self._index_table} (rank INTEGER PRIMARY KEY, name TEXT, run BLOB);
                COMMIT;
            """)

    def _enable_wal(self) -> None:
        """Switch to WAL mode, retrying on SQLITE_BUSY.

        Processes that create the file concurrently contend for this lock, and SQLite does not apply its busy
        timeout to it.
        """
        for retries_left in reversed(range(100)):
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not retries_left:
                    raise
                time.sleep(0.02)

    @override
    def get_values(self, keys: Sequence[str]) -> list[bytes | None]:
        query = f"SELECT key, value FROM {self._values_table} WHERE key IN (SELECT value FROM json_each(?))"
        return list(map(dict(self._fetch_rows(query, encode_json_array(keys))).get, keys))

    @override
    def list_keys(self, prefix: str, start: str = "", limit: int = -1) -> list[str]:
        query = f"SELECT key FROM {self._values_table} WHERE key >= ? AND key < ? ORDER BY key LIMIT ?"
        return [key for (key,) in self._fetch_rows(query, max(prefix, start), get_prefix_end(prefix), limit)]

    @override
    def locate_pages(self, fingerprints: Sequence[int]) -> dict[int, int]:
        entries = search_runs(list(self._read_runs().values()), np.array(fingerprints, np.int64))
        return dict(zip(entries.fingerprints.tolist(), entries.pages.tolist(), strict=True))

    @override
    def write(self, write: WriteBatch) -> bool:
        with self._open_transaction():
            if applied := self._check_preconditions(write.preconditions) and self._try_update_index(write):
                self._write_values(write)
            return applied

    @override
    @contextlib.contextmanager
    def replace_contents(self) -> Iterator[Store]:
        """Yield this store, emptied in one transaction. Other connections see the old contents until exit."""
        with self._open_transaction():
            for table in (self._values_table, self._index_table):
                self._connection.execute(f"DELETE FROM {table}")
            self._is_replacing = True
            try:
                yield self
            finally:
                self._is_replacing = False

    def check_integrity(self) -> None:
        """Raise StoreDamaged if SQLite finds the file's structure inconsistent. It reads the whole file."""
        with self._lock_and_translate_errors():
            [(result,)] = self._connection.execute("PRAGMA integrity_check(1)")
        if result != "ok":
            raise StoreDamaged(self.name, result.splitlines()[-1])

    @override
    def get_usage(self) -> Usage:
        [(used_bytes,)] = self._fetch_rows(
            "SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        ) or [(0,)]
        return Usage(used_bytes, 0)

    @override
    def check_configuration(self) -> None:
        """Do nothing: Shoal sets all of the file's configuration itself."""

    @override
    def purge_deleted(self) -> None:
        with self._lock_and_translate_errors():
            [(busy, _, _)] = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if busy:
            raise StoreUnreachable(
                f"Another program is reading {self.name}, so deleted text is still in its -wal file. "
                "Try again when it is done."
            )

    @override
    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextlib.contextmanager
    def _open_transaction(self) -> Iterator[None]:
        """Commit on a normal exit and roll back otherwise, unless `replace_contents` will."""
        with self._lock_and_translate_errors():
            if self._is_replacing:
                yield
                return
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.commit()
            finally:
                self._connection.rollback()

    def _check_preconditions(self, preconditions: dict[str, bytes | None]) -> bool:
        query = f"SELECT key FROM {self._values_table} WHERE key IN (SELECT value FROM json_each(?))"
        present_keys = {key for (key,) in self._fetch_rows(query, encode_json_array(list(preconditions)))}
        if present_keys != {key for key, prefix in preconditions.items() if prefix is not None}:
            return False
        values = self.get_existing([key for key, prefix in preconditions.items() if prefix])
        return all(value.startswith(preconditions[key] or b"") for key, value in values.items())

    def _read_runs(self) -> dict[str, SortedRun]:
        """Return the index runs by name, oldest first. Runs are immutable, so each is fetched only once."""
        query = f"""SELECT name, iif(name IN (SELECT value FROM json_each(?)), NULL, run)
            FROM {self._index_table} ORDER BY rank"""
        with self._lock:
            rows = self._fetch_rows(query, encode_json_array(list(self._runs)))
            self._runs = {name: SortedRun.from_bytes(run) if run else self._runs[name] for name, run in rows}
            return dict(self._runs)

    def _try_update_index(self, write: WriteBatch) -> bool:
        """Apply the index changes of `write`. Return False, with no change, if an insert conflicts."""
        if not len(new_run := SortedRun.from_write(write)):
            return True
        runs = list(self._read_runs().values())
        already_indexed = search_runs(runs, new_run.fingerprints[new_run.pages != TOMBSTONE]).fingerprints
        if len(already_indexed) and not np.isin(already_indexed, write.index_deletes).all():
            return False
        rank, run = compact_runs(runs, new_run)
        self._connection.execute(f"DELETE FROM {self._index_table} WHERE rank >= ?", [rank])
        if len(run):
            name = secrets.token_hex(8)
            self._connection.execute(
                f"INSERT INTO {self._index_table} VALUES (?, ?, ?)", [rank, name, run.to_bytes()]
            )
            self._runs[name] = run
        return True

    def _write_values(self, write: WriteBatch) -> None:
        values = [(key, value) for key, value in write.put.items() if value is not None]
        if write.log_entry is not None:
            query = f"SELECT max(key) FROM {self._values_table} WHERE key >= ? AND key < ?"
            [(last_log_key,)] = self._fetch_rows(query, LOG, get_prefix_end(LOG))
            position = parse_log_position(last_log_key or "") + 1
            values.append((format_log_key(position, write.token), write.log_entry))
        deleted_keys = [(key,) for key, value in write.put.items() if value is None]
        self._connection.executemany(f"DELETE FROM {self._values_table} WHERE key = ?", deleted_keys)
        self._connection.executemany(f"INSERT OR REPLACE INTO {self._values_table} VALUES (?, ?)", values)

    def _fetch_rows(self, query: str, *parameters: object) -> list:
        """Return the rows of `query`, or no rows if the namespace has no tables yet."""
        with self._lock_and_translate_errors():
            return self._connection.execute(query, parameters).fetchall() if self._has_tables() else []

    def _has_tables(self) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        self._tables_exist = self._tables_exist or bool(
            self._connection.execute(query, [self._index_table[1:-1]]).fetchall()
        )
        return self._tables_exist

    @contextlib.contextmanager
    def _lock_and_translate_errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise translate_error(error, self.name) from error


@contextlib.contextmanager
def open_unlinked_store(directory: Path, namespace: str) -> Iterator[tuple[SqliteStore, IO[bytes]]]:
    """Yield a new store for `namespace`, and its file in `directory`.

    The file is unlinked, so it never outlives the process. It is not in WAL mode, so a copy of it can also be
    opened on a read-only mount.
    """
    with tempfile.NamedTemporaryFile(dir=directory, delete=False) as file:
        try:
            store = SqliteStore(file.name, namespace, read_only=False, create=False, use_wal=False)
        finally:
            Path(file.name).unlink()
        with store:
            yield store, file


def prepare_database_uri(path: str, create: bool) -> str:
    """Return the SQLite URI of `path`. Create a missing file if `create` is set, or else raise ShoalError."""
    if path == IN_MEMORY:
        return path
    file_path = Path(path).expanduser().absolute()
    if not create and not file_path.exists():
        raise ShoalError(
            f"There is no store at {path}. Create one with `shoal bootstrap`, or name another with --store."
        )
    if create:
        # The file holds document texts, so it is private. Its -wal and -shm files inherit the mode.
        with contextlib.suppress(OSError):  # it exists, or SQLite reports why it cannot be created
            file_path.resolve().touch(0o600, exist_ok=False)
    # A reader also uses mode "rw": with "ro", SQLite would not delete its -wal and -shm files on close.
    return f"{file_path.as_uri()}?mode={'rwc' if create else 'rw'}"


def translate_error(error: sqlite3.DatabaseError, path: str) -> ShoalError:
    """Return the ShoalError, with cause and remedy, for the SQLite `error` on the file at `path`."""
    # The sqlite3 module sets no error code when a stored key is not UTF-8.
    match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return StoreFull(
                f"The disk that holds {path} is full. Free disk space, or lower --retain-megabytes."
            )
        case sqlite3.SQLITE_BUSY:
            return StoreUnreachable(f"Another process keeps {path} locked. Try again when it is done.")
        case sqlite3.SQLITE_IOERR:
            return StoreUnreachable(f"Cannot read or write {path}: {error}. Check its disk.")
        case sqlite3.SQLITE_NOTADB:
            return ShoalError(f"{path} is not a Shoal store. Name another file with --store.")
        case sqlite3.SQLITE_CORRUPT:
            return StoreDamaged(path, str(error))
    return ShoalError(f"Cannot use the store {path}: {error}. It must be a file in a writable directory.")
