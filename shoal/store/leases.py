"""Leases: locks with a timeout, each held by one process at a time.

The system time only determines when a lease may be taken over. Safety comes from fencing: a holder's writes
have a precondition on its token, so they conflict once another process has acquired the lease.
"""

import contextlib
import threading
import time
from collections.abc import Iterator

from shoal.store.base import Store, StoreUnavailable, WriteBatch
from shoal.store.schema import ETAG_LENGTH, LEASES, decode_value, encode_value, generate_etag

# The default lease timeout. A longer one tolerates longer stalls of the holder, but delays the takeover after
# the holder dies.
LEASE_SECONDS = 10.0


class Lease:
    """The lease called `name` in `store`. It expires `timeout_seconds` after its last renewal."""

    def __init__(self, store: Store, name: str, timeout_seconds: float = LEASE_SECONDS) -> None:
        self.timeout_seconds = timeout_seconds
        self._store = store
        self._key = LEASES + name
        self._token = generate_etag()
        self._expires_at = 0.0  # Unix seconds; 0 if the lease is not held

    @property
    def is_held(self) -> bool:
        """Whether this process holds the lease, according to its local state."""
        return time.time() < self._expires_at

    def try_acquire(self) -> bool:
        """Acquire the lease if it is free or expired, or renew it. Return whether it is now held.

        During the first third of the timeout, the holder's calls do not access the store.
        """
        now = time.time()
        if now < self._expires_at - self.timeout_seconds * 2 / 3:
            return True
        value = self._store.get_value(self._key)
        holder_token = value and value[:ETAG_LENGTH]
        self._expires_at = 0.0
        if value and holder_token != self._token and now < parse_expiry(value):
            return False
        new_value = self._token + encode_value(now + self.timeout_seconds)
        if self._store.write(
            WriteBatch(
                preconditions={self._key: holder_token}, put={self._key: new_value}, allow_when_full=True
            )
        ):
            self._expires_at = now + self.timeout_seconds
        return self.is_held

    def acquire_after_expiry(self) -> bool:
        """Acquire the lease, waiting for it to expire if necessary. Return False if its holder renews it."""
        initial_value = self._store.get_value(self._key)
        while not self.try_acquire():
            if self._store.get_value(self._key) not in (initial_value, None):
                return False
            time.sleep(self.timeout_seconds / 100)
        return True

    def fence_write(self, write: WriteBatch) -> WriteBatch:
        """Add the precondition to `write` that the lease has this holder's token. Return `write`."""
        write.preconditions[self._key] = self._token
        return write

    def confirm_ownership(self) -> bool:
        """Return whether the store still has this holder's token, e.g. after a fenced write conflicted."""
        if not (self._store.get_value(self._key) or b"").startswith(self._token):
            self._expires_at = 0.0
        return bool(self._expires_at)

    def release(self) -> None:
        """Release the lease if it is held."""
        if self._expires_at:
            self._expires_at = 0.0
            with contextlib.suppress(StoreUnavailable):  # the lease then expires
                self._store.write(self.fence_write(WriteBatch(put={self._key: None}, allow_when_full=True)))

    @contextlib.contextmanager
    def keep_alive(self) -> Iterator[None]:
        """Return a context that renews the held lease in a background thread, and releases it on exit."""
        stop_event = threading.Event()

        def renew_until_stopped() -> None:
            while not stop_event.wait(self.timeout_seconds / 5):
                expires_at = time.time() + self.timeout_seconds
                # Renew, but never reacquire: any holder in between has deleted this holder's work.
                renewal = self.fence_write(
                    WriteBatch(put={self._key: self._token + encode_value(expires_at)}, allow_when_full=True)
                )
                with contextlib.suppress(StoreUnavailable):
                    if self._store.write(renewal):
                        self._expires_at = expires_at

        renewal_thread = threading.Thread(target=renew_until_stopped, name="lease", daemon=True)
        renewal_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            renewal_thread.join()
            self.release()


def parse_expiry(value: bytes) -> float:
    """Return the expiry time in the stored lease `value`, in Unix seconds."""
    return decode_value(value[ETAG_LENGTH:], float)
