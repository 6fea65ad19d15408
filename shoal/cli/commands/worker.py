"""`shoal worker`: runs a Kafka worker."""

from typing import Any

import click

from shoal.cli.options import with_setting, with_settings
from shoal.errors import ShoalError
from shoal.settings.clustering import ClusteringSettings, Granularity, StreamSettings
from shoal.settings.kafka import KafkaSettings, TopicSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import RetentionSettings, StoreSettings, UpdateSettings
from shoal.settings.text import TextSettings
from shoal.settings.worker import WorkerSettings


@click.command()
@click.option(
    "--preview", is_flag=True, help="Show the fields extracted from the newest messages, and commit nothing."
)
@with_settings(
    store=StoreSettings,
    kafka=KafkaSettings,
    creation=TopicSettings,
    worker=WorkerSettings,
    reading=ReadingSettings,
    stream=StreamSettings,
    updates=UpdateSettings,
    retention=RetentionSettings,
    text=TextSettings,
)
@with_setting(ClusteringSettings, "granularity")
def worker(preview: bool, granularity: Granularity, **settings: Any) -> None:
    """Cluster a Kafka topic until stopped. Start several to share the work.

    The text settings and --granularity apply only to --cold-start; a bootstrapped model has its own.
    """
    if preview:
        from shoal.kafka.serialisation import encode_json
        from shoal.worker.preview import preview_messages

        for message in preview_messages(settings["kafka"], settings["reading"]):
            click.echo(encode_json(message))
        return
    if not settings["store"].store:
        raise ShoalError("Name the store that all workers share, with --store or SHOAL_STORE.")

    from shoal.worker.configuration import Configuration
    from shoal.worker.main import run_until_signalled

    run_until_signalled(Configuration(**settings, clustering=ClusteringSettings(granularity=granularity)))
