"""`shoal status`: reports the state and the problems of the store, the brokers and the Kafka topics."""

import dataclasses
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from shoal.cli.display import describe_eviction, echo_json
from shoal.cli.options import format_duration, with_settings
from shoal.errors import ShoalError
from shoal.settings.kafka import KafkaSettings
from shoal.settings.store import StoreSettings
from shoal.store.schema import FORMAT

if TYPE_CHECKING:
    from shoal.kafka.status import BrokerReport
    from shoal.pipeline.status import StoreReport


@click.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_settings(storage=StoreSettings, kafka=KafkaSettings)
def status(as_json: bool, storage: StoreSettings, kafka: KafkaSettings) -> None:
    """Diagnose the store, the broker, the topics and the lag. Exits with 1 if anything is wrong.

    Kafka is checked only if a Kafka setting is specified or a worker has used the store.
    """
    from shoal.pipeline.status import diagnose_store

    store = None
    broker = None
    problems = []
    try:
        store = diagnose_store(storage)
        problems += store.problems
    except ShoalError as error:
        problems.append(str(error))
    if _has_explicit_setting(kafka) or (store and store.has_had_a_worker):
        from shoal.kafka.status import build_broker_report

        try:
            broker = build_broker_report(kafka, storage.namespace)
            problems += broker.problems
        except ShoalError as error:
            problems.append(str(error))
    if as_json:
        echo_json({"store": store, "broker": broker, "problems": problems})
    else:
        rows = [*(_build_store_rows(store) if store else ()), *(_build_broker_rows(broker) if broker else ())]
        for name, value in [*rows, *(("Problem", problem) for problem in problems)]:
            click.echo(f"{name:15} {value}")
    sys.exit(1 if problems else 0)


def _has_explicit_setting(settings: KafkaSettings) -> bool:
    get_parameter_source = click.get_current_context().get_parameter_source
    return any(
        get_parameter_source(field.name) != ParameterSource.DEFAULT for field in dataclasses.fields(settings)
    )


def _build_store_rows(report: StoreReport) -> Iterator[tuple[str, str]]:
    limit = f" of {_format_megabytes(report.limit_bytes)}" if report.limit_bytes else ""
    yield (
        "Store",
        f"{report.name}, namespace {report.namespace}, {_format_megabytes(report.used_bytes)}{limit}",
    )
    if model := report.model:
        if model.format < FORMAT:
            yield "Format", f"{model.format}; `shoal migrate` or the next write migrates it to {FORMAT}"
        yield "Generation", f"{model.generation}, made {_format_age(model.created)}"
        yield "Clusters", ", ".join(f"{count:,} {state}" for state, count in model.clusters.items())
        limits = model.limits
        age = f", {format_duration(timedelta(seconds=limits.age))}" if limits.age else ""
        yield "Retained", f"{model.documents:,} documents, {_format_megabytes(model.document_bytes)}"
        if model.evicted_documents:
            yield "Evicted", describe_eviction(model.evicted_documents, model.oldest_arrival)
        yield "Limits", f"{limits.documents:,} documents, {_format_megabytes(limits.bytes)}{age}"
        if model.waiting:
            yield "Waiting", "; ".join(model.waiting)
    if last_bootstrap := report.last_bootstrap:
        yield (
            "Last bootstrap",
            f"{_format_age(last_bootstrap.time)}, in {last_bootstrap.seconds:.0f} s: {last_bootstrap.result}",
        )


def _build_broker_rows(report: BrokerReport) -> Iterator[tuple[str, str]]:
    yield "Brokers", str(report.brokers)
    for topic, partitions in report.topics.items():
        yield "Topic", f"{topic}, {f'partitions: {partitions}' if partitions else 'missing'}"
    yield "Workers", str(report.workers)
    yield "Lag", f"{sum(report.lag.values()):,} records"
    yield "Dead letters", f"at most {report.dead_letters:,}" if report.dead_letters else "none"


def _format_megabytes(byte_count: int) -> str:
    return f"{byte_count / 2**20:,.1f} MB"


def _format_age(unix_time: float) -> str:
    seconds = max(0.0, time.time() - unix_time)
    unit, unit_seconds = next(
        (unit for unit in (("d", 86_400), ("h", 3600), ("min", 60)) if seconds >= 2 * unit[1]), ("s", 1)
    )
    return f"{seconds // unit_seconds:.0f} {unit} ago"
