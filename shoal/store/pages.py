"""Retained documents, stored as columns in pages of a few hundred documents.

A page has three values, so that each task reads only what it needs: a summary, the rows, and their texts. Its
number is the arrival time of its first document. The store's index maps an id's fingerprint to its page.
"""

import functools
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import batched, compress

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from shoal.store.base import Store, WriteBatch
from shoal.store.schema import PAGES, SUMMARIES, TEXTS, decode_value, encode_value, format_numbered_key

# Larger pages are cheaper to write and to scan, but make it more expensive to change one document.
MAX_PAGE_DOCUMENTS = 256
MAX_PAGE_CHARACTERS = 2**16
# The size of one index entry in Redis. It is smaller in SQLite.
INDEX_BYTES_PER_DOCUMENT = 80
VERSION_DIGITS = 19
# Pages and ids in one request. Larger requests block other clients for longer.
READ_BATCH_SIZE = 64
LOCATE_BATCH_SIZE = 10_000


class StoredDocument(msgspec.Struct, gc=False):
    """A retained document: one row of a page."""

    id: str
    cluster: str | None
    score: float | None
    timestamp: datetime | None
    position: int  # when this text arrived, in Unix microseconds
    version: int  # when the text or its cluster was last set
    text: str


class DocumentColumns(msgspec.Struct, array_like=True):
    """One column for each field of StoredDocument, in the same order."""

    ids: list[str] = []
    clusters: list[str | None] = []  # as assigned; a cluster may since have been replaced by a successor
    scores: list[float | None] = []
    timestamps: list[datetime | None] = []
    positions: list[int] = []
    versions: list[int] = []
    texts: list[str] = []

    @classmethod
    def from_documents(cls, documents: Iterable[StoredDocument]) -> DocumentColumns:
        """Return `documents` transposed into columns."""
        return cls(*map(list, zip(*map(msgspec.structs.astuple, documents), strict=True)))

    @property
    def columns(self) -> tuple[list, ...]:
        """All columns, in field order."""
        return msgspec.structs.astuple(self)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> DocumentColumns:
        return DocumentColumns(*(column[rows] for column in self.columns))

    def __add__(self, other: DocumentColumns) -> DocumentColumns:
        return DocumentColumns(*map(list.__add__, self.columns, other.columns, strict=True))

    def take_rows(self, rows: Sequence[int]) -> DocumentColumns:
        """Return a copy with only the row indices `rows`, in that order."""
        return DocumentColumns(*([column[row] for row in rows] for column in self.columns))

    def get_document(self, row: int) -> StoredDocument:
        """Return the document at index `row`."""
        return StoredDocument(*(column[row] for column in self.columns))

    def to_documents(self) -> list[StoredDocument]:
        """Return one document per row."""
        return list(map(StoredDocument, *self.columns, strict=True))


class PageSummary(msgspec.Struct, array_like=True):
    """The metadata of a page, which can be scanned without reading its rows."""

    version: int  # of the last write to the page
    documents: int
    text_bytes: int
    size: int  # bytes of the rows, the texts and the index entries
    cluster_hashes: bytes  # uint32 [documents]: the `hash_cluster_id` of each document's cluster

    def to_bytes(self) -> bytes:
        """Return the stored value. It starts with the version in ASCII, which serves as the page's etag."""
        return format_version(self.version) + encode_value(self)

    @staticmethod
    def from_bytes(value: bytes) -> PageSummary:
        """Return the summary decoded from the stored `value`."""
        return decode_value(value[VERSION_DIGITS:], PageSummary)


@dataclass
class Page:
    """A page in memory."""

    number: int
    rows: DocumentColumns = field(default_factory=DocumentColumns)
    summary: PageSummary | None = None  # as stored; None for a new page

    @functools.cached_property
    def row_by_id(self) -> dict[str, int]:
        """The row index of each document id. It is cached, so it ignores later additions and removals."""
        return {id: row for row, id in enumerate(self.rows.ids)}

    @property
    def has_capacity(self) -> bool:
        """Whether the page is under half full, so that appending to it justifies a rewrite."""
        return (
            2 * len(self.rows) < MAX_PAGE_DOCUMENTS
            and 2 * sum(map(len, self.rows.texts)) < MAX_PAGE_CHARACTERS
        )

    def add_precondition(self, write: WriteBatch) -> None:
        """Add the precondition to `write` that the stored page is unchanged, or absent for a new page."""
        write.preconditions[format_numbered_key(SUMMARIES, self.number)] = (
            format_version(self.summary.version) if self.summary else None
        )

    def add_to_write(self, write: WriteBatch, version: int, same_texts: bool) -> int:
        """Make `write` store the page at `version`, or delete it if it is empty. Return its size in bytes.

        With `same_texts`, the texts of an existing page are not written again.
        """
        summary_key, rows_key, texts_key = get_page_keys(self.number)
        self.add_precondition(write)
        if not self.rows:
            write.delete_keys([summary_key, rows_key, texts_key])
            return 0
        if same_texts and self.summary:
            text_bytes = self.summary.text_bytes
        else:
            write.put[texts_key] = encoded_texts = encode_value(self.rows.texts)
            text_bytes = len(encoded_texts)
        write.put[rows_key] = encoded_rows = encode_value(self.rows.columns[:-1])
        size = len(encoded_rows) + text_bytes + INDEX_BYTES_PER_DOCUMENT * len(self.rows)
        summary = PageSummary(
            version, len(self.rows), text_bytes, size, hash_cluster_ids(self.rows.clusters).tobytes()
        )
        write.put[summary_key] = summary.to_bytes()
        return size


def format_version(version: int) -> bytes:
    """Return `version` as VERSION_DIGITS zero-padded ASCII digits."""
    return b"%0*d" % (VERSION_DIGITS, version)


def get_page_keys(page_number: int) -> list[str]:
    """Return the keys of the summary, the rows and the texts of `page_number`, in that order."""
    return [format_numbered_key(prefix, page_number) for prefix in (SUMMARIES, PAGES, TEXTS)]


def compute_fingerprints(ids: Iterable[str]) -> list[int]:
    """Return the index key of each of the document `ids`: the top 63 bits of its XXH3-64 hash."""
    return (np.fromiter(map(xxh3_64_intdigest, map(str.encode, ids)), np.uint64) >> 1).tolist()


@functools.lru_cache(maxsize=2**16)
def hash_cluster_id(cluster_id: str | None) -> int:
    """Return the CRC-32 of `cluster_id`, or 0 for None."""
    return zlib.crc32((cluster_id or "").encode())


def hash_cluster_ids(cluster_ids: Iterable[str | None]) -> np.ndarray:
    """Return the `hash_cluster_id` of each of `cluster_ids`, as a little-endian uint32 array."""
    return np.fromiter(map(hash_cluster_id, cluster_ids), "<u4")


def read_pages(store: Store, page_numbers: Sequence[int], with_texts: bool = True) -> list[Page]:
    """Return the pages with `page_numbers` that exist in `store`.

    If `with_texts` is False, the texts are not read and each is the empty string.
    """
    pages = []
    keys_per_page = 3 if with_texts else 2
    for batch in batched(page_numbers, READ_BATCH_SIZE, strict=False):
        values = store.get_values([key for number in batch for key in get_page_keys(number)[:keys_per_page]])
        for index, number in enumerate(batch):
            if page_values := list(filter(None, values[index * keys_per_page : (index + 1) * keys_per_page])):
                rows = decode_value(page_values[1], DocumentColumns)
                rows.texts = decode_value(page_values[2], list[str]) if with_texts else [""] * len(rows)
                pages.append(Page(number, rows, PageSummary.from_bytes(page_values[0])))
    return pages


def filter_pages_by_hash(summaries: Mapping[int, PageSummary], cluster_hashes: np.ndarray) -> list[int]:
    """Return the numbers of the pages that have a document whose cluster hash is in `cluster_hashes`.

    `summaries` is keyed by page number. Hash collisions can cause false positives.
    """
    columns = [summary.cluster_hashes for summary in summaries.values()]
    matching_rows = np.flatnonzero(np.isin(np.frombuffer(b"".join(columns), "<u4"), cluster_hashes))
    end_offsets = np.cumsum([len(column) // 4 for column in columns])
    page_numbers = list(summaries)
    return [page_numbers[index] for index in np.unique(np.searchsorted(end_offsets, matching_rows, "right"))]


def select_referenced_clusters(summaries: Iterable[PageSummary], cluster_ids: Sequence[str]) -> list[str]:
    """Return the `cluster_ids` that a document in one of the pages of `summaries` may be stored under."""
    cluster_hashes = np.frombuffer(b"".join(summary.cluster_hashes for summary in summaries), "<u4")
    return list(compress(cluster_ids, np.isin(hash_cluster_ids(cluster_ids), cluster_hashes)))


def locate_documents(store: Store, ids: Sequence[str]) -> list[int | None]:
    """Return the page number that the index of `store` has for each of `ids`, or None if it has none."""
    fingerprints = compute_fingerprints(ids)
    pages: dict[int, int] = {}
    for batch in batched(fingerprints, LOCATE_BATCH_SIZE, strict=False):
        pages.update(store.locate_pages(batch))
    return list(map(pages.get, fingerprints))
