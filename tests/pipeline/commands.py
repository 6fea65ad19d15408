"""Runs `shoal` in the test's own process."""

import json

from click.testing import CliRunner

from shoal.cli import main


def run_shoal(store_settings, *arguments, status=0):
    """Run `shoal` and return its result. `status` is the expected exit status, or None to accept any."""
    environment = {"SHOAL_STORE": store_settings.store, "SHOAL_NAMESPACE": store_settings.namespace}
    result = CliRunner().invoke(main, list(map(str, arguments)), None, environment, catch_exceptions=False)
    assert status in (None, result.exit_code), result.output
    return result


def parse_records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
