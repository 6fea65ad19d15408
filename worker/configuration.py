"""The settings of a worker or a replay."""

from dataclasses import dataclass, field

from shoal.settings.clustering import ClusteringSettings, StreamSettings
from shoal.settings.kafka import KafkaSettings, TopicSettings
from shoal.settings.reading import ReadingSettings
from shoal.settings.store import RetentionSettings, StoreSettings, UpdateSettings
from shoal.settings.text import TextSettings
from shoal.settings.worker import WorkerSettings


@dataclass(frozen=True)
class Configuration:
    store: StoreSettings
    kafka: KafkaSettings = field(default_factory=KafkaSettings)
    creation: TopicSettings = field(default_factory=TopicSettings)  # for creating the input topic
    worker: WorkerSettings = field(default_factory=WorkerSettings)
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    stream: StreamSettings = field(default_factory=StreamSettings)
    updates: UpdateSettings = field(default_factory=UpdateSettings)
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    text: TextSettings = field(default_factory=TextSettings)  # used only for a cold start
    clustering: ClusteringSettings = field(default_factory=ClusteringSettings)  # likewise
