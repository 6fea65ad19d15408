"""Topic names, topic creation, and metadata about topics, offsets and consumer groups."""

import logging
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from kafka import OffsetSpec, TopicPartition, errors

from shoal.errors import ShoalError
from shoal.kafka.clients import create_admin_client
from shoal.kafka.errors import BrokerUnavailable, translate_errors
from shoal.settings.kafka import KafkaSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topics:
    """The names of the input topic and the three output topics."""

    input: str
    assignments: str
    clusters: str
    dead_letters: str

    @classmethod
    def from_settings(cls, settings: KafkaSettings, namespace: str) -> Self:
        """Return the input topic of `settings` and the output topics of `namespace`."""
        output_topics = [f"{namespace}.{name}" for name in ("assignments", "clusters", "dead-letters")]
        if settings.topic in output_topics:
            raise ShoalError(
                f"--topic {settings.topic} is one that Shoal writes to. Specify the input topic."
            )
        return cls(settings.topic, *output_topics)


@dataclass(frozen=True)
class TopicInfo:
    """A topic's id and partition count."""

    id: str  # changes when the topic is recreated; empty before Kafka 2.8
    partition_count: int


class KafkaAdmin:
    """An admin client for the brokers of `settings`. Failed requests raise `BrokerUnavailable`."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings
        self._admin = create_admin_client(settings)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._admin.close()

    def find_topic(self, topic: str) -> TopicInfo | None:
        """Return the metadata of `topic`, or None if it does not exist."""
        with translate_errors(self._settings, f"look up the topic {topic}"):
            (description,) = self._admin.describe_topics([topic])
            error_class = errors.for_code(description["error_code"])
            if error_class is errors.UnknownTopicOrPartitionError:
                return None
            if error_class is not errors.NoError:
                raise error_class(topic)
        return TopicInfo(str(description.get("topic_id") or ""), len(description["partitions"]))

    def require_topic(self, topic: str) -> TopicInfo:
        """Return the metadata of `topic`. Raise `BrokerUnavailable` if it does not exist."""
        if topic_info := self.find_topic(topic):
            return topic_info
        raise BrokerUnavailable(f"Kafka at {self._settings.brokers} has no topic {topic}.")

    def ensure_topic(
        self, topic: str, partition_count: int, configs: dict[str, str] | None = None
    ) -> TopicInfo:
        """Return the metadata of `topic`, creating it if it does not exist.

        A new topic has `partition_count` partitions, the topic-level `configs` and the brokers' default
        replication factor.
        """
        if topic_info := self.find_topic(topic):
            return topic_info
        with translate_errors(self._settings, f"create the missing topic {topic}"):
            try:
                self._admin.create_topics(
                    {topic: {"num_partitions": partition_count, "configs": configs or {}}}
                )
                logger.info("Created the topic %s (partitions: %d).", topic, partition_count)
            except errors.TopicAlreadyExistsError:
                pass  # another worker created it concurrently
            self._admin.wait_for_topics([topic])
        return self.require_topic(topic)

    def ensure_output_topics(self, topics: Topics, input_partition_count: int) -> None:
        """Create the missing output `topics`, with `input_partition_count` partitions for assignments."""
        self.ensure_topic(topics.assignments, input_partition_count)
        self.ensure_topic(topics.clusters, 1, {"cleanup.policy": "compact"})
        self.ensure_topic(topics.dead_letters, 1)

    def get_offset_ranges(
        self, topic: str, since: timedelta | None = None, stable: bool = False
    ) -> dict[int, range]:
        """Return the offset range of each partition of `topic`.

        With `since`, a range starts at the first record that is at most that old. With `stable`, it ends at
        the last stable offset, before any open transaction.
        """
        partitions = range(self.require_topic(topic).partition_count)
        start_spec = (
            max(0, int((time.time() - since.total_seconds()) * 1000)) if since else OffsetSpec.EARLIEST
        )
        starts = self._fetch_offsets(topic, partitions, start_spec, stable)
        ends = self._fetch_offsets(topic, partitions, OffsetSpec.LATEST, stable)
        # Kafka returns -1 for a timestamp after the last record.
        return {
            partition: range(ends[partition] if starts[partition] < 0 else starts[partition], ends[partition])
            for partition in partitions
        }

    def get_committed_offsets(self, group: str, topic: str) -> dict[int, int]:
        """Return the committed offset of the consumer `group` by partition of `topic`."""
        with translate_errors(self._settings, f"read the offsets of the group {group}"):
            offsets = self._admin.list_group_offsets(group)[group]
        return {key.partition: position.offset for key, position in offsets.items() if key.topic == topic}

    def count_members(self, group: str) -> int:
        """Return the number of members of the consumer `group`."""
        with translate_errors(self._settings, f"describe the group {group}"):
            return len(self._admin.describe_groups([group])[group]["members"])

    def count_brokers(self) -> int:
        """Return the number of brokers in the Kafka cluster."""
        with translate_errors(self._settings, "list the brokers"):
            return len(self._admin.describe_cluster()["brokers"])

    def _fetch_offsets(self, topic: str, partitions: range, offset_spec: int, stable: bool) -> dict[int, int]:
        offset_specs = {TopicPartition(topic, partition): offset_spec for partition in partitions}
        with translate_errors(self._settings, f"read the offsets of the topic {topic}"):
            offsets = self._admin.list_partition_offsets(
                offset_specs, "read_committed" if stable else "read_uncommitted"
            )
        return {key.partition: position.offset for key, position in offsets.items()}
