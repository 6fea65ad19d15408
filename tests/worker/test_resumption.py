from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import OffsetAndMetadata

from shoal.pipeline.state.checkpoints import PartitionOwnership
from shoal.worker.committer import Signature
from shoal.worker.takeover import plan_resumption

OWN_SIGNATURE = Signature("topic", "store")
OUTBOX = [(10, b"first"), (20, b"second")]


def build_plan(
    stored_offset,
    committed_offset,
    committed_signature=OWN_SIGNATURE,
    origin="topic",
    outbox=(),
    log_range=range(100),
    **options,
):
    ownership = PartitionOwnership(None, "documents", 0, 1, stored_offset, origin, b"", list(outbox))
    offset = (
        None
        if committed_offset is None
        else OffsetAndMetadata(committed_offset, str(committed_signature or ""))
    )
    return plan_resumption(ownership, offset, options.pop("signature", OWN_SIGNATURE), log_range, **options)


def get_gap_ranges(plan):
    return [(gap.cause, gap.start, gap.end) for gap in plan.gaps]


def test_plan_resumption_for_new_group_starts_at_log_start_without_gap():
    plan = build_plan(None, None, log_range=range(40, 100))
    assert (plan.offset, plan.gaps, plan.warning) == (40, [], None)


def test_plan_resumption_publishes_only_outbox_past_committed_offset():
    plan = build_plan(20, 10, outbox=OUTBOX)
    assert (plan.offset, plan.unpublished, len(plan.lost_offsets)) == (20, [b"second"], 0)


def test_plan_resumption_with_expired_group_offsets_publishes_entire_outbox():
    plan = build_plan(20, None, outbox=OUTBOX)
    assert (plan.offset, plan.unpublished, plan.gaps) == (20, [b"first", b"second"], [])


def test_plan_resumption_with_store_behind_own_commit_reports_lost_offsets():
    plan = build_plan(20, 35, outbox=OUTBOX)
    assert (plan.offset, plan.unpublished, plan.lost_offsets) == (35, [], range(20, 35))


def test_plan_resumption_with_new_store_resumes_at_group_offset_without_recovery():
    plan = build_plan(None, 35, committed_signature=Signature("topic", "earlier store"))
    assert (plan.offset, len(plan.lost_offsets), plan.gaps) == (35, 0, [])
    assert "shoal replay --input" in plan.warning


def test_plan_resumption_for_recreated_topic_ignores_old_offset():
    plan = build_plan(20, 20, committed_signature=Signature("old", "store"), origin="old")
    assert (plan.offset, get_gap_ranges(plan)) == (0, [("recreated", 20, None)])


def test_plan_resumption_does_not_report_recreation_twice():
    plan = build_plan(20, 5, origin="old", outbox=OUTBOX)
    assert (plan.offset, plan.gaps, plan.unpublished, plan.lost_offsets) == (5, [], [], range(5))


def test_plan_resumption_for_truncated_log_resumes_at_truncation_offset():
    assert get_gap_ranges(build_plan(50, 50, log_range=range(30))) == [("truncated", 30, 50)]
    assert build_plan(50, 50, truncation_offset=45).offset == 45


def test_plan_resumption_without_topic_id_reads_truncated_log_from_start():
    signature_without_topic_id = Signature("", "store")
    assert (
        build_plan(
            50,
            50,
            signature_without_topic_id,
            origin="",
            log_range=range(30),
            signature=signature_without_topic_id,
        ).offset
        == 0
    )


@settings(derandomize=True, max_examples=500, deadline=None)
@given(
    st.integers(0, 30), st.none() | st.integers(0, 30), st.booleans(), st.integers(0, 30), st.integers(0, 30)
)
def test_plan_resumption_skips_only_published_or_reported_offsets(
    stored_offset, committed_offset, is_own_commit, start, size
):
    log_range = range(start, start + size)
    plan = build_plan(
        stored_offset, committed_offset, OWN_SIGNATURE if is_own_commit else None, log_range=log_range
    )
    assert log_range.start <= plan.offset <= log_range.stop
    accounted_offsets = {
        *plan.lost_offsets,
        *(offset for gap in plan.gaps for offset in range(gap.start, gap.end)),
    }
    assert set(range(stored_offset, plan.offset)) <= accounted_offsets
