"""A local Redis server."""

from collections.abc import Mapping
from pathlib import Path
from typing import override

import redis

from tools.servers.programs import find_program
from tools.servers.server import Server


class RedisServer(Server):
    """Redis with an append-only file.

    `options` are redis.conf directives, and are read at every start. See `Server` for `data_directory` and
    `port`.
    """

    def __init__(
        self,
        options: Mapping[str, object] | None = None,
        data_directory: Path | str | None = None,
        port: int | None = None,
    ) -> None:
        super().__init__(data_directory, port)
        self.options = {"appendonly": "yes", "save": "", **(options or {})}
        self.url = f"redis://{self.address}/0"

    def create_client(self) -> redis.Redis:
        """Return a new client of this server."""
        return redis.Redis.from_url(self.url)

    @override
    def prepare_command(self) -> list[str]:
        options = {"bind": "127.0.0.1", "port": self.port} | self.options
        flags = [part for name, value in options.items() for part in (f"--{name}", str(value))]
        return [find_program("redis-server"), *flags]

    @override
    def is_ready(self) -> bool:
        return "Ready to accept connections" in self.read_log()
