"""Times workers through real Kafka and Redis, which it starts on loopback.

python -m benchmarks.kafka_speed CORPORA_DIRECTORY

A fifth of the corpus is bootstrapped. The rest is streamed: once for quality, and repeatedly with new ids
for throughput.
"""

import contextlib
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import psutil
from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

from benchmarks.corpora import corpora_directory_argument, read_corpus, select_corpus_names
from shoal.query.cluster_metrics import ContingencyTable
from shoal.worker.monitoring.metrics import DELAY_BOUNDS
from tools.installation import Installation, Worker
from tools.servers import KafkaServer, RedisServer

PARTITION_COUNT = 12  # divisible by every worker count in use: 1, 3 and 4
WARM_UP_COUNT = 5000
PARTS = ("ratio", "delay", "cpu", "quality", "costs")
PRODUCER_OPTIONS = {
    "linger_ms": 50,
    "batch_size": 256 * 1024,
    "retry_backoff_ms": 10,
    "metrics_enabled": False,
}

# Performance targets.
MIN_THROUGHPUT_RATIO = 0.45  # one worker's throughput relative to the copy loop's
MAX_P99_DELAY_SECONDS = 0.25  # at half of the peak throughput
MAX_CPU_OVERHEAD = 0.25  # relative increase in CPU time per document, from one worker to four
MAX_BCUBED_LOSS = 0.02  # from one worker to three


class WorkerBenchmark:
    """Worker measurements on the servers `kafka` and `redis`. `rows` have an id, a text and a label."""

    def __init__(self, kafka: KafkaServer, redis: RedisServer, rows: list[dict[str, str]]) -> None:
        self.kafka = kafka
        self.redis = redis
        self.initial_rows = rows[: len(rows) // 5]
        self.streamed_rows = rows[len(rows) // 5 :]
        self.record_values = (
            json.dumps({"id": f"{repetition}-{row['id']}", "text": row["text"]}).encode()
            for repetition in itertools.count()
            for row in self.streamed_rows
        )

    @contextlib.contextmanager
    def create_installation(self, worker_count: int) -> Iterator[Installation]:
        """Yield an installation with `worker_count` workers, once the partitions are evenly assigned."""
        with (
            tempfile.TemporaryDirectory() as work_directory,
            Installation(
                self.kafka, self.redis.url, Path(work_directory), PARTITION_COUNT, "10s"
            ) as installation,
        ):
            if worker_count:
                corpus_path = Path(work_directory, "initial.jsonl")
                corpus_path.write_text("".join(json.dumps(row) + "\n" for row in self.initial_rows))
                installation.run_shoal(
                    "bootstrap", corpus_path, "--clusters", len({row["label"] for row in self.initial_rows})
                )
            for worker in [installation.start_worker() for _ in range(worker_count)]:
                wait_for_partitions(worker, PARTITION_COUNT // worker_count)
            yield installation
        self.redis.create_client().flushall()

    def produce_backlog(self, installation: Installation, values: Iterator[bytes]) -> None:
        """Produce `values` to the input topic of `installation` in one transaction.

        They become visible together, so the producer does not compete with the workers for CPU time.
        """
        options = {"transactional_id": installation.namespace, "transaction_timeout_ms": 900_000}
        with KafkaProducer(bootstrap_servers=self.kafka.address, **options, **PRODUCER_OPTIONS) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for index, value in enumerate(values):
                producer.send(installation.topic, value, partition=index % PARTITION_COUNT)
            producer.commit_transaction()

    def process_backlog(
        self, installation: Installation, values: Iterator[bytes], document_count: int
    ) -> tuple[float, float]:
        """Process `document_count` of `values` in `installation` as one backlog.

        Return the documents per second, and the workers' CPU seconds per document.
        """
        processed_before = sum_metric(installation.workers, "shoal_delay_seconds_count")
        self.produce_backlog(installation, itertools.islice(values, document_count))
        start_time = time.perf_counter()
        cpu_before = sum_metric(installation.workers, "process_cpu_seconds_total")
        wait_until_processed(installation, processed_before + document_count)
        elapsed_seconds = time.perf_counter() - start_time
        return document_count / elapsed_seconds, (
            sum_metric(installation.workers, "process_cpu_seconds_total") - cpu_before
        ) / document_count

    def measure_peak_throughput(self, worker_count: int, document_count: int) -> tuple[float, float]:
        """Return (documents per second, CPU seconds per document) after a warm-up.

        `worker_count` workers process a backlog of `document_count` documents.
        """
        with self.create_installation(worker_count) as installation:
            self.process_backlog(installation, self.record_values, WARM_UP_COUNT)
            return self.process_backlog(installation, self.record_values, document_count)

    def measure_costs(self, document_count: int) -> dict[str, float]:
        """Return the server and maintenance costs per document, for a backlog of `document_count`."""
        with self.create_installation(worker_count=1) as installation:
            self.process_backlog(installation, self.record_values, WARM_UP_COUNT)
            self.produce_backlog(installation, itertools.islice(self.record_values, document_count))
            before = self._read_cost_counters(installation.workers[0])
            wait_until_processed(installation, WARM_UP_COUNT + document_count)
            after = self._read_cost_counters(installation.workers[0])
        processed_count = after.pop("documents") - before["documents"]
        return {name: (value - before[name]) / processed_count for name, value in after.items()}

    def _read_cost_counters(self, worker: Worker) -> dict[str, float]:
        broker, redis = (psutil.Process(server.get_process().pid) for server in (self.kafka, self.redis))
        return {
            "documents": worker.get_metric("shoal_delay_seconds_count"),
            "µs of the broker's CPU": 1e6 * sum(broker.cpu_times()[:2]),
            "µs of Redis's CPU": 1e6 * sum(redis.cpu_times()[:2]),
            "bytes sent to Redis": self.redis.create_client().info("stats")["total_net_input_bytes"],
            "µs of maintenance": 1e6 * worker.get_metric("shoal_stage_seconds_sum", stage="upkeep"),
        }

    def measure_copy_loop(self, document_count: int) -> float:
        """Return the records per second of a transactional copy loop over `document_count` records.

        Its clients are configured like Shoal's.
        """
        with self.create_installation(worker_count=0) as installation:
            output_topic = f"{installation.topic}-copies"
            with installation.create_admin_client() as admin:
                admin.create_topics(
                    {output_topic: {"num_partitions": PARTITION_COUNT}}, wait_for_metadata=True
                )
            self.produce_backlog(
                installation, itertools.islice(self.record_values, WARM_UP_COUNT + document_count)
            )
            common_options = {"bootstrap_servers": self.kafka.address}
            consumer_options: dict[str, object] = {
                "isolation_level": "read_committed",
                "auto_offset_reset": "earliest",
            }
            consumer_options |= {
                "enable_auto_commit": False,
                "metrics_enabled": False,
                "max_poll_records": 2000,
            }
            with (
                KafkaConsumer(
                    installation.topic, group_id=installation.namespace, **common_options, **consumer_options
                ) as consumer,
                KafkaProducer(
                    transactional_id=output_topic, **common_options, **PRODUCER_OPTIONS
                ) as producer,
            ):
                producer.init_transactions()
                warm_up_count = copy_records(consumer, producer, output_topic, WARM_UP_COUNT)
                start_time = time.perf_counter()
                copied_count = copy_records(
                    consumer, producer, output_topic, WARM_UP_COUNT + document_count - warm_up_count
                )
                return copied_count / (time.perf_counter() - start_time)

    def measure_p99_delay(self, documents_per_second: float, duration_seconds: float) -> float:
        """Return the p99 delay in seconds, rounded up to a bucket bound of the worker's histogram.

        The input is a constant `documents_per_second` for `duration_seconds`.
        """
        with self.create_installation(worker_count=1) as installation:
            self.process_backlog(installation, self.record_values, WARM_UP_COUNT)
            before = read_delay_histogram(installation.workers[0])
            document_count = int(documents_per_second * duration_seconds)
            with KafkaProducer(
                bootstrap_servers=self.kafka.address, **PRODUCER_OPTIONS | {"linger_ms": 5}
            ) as producer:
                producer.partitions_for(installation.topic)
                start_time = time.perf_counter()
                for index, value in enumerate(itertools.islice(self.record_values, document_count)):
                    if index % 20 == 0:
                        time.sleep(max(0, start_time + index / documents_per_second - time.perf_counter()))
                    producer.send(installation.topic, value, partition=index // 20 % PARTITION_COUNT)
            wait_until_processed(installation, WARM_UP_COUNT + document_count)
            after = read_delay_histogram(installation.workers[0])
        return min(
            (bound for bound in DELAY_BOUNDS if after[bound] - before[bound] >= 0.99 * document_count),
            default=float("inf"),
        )

    def measure_bcubed(self, worker_count: int) -> float:
        """Return the BCubed F1 of the exported clusters after `worker_count` workers process the stream."""
        with self.create_installation(worker_count) as installation:
            self.process_backlog(
                installation,
                (json.dumps(row).encode() for row in self.streamed_rows),
                len(self.streamed_rows),
            )
            cluster_by_document = {
                row["id"]: row["cluster"] or row["id"] for row in installation.run_shoal_json("export")
            }
        labels, cluster_ids = zip(
            *((row["label"], cluster_by_document[str(row["id"])]) for row in self.streamed_rows), strict=True
        )
        return ContingencyTable(list(map(str, labels)), cluster_ids).compute_agreement().bcubed_f1


def copy_records(consumer: KafkaConsumer, producer: KafkaProducer, topic: str, min_count: int) -> int:
    """Copy records with one transaction per poll, and return their number.

    Args:
        consumer: The source, whose offsets are committed in the transactions.
        producer: A transactional producer.
        topic: The destination topic.
        min_count: Copying stops once this many records have been copied.
    """
    copied_count = 0
    while copied_count < min_count:
        if polled := consumer.poll(1000):
            producer.begin_transaction()
            for records in polled.values():
                copied_count += len(records)
                for record in records:
                    producer.send(topic, record.value, record.key, partition=record.partition)
            offsets = {
                partition: OffsetAndMetadata(records[-1].offset + 1) for partition, records in polled.items()
            }
            producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
            producer.commit_transaction()
    return copied_count


def sum_metric(workers: list[Worker], metric_name: str) -> float:
    """Return the sum of the metric `metric_name` over `workers`."""
    return sum(worker.get_metric(metric_name) for worker in workers)


def read_delay_histogram(worker: Worker) -> dict[float, float]:
    """Return the cumulative counts of the delay histogram of `worker`, by bucket bound in seconds."""
    return {
        bound: worker.get_metric("shoal_delay_seconds_bucket", le=str(float(bound))) for bound in DELAY_BOUNDS
    }


def wait_for_partitions(worker: Worker, partition_count: int) -> None:
    """Wait until `worker` reports the lag of exactly `partition_count` partitions."""
    worker.wait_until(
        lambda: worker.get("/metrics")[1].count("lag{") == partition_count,
        f"the assignment of {partition_count} partitions",
    )


def wait_until_processed(installation: Installation, document_count: float) -> None:
    """Wait until the workers of `installation` have processed `document_count` documents in total."""
    while sum_metric(installation.workers, "shoal_delay_seconds_count") < document_count:
        if any(worker.process.poll() is not None for worker in installation.workers):
            raise click.ClickException(
                "A worker exited:\n" + "".join(worker.log for worker in installation.workers)
            )
        time.sleep(0.2)  # infrequent, because every scrape costs the worker CPU time


def report_target(description: str, is_met: bool) -> bool:
    """Print `description` and whether its target `is_met`, and return `is_met`."""
    click.echo(f"{description}: {'met' if is_met else 'MISSED'}")
    return is_met


@click.command(help=__doc__)
@corpora_directory_argument
@click.option("--corpus", "name", help="A corpus of short texts, such as stackoverflow.")
@click.option("--documents", "document_count", default=200_000, help="Documents in each timed run.")
@click.option("--runs", "run_count", default=3, help="Runs per measurement; the median is reported.")
@click.option("--only", "parts", type=click.Choice(PARTS), multiple=True)
def main(
    corpora_directory: Path, name: str | None, document_count: int, run_count: int, parts: tuple[str, ...]
) -> None:
    corpus = read_corpus(
        corpora_directory, name or select_corpus_names(corpora_directory, "stackoverflow")[0]
    ).shuffle_rows()
    rows = [
        {"id": str(row), "text": text, "label": corpus.labels[row]} for row, text in enumerate(corpus.texts)
    ]
    selected_parts = set(parts or PARTS)
    targets_met = True

    def measure_median(measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(run_count))

    with KafkaServer() as kafka, RedisServer() as redis:
        benchmark = WorkerBenchmark(kafka, redis, rows)
        if selected_parts - {"quality", "costs"}:
            rate, one_worker_cpu = map(
                statistics.median,
                zip(
                    *(benchmark.measure_peak_throughput(1, document_count) for _ in range(run_count)),
                    strict=True,
                ),
            )
        if "ratio" in selected_parts:
            copy_rate = measure_median(lambda: benchmark.measure_copy_loop(document_count))
            line = (
                f"One worker: {rate:,.0f} documents/s, which is {rate / copy_rate:.0%} "
                f"of the copy loop's {copy_rate:,.0f}"
            )
            targets_met &= report_target(line, rate / copy_rate >= MIN_THROUGHPUT_RATIO)
        if "delay" in selected_parts:
            p99_seconds = measure_median(lambda: benchmark.measure_p99_delay(rate / 2, document_count / rate))
            line = f"At {rate / 2:,.0f} documents/s, p99 delay within {p99_seconds * 1000:,.0f} ms"
            targets_met &= report_target(line, p99_seconds <= MAX_P99_DELAY_SECONDS)
        if "cpu" in selected_parts:
            four_worker_cpu = measure_median(lambda: benchmark.measure_peak_throughput(4, document_count)[1])
            line = (
                f"CPU per document: {one_worker_cpu * 1e6:.0f} µs with one worker, "
                f"{four_worker_cpu * 1e6:.0f} µs with four"
            )
            targets_met &= report_target(line, four_worker_cpu <= one_worker_cpu * (1 + MAX_CPU_OVERHEAD))
        if "quality" in selected_parts:
            one_worker_f1 = measure_median(lambda: benchmark.measure_bcubed(1))
            three_worker_f1 = measure_median(lambda: benchmark.measure_bcubed(3))
            targets_met &= report_target(
                f"BCubed {one_worker_f1:.3f} with one worker, {three_worker_f1:.3f} with three",
                three_worker_f1 >= one_worker_f1 - MAX_BCUBED_LOSS,
            )
        if "costs" in selected_parts:
            costs = benchmark.measure_costs(document_count).items()
            click.echo("Cost per document: " + ", ".join(f"{cost:,.1f} {name}" for name, cost in costs))
    sys.exit(not targets_met)


if __name__ == "__main__":
    main()
