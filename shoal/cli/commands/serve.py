"""`shoal serve`: runs the web server."""

import click

from shoal.cli.options import with_settings
from shoal.settings.clustering import StreamSettings
from shoal.settings.store import StoreSettings
from shoal.settings.web import WebSettings


@click.command()
@with_settings(storage=StoreSettings, web=WebSettings, stream=StreamSettings)
def serve(storage: StoreSettings, web: WebSettings, stream: StreamSettings) -> None:
    """Show the topics live in a browser, and serve the HTTP API.

    Waits for a store that is unavailable or has no model yet. Pass the workers' stream settings, so that it
    classifies a text as they would.
    """
    from shoal.web import server
    from shoal.web.live import ModelProvider

    with server.create_listener(web) as listener:
        server.run_server(ModelProvider(storage, stream, web.read_only), listener, web.token)
