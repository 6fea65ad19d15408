"""Creates kafka-python clients, overriding the defaults that could lose data."""

import pkgutil
import ssl
from collections.abc import Callable
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer

from shoal.errors import ShoalError
from shoal.kafka.compat import TokenProvider, create_client
from shoal.kafka.errors import translate_errors
from shoal.settings.kafka import KafkaSettings

CONNECT_TIMEOUT_MS = 5_000
REQUEST_TIMEOUT_MS = 15_000
# The broker rejects a transaction that starts right after another; it is retried after this (default: 100).
RETRY_BACKOFF_MS = 10


def create_admin_client(settings: KafkaSettings) -> KafkaAdminClient:
    """Return an admin client that is connected to the brokers of `settings`."""
    return _connect_client(KafkaAdminClient, settings)


def create_consumer(settings: KafkaSettings, **options: Any) -> KafkaConsumer:
    """Return a consumer for `settings` that reads only committed records and never auto-commits.

    `options` are passed to `KafkaConsumer`.
    """
    return _connect_client(
        KafkaConsumer,
        settings,
        enable_auto_commit=False,
        isolation_level="read_committed",
        allow_auto_create_topics=False,
        fetch_max_wait_ms=100,  # also bounds how long a seek waits for a fetch in flight
        metrics_enabled=False,
        **options,
    )


def create_producer(settings: KafkaSettings, **options: Any) -> KafkaProducer:
    """Return a producer for `settings` that waits for all in-sync replicas.

    `options` are passed to `KafkaProducer`.
    """
    return _connect_client(
        KafkaProducer,
        settings,
        acks="all",
        linger_ms=50,  # avoids partial batches; adds no latency, because every caller flushes
        batch_size=256 * 1024,
        retry_backoff_ms=RETRY_BACKOFF_MS,
        max_block_ms=REQUEST_TIMEOUT_MS,
        allow_auto_create_topics=False,
        metrics_enabled=False,
        **options,
    )


def _connect_client[Client](
    client_class: Callable[..., Client], settings: KafkaSettings, **options: Any
) -> Client:
    with translate_errors(settings, "reach Kafka"):
        return create_client(
            client_class,
            bootstrap_servers=settings.addresses,
            client_id="shoal",
            bootstrap_timeout_ms=CONNECT_TIMEOUT_MS,
            request_timeout_ms=REQUEST_TIMEOUT_MS,
            reconnect_backoff_max_ms=1_000,
            **_build_security_options(settings),
            **options,
        )


def _load_token_function(name: str) -> Callable[[], str]:
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise ShoalError(
            f"Cannot load --oauth-provider {name}: {error}. Specify module:function, on PYTHONPATH."
        ) from error
    if not callable(function):
        raise ShoalError(f"--oauth-provider {name} is not a function. Specify module:function.")
    return function


def _build_security_options(settings: KafkaSettings) -> dict[str, Any]:
    options: dict[str, Any] = {"security_protocol": settings.protocol}
    if settings.uses_tls:
        options["ssl_context"] = _build_tls_context(settings)
    if settings.uses_sasl:
        options["sasl_mechanism"] = settings.mechanism
        options["sasl_plain_username"] = settings.sasl_username
        options["sasl_plain_password"] = settings.sasl_password
    if settings.oauth_provider:
        options["sasl_oauth_token_provider"] = TokenProvider(_load_token_function(settings.oauth_provider))
    return options


def _build_tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.tls_ca_file)
    except OSError as error:
        raise ShoalError(f"Cannot load --tls-ca-file {settings.tls_ca_file} as PEM: {error}.") from error
    if settings.tls_cert_file:
        try:
            # If the password is None, OpenSSL prompts for one on the terminal.
            password = settings.tls_key_password or ""
            context.load_cert_chain(settings.tls_cert_file, settings.tls_key_file, password)
        except OSError as error:
            raise ShoalError(
                f"Cannot load --tls-cert-file {settings.tls_cert_file} and its key as PEM: {error}. "
                "Check --tls-key-file and --tls-key-password."
            ) from error
    return context
