"""Settings of the page and the HTTP API."""

import ipaddress
import re
from dataclasses import dataclass

from shoal.errors import ShoalError
from shoal.settings import Settings, setting


def is_loopback(host: str) -> bool:
    """Return whether `host` is `localhost` or a loopback IP address."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class WebSettings(Settings):
    """Where the page and the HTTP API listen, and who may use them."""

    host: str = setting("127.0.0.1", "Address to listen on. A non-loopback address requires --token.")
    port: int = setting(8000, "Port to listen on; 0 selects a free port.", minimum=0, maximum=65_535)
    token: str | None = setting(
        None,
        "Secret that every API request must send. Use the variable: flags are visible in the process list.",
        secret=True,
    )
    read_only: bool = setting(False, "Reject corrections.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.token and not is_loopback(self.host):
            raise ShoalError(
                f"--host {self.host!r} would show the documents to other machines. "
                "Set SHOAL_TOKEN to a secret, such as the output of `openssl rand -hex 24`."
            )
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise ShoalError("--token must fit in a header: ASCII only, with no space or line break.")
