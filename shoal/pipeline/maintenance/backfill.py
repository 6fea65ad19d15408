"""The backfill, which copies the store's current state into the events outbox in bounded steps.

The outbox is disabled until a worker first connects to drain it, and its entries are deleted if it overflows.
In both cases the backfill completes the output topics by scanning the store in this order: live clusters,
deletions, successors, documents.
"""

from shoal.clusters.model.cluster import EventKind, build_event, build_retirement_event
from shoal.documents.records import Document, State
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction, build_deletion_assignment
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.accessors import Tagged
from shoal.store.base import WriteBatch
from shoal.store.records import BackfillCursor

# Above this size, the outbox is replaced by a backfill. It trades store memory for republished records.
MAX_OUTBOX_BYTES = 2**26
# Each entry counts as at least this size, so MAX_OUTBOX_BYTES also bounds the number of entries.
MIN_ENTRY_BYTES = 2**12
# How many deletions or successors, and how many pages, go into one outbox entry.
ID_BATCH_SIZE = 2000
PAGE_BATCH_SIZE = 8
# The event that the backfill publishes for a live cluster in each state.
EVENT_KIND_BY_STATE: dict[State, EventKind] = {
    "provisional": "spawned",
    "active": "promoted",
    "archived": "archived",
}


def enable_outbox(transaction: Transaction) -> None:
    """Make `transaction` enable the outbox and start a backfill, unless the outbox is enabled.

    The backfill excludes the documents that `transaction` stores, which its caller publishes.
    """
    if not transaction.replica.live_head.outbox_enabled:
        transaction.set_head(outbox_enabled=True)
        before_version = transaction.first_version or transaction.allocate_version()
        start_backfill(transaction.write, before_version, renew_versions=False)


def start_backfill(write: WriteBatch, before_version: int, renew_versions: bool) -> None:
    """Make `write` start a backfill of the versions below `before_version`, replacing any other.

    With `renew_versions`, documents get new versions, which supersede records that were published from writes
    that the store then lost.
    """
    tables.BACKFILL.put(write, Tagged(BackfillCursor(before_version, renew_versions)))


def run_backfill_step(writer: Writer) -> StepResult:
    """Add the backfill's next entry to the outbox through `writer`. Return IDLE if none is running."""
    if not (stored := tables.BACKFILL.read(writer.store)):
        return StepResult.IDLE
    backfill = stored.value
    transaction = writer.begin_transaction()
    tables.BACKFILL.require_etag(transaction.write, stored.etag)
    next_cursor = (
        _enqueue_next_batch(transaction, backfill) if backfill.start else _enqueue_clusters(transaction)
    )
    if next_cursor:
        tables.BACKFILL.put(
            transaction.write,
            Tagged(BackfillCursor(backfill.before_version, backfill.renew_versions, next_cursor)),
        )
    else:
        tables.BACKFILL.delete(transaction.write)
    if not writer.commit(transaction):
        return StepResult.CONFLICT
    return StepResult.MORE_WORK if next_cursor else StepResult.DONE


def enforce_outbox_limit(writer: Writer) -> None:
    """If the outbox exceeds MAX_OUTBOX_BYTES, try once to replace it with a backfill through `writer`."""
    keys = tables.EVENTS_OUTBOX.list_all_keys(writer.store)
    if sum(max(MIN_ENTRY_BYTES, key.size) for key in keys) > MAX_OUTBOX_BYTES:
        transaction = writer.begin_transaction()
        transaction.sync_model()
        tables.EVENTS_OUTBOX.delete_many(transaction.write, keys)
        transaction.write.allow_when_full = True
        running_backfill = tables.BACKFILL.read(writer.store)
        renew_versions = bool(running_backfill and running_backfill.value.renew_versions)
        start_backfill(transaction.write, transaction.allocate_version(), renew_versions)
        writer.commit(transaction)


def _enqueue_clusters(transaction: Transaction) -> str:
    """Enqueue an event for each live cluster, and return the cursor at which the table scan starts."""
    transaction.sync_model()
    clusters = transaction.replica.model.clusters.values()
    transaction.outbox_entry.events += [
        build_event(EVENT_KIND_BY_STATE[cluster.state], cluster) for cluster in clusters
    ]
    return tables.DELETIONS.get_cursor()


def _enqueue_next_batch(transaction: Transaction, backfill: BackfillCursor) -> str | None:
    """Enqueue the next batch of keys. Return the cursor to continue from, or None at the end."""
    store = transaction.store
    # The tables share one cursor, so they must be read in the order of their key prefixes.
    if document_ids := tables.DELETIONS.list_keys(store, ID_BATCH_SIZE, backfill.start):
        _enqueue_deletions(transaction, document_ids, backfill)
        return tables.DELETIONS.get_cursor_after(document_ids[-1])
    if cluster_ids := tables.SUCCESSORS.list_keys(store, ID_BATCH_SIZE, backfill.start):
        _enqueue_successors(transaction, cluster_ids)
        return tables.SUCCESSORS.get_cursor_after(cluster_ids[-1])
    page_numbers = tables.PAGE_SUMMARIES.list_keys(store, PAGE_BATCH_SIZE, backfill.start)
    if page_numbers and page_numbers[0] < backfill.before_version:
        _enqueue_pages(transaction, page_numbers, backfill)
        return tables.PAGE_SUMMARIES.get_cursor_after(page_numbers[-1])
    transaction.sync_model()
    return None


def _enqueue_pages(transaction: Transaction, page_numbers: list[int], backfill: BackfillCursor) -> None:
    pages = transaction.pages.load_pages(page_numbers, with_texts=False)
    transaction.sync_model()
    for page in pages:
        for row, document in enumerate(page.rows.to_documents()):
            if document.version >= backfill.before_version:
                continue
            if backfill.renew_versions:
                transaction.move_row(page, row, document.cluster, document.score)
            else:
                transaction.enqueue_reassignment(
                    document.id, document.cluster, document.score, document.timestamp, document.version
                )


def _enqueue_successors(transaction: Transaction, cluster_ids: list[str]) -> None:
    for id, retirement in tables.SUCCESSORS.read_many(transaction.store, cluster_ids).items():
        transaction.outbox_entry.events.append(build_retirement_event(id, "", retirement.successor))
    transaction.sync_model()


def _enqueue_deletions(transaction: Transaction, document_ids: list[str], backfill: BackfillCursor) -> None:
    transaction.sync_model()
    for id, version in tables.DELETIONS.read_many(transaction.store, document_ids).items():
        if version < backfill.before_version:
            document = Document(id, None)
            transaction.outbox_entry.assignments.append(
                build_deletion_assignment(document, transaction.replica.generation, version)
            )
