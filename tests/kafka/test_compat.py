"""Tests of the private kafka-python APIs. test_codecs.py covers LZ4; test_clients.py covers the token
provider, the logged causes of connection errors, and the cleanup after a failed connection.
"""

import logging
import subprocess
import sys
import time
import uuid

import pytest
from kafka import TopicPartition, errors

from shoal.kafka import compat
from shoal.kafka.admin import KafkaAdmin
from shoal.kafka.clients import create_consumer, create_producer
from shoal.settings.kafka import KafkaSettings
from tools.servers import KafkaServer, wait_until

SIDE_EFFECT_SCRIPT = """
import importlib, logging, pkgutil
from kafka import codec
import shoal.kafka

def print_state():
    print(codec.lz4_decode is shoal.kafka.compat.decompress_lz4, len(logging.getLogger("kafka.net").handlers))

for module in pkgutil.iter_modules(shoal.kafka.__path__, "shoal.kafka."):
    importlib.import_module(module.name)
print_state()
for _ in range(2):
    shoal.kafka.compat.create_client(dict)
print_state()
"""


def create_topic(settings):
    topic = f"compat-{uuid.uuid4().hex}"
    with KafkaAdmin(settings) as admin:
        admin.ensure_topic(topic, 1)
    return topic


def test_create_client_installs_the_codec_and_one_log_handler_and_imports_install_nothing():
    output = subprocess.check_output([sys.executable, "-c", SIDE_EFFECT_SCRIPT], text=True)
    assert output.splitlines() == ["False 0", "True 1"]


def test_consumer_returns_instances_of_consumer_record(kafka_server):
    settings = KafkaSettings(kafka_server.address)
    topic = create_topic(settings)
    with create_producer(settings) as producer:
        producer.send(topic, b"value", b"key", [("name", b"1")]).get(timeout=30)
    with create_consumer(settings, auto_offset_reset="earliest", consumer_timeout_ms=30_000) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        record = next(consumer)
    assert type(record) is compat.ConsumerRecord
    assert (record.serialized_key_size, record.serialized_value_size, record.serialized_header_size) == (
        3,
        5,
        5,
    )


def test_force_close_producer_stops_the_sender_when_records_cannot_be_sent():
    with KafkaServer() as server:
        settings = KafkaSettings(server.address)
        topic = create_topic(settings)
        producer = create_producer(settings)
        producer.send(topic, b"sent").get(timeout=30)
    producer.send(topic, b"unsent")
    with pytest.raises(errors.KafkaTimeoutError):
        producer.close(timeout=0.2)
    assert producer._sender.is_alive()  # the defect that `force_close_producer` works around

    compat.force_close_producer(producer)
    wait_until(lambda: not producer._sender.is_alive(), "the sender thread to stop")


def test_pop_error_returns_the_last_cause_once_and_ignores_timeouts_and_old_errors(monkeypatch):
    recorder, cause = compat.ConnectionErrorRecorder(), errors.SaslAuthenticationFailedError()
    for error in (cause, errors.KafkaTimeoutError()):
        recorder.handle(logging.makeLogRecord({"args": (error,)}))
    assert recorder.pop_error() is cause
    assert recorder.pop_error() is None

    recorder.handle(logging.makeLogRecord({"args": (cause,)}))
    expiry_time = time.monotonic() + compat.MAX_CONNECTION_ERROR_AGE_SECONDS + 1
    monkeypatch.setattr(time, "monotonic", lambda: expiry_time)
    assert recorder.pop_error() is None
