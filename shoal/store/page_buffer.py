"""Buffers the pages that one write reads and changes."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate

from shoal.store.base import Store, WriteBatch
from shoal.store.head import LogTotals
from shoal.store.pages import (
    MAX_PAGE_CHARACTERS,
    MAX_PAGE_DOCUMENTS,
    DocumentColumns,
    Page,
    StoredDocument,
    compute_fingerprints,
    read_pages,
)


class PageBuffer:
    """The pages that were read from `store`, and the pending changes to them.

    The resulting write conflicts unless every page read is unchanged and every added id is still new.
    """

    def __init__(self, store: Store) -> None:
        self.pages: dict[int, Page] = {}
        self.page_by_id: dict[str, Page] = {}  # for the documents that `find_documents` returned
        self.last_page: Page | None = None  # the page of the last added document
        self.version = 0  # the highest among the pages read
        self._store = store
        self._changed_pages: set[int] = set()  # numbers of the pages with moved rows
        self._removed_ids: dict[int, set[str]] = {}  # by page number
        self._added_rows = DocumentColumns()
        self._index_deletes: list[int] = []
        # The ids of the last lookup and their fingerprints, to avoid hashing them again when they are added.
        self._fingerprint_cache: tuple[Sequence[str], list[int]] = ([], [])

    def load_pages(self, page_numbers: Iterable[int], with_texts: bool = True) -> list[Page]:
        """Read the `page_numbers` that are not buffered yet, and return the pages that exist among them.

        If `with_texts` is False, the only valid changes to a page are to move rows or to remove all of them.
        """
        pages = read_pages(self._store, sorted(set(page_numbers) - self.pages.keys()), with_texts)
        self.pages.update((page.number, page) for page in pages)
        self.version = max([self.version, *(page.summary.version for page in pages if page.summary)])
        return pages

    def find_documents(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        """Return the stored documents with `ids`, by id. Their clusters are not resolved to successors."""
        fingerprints = compute_fingerprints(ids)
        self._fingerprint_cache = (ids, fingerprints)
        if not (page_by_fingerprint := self._store.locate_pages(fingerprints)):
            return {}
        documents = {}
        remaining = dict(zip(ids, fingerprints, strict=True))
        while page_by_fingerprint:
            self.load_pages(page_by_fingerprint.values())
            remaining = {
                id: fingerprint for id, fingerprint in remaining.items() if fingerprint in page_by_fingerprint
            }
            for id, fingerprint in remaining.items():
                if (page := self.pages.get(page_by_fingerprint[fingerprint])) and id in page.row_by_id:
                    documents[id] = page.rows.get_document(page.row_by_id[id])
                    self.page_by_id[id] = page
            # Each remaining id was just moved by another writer, or shares its fingerprint with another id.
            remaining = {id: fingerprint for id, fingerprint in remaining.items() if id not in documents}
            unresolved = {fingerprint: page_by_fingerprint[fingerprint] for fingerprint in remaining.values()}
            page_by_fingerprint = self._store.locate_pages(list(unresolved))
            if page_by_fingerprint == unresolved:
                self._index_deletes += unresolved  # a collision: the new id takes over the index entry
                break
        return documents

    def move_row(self, page: Page, row: int, cluster: str | None, score: float | None, version: int) -> None:
        """Assign one document to a cluster.

        Args:
            page: The buffered page that holds the document.
            row: The document's row index in `page`.
            cluster: The new cluster id, or None for no cluster.
            score: The document's score in that cluster, or None.
            version: The document's new version.
        """
        page.rows.clusters[row] = cluster
        page.rows.scores[row] = score
        page.rows.versions[row] = version
        self._changed_pages.add(page.number)

    def remove_documents(self, page: Page, ids: Iterable[str]) -> None:
        """Buffer the removal of the documents with `ids` from `page`."""
        self._removed_ids.setdefault(page.number, set()).update(ids)

    def add_documents(self, rows: DocumentColumns) -> None:
        """Buffer the addition of the documents in `rows`."""
        self._added_rows = self._added_rows + rows if self._added_rows else rows

    def add_to_write(self, write: WriteBatch, version: int, open_page: Page | None) -> LogTotals:
        """Add the buffered changes to `write` at `version`. Return the change in document count and size.

        Added documents fill `open_page` first, unless that is None, and then new pages.
        """
        rewritten_pages = set(self._removed_ids)
        write.index_deletes += self._index_deletes
        for number, ids in self._removed_ids.items():
            rows = self.pages[number].rows
            kept_rows = (
                [row for row, id in enumerate(rows.ids) if id not in ids] if len(ids) < len(rows) else []
            )
            self.pages[number].rows = rows.take_rows(kept_rows)
            write.index_deletes += compute_fingerprints(ids)
        if self._added_rows:
            rewritten_pages |= self._paginate_added_rows(write, open_page)
        document_delta = size_delta = 0
        for number, page in self.pages.items():
            if number in rewritten_pages or number in self._changed_pages:
                size_delta += page.add_to_write(write, version, same_texts=number not in rewritten_pages)
                document_delta += len(page.rows)
                if page.summary:
                    document_delta -= page.summary.documents
                    size_delta -= page.summary.size
            else:
                page.add_precondition(write)
        return LogTotals(document_delta, size_delta, version)

    def _paginate_added_rows(self, write: WriteBatch, page: Page | None) -> set[int]:
        """Append the added rows to `page`, then to new pages, and index them. Return the page numbers."""
        added_rows = self._added_rows
        ids, fingerprints = self._fingerprint_cache
        if ids != added_rows.ids:
            fingerprints = compute_fingerprints(added_rows.ids)
        text_offsets = [0, *accumulate(map(len, added_rows.texts))]
        start = 0
        while start < len(added_rows):
            if page is None:
                page = Page(added_rows.positions[start])
            page = self.last_page = self.pages.setdefault(page.number, page)
            max_end = bisect_right(text_offsets, text_offsets[start] + MAX_PAGE_CHARACTERS, start) - 1
            end = max(start + 1, min(max_end, start + MAX_PAGE_DOCUMENTS - len(page.rows)))
            page.rows = page.rows + added_rows[start:end] if page.rows else added_rows[start:end]
            write.index_inserts[page.number] = fingerprints[start:end]
            page, start = None, end
        deduplicate_index_inserts(write.index_inserts)
        return set(write.index_inserts)


def deduplicate_index_inserts(index_inserts: dict[int, list[int]]) -> None:
    """Keep only the last occurrence of each fingerprint in `index_inserts`, which is modified in place."""
    if len(set[int]().union(*index_inserts.values())) == sum(map(len, index_inserts.values())):
        return
    page_by_fingerprint = {
        fingerprint: page for page, fingerprints in index_inserts.items() for fingerprint in fingerprints
    }
    for page, fingerprints in index_inserts.items():
        index_inserts[page] = [
            fingerprint for fingerprint in set(fingerprints) if page_by_fingerprint[fingerprint] == page
        ]
