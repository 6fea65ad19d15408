"""`shoal backup`: copies the store to one file."""

import signal
from pathlib import Path

import click

from shoal.cli.options import with_settings
from shoal.cli.progress import show_progress
from shoal.settings.store import StoreSettings


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite FILE if it exists.")
@with_settings(storage=StoreSettings)
def backup(file: Path, replace: bool, storage: StoreSettings) -> None:
    """Copy the whole store into FILE. Workers may keep running."""
    from shoal.pipeline.backup import create_backup

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that SIGTERM resumes paused workers
    with show_progress() as progress:
        summary = create_backup(storage, file, replace, progress)
    click.echo(
        f"Backed up generation {summary.generation} and {summary.retained_count:,} documents to {file}.",
        err=True,
    )
