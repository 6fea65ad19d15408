from pathlib import Path

import pytest

from shoal.errors import ShoalError
from shoal.settings.kafka import KafkaSettings

CREDENTIALS = {"sasl_username": "shoal", "sasl_password": "sesame"}


@pytest.mark.parametrize(
    ("options", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"tls_ca_file": Path("ca.pem")}, "SSL"),
        (CREDENTIALS, "SASL_SSL"),
        ({"oauth_provider": "tokens:fetch"}, "SASL_SSL"),
        (CREDENTIALS | {"security_protocol": "SASL_PLAINTEXT"}, "SASL_PLAINTEXT"),
    ],
)
def test_protocol_defaults_to_tls_when_credentials_are_set(options, protocol):
    assert KafkaSettings(**options).protocol == protocol


def test_addresses_splits_brokers_on_commas_and_spaces():
    assert KafkaSettings("a:1, b.example:2,[::1]:3").addresses == ["a:1", "b.example:2", "[::1]:3"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"brokers": "kafka://shoal:sesame@host:9092"}, "--brokers must be host:port"),
        ({"brokers": " "}, "--brokers must be host:port"),
        ({"brokers": "host:99999"}, "--brokers must be host:port"),
        ({"topic": "my topic"}, "--topic 'my topic' must be"),
        ({"sasl_password": "sesame"}, "PLAIN needs --sasl-username"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "OAUTHBEARER needs --oauth-provider"),
        (CREDENTIALS | {"security_protocol": "SSL"}, "ignores the SASL settings"),
        ({"tls_ca_file": Path("ca.pem"), "security_protocol": "PLAINTEXT"}, "ignores the TLS files"),
        ({"tls_key_file": Path("key.pem")}, "--tls-key-file needs --tls-cert-file"),
    ],
)
def test_kafka_settings_rejects_invalid_options_without_revealing_the_password(options, message):
    with pytest.raises(ShoalError, match=message) as raised:
        KafkaSettings(**options)
    assert "sesame" not in str(raised.value) + repr(KafkaSettings(**CREDENTIALS))
