"""Takeover when the store, the consumer group and the input log have inconsistent offsets."""

from kafka import OffsetAndMetadata, TopicPartition

from tests.chaos.checker import check_consistency
from tests.chaos.write_loss import create_truncatable_redis, discard_writes
from tests.worker.documents import NEW_CLUSTER_DOCUMENTS, get_sorted_ids, make_documents, read_assigned_ids
from tools.installation import TIMEOUT_SECONDS, Installation
from tools.servers import wait_until


def read_gaps(installation):
    dead_letters = installation.read_committed_values("dead-letters")
    return sorted(
        (
            dead_letter["source"]["partition"],
            dead_letter["cause"],
            dead_letter["source"]["offset"],
            dead_letter.get("end_offset"),
        )
        for dead_letter in dead_letters
    )


def test_takeover_recovers_lost_store_writes_without_republishing(kafka_server, tmp_path):
    with (
        create_truncatable_redis() as redis,
        Installation(kafka_server, redis.url, tmp_path, partitions=1) as installation,
    ):
        worker = installation.start_worker("--cold-start", "--key-as-id")
        installation.send_keyed_documents(make_documents(60))
        installation.wait_until_drained()
        with discard_writes(redis):
            update, tombstone = (
                {"id": "d-1", "text": "A swan is on the motorway."},
                {"id": "d-2", "text": None},
            )
            installation.send_keyed_documents([*NEW_CLUSTER_DOCUMENTS, update, tombstone])
            installation.wait_until_drained()
            # This also waits until the events of the writes to be discarded are published.
            assert not check_consistency(installation)
        worker.wait_until(lambda: "put back from Kafka" in worker.log, "the recovery")
        assert worker.get_metric("shoal_recovered_documents_total") == len(NEW_CLUSTER_DOCUMENTS) + 2
        installation.send_keyed_documents(NEW_CLUSTER_DOCUMENTS[:1])
        installation.wait_until_drained()
        assert not check_consistency(installation)
        assert get_sorted_ids(installation.run_shoal_json("export")) == [
            id for id in get_sorted_ids(make_documents(60), NEW_CLUSTER_DOCUMENTS) if id != "d-2"
        ]


def test_takeover_of_recreated_topic_reads_from_start_and_reports_gap(installation):
    worker = installation.start_worker("--cold-start")
    installation.send_records([{"text": document["text"]} for document in make_documents(10)])
    installation.wait_until_drained()
    with installation.create_admin_client() as admin:
        admin.delete_topics([installation.topic])
    worker.wait_until_unready(f"topic {installation.topic}")
    installation.create_topic()
    installation.send_records([{"text": document["text"]} for document in make_documents(30)])
    worker.wait_until(lambda: len(read_assigned_ids(installation)) >= 40, "the new topic to be read")
    assert len(set(read_assigned_ids(installation))) == 40
    assert read_gaps(installation) == [(0, "recreated", 5, None), (1, "recreated", 5, None)]
    assert worker.get_metric("shoal_input_gaps_total", cause="recreated") == 2
    assert "the topic was recreated" in worker.log


def test_takeover_dead_letters_expired_and_skipped_offsets_and_ignores_rewind(
    kafka_server, redis_server, tmp_path
):
    with Installation(kafka_server, redis_server.url, tmp_path, partitions=3) as installation:
        before, after = make_documents(15, "before"), make_documents(30, "after")
        first_worker = installation.start_worker("--cold-start")
        installation.send_records(before)
        installation.wait_until_drained()
        assert first_worker.stop() == 0
        installation.send_records(after)
        expired, skipped, rewound = (TopicPartition(installation.topic, partition) for partition in range(3))
        with installation.create_admin_client() as admin:
            wait_until(
                lambda: (
                    not admin.describe_groups([installation.namespace])[installation.namespace]["members"]
                ),
                "the worker to leave the group",
                TIMEOUT_SECONDS,
            )
            admin.delete_records({expired: 9})
            admin.alter_group_offsets(
                installation.namespace, {skipped: OffsetAndMetadata(12), rewound: OffsetAndMetadata(0)}
            )
        assert "Offsets 5 to 8 of partition 0 expired" in installation.try_shoal("status").stdout

        second_worker = installation.start_worker()
        installation.wait_until_drained()
        assert read_gaps(installation) == [(0, "expired", 5, 9), (1, "skipped", 5, 12)]
        assert read_assigned_ids(installation) == get_sorted_ids(
            before, after[0::3][4:], after[1::3][7:], after[2::3]
        )
        assert "offsets 5 to 8 expired before they were read" in second_worker.log
        assert "was reset to 0" in second_worker.log

        installation.run_shoal("replay", "--input", "--partition", 1, "--from-offset", 5, "--to-offset", 11)
        assert read_assigned_ids(installation) == get_sorted_ids(
            before, after[0::3][4:], after[1::3], after[2::3]
        )
