"""`shoal generations`: lists the stored generations, or rolls back to one."""

import click

from shoal.cli.options import with_settings
from shoal.settings.store import StoreSettings


@click.command()
@click.option(
    "--rollback", type=int, metavar="N", help="Publish a new generation with generation N's clustering."
)
@click.option("--dry-run", is_flag=True, help="With --rollback, show what would change and publish nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each generation.")
@with_settings(storage=StoreSettings)
def generations(rollback: int | None, dry_run: bool, as_json: bool, storage: StoreSettings) -> None:
    """List the generations that the store keeps, or roll back to one.

    A rollback carries ids, names and corrections over like any bootstrap, and loses no document.
    """
    from shoal.bootstrap.job import roll_back_generation
    from shoal.cli.progress import show_progress
    from shoal.cli.reports import print_generations, print_report
    from shoal.pipeline.pipeline import Pipeline
    from shoal.settings.bootstrap import BootstrapSettings
    from shoal.store.factory import open_store

    with open_store(storage, read_only=rollback is None or dry_run) as store:
        pipeline = Pipeline(store)
        pipeline.replica.sync_model()
        if rollback is not None:
            with show_progress() as progress:
                report = roll_back_generation(
                    pipeline, rollback, BootstrapSettings(dry_run=dry_run), progress
                )
        if rollback is None or as_json:
            print_generations(pipeline.replica.live_head.generations, as_json)
        else:
            print_report(report)
