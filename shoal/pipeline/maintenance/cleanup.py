"""Deletes expired records, and the orphaned keys that killed processes left in the store."""

from shoal.pipeline.maintenance.retention import compute_min_page_number
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import list_deletions
from shoal.store import tables
from shoal.store.base import Store, WriteBatch
from shoal.store.cleanup import delete_keys_in_batches, list_uploaded_keys, select_orphaned_keys
from shoal.store.leases import Lease
from shoal.store.pages import select_referenced_clusters

# The number of most recent records that are always kept. An older successor record is also kept while a
# retained document resolves through it.
MIN_KEPT_SUCCESSORS = 100_000
MIN_KEPT_DELETIONS = 100_000
MIN_KEPT_CORRECTIONS = 10_000


def delete_expired_records(replica: Replica, lease: Lease) -> None:
    """Delete the expired correction, successor, deletion and evicted-sample records of `replica`.

    The deletes are fenced by `lease`. Successors and deletions are kept while staged documents exist, because
    applying a chunk resolves its clusters and checks for later deletions.
    """
    store = replica.store
    expired = WriteBatch()  # never written: it collects the keys for `delete_keys_in_batches`
    tables.CORRECTIONS.delete_many(expired, tables.CORRECTIONS.list_all_keys(store)[:-MIN_KEPT_CORRECTIONS])
    successor_count = tables.SUCCESSORS.count_keys(store)
    if _is_trim_due(successor_count, MIN_KEPT_SUCCESSORS) and not tables.STAGED_GENERATION.exists(store):
        tables.SUCCESSORS.delete_many(expired, _find_expired_successors(store))
    deletion_count = tables.DELETIONS.count_keys(store)
    if _is_trim_due(deletion_count, MIN_KEPT_DELETIONS) and not tables.STAGED_CHUNKS.exists(store):
        versions = list_deletions(replica)
        tables.DELETIONS.delete_many(
            expired, sorted(versions, key=versions.__getitem__)[:-MIN_KEPT_DELETIONS]
        )
    min_page_number = compute_min_page_number(replica.live_head.limits)
    samples = replica.model.samples
    for key, ids in tables.EVICTED_SAMPLES.iter_items(store):
        if key.page < min_page_number or not any(id in samples for id in ids):
            tables.EVICTED_SAMPLES[key].delete(expired)
    delete_keys_in_batches(store, expired.put, lease.fence_write(WriteBatch()))


def find_orphaned_keys(replica: Replica) -> list[str]:
    """Sync `replica`, and return the keys of snapshots and staged chunks that nothing refers to.

    The uploads of a running bootstrap are included, so delete the keys only under the bootstrap lease.
    """
    # List before syncing. Otherwise a snapshot that is published in between would appear to be orphaned.
    keys = list_uploaded_keys(replica.store)
    replica.try_sync_model()
    return select_orphaned_keys(replica.store, keys, replica.head)


def delete_orphaned_keys(replica: Replica, bootstrap_lease: Lease) -> None:
    """Delete the orphaned keys in the store of `replica`. The caller must hold `bootstrap_lease`.

    The deletes are conditional on the head, because a new head may refer to one of the keys. They are retried
    after a conflict, unless the lease has been lost.
    """
    while orphaned_keys := find_orphaned_keys(replica):
        preconditions = bootstrap_lease.fence_write(replica.add_preconditions(WriteBatch()))
        if delete_keys_in_batches(replica.store, orphaned_keys, preconditions):
            return
        if not bootstrap_lease.confirm_ownership():
            return


def _find_expired_successors(store: Store) -> list[str]:
    """Return the expired retired ids that no retained document refers to, directly or by a chain."""
    retirements = dict(tables.SUCCESSORS.iter_items(store))
    expired_ids = sorted(retirements, key=lambda id: retirements[id].version)[:-MIN_KEPT_SUCCESSORS]
    summaries = (summary for _, summary in tables.PAGE_SUMMARIES.iter_items(store))
    referenced_ids: set[str] = set()
    chain_id: str | None
    for chain_id in select_referenced_clusters(summaries, expired_ids):
        while chain_id in retirements and chain_id not in referenced_ids:
            referenced_ids.add(chain_id)
            chain_id = retirements[chain_id].successor
    return [id for id in expired_ids if id not in referenced_ids]


def _is_trim_due(key_count: int, kept_count: int) -> bool:
    """Return whether `key_count` is over 10% above `kept_count`, which amortises the table scan."""
    return key_count > 1.1 * kept_count
