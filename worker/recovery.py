"""Restores writes that the store lost, from the input topic and the published assignments and events.

Recovery assigns no document and publishes no outcome, because those records already have one.
"""

import contextlib
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec

from shoal.clusters.labelling.labels import UNNAMED_LABEL
from shoal.clusters.model.cluster import Event
from shoal.documents.messages import MessageDecoder
from shoal.documents.records import Assignment, Document
from shoal.kafka.compat import ConsumerRecord
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import REPLAY_HEADER, build_store_header, decode_event, decode_records
from shoal.pipeline.outbox import Outbox
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.recovery import recover_clusters, recover_documents
from shoal.pipeline.state.checkpoints import OffsetCheckpoint, PartitionOwnership
from shoal.worker.kafka_clients import KafkaClients
from shoal.worker.monitoring.health import Health
from shoal.worker.monitoring.metrics import Metrics
from shoal.worker.sinks.relay import PUBLISH_DELAY_SECONDS

logger = logging.getLogger(__name__)

SEARCH_BATCH_SIZE = 5000

AssignmentsByOffset = dict[int, Assignment]
decode_assignment = msgspec.json.Decoder(Assignment).decode


@dataclass(frozen=True)
class RecoveryManager:
    """Replays published results into a store that is behind the consumer group."""

    clients: KafkaClients
    pipeline: Pipeline
    outbox: Outbox
    decoder: MessageDecoder
    metrics: Metrics
    health: Health

    def recover_offsets(self, ownership: PartitionOwnership, lost_offsets: range) -> None:
        """Restore the documents at `lost_offsets` of the partition in `ownership`, and their clusters.

        This is idempotent, because a document is replaced only by a higher version.
        """
        clients, pipeline = self.clients, self.pipeline
        recovered_count, expected_count = 0, 0
        earliest_time, latest_time = math.inf, 0.0
        with RangeReader(clients.settings) as output_reader, RangeReader(clients.settings) as input_reader:
            events = read_latest_events(clients, output_reader, pipeline.replica.live_head.id)
            events_were_lost = recover_clusters(pipeline.writer, events)
            for published in read_published_assignments(
                clients, output_reader, ownership.partition, lost_offsets
            ):
                documents, assignments = read_source_documents(
                    clients, input_reader, self.decoder, ownership.partition, published
                )
                recover_documents(
                    pipeline,
                    documents,
                    assignments,
                    [OffsetCheckpoint(ownership, lost_offsets.start, clients.input.id)],
                )
                recover_clusters(pipeline.writer, _build_placeholder_events(published.values()))
                self.metrics.recovered.inc(len(documents))
                recovered_count += len(documents)
                expected_count += len(published)
                write_times = _get_write_times(published.values())
                earliest_time = min([earliest_time, *write_times])
                latest_time = max([latest_time, *write_times])
                self.health.record_heartbeat()
        # If the loss exceeds the publish delay, the store may also have lost published reassignments.
        if events_were_lost or latest_time - earliest_time > PUBLISH_DELAY_SECONDS:
            self.outbox.restart_backfill()
        if expected_count:
            logger.warning(
                "The store lost its writes for %s partition %d, offsets %d to %d. "
                "%d of their %d documents were put back from Kafka.",
                ownership.topic,
                ownership.partition,
                lost_offsets.start,
                lost_offsets.stop - 1,
                recovered_count,
                expected_count,
            )


def _build_placeholder_events(assignments: Iterable[Assignment]) -> list[Event]:
    """Return a `spawned` event for each cluster id in `assignments`.

    Every published id must resolve, including one that appeared only in `also`.
    """
    cluster_ids = {
        id
        for assignment in assignments
        for id in (assignment.cluster, *(candidate.cluster for candidate in assignment.also))
        if id
    }
    return [Event("spawned", id, UNNAMED_LABEL, "provisional") for id in cluster_ids]


def _get_write_times(assignments: Iterable[Assignment]) -> list[float]:
    """Return the write times of `assignments`, in Unix seconds.

    A version is the write time in microseconds. Duplicates are skipped, because they repeat an old version.
    """
    return [
        assignment.version / 1e6
        for assignment in assignments
        if assignment.version and assignment.outcome != "duplicate"
    ]


def read_latest_events(clients: KafkaClients, reader: RangeReader, store_id: str) -> list[Event]:
    """Return the latest event that the store `store_id` published for each cluster.

    `reader` reads the entire clusters topic of `clients`.
    """
    topic, store_header = clients.topics.clusters, build_store_header(store_id)
    batches = reader.read(topic, clients.admin.get_offset_ranges(topic))
    value_by_key = {
        record.key: record.value for batch in batches for record in batch if store_header in record.headers
    }
    return list(map(decode_event, value_by_key.values()))


def read_published_assignments(
    clients: KafkaClients, reader: RangeReader, partition: int, offsets: range
) -> Iterator[AssignmentsByOffset]:
    """Yield the published assignments of a range of input records, in batches.

    The first assignment is located by searching backwards from the end of the assignments topic.

    Args:
        clients: Supplies the topic names and offset ranges.
        reader: Reads the assignments topic, and is in use until the last batch.
        partition: The input partition.
        offsets: The input offsets.
    """
    topic = clients.topics.assignments
    offset_ranges = clients.admin.get_offset_ranges(topic)
    output_partition = partition % len(offset_ranges)
    log_range = offset_ranges[output_partition]
    start = log_range.stop
    while start > log_range.start:
        window = range(max(log_range.start, start - SEARCH_BATCH_SIZE), start)
        start = window.start
        records = [record for batch in reader.read(topic, {output_partition: window}) for record in batch]
        if any(
            offset < offsets.start
            for offset in _decode_worker_assignments(records, clients.topics.input, partition)
        ):
            break
    for records in reader.read(topic, {output_partition: range(start, log_range.stop)}):
        assignments = _decode_worker_assignments(records, clients.topics.input, partition)
        if selected := {
            offset: assignment for offset, assignment in assignments.items() if offset in offsets
        }:
            yield selected


def read_source_documents(
    clients: KafkaClients,
    reader: RangeReader,
    decoder: MessageDecoder,
    partition: int,
    published: AssignmentsByOffset,
) -> tuple[list[Document], list[Assignment]]:
    """Read the input documents of published assignments.

    Args:
        clients: Supplies the input topic's name and id.
        reader: Reads the input topic.
        decoder: Converts records to documents.
        partition: The input partition.
        published: The assignments by input offset. Must not be empty.

    Returns:
        The documents and their assignments, in the same order. An assignment is omitted if its record no
        longer exists, or has another document id, which means that the topic was recreated.
    """
    documents, assignments = [], []
    for records in reader.read(clients.topics.input, {partition: range(min(published), max(published) + 1)}):
        decoded = decode_records(decoder, records, clients.input.id)
        for record, document in zip(decoded.accepted, decoded.documents, strict=True):
            assignment = published.get(record.offset)
            if assignment and assignment.id == document.id:
                documents.append(document)
                assignments.append(assignment)
    return documents, assignments


def _decode_worker_assignments(
    records: Iterable[ConsumerRecord], topic: str, partition: int
) -> AssignmentsByOffset:
    """Return the assignments that workers published for `partition` of the input `topic`.

    Reassignments, replays and records from other producers are skipped.
    """
    assignments = {}
    for record in records:
        with contextlib.suppress(msgspec.DecodeError):
            assignment = decode_assignment(record.value or b"")
            source = None if REPLAY_HEADER in record.headers else assignment.source
            if source and (source.topic, source.partition) == (topic, partition):
                assignments[source.offset] = assignment
    return assignments
