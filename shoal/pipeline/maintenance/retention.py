"""Enforces the retention limits by evicting the oldest documents."""

import logging
import math
import weakref

import msgspec

from shoal.clusters.model.model import Model
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.settings.store import RetentionSettings
from shoal.store import tables
from shoal.store.head import RetentionLimits
from shoal.store.leases import Lease
from shoal.store.pages import locate_documents
from shoal.store.schema import get_time_microseconds

log = logging.getLogger(__name__)

# The maximum pages per eviction. It bounds how long one write blocks the store.
PAGE_BATCH_SIZE = 48
# A store of over LARGE_STORE_DOCUMENTS is evicted to this fraction below its limit, so that one eviction
# frees capacity for several batches.
HEADROOM_FRACTION = 0.005
LARGE_STORE_DOCUMENTS = 100_000

_warned_replicas = weakref.WeakSet[Replica]()


def merge_limits(limits: RetentionLimits, settings: RetentionSettings) -> RetentionLimits:
    """Return `limits` with the values that `settings` specifies.

    Unspecified limits keep their stored values, so that no command shrinks a store by default.
    """
    overrides = {
        "documents": settings.retain_documents,
        "bytes": settings.retain_megabytes and int(settings.retain_megabytes * 2**20),
        "age": settings.retain_age and settings.retain_age.total_seconds(),
    }
    return msgspec.structs.replace(limits, **{name: value for name, value in overrides.items() if value})


def store_limits(writer: Writer, settings: RetentionSettings) -> None:
    """Store the limits that `settings` specifies in the head of `writer`, retrying after a conflict."""
    while settings != RetentionSettings() and writer.replica.try_sync_model():
        limits = merge_limits(writer.replica.live_head.limits, settings)
        if limits == writer.replica.live_head.limits:
            return
        if not writer.wait_for_pause_end():
            writer.update_head(limits=limits)


def compute_min_page_number(limits: RetentionLimits) -> int:
    """Return the lowest page number (Unix microseconds) within the age of `limits`, or 0 if unset."""
    return max(0, get_time_microseconds() - int(limits.age * 1e6)) if limits.age else 0


def evict_documents(writer: Writer, lease: Lease) -> StepResult:
    """Evict one batch of documents that exceed a limit, through `writer` and fenced by `lease`.

    Returns IDLE if no document exceeds a limit, otherwise MORE_WORK or CONFLICT.
    """
    replica, store, limits = writer.replica, writer.store, writer.replica.live_head.limits
    excess_documents = replica.totals.documents - limits.documents
    excess_bytes = replica.totals.bytes - limits.bytes
    if max(excess_documents, excess_bytes) <= 0 and not limits.age:
        return StepResult.IDLE
    if max(excess_documents, excess_bytes) > 0 and replica.totals.documents > LARGE_STORE_DOCUMENTS:
        excess_documents += int(HEADROOM_FRACTION * limits.documents)
        excess_bytes += int(HEADROOM_FRACTION * limits.bytes)
    page_numbers = tables.PAGE_SUMMARIES.list_keys(store, limit=PAGE_BATCH_SIZE)
    min_page_number = compute_min_page_number(limits)
    if not page_numbers or (max(excess_documents, excess_bytes) <= 0 and page_numbers[0] >= min_page_number):
        return StepResult.IDLE
    transaction = writer.begin_transaction()
    eviction_counts: dict[int, int | None] = {}  # documents to evict by page number; None means all
    for number, summary in tables.PAGE_SUMMARIES.read_many(store, page_numbers).items():
        eviction_count = max(excess_documents, math.ceil(excess_bytes / summary.size * summary.documents))
        if number < min_page_number or eviction_count >= summary.documents:
            eviction_counts[number] = None
        elif eviction_count > 0:
            eviction_counts[number] = eviction_count
        excess_documents -= summary.documents
        excess_bytes -= summary.size
    pages = transaction.pages.load_pages(
        (number for number, eviction_count in eviction_counts.items() if eviction_count is None),
        with_texts=False,
    )
    for page in pages + transaction.pages.load_pages(eviction_counts):
        ids = page.rows.ids[: eviction_counts[page.number]]
        transaction.pages.remove_documents(page, ids)
        transaction.evicted_count += len(ids)
        if limits.age and (sample_ids := [id for id in ids if id in replica.model.samples]):
            key = tables.EvictionKey(page.number, transaction.allocate_version())
            tables.EVICTED_SAMPLES[key].create(transaction.write, sample_ids)
    # Without the fence, two concurrent evictions would each remove the entire excess.
    lease.fence_write(transaction.write)
    transaction.write.allow_when_full = True
    if not writer.commit(transaction):
        return StepResult.CONFLICT
    log_eviction(transaction)
    return StepResult.MORE_WORK


def log_eviction(transaction: Transaction) -> None:
    """Log a warning if the committed `transaction` is the first of its replica to evict documents."""
    replica = transaction.replica
    if not transaction.evicted_count or replica in _warned_replicas:
        return
    _warned_replicas.add(replica)
    limits = replica.live_head.limits
    log.warning(
        "The store %s has reached a retention limit (--retain-documents %d, --retain-megabytes %g%s), so its "
        "oldest documents are evicted: %s so far. They still count in cluster sizes, but are no longer "
        "exported, searched or recognised as duplicates.",
        replica.store.name,
        limits.documents,
        limits.bytes / 2**20,
        f", --retain-age {limits.age / 86_400:g}d" if limits.age else "",
        f"{replica.totals.evicted:,}",
    )


def find_expired_samples(replica: Replica, model: Model) -> list[str]:
    """Return the samples of `model` that are not known to be within the age limit of `replica`.

    The result is a list of document ids. It is empty if there is no age limit.
    """
    store, limits = replica.store, replica.live_head.limits
    # Staged documents are recent but not indexed yet, so their samples would be mistaken for expired ones.
    if not limits.age or tables.STAGED_GENERATION.exists(store):
        return []
    min_page_number = compute_min_page_number(limits)
    ids = list(model.samples.rows)
    evictions = tables.EVICTED_SAMPLES.iter_items(store)
    unexpired_ids = {id for key, sample_ids in evictions if key.page >= min_page_number for id in sample_ids}
    return [
        id
        for id, page in zip(ids, locate_documents(store, ids), strict=True)
        if (page is None or page < min_page_number) and id not in unexpired_ids
    ]
