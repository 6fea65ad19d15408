"""`shoal bootstrap`: clusters a corpus and publishes a generation."""

from typing import Any

import click
from click.core import ParameterSource

from shoal.cli.options import with_settings
from shoal.settings.bootstrap import BootstrapSettings, SourceSettings
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import RetentionSettings, StoreSettings
from shoal.settings.text import TextSettings


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@with_settings(
    clustering=ClusteringSettings,
    source=SourceSettings,
    job=BootstrapSettings,
    store=StoreSettings,
    retention=RetentionSettings,
    reading=ReadingSettings,
    text=TextSettings,
    cfowp=CfowpSettings,
    kafka=KafkaSettings,
)
def bootstrap(
    clustering: ClusteringSettings, text: TextSettings, cfowp: CfowpSettings, **runner_arguments: Any
) -> None:
    """Cluster files, the retained documents or a Kafka topic, and publish the result as a generation.

    If the store has a model, its ids, names, corrections and settings carry over, and running workers
    switch to the new generation automatically.
    """
    from shoal.bootstrap.configuration import GenerationConfig
    from shoal.cli.bootstrapping import BootstrapRunner

    context = click.get_current_context()
    explicit_names = (
        name for name in context.params if context.get_parameter_source(name) != ParameterSource.DEFAULT
    )
    BootstrapRunner(
        config=GenerationConfig(clustering, text, cfowp, frozenset(explicit_names)), **runner_arguments
    ).run_command()
