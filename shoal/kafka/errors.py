"""Translates kafka-python's errors into one-line messages with a cause and a remedy."""

import contextlib
from collections.abc import Iterator

from kafka import errors

from shoal.errors import ShoalError
from shoal.kafka.compat import connection_error_recorder
from shoal.settings.kafka import KafkaSettings

MAX_REASON_CHARACTERS = 300


class BrokerUnavailable(ShoalError):
    """Kafka is unreachable or rejected a request. A later retry may succeed."""


@contextlib.contextmanager
def translate_errors(settings: KafkaSettings, action: str) -> Iterator[None]:
    """Return a context manager that converts a `KafkaError` into `BrokerUnavailable`.

    The message is "Cannot `action` at" the brokers of `settings`, followed by the cause and a remedy.
    """
    try:
        yield
    except errors.KafkaError as error:
        cause = (isinstance(error, errors.RetriableError) and connection_error_recorder.pop_error()) or error
        reason = " ".join(str(cause).split())[:MAX_REASON_CHARACTERS].rstrip(".:")
        message = f"Cannot {action} at {settings.brokers}: {reason}. {_get_remedy(cause, settings)}"
        raise BrokerUnavailable(message.rstrip()) from error


def _get_remedy(cause: object, settings: KafkaSettings) -> str:
    if isinstance(cause, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
        return "Check --sasl-mechanism and the credentials."
    if isinstance(cause, errors.AuthorizationError):
        return "Grant the ACLs that docs/worker.md lists."
    if isinstance(cause, errors.InvalidSessionTimeoutError):
        return "Set --session-timeout within the broker's group.min and group.max.session.timeout.ms."
    if "CERTIFICATE_VERIFY_FAILED" in str(cause):
        return "Specify the brokers' certificate authority with --tls-ca-file."
    if "socket disconnected" in str(cause) and settings.uses_sasl:
        # Over TLS, the authentication error is lost if the broker closes the connection right after it.
        return "Check --sasl-mechanism and the credentials, and that Kafka is up."
    if isinstance(cause, errors.RetriableError | OSError):
        return "Check that Kafka is up, and --brokers and --security-protocol."
    return ""
