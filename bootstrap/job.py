"""The bootstrap job: read a corpus, cluster a sample of it, assign every document, and publish."""

import contextlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.corpus import Corpus
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, BootstrapParameters
from shoal.bootstrap.previous_generation import (
    filter_deleted_documents,
    get_generation_config,
    iter_retained_documents,
    load_previous_generation,
)
from shoal.bootstrap.proposal import propose_first_generation, propose_rebuild, propose_rollback
from shoal.bootstrap.publication import Publication
from shoal.bootstrap.report import BootstrapReport, BootstrapSummary
from shoal.bootstrap.sampling import draw_sample
from shoal.bootstrap.validation import GenerationRejected, check_corpus_size, check_separation
from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.pipeline.generations import PendingGeneration, record_bootstrap
from shoal.pipeline.pipeline import Pipeline
from shoal.progress import NULL_PROGRESS, Progress
from shoal.settings.bootstrap import BootstrapSettings
from shoal.store.base import StoreUnavailable
from shoal.store.records import BootstrapRecord


def run_bootstrap(
    pipeline: Pipeline,
    documents: Iterable[Document] | None,
    config: GenerationConfig,
    settings: BootstrapSettings,
    progress: Progress = NULL_PROGRESS,
    from_topic: bool = False,
    parameters: BootstrapParameters = DEFAULT_BOOTSTRAP_PARAMETERS,
) -> BootstrapReport:
    """Build and publish a generation, and return a report of what changed.

    Args:
        pipeline: The pipeline of the store to publish to.
        documents: The corpus, which is read once and retained. None uses the retained documents.
        config: The settings that override the live generation's.
        settings: The sample size, and whether the run is fresh, forced or dry.
        progress: Receives each stage.
        from_topic: Whether `documents` come from a Kafka topic. They may then update and delete each other,
            and only the first generation retains them; after that the workers do.
        parameters: The tuned values.

    Raises:
        GenerationRejected: A validation check failed, and the run is neither forced nor dry.
    """
    replica = pipeline.replica
    source = "store" if documents is None else "topic" if from_topic else "files"
    with (
        _open_pending_generation(pipeline, settings) as pending,
        Corpus(pipeline.limits, from_topic) as corpus,
    ):
        should_inherit = replica.try_sync_model() and not settings.fresh
        start_version = replica.totals.version
        previous_config = (
            get_generation_config(replica.live_head.generations[-1], replica.model)
            if should_inherit
            else GenerationConfig()
        )
        merged_config = config.merge_into(previous_config)
        documents = (
            iter_retained_documents(replica)
            if documents is None
            else filter_deleted_documents(replica, documents)
        )
        if source == "files" or not replica.head:
            documents = corpus.spool_documents(documents)
        sample, read_count = draw_sample(
            documents, settings.sample_size, merged_config.clustering.seed, progress, parameters
        )
        if not sample:
            raise ShoalError(f"There are no documents in the {source} to build from.")

        summary = BootstrapSummary(source, merged_config, len(corpus) or read_count)
        should_validate = replica.head and not settings.force
        rejection_reason = None
        if should_validate:
            rejection_reason = _enforce_check(
                check_corpus_size(replica.model, summary.documents, parameters), settings
            )
        if should_inherit:
            proposal = propose_rebuild(
                load_previous_generation(replica, sample),
                merged_config,
                config,
                progress,
                parameters,
            )
        else:
            proposal = propose_first_generation(sample, merged_config, progress, parameters)
        publication = Publication(replica, pending, proposal, start_version, settings.fresh)
        if should_validate and not rejection_reason:
            rejection_reason = _enforce_check(
                check_separation(replica.model, proposal.model, sample, parameters), settings
            )
        report = publication.publish_proposal(corpus, summary, progress)
        return replace(report, rejection_reason=rejection_reason, level_counts=proposal.level_counts)


def roll_back_generation(
    pipeline: Pipeline,
    number: int,
    settings: BootstrapSettings,
    progress: Progress = NULL_PROGRESS,
    parameters: BootstrapParameters = DEFAULT_BOOTSTRAP_PARAMETERS,
) -> BootstrapReport:
    """Publish a new generation with the settings and grouping of an earlier one, and return the report.

    Args:
        pipeline: The pipeline of the store to publish to.
        number: The number of an earlier generation that the store keeps.
        settings: The sample size, and whether the run is dry.
        progress: Receives each stage.
        parameters: The tuned values.
    """
    replica = pipeline.replica
    replica.sync_model()
    generations = {generation.number: generation for generation in replica.live_head.generations[:-1]}
    if number not in generations:
        numbers = " or ".join(map(str, generations))
        remedy = f"--rollback accepts {numbers}" if generations else "the store keeps no earlier generation"
        raise ShoalError(
            f"Cannot roll back to generation {number}: {replica.generation} is live, and {remedy}."
        )
    with _open_pending_generation(pipeline, settings) as pending:
        start_version = replica.totals.version
        model = replica.load_generation(generations[number])
        config = get_generation_config(generations[number], model)
        documents = iter_retained_documents(replica)
        sample, read_count = draw_sample(
            documents, settings.sample_size, config.clustering.seed, progress, parameters
        )
        proposal = propose_rollback(
            load_previous_generation(replica, sample), model, config, progress, parameters
        )
        publication = Publication(replica, pending, proposal, start_version, fresh=False)
        return publication.publish_proposal(
            None, BootstrapSummary(f"generation {number}", config, read_count), progress
        )


@contextlib.contextmanager
def _open_pending_generation(
    pipeline: Pipeline, settings: BootstrapSettings
) -> Iterator[PendingGeneration | None]:
    """Hold the bootstrap lease, and record the result for the workers' metrics. Yield None in a dry run."""
    if settings.dry_run:
        yield None
        return
    with pipeline.create_pending_generation() as pending:
        start_time = time.monotonic()
        result = "published"
        try:
            yield pending
        except BaseException as error:
            result = "refused" if isinstance(error, GenerationRejected) else "failed"
            raise
        finally:
            record = BootstrapRecord(
                time.time(), time.monotonic() - start_time, result, result == "published"
            )
            if pipeline.replica.head:
                with contextlib.suppress(StoreUnavailable):
                    record_bootstrap(pipeline.store, record)


def _enforce_check(rejection_reason: str | None, settings: BootstrapSettings) -> str | None:
    """Raise if there is a `rejection_reason`. A dry run returns it, and shows what --force would publish."""
    if rejection_reason and not settings.dry_run:
        raise GenerationRejected(
            f"The new generation was not published: {rejection_reason}. Use --force to publish it anyway."
        )
    return rejection_reason
