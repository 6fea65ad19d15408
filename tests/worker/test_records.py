"""The worker's output for each kind of input record."""

import base64
import json
import re

from kafka import KafkaProducer

from tests.chaos.checker import check_consistency
from tests.worker.documents import get_sorted_ids, make_documents, read_assigned_ids

HEADERS = [("trace", b"abc")]


def test_worker_dead_letters_bad_records_and_reads_every_codec(installation):
    worker = installation.start_worker(
        "--cold-start", "--max-document-size", "700000", "--keep-field", "shop"
    )
    oversized_value = json.dumps({"id": "large", "text": "bus " * 200_000}).encode()
    installation.send_records(
        [b"\xff\xfe", b'{"text": "cut', b'{"body": "bins"}', oversized_value, None], 1, b"customer", HEADERS
    )
    installation.send_records(make_documents(1, "large key"), 1, key=b"k" * 200_000)
    installation.send_records(
        [{"id": 7, "text": "The bus was late.", "shop": "north"}], 1, b"customer", HEADERS
    )
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        installation.send_records(make_documents(20, codec), 0, compression_type=codec)
    installation.wait_until_drained()

    assert read_assigned_ids(installation) == sorted(
        ["7", *get_sorted_ids(*(make_documents(20, codec) for codec in codecs))]
    )
    assignment_record = next(
        record for record in installation.read_committed_records("assignments") if b'"id":"7"' in record.value
    )
    assert (assignment_record.partition, assignment_record.key, assignment_record.headers) == (
        1,
        b"customer",
        HEADERS,
    )
    assert json.loads(assignment_record.value)["source"] == {
        "topic": installation.topic,
        "partition": 1,
        "offset": 6,
    }
    assert json.loads(assignment_record.value)["fields"] == {"shop": "north"}

    records = installation.read_committed_records("dead-letters")
    dead_letters = [json.loads(record.value) for record in records]
    expected_causes = ["encoding", "malformed", "no_text", "too_large", "no_text", "too_large"]
    assert [(dead_letter["cause"], dead_letter["source"]) for dead_letter in dead_letters] == [
        (cause, {"topic": installation.topic, "partition": 1, "offset": offset})
        for offset, cause in enumerate(expected_causes)
    ]
    assert base64.b64decode(dead_letters[0]["value_base64"]) == b"\xff\xfe"
    assert dead_letters[1]["value"] == '{"text": "cut'
    assert dead_letters[3]["truncated"] and oversized_value.startswith(dead_letters[3]["value"].encode())
    assert [(record.key, record.headers) for record in records[4:]] == [(b"customer", HEADERS), (None, [])]
    assert worker.get_metric("shoal_dead_letters_total", cause="too_large") == 2

    replay_result = installation.try_shoal("replay", "--text-field", "text", "--text-field", "body")
    assert (
        replay_result.exit_code == 3
        and f"Skipped {installation.topic} partition 1, offset 1" in replay_result.stderr
    )
    assert "large" in read_assigned_ids(installation) and len(read_assigned_ids(installation)) == 83
    assert len(installation.read_committed_records("dead-letters")) == len(expected_causes)


def test_renamed_field_holds_partition_until_producer_is_fixed_and_replay_applies_dead_letters(installation):
    before, renamed, after = (
        make_documents(30, "before"),
        make_documents(300, "renamed", "body"),
        make_documents(100, "after"),
    )
    installation.send_records([*before, *renamed], 0)
    worker = installation.start_worker("--cold-start")
    worker.wait_until_unready("because nearly all its records are bad: no text in the field")
    held_offset = int(re.search(r"partition 0 at offset (\d+)", worker.get("/readyz")[1])[1])
    assert 30 <= held_offset <= 30 + 90
    unread_count = 330 - held_offset
    worker.wait_until(
        lambda: worker.get_metric("shoal_consumer_lag") == installation.get_consumer_lag() == unread_count,
        "the lag metric to update",
    )
    worker.wait_until(lambda: worker.get_metric("shoal_held_partitions") == 1, "the partition to be held")
    assert (read_assigned_ids(installation), len(installation.read_committed_records("dead-letters"))) == (
        get_sorted_ids(before),
        held_offset - 30,
    )
    assert worker.get("/healthz")[0] == 200

    newer_document = {"id": "renamed-0", "text": "This text came later, and must stay."}
    installation.send_records([*after, newer_document], 0)
    worker.wait_until(lambda: installation.get_consumer_lag() == 0, "the held partition to be consumed")
    worker.wait_until_ready()
    assert len(installation.read_committed_records("dead-letters")) == 300
    assert not check_consistency(installation)

    assert "1 superseded" in installation.run_shoal("replay", "--text-field", "body").stderr
    assert read_assigned_ids(installation) == get_sorted_ids(before, renamed, after)
    assert get_sorted_ids(installation.run_shoal_json("export")) == get_sorted_ids(before, renamed, after)
    replayed_records = [
        record
        for record in installation.read_committed_records("assignments")
        if ("shoal-replay", b"1") in record.headers
    ]
    assert [json.loads(record.value)["source"]["offset"] for record in replayed_records] == list(
        range(31, 330)
    )
    assert "299 duplicate" in installation.run_shoal("replay", "--text-field", "body").stderr


def test_preview_prints_documents_and_errors_without_writing(installation):
    assert "no message to preview" in installation.try_shoal("worker", "--preview").stderr
    installation.send_records([{"ticket": 1, "mail": {"body": "No water since noon."}}, {"ticket": 2}], 0)
    valid_preview, rejected_preview = installation.run_shoal_json(
        "worker", "--preview", "--id-field", "ticket", "--text-field", "mail.body"
    )
    assert (valid_preview["id"], valid_preview["text"], valid_preview["source"]["offset"]) == (
        "1",
        "No water since noon.",
        0,
    )
    assert rejected_preview["cause"] == "no_text"
    with installation.create_admin_client() as admin:
        assert [topic for topic in admin.list_topics() if topic.startswith(installation.namespace)] == [
            installation.topic
        ]
        assert installation.namespace not in [group["group_id"] for group in admin.list_groups()]


def test_worker_skips_aborted_records_and_commits_past_transaction_markers(installation):
    installation.start_worker("--cold-start")
    with KafkaProducer(
        bootstrap_servers=installation.kafka.address, transactional_id=installation.namespace
    ) as producer:
        producer.init_transactions()
        for id, end_transaction in (
            ("aborted", producer.abort_transaction),
            ("committed", producer.commit_transaction),
        ):
            producer.begin_transaction()
            producer.send(
                installation.topic, json.dumps({"id": id, "text": "A late bus."}).encode(), partition=0
            )
            producer.flush()
            end_transaction()
    installation.wait_until_drained()
    assert read_assigned_ids(installation) == ["committed"]
