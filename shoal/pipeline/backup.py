"""Backup and restore. A backup is an SQLite store, under the default namespace, in its source's format."""

import contextlib
import logging
from pathlib import Path

from shoal.errors import ShoalError
from shoal.pipeline.integrity import open_verified_backup
from shoal.pipeline.migrations import migrate_store
from shoal.pipeline.state.replica import Replica, open_replica
from shoal.pipeline.state.writer import Writer
from shoal.progress import Progress
from shoal.settings.store import DEFAULT_STORE, StoreSettings
from shoal.store.atomic_file import move_contents
from shoal.store.backends.sqlite import open_unlinked_store
from shoal.store.base import StoreFull, StoreUnavailable
from shoal.store.checksum import write_checksum
from shoal.store.factory import open_store
from shoal.store.head import has_head
from shoal.store.store_copy import StoreCopy

log = logging.getLogger(__name__)

# Each attempt pauses the writers once, and fails if one of them ends the pause after its timeout.
MAX_COPY_ATTEMPTS = 5


def create_backup(settings: StoreSettings, path: Path, replace: bool, progress: Progress) -> Replica:
    """Write a backup atomically, and return the source's replica. Its store is closed by then.

    Running workers are paused only while the last changes are copied.

    Args:
        settings: The store to copy.
        path: The backup file to create.
        replace: Whether to overwrite an existing file.
        progress: Receives the number of documents copied.
    """
    _check_path_is_not_store(path, settings)
    if path.exists() and not replace:
        raise ShoalError(f"{path} exists. Specify another file, or overwrite it with --replace.")
    with open_replica(settings) as source:
        try:
            with open_unlinked_store(path.parent, StoreSettings().namespace) as (target, file):
                target.name = str(path)
                copy = StoreCopy(source.store, target, progress, source.retained_count)
                if not _try_copy_without_pause(source, copy):
                    _copy_with_pause(settings, copy)
                write_checksum(target)
                target.close()
                move_contents(file, path)
        except StoreFull as error:
            raise ShoalError(f"Cannot write the backup {path}: its disk is full.") from error
        except OSError as error:
            raise ShoalError(f"Cannot write the backup {path}: {error.strerror}.") from error
    return source


def restore_backup(path: Path, settings: StoreSettings, replace: bool, progress: Progress) -> Replica:
    """Verify a backup, then replace the store with a migrated copy in one atomic step.

    Args:
        path: The backup file.
        settings: The store to replace.
        replace: Whether to overwrite a store that has a model. If false, such a store raises ShoalError.
        progress: Receives the number of documents verified and copied.

    Returns:
        A replica of the restored contents.
    """
    _check_path_is_not_store(path, settings)
    with open_verified_backup(path, progress) as source, open_store(settings) as target:
        if has_head(target) and not replace:
            raise ShoalError(
                f"The store {target.name} already has a model. "
                "Specify an empty store or namespace, or overwrite it with --replace."
            )
        try:
            with target.replace_contents() as staging:
                copy = StoreCopy(source.store, staging, progress, source.retained_count)
                if not _try_copy_without_pause(source, copy):
                    raise ShoalError(
                        f"{path} changed while it was read. Restore a file made by `shoal backup`."
                    )
                migrate_store(writer := Writer(staging))
        except StoreFull as error:
            raise ShoalError(
                f"There is no space to hold {path} beside the current contents of {target.name}, which are "
                "unchanged. Free disk space or raise Redis's maxmemory, or restore into another store."
            ) from error
        try:
            target.purge_deleted()
        except StoreUnavailable as error:  # the restore itself is complete
            log.warning("%s", error)
    return writer.replica


def _check_path_is_not_store(path: Path, settings: StoreSettings) -> None:
    with contextlib.suppress(OSError):  # the backup or the store is not an existing file
        if path.samefile(Path(settings.store or DEFAULT_STORE).expanduser()):
            raise ShoalError(f"{path} is the store itself. Specify another file.")


def _try_copy_without_pause(source: Replica, copy: StoreCopy) -> bool:
    """Copy without pausing writers. Return False, with `copy` unfinished, if `source` was written to."""
    head, last_log_key = source.live_head, source.last_log_key
    copy.copy_changes()
    source.try_sync_model()
    if is_unchanged := source.head is head and source.last_log_key == last_log_key:
        copy.finish_copy(head)
    return is_unchanged


def _copy_with_pause(settings: StoreSettings, copy: StoreCopy) -> None:
    """Finish `copy` while the writers are paused, so that it is a point-in-time image of the store."""
    with open_store(settings) as store:
        writer = Writer(store)
        for _ in range(MAX_COPY_ATTEMPTS):
            writer.replica.sync_model()
            copy.copy_changes()  # before the pause, to minimise the work during it
            with writer.pause_writers():
                copy.copy_changes()
                writer.replica.sync_model()
                head = writer.replica.head if writer.owns_pause else None
            if head:
                copy.finish_copy(head)
                return
    raise ShoalError(
        f"The store {store.name} changes faster than it can be copied ({MAX_COPY_ATTEMPTS} attempts). "
        "Stop some workers, and run the backup again."
    )
