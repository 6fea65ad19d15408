"""The Kafka section of `shoal status`."""

from dataclasses import astuple, dataclass, field

from shoal.kafka.admin import KafkaAdmin, Topics
from shoal.settings.kafka import KafkaSettings


@dataclass
class BrokerReport:
    """The state of the Kafka cluster. The field names are public in `shoal status --json`."""

    brokers: int
    topics: dict[str, int | None]  # partition count, or None for a missing topic
    workers: int = 0
    lag: dict[int, int] = field(default_factory=dict)  # unread offsets by input partition
    dead_letters: int = 0  # an upper bound: transaction markers also occupy offsets
    problems: list[str] = field(default_factory=list)


def build_broker_report(settings: KafkaSettings, namespace: str) -> BrokerReport:
    """Return the state of the brokers in `settings`, and of the topics and group of `namespace`.

    This is read-only. Raise `BrokerUnavailable` if Kafka does not respond.
    """
    topics = Topics.from_settings(settings, namespace)
    with KafkaAdmin(settings) as admin:
        topic_infos = {topic: admin.find_topic(topic) for topic in astuple(topics)}
        partition_counts = {
            topic: info.partition_count if info else None for topic, info in topic_infos.items()
        }
        report = BrokerReport(admin.count_brokers(), partition_counts)
        committed_offsets: dict[int, int] = {}
        # Without the output topic no worker has ever run, and a new Kafka has no group coordinator yet.
        if topic_infos[topics.assignments]:
            report.workers = admin.count_members(namespace)
            committed_offsets = admin.get_committed_offsets(namespace, topics.input)
        offset_ranges = admin.get_offset_ranges(topics.input) if topic_infos[topics.input] else {}
        if topic_infos[topics.dead_letters]:
            report.dead_letters = sum(map(len, admin.get_offset_ranges(topics.dead_letters).values()))

    if missing_topics := [topic for topic, info in topic_infos.items() if not info]:
        report.problems.append(f"Missing topics: {', '.join(missing_topics)}. `shoal worker` creates them.")
    for partition, offset_range in offset_ranges.items():
        offset = committed_offsets.get(partition, offset_range.start)
        report.lag[partition] = max(0, offset_range.stop - max(offset, offset_range.start))
        if offset < offset_range.start:
            report.problems.append(
                f"Offsets {offset} to {offset_range.start - 1} of partition {partition} expired "
                "before they were read. Raise the topic's retention, or keep a worker running."
            )
    if not report.workers and any(report.lag.values()):
        report.problems.append(f"Documents wait in {topics.input}, and no worker runs. Start `shoal worker`.")
    if offset_ranges and report.workers > len(offset_ranges):
        report.problems.append(
            f"{report.workers} workers share {len(offset_ranges)} partitions, so some are idle. "
            "Add partitions."
        )
    return report
