"""`shoal resolve`: maps cluster ids to their live successors."""

import click

from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@with_settings(storage=StoreSettings)
def resolve(ids: tuple[str, ...], storage: StoreSettings) -> None:
    """Print the live cluster that each id resolves to.

    Prints one line per id: the id itself, its successor, or `retired` if it has none.
    """
    from shoal.pipeline.state.replica import open_replica

    with open_replica(storage) as replica:
        click.echo("\n".join(replica.resolve_id(id) or "retired" for id in ids))
