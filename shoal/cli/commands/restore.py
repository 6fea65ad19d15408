"""`shoal restore`: restores a backup into Redis or SQLite."""

from pathlib import Path

import click

from shoal.cli.options import with_settings
from shoal.cli.progress import show_progress
from shoal.settings.store import StoreSettings


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Overwrite the store if it has a model.")
@with_settings(storage=StoreSettings)
def restore(file: Path, replace: bool, storage: StoreSettings) -> None:
    """Restore the store from a FILE written by `shoal backup`. Stop its workers first.

    If FILE is damaged or the restore is interrupted, the store is unchanged.
    """
    from shoal.pipeline.backup import restore_backup

    with show_progress() as progress:
        summary = restore_backup(file, storage, replace, progress)
    click.echo(
        f"Restored generation {summary.generation} and {summary.retained_count:,} documents.", err=True
    )
