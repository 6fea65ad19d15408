"""Writes batches of records to Kafka, each as one transaction."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from kafka import ConsumerGroupMetadata, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.errors import CommitFailedError, KafkaTimeoutError

from shoal.kafka.clients import create_producer
from shoal.kafka.compat import force_close_producer
from shoal.kafka.errors import BrokerUnavailable, translate_errors
from shoal.kafka.serialisation import OutgoingRecord
from shoal.settings.kafka import KafkaSettings

# A higher value tolerates a slower broker; a dead worker's transaction then blocks readers and takeover
# for longer.
TRANSACTION_TIMEOUT_SECONDS = 10
PUBLISH_TIMEOUT_SECONDS = 20


class GroupRebalanced(Exception):
    """The consumer group rebalanced, so the broker rejected the offsets and their batch."""


@dataclass(frozen=True)
class GroupOffsets:
    """Input offsets to commit with a batch. They are rejected if the generation of `member` is outdated."""

    by_partition: dict[TopicPartition, OffsetAndMetadata]
    group_metadata: ConsumerGroupMetadata


class Publisher:
    """Publishes batches to the brokers of `settings`, one batch at a time.

    With a `transactional_id`, a batch and its input offsets are one transaction. With None, the publisher
    only waits for acknowledgements, and the caller commits the offsets.
    """

    def __init__(self, settings: KafkaSettings, transactional_id: str | None) -> None:
        self._settings = settings
        self._transactional_id = transactional_id
        self._producer: KafkaProducer | None = None
        self._deadline = 0.0

    @property
    def is_transactional(self) -> bool:
        return self._transactional_id is not None

    def ensure_connected(self) -> KafkaProducer:
        """Return the producer, connecting if necessary.

        Connecting ends any open transaction with the same transactional id, and fences its producer.
        """
        if self._producer is None and not self.is_transactional:
            # One request at a time keeps the order when a send is retried.
            options = {"enable_idempotence": False, "max_in_flight_requests_per_connection": 1}
            self._producer = create_producer(self._settings, **options)
        elif self._producer is None:
            self._producer = create_producer(
                self._settings,
                transactional_id=self._transactional_id,
                transaction_timeout_ms=TRANSACTION_TIMEOUT_SECONDS * 1000,
            )
            try:
                with translate_errors(self._settings, "start transactions"):
                    self._producer.init_transactions()
            except BrokerUnavailable as error:
                self.close()
                remedy = "If the brokers have no transactions, use --delivery at-least-once."
                raise BrokerUnavailable(f"{error} {remedy}") from error
        return self._producer

    def close(self) -> None:
        """Disconnect and discard unsent records. The next batch reconnects."""
        producer, self._producer = self._producer, None
        if producer:
            force_close_producer(producer)

    def publish(self, records: Sequence[OutgoingRecord], offsets: GroupOffsets | None = None) -> None:
        """Publish `records` with the input `offsets`, and block until the batch is committed."""
        self.wait_for_batch(self.start_batch(records, offsets))

    def start_batch(
        self, records: Sequence[OutgoingRecord], offsets: GroupOffsets | None = None
    ) -> Future[float]:
        """Start publishing `records` with the input `offsets` in a background thread.

        Return a future, which must be passed to `wait` before the next batch starts.
        """
        producer = self.ensure_connected()
        future: Future[float] = Future()

        def write_in_background() -> None:
            try:
                self._write_batch(producer, records, offsets)
                future.set_result(time.time())
            except Exception as error:
                future.set_exception(error)

        self._deadline = time.monotonic() + PUBLISH_TIMEOUT_SECONDS
        # kafka-python waits for a commit with no timeout, so the thread may have to be abandoned.
        threading.Thread(target=write_in_background, name="publisher", daemon=True).start()
        return future

    def is_batch_finished(self, future: Future[float]) -> bool:
        """Return whether `future` is done or has timed out, so that waiting for it would not block."""
        return future.done() or time.monotonic() > self._deadline

    def wait_for_batch(self, future: Future[float]) -> float:
        """Block until the batch of `future` is committed, and return the commit time in Unix seconds.

        After `GroupRebalanced` the batch is not committed. After `BrokerUnavailable` its outcome is unknown.
        """
        try:
            with translate_errors(self._settings, "publish to Kafka"):
                try:
                    return future.result(max(0, self._deadline - time.monotonic()))
                except TimeoutError:
                    raise KafkaTimeoutError(f"no response in {PUBLISH_TIMEOUT_SECONDS} s") from None
                except CommitFailedError:
                    raise GroupRebalanced from None
        except BrokerUnavailable, GroupRebalanced:
            self.close()
            raise

    def _write_batch(
        self, producer: KafkaProducer, records: Sequence[OutgoingRecord], offsets: GroupOffsets | None
    ) -> None:
        partition_counts = {
            topic: len(producer.partitions_for(topic)) for topic in {record.topic for record in records}
        }
        timestamp_ms = int(time.time() * 1000)
        if self.is_transactional:
            producer.begin_transaction()
        send_futures = [
            producer.send(
                record.topic,
                record.value,
                record.key,
                record.headers,
                record.output_partition and record.output_partition % partition_counts[record.topic],
                timestamp_ms,
            )
            for record in records
        ]
        producer.flush()
        # `flush` does not raise for a failed send, and `commit_transaction` raises only for some failures.
        for send_future in send_futures:
            if not send_future.succeeded():
                send_future.get(PUBLISH_TIMEOUT_SECONDS)
        if self.is_transactional:
            if offsets:
                producer.send_offsets_to_transaction(offsets.by_partition, offsets.group_metadata)
            producer.commit_transaction()
