import base64
import json
import threading
import time

import pytest

from shoal.errors import ShoalError
from shoal.kafka import clients
from shoal.kafka.errors import BrokerUnavailable
from shoal.kafka.status import build_broker_report
from shoal.settings.kafka import KafkaSettings
from tools.servers import find_free_port

PROVIDER_SOURCE = """
def token():
    return "{}"
"""


def build_unsigned_token():
    parts = [{"alg": "none"}, {"sub": "shoal", "iat": int(time.time()) - 60, "exp": int(time.time()) + 3600}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts
    )


def build_tls_settings(server, **options):
    return KafkaSettings(server.secure_address, **{"tls_ca_file": server.certificate} | options)


def test_client_authenticates_with_a_password_over_tls(kafka_server):
    settings = build_tls_settings(
        kafka_server, sasl_username=kafka_server.username, sasl_password=kafka_server.password
    )
    assert build_broker_report(settings, "nobody").brokers == 1


def test_client_authenticates_with_a_token_from_the_oauth_provider(kafka_server, tmp_path, monkeypatch):
    (tmp_path / "my_tokens.py").write_text(PROVIDER_SOURCE.format(build_unsigned_token()))
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        build_broker_report(
            build_tls_settings(kafka_server, oauth_provider="my_tokens:token"), "nobody"
        ).brokers
        == 1
    )


def test_create_admin_client_reports_a_wrong_password_without_revealing_it(kafka_server):
    with pytest.raises(BrokerUnavailable, match="the credentials") as raised:
        clients.create_admin_client(
            build_tls_settings(kafka_server, sasl_username="shoal", sasl_password="wrong-sesame")
        )
    assert "sesame" not in str(raised.value)


def test_create_admin_client_reports_an_unknown_certificate_authority_with_the_remedy(kafka_server):
    with pytest.raises(BrokerUnavailable, match=r"CERTIFICATE_VERIFY_FAILED.*--tls-ca-file"):
        clients.create_admin_client(KafkaSettings(kafka_server.secure_address, security_protocol="SSL"))


@pytest.mark.parametrize(
    "create_client", [clients.create_admin_client, clients.create_consumer, clients.create_producer]
)
def test_create_client_leaks_no_thread_when_the_connection_fails(create_client, monkeypatch):
    monkeypatch.setattr(clients, "CONNECT_TIMEOUT_MS", 100)
    threads_before = set(threading.enumerate())
    with pytest.raises(BrokerUnavailable, match=r"Cannot reach Kafka at 127\.0\.0\.1"):
        create_client(KafkaSettings(f"127.0.0.1:{find_free_port()}"))
    assert set(threading.enumerate()) <= threads_before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"oauth_provider": "no_such_module:token"}, "Cannot load --oauth-provider no_such_module:token"),
        ({"oauth_provider": "json"}, "--oauth-provider json is not a function"),
        ({"tls_ca_file": "absent.pem"}, "Cannot load --tls-ca-file absent.pem"),
        ({"tls_cert_file": __file__}, "Cannot load --tls-cert-file"),
    ],
)
def test_create_admin_client_names_an_unloadable_file_or_provider_before_connecting(options, message):
    with pytest.raises(ShoalError, match=message):
        clients.create_admin_client(KafkaSettings(f"127.0.0.1:{find_free_port()}", **options))
