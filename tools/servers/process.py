"""Child processes that cannot outlive their parent, port allocation and polling."""

import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, override

# Below the kernel's ephemeral port range, so that no client takes the port of a restarting server.
PORT_RANGE = range(10_000, 32_000)
_allocated_ports: set[int] = set()


def find_free_port(preferred_port: int | None = None) -> int:
    """Return a free loopback port that no earlier call returned: `preferred_port` if it qualifies."""
    port = preferred_port
    while not port or port in _allocated_ports or not is_port_free(port):
        port = random.SystemRandom().choice(PORT_RANGE)
    _allocated_ports.add(port)
    return port


def is_port_free(port: int) -> bool:
    """Return whether a server can bind `port` on the loopback interface."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def wait_until[T](condition: Callable[[], T], description: str, timeout: float = 60) -> T:
    """Poll `condition` and return its first truthy result.

    Raise TimeoutError after `timeout` seconds. `description` names the awaited event in the error message.
    """
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout} s waiting for {description}.")
        time.sleep(0.1)
    return value


class ChildProcess(subprocess.Popen[Any]):
    """A `Popen` of `command` and `options` that is killed when this process exits, even on SIGKILL.

    A watchdog process waits for EOF on a pipe that only this process holds open, and then kills the child's
    process group. Linux's PDEATHSIG is unsuitable: it fires when the *thread* that started the child exits.
    """

    def __init__(self, command: Sequence[str | Path], **options: Any) -> None:
        # Both run in new sessions, so that Ctrl-C reaches only the parent, which stops its children in order.
        super().__init__(command, start_new_session=True, **options)
        self._watchdog = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 -{self.pid}"],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @override
    def poll(self) -> int | None:
        super().poll()
        self._stop_watchdog_if_exited()
        return self.returncode

    @override
    def wait(self, timeout: float | None = None) -> int:
        exit_code = super().wait(timeout)
        self._stop_watchdog_if_exited()
        return exit_code

    def stop(self, timeout: float = 30) -> int:
        """Send SIGTERM, then SIGKILL after `timeout` seconds, and return the exit code."""
        self.terminate()
        self.send_signal(signal.SIGCONT)  # a suspended process cannot handle SIGTERM
        try:
            return self.wait(timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            return self.wait()

    def _stop_watchdog_if_exited(self) -> None:
        """Stop the watchdog if the child has exited, because an unrelated process may reuse its PID."""
        if self.returncode is not None:
            self._watchdog.kill()
            self._watchdog.wait()
            assert self._watchdog.stdin
            self._watchdog.stdin.close()
