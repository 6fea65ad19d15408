"""Properties of the local servers that the other tests depend on."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from kafka import KafkaAdminClient

from tools.servers import ProgramUnavailableError, RedisServer, find_program, wait_until
from tools.servers.process import is_port_free

ROOT = Path(__file__).parents[2]


def test_start_after_kill_restores_redis_data_and_outlives_the_starting_thread():
    with RedisServer({"appendfsync": "always"}) as server:
        server.create_client().set("key", "yes")
        server.kill()
        assert is_port_free(server.port)
        start_thread = threading.Thread(target=server.start)
        start_thread.start()
        start_thread.join()
        assert server.create_client().get("key") == b"yes"
    assert not server.data_directory.exists()


def test_start_with_invalid_option_raises_with_the_server_log():
    with pytest.raises(RuntimeError, match="no-such-option"), RedisServer({"no-such-option": 1}):
        pass


def test_server_exits_when_its_parent_is_killed(tmp_path):
    find_program("redis-server")
    script = (
        "import sys; from tools.servers import RedisServer;"
        "server = RedisServer(data_directory=sys.argv[1]); server.start(); print(server.port); input()"
    )
    command = [sys.executable, "-uc", script, tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        port = int(parent.stdout.readline())
        assert not is_port_free(port)
        parent.kill()
    wait_until(lambda: is_port_free(port), "the orphaned server to exit", timeout=10)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_kafka_secure_listener_accepts_the_generated_password(kafka_server, mechanism):
    admin = KafkaAdminClient(
        bootstrap_servers=kafka_server.secure_address,
        security_protocol="SASL_SSL",
        ssl_cafile=str(kafka_server.certificate),
        sasl_mechanism=mechanism,
        sasl_plain_username=kafka_server.username,
        sasl_plain_password=kafka_server.password,
    )
    [broker] = admin.describe_cluster()["brokers"]
    admin.close()
    assert f"{broker['host']}:{broker['port']}" == kafka_server.secure_address


def test_find_program_without_the_program_raises_with_install_instructions(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(ProgramUnavailableError, match=r"install redis-server 7 or later .* or micromamba"):
        find_program("redis-server")


@pytest.mark.parametrize(
    ("flags", "expected_exit_code", "expected_summary"),
    [([], 0, "1 skipped"), (["--no-skips"], 1, "1 error")],
)
def test_missing_server_skips_the_test_unless_no_skips_is_set(
    tmp_path, flags, expected_exit_code, expected_summary
):
    (tmp_path / "test_it.py").write_text("def test_it(redis_server): pass")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-ra", *flags],
        cwd=tmp_path,
        env=os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == expected_exit_code
    assert expected_summary in result.stdout
    assert "redis-server is missing" in result.stdout
