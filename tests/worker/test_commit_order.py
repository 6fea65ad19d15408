"""A worker is killed or suspended after each step of the commit, and another worker takes over.

The scenarios mostly wait for timeouts, so they run concurrently, each with its own topics and namespace.
"""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.chaos import fault_injection
from tests.chaos.checker import check_consistency
from tests.worker.documents import get_sorted_ids, make_documents, read_assigned_ids
from tools.installation import TIMEOUT_SECONDS, Installation

FLAGS = ("--cold-start", "--upkeep", "off", "--batch-size", "20")
SENT_DOCUMENTS = make_documents(100)
SUSPEND_STEPS = ("decide", "store", "offsets")
FLAWS = [("no-outbox", "store", "lost"), ("republish", "publish", "doubled")]


def send_documents_with_bad_record(installation):
    installation.send_records([*SENT_DOCUMENTS[:25], b"not JSON", *SENT_DOCUMENTS[25:]])


def run_kill_scenario(installation, step, *flaws):
    send_documents_with_bad_record(installation)
    killed_worker = installation.start_worker(
        *FLAGS, program=fault_injection.build_command(f"kill:{step}", *flaws)
    )
    assert killed_worker.process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL, killed_worker.log
    installation.start_worker(*FLAGS, **({"program": fault_injection.build_command(*flaws)} if flaws else {}))
    installation.wait_until_drained()


def run_suspend_scenario(installation, step):
    send_documents_with_bad_record(installation)
    suspended_worker = installation.start_worker(
        *FLAGS, program=fault_injection.build_command(f"stop:{step}")
    )
    suspended_worker.wait_until(
        lambda: "Injecting signal" in suspended_worker.log, "the worker to be suspended"
    )
    successor = installation.start_worker(*FLAGS)
    installation.wait_until_drained(successor)
    assert successor.stop() == 0
    suspended_worker.process.send_signal(signal.SIGCONT)
    suspended_worker.wait_until(
        lambda: "from offset 101" in suspended_worker.log, "the resumed worker to take over again"
    )


@pytest.fixture(scope="module")
def scenarios(kafka_server, redis_server, tmp_path_factory):
    def run_scenario(work_directory, scenario, *arguments):
        with Installation(
            kafka_server, redis_server.url, work_directory, partitions=1, session_timeout="3s"
        ) as installation:
            scenario(installation, *arguments)
            total_cluster_size = sum(
                cluster["size"] for cluster in installation.run_shoal_json("clusters", "--json")
            )
            return check_consistency(installation), read_assigned_ids(installation), total_cluster_size

    scenario_calls = [
        *((run_kill_scenario, step) for step in fault_injection.STEPS),
        *((run_suspend_scenario, step) for step in SUSPEND_STEPS),
        *((run_kill_scenario, step, f"break:{flaw}") for flaw, step, _ in FLAWS),
    ]
    # Finish all scenarios before the first test, because pytest replaces stdout and stderr between tests.
    with ThreadPoolExecutor(6) as pool:
        return {
            call: pool.submit(run_scenario, tmp_path_factory.mktemp("commit"), *call)
            for call in scenario_calls
        }


@pytest.mark.parametrize("step", fault_injection.STEPS)
def test_worker_killed_after_commit_step_processes_each_record_exactly_once(scenarios, step):
    assert scenarios[run_kill_scenario, step].result() == (
        {},
        get_sorted_ids(SENT_DOCUMENTS),
        len(SENT_DOCUMENTS),
    )


@pytest.mark.parametrize("step", SUSPEND_STEPS)
def test_worker_suspended_after_commit_step_writes_nothing_stale_on_resume(scenarios, step):
    assert scenarios[run_suspend_scenario, step].result() == (
        {},
        get_sorted_ids(SENT_DOCUMENTS),
        len(SENT_DOCUMENTS),
    )


@pytest.mark.parametrize(("flaw", "step", "expected_violation"), FLAWS)
def test_check_consistency_detects_injected_commit_bug(scenarios, flaw, step, expected_violation):
    violations, _, _ = scenarios[run_kill_scenario, step, f"break:{flaw}"].result()
    assert expected_violation in violations
