"""`shoal feed`: sends documents from files to Kafka."""

import click
from click.core import ParameterSource

from shoal.cli.display import format_count
from shoal.cli.options import with_settings
from shoal.settings.kafka import KafkaSettings, TopicSettings
from shoal.settings.reading import ReadingSettings


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@with_settings(kafka=KafkaSettings, creation=TopicSettings, reading=ReadingSettings)
def feed(
    paths: tuple[str, ...], kafka: KafkaSettings, creation: TopicSettings, reading: ReadingSettings
) -> None:
    """Send documents from files, or from - for standard input, to the input topic.

    Regardless of the file's field names, each message has `id`, `text` and `timestamp`, which a worker reads
    by default, and any kept fields. A field named by a SHOAL_*_FIELD variable is also sent under that name.
    """
    from shoal.cli.bad_rows import BadRowReporter
    from shoal.cli.progress import show_progress
    from shoal.documents.files import read_batches
    from shoal.kafka.input_producer import feed_documents

    with BadRowReporter() as bad_rows:
        with show_progress() as progress:
            batches = read_batches(paths, reading, bad_rows)
            sent_count = feed_documents(
                batches, kafka, creation, _get_field_aliases(reading), bad_rows, progress
            )
        click.echo(f"Sent {format_count(sent_count, 'document')} to {kafka.topic}.", err=True)


def _get_field_aliases(reading: ReadingSettings) -> dict[str, str]:
    """Return the field names that environment variables set, keyed by the default field name.

    Names set by flags are omitted: a flag describes only the file, whereas a worker probably runs with the
    same environment variables.
    """
    get_parameter_source = click.get_current_context().get_parameter_source
    field_names = {
        "id": reading.id_field,
        "text": next(iter(reading.text_field), None),
        "timestamp": reading.timestamp_field,
    }
    return {
        name: alias
        for name, alias in field_names.items()
        if alias and get_parameter_source(f"{name}_field") is ParameterSource.ENVIRONMENT
    }
