"""The stored state of each Kafka partition: its ownership epoch, next offset and unpublished records."""

from dataclasses import dataclass, field

from shoal.errors import ShoalError
from shoal.store.base import Store, WriteBatch
from shoal.store.partitions import PartitionRecord
from shoal.store.records import PartitionState


@dataclass
class PartitionOwnership:
    """The right to write for one partition during one epoch. Each committed checkpoint updates it."""

    store: Store
    topic: str
    partition: int
    epoch: int
    offset: int | None  # the next offset to read; None if the store has no checkpoint for the partition
    origin: str  # the worker's identifier of the topic incarnation that `offset` belongs to
    # Writes are fenced by these random etags and not by `epoch`, because a store that lost its last writes
    # may issue the same epoch twice.
    etags: bytes
    # The unpublished batches, as (end offset, encoded records).
    outbox: list[tuple[int, bytes]] = field(default_factory=list)

    @property
    def record(self) -> PartitionRecord:
        """The accessor of this partition's checkpoint and outbox."""
        return PartitionRecord(self.topic, self.partition)

    def check_current(self) -> None:
        """Raise StalePartition unless the stored epoch and offset are still those of this ownership."""
        _, stored_etags = self.record.read(self.store)
        if stored_etags != self.etags:
            raise StalePartition(self)

    def drop_outbox(self, through_offset: int) -> None:
        """Delete the published outbox batches whose end offset is at most `through_offset`.

        Raises StalePartition if there are any and another worker has started a new epoch.
        """
        if published_offsets := [offset for offset, _ in self.outbox if offset <= through_offset]:
            write = WriteBatch(allow_when_full=True)
            self.record.require_epoch(write, self.etags)
            self.record.outbox.delete_many(write, published_offsets)
            if not self.store.write(write):
                raise StalePartition(self)
            self.outbox = [(offset, records) for offset, records in self.outbox if offset > through_offset]


class StalePartition(ShoalError):
    """The stored checkpoint no longer matches `ownership`, so writes under it have a conflict."""

    def __init__(self, ownership: PartitionOwnership) -> None:
        super().__init__(
            f"Partition {ownership.partition} of {ownership.topic} is no longer at epoch {ownership.epoch} "
            f"and offset {ownership.offset} in the store. The worker must acquire the partition again."
        )
        self.ownership = ownership


@dataclass
class OffsetCheckpoint:
    """The new offset of one partition, and the encoded records to publish, committed with a batch."""

    ownership: PartitionOwnership
    offset: int
    origin: str
    outbox: bytes | None = None
    _new_etags: bytes = field(default=b"", init=False)  # the etags from the latest `add_to_write`

    def add_to_write(self, write: WriteBatch) -> None:
        """Add the checkpoint and its outbox to `write`, conditional on the ownership's etags."""
        ownership = self.ownership
        self._new_etags = ownership.record.update(
            write, ownership.etags, PartitionState(ownership.epoch, self.offset, self.origin)
        )
        if self.outbox is not None:
            ownership.record.outbox[self.offset].put(write, self.outbox)

    def confirm_commit(self) -> None:
        """Update the ownership to this checkpoint. Call it after the write has been applied."""
        self.ownership.offset = self.offset
        self.ownership.origin = self.origin
        self.ownership.etags = self._new_etags
        if self.outbox is not None:
            self.ownership.outbox.append((self.offset, self.outbox))


def acquire_partition(store: Store, topic: str, partition: int) -> PartitionOwnership:
    """Increment the epoch of `partition` of `topic` in `store`, and return the new ownership.

    This fences the previous owner: every later write under an earlier epoch has a conflict.
    """
    record = PartitionRecord(topic, partition)
    while True:
        state, stored_etags = record.read(store)
        state.epoch += 1
        write = WriteBatch(allow_when_full=True)
        new_etags = record.start_epoch(write, stored_etags, state)
        if store.write(write):
            break
    outbox = list(record.outbox.iter_items(store))
    return PartitionOwnership(
        store, topic, partition, state.epoch, state.offset, state.origin, new_etags, outbox
    )
