"""`make stack`: runs Redis, Kafka, Prometheus, a worker and the web server until Ctrl-C."""

import contextlib
import os
import shlex
import signal
import sys
import time
from pathlib import Path

import click

from shoal.demo import INITIAL, STREAM
from tools.servers import (
    ChildProcess,
    KafkaServer,
    ProgramUnavailableError,
    PrometheusServer,
    RedisServer,
    find_free_port,
)

ALERT_RULES_PATH = Path(__file__).parents[1] / "deploy" / "prometheus" / "alerts.yml"
SHOAL_EXECUTABLE = Path(sys.executable).with_name("shoal")

INSTRUCTIONS = """
  Page        http://127.0.0.1:{web_port}
  Prometheus  {prometheus}
  Metrics     http://127.0.0.1:{metrics_port}/metrics
  Kafka       {SHOAL_BROKERS}
  Redis       {SHOAL_STORE}

In another terminal, build a model and send it documents:

  . {script}
  shoal bootstrap {initial}
  shoal feed {stream}
  shoal clusters

Ctrl-C stops everything. The data stays in {data_directory}.
"""


@click.command()
@click.option(
    "--data-directory", "data_directory", type=Path, default=".stack", help="The servers' data directory."
)
@click.option(
    "--default-ports/--free-ports",
    "prefer_default_ports",
    default=True,
    help="Use the default ports (9092, 6379 and so on) where they are free, or only random free ports.",
)
def main(data_directory: Path, prefer_default_ports: bool) -> None:
    """Run Redis, Kafka, Prometheus, a worker and the web server until Ctrl-C."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as exit_stack:
            processes = start_stack(exit_stack, data_directory, prefer_default_ports)
            while not (exited := [name for name, process in processes.items() if process.poll() is not None]):
                time.sleep(0.5)
            raise click.ClickException(
                f"{exited[0]} exited unexpectedly. The servers' logs are in {data_directory}."
            )
    except (ProgramUnavailableError, RuntimeError) as error:
        raise click.ClickException(str(error)) from error


def start_stack(
    exit_stack: contextlib.ExitStack, data_directory: Path, prefer_default_ports: bool
) -> dict[str, ChildProcess]:
    """Start all processes, print the usage instructions, and return the processes by display name.

    `exit_stack` stops them in reverse order. The servers store their data under `data_directory`. With
    `prefer_default_ports`, a server listens on its default port if that is free.
    """

    def allocate_port(default_port: int) -> int:
        return find_free_port(default_port if prefer_default_ports else None)

    click.echo("Starting Redis, Kafka and Prometheus ...", err=True)
    redis = exit_stack.enter_context(
        RedisServer(data_directory=data_directory / "redis", port=allocate_port(6379))
    )
    kafka = exit_stack.enter_context(
        KafkaServer(data_directory=data_directory / "kafka", port=allocate_port(9092))
    )
    prometheus = exit_stack.enter_context(
        PrometheusServer(
            [ALERT_RULES_PATH],
            interval="5s",
            data_directory=data_directory / "prometheus",
            port=allocate_port(9090),
        )
    )
    processes = {
        "Redis": redis.get_process(),
        "Kafka": kafka.get_process(),
        "Prometheus": prometheus.get_process(),
    }

    variables = {"SHOAL_STORE": redis.url, "SHOAL_BROKERS": kafka.address}
    metrics_port, web_port = allocate_port(9464), allocate_port(8000)
    prometheus.set_scrape_targets(f"127.0.0.1:{metrics_port}")
    for name, arguments in {
        "The worker": ["worker", f"--metrics-port={metrics_port}"],
        "The web server": ["serve", f"--port={web_port}"],
    }.items():
        processes[name] = ChildProcess([SHOAL_EXECUTABLE, *arguments], env=os.environ | variables)
        exit_stack.callback(processes[name].stop)

    script_path = data_directory / "env"
    exports = [f"export {name}={value}\n" for name, value in variables.items()]
    script_path.write_text(
        "".join(exports) + f'export PATH={shlex.quote(str(SHOAL_EXECUTABLE.parent))}:"$PATH"\n'
    )
    paths = {"script": script_path, "data_directory": data_directory, "initial": INITIAL, "stream": STREAM}
    quoted_paths = {name: shlex.quote(os.path.relpath(path)) for name, path in paths.items()}
    ports = {"web_port": web_port, "metrics_port": metrics_port}
    click.echo(INSTRUCTIONS.format(prometheus=prometheus.url, **ports, **variables, **quoted_paths))
    return processes


if __name__ == "__main__":
    main()
