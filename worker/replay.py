"""Reprocesses dead letters or a range of the input topic.

A replay commits no offset and writes no dead letter. An interrupted replay can be repeated: the documents
that it already stored get the outcome `duplicate`.
"""

import contextlib
from collections import Counter

from shoal.documents.records import Assignment
from shoal.kafka.admin import KafkaAdmin, Topics
from shoal.kafka.publisher import Publisher
from shoal.kafka.range_reader import RangeReader
from shoal.kafka.serialisation import REPLAY_HEADER, build_assignment_records
from shoal.pipeline.batch import Batch
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.staged_documents import find_deletions
from shoal.pipeline.state.transaction import Transaction
from shoal.pipeline.stopwatch import Stopwatch
from shoal.progress import Progress
from shoal.settings.clustering import StreamSettings
from shoal.store import tables
from shoal.store.factory import open_store
from shoal.worker.configuration import Configuration
from shoal.worker.replay_input import Candidate, OnBadRow, ReplayInput, Selection
from shoal.worker.write_history import WriteHistory

SUPERSEDED = "superseded"


class ConcurrentInsert(Exception):
    """Another process stored a document after the check had found its id absent."""


def replay_records(
    configuration: Configuration, selection: Selection, on_bad_row: OnBadRow, progress: Progress
) -> Counter[str]:
    """Apply each selected record that is the latest write to its document, and publish its assignment.

    Args:
        configuration: The store, Kafka and decoding settings.
        selection: The records to replay.
        on_bad_row: Called once for each selected record that cannot be decoded.
        progress: Receives the stages and record counts.

    Returns:
        The number of records per outcome, including `SUPERSEDED`. Zero counts are omitted.
    """
    outcome_counts = Counter[str]()
    topics = Topics.from_settings(configuration.kafka, configuration.store.namespace)
    with (
        open_store(configuration.store, create=False) as store,
        KafkaAdmin(configuration.kafka) as admin,
        RangeReader(configuration.kafka) as reader,
        RangeReader(configuration.kafka) as lookup_reader,
        contextlib.closing(Publisher(configuration.kafka, transactional_id=None)) as publisher,
    ):
        pipeline = Pipeline(store, configuration.stream, configuration.updates)
        pipeline.replica.sync_model()
        # The selection is fixed first, so the history covers all that was published before its last record.
        replay_input = ReplayInput(configuration, selection, admin)
        admin.require_topic(topics.assignments)
        history = WriteHistory(admin, lookup_reader, topics, pipeline.keep_first)
        progress.start_stage(f"Reading {replay_input.topic}")
        history.read_dead_letters()
        candidate_count = 0
        for candidates in replay_input.read_batches(reader, lookup_reader, on_bad_row):
            for candidate in candidates:
                history.add_candidate(candidate)
            candidate_count += len(candidates)
            progress.advance(len(candidates))
        if not candidate_count:
            return outcome_counts
        progress.start_stage(f"Reading {topics.assignments}")
        history.read_assignments(progress)
        progress.start_stage(f"Replaying {replay_input.topic}", candidate_count)
        for candidates in replay_input.read_batches(reader, lookup_reader, lambda _: None):
            history.read_assignments()
            applied, assignments = _apply_latest_writes(pipeline, configuration.stream, history, candidates)
            output_records = build_assignment_records(
                topics, assignments, [candidate.record for candidate in applied]
            )
            for output_record in output_records:
                output_record.headers = [*(output_record.headers or ()), REPLAY_HEADER]
            publisher.publish(output_records)
            outcome_counts.update(assignment.outcome for assignment in assignments)
            outcome_counts[SUPERSEDED] += len(candidates) - len(applied)
            progress.advance(len(candidates))
    return +outcome_counts


def _apply_latest_writes(
    pipeline: Pipeline, settings: StreamSettings, history: WriteHistory, candidates: list[Candidate]
) -> tuple[list[Candidate], list[Assignment]]:
    """Store the `candidates` that are not superseded, and return them with their assignments.

    The check is part of the transaction, so it runs again whenever another writer changes what it read.
    """
    ids = [candidate.document.id for candidate in candidates]
    applied: list[Candidate] = []
    batch: Batch | None = None

    def prepare_transaction(transaction: Transaction) -> list[Assignment]:
        nonlocal applied, batch
        stored_documents, deletions = transaction.find_documents(ids), find_deletions(transaction.store, ids)
        latest_candidates = [
            candidate
            for id, candidate in zip(ids, candidates, strict=True)
            if not history.is_superseded(candidate, stored_documents.get(id), deletions.get(id))
        ]
        if batch is None or latest_candidates != applied:  # otherwise a retry reuses the batch's vectors
            applied, documents = latest_candidates, [candidate.document for candidate in latest_candidates]
            batch = Batch(documents, settings, pipeline.keep_first, Stopwatch())
        assignments = batch.prepare_transaction(transaction)
        if transaction.pages.page_by_id.keys() - stored_documents.keys():  # the batch looks up the ids again
            raise ConcurrentInsert
        # Deleting an id that is not retained changes no page, so it needs its own precondition.
        applied_ids = {candidate.document.id for candidate in applied}
        tables.DELETIONS.require_absent(transaction.write, applied_ids - deletions.keys())
        return assignments

    while True:
        with contextlib.suppress(ConcurrentInsert):
            # With a checkpoint, even an empty one, the caller must publish the assignments.
            assignments = pipeline.commit_batch(prepare_transaction, lambda _: ())
            return applied, assignments
