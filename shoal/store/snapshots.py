"""Model snapshots, stored in parts so that no single command blocks the store for long."""

import secrets

import msgspec

from shoal.store.base import Store, WriteBatch
from shoal.store.schema import SNAPSHOTS

PART_BYTES = 2**21


class SnapshotReference(msgspec.Struct, frozen=True):
    """Identifies a stored snapshot."""

    name: str
    size: int  # bytes

    @property
    def keys(self) -> list[str]:
        """The keys of the parts, in order."""
        return [f"{SNAPSHOTS}{self.name}/{offset:012d}" for offset in range(0, self.size, PART_BYTES)]

    def retain(self, write: WriteBatch) -> None:
        """Cancel any deletion of the parts by `write`, and add the precondition that all of them exist."""
        for key in self.keys:
            write.put.pop(key, None)
            write.preconditions[key] = b""

    def delete(self, write: WriteBatch) -> None:
        """Make `write` delete the parts."""
        write.delete_keys(self.keys)


def delete_all_snapshots(store: Store, write: WriteBatch) -> None:
    """Make `write` delete every snapshot that `store` has now."""
    write.delete_keys(store.list_all_keys(SNAPSHOTS))


def write_snapshot(store: Store, data: bytes) -> SnapshotReference:
    """Write `data` to `store` as a new snapshot, and return its reference.

    Until a head references them, the parts are orphaned keys that any process may delete. The write that
    stores that head must therefore require them, with `SnapshotReference.retain`.
    """
    snapshot = SnapshotReference(secrets.token_hex(8), len(data))
    for part_index, key in enumerate(snapshot.keys):
        store.write(WriteBatch(put={key: data[part_index * PART_BYTES : (part_index + 1) * PART_BYTES]}))
    return snapshot


def read_snapshot(store: Store, snapshot: SnapshotReference) -> bytes | None:
    """Return the bytes of `snapshot` in `store`, or None if any part has been deleted."""
    data = b"".join(store.get_value(key) or b"" for key in snapshot.keys)
    return data if len(data) == snapshot.size else None
