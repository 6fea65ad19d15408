"""Schedules the maintenance tasks that the lease holder runs between batches."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from shoal.clusters.maintenance.planner import is_maintenance_due, plan_maintenance
from shoal.pipeline.maintenance.backfill import enforce_outbox_limit
from shoal.pipeline.maintenance.cleanup import (
    delete_expired_records,
    delete_orphaned_keys,
    find_orphaned_keys,
)
from shoal.pipeline.maintenance.compaction import compact_log, erase_texts, is_compaction_due
from shoal.pipeline.maintenance.retention import evict_documents
from shoal.pipeline.maintenance.split_reassignment import reassign_split_members
from shoal.pipeline.state.retained_documents import read_member_texts
from shoal.pipeline.state.staged_documents import apply_staged_chunk
from shoal.pipeline.state.step_result import StepResult
from shoal.pipeline.state.writer import Writer
from shoal.settings.clustering import StreamSettings
from shoal.store import tables
from shoal.store.leases import Lease

BOOTSTRAP_LEASE = "bootstrap"
# An erasure rewrites every snapshot, so deletions are batched for this long.
ERASURE_INTERVAL_SECONDS = 30.0
# Expired texts are erased this many times per retention age, and at least hourly.
ERASURES_PER_RETENTION_AGE = 20
# The interval between checks for an outbox overflow and for orphaned keys.
CLEANUP_INTERVAL_SECONDS = 5.0
# Pages whose members are counted to find the larger part of a split. More delays the next batch longer.
MAX_SPLIT_COUNT_PAGES = 256


@dataclass(frozen=True)
class StepOptions:
    """The arguments of one `MaintenanceScheduler.run_step`, as its tasks receive them."""

    is_final: bool  # the process is about to exit, so work that could wait is due too
    maintain_clusters: bool


@dataclass(frozen=True)
class MaintenanceTask:
    """One job of the lease holder. A step calls `run` if `is_due` holds once the earlier tasks have run.

    A task that must read the store to find out whether it is due omits `is_due`, and returns IDLE from `run`.
    """

    run: Callable[[StepOptions], StepResult]
    is_due: Callable[[StepOptions], bool] = lambda _: True


class MaintenanceScheduler:
    """Runs the maintenance tasks through `writer` under `lease`. `settings` controls that of clusters."""

    def __init__(self, writer: Writer, lease: Lease, settings: StreamSettings) -> None:
        self._writer, self._replica, self._store = writer, writer.replica, writer.store
        self._lease = lease
        self._settings = settings
        self._last_cleanup_time = -math.inf
        self._tasks = [
            # Tasks that free memory run first, because a full store rejects the writes of the others.
            MaintenanceTask(lambda _: evict_documents(writer, lease)),
            MaintenanceTask(
                lambda _: self._run_cleanup(),
                is_due=lambda _: time.monotonic() - self._last_cleanup_time > CLEANUP_INTERVAL_SECONDS,
            ),
            MaintenanceTask(
                lambda _: self._maintain_clusters(),
                is_due=lambda options: options.maintain_clusters and is_maintenance_due(self._replica.model),
            ),
            MaintenanceTask(lambda _: self._move_documents()),
            MaintenanceTask(self._rewrite_snapshots),
        ]

    def run_step(self, is_final: bool = False, maintain_clusters: bool = True) -> StepResult:
        """Run one bounded step of each task that is due.

        With `is_final`, the process is about to exit, so deferrable work is due too. Without
        `maintain_clusters`, the maintenance of clusters is skipped.

        Returns CONFLICT if any task had one, else MORE_WORK if any has more, else DONE if any did work.
        Returns IDLE if nothing was due, or another process holds the lease.
        """
        if not self._lease.try_acquire() or not self._replica.try_sync_model():
            return StepResult.IDLE
        options = StepOptions(is_final=is_final, maintain_clusters=maintain_clusters)
        results = {task.run(options) for task in self._tasks if task.is_due(options)}
        for result in (StepResult.CONFLICT, StepResult.MORE_WORK):
            if result in results:
                return result if self._lease.confirm_ownership() else StepResult.IDLE
        return StepResult.DONE if StepResult.DONE in results else StepResult.IDLE

    def _move_documents(self) -> StepResult:
        """Apply staged documents or, once there are none, run the split reassignment."""
        result = apply_staged_chunk(self._writer)
        return reassign_split_members(self._writer) if result is StepResult.IDLE else result

    def _rewrite_snapshots(self, options: StepOptions) -> StepResult:
        """Erase texts if that is due, which also compacts the log. Otherwise compact it if that is due."""
        if self._is_erasure_due(options.is_final):
            result = erase_texts(self._writer)
        elif is_compaction_due(self._replica):
            result = compact_log(self._writer)
        else:
            return StepResult.IDLE
        if result is StepResult.DONE:
            delete_expired_records(self._replica, self._lease)
        return result

    def _maintain_clusters(self) -> StepResult:
        """Plan and commit the maintenance of clusters, which is still due after a CONFLICT."""
        transaction = self._writer.begin_transaction()
        read_members = partial(read_member_texts, self._replica, max_pages=MAX_SPLIT_COUNT_PAGES)
        transaction.add_change(plan_maintenance(self._replica.model, self._settings, read_members))
        self._lease.fence_write(transaction.write)
        return StepResult.DONE if self._writer.commit(transaction) else StepResult.CONFLICT

    def _is_erasure_due(self, is_final: bool) -> bool:
        head = self._replica.live_head
        elapsed_seconds = time.time() - head.erased_at
        if head.limits.age and elapsed_seconds > min(3600, head.limits.age / ERASURES_PER_RETENTION_AGE):
            return True
        return (is_final or elapsed_seconds > ERASURE_INTERVAL_SECONDS) and tables.PENDING_ERASURES.exists(
            self._store
        )

    def _run_cleanup(self) -> StepResult:
        """Enforce the outbox limit, and delete orphaned keys unless a bootstrap holds its lease."""
        self._last_cleanup_time = time.monotonic()
        enforce_outbox_limit(self._writer)
        if find_orphaned_keys(self._replica) and (lease := Lease(self._store, BOOTSTRAP_LEASE)).try_acquire():
            try:
                delete_orphaned_keys(self._replica, lease)
            finally:
                lease.release()
        return StepResult.DONE
