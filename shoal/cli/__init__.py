"""The `shoal` command. Each module of `commands` defines the subcommand of the same name."""

import importlib
import logging
import pkgutil
from typing import Any, override

import click

from shoal.cli import commands
from shoal.cli.write_errors import report_write_errors, wrap_standard_streams
from shoal.errors import ShoalError


class LazyCommandGroup(click.Group):
    """Imports each subcommand on demand, and reports a ShoalError or a failed write as a one-line error."""

    @override
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    @override
    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{name}"), name)
        return command

    @override
    def main(self, *args: Any, **kwargs: Any) -> Any:
        wrap_standard_streams()
        return super().main(*args, **kwargs)

    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            with report_write_errors():
                return super().invoke(ctx)
        except ShoalError as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="shoal")
def main() -> None:
    """Cluster a stream of documents into named topics.

    Start with `shoal demo`. Every setting is both a flag and an environment variable: --store is SHOAL_STORE.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("shoal")
    logger.handlers = [handler]
    logger.setLevel(logging.INFO)
