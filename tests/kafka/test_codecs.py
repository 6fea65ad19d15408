"""Each Kafka codec, tested against the broker's own implementation."""

import random
import uuid

import cramjam
import pytest
from kafka import TopicPartition

from shoal.kafka.admin import KafkaAdmin
from shoal.kafka.clients import create_consumer, create_producer
from shoal.kafka.compat import compress_lz4, decompress_lz4
from shoal.settings.kafka import KafkaSettings
from tools.servers import wait_until

# The last two exceed an LZ4 block (64 KiB) and a snappy block (32 KiB); one of them is incompressible.
VALUES = [b"", "Café shut".encode(), b"The bus was late. " * 20_000, random.Random(0).randbytes(200_000)]


@pytest.mark.parametrize("compressed_by", ["broker", "producer"])
@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_consumer_reads_compressed_records(kafka_server, codec, compressed_by):
    settings, topic = KafkaSettings(kafka_server.address), f"codec-{uuid.uuid4().hex}"
    with KafkaAdmin(settings) as admin:
        admin.ensure_topic(topic, 1, {"compression.type": codec if compressed_by == "broker" else "producer"})
    with create_producer(
        settings, compression_type=codec if compressed_by == "producer" else None
    ) as producer:
        for future in [producer.send(topic, value) for value in VALUES]:
            future.get(timeout=30)

    values = []
    with create_consumer(settings, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(topic, 0)])

        def poll_values():
            values.extend(record.value for batch in consumer.poll(100).values() for record in batch)
            return len(values) >= len(VALUES)

        wait_until(poll_values, f"{len(VALUES)} records from {topic}")
    assert values == VALUES


def test_decompress_lz4_rejects_a_truncated_block():
    frame = compress_lz4(VALUES[-1])
    with pytest.raises(cramjam.DecompressionError):
        decompress_lz4(frame[: len(frame) // 2])
