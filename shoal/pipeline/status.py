"""Builds the store report of `shoal status`. The field names are the JSON keys of `status --json`."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from shoal.clusters.revision.collapse import describe_collapse
from shoal.documents.records import State
from shoal.errors import ShoalError
from shoal.pipeline.generations import read_last_bootstrap
from shoal.pipeline.state.replica import Replica
from shoal.pipeline.state.retained_documents import get_oldest_arrival
from shoal.settings.store import StoreSettings
from shoal.store import tables
from shoal.store.accessors import Table, Value
from shoal.store.factory import open_store
from shoal.store.head import RetentionLimits
from shoal.store.records import BootstrapRecord

# Memory usage above this fraction of the limit is reported as a problem.
MEMORY_WARNING_FRACTION = 0.9
# The description of each kind of pending work. It stays pending until a process holds the maintenance lease.
PENDING_WORK: dict[Value[Any] | Table[Any, Any], str] = {
    tables.STAGED_GENERATION: "staged bootstrap documents to apply",
    tables.SPLIT_REASSIGNMENTS: "members of split clusters to reassign",
    tables.PENDING_ERASURES: "deleted texts to erase",
    tables.BACKFILL: "earlier documents to publish",
    tables.EVENTS_OUTBOX: "events to publish",
}


@dataclass
class ModelReport:
    """The live generation, the retained documents and the pending work."""

    format: int  # of the stored data
    generation: int
    created: float  # Unix seconds
    clusters: dict[State, int]
    documents: int
    document_bytes: int
    evicted_documents: int
    oldest_arrival: datetime | None  # of the retained documents
    limits: RetentionLimits
    waiting: list[str]  # values of PENDING_WORK


@dataclass
class StoreReport:
    """The usage and problems of a store. `model` is None if no model can be loaded."""

    name: str
    namespace: str
    used_bytes: int
    limit_bytes: int  # 0 if there is no limit
    last_bootstrap: BootstrapRecord | None
    model: ModelReport | None = None
    has_had_a_worker: bool = False
    problems: list[str] = field(default_factory=list)


def diagnose_store(settings: StoreSettings) -> StoreReport:
    """Return a report on the store of `settings` without writing to it. Raises if it cannot be opened."""
    with open_store(settings, read_only=True) as store:
        replica = Replica(store)
        used_bytes, limit_bytes = store.get_usage()
        report = StoreReport(
            store.name, settings.namespace, used_bytes, limit_bytes, read_last_bootstrap(store)
        )
        try:
            store.check_configuration()
        except ShoalError as error:
            report.problems.append(str(error))
        try:
            replica.sync_model()
            report.model = _build_model_report(replica)
            if collapse := describe_collapse(replica.model):
                report.problems.append(collapse)
            report.has_had_a_worker = replica.live_head.outbox_enabled
        except ShoalError as error:
            report.problems.append(str(error))
    if limit_bytes and used_bytes > MEMORY_WARNING_FRACTION * limit_bytes:
        report.problems.append(
            f"Redis uses {used_bytes / limit_bytes:.0%} of its maxmemory. "
            "Raise maxmemory, or lower --retain-megabytes."
        )
    if report.last_bootstrap and not report.last_bootstrap.succeeded:
        report.problems.append(f"The last bootstrap failed: {report.last_bootstrap.result}")
    return report


def _build_model_report(replica: Replica) -> ModelReport:
    head = replica.live_head
    return ModelReport(
        format=replica.data_format,
        generation=replica.generation,
        created=head.generations[-1].created,
        clusters=replica.model.count_by_state(),
        documents=replica.totals.documents,
        document_bytes=replica.totals.bytes,
        evicted_documents=replica.totals.evicted,
        oldest_arrival=get_oldest_arrival(replica),
        limits=head.limits,
        waiting=[
            description for accessor, description in PENDING_WORK.items() if accessor.exists(replica.store)
        ],
    )
