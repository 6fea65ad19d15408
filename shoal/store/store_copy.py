"""Copies one namespace into another store, without changing its format, while the source is in use."""

from collections.abc import Iterable, Sequence
from itertools import batched, chain

import msgspec

from shoal.progress import Progress
from shoal.store.base import LOG, Store, WriteBatch
from shoal.store.cleanup import delete_keys_in_batches
from shoal.store.head import Head, put_head
from shoal.store.page_buffer import deduplicate_index_inserts
from shoal.store.pages import PageSummary, compute_fingerprints, get_page_keys, read_pages
from shoal.store.schema import (
    CHECKSUM,
    CORRECTIONS,
    EVENTS,
    HEAD,
    LEASES,
    PAGES,
    SNAPSHOTS,
    STAGED,
    SUCCESSORS,
    SUMMARIES,
    TEXTS,
    parse_key_number,
)

# A value under these prefixes does not change while its key exists, except that it may be emptied.
IMMUTABLE_PREFIXES = (CORRECTIONS, EVENTS, LOG, SNAPSHOTS, STAGED, SUCCESSORS)
PAGE_PREFIXES = (SUMMARIES, PAGES, TEXTS)
EXCLUDED_PREFIXES = (CHECKSUM, HEAD, LEASES)
LARGE_VALUE_PREFIXES = (LOG, SNAPSHOTS, STAGED)
PAGE_BATCH_SIZE = 32
SMALL_VALUE_BATCH_SIZE = 500


class StoreCopy:
    """An incremental copy. Each pass updates the target, and skips unchanged pages and immutable values."""

    def __init__(self, source: Store, target: Store, progress: Progress, document_count: int) -> None:
        """Copy from `source` to `target`, and report `progress` out of `document_count` documents."""
        self._source = source
        self._target = target
        self._progress = progress
        progress.start_stage("Copying documents", document_count)
        self._copied_keys: set[str] = set()
        self._page_versions: dict[str, int] = {}  # of the copied pages, by summary key

    def copy_changes(self) -> None:
        """Run one pass: copy new and changed values, and delete the keys that the source no longer has."""
        keys = [key for key in self._source.list_all_keys("") if not key.startswith(EXCLUDED_PREFIXES)]
        delete_keys_in_batches(self._target, list(self._copied_keys.difference(keys)), WriteBatch())
        pending_keys = [
            key for key in keys if not (key in self._copied_keys and key.startswith(IMMUTABLE_PREFIXES))
        ]
        self._copied_keys = set(keys)
        for key in pending_keys:
            if key.startswith(LARGE_VALUE_PREFIXES):
                self._copy_keys([key])
        small_value_keys = [
            key for key in pending_keys if not key.startswith(LARGE_VALUE_PREFIXES + PAGE_PREFIXES)
        ]
        for batch in batched(small_value_keys, SMALL_VALUE_BATCH_SIZE, strict=False):
            self._copy_keys(batch)
        changed_pages = [
            parse_key_number(key)
            for key, value in self._source.iter_items(SUMMARIES)
            if self._page_versions.get(key) != PageSummary.from_bytes(value).version
        ]
        for page_numbers in batched(changed_pages, PAGE_BATCH_SIZE, strict=False):
            self._copy_pages(page_numbers)

    def finish_copy(self, head: Head) -> None:
        """Build the target's document index, then write `head` to it with `paused` cleared."""
        for keys in self._target.iter_key_batches(SUMMARIES, PAGE_BATCH_SIZE):
            self._target.write(_build_index_write(self._target, keys))
        write = WriteBatch()
        put_head(write, msgspec.structs.replace(head, paused=False))
        self._target.write(write)

    def _copy_keys(self, keys: Sequence[str]) -> dict[str, bytes | None]:
        values = dict(zip(keys, self._source.get_values(keys), strict=True))
        self._target.write(WriteBatch(put=values))
        self._copied_keys.update(keys)
        return values

    def _copy_pages(self, page_numbers: Iterable[int]) -> None:
        keys = [key for number in page_numbers for key in get_page_keys(number)]
        for key, value in self._copy_keys(keys).items():
            if value and key.startswith(SUMMARIES):
                summary = PageSummary.from_bytes(value)
                self._page_versions[key] = summary.version
                self._progress.advance(summary.documents)


def _build_index_write(store: Store, summary_keys: list[str]) -> WriteBatch:
    """Return a write that indexes the documents of the pages with `summary_keys`, replacing any entries."""
    pages = read_pages(store, list(map(parse_key_number, summary_keys)), with_texts=False)
    index_inserts = {page.number: compute_fingerprints(page.rows.ids) for page in pages}
    deduplicate_index_inserts(index_inserts)
    return WriteBatch(
        index_inserts=index_inserts, index_deletes=list(chain.from_iterable(index_inserts.values()))
    )
