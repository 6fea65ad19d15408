"""`shoal migrate`: converts a store to the current format."""

import click

from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings


@click.command()
@with_settings(storage=StoreSettings)
def migrate(storage: StoreSettings) -> None:
    """Convert the store to the current format now; otherwise the first write does it.

    Workers of an older release then stop. If the command is interrupted, run it again.
    """
    from shoal.pipeline.migrations import migrate_store
    from shoal.pipeline.state.writer import Writer
    from shoal.store.factory import open_store

    with open_store(storage, create=False) as store:
        writer = Writer(store)
        writer.replica.sync_model()
        migrate_store(writer)
    click.echo(f"The store {store.name} has format {writer.replica.data_format}.", err=True)
