from pathlib import Path

import pytest

from tests.deploy.files import read_compose_services, run_compose_config


@pytest.fixture(scope="module")
def services():
    return read_compose_services()


def test_compose_config_without_token_fails_with_remedy():
    result = run_compose_config()
    assert result.returncode != 0
    assert "SHOAL_TOKEN" in result.stderr
    assert "put a secret for the page in .env" in result.stderr


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_bind_mounts_exist_and_are_read_only(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    bind_mounts = [mount for mount in mounts if mount["type"] == "bind"]
    assert bind_mounts
    for mount in bind_mounts:
        assert Path(mount["source"]).exists()
        assert mount["read_only"]


def test_stateful_services_store_data_in_volumes(services):
    def get_volume_targets(name):
        return [mount["target"] for mount in services[name]["volumes"] if mount["type"] == "volume"]

    assert get_volume_targets("kafka") == [services["kafka"]["environment"]["KAFKA_LOG_DIRS"]]
    assert get_volume_targets("redis") == ["/data"]
    assert get_volume_targets("prometheus") == ["/prometheus"]


def test_compose_up_excludes_bootstrap_and_feed_jobs(services):
    started = {name for name, service in services.items() if not service.get("profiles")}
    assert started == {"kafka", "redis", "prometheus", "grafana", "worker", "page", "rebootstrap"}
