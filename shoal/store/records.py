"""The records that the pipeline stores in addition to models and pages."""

import msgspec

from shoal.clusters.model.change import Change
from shoal.clusters.model.cluster import Event
from shoal.documents.records import Assignment
from shoal.store.head import LogTotals
from shoal.store.pages import DocumentColumns


class LogEntry(msgspec.Struct):
    """An entry of the log. Once a snapshot includes it, its value may be emptied to leave only its key."""

    generation: int
    changes: list[Change]
    totals: LogTotals = msgspec.field(name="tally")


class Retirement(msgspec.Struct, array_like=True):
    """The successor of a retired cluster, if it has one, and the version at which it was retired."""

    successor: str | None
    version: int


class OutboxEntry(msgspec.Struct):
    """An entry of the events outbox."""

    events: list[Event] = []
    assignments: list[Assignment] = []  # `reassigned` or `deleted`, with no source


class Correction(msgspec.Struct):
    """A change that a user made to the model."""

    version: int
    change: Change
    # Document id -> the id of the cluster that the user moved it to.
    manual_assignments: dict[str, str] = msgspec.field(name="placed", default={})


class ClusterSplit(msgspec.Struct):
    """The ids of a cluster that was split at `version`, and of the resulting clusters."""

    parent: str
    parts: list[str]
    version: int


class SplitReassignment(msgspec.Struct):
    """The task of reassigning the retained members of split clusters, and its progress."""

    splits: list[ClusterSplit]
    start: str = ""  # the cursor in PAGE_SUMMARIES at which to resume


class BackfillCursor(msgspec.Struct):
    """The progress of a backfill, which publishes the store's entire contents through the outbox."""

    before_version: int = msgspec.field(
        name="before"
    )  # a version; records at or above it reach the outbox without the backfill
    # Whether to allocate new versions, to supersede records that were published and then lost by the store.
    renew_versions: bool = msgspec.field(name="renew")
    start: str = ""  # the cursor at which to resume


class PartitionState(msgspec.Struct):
    """The checkpoint of an input partition, stored after the etags of its epoch and its latest write."""

    epoch: int = 0
    offset: int | None = None  # the next offset to consume; None before the first checkpoint
    origin: str = ""  # the id of the Kafka topic that `offset` refers to


class StagedChunk(msgspec.Struct):
    """A batch of documents that a bootstrap has assigned, and that are not applied yet.

    A stored document with a higher version than its staged row has changed since the bootstrap read it, and
    takes precedence.
    """

    rows: DocumentColumns
    has_texts: bool  # if False, the chunk only reassigns documents that are already retained


class BootstrapRecord(msgspec.Struct):
    """The outcome of the most recent bootstrap."""

    time: float  # Unix seconds
    seconds: float  # duration
    result: str
    succeeded: bool
