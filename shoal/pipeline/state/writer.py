"""Commits transactions, retries them after a conflict, and implements the write pause."""

import contextlib
import random
import time
from collections.abc import Callable, Iterator
from itertools import count

import msgspec

from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, ModelParameters
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.transaction import OpenPageCursor, Transaction
from shoal.store.base import Store, StoreUnavailable, WriteBatch
from shoal.store.head import Head, put_head

# A writer that has waited this long assumes that the pause's owner is dead, and ends the pause. A larger
# value allows more work in a pause, but blocks the stream longer after a crash.
PAUSE_TIMEOUT_SECONDS = 5.0


class Writer:
    """Writes to `store`, and owns a replica whose model is loaded with `parameters`."""

    def __init__(self, store: Store, parameters: ModelParameters = DEFAULT_MODEL_PARAMETERS) -> None:
        self.store = store
        self.replica = Replica(store, parameters)
        self._open_page_cursor = OpenPageCursor()
        self._pause_head: Head | None = None  # the head of this writer's pause; compared by identity

    def begin_transaction(self) -> Transaction:
        """Return an empty transaction on this writer's replica. The replica is not synced."""
        return Transaction(self.replica, self._open_page_cursor)

    def commit(self, transaction: Transaction) -> bool:
        """Try once to commit `transaction`, and sync the replica if it succeeds. Return whether it did.

        During another writer's pause, this waits for the pause to end and returns False, because the
        transaction was prepared under a head that has changed since.
        """
        if self.wait_for_pause_end() or not transaction.commit():
            return False
        # The write is committed, so a failed sync must not raise. The next sync applies the entry.
        with contextlib.suppress(StoreUnavailable):
            self.replica.try_sync_model()
        return True

    def run_transaction[T](self, prepare: Callable[[Transaction], T]) -> T:
        """Call `prepare` on a new transaction until one commits, and return the last call's result.

        `prepare` runs again after each conflict, so an earlier call must have no side effect on a later one.
        """
        with self.replica.lock:
            for attempt_index in count():
                transaction = self.begin_transaction()
                result = prepare(transaction)
                if self.commit(transaction):
                    break
                if attempt_index:  # random backoff, so that two writers do not conflict indefinitely
                    time.sleep(random.uniform(0, min(0.1, 0.002 * attempt_index)))
            return result

    def update_head(self, **fields: object) -> bool:
        """Try once to set `fields` on the head, with no log entry. Return False on a conflict.

        The write is conditional on the head of the last sync. The replica is synced afterwards.
        """
        write = self.replica.add_preconditions(WriteBatch(allow_when_full=True))
        put_head(write, msgspec.structs.replace(self.replica.live_head, **fields))
        applied = self.store.write(write)
        self.replica.try_sync_model()
        return applied

    def wait_for_pause_end(self) -> bool:
        """Wait until another writer's pause ends, and return whether there was one.

        After PAUSE_TIMEOUT_SECONDS, this writer ends the pause itself.
        """
        head, start_time = self.replica.head, time.monotonic()
        if not head or not head.paused or head is self._pause_head:
            return False
        while self.replica.head is head:
            if time.monotonic() - start_time > PAUSE_TIMEOUT_SECONDS:
                self.update_head(paused=False)
            else:
                time.sleep(0.01)
                self.replica.try_sync_model()
        return True

    @property
    def owns_pause(self) -> bool:
        """Whether this writer's pause was still in effect at the last sync."""
        return self._pause_head is not None and self.replica.head is self._pause_head

    @contextlib.contextmanager
    def pause_writers(self) -> Iterator[None]:
        """Block all other writers for the duration of the context, and sync the replica. Reentrant.

        Setting `paused` changes the head's etag, so writes that are already prepared have a conflict. Another
        writer may end the pause after PAUSE_TIMEOUT_SECONDS: sync and check `owns_pause` before relying on
        it.
        """
        with self.replica.lock:
            if self.owns_pause:
                yield
                return
            while self.replica.try_sync_model():
                if not self.wait_for_pause_end() and self.update_head(paused=True):
                    head = self.replica.head
                    self._pause_head = head if head and head.paused else None
                    break
            try:
                yield
            finally:
                with contextlib.suppress(StoreUnavailable):
                    if self.replica.try_sync_model() and self.owns_pause:
                        self.update_head(paused=False)
                self._pause_head = None
