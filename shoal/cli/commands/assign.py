"""`shoal assign`: runs the pipeline's batch step on files."""

import gc
import itertools
import logging
import sys

import click

from shoal.cli.bad_rows import BadRowReporter
from shoal.cli.options import with_setting, with_settings
from shoal.cli.write_errors import OutputError
from shoal.settings.clustering import ClusteringSettings, Granularity, StreamSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import RetentionSettings, StoreSettings, UpdateSettings
from shoal.settings.text import TextSettings

log = logging.getLogger(__name__)

# More objects than one batch allocates, so that they are freed before the garbage collector scans them.
GC_THRESHOLD = 100_000


@click.command()
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@with_settings(
    storage=StoreSettings,
    reading=ReadingSettings,
    stream=StreamSettings,
    updates=UpdateSettings,
    retention=RetentionSettings,
    text=TextSettings,
)
@with_setting(ClusteringSettings, "granularity")
@with_setting(ClusteringSettings, "seed")
def assign(
    paths: tuple[str, ...],
    storage: StoreSettings,
    reading: ReadingSettings,
    stream: StreamSettings,
    updates: UpdateSettings,
    retention: RetentionSettings,
    text: TextSettings,
    granularity: Granularity,
    seed: int,
) -> None:
    """Assign documents to clusters, and update the model with them.

    Prints one assignment per line, after it is stored. PATH is a file, a directory, or - for standard input.
    A store with no model starts cold; the text settings, --granularity and --seed apply only then.
    """
    gc.set_threshold(GC_THRESHOLD)

    import msgspec

    from shoal.documents.files import read_batches
    from shoal.pipeline.pipeline import MAX_BATCH_SIZE, Pipeline
    from shoal.store.factory import open_store
    from shoal.vectors.words import validate_text_settings

    clustering = ClusteringSettings(seed=seed, granularity=granularity)
    encoder = msgspec.json.Encoder()
    output = sys.stdout.buffer
    with BadRowReporter() as bad_rows:
        batches = read_batches(paths, reading, bad_rows, MAX_BATCH_SIZE)
        # Read before opening the store, so that unreadable input does not create one.
        if (first_batch := next(batches, None)) is None:
            log.warning("The input contains no documents.")
            return
        with open_store(storage) as store:
            pipeline = Pipeline(store, stream, updates, retention)
            if not pipeline.replica.try_sync_model():
                text = validate_text_settings(text, [document.text or "" for document in first_batch])
            if pipeline.create_cold_start_model(text, clustering):
                log.info("The store %s had no model, so it starts cold.", store.name)
            elif text not in (TextSettings(), pipeline.replica.model.space.settings):
                log.warning(
                    "The text settings are ignored: the model has its own. `shoal bootstrap` changes them."
                )
            pipeline.check_granularity(granularity)
            gc.freeze()  # otherwise every full collection, including at exit, scans numba's many objects
            try:
                for documents in itertools.chain([first_batch], batches):
                    for assignments in pipeline.process_stream(documents):
                        output.write(encoder.encode_lines(assignments))
                        output.flush()
                pipeline.finish_maintenance()
            except OutputError as error:
                raise OutputError(
                    f"{error.message} The last batch is stored, but its output is incomplete. `shoal export` "
                    "prints the stored assignments. Running this command again assigns the remaining input, "
                    "and prints the stored documents as duplicates."
                ) from error
            finally:
                pipeline.lease.release()
