"""Service outages, idle topics, authentication, at-least-once delivery and invalid settings."""

import socket
import time

from tests.chaos.checker import check_consistency
from tests.worker.documents import get_sorted_ids, make_documents, read_assigned_ids
from tools.installation import TIMEOUT_SECONDS, Installation
from tools.servers import RedisServer, find_free_port


def test_worker_with_unreachable_store_logs_once_and_retries(kafka_server, tmp_path):
    with RedisServer({"requirepass": "sesame"}) as redis:
        redis.stop()
        with Installation(kafka_server, f"redis://:sesame@{redis.address}/0", tmp_path) as installation:
            installation.send_records(make_documents(10))
            worker = installation.start_worker("--cold-start")
            worker.wait_until(
                lambda: worker.get_metric("shoal_failures_total", service="store") >= 3, "retries"
            )
            assert redis.address in worker.get("/readyz")[1]
            assert worker.log.count("Retrying.") == 1
            redis.start()
            installation.wait_until_drained()
            assert read_assigned_ids(installation) == get_sorted_ids(make_documents(10))
            assert "The store is available again." in worker.log
            assert "sesame" not in worker.log


def test_worker_with_unreachable_broker_logs_once_and_stops_gracefully(installation):
    unused_address = f"127.0.0.1:{find_free_port()}"
    worker = installation.start_worker("--brokers", unused_address)
    worker.wait_until_unready(f"Cannot reach Kafka at {unused_address}")
    assert worker.get("/healthz")[0] == 200
    assert worker.stop() == 0
    assert worker.log.count("Cannot reach Kafka") == 1 and "Traceback" not in worker.log


def test_worker_with_unreachable_schema_registry_retries_records_and_logs_takeover_once(installation):
    installation.send_records([b"\0\0\0\0\1framed"], 0)
    registry_url = f"http://127.0.0.1:{find_free_port()}"
    worker = installation.start_worker("--cold-start", "--format", "avro", "--schema-registry", registry_url)
    worker.wait_until(lambda: worker.get_metric("shoal_failures_total", service="decoder") >= 3, "retries")
    assert (installation.get_consumer_lag(), installation.read_committed_records("dead-letters")) == (1, [])
    assert worker.log.count("partition 0 from offset") == 1


def test_worker_over_sasl_ssl_consumes_and_keeps_partitions_while_idle(kafka_server, redis_server, tmp_path):
    with Installation(kafka_server, redis_server.url, tmp_path, session_timeout="4s") as installation:
        installation.environment |= {
            "SHOAL_BROKERS": kafka_server.secure_address,
            "SHOAL_TLS_CA_FILE": str(kafka_server.certificate),
            "SHOAL_SASL_MECHANISM": "SCRAM-SHA-512",
            "SHOAL_SASL_USERNAME": kafka_server.username,
            "SHOAL_SASL_PASSWORD": kafka_server.password,
        }
        worker = installation.start_worker("--cold-start")
        installation.send_records(make_documents(3000))
        installation.wait_until_drained()
        takeover_count = worker.get_metric("shoal_takeovers_total")
        time.sleep(11)  # stay idle for longer than the session and transaction timeouts
        installation.send_records(make_documents(10, "late"))
        installation.wait_until_drained()
        assert read_assigned_ids(installation) == get_sorted_ids(
            make_documents(3000), make_documents(10, "late")
        )
        assert worker.get_metric("shoal_takeovers_total") == takeover_count
        assert kafka_server.password not in worker.log


def test_worker_at_least_once_on_sqlite_resumes_without_transactions(kafka_server, tmp_path):
    with Installation(kafka_server, tmp_path / "shoal.db", tmp_path) as installation:
        for prefix in ("first", "second"):
            installation.send_records([*make_documents(40, prefix), b"not JSON"])
            worker = installation.start_worker("--cold-start", "--delivery", "at-least-once")
            installation.wait_until_drained()
            assert worker.stop() == 0
        # The timeout is 0, because a graceful shutdown publishes all pending events.
        assert not check_consistency(installation, timeout_seconds=0)
        with installation.create_admin_client() as admin:
            assert installation.namespace not in str(admin.list_transactions())


def test_worker_with_invalid_settings_exits_with_remedy(installation):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        flags_by_error = {
            "its own --metrics-port": ("--metrics-port", str(occupied_socket.getsockname()[1])),
            "Name the store": ("--store", ""),
            "one that Shoal writes to": ("--topic", f"{installation.namespace}.assignments"),
        }
        workers = {message: installation.start_worker(*flags) for message, flags in flags_by_error.items()}
        for message, worker in workers.items():
            assert worker.process.wait(TIMEOUT_SECONDS) == 1
            assert message in worker.log and "Traceback" not in worker.log
