"""`shoal replay`: reprocesses dead letters or input records."""

from datetime import timedelta
from typing import Any

import click

from shoal.cli.options import Duration, with_settings
from shoal.errors import ShoalError
from shoal.settings.clustering import StreamSettings
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import StoreSettings, UpdateSettings

OFFSET_TYPE = click.IntRange(0, 2**62)


@click.command()
@click.option(
    "--input", "from_input_topic", is_flag=True, help="Replay the input topic instead of the dead letters."
)
@click.option("--since", type=Duration(), help="Only records newer than this duration, such as 6h.")
@click.option("--partition", type=click.IntRange(0), help="Only records of this input partition.")
@click.option("--from-offset", type=OFFSET_TYPE, help="The first input offset to replay; needs --partition.")
@click.option("--to-offset", type=OFFSET_TYPE, help="The last input offset to replay; needs --partition.")
@with_settings(
    store=StoreSettings,
    kafka=KafkaSettings,
    reading=ReadingSettings,
    stream=StreamSettings,
    updates=UpdateSettings,
)
def replay(
    from_input_topic: bool,
    since: timedelta | None,
    partition: int | None,
    from_offset: int | None,
    to_offset: int | None,
    **settings: Any,
) -> None:
    """Process dead letters, or a range of the input, again.

    Pass the settings needed to read them, such as a corrected --text-field. Workers may keep running.
    """
    if partition is None and (from_offset, to_offset) != (None, None):
        raise ShoalError("--from-offset and --to-offset apply to one partition: add --partition.")
    offsets = range(from_offset or 0, 2**62 if to_offset is None else to_offset + 1)
    if not offsets:
        raise ShoalError(f"--to-offset {to_offset} is before --from-offset {from_offset}.")

    from shoal.cli.bad_rows import BadRowReporter
    from shoal.cli.progress import show_progress
    from shoal.worker.configuration import Configuration
    from shoal.worker.replay import replay_records
    from shoal.worker.replay_input import Selection

    selection = Selection(from_input_topic, since, partition, offsets)
    with BadRowReporter() as bad_rows:
        with show_progress() as progress:
            outcomes = replay_records(Configuration(**settings), selection, bad_rows, progress)
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
        click.echo(f"Replayed: {counts or 'nothing'}.", err=True)
