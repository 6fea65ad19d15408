"""Detects a damaged backup before a restore modifies the store."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from shoal.errors import ShoalError
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import scan_documents
from shoal.progress import Progress
from shoal.settings.store import StoreSettings
from shoal.store.backends.sqlite import SqliteStore
from shoal.store.base import StoreDamaged
from shoal.store.checksum import verify_checksum


@contextlib.contextmanager
def open_verified_backup(path: Path, progress: Progress) -> Iterator[Replica]:
    """Yield a read-only replica of the backup at `path`, or raise ShoalError if any part is damaged.

    `progress` receives the number of documents verified, if the backup has no checksum.
    """
    with contextlib.ExitStack() as stack:
        try:
            store = SqliteStore(str(path), StoreSettings().namespace, read_only=True, create=False)
            replica = _verify_store(stack.enter_context(store), progress)
        except StoreDamaged as error:
            raise _build_damage_error(path, error.cause) from error
        except ShoalError:
            raise
        except Exception as error:  # a decoder can raise any exception type on damaged bytes
            raise _build_damage_error(path, f"a value cannot be decoded: {type(error).__name__}") from error
        yield replica


def _verify_store(store: SqliteStore, progress: Progress) -> Replica:
    store.check_integrity()
    has_checksum = verify_checksum(store)
    replica = Replica(store)
    replica.sync_model()
    if not has_checksum:
        _verify_contents(replica, progress)
    return replica


def _verify_contents(replica: Replica, progress: Progress) -> None:
    """Decode every model and page of a file with no checksum, such as a backup of release 0.1."""
    store = replica.store
    for generation in replica.live_head.generations[:-1]:
        replica.load_generation(generation)
    progress.start_stage("Verifying documents", replica.retained_count)
    document_count = 0
    for batch in scan_documents(replica):
        if any("\0" in document.text for document in batch):  # the document readers replace every NUL
            raise StoreDamaged(store.name, "a text has been overwritten with zeros")
        document_count += len(batch)
        progress.advance(len(batch))
    if document_count != replica.retained_count:
        raise StoreDamaged(store.name, f"it has {document_count:,} of {replica.retained_count:,} documents")


def _build_damage_error(path: Path, cause: str) -> ShoalError:
    return ShoalError(f"The backup {path} is damaged ({cause}). The store is unchanged; use another backup.")
