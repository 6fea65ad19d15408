"""Generates ids for documents that have none. The ids are stored, so formats and hashes must not change."""

import struct
import zlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest, xxh3_64_intdigest

from shoal.documents.field_mapping import MAX_ID_LENGTH, sanitize_text
from shoal.documents.records import Document

# Rows of a pipe that are counted together. Each takes 8 bytes of memory.
PIPE_WINDOW_ROWS = 10_000_000
MAX_NAME_LENGTH = MAX_ID_LENGTH - 40  # reserves characters for the hash and the occurrence number
# The minimum size ratio of adjacent sorted runs. A higher one trades more merging for fewer searches.
RUN_SIZE_RATIO = 4

# Starts with a NUL, which no text contains, so that no text can imitate another text with a timestamp.
_pack_timestamp = struct.Struct("<xd").pack


def generate_offset_id(topic: str, partition: int, offset: int, topic_id: str, text: str) -> str:
    """Return the id of the Kafka record at `topic`, `partition` and `offset`.

    The checksum of `topic_id` and `text` distinguishes a recreated topic's record at the same offset.
    """
    checksum = zlib.crc32(text.encode(), zlib.crc32(topic_id.encode(errors="surrogatepass")))
    return f"{topic}:{partition}:{offset}:{checksum:08x}"


class ContentIdGenerator:
    """Generates `name:hash:occurrence` for the rows of one input, independently of their row numbers.

    Occurrences are counted by hash, so two rows of one input differ in id even if their hashes collide.
    """

    def __init__(self, name: str, identity: str, window_rows: int | None = None) -> None:
        """`name` starts each id. `identity`, such as a full path, distinguishes inputs of the same name.

        With `window_rows`, memory is bounded: the counts are discarded after each window of that many rows,
        and occurrence numbers continue above any that an earlier window can have used.
        """
        self._name = sanitize_text(name)[-MAX_NAME_LENGTH:]
        self._seed = xxh3_64_intdigest(identity.encode(errors="surrogatepass"))
        self._window_rows = window_rows
        self._window_start = 0
        self._counter = OccurrenceCounter()

    def assign_ids(self, documents: Sequence[Document]) -> None:
        """Set the id of each of `documents` whose id is empty. Pass the input's documents in order."""
        pending = [document for document in documents if not document.id]
        while pending:
            if self._counter.row_count == self._window_rows:
                self._window_start += self._counter.row_count
                self._counter = OccurrenceCounter()
            capacity = self._window_rows - self._counter.row_count if self._window_rows else len(pending)
            self._assign_in_window(pending[:capacity])
            pending = pending[capacity:]

    def _assign_in_window(self, documents: list[Document]) -> None:
        name, seed = self._name, self._seed
        digests = b"".join(
            [
                xxh3_64_digest(
                    (document.text or "").encode()
                    + (_pack_timestamp(document.timestamp.timestamp()) if document.timestamp else b""),
                    seed,
                )
                for document in documents
            ]
        )
        occurrences = self._counter.count_occurrences(np.frombuffer(digests, np.uint64)) + self._window_start
        hex_digests = digests.hex(" ", 8).split()
        for document, digest, occurrence in zip(documents, hex_digests, occurrences.tolist(), strict=True):
            document.id = f"{name}:{digest}:{occurrence}"


class OccurrenceCounter:
    """An exact multiset of 64-bit hashes in 8 bytes each: sorted runs of geometrically decreasing size."""

    def __init__(self) -> None:
        """Create an empty counter."""
        self.row_count = 0
        self._runs: list[NDArray[np.uint64]] = []

    def count_occurrences(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        """Add `hashes`, and return the occurrence number of each one, starting from 1."""
        order = hashes.argsort(kind="stable")
        new_run = hashes[order]
        counts = np.arange(1, len(new_run) + 1) - new_run.searchsorted(new_run)
        for run in self._runs:
            starts = run.searchsorted(new_run)
            matches = np.flatnonzero(run.take(starts, mode="clip") == new_run)
            counts[matches] += run.searchsorted(new_run[matches], "right") - starts[matches]
        self._add_run(new_run)
        occurrences = np.empty_like(counts)
        occurrences[order] = counts
        return occurrences

    def _add_run(self, new_run: NDArray[np.uint64]) -> None:
        self.row_count += len(new_run)
        while self._runs and len(self._runs[-1]) <= RUN_SIZE_RATIO * len(new_run):
            run = self._runs.pop()
            length = len(run)
            run.resize(length + len(new_run), refcheck=False)  # in place: a copy would double peak memory
            run[length:] = new_run
            new_run = run
        new_run.sort()
        self._runs.append(new_run)
