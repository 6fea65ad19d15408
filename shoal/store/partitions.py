"""The stored checkpoint and outbox of a Kafka partition."""

from shoal.store.accessors import Codec, Table
from shoal.store.base import Store, WriteBatch
from shoal.store.records import PartitionState
from shoal.store.schema import ETAG_LENGTH, OUTBOXES, PARTITIONS, decode_value, encode_value, generate_etag
from shoal.store.tables import NUMBER_KEY


class PartitionRecord:
    """Accessor for `partition` of `topic`.

    The record starts with two etags, of its epoch and of its latest write. Callers pass the pair back as
    one opaque `etags` value. `outbox` holds the unpublished records by the end offset of their batch.
    """

    def __init__(self, topic: str, partition: int) -> None:
        self._key = f"{PARTITIONS}{topic}/{partition}"
        self.outbox = Table(f"{OUTBOXES}{topic}/{partition}/", NUMBER_KEY, Codec[bytes, bytes](bytes, bytes))

    def read(self, store: Store) -> tuple[PartitionState, bytes | None]:
        """Return the state in `store` and its etags, or the initial state and None for a new partition."""
        if not (data := store.get_value(self._key)):
            return PartitionState(), None
        return decode_value(data[2 * ETAG_LENGTH :], PartitionState), data[: 2 * ETAG_LENGTH]

    def start_epoch(self, write: WriteBatch, etags: bytes | None, state: PartitionState) -> bytes:
        """Make `write` store `state` as a new epoch if the record still has `etags`. Return the new etags."""
        return self._replace_state(write, etags, generate_etag() + generate_etag(), state)

    def update(self, write: WriteBatch, etags: bytes, state: PartitionState) -> bytes:
        """Make `write` store `state` in the same epoch if the record still has `etags`. Return new etags."""
        return self._replace_state(write, etags, etags[:ETAG_LENGTH] + generate_etag(), state)

    def require_epoch(self, write: WriteBatch, etags: bytes) -> None:
        """Add the precondition to `write` that the record is still in the epoch of `etags`."""
        write.preconditions[self._key] = etags[:ETAG_LENGTH]

    def _replace_state(
        self, write: WriteBatch, old_etags: bytes | None, new_etags: bytes, state: PartitionState
    ) -> bytes:
        write.preconditions[self._key] = old_etags
        write.put[self._key] = new_etags + encode_value(state)
        return new_etags
