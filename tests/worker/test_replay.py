"""After `shoal replay`, each document has the state of its latest write."""

import json
import random
import time

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from shoal.documents.records import Document
from shoal.errors import ShoalError
from shoal.kafka import range_reader
from shoal.kafka.publisher import Publisher
from shoal.pipeline.batch import Batch
from shoal.pipeline.pipeline import Pipeline
from shoal.pipeline.state.transaction import Transaction
from shoal.settings.store import StoreSettings
from shoal.store.base import WriteBatch
from shoal.store.factory import open_store
from shoal.store.schema import DELETED
from tools.installation import TIMEOUT_SECONDS
from tools.servers import wait_until

OLD, NEW, NEWEST = "The bus was late.", "No water since noon.", "The bins were not emptied."
NOON, MORNING = "2026-01-02T12:00:00Z", "2026-01-02T08:00:00Z"
KEY_AS_ID, KEEP_FIRST = "--key-as-id", ("--on-update", "keep-first")
MINUTE_MS = 60_000


def create_timestamps():
    """Return a Kafka timestamp for each kind of producer clock. Brokers reject one over an hour ahead."""
    now_ms = int(time.time() * 1000)
    return {"accurate": None, "absent": -1, "fast": now_ms + 50 * MINUTE_MS, "slow": now_ms - 50 * MINUTE_MS}


def send_text(installation, id, text, partition=0, timestamp_ms=None, field="text", **fields):
    """Send a record keyed by `id`; a tombstone if `text` is None."""
    value = text and {"id": id, field: text, **fields}
    installation.send_records([value], partition, id.encode(), timestamp_ms=timestamp_ms)


def send_dead_letter(installation, id, text, partition=0, timestamp_ms=None, **fields):
    """Send a record that the worker rejects and that `run_replay` can read."""
    send_text(installation, id, text, partition, timestamp_ms, "body", **fields)


def start_worker(installation, *flags):
    return installation.start_worker("--cold-start", "--dead-letter-share", "1", *flags)


def run_replay(installation, *flags):
    return installation.run_shoal("replay", "--text-field", "text", "--text-field", "body", *flags).stderr


def assign_texts(installation, texts):
    path = installation.work_directory / "edits.jsonl"
    path.write_text("".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in texts.items()))
    installation.run_shoal("assign", path)


def export_texts(installation):
    return {document["id"]: document["text"] for document in installation.run_shoal_json("export")}


def check_replays(installation, expected, *flags):
    """Replay the dead letters and the input, twice each, and check the export after each run."""
    for selection in [(), (), ("--input",), ("--input",)]:
        run_replay(installation, *selection, *flags)
        assert export_texts(installation) == expected, selection


def test_replay_keeps_later_edit_regardless_of_document_timestamp(installation):
    edits = {"same": {"timestamp": NOON}, "earlier": {"timestamp": MORNING}, "none": {}}
    for id in edits:
        send_text(installation, id, OLD, timestamp=NOON)
        send_dead_letter(installation, id, OLD, timestamp=NOON)
    for id, fields in edits.items():
        send_text(installation, id, NEW, **fields)
    start_worker(installation)
    installation.wait_until_drained()
    expected = dict.fromkeys(edits, NEW)

    summary = run_replay(installation, "--input", "--partition", 0, "--to-offset", 5)
    assert export_texts(installation) == expected
    assert "Replayed: 6 superseded." in summary
    check_replays(installation, expected)


def test_replay_applies_a_record_without_a_kafka_timestamp(installation):
    send_dead_letter(installation, "new", NEW, timestamp_ms=-1)
    send_text(installation, "recreated", None)
    send_dead_letter(installation, "recreated", NEW, timestamp_ms=-1)
    assert [record.timestamp == -1 for record in installation.read_committed_records("input")] == [
        True,
        False,
        True,
    ]
    start_worker(installation, KEY_AS_ID)
    installation.wait_until_drained()
    check_replays(installation, {"new": NEW, "recreated": NEW}, KEY_AS_ID)


def test_replay_orders_one_partition_by_offset_regardless_of_clock_skew_and_lag(installation):
    expected = {}
    for name, timestamp_ms in create_timestamps().items():
        send_text(installation, f"letter last, {name}", OLD)
        send_dead_letter(installation, f"letter last, {name}", NEW, timestamp_ms=timestamp_ms)
        send_dead_letter(installation, f"letter first, {name}", OLD, timestamp_ms=timestamp_ms)
        send_text(installation, f"letter first, {name}", NEW)
        send_dead_letter(installation, f"deleted, {name}", OLD, timestamp_ms=timestamp_ms)
        send_text(installation, f"deleted, {name}", None)
        expected |= {f"letter last, {name}": NEW, f"letter first, {name}": NEW}
    send_text(installation, "reverted", OLD)
    send_dead_letter(installation, "reverted", NEW)
    send_text(installation, "reverted", OLD)  # a duplicate, which does not change the store
    start_worker(installation, KEY_AS_ID)
    installation.wait_until_drained()
    check_replays(installation, expected | {"reverted": OLD}, KEY_AS_ID)


def test_replay_of_any_offset_range_changes_no_deleted_or_recreated_document(installation):
    writes = [
        ("recreated", OLD),
        ("recreated", None),
        ("deleted", OLD),
        ("deleted", None),
        ("recreated", NEW),
    ]
    for id, text in writes:
        send_text(installation, id, text, timestamp=NOON)
    start_worker(installation, KEY_AS_ID)
    installation.wait_until_drained()
    for first_offset in range(len(writes)):
        for last_offset in range(first_offset, len(writes)):
            run_replay(
                installation,
                KEY_AS_ID,
                "--input",
                "--partition",
                0,
                "--from-offset",
                first_offset,
                "--to-offset",
                last_offset,
            )
            assert export_texts(installation) == {"recreated": NEW}, (first_offset, last_offset)


def test_replay_orders_records_against_assign_and_forget(installation):
    timestamps = create_timestamps()
    for name, timestamp_ms in timestamps.items():
        for id in (f"edited, {name}", f"forgotten, {name}"):
            send_text(installation, id, OLD, timestamp_ms=timestamp_ms)
            send_dead_letter(installation, id, NEW, timestamp_ms=timestamp_ms)
    start_worker(installation)
    installation.wait_until_drained()
    expected = {f"edited, {name}": NEWEST for name in timestamps}
    assign_texts(installation, expected)
    installation.run_shoal("forget", *(f"forgotten, {name}" for name in timestamps))

    for name in ("accurate", "absent", "fast"):
        assign_texts(installation, {f"assigned first, {name}": OLD, f"forgotten first, {name}": OLD})
        installation.run_shoal("forget", f"forgotten first, {name}")
        for id in (f"assigned first, {name}", f"forgotten first, {name}"):
            send_dead_letter(installation, id, NEW, timestamp_ms=timestamps[name])
            expected[id] = NEW
    installation.wait_until_drained()
    check_replays(installation, expected)


def test_replay_keeps_assign_and_forget_that_ran_while_the_worker_lagged(installation):
    send_dead_letter(installation, "edited", OLD)
    send_dead_letter(installation, "forgotten", OLD)
    send_text(installation, "imported", OLD)
    send_dead_letter(installation, "imported", NEW)
    # "imported" is also stored outside Kafka, as by a bootstrap from the topic.
    assign_texts(installation, {"edited": NEW, "forgotten": OLD, "imported": OLD})
    installation.run_shoal("forget", "forgotten")
    start_worker(installation)
    installation.wait_until_drained()
    check_replays(installation, {"edited": NEW, "imported": NEW})


def test_replay_keeps_a_document_forgotten_after_the_store_dropped_its_deletion(installation):
    send_text(installation, "forgotten", OLD)
    worker = start_worker(installation)
    installation.wait_until_drained()
    installation.run_shoal("forget", "forgotten")
    worker.wait_until(
        lambda: (
            "deleted"
            in [assignment["outcome"] for assignment in installation.read_committed_values("assignments")]
        ),
        "the deletion",
    )
    with open_store(StoreSettings(installation.environment["SHOAL_STORE"], installation.namespace)) as store:
        assert store.write(
            WriteBatch(preconditions={DELETED + "forgotten": b""}, put={DELETED + "forgotten": None})
        )
    check_replays(installation, {})


@pytest.mark.parametrize("batch_size", [1, 2000])
@pytest.mark.parametrize(("flags", "expected_text"), [((), NEWEST), (KEEP_FIRST, OLD)])
def test_replay_of_several_dead_letters_of_one_id_follows_update_policy(
    installation, monkeypatch, batch_size, flags, expected_text
):
    monkeypatch.setattr(range_reader, "BATCH_SIZE", batch_size)
    for text in (OLD, NEW, NEWEST):
        send_dead_letter(installation, "edited", text)
    send_text(installation, "retained", OLD)
    send_dead_letter(installation, "retained", NEWEST)
    # Without --key-as-id, the worker makes dead letters of the tombstones too.
    send_dead_letter(installation, "deleted", OLD)
    send_text(installation, "deleted", None)
    send_text(installation, "recreated", NEW)
    for text in (None, OLD, NEWEST):
        send_dead_letter(installation, "recreated", text)
    start_worker(installation, *flags)
    installation.wait_until_drained()
    check_replays(
        installation, dict.fromkeys(["edited", "retained", "recreated"], expected_text), KEY_AS_ID, *flags
    )


def test_replay_of_dead_letters_in_separate_runs_keeps_latest_in_either_order(installation):
    for id in ("ascending", "descending"):
        send_dead_letter(installation, id, OLD)
        send_dead_letter(installation, id, NEW)
    start_worker(installation)
    installation.wait_until_drained()
    for offset in (0, 1, 3, 2):
        run_replay(installation, "--partition", 0, "--from-offset", offset, "--to-offset", offset)
    assert export_texts(installation) == {"ascending": NEW, "descending": NEW}


def test_replay_orders_versions_in_different_partitions(installation):
    def send_version(name, text, partition, timestamp_ms=None):
        fields = {"letter first": (OLD,), "letter last": (NEW,), "two letters": (OLD, NEW)}
        values = [
            {"id": f"{kind}, {name}", "body" if text in rejected_texts else "text": text}
            for kind, rejected_texts in fields.items()
        ]
        installation.send_records(values, partition, timestamp_ms=timestamp_ms)
        return {value["id"]: text for value in values}

    expected = {}
    for partition in (0, 1):  # the worker reads one of the two in the wrong order
        send_version(f"lagging {partition}", OLD, partition)
        expected |= send_version(f"lagging {partition}", NEW, 1 - partition)
    start_worker(installation)
    for text, partition in ((OLD, 1), (NEW, 0)):
        for name, timestamp_ms in create_timestamps().items():
            expected |= send_version(name, text, partition, timestamp_ms)
        installation.wait_until_drained()
    check_replays(installation, expected)


@pytest.mark.parametrize(
    "step", [(Batch, "prepare_transaction"), (Transaction, "commit")], ids=["prepare", "commit"]
)
def test_replay_keeps_what_a_worker_writes_between_its_check_and_its_commit(installation, monkeypatch, step):
    start_worker(installation, KEY_AS_ID)
    original_method, pending_writes = getattr(*step), []

    def write_then_continue(*arguments):
        if pending_writes:
            send_text(installation, *pending_writes.pop())
            installation.wait_until_drained()
        return original_method(*arguments)

    monkeypatch.setattr(*step, write_then_continue)
    # Another process has filled the latest page, so no write conflicts through that page alone.
    monkeypatch.setattr(Transaction, "_load_open_page", lambda _: None)
    send_text(installation, "updated", OLD)
    for offset, (id, text) in enumerate([("updated", NEWEST), ("created", NEWEST), ("deleted", None)]):
        send_dead_letter(installation, id, NEW)
        installation.wait_until_drained()
        pending_writes.append((id, text))
        summary = run_replay(installation, KEY_AS_ID, "--partition", 0, "--from-offset", 2 * offset + 1)
        assert not pending_writes
        assert export_texts(installation).get(id) == text, id
        assert "Replayed: 1 superseded." in summary


def test_replay_keeps_concurrent_deletion_that_maintenance_has_not_erased(installation, monkeypatch):
    """Erasure changes the head, which would also cause a conflict, so no worker runs here."""
    send_dead_letter(installation, "deleted", OLD)
    worker = start_worker(installation)
    installation.wait_until_drained()
    assert worker.stop() == 0
    original_commit = Transaction.commit

    def delete_then_commit(transaction):
        monkeypatch.setattr(Transaction, "commit", original_commit)
        Pipeline(transaction.store).process_batch([Document("deleted", None)])
        return original_commit(transaction)

    monkeypatch.setattr(Transaction, "commit", delete_then_commit)
    assert "Replayed: 1 superseded." in run_replay(installation)
    assert export_texts(installation) == {}


def test_replay_that_failed_before_publishing_publishes_on_the_next_run(installation, monkeypatch):
    def fail_to_publish(*_):
        raise ShoalError("The broker is unavailable.")

    send_dead_letter(installation, "edited", OLD)
    send_dead_letter(installation, "edited", NEW)
    start_worker(installation)
    installation.wait_until_drained()
    with monkeypatch.context() as patch:
        patch.setattr(range_reader, "BATCH_SIZE", 1)
        patch.setattr(Publisher, "publish", lambda _, records: records and fail_to_publish())
        assert installation.try_shoal("replay", "--text-field", "body").exit_code == 1
    run_replay(installation)
    assert export_texts(installation) == {"edited": NEW}
    assert [
        assignment["source"]["offset"]
        for assignment in installation.read_committed_values("assignments")
        if "source" in assignment
    ] == [1]


def test_replay_of_skipped_input_applies_only_the_latest_writes(installation):
    send_text(installation, "skipped last", OLD)
    worker = start_worker(installation)
    installation.wait_until_drained()
    assert worker.stop() == 0
    send_text(installation, "skipped last", NEW, timestamp_ms=-1)
    send_text(installation, "skipped first", OLD)
    send_text(installation, "forgotten", OLD, timestamp_ms=create_timestamps()["fast"])
    send_text(installation, "skipped first", NEW)
    with installation.create_admin_client() as admin:
        wait_until(
            lambda: not admin.describe_groups([installation.namespace])[installation.namespace]["members"],
            "the worker to leave the group",
            TIMEOUT_SECONDS,
        )
        admin.alter_group_offsets(
            installation.namespace, {TopicPartition(installation.topic, 0): OffsetAndMetadata(4)}
        )
    assign_texts(installation, {"forgotten": OLD})
    installation.run_shoal("forget", "forgotten")
    start_worker(installation)
    installation.wait_until_drained()
    run_replay(installation, "--input", "--partition", 0, "--from-offset", 1, "--to-offset", 3)
    assert export_texts(installation) == {"skipped last": NEW, "skipped first": NEW}


def test_replay_orders_a_recreated_topic_after_the_old_one(installation):
    installation.send_records([{"id": "other", "text": OLD}] * 3, 0)
    send_text(installation, "letter last", OLD)
    send_dead_letter(installation, "letter first", OLD)
    worker = start_worker(installation)
    installation.wait_until_drained()
    assert worker.stop() == 0
    with installation.create_admin_client() as admin:
        admin.delete_topics([installation.topic])
        wait_until(
            lambda: installation.topic not in admin.list_topics(), "the topic's deletion", TIMEOUT_SECONDS
        )
    installation.create_topic()
    send_dead_letter(installation, "letter last", NEW)
    send_text(installation, "letter first", NEW)
    start_worker(installation)
    installation.wait_until_drained()
    check_replays(installation, {"other": OLD, "letter last": NEW, "letter first": NEW})


def test_replay_of_random_ranges_moves_each_document_only_towards_its_latest_write(installation):
    rng, timestamps = random.Random(5), list(create_timestamps().values())
    writes = [(f"d-{rng.randrange(25)}", rng.choice([OLD, NEW, NEWEST, None])) for _ in range(100)]
    current_offsets = {}  # id -> the offset of the write that the store should hold
    for offset, (id, text) in enumerate(writes):
        is_dead_letter = text and rng.random() < 0.6
        send_text(installation, id, text, 0, rng.choice(timestamps), "body" if is_dead_letter else "text")
        if not is_dead_letter:
            current_offsets[id] = offset
    start_worker(installation, KEY_AS_ID)
    installation.wait_until_drained()
    for first_offset, last_offset in [*(sorted(rng.sample(range(100), 2)) for _ in range(8)), (0, 99)]:
        source = rng.choice([(), ("--input",)])
        run_replay(
            installation,
            KEY_AS_ID,
            *source,
            "--partition",
            0,
            "--from-offset",
            first_offset,
            "--to-offset",
            last_offset,
        )
        for offset, (id, _) in enumerate(writes[first_offset : last_offset + 1], first_offset):
            current_offsets[id] = max(offset, current_offsets.get(id, 0))
        expected = {id: writes[offset][1] for id, offset in current_offsets.items() if writes[offset][1]}
        assert export_texts(installation) == expected, (source, first_offset, last_offset)
