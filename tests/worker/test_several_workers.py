from collections import Counter

from shoal.demo import INITIAL
from tests.chaos.checker import check_consistency
from tests.worker.documents import make_documents
from tools.installation import Installation

NEW_CLUSTER_WORDS = [
    "volcano",
    "lava",
    "eruption",
    "magma",
    "crater",
    "ash",
    "geologist",
    "caldera",
    "basalt",
]


def start_two_workers(installation):
    installation.run_shoal("bootstrap", INITIAL, "--clusters", 8)
    workers = [installation.start_worker() for _ in range(2)]
    for worker in workers:
        worker.wait_until(
            lambda worker=worker: worker.get("/metrics")[1].count("lag{") == 1, "one partition per worker"
        )
    return workers


def test_two_workers_converge_on_new_cluster_and_generation_and_fail_over_lease(
    kafka_server, redis_server, tmp_path
):
    with Installation(kafka_server, redis_server.url, tmp_path) as installation:
        workers = start_two_workers(installation)
        texts = [" ".join((NEW_CLUSTER_WORDS * 2)[index % 9 : index % 9 + 7]) for index in range(80)]
        installation.send_records(
            {"id": f"volcano-{index}", "text": text} for index, text in enumerate(texts)
        )
        installation.send_records(make_documents(1500))
        installation.wait_until_drained()

        def count_new_documents_by_cluster():
            return Counter(
                document["cluster"]
                for document in installation.run_shoal_json("export")
                if document["id"].startswith("volcano")
            )

        assert all(worker.get_metric("shoal_documents_total") for worker in workers)
        workers[0].wait_until(
            lambda: len(count_new_documents_by_cluster()) == 1, "one cluster for the new documents"
        )
        (cluster_id,) = count_new_documents_by_cluster()

        installation.run_shoal("bootstrap", "--from-store", "--force")
        for worker in workers:
            worker.wait_until(
                lambda worker=worker: worker.get_metric("shoal_generation") == 2, "the new generation"
            )
        assert count_new_documents_by_cluster() == {cluster_id: 80}

        (lease_holder,) = workers[0].wait_until(
            lambda: [worker for worker in workers if worker.get_metric("shoal_upkeep_lease")][:1],
            "a lease holder",
        )
        lease_holder.process.kill()
        (successor,) = set(workers) - {lease_holder}
        installation.send_records(make_documents(20, "late"))
        successor.wait_until(lambda: successor.get_metric("shoal_upkeep_lease"), "the lease to fail over")
        installation.wait_until_drained(successor)
        assert not check_consistency(installation)
        assert {
            assignment["generation"]
            for assignment in installation.read_committed_values("assignments")
            if assignment["id"].startswith("late")
        } == {2}
