"""The documents of a bootstrap that the store will retain, spooled to disk until their clusters are known."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Self

import msgspec

from shoal.bootstrap.grouping import BATCH_SIZE
from shoal.documents.errors import quote_value
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.store.head import RetentionLimits

DECODER = msgspec.msgpack.Decoder(list[Document])


class Corpus:
    """Holds each id once, with its last text.

    The file is private and unlinked, so it is removed even if the process is killed. `limits` decides which
    batches are retained. Unless `allow_updates` is true, a second text for an id is an error.
    """

    def __init__(self, limits: RetentionLimits, allow_updates: bool) -> None:
        self._limits = limits
        self._allow_updates = allow_updates
        self._text_hashes: dict[str, int] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._batch_byte_counts: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        with contextlib.suppress(OSError):  # `close` repeats a failed flush, which `_write_batch` raised
            self._file.close()

    def __len__(self) -> int:
        return len(self._text_hashes)

    def spool_documents(self, documents: Iterable[Document]) -> Iterator[Document]:
        """Write `documents` to the temporary file, and yield them unchanged."""
        for batch in batched(documents, BATCH_SIZE, strict=False):
            self._write_batch(batch)
            yield from batch

    def _write_batch(self, batch: Sequence[Document]) -> None:
        for document in batch:
            text_hash = hash(document.text)
            if document.text is None:
                self._text_hashes.pop(document.id, None)
            elif self._allow_updates:
                self._text_hashes[document.id] = text_hash
            elif self._text_hashes.setdefault(document.id, text_hash) != text_hash:
                raise ShoalError(
                    f"Two different texts have the id {quote_value(document.id)}: "
                    "give each document its own id, or name another field with --id-field."
                )
        try:
            self._batch_byte_counts.append(self._file.write(msgspec.msgpack.encode(batch)))
            self._file.flush()
        except OSError as error:
            raise ShoalError(
                f"Cannot keep the corpus in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with free space for all of its text."
            ) from error

    def iter_batches(self) -> Iterator[tuple[list[Document], bool]]:
        """Yield each batch and whether to retain it: not if the later batches would evict it immediately."""
        later_documents = len(self)
        later_characters = sum(map(_count_characters, self._read_batches()))
        for batch in self._read_batches():
            later_documents -= len(batch)
            later_characters -= _count_characters(batch)
            yield batch, later_documents < self._limits.documents and later_characters < self._limits.bytes

    def _read_batches(self) -> Iterator[list[Document]]:
        unread_hashes = dict(self._text_hashes)
        self._file.seek(0)
        for byte_count in self._batch_byte_counts:
            batch = []
            for document in DECODER.decode(self._file.read(byte_count)):
                if unread_hashes.get(document.id) == hash(document.text):
                    del unread_hashes[document.id]
                    batch.append(document)
            yield batch


def _count_characters(batch: list[Document]) -> int:
    return sum(len(document.text or "") for document in batch)
