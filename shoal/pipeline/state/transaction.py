"""Collects changes to the model and the retained documents into one conditional write."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec

from shoal.clusters.model.change import Change
from shoal.documents.records import Assignment, Document
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import find_documents
from shoal.store import tables
from shoal.store.accessors import Tagged
from shoal.store.base import WriteBatch
from shoal.store.head import Head, LogTotals, put_head
from shoal.store.log import append_entry
from shoal.store.page_buffer import PageBuffer
from shoal.store.pages import DocumentColumns, Page, StoredDocument
from shoal.store.records import ClusterSplit, LogEntry, OutboxEntry, Retirement, SplitReassignment
from shoal.store.schema import get_time_microseconds

# A page expires as a unit, so it accepts documents for at most this fraction of the retention age. A larger
# value fills pages better, but evicts their newest documents earlier.
MAX_OPEN_PAGE_AGE_FRACTION = 0.05


@dataclass
class OpenPageCursor:
    """The page that this process last appended to. Small batches reuse it instead of creating pages."""

    page: int | None = None
    # The page's version after this process's last write. If another writer changes it, the page is not
    # reused.
    version: int | None = None
    is_initialised: bool = False  # whether the store's newest page has been looked up


class Transaction:
    """An optimistic transaction on the store of `replica`. It appends documents at `open_page_cursor`.

    Use it in this order:

    1. Read documents, through `pages` or `find_documents`.
    2. Call `sync_model` (`find_documents` does so itself).
    3. Add the changes.
    4. Call `commit`. After a conflict, start again with a new transaction.

    If the sync came before the read, a document could refer to a cluster that another writer created in
    between, which the model would not know. Versions are allocated after both, so that they exceed every
    version that was read.
    """

    def __init__(self, replica: Replica, open_page_cursor: OpenPageCursor) -> None:
        self.replica = replica
        self.store = replica.store
        self.pages = PageBuffer(self.store)
        self.write = WriteBatch()
        self.outbox_entry = OutboxEntry()
        self.changes: list[Change] = []
        self.evicted_count = 0
        self.first_version = 0  # the first version allocated; 0 until then
        self._open_page_cursor = open_page_cursor
        self._version_floor = 0
        self._open_page: Page | None = None
        self._pending_erasure_ids: list[str] = []
        self.head: Head | None = None  # the head to write; None leaves the stored head and its etag unchanged

    def find_documents(self, ids: Sequence[str]) -> dict[str, StoredDocument]:
        """Return the retained documents among `ids`, by id, with their live clusters. Syncs the model."""
        return find_documents(self.replica, ids, self.pages)

    def sync_model(self) -> None:
        """Sync the replica. Call it after reading from the store and before adding changes."""
        self.replica.sync_model()

    def allocate_versions(self, count: int) -> range:
        """Return `count` consecutive versions above every version that was read or allocated.

        They are at least the current time in microseconds, so they also exceed the versions of writes that
        the store has lost.
        """
        start_version = max(
            get_time_microseconds(),
            1 + max(self._version_floor, self.replica.totals.version, self.pages.version),
        )
        self._version_floor = start_version + count - 1
        self.first_version = self.first_version or start_version
        return range(start_version, start_version + count)

    def allocate_version(self) -> int:
        """Return one new version, as `allocate_versions` does."""
        return self.allocate_versions(1)[0]

    def raise_version_floor(self, version: int) -> None:
        """Make every version that is allocated from now on greater than `version`."""
        self._version_floor = max(self._version_floor, version)

    def add_change(self, change: Change) -> None:
        """Add `change` to the log entry, and record its events, retirements and split reassignments."""
        self.changes.append(change)
        self.outbox_entry.events += change.events
        self.retire_clusters(change.successors)
        if change.splits:
            version = self.allocate_version()
            # The documents of this transaction are already assigned to the parts.
            splits = [
                ClusterSplit(parent, parts, self.first_version) for parent, parts in change.splits.items()
            ]
            tables.SPLIT_REASSIGNMENTS[version].create(self.write, Tagged(SplitReassignment(splits)))
        if change.space:  # a concurrent batch that was vectorised in the old space must not commit
            self.invalidate_concurrent_writes()

    def adjust_sizes(self, deltas: Mapping[str, int]) -> None:
        """Add each of `deltas` to the size of the live cluster that its id resolves to, if there is one."""
        live_deltas = Counter[str]()
        for cluster, delta in zip(self.replica.resolve_ids([*deltas]), deltas.values(), strict=True):
            if cluster:
                live_deltas[cluster] += delta
        self.add_change(
            Change(size_deltas={cluster: delta for cluster, delta in live_deltas.items() if delta})
        )

    def retire_clusters(self, successors: dict[str, str | None]) -> None:
        """Record the retirement of each key of `successors`. Its value is the successor id, or None."""
        version = self.allocate_version()
        for id, successor in successors.items():
            tables.SUCCESSORS[id].put(self.write, Retirement(successor, version))

    def add_documents(self, rows: DocumentColumns) -> None:
        """Store `rows`, whose ids must be absent from the store or removed by this transaction."""
        self._open_page = self._open_page or self._load_open_page()
        self.pages.add_documents(rows)

    def remove_document(self, id: str) -> None:
        """Remove the document `id`, which `find_documents` must have returned."""
        self.pages.remove_documents(self.pages.page_by_id[id], [id])

    def record_deletion(self, id: str, version: int) -> None:
        """Record that the document `id` was deleted at `version`, and schedule the erasure of its text."""
        tables.DELETIONS[id].put(self.write, version)
        self.schedule_erasure([id])

    def schedule_erasure(self, ids: Iterable[str]) -> None:
        """Schedule maintenance to erase the texts of the documents `ids` from the log and all snapshots."""
        self._pending_erasure_ids += ids

    def move_document(self, id: str, cluster: str | None, score: float | None) -> None:
        """Assign the document `id`, which `find_documents` must have returned, to `cluster` with `score`."""
        page = self.pages.page_by_id[id]
        self.move_row(page, page.row_by_id[id], cluster, score)

    def move_row(self, page: Page, row: int, cluster: str | None, score: float | None) -> None:
        """Reassign a document under a new version, and enqueue the reassignment. Sizes are not adjusted.

        Args:
            page: A page that was loaded through `pages`.
            row: The document's index in `page`.
            cluster: The new cluster id, or None for no cluster.
            score: The document's score in `cluster`, or None if unknown.
        """
        version = self.allocate_version()
        self.pages.move_row(page, row, cluster, score, version)
        self.enqueue_reassignment(page.rows.ids[row], cluster, score, page.rows.timestamps[row], version)

    def enqueue_reassignment(
        self, id: str, cluster: str | None, score: float | None, timestamp: datetime | None, version: int
    ) -> None:
        """Add a `reassigned` record to the outbox entry. `Outbox` sets its label and state on reading.

        Args:
            id: The document id.
            cluster: The document's cluster id, or None for no cluster.
            score: The document's score in `cluster`, or None if unknown.
            timestamp: The document's event time, if it has one.
            version: The version of the assignment. Consumers keep the highest for each document.
        """
        generation = self.replica.generation
        self.outbox_entry.assignments.append(
            Assignment(id, cluster, None, None, "reassigned", score, (), generation, timestamp, version)
        )

    def set_head(self, **fields: object) -> None:
        """Set the head's `fields` on commit. Like any head write, this invalidates concurrent writes."""
        self.head = msgspec.structs.replace(self.head or self.replica.live_head, **fields)

    def invalidate_concurrent_writes(self) -> None:
        """Rewrite the head with a new etag, so that writes prepared before this commit have a conflict."""
        self.head = self.head or self.replica.live_head

    def commit(self) -> bool:
        """Apply the transaction in one atomic write. Return False, with nothing changed, on a conflict.

        There is a conflict if the head or a page that was read has changed, another writer has stored an
        added id, a cluster that a change refers to has been retired, or another precondition of `write`
        fails.
        """
        write = self.replica.add_preconditions(self.write)
        version = self.allocate_version()
        referenced_clusters = set[str]().union(*(change.referenced_clusters for change in self.changes))
        tables.SUCCESSORS.require_absent(write, referenced_clusters)
        if self._pending_erasure_ids:
            tables.PENDING_ERASURES[version].create(write, self._pending_erasure_ids)
        if self.head:
            put_head(write, self.head)
        head = self.head or self.replica.live_head
        if head.outbox_enabled and (self.outbox_entry.events or self.outbox_entry.assignments):
            tables.create_outbox_entry(write, version, self.outbox_entry)
        totals = self.pages.add_to_write(write, version, self._open_page)
        totals += LogTotals(evicted=self.evicted_count)
        append_entry(write, LogEntry(head.generations[-1].number, self.changes, totals))
        if not self.store.write(write):
            return False
        self.replica.cache_log_entry(write)
        self._update_open_page_cursor(version)
        return True

    def _load_open_page(self) -> Page | None:
        """Return the page to append to, or None if added documents must start a new page."""
        cursor = self._open_page_cursor
        # Start at the newest page. Otherwise each short-lived process would leave a small page.
        if not cursor.is_initialised:
            cursor.is_initialised = True
            cursor.page = max(tables.PAGE_SUMMARIES.list_all_keys(self.store), default=None)
        if cursor.page is None:
            return None
        max_age_seconds = self.replica.live_head.limits.age
        if (
            max_age_seconds
            and get_time_microseconds() - cursor.page > MAX_OPEN_PAGE_AGE_FRACTION * max_age_seconds * 1e6
        ):
            return None
        for page in PageBuffer(self.store).load_pages([cursor.page]):
            if page.summary and page.has_capacity and cursor.version in (None, page.summary.version):
                self.raise_version_floor(page.summary.version)
                return page
        return None

    def _update_open_page_cursor(self, version: int) -> None:
        if page := self.pages.last_page:
            self._open_page_cursor.page = page.number if page.has_capacity else None
        if self._open_page_cursor.page and tables.PAGE_SUMMARIES.is_changed_by(
            self.write, self._open_page_cursor.page
        ):
            self._open_page_cursor.version = version


def build_deletion_assignment(document: Document, generation: int, version: int) -> Assignment:
    """Return the `deleted` record of `document`, for a deletion at `version` in `generation`."""
    return Assignment(
        document.id, None, None, None, "deleted", None, (), generation, document.timestamp, version
    )
