from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.worker.input_filter import WINDOW_SIZE, BadRecordCircuitBreaker


def test_admit_records_passes_isolated_bad_record_and_stops_at_bad_run():
    assert BadRecordCircuitBreaker(0.9).admit_records(range(1000), {3, *range(400, 1000)}) == 400


def test_admit_records_with_half_bad_records_admits_all():
    assert BadRecordCircuitBreaker(0.9).admit_records(range(1000), set(range(0, 1000, 2))) == 1000


def test_admit_records_counts_reread_bad_records_once():
    breaker = BadRecordCircuitBreaker(0.9)
    assert [breaker.admit_records(range(6), set(range(6))) for _ in range(50)] == [6] * 50


def test_admit_records_with_max_bad_ratio_one_admits_all():
    assert BadRecordCircuitBreaker(1).admit_records(range(1000), set(range(1000))) == 1000


def test_try_reset_succeeds_only_if_latest_records_are_valid():
    breaker, bad_offsets = BadRecordCircuitBreaker(0.9), set(range(500))
    assert breaker.admit_records(range(500), bad_offsets) == 0
    assert not breaker.try_reset(range(410, 510), bad_offsets & set(range(410, 510)))
    assert breaker.try_reset(range(480, 580), bad_offsets & set(range(480, 580)))
    assert breaker.admit_records(range(580), bad_offsets) == 580
    assert breaker.admit_records(range(580, 800), set(range(580, 800))) == 0


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 150), min_size=1, max_size=60))
def test_admit_records_with_any_batch_sizes_admits_less_than_one_window_of_bad_records(batch_sizes):
    breaker, offset = BadRecordCircuitBreaker(0.9), 0
    for batch_size in batch_sizes:
        batch = range(offset, offset + batch_size)
        offset += breaker.admit_records(batch, set(batch))
    assert offset <= 0.9 * WINDOW_SIZE
