from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from shoal.clusters.revision.lineage import Lineage, compute_lineage


def test_compute_lineage_keeps_ids_of_stable_clusters():
    assert compute_lineage({("a", 1): 9, ("a", 0): 1, ("b", 0): 7}) == Lineage({1: "a", 0: "b"}, {}, {})


def test_compute_lineage_merge_keeps_id_of_larger_cluster():
    assert compute_lineage({("small", 0): 3, ("large", 0): 8}) == Lineage({0: "large"}, {"small": 0}, {})


def test_compute_lineage_merge_keeps_preferred_id_of_smaller_cluster():
    assert compute_lineage({("small", 0): 3, ("large", 0): 8}, {"small"}) == Lineage(
        {0: "small"}, {"large": 0}, {}
    )


def test_compute_lineage_split_keeps_id_on_larger_group():
    assert compute_lineage({("a", 0): 4, ("a", 1): 6}) == Lineage({1: "a"}, {}, {0: "a"})


def test_compute_lineage_treats_group_of_mostly_unassigned_documents_as_new():
    assert compute_lineage({("a", 0): 9, ("a", 1): 1, (None, 1): 5}) == Lineage({0: "a"}, {}, {})


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([None, *"abcde"]), st.integers(0, 5))), st.sets(st.sampled_from("abc"))
)
def test_compute_lineage_maps_each_old_id_once_to_its_largest_overlap(documents, preferred_ids):
    overlap = Counter(documents)
    lineage = compute_lineage(overlap, preferred_ids)
    resolved = [
        *((old_id, group) for group, old_id in lineage.kept_ids.items()),
        *lineage.merge_targets.items(),
    ]
    assert sorted(old_id for old_id, _ in resolved) == sorted({old_id for old_id, _ in documents if old_id})
    assert set(lineage.merge_targets.values()) <= set(lineage.kept_ids)
    for old_id, group in resolved:
        assert overlap[old_id, group] == max(overlap[old_id, other] for other in range(6))
