"""The stored types, and a description of their fields that does not depend on Python names."""

import msgspec
from msgspec import inspect

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.report import BootstrapSummary
from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.change import Change, ClusterEdit, PackedSamples
from shoal.clusters.model.cluster import Cluster, Event
from shoal.clusters.model.model import ModelSnapshot
from shoal.documents.records import Assignment, Fit, Source
from shoal.kafka.serialisation import ClusterRecord, DeadLetter, OutgoingRecord
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from shoal.store.head import Generation, Head, LogTotals, RetentionLimits
from shoal.store.pages import DocumentColumns, PageSummary
from shoal.store.records import (
    BackfillCursor,
    BootstrapRecord,
    ClusterSplit,
    Correction,
    LogEntry,
    OutboxEntry,
    PartitionState,
    Retirement,
    SplitReassignment,
    StagedChunk,
)
from shoal.store.snapshots import SnapshotReference
from shoal.vectors.space import StoredSpace
from shoal.vectors.statistics import CorpusStatistics

# The name of each type in schema.txt. It stays the same when the class is renamed.
STORED_TYPES = {
    BackfillCursor: "Announce",
    Assignment: "Assignment",
    BootstrapRecord: "BootstrapRecord",
    BootstrapSummary: "BootstrapSummary",
    OutboxEntry: "Bulletin",
    Calibration: "Calibration",
    CfowpSettings: "CfowpSettings",
    Change: "Change",
    StagedChunk: "Chunk",
    Cluster: "Cluster",
    ClusterRecord: "ClusterRecord",
    ClusteringSettings: "ClusteringSettings",
    Correction: "Correction",
    DeadLetter: "DeadLetter",
    ClusterEdit: "Edit",
    LogEntry: "Entry",
    Event: "Event",
    Fit: "Fit",
    Generation: "Generation",
    Head: "Head",
    RetentionLimits: "Limits",
    ModelSnapshot: "ModelSnapshot",
    OutgoingRecord: "Outgoing",
    PackedSamples: "PackedSamples",
    PageSummary: "PageSummary",
    GenerationConfig: "Recipe",
    SplitReassignment: "Rehome",
    Retirement: "Retirement",
    DocumentColumns: "Rows",
    SnapshotReference: "SnapshotReference",
    Source: "Source",
    ClusterSplit: "Split",
    PartitionState: "Standing",
    CorpusStatistics: "Statistics",
    StoredSpace: "StoredSpace",
    LogTotals: "Tally",
    TextSettings: "TextSettings",
}


def get_fields(stored_type):
    """Return the `msgspec.inspect.Field` objects of a struct or dataclass type, in order."""
    return inspect.type_info(stored_type).fields


def get_default(field):
    """Return the default value of `field`, or `msgspec.NODEFAULT` if it is required."""
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def describe_type(info):
    """Return the `msgspec.inspect.Type` as text. Raise if it reaches a type that is not in STORED_TYPES."""
    match info:
        case inspect.StructType(cls=cls) | inspect.DataclassType(cls=cls):
            assert cls in STORED_TYPES, f"{cls} is reachable from a stored type: add it to STORED_TYPES."
            return STORED_TYPES[cls]
        case inspect.UnionType(types=members):
            return " | ".join(sorted(map(describe_type, members)))
        case inspect.LiteralType(values=values):
            return " | ".join(sorted(map(repr, values)))
        case inspect.DictType():
            arguments = [info.key_type, info.value_type]
        case inspect.TupleType():
            arguments = info.item_types
        case inspect.CollectionType():
            arguments = [info.item_type]
        case _:
            arguments = []
    name = type(info).__name__.removesuffix("Type").lower()
    return f"{name}[{', '.join(map(describe_type, arguments))}]" if arguments else name


def describe_fields(stored_type):
    """Return {"Type.encoded_name": "type"} in field order, in the format of schema.txt.

    An array-like struct stores no names, so its fields are identified by index. A struct with
    `omit_defaults` does not store default values, so its defaults are part of the format.
    """
    config = getattr(stored_type, "__struct_config__", None)
    descriptions = {}
    for index, field in enumerate(get_fields(stored_type)):
        key = index if config and config.array_like else field.encode_name
        default = (
            f" = {get_default(field)!r}" if config and config.omit_defaults and not field.required else ""
        )
        descriptions[f"{STORED_TYPES[stored_type]}.{key}"] = describe_type(field.type) + default
    return descriptions
