"""Sends a stream through three workers while injecting faults into them, Kafka and Redis."""

import json
import random
import signal
import subprocess
import time

from kafka.errors import KafkaError

from tests.chaos.checker import check_consistency
from tests.chaos.proxy import LossyProxy
from tests.chaos.stream import BATCHES_PER_SECOND, DocumentStream, RateLimitedProducer
from tests.chaos.write_loss import create_truncatable_redis, discard_writes
from tools.installation import SHOAL_COMMAND, TIMEOUT_SECONDS, Installation
from tools.servers import ChildProcess, RedisServer, wait_until

WORKER_COUNT = 3
SESSION_TIMEOUT_SECONDS = 3
SECONDS_PER_FAULT = 4  # the documents for one fault are produced over this period


class ChaosRunner:
    def __init__(self, installation: Installation, redis: RedisServer, proxy: LossyProxy, seed, program):
        self.installation = installation
        self.redis = redis
        self.proxy = proxy
        self.program = program
        self.rng = random.Random(seed)
        self.stream = DocumentStream(seed)
        self.workers = []
        self.bootstraps = []
        self.split_count = 0

    def run(self, document_count, fault_count, log):
        corpus_path = self.installation.work_directory / "corpus.jsonl"
        corpus_path.write_text(
            "".join(json.dumps(document) + "\n" for document in self.stream.generate_corpus(400))
        )
        self.installation.run_shoal("bootstrap", corpus_path, "--clusters", 8)
        for _ in range(WORKER_COUNT):
            self.start_worker()
        self.wait_for_workers()
        self.producer = RateLimitedProducer(
            self.installation, document_count // fault_count // SECONDS_PER_FAULT
        )
        self.producer.start()
        for number, fault in enumerate(self.build_fault_schedule(fault_count), 1):
            message_count = document_count * number // fault_count - self.stream.message_count
            self.producer.pending += [self.stream.generate_message() for _ in range(message_count)]
            time.sleep(self.rng.uniform(0.3, 1.5))
            log(f"Fault {number} of {fault_count}: {fault.__name__}")
            fault()
            if self.rng.random() < 0.7:  # otherwise the next fault occurs during recovery
                self.wait_for_workers()
            wait_until(
                lambda: len(self.producer.pending) < self.producer.batch_size * BATCHES_PER_SECOND,
                "the producer's backlog to shrink",
                TIMEOUT_SECONDS,
            )
        self.producer.close()
        assert self.producer.acknowledged_count >= document_count, (
            "The broker did not acknowledge every record."
        )
        for bootstrap in self.bootstraps:
            bootstrap.wait(5 * TIMEOUT_SECONDS)
        self.wait_for_workers()
        wait_until(self.is_drained, "the input to be read", 5 * TIMEOUT_SECONDS)

    def build_fault_schedule(self, fault_count):
        """Return `fault_count` fault methods in random order. Every kind occurs once before any repeats."""
        kinds = [
            *[self.kill_worker, self.freeze_worker, self.replace_worker, self.restart_broker],
            *[self.restart_redis, self.drop_recent_writes, self.exhaust_redis_memory, self.drop_next_reply],
            *[self.send_poison_records, self.start_rebootstrap, self.split_largest_cluster],
        ]
        rounds = [self.rng.sample(kinds, len(kinds)) for _ in range(0, fault_count, len(kinds))]
        return [fault for round in rounds for fault in round][:fault_count]

    def start_worker(self):
        self.workers.append(self.installation.start_worker("--key-as-id", program=self.program))

    def pop_random_worker(self):
        return self.workers.pop(self.rng.randrange(len(self.workers)))

    def wait_for_workers(self):
        for worker in self.workers:
            worker.wait_until_ready()

    def is_drained(self):
        try:
            return self.installation.get_consumer_lag() == 0
        except KafkaError:  # the broker has only just restarted
            return False

    def kill_worker(self):
        self.pop_random_worker().process.kill()
        self.start_worker()

    def freeze_worker(self):
        frozen = self.rng.choice(self.workers).process
        frozen.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT_SECONDS + self.rng.uniform(1, 4))
        frozen.send_signal(signal.SIGCONT)

    def replace_worker(self):
        """Start a new worker, then stop an existing one gracefully."""
        leaving = self.pop_random_worker().wait_until_ready()
        self.start_worker()
        self.workers[-1].wait_until_ready()
        assert leaving.stop() == 0, leaving.log

    def restart_broker(self):
        """Restart Kafka, with the workers suspended during its shutdown.

        A single broker drops the markers of transactions that end while it stops (see docs/failures.md).
        The workers' open transactions stay open across the restart.
        """
        for worker in self.workers:
            worker.process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        self.installation.kafka.stop()
        for worker in self.workers:
            worker.process.send_signal(signal.SIGCONT)
        self.installation.kafka.start()

    def restart_redis(self):
        self.redis.restart()

    def drop_recent_writes(self):
        with discard_writes(self.redis):
            time.sleep(1)

    def exhaust_redis_memory(self):
        with self.redis.create_client() as client:
            client.config_set("maxmemory", client.info("memory")["used_memory"] * 9 // 10)
            time.sleep(self.rng.uniform(1, 3))
            client.config_set("maxmemory", 0)

    def drop_next_reply(self):
        self.proxy.is_armed = True

    def send_poison_records(self):
        self.producer.pending += self.stream.generate_poison_messages()

    def split_largest_cluster(self):
        """Run `shoal correct split`. It can fail, for example if a re-bootstrap just merged the cluster."""
        largest_id = self.installation.run_shoal_json("clusters", "--json")[0]["id"]
        command = [*SHOAL_COMMAND, "correct", "split", largest_id]
        result = subprocess.run(command, env=self.installation.environment, capture_output=True)
        if result.returncode == 0:
            self.split_count += 1

    def start_rebootstrap(self):
        """Start a re-bootstrap in the background. Later faults can make it fail."""
        with (self.installation.work_directory / f"bootstrap-{len(self.bootstraps)}.log").open(
            "wb"
        ) as log_file:
            command = [*SHOAL_COMMAND, "bootstrap", "--from-store", "--force"]
            if self.rng.random() < 0.7:  # a different cluster count merges, splits and moves documents
                command += ["--clusters", str(self.rng.randint(5, 2 * len(self.stream.topics)))]
            options = {"env": self.installation.environment, "stdout": log_file, "stderr": subprocess.STDOUT}
            self.bootstraps.append(ChildProcess(command, **options))


def run_chaos(kafka, log_directory, document_count, fault_count, seed, program=SHOAL_COMMAND, log=print):
    """Run a chaos test, and return the checker's violations by kind.

    `program` is the command line that starts Shoal in the workers. `log` receives each progress line.
    """
    with (
        create_truncatable_redis() as redis,
        LossyProxy(redis) as proxy,
        Installation(
            kafka, proxy.url, log_directory, partitions=6, session_timeout=f"{SESSION_TIMEOUT_SECONDS}s"
        ) as installation,
    ):
        runner = ChaosRunner(installation, redis, proxy, seed, program)
        runner.run(document_count, fault_count, log)
        logs = "".join(worker.log for worker in installation.workers)
        assert "Traceback" not in logs, f"A worker crashed; see {log_directory}."
        rebootstrap_count = sum(bootstrap.returncode == 0 for bootstrap in runner.bootstraps)
        log(
            f"{runner.producer.acknowledged_count:,} records, {fault_count} faults, "
            f"{len(installation.workers)} worker processes, "
            f"{proxy.dropped_reply_count} replies lost, {logs.count('put back')} write losses recovered, "
            f"{runner.split_count} splits, "
            f"{rebootstrap_count} of {len(runner.bootstraps)} re-bootstraps finished."
        )
        return check_consistency(installation)
