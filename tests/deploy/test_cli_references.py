"""The deployment files reference only commands, flags and variables that exist."""

import re

import click

from shoal.cli import main
from tests.deploy.files import DEPLOY_DIRECTORY, ROOT, read_compose_services, read_pod_templates
from tools.command_tree import get_all_commands, get_all_options

DEPLOYMENT_PATHS = [
    ROOT / "docker-compose.yml",
    ROOT / "docs" / "deployment.md",
    *(path for path in DEPLOY_DIRECTORY.rglob("*") if path.is_file()),
]


def assert_valid_command(arguments):
    """Parse `arguments` as `shoal` would, without running the command."""
    command = main.get_command(click.Context(main), arguments[0])
    assert command, f"There is no `shoal {arguments[0]}`."
    command.make_parser(click.Context(command)).parse_args(list(arguments[1:]))


def test_compose_commands_are_valid():
    shoal_services = [service for service in read_compose_services().values() if "build" in service]
    assert len(shoal_services) == 5
    for service in shoal_services:
        assert_valid_command((service.get("entrypoint") or ["shoal"])[1:] + (service.get("command") or []))


def test_kubernetes_commands_are_valid():
    for pod in read_pod_templates():
        assert_valid_command(pod["spec"]["containers"][0]["args"])


def test_commands_quoted_in_alerts_and_docs_are_valid():
    command_lines = [
        line for path in DEPLOYMENT_PATHS for line in re.findall(r"`shoal ([a-z][^`]*)`", path.read_text())
    ]
    assert command_lines
    for line in command_lines:
        assert_valid_command(line.split())


def test_environment_variables_are_known_settings():
    variables = {
        name for path in DEPLOYMENT_PATHS for name in re.findall(r"\bSHOAL_[A-Z_]+", path.read_text())
    }
    assert variables - {option.envvar for option in get_all_options()} == set()
    assert "SHOAL_STORE" in variables


def test_scrapes_and_probes_use_default_metrics_port():
    [port] = [
        option.default for option in get_all_commands()["worker"].params if option.name == "metrics_port"
    ]
    for name in ["deploy/prometheus/prometheus.yml", "deploy/kubernetes/worker.yaml", "docker-compose.yml"]:
        assert str(port) in (ROOT / name).read_text()
