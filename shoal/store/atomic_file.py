"""Atomic creation of a file that only its owner can read."""

import glob
import os
import secrets
from pathlib import Path
from typing import IO

CHUNK_BYTES = 2**24


def move_contents(source: IO[bytes], path: Path) -> None:
    """Move the bytes of `source` into a new file of mode 0600 that atomically replaces `path`.

    `source` is truncated as it is copied, so the disk needs space for one copy only. On Linux the new file
    has no name until it is complete. Elsewhere it is written as `NAME.*.partial`; the next call deletes any
    such file that a killed process left.
    """
    for name in (path.name, f".{path.name}"):  # release 0.1 gave partial files a leading dot
        for stale_path in path.parent.glob(f"{glob.escape(name)}.{'[0-9a-f]' * 8}.partial*"):
            stale_path.unlink(missing_ok=True)
    partial_path = path.with_name(f"{path.name}.{secrets.token_hex(4)}.partial")
    try:
        descriptor, is_named = os.open(path.parent, os.O_TMPFILE | os.O_WRONLY, 0o600), False
    except AttributeError, OSError:  # the operating system or the file system lacks O_TMPFILE
        descriptor, is_named = os.open(partial_path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), True
    try:
        with os.fdopen(descriptor, "wb") as target:
            for offset in reversed(range(0, source.seek(0, os.SEEK_END), CHUNK_BYTES)):
                source.seek(offset)
                chunk = source.read()
                source.truncate(offset)
                target.seek(offset)
                target.write(chunk)
            target.flush()
            os.fsync(descriptor)
            if not is_named:
                os.link(f"/proc/self/fd/{descriptor}", partial_path, follow_symlinks=True)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
