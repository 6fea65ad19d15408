"""Turns a failed write into a one-line error and exit status 1, for every command."""

import contextlib
import errno
import io
import sys
from collections.abc import Buffer, Iterator
from typing import Any, override

import click

_NO_SPACE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class OutputError(click.ClickException):
    """A write to standard output failed.

    It is not an OSError, so that no handler attributes it to another file.
    """


class _RawStream(io.RawIOBase):
    """Delegates to the raw stream under `stream`, and never closes it."""

    def __init__(self, stream: Any) -> None:
        self._raw = getattr(stream.buffer, "raw", stream.buffer)  # PYTHONUNBUFFERED leaves no buffer layer

    @override
    def writable(self) -> bool:
        return True

    @override
    def fileno(self) -> int:
        return self._raw.fileno()

    @override
    def isatty(self) -> bool:
        return self._raw.isatty()


class _RawStandardOutput(_RawStream):
    """Raises at the first failed write and discards later data, so the flush at interpreter exit succeeds."""

    _has_failed = False

    @override
    def write(self, data: Buffer) -> int | None:
        if self._has_failed:
            return memoryview(data).nbytes
        try:
            return self._raw.write(data)
        except OSError as error:
            self._has_failed = True
            if isinstance(error, BrokenPipeError):
                raise  # click exits without a message
            raise OutputError(f"Cannot write to standard output: {error.strerror}.") from error


class _RawStandardError(_RawStream):
    """Discards data that cannot be written: a lost diagnostic must not end the command."""

    @override
    def write(self, data: Buffer) -> int | None:
        try:
            return self._raw.write(data)
        except OSError:
            return memoryview(data).nbytes


def wrap_standard_streams() -> None:
    """Install the error handling in `sys.stdout` and `sys.stderr`, unless a caller has redirected them."""
    if sys.stdout and sys.stdout is sys.__stdout__:
        sys.stdout = _wrap_stream(sys.stdout, _RawStandardOutput)
    if sys.stderr and sys.stderr is sys.__stderr__:
        sys.stderr = _wrap_stream(sys.stderr, _RawStandardError)


def _wrap_stream(stream: Any, raw_type: type[_RawStream]) -> io.TextIOWrapper:
    stream.flush()
    # Buffered under PYTHONUNBUFFERED too: a raw write to a nearly full disk is partial, with no error.
    buffer: Any = io.BufferedWriter(raw_type(stream))
    line_buffering = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=line_buffering)


@contextlib.contextmanager
def report_write_errors() -> Iterator[None]:
    """Raise ClickException for a full disk in the block, and flush standard output at its end."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_SPACE_ERRNOS:
            raise click.ClickException(
                f"Cannot write {error.filename or 'a file'}: {error.strerror}."
            ) from error
        # `tempfile` reports with this message that its test write failed in every candidate directory.
        if (error.strerror or "").startswith("No usable temporary directory"):
            raise click.ClickException(
                f"Cannot write a temporary file: {error.strerror}. Set TMPDIR to a directory with free space."
            ) from error
        raise
    finally:
        if sys.stdout:
            sys.stdout.flush()
