"""An isolated Shoal installation on real servers, driven through its commands, Kafka topics and HTTP."""

import itertools
import json
import os
import secrets
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Self

from click.testing import CliRunner, Result
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetSpec, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord
from prometheus_client.parser import text_string_to_metric_families

from shoal.cli import main
from shoal.kafka.compat import register_lz4_codec
from tools import stack
from tools.servers import ChildProcess, KafkaServer, find_free_port, wait_until

SHOAL_COMMAND = [stack.SHOAL_EXECUTABLE]
ROOT = Path(__file__).parents[1]
TIMEOUT_SECONDS = 180  # seconds; limits every wait on a worker or the broker
# CliRunner replaces the process's standard streams and environment, so only one command may run at a time.
_COMMAND_LOCK = threading.Lock()


def _encode_value(value: dict[str, Any] | bytes | None) -> bytes | None:
    return json.dumps(value).encode() if isinstance(value, dict) else value


class Worker:
    """A `shoal worker` process and a client of its monitoring endpoints.

    Args:
        installation: Provides the environment variables and the directory of the log file.
        flags: Additional flags of `shoal worker`.
        program: The command line that precedes `worker`.
        port: The metrics port, or None for a free port.
    """

    def __init__(
        self,
        installation: Installation,
        flags: Sequence[str],
        program: Sequence[str | Path],
        port: int | None,
    ) -> None:
        self.port = port or find_free_port()
        self.log_path = installation.work_directory / f"worker-{len(installation.workers)}.log"
        with self.log_path.open("wb") as log_file:
            command = [*program, "worker", "--metrics-port", str(self.port), *flags]
            self.process = ChildProcess(
                command, env=installation.environment, cwd=ROOT, stdout=log_file, stderr=log_file
            )

    @property
    def log(self) -> str:
        """The worker's standard output and standard error so far."""
        return self.log_path.read_text()

    def get(self, path: str) -> tuple[int | None, str]:
        """Send GET `path` and return the status code and body, or (None, "") if the connection fails."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def get_metric(self, name: str, **labels: str) -> float:
        """Return the sum of the series of the metric `name` that have all of `labels`."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_until[T](self, condition: Callable[[], T], description: str) -> T:
        """Poll `condition` and return its first truthy result; fail if the worker exits.

        `description` names the awaited event in the timeout error.
        """

        def check_condition() -> T:
            assert self.process.poll() is None, f"The worker exited:\n{self.log}"
            return condition()

        return wait_until(check_condition, f"{description}; see {self.log_path}", TIMEOUT_SECONDS)

    def wait_until_ready(self) -> Self:
        """Wait until /readyz returns status 200, and return this worker."""
        self.wait_until(lambda: self.get("/readyz")[0] == 200, "the worker to be ready")
        return self

    def wait_until_unready(self, reason: str) -> None:
        """Wait until the body of /readyz contains `reason`."""
        self.wait_until(lambda: reason in self.get("/readyz")[1], f"/readyz to report {reason!r}")

    def stop(self) -> int:
        """Shut the worker down gracefully and return its exit code."""
        return self.process.stop(TIMEOUT_SECONDS)


class Installation:
    """A random namespace with its own input topic, store contents and workers.

    As a context manager, it creates the input topic on entry and kills the workers on exit.

    Args:
        kafka: The broker.
        store: A Redis URL or a SQLite path.
        work_directory: Receives the workers' log files.
        partitions: The partition count of the input and output topics.
        session_timeout: The consumer group's session timeout, as a duration such as "6s".
    """

    def __init__(
        self,
        kafka: KafkaServer,
        store: str | Path,
        work_directory: Path,
        partitions: int = 2,
        session_timeout: str = "6s",
    ) -> None:
        self.kafka = kafka
        self.work_directory = work_directory
        self.partitions = partitions
        self.namespace = f"t{secrets.token_hex(4)}"
        self.topic = f"{self.namespace}-input"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("SHOAL_")}
        self.environment = inherited | {
            "SHOAL_STORE": str(store),
            "SHOAL_NAMESPACE": self.namespace,
            "SHOAL_BROKERS": kafka.address,
            "SHOAL_TOPIC": self.topic,
            "SHOAL_PARTITIONS": str(partitions),
            "SHOAL_SESSION_TIMEOUT": session_timeout,
            "OPENBLAS_NUM_THREADS": "1",
        }
        self.workers: list[Worker] = []

    def __enter__(self) -> Self:
        self.create_topic()
        return self

    def __exit__(self, *exception_info: object) -> None:
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()

    def start_worker(
        self, *flags: str, program: Sequence[str | Path] = SHOAL_COMMAND, port: int | None = None
    ) -> Worker:
        """Start and return a worker without waiting. See `Worker` for `flags`, `program` and `port`."""
        self.workers.append(Worker(self, flags, program, port))
        return self.workers[-1]

    def try_shoal(self, *arguments: object) -> Result:
        """Run `shoal` with `arguments` and return the result, whatever its exit code.

        The command must terminate by itself. It runs in this process, which avoids the start-up time.
        """
        with _COMMAND_LOCK:
            return CliRunner().invoke(
                main, [*map(str, arguments)], env=self.environment, catch_exceptions=False
            )

    def run_shoal(self, *arguments: object) -> Result:
        """Run `shoal` with `arguments`, assert that it exits with 0, and return the result."""
        result = self.try_shoal(*arguments)
        assert result.exit_code == 0, result.stderr
        return result

    def run_shoal_json(self, *arguments: object) -> list[Any]:
        """Run `shoal` with `arguments`, and return its standard output parsed as JSON Lines."""
        return [json.loads(line) for line in self.run_shoal(*arguments).stdout.splitlines()]

    def create_admin_client(self) -> KafkaAdminClient:
        """Return a new Kafka admin client, which the caller must close."""
        return KafkaAdminClient(bootstrap_servers=self.kafka.address)

    def create_topic(self) -> None:
        """Create the input topic and wait until it is available."""
        with self.create_admin_client() as admin:
            admin.create_topics({self.topic: {"num_partitions": self.partitions}})
            admin.wait_for_topics([self.topic], TIMEOUT_SECONDS * 1000)

    def send_records(
        self,
        values: Iterable[dict[str, Any] | bytes | None],
        partition: int | None = None,
        key: bytes | None = None,
        headers: list[tuple[str, bytes]] | None = None,
        timestamp_ms: int | None = None,
        **producer_options: Any,
    ) -> None:
        """Produce records to the input topic and wait for their acknowledgements.

        Args:
            values: One value per record. A dict is encoded as JSON.
            partition: The target partition, or None for round-robin.
            key: The key of every record.
            headers: The headers of every record.
            timestamp_ms: The Unix timestamp of every record, or None for the current time.
            producer_options: Passed to `KafkaProducer`.
        """
        partitions = itertools.cycle(range(self.partitions) if partition is None else [partition])
        messages = [(_encode_value(value), key, headers, next(partitions), timestamp_ms) for value in values]
        self._produce_messages(messages, **producer_options)

    def send_keyed_documents(self, documents: Iterable[dict[str, Any]]) -> None:
        """Produce `documents`, keyed by id. A document whose text is None becomes a tombstone."""
        self._produce_messages(
            [
                (document["text"] and _encode_value(document), document["id"].encode())
                for document in documents
            ]
        )

    def _produce_messages(self, messages: Iterable[tuple[Any, ...]], **producer_options: Any) -> None:
        register_lz4_codec()
        with KafkaProducer(
            bootstrap_servers=self.kafka.address, linger_ms=20, **producer_options
        ) as producer:
            for future in [producer.send(self.topic, *message) for message in messages]:
                future.get(TIMEOUT_SECONDS)

    def read_committed_records(self, name: str) -> list[ConsumerRecord]:
        """Return a topic's committed records, ordered by partition and offset.

        `name` is "input" or the suffix of an output topic, such as "assignments". The read continues to the
        high watermark, so it blocks until the broker aborts any open transaction of a killed worker.
        """
        topic = self.topic if name == "input" else f"{self.namespace}.{name}"
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        with KafkaConsumer(bootstrap_servers=self.kafka.address, fetch_max_wait_ms=20, **options) as consumer:
            partitions = [TopicPartition(topic, index) for index in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            with KafkaConsumer(bootstrap_servers=self.kafka.address) as uncommitted_consumer:
                end_offsets = uncommitted_consumer.end_offsets(partitions)
            records: dict[TopicPartition, list[ConsumerRecord]] = defaultdict(list)
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while any((consumer.position(partition) or 0) < end for partition, end in end_offsets.items()):
                assert time.monotonic() < deadline, (
                    f"A transaction on {topic} is open after {TIMEOUT_SECONDS} s."
                )
                for partition, polled in consumer.poll(20, max_records=10_000).items():
                    records[partition] += polled
        return [record for partition in sorted(records) for record in records[partition]]

    def read_committed_values(self, name: str) -> list[Any]:
        """Return the JSON-decoded committed record values of the topic `name`, such as "assignments"."""
        return [json.loads(record.value) for record in self.read_committed_records(name)]

    def get_consumer_lag(self) -> int:
        """Return the number of input offsets that the consumer group has not committed."""
        offset_specs = {
            TopicPartition(self.topic, index): OffsetSpec.LATEST for index in range(self.partitions)
        }
        with self.create_admin_client() as admin:
            end_offsets = admin.list_partition_offsets(offset_specs)
            committed = admin.list_group_offsets(self.namespace)[self.namespace]
        return sum(
            end.offset - (committed[partition].offset if partition in committed else 0)
            for partition, end in end_offsets.items()
        )

    def wait_until_drained(self, worker: Worker | None = None) -> None:
        """Wait until `worker` (None: the last one started) is ready and the consumer lag is 0."""
        worker = worker or self.workers[-1]
        worker.wait_until_ready()
        worker.wait_until(lambda: self.get_consumer_lag() == 0, "the consumer lag to reach 0")
