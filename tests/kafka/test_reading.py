"""Tests of `shoal feed`, of reading offset ranges, and of the Kafka status report."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from kafka import KafkaProducer

from shoal.kafka.errors import BrokerUnavailable
from shoal.kafka.range_reader import read_documents
from shoal.kafka.status import build_broker_report
from shoal.settings.kafka import KafkaSettings
from shoal.settings.reading import ReadingSettings
from tools.installation import Installation


@pytest.fixture
def installation(kafka_server, tmp_path):
    with Installation(kafka_server, tmp_path / "shoal.db", tmp_path) as installation:
        yield installation


def read_sorted_documents(installation, since=None, on_bad_record=None, **reading):
    kafka = KafkaSettings(installation.kafka.address, installation.topic)
    batches = read_documents(kafka, ReadingSettings(**reading), since, on_bad_record)
    return sorted((document for batch in batches for document in batch), key=lambda document: document.id)


def test_feed_sends_default_field_names_and_skips_an_oversized_document(installation, tmp_path):
    path = tmp_path / "tickets.jsonl"
    rows = [
        {"no": 1, "body": "Café shut", "at": "2027-01-02", "shop": "north"},
        {"no": 2, "body": "€" * 400_000},
    ]
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    flags = ["--id-field", "no", "--text-field", "body", "--timestamp-field", "at", "--keep-field", "shop"]
    result = installation.try_shoal("feed", path, *flags)
    assert result.exit_code == 3
    assert (
        "Skipped document '2'" in result.stderr
        and f"Sent 1 document to {installation.topic}" in result.stderr
    )
    (document,) = read_sorted_documents(installation, keep_field=("shop",))
    assert (document.id, document.text, document.fields) == ("1", "Café shut", {"shop": "north"})
    assert document.timestamp == datetime(2027, 1, 2, tzinfo=UTC)


def test_worker_preview_reads_fed_documents_with_the_same_field_variables(installation, tmp_path):
    path = tmp_path / "tickets.csv"
    path.write_text("no,subject,body\n1,Late,The bus never came\n")
    installation.environment |= {"SHOAL_ID_FIELD": "no", "SHOAL_TEXT_FIELD": "subject\nbody"}
    installation.run_shoal("feed", path)
    (previewed,) = installation.run_shoal_json("worker", "--preview")
    assert (previewed["id"], previewed["text"]) == ("1", "Late\n\nThe bus never came")


def test_read_documents_starts_at_since_and_stops_before_an_open_transaction(installation):
    def send_document(producer, document_id, hours_ago=0):
        value = json.dumps({"id": document_id, "text": "words"}).encode()
        producer.send(
            installation.topic, value, partition=0, timestamp_ms=int((time.time() - hours_ago * 3600) * 1000)
        )

    with KafkaProducer(bootstrap_servers=installation.kafka.address) as producer:
        send_document(producer, "old", hours_ago=5)
        send_document(producer, "recent", hours_ago=1)
    installation.send_records([b"not JSON"], 1)
    with KafkaProducer(
        bootstrap_servers=installation.kafka.address, transactional_id=installation.namespace
    ) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        send_document(producer, "open")
        producer.flush()
        errors = []
        documents = read_sorted_documents(
            installation, on_bad_record=lambda source, error: errors.append((source.partition, error.cause))
        )
        assert ([document.id for document in documents], errors) == (["old", "recent"], [(1, "malformed")])
        assert [document.id for document in read_sorted_documents(installation, timedelta(hours=2))] == [
            "recent"
        ]
        producer.abort_transaction()


def test_read_documents_names_a_missing_topic(kafka_server):
    with pytest.raises(BrokerUnavailable, match="has no topic absent"):
        list(read_documents(KafkaSettings(kafka_server.address, "absent"), ReadingSettings(), None))


def test_broker_report_shows_lag_and_creates_no_topic(installation):
    installation.send_records([{"text": "words"}] * 5)
    for _ in range(2):
        report = build_broker_report(
            KafkaSettings(installation.kafka.address, installation.topic), installation.namespace
        )
        assert (report.lag, report.workers) == ({0: 3, 1: 2}, 0)
        assert list(report.topics.values()) == [2, None, None, None]
        assert "Start `shoal worker`" in report.problems[-1]
