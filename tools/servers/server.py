"""The lifecycle that the Redis, Kafka and Prometheus servers share."""

import shutil
import subprocess
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from tools.servers.process import ChildProcess, find_free_port, wait_until


class Server(ABC):
    """A server process that keeps its port and its data across restarts.

    It stores its data in `data_directory` (None: a temporary directory) and listens on `port` (None: a free
    port). As a context manager, it starts on entry and closes on exit.
    """

    def __init__(self, data_directory: Path | str | None = None, port: int | None = None) -> None:
        self.is_temporary = data_directory is None
        self.data_directory = Path(
            data_directory or tempfile.mkdtemp(prefix=f"shoal-{type(self).__name__}-")
        ).resolve()
        self.data_directory.mkdir(parents=True, exist_ok=True)
        self.log_path = self.data_directory / "server.log"
        self.port = port or find_free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process: ChildProcess | None = None
        self._log_start_offset = 0

    @abstractmethod
    def prepare_command(self) -> list[str]:
        """Write the configuration files into the data directory, and return the server's command line."""

    @abstractmethod
    def is_ready(self) -> bool:
        """Return whether the server has logged that it accepts connections."""

    @property
    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def get_process(self) -> ChildProcess:
        """Return the most recently started process of the server."""
        if self.process is None:
            raise RuntimeError(f"{type(self).__name__} has no process: call start() first.")
        return self.process

    def start(self) -> None:
        """Start the server unless it is running, and block until it accepts connections."""
        if self.is_running:
            return
        command = self.prepare_command()
        with self.log_path.open("ab") as log_file:
            self._log_start_offset = log_file.tell()
            self.process = ChildProcess(
                command, cwd=self.data_directory, stdin=subprocess.DEVNULL, stdout=log_file, stderr=log_file
            )
        wait_until(
            lambda: not self.is_running or self.is_ready(), f"{self.log_path} to report start-up", timeout=180
        )
        if not self.is_running:
            raise RuntimeError(f"{type(self).__name__} exited during start-up:\n{self.read_log()[-3000:]}")

    def read_log(self) -> str:
        """Return the server's log output since its most recent start."""
        return self.log_path.read_bytes()[self._log_start_offset :].decode(errors="replace")

    def stop(self) -> None:
        """Shut the server down gracefully, if it is running."""
        if self.is_running:
            self.get_process().stop()

    def kill(self) -> None:
        """Kill the server with SIGKILL, if it is running."""
        if self.is_running:
            self.get_process().kill()
            self.get_process().wait()

    def restart(self) -> None:
        """Stop the server gracefully and start it again."""
        self.stop()
        self.start()

    def close(self) -> None:
        """Kill the server and delete its data directory if that is temporary; otherwise stop it."""
        if self.is_temporary:
            self.kill()
            shutil.rmtree(self.data_directory)
        else:
            self.stop()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()
