"""`shoal forget`: erases documents."""

import click

from shoal.cli.display import format_count
from shoal.cli.options import with_settings
from shoal.errors import ShoalError
from shoal.settings.store import StoreSettings


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@with_settings(storage=StoreSettings)
def forget(ids: tuple[str, ...], storage: StoreSettings) -> None:
    """Delete documents, and erase their text from samples and earlier generations.

    Backups and the input topic still contain the text.
    """
    from shoal.pipeline.pipeline import Pipeline
    from shoal.store.factory import open_store

    if invalid_ids := [id for id in ids if id != id.encode(errors="replace").decode()]:
        raise ShoalError(f"The id {invalid_ids[0]!r} is not valid Unicode.")
    unique_ids = list(dict.fromkeys(ids))
    with open_store(storage, create=False) as store:
        deleted_ids = set(Pipeline(store).forget_documents(unique_ids))
    click.echo(f"Forgot {format_count(len(deleted_ids), 'document')}.", err=True)
    if unknown_ids := [id for id in unique_ids if id not in deleted_ids]:
        listed_ids = ", ".join(map(repr, unknown_ids[:5])) + ", ..." * (len(unknown_ids) > 5)
        raise ShoalError(
            f"The store has no document {listed_ids}. If the id is correct, none of its data remains."
        )
