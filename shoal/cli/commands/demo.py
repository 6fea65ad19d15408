"""`shoal demo`: clusters the bundled sample in a temporary store."""

import shutil
import tempfile
from pathlib import Path

import click

from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings
from shoal.settings.web import WebSettings

MAX_CONSOLE_WIDTH = 110
NEXT_STEPS = """
Now with your own documents:
  shoal bootstrap tickets.csv
  shoal assign new-tickets.csv
  shoal serve"""


@click.command()
@click.option("--serve", is_flag=True, help="Then serve the result on the web page, until Ctrl-C.")
@click.option(
    "--port", default=WebSettings.port, show_default=True, help="Port of the web page, on loopback."
)
def demo(serve: bool, port: int) -> None:
    """Watch Shoal find a new topic in a bundled sample.

    It needs no service and leaves no store behind.
    """
    if not serve:
        _run_demo(StoreSettings(":memory:"))
        return

    from shoal.web import server
    from shoal.web.live import ModelProvider

    with (
        server.create_listener(WebSettings(port=port)) as listener,
        tempfile.TemporaryDirectory() as directory,
    ):
        storage = StoreSettings(str(Path(directory, "demo.db")))
        _run_demo(storage)
        click.echo()
        server.run_server(ModelProvider(storage, StreamSettings(), read_only=False), listener, token=None)


def _run_demo(storage: StoreSettings) -> None:
    from rich.console import Console

    from shoal.demo.story import Demo
    from shoal.store.factory import open_store

    terminal_width = shutil.get_terminal_size((MAX_CONSOLE_WIDTH, 24)).columns
    console = Console(width=min(terminal_width, MAX_CONSOLE_WIDTH), highlight=False)
    with open_store(storage) as store:
        Demo(store, console).run_demo()
    console.print(NEXT_STEPS)
