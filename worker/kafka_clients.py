"""A worker's Kafka clients. They are opened together, and recreated together after a prolonged failure."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

from shoal.kafka.admin import KafkaAdmin, TopicInfo, Topics
from shoal.kafka.consumer import GroupConsumer
from shoal.kafka.publisher import Publisher
from shoal.settings.kafka import KafkaSettings
from shoal.worker.configuration import Configuration


class TopicRecreated(Exception):
    """The input topic's id changed, so the clients' metadata and offsets for it are invalid."""


@dataclass(frozen=True)
class KafkaClients:
    """The clients of one consumer session, and the input topic's metadata when they were opened."""

    settings: KafkaSettings
    topics: Topics
    input: TopicInfo
    admin: KafkaAdmin
    consumer: GroupConsumer
    outcome_publisher: Publisher  # assignments and dead letters
    event_publisher: Publisher  # cluster events and reassignments

    def check_input_topic_id(self) -> None:
        """Raise `TopicRecreated` if the input topic's id has changed.

        A fetch identifies its topic by name and cannot detect a recreation. This check confirms that all
        records polled so far came from the original topic.
        """
        if self.admin.require_topic(self.topics.input).id != self.input.id:
            raise TopicRecreated


@contextlib.contextmanager
def open_kafka_clients(
    configuration: Configuration, process_id: str, may_create_input: bool
) -> Iterator[KafkaClients]:
    """Create any missing output topics, yield the clients for `configuration`, and close them on exit.

    `process_id` makes the worker's transactional id unique. If `may_create_input` is true, also create the
    input topic if it is missing.
    """
    kafka, worker, namespace = configuration.kafka, configuration.worker, configuration.store.namespace
    topics = Topics.from_settings(kafka, namespace)
    is_transactional = worker.delivery == "exactly-once"
    with contextlib.ExitStack() as stack:
        admin = stack.enter_context(KafkaAdmin(kafka))
        if may_create_input:
            admin.ensure_topic(topics.input, configuration.creation.partitions)
        input_topic = admin.require_topic(topics.input)
        admin.ensure_output_topics(topics, input_topic.partition_count)
        consumer = GroupConsumer(kafka, namespace, worker.session_timeout)
        stack.callback(consumer.close)
        outcome_publisher = Publisher(kafka, f"{namespace}.worker-{process_id}" if is_transactional else None)
        stack.callback(outcome_publisher.close)
        # All workers share this transactional id, so that each lease holder fences the previous one.
        event_publisher = Publisher(kafka, f"{namespace}.events" if is_transactional else None)
        stack.callback(event_publisher.close)
        yield KafkaClients(kafka, topics, input_topic, admin, consumer, outcome_publisher, event_publisher)
