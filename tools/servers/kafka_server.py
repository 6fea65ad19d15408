"""A local single-node Apache Kafka cluster."""

import secrets
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import override

from tools.servers.process import find_free_port
from tools.servers.programs import find_kafka_jars, find_program
from tools.servers.server import Server

# Chosen for fast start-up and low memory use rather than for throughput.
JVM_OPTIONS = [
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]

SINGLE_NODE_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "log.dirs": "data",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
    # Disabled as on most production clusters, so that no test depends on automatic topic creation.
    "auto.create.topics.enable": "false",
    "log.cleaner.dedupe.buffer.size": 4 << 20,
}

SHORT_TIMEOUT_PROPERTIES = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    # A killed broker cannot register again until its old session has expired.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}

SECURITY_PACKAGE = "org.apache.kafka.common.security"


class KafkaServer(Server):
    """One Apache Kafka node that is both broker and controller.

    `options` are broker properties, and are read at every start. See `Server` for `data_directory` and
    `port`.

    `address` requires no authentication. `secure_address` requires SASL over TLS: trust `certificate`, and
    authenticate as `username` with `password` (PLAIN or SCRAM-SHA-512) or with an unsigned JWT (OAUTHBEARER).
    """

    username = "shoal"

    def __init__(
        self,
        options: Mapping[str, object] | None = None,
        data_directory: Path | str | None = None,
        port: int | None = None,
    ) -> None:
        super().__init__(data_directory, port)
        self.options = dict(options or {})
        self.secure_address = f"127.0.0.1:{find_free_port()}"
        self.certificate = self.data_directory / "certificate.pem"
        self.password = self._read_or_create_value("password", lambda: secrets.token_hex(12))
        self.controller_address = self._read_or_create_value(
            "controller", lambda: f"127.0.0.1:{find_free_port()}"
        )

    @override
    def prepare_command(self) -> list[str]:
        java_command = [find_program("java"), *JVM_OPTIONS, "-cp", f"{find_kafka_jars()}/*"]
        properties = {
            **SINGLE_NODE_PROPERTIES,
            **SHORT_TIMEOUT_PROPERTIES,
            **self._build_listener_properties(),
            **self._build_security_properties(),
            **self.options,
        }
        lines = [f"{name}={value}\n" for name, value in properties.items()]
        (self.data_directory / "server.properties").write_text("".join(lines))
        if not (self.data_directory / "data" / "meta.properties").exists():
            self._create_certificate()
            self._run_setup_command(
                *java_command,
                *["kafka.tools.StorageTool", "format", "--standalone", "--config=server.properties"],
                f"--cluster-id={secrets.token_hex(11)}",
                f"--add-scram=SCRAM-SHA-512=[name={self.username},password={self.password}]",
            )
        return [*java_command, "kafka.Kafka", "server.properties"]

    @override
    def is_ready(self) -> bool:
        return "Kafka Server started" in self.read_log()

    def _build_listener_properties(self) -> dict[str, str]:
        controller = self.controller_address
        listeners = f"PLAINTEXT://{self.address},SECURE://{self.secure_address},CONTROLLER://{controller}"
        return {
            "listeners": listeners,
            "advertised.listeners": listeners,
            "controller.quorum.bootstrap.servers": controller,
        }

    def _build_security_properties(self) -> dict[str, str]:
        login_modules = {
            "PLAIN": f'plain.PlainLoginModule required user_{self.username}="{self.password}"',
            "SCRAM-SHA-512": "scram.ScramLoginModule required",
            "OAUTHBEARER": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="k"',
        }
        jaas_properties = {
            f"listener.name.secure.{mechanism.lower()}.sasl.jaas.config": f"{SECURITY_PACKAGE}.{module};"
            for mechanism, module in login_modules.items()
        }
        keystore_properties = {"ssl.keystore.type": "PEM", "ssl.keystore.location": "keystore.pem"}
        return {"sasl.enabled.mechanisms": ",".join(login_modules)} | jaas_properties | keystore_properties

    def _create_certificate(self) -> None:
        self._run_setup_command(
            *[find_program("openssl"), "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-days", "3650"],
            *["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"],
            *["-keyout", "key.pem", "-out", str(self.certificate)],
        )
        private_key = (self.data_directory / "key.pem").read_text()
        (self.data_directory / "keystore.pem").write_text(private_key + self.certificate.read_text())

    def _read_or_create_value(self, file_name: str, create_value: Callable[[], str]) -> str:
        """Return the content of `file_name` in the data directory, first writing `create_value()` if missing.

        Formatting the storage embeds these values in Kafka's metadata, so they must not change across
        restarts.
        """
        path = self.data_directory / file_name
        if not path.exists():
            path.write_text(create_value())
        return path.read_text()

    def _run_setup_command(self, *command: str) -> None:
        result = subprocess.run(command, cwd=self.data_directory, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(
                f"{command[0]} failed to initialise {self.data_directory}:\n{result.stdout}{result.stderr}"
            )
