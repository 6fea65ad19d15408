import subprocess

import pytest

from tests.deploy.files import DEPLOY_DIRECTORY, ROOT, read_prometheus_rules
from tools.servers import find_program

RULE_TEST_PATHS = sorted((DEPLOY_DIRECTORY / "prometheus").glob("*.test.yml"))
ALERT_NAMES = [rule["alert"] for rule in read_prometheus_rules() if "alert" in rule]


def run_promtool(*arguments):
    result = subprocess.run([find_program("promtool"), *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_config_and_rules():
    run_promtool("check", "config", DEPLOY_DIRECTORY / "prometheus" / "prometheus.yml")


@pytest.mark.parametrize("path", RULE_TEST_PATHS, ids=lambda path: path.name)
def test_alert_rules_pass_promtool_unit_tests(path):
    run_promtool("test", "rules", path)


def test_every_alert_has_a_unit_test_and_is_documented():
    rule_tests = "".join(path.read_text() for path in RULE_TEST_PATHS)
    docs = (ROOT / "docs" / "deployment.md").read_text()
    assert [name for name in ALERT_NAMES if name not in rule_tests or f"`{name}`" not in docs] == []
