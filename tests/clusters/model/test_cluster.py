import pytest

from shoal.clusters.model.cluster import resolve_successor

SUCCESSORS = {"a": "b", "b": "live", "dropped": None, "c": "dropped", "x": "y", "y": "x", "z": "x"}


@pytest.mark.parametrize(
    ("cluster_id", "expected"),
    [("live", "live"), ("a", "live"), ("c", None), (None, None), ("x", None), ("z", None)],
)
def test_resolve_successor_returns_end_of_chain_or_none_for_a_cycle(cluster_id, expected):
    assert resolve_successor(SUCCESSORS, cluster_id) == expected


def test_resolve_successor_follows_a_chain_through_every_entry():
    assert resolve_successor({"a": "b", "b": "c"}, "a") == "c"
    assert resolve_successor({}, "a") == "a"
