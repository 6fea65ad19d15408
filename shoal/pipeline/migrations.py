"""Converts a store of an older format to the current one. Every writer calls this before its first write.

1. One write raises FORMAT_KEY, records the old format under MIGRATION and changes the head's etag. From then
   on an older release's writes have a conflict, and it stops at its next read with a message to upgrade.
2. Each step converts the data by one format. Its last write is conditional, and also advances MIGRATION or,
   at the current format, deletes it. Any earlier write of a step must be safe to repeat.

So a process may be killed at any point: the next writer resumes, and several may migrate concurrently.
"""

import logging
import math
from collections import Counter
from collections.abc import Callable

import msgspec

from shoal.clusters.assignment.time_decay import get_event_times
from shoal.clusters.model.change import Change
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import scan_documents
from shoal.pipeline.state.staged_documents import apply_staged_documents
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.base import WriteBatch
from shoal.store.head import RetentionLimits, put_head
from shoal.store.schema import FORMAT

log = logging.getLogger(__name__)

# A format-1 store that holds this fraction of a retention limit is assumed to have evicted documents.
NEAR_LIMIT_FRACTION = 0.9


def migrate_store(writer: Writer) -> None:
    """Migrate the store of `writer` to FORMAT, or finish a migration that another process began."""
    replica = writer.replica
    with replica.lock:
        while replica.try_sync_model() and (source_format := replica.data_format) < FORMAT:
            if (stored_format := tables.STORE_FORMAT.read(writer.store)) != FORMAT:
                _fence_older_releases(replica, stored_format)
                continue
            transaction = STEPS[source_format](writer)
            tables.MIGRATION_SOURCE_FORMAT.require(transaction.write, source_format)
            if source_format + 1 < FORMAT:
                tables.MIGRATION_SOURCE_FORMAT.put(transaction.write, source_format + 1)
            else:
                tables.MIGRATION_SOURCE_FORMAT.delete(transaction.write)
            transaction.write.allow_when_full = True
            if writer.commit(transaction):
                log.info(
                    "Migrated the store %s from format %d to %d.",
                    writer.store.name,
                    source_format,
                    source_format + 1,
                )


def _fence_older_releases(replica: Replica, stored_format: int | None) -> None:
    """Try once to commit the first write of a migration. The caller detects a conflict by rereading."""
    write = replica.add_preconditions(WriteBatch(allow_when_full=True))
    tables.STORE_FORMAT.require(write, stored_format)
    tables.STORE_FORMAT.put(write, FORMAT)
    tables.MIGRATION_SOURCE_FORMAT.put(write, replica.data_format)
    put_head(write, replica.live_head)
    replica.store.write(write)


def _recount_clusters(writer: Writer) -> Transaction:
    """Format 1 to 2: repair estimated sizes and overwritten `last_time`s, and start the eviction count."""
    replica = writer.replica
    apply_staged_documents(writer)
    counts = Counter[str | None]()
    last_times: dict[str, float] = {}
    for batch in scan_documents(replica, with_texts=False):
        counts.update(document.cluster for document in batch)
        for document, seconds in zip(batch, get_event_times(batch).tolist(), strict=True):
            if document.cluster and seconds > last_times.get(document.cluster, -math.inf):  # False for NaN
                last_times[document.cluster] = seconds
    surpluses = {id: cluster.size - counts[id] for id, cluster in replica.model.clusters.items()}
    transaction = writer.begin_transaction()
    if _may_have_evicted(replica):
        transaction.evicted_count = max(0, sum(surpluses.values()))
    evicted_counts = _apportion_count(transaction.evicted_count, surpluses)
    transaction.adjust_sizes({id: evicted_counts[id] - surplus for id, surplus in surpluses.items()})
    model = replica.model
    # Format 1 never ended a cold start. Regrouping a long-running one now would change its users' clusters.
    is_young = model.calibration.is_young and model.document_count < model.parameters.revision.mature_samples
    calibration = msgspec.structs.replace(model.calibration, is_young=is_young)
    transaction.add_change(Change(last_times=last_times, calibration=calibration))
    return transaction


def _may_have_evicted(replica: Replica) -> bool:
    """Return whether eviction, which format 1 did not record, can explain sizes above the counts."""
    limits, totals, model = replica.live_head.limits, replica.totals, replica.model
    if (
        limits.age
        or max(totals.documents / limits.documents, totals.bytes / limits.bytes) >= NEAR_LIMIT_FRACTION
    ):
        return True
    # A limit may have been raised after an eviction. The only other cause of inflated sizes was a rebuild,
    # which did not increase `model.document_count`.
    total_size = sum(cluster.size for cluster in model.clusters.values())
    return limits != RetentionLimits() and (replica.generation == 1 or model.document_count >= total_size)


def _apportion_count(count: int, weights: dict[str, int]) -> Counter[str]:
    """Return integer shares of `count` that sum to it, in proportion to the positive `weights`."""
    positive_weights = {id: weight for id, weight in weights.items() if weight > 0}
    shares, remaining_weight = Counter[str](), sum(positive_weights.values())
    for id, weight in positive_weights.items():
        shares[id] = count * weight // remaining_weight
        count -= shares[id]
        remaining_weight -= weight
    return shares


# The migration steps by source format. Each returns its last transaction, uncommitted.
STEPS: dict[int, Callable[[Writer], Transaction]] = {1: _recount_clusters}
