"""Every use of a private or unstable API of kafka-python, whose minor version pyproject.toml fixes.

Other modules import only `kafka.errors` and the names that `kafka` exports. Importing this module changes
nothing in kafka-python: `create_client` installs the LZ4 codec and the log handler.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import Any, override

import cramjam
from kafka import KafkaProducer, codec, errors
from kafka.consumer.fetcher import ConsumerRecord as ConsumerRecord  # `kafka` does not export it
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record import default_records, legacy_records

# A logged error that is older than this is not reported as the cause of a failure.
MAX_CONNECTION_ERROR_AGE_SECONDS = 15
_TIMEOUT_ERRORS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)


class TokenProvider(AbstractTokenProvider):
    """Adapts `fetch_token`, which returns an OAuth bearer token, to the base class that clients require."""

    def __init__(self, fetch_token: Callable[[], str]) -> None:
        self._fetch_token = fetch_token

    @override
    def token(self) -> str:
        return self._fetch_token()


class ConnectionErrorRecorder(logging.Handler):
    """Records the last exception that kafka-python's network layer logged.

    kafka-python raises a timeout for a rejected password or certificate, and only logs the cause.
    """

    def __init__(self) -> None:
        """Start with no recorded error."""
        super().__init__(logging.WARNING)
        self._error: Exception | None = None
        self._error_time = 0.0

    @override
    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            # The deadline interrupts the last attempt, and that timeout must not replace the cause.
            if isinstance(argument, Exception) and not isinstance(argument, _TIMEOUT_ERRORS):
                self._error, self._error_time = argument, time.monotonic()

    def pop_error(self) -> Exception | None:
        """Return and clear the recorded error. Return None if there is no recent one."""
        error, self._error = self._error, None
        return error if time.monotonic() - self._error_time < MAX_CONNECTION_ERROR_AGE_SECONDS else None


connection_error_recorder = ConnectionErrorRecorder()


def create_client[Client](client_class: Callable[..., Client], **options: Any) -> Client:
    """Return a connected admin client, consumer or producer: `client_class` called with `options`."""
    register_lz4_codec()
    logging.getLogger("kafka.net").addHandler(connection_error_recorder)  # adding it again has no effect
    network_clients: list[KafkaNetClient] = []

    def create_network_client(**config: Any) -> KafkaNetClient:
        network_clients.append(KafkaNetClient(**config))
        return network_clients[-1]

    try:
        return client_class(kafka_client=create_network_client, **options)
    except BaseException:
        # A client that fails to connect leaks its thread and sockets, and workers retry for hours.
        for network_client in network_clients:
            network_client.close()
        raise


def force_close_producer(producer: KafkaProducer) -> None:
    """Close `producer` and stop its sender thread, discarding unsent records."""
    # With unsent records, `close` raises a timeout before it stops the sender.
    producer._sender.force_close()
    with contextlib.suppress(errors.KafkaError):
        producer.close(timeout=1)


def compress_lz4(payload: bytes) -> bytes:
    """Return `payload` as one LZ4 frame with independent blocks. Brokers reject linked blocks."""
    compressor = cramjam.lz4.Compressor(block_linked=False)
    compressor.compress(payload)
    return bytes(compressor.finish())


def decompress_lz4(frame: bytes) -> bytes:
    """Return the payload of the LZ4 `frame`."""
    return bytes(cramjam.lz4.decompress(frame))


def register_lz4_codec() -> None:
    """Make every kafka-python client in this process use `compress_lz4` and `decompress_lz4`.

    kafka-python uses the `lz4` package, which has no wheel for Python 3.15, and has no API to add a codec.
    """
    codec.lz4framed = cramjam.lz4  # `codec.has_lz4` only compares this attribute with None
    # The record modules import both functions by name, so each has its own binding.
    for module in (codec, default_records, legacy_records):
        module.lz4_encode = compress_lz4
        module.lz4_decode = decompress_lz4
