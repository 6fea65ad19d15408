"""Session-scoped servers. Tests isolate their data by namespace, and must leave the servers running."""

import os

import pytest

from tools.servers import KafkaServer, ProgramUnavailableError, PrometheusServer, RedisServer


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that would be skipped.")


def pytest_configure():
    """Unset the SHOAL_* variables, which could point the tests at a developer's own store or broker."""
    for name in [name for name in os.environ if name.startswith("SHOAL_")]:
        del os.environ[name]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.excinfo and call.excinfo.errisinstance(ProgramUnavailableError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    return fail_if_skips_are_forbidden(report, item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return fail_if_skips_are_forbidden((yield), collector.config)


def fail_if_skips_are_forbidden(report, config):
    if report.skipped and not hasattr(report, "wasxfail") and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"--no-skips: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def redis_server():
    with RedisServer() as server:
        yield server


@pytest.fixture(scope="session")
def kafka_server():
    with KafkaServer() as server:
        yield server


@pytest.fixture(scope="session")
def prometheus_server():
    with PrometheusServer() as server:
        yield server
