"""Settings for connecting and producing to Kafka."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from shoal.errors import ShoalError
from shoal.settings import Settings, get_flag_name, setting

ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::(?P<port>\d{1,5}))?")
TOPIC_NAME = re.compile(r"(?!\.{1,2}$)[A-Za-z0-9._-]{1,249}")


@dataclass(frozen=True)
class KafkaSettings(Settings):
    """Kafka addresses, the input topic, authentication and TLS."""

    brokers: str = setting("localhost:9092", "Kafka brokers as host:port, separated by commas.")
    topic: str = setting("documents", "The input topic.")
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = setting(
        None, "If unset: SASL_SSL with SASL settings, SSL with only TLS files, and otherwise PLAINTEXT."
    )
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = setting(
        None, "If unset: OAUTHBEARER with --oauth-provider, and otherwise PLAIN."
    )
    sasl_username: str | None = setting(None, "User name for PLAIN and SCRAM.")
    sasl_password: str | None = setting(
        None,
        "Password for PLAIN and SCRAM. Use the variable: flags are visible in the process list.",
        secret=True,
    )
    oauth_provider: str | None = setting(
        None, "module:function that returns an OAuth token. It is called for each new connection."
    )
    tls_ca_file: Path | None = setting(
        None, "CA certificates for verifying the brokers. The system's if unset."
    )
    tls_cert_file: Path | None = setting(None, "Client certificate, for brokers that require one.")
    tls_key_file: Path | None = setting(None, "Private key of --tls-cert-file, unless that file contains it.")
    tls_key_password: str | None = setting(None, "Password of the private key.", secret=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        matches = list(map(ADDRESS.fullmatch, self.addresses))
        if not matches or not all(match and int(match["port"] or 0) <= 65_535 for match in matches):
            # The message omits the value, because a URL may contain a password.
            raise ShoalError("--brokers must be host:port, or several with commas, and have no scheme.")
        if not TOPIC_NAME.fullmatch(self.topic):
            raise ShoalError(f"--topic {self.topic!r} must be 1 to 249 letters, digits, '.', '_' or '-'.")
        if self.uses_sasl:
            is_oauth = self.mechanism == "OAUTHBEARER"
            self._require_settings(
                self.mechanism, *["oauth_provider"] if is_oauth else ["sasl_username", "sasl_password"]
            )
        elif self._has_sasl_settings:
            raise ShoalError(f"--security-protocol {self.protocol} ignores the SASL settings. Use SASL_SSL.")
        if self._has_tls_files and not self.uses_tls:
            raise ShoalError(
                f"--security-protocol {self.protocol} ignores the TLS files. Use SSL or SASL_SSL."
            )
        if self.tls_key_file:
            self._require_settings("--tls-key-file", "tls_cert_file")

    @property
    def addresses(self) -> list[str]:
        """The entries of `brokers`."""
        return self.brokers.replace(",", " ").split()

    @property
    def protocol(self) -> str:
        """The security protocol, as configured or as the SASL and TLS settings imply."""
        implied = "SASL_SSL" if self._has_sasl_settings else "SSL" if self._has_tls_files else "PLAINTEXT"
        return self.security_protocol or implied

    @property
    def mechanism(self) -> str:
        """The SASL mechanism, as configured or as `oauth_provider` implies."""
        return self.sasl_mechanism or ("OAUTHBEARER" if self.oauth_provider else "PLAIN")

    @property
    def uses_sasl(self) -> bool:
        return self.protocol.startswith("SASL")

    @property
    def uses_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @property
    def _has_sasl_settings(self) -> bool:
        return any((self.sasl_mechanism, self.sasl_username, self.sasl_password, self.oauth_provider))

    @property
    def _has_tls_files(self) -> bool:
        return any((self.tls_ca_file, self.tls_cert_file, self.tls_key_file))

    def _require_settings(self, required_by: str, *names: str) -> None:
        if missing := [get_flag_name(name) for name in names if not getattr(self, name)]:
            raise ShoalError(f"{required_by} needs {' and '.join(missing)}.")


@dataclass(frozen=True)
class TopicSettings(Settings):
    """How Shoal creates a missing input topic."""

    partitions: int = setting(
        6,
        "Partition count of the input topic if Shoal creates it, which limits the number of active workers.",
        minimum=1,
    )
