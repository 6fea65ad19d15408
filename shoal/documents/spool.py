"""Temporary storage for text that must be scanned to its end before it can be interpreted."""

import io
import tempfile
from collections.abc import Iterator

import zstandard

from shoal.documents.streams import READ_SIZE
from shoal.errors import ShoalError


class TextSpool:
    """A compressed, unnamed temporary file, which is deleted even if the process is killed."""

    def __init__(self) -> None:
        """Create an empty spool, which stays in memory up to READ_SIZE compressed bytes."""
        self._file = tempfile.SpooledTemporaryFile(READ_SIZE, buffering=0)  # noqa: SIM115
        self._compressor = zstandard.ZstdCompressor(level=1).compressobj()

    def write_text(self, text: str) -> None:
        """Append `text`, which may contain surrogates. Raise ShoalError if the disk is full."""
        self._write_bytes(self._compressor.compress(text.encode(errors="surrogatepass")))

    def read_chunks(self) -> Iterator[str]:
        """Yield all the written text, once, in non-empty chunks."""
        self._write_bytes(self._compressor.flush())
        self._file.seek(0)
        reader = zstandard.ZstdDecompressor().stream_reader(self._file)
        with io.TextIOWrapper(reader, "utf-8", "surrogatepass", newline="") as stream:
            while chunk := stream.read(READ_SIZE):
                yield chunk

    def close(self) -> None:
        """Delete the file."""
        self._file.close()

    def _write_bytes(self, data: bytes) -> None:
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise ShoalError(
                f"Cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with free space."
            ) from error
