"""Compacts the log into a snapshot, which bounds the store's size and erases deleted texts."""

import time

import msgspec

from shoal.clusters.maintenance.corrections import plan_sample_removal
from shoal.clusters.model.model import Model
from shoal.pipeline.maintenance.retention import find_expired_samples
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.writer import Writer
from shoal.store import tables
from shoal.store.base import WriteBatch
from shoal.store.head import Generation, put_head
from shoal.store.log import trim_log
from shoal.store.snapshots import delete_all_snapshots, read_snapshot, write_snapshot

# The log is compacted when it exceeds both this size and the snapshot's. A larger value means fewer snapshot
# writes but a slower start-up.
MIN_BACKLOG_BYTES = 2**25
# Applying an entry takes about as long as applying this many bytes of samples.
ENTRY_OVERHEAD_BYTES = 2**15


def is_compaction_due(replica: Replica) -> bool:
    """Return whether the log since the live snapshot of `replica` is large enough to compact."""
    head = replica.live_head
    backlog_bytes = replica.backlog_bytes + ENTRY_OVERHEAD_BYTES * (replica.position - head.snapshot_position)
    return backlog_bytes > max(MIN_BACKLOG_BYTES, head.generations[-1].snapshot.size)


def compact_log(writer: Writer) -> StepResult:
    """Replace the live snapshot with the current model of `writer`. Return DONE or CONFLICT.

    The entries after the previous snapshot are kept, so that a slightly lagging replica need not reload.
    """
    write, head = WriteBatch(), writer.replica.live_head
    trim_log(writer.store, write, head.snapshot_log_key)
    return _replace_snapshots(writer, write, head.generations[:-1], head.erased_at)


def erase_texts(writer: Writer) -> StepResult:
    """Erase the texts of deleted and expired documents from the log and all snapshots of `writer`.

    Returns DONE, or CONFLICT if it must be run again.
    """
    store, replica = writer.store, writer.replica
    start_time = time.time()
    # Read before syncing, so that the new snapshot includes every deletion whose record is deleted below.
    pending_erasures = dict(tables.PENDING_ERASURES.iter_items(store))
    deleted_ids = [id for ids in pending_erasures.values() for id in ids]
    transaction = writer.begin_transaction()
    transaction.sync_model()
    if expired_ids := find_expired_samples(replica, replica.model):
        transaction.add_change(plan_sample_removal(replica.model, expired_ids))
        if not writer.commit(transaction):
            return StepResult.CONFLICT
        replica.try_sync_model()
    previous_generations = tuple(
        _erase_from_generation(replica, generation, deleted_ids)
        for generation in replica.live_head.generations[:-1]
    )
    write = WriteBatch()
    tables.PENDING_ERASURES.delete_many(write, pending_erasures)
    # This includes orphaned snapshots and one that a running bootstrap has uploaded but not yet published,
    # because they may contain the texts too.
    delete_all_snapshots(store, write)
    trim_log(store, write, replica.last_log_key)
    if _replace_snapshots(writer, write, previous_generations, start_time) is StepResult.CONFLICT:
        return StepResult.CONFLICT
    store.purge_deleted()
    return StepResult.DONE


def _erase_from_generation(replica: Replica, generation: Generation, deleted_ids: list[str]) -> Generation:
    """Return `generation` with a snapshot that has no deleted or expired sample, written if needed."""
    if (data := read_snapshot(replica.store, generation.snapshot)) is None:
        return generation  # a concurrent writer replaced it and the head, so the erasure will conflict
    model = Model.from_bytes(data, replica.parameters)
    change = plan_sample_removal(model, deleted_ids + find_expired_samples(replica, model))
    if not change.dropped_samples:
        return generation
    model.apply_change(change)
    return msgspec.structs.replace(generation, snapshot=write_snapshot(replica.store, model.to_bytes()))


def _replace_snapshots(
    writer: Writer, write: WriteBatch, previous_generations: tuple[Generation, ...], erased_at: float
) -> StepResult:
    """Upload the live model, and commit `write` with a head that refers to the new snapshot.

    After a conflict of that write, the newly uploaded snapshots are deleted.
    """
    replica, head = writer.replica, writer.replica.live_head
    if writer.wait_for_pause_end():
        return StepResult.CONFLICT
    snapshot = write_snapshot(writer.store, replica.model.to_bytes())
    generations = (*previous_generations, msgspec.structs.replace(head.generations[-1], snapshot=snapshot))
    old_snapshots = {generation.snapshot for generation in head.generations}
    new_snapshots = {generation.snapshot for generation in generations}
    for replaced in old_snapshots - new_snapshots:
        replaced.delete(write)
    for retained in new_snapshots:
        retained.retain(write)
    new_head = msgspec.structs.replace(
        head,
        generations=generations,
        snapshot_log_key=replica.last_log_key,
        totals=replica.totals,
        erased_at=erased_at,
    )
    put_head(write, new_head)
    write.allow_when_full = True
    if not (applied := writer.store.write(replica.add_preconditions(write))):
        rollback = WriteBatch(allow_when_full=True)
        for unused in new_snapshots - old_snapshots:
            unused.delete(rollback)
        writer.store.write(rollback)
    replica.try_sync_model()
    return StepResult.DONE if applied else StepResult.CONFLICT
