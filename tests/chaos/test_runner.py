from tests.chaos.checker import format_violations
from tests.chaos.runner import run_chaos
from tools.servers import KafkaServer


def test_chaos_run_with_one_fault_of_each_kind_has_no_violations(tmp_path):
    with KafkaServer() as kafka:
        violations = run_chaos(kafka, tmp_path, document_count=5000, fault_count=11, seed=1)
    assert not violations, format_violations(violations)
