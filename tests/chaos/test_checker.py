"""The checker detects each kind of violation when it is injected into the output of a valid run."""

import copy

import pytest

from tests.chaos.checker import RunOutput, find_violations


def build_assignment(id, offset, cluster, outcome):
    source = {"partition": 0, "offset": offset}
    return {"id": id, "cluster": cluster, "outcome": outcome, "also": [], "version": offset, "source": source}


VALID_OUTPUT = RunOutput(
    inputs={(0, 0): b'{"text": "a"}', (0, 1): b'{"text": "b"}', (0, 2): b"poison"},
    assignments=[build_assignment("a", 0, "c-1", "spawned"), build_assignment("b", 1, "c-2", "spawned")],
    dead_letters=[{"source": {"partition": 0, "offset": 2}}],
    events=[{"cluster": "c-2", "state": "retired", "successor": "c-1"}],
    export=[{"id": "a", "cluster": "c-1"}, {"id": "b", "cluster": "c-1"}],
    clusters=[{"id": "c-1", "size": 2, "absorbed": ["c-2"]}],
)

MUTATIONS = [
    ("lost", lambda output: output.dead_letters.clear()),
    ("doubled", lambda output: output.assignments.append(output.assignments[0])),
    ("doubled", lambda output: output.export.append(output.export[0])),
    ("no input", lambda output: output.inputs.pop((0, 2))),
    ("misrouted", lambda output: output.inputs.update({(0, 2): b'{"text": "valid"}'})),
    ("wrong outcome", lambda output: output.assignments[1].update(outcome="duplicate")),
    ("reused", lambda output: output.assignments[1].update(cluster="c-1")),
    ("reused", lambda output: output.events.insert(1, {"cluster": "c-2", "state": "active"})),
    ("unresolvable", lambda output: output.assignments[0]["also"].append({"cluster": "c-3"})),
    ("unresolvable", lambda output: output.events.clear()),
    ("export mismatch", lambda output: output.export.pop()),
    ("export mismatch", lambda output: output.export[0].update(cluster="c-2")),
    ("wrong size", lambda output: output.clusters[0].update(size=3)),
]


def test_find_violations_returns_nothing_for_valid_output():
    assert find_violations(VALID_OUTPUT) == {}


@pytest.mark.parametrize(("kind", "mutate"), MUTATIONS)
def test_find_violations_detects_injected_violation(kind, mutate):
    output = copy.deepcopy(VALID_OUTPUT)
    mutate(output)
    assert kind in find_violations(output)
