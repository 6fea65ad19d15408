"""Black-box consistency checks, on the Kafka topics and the output of `shoal export` and `shoal clusters`."""

import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass

from tools.installation import TIMEOUT_SECONDS, Installation

# These violations can appear while events are still unpublished. All other kinds are permanent.
TRANSIENT_KINDS = {"unresolvable", "export mismatch", "wrong size"}


@dataclass
class RunOutput:
    """The input and all observable output of a run."""

    inputs: dict  # (partition, offset) -> value
    assignments: list
    dead_letters: list
    events: list
    export: list
    clusters: list

    @classmethod
    def from_installation(cls, installation: Installation):
        return cls(
            {
                (record.partition, record.offset): record.value
                for record in installation.read_committed_records("input")
            },
            installation.read_committed_values("assignments"),
            installation.read_committed_values("dead-letters"),
            installation.read_committed_values("clusters"),
            installation.run_shoal_json("export"),
            installation.run_shoal_json("clusters", "--json"),
        )


def check_consistency(installation: Installation, timeout_seconds=TIMEOUT_SECONDS):
    """Return examples of each kind of violation, or an empty dict. Call it after the input is drained.

    Transient violations are checked again for up to `timeout_seconds` seconds.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        violations = find_violations(RunOutput.from_installation(installation))
        if not violations or violations.keys() - TRANSIENT_KINDS or time.monotonic() > deadline:
            return violations
        time.sleep(1)


def find_violations(output):
    violations = defaultdict(list)
    checks = [
        check_outcome_counts,
        check_outcome_sequence,
        check_cluster_id_reuse,
        check_id_resolution,
        check_export,
        check_cluster_sizes,
    ]
    for run_check in checks:
        for kind, example in run_check(output):
            violations[kind].append(example)
    return dict(violations)


def format_violations(violations):
    return "\n".join(
        f"{len(examples):,} {kind}, such as {examples[:3]}" for kind, examples in violations.items()
    )


def get_source_position(record):
    return record["source"]["partition"], record["source"]["offset"]


def is_valid_value(value):
    """Return whether `value` is a tombstone or a JSON object with a string `text`."""
    try:
        return value is None or isinstance(json.loads(value.decode())["text"], str)
    except ValueError, KeyError, TypeError:
        return False


def check_outcome_counts(output):
    """Every input record has exactly one outcome: an assignment if it is valid, else a dead letter."""
    assignment_counts = Counter(
        get_source_position(record) for record in output.assignments if "source" in record
    )
    outcome_counts = assignment_counts + Counter(map(get_source_position, output.dead_letters))
    for position, value in output.inputs.items():
        if outcome_counts[position] != 1:
            yield "doubled" if outcome_counts[position] else "lost", position
        elif bool(assignment_counts[position]) != is_valid_value(value):
            yield "misrouted", position
    for position in outcome_counts.keys() - output.inputs.keys():
        yield "no input", position


def check_outcome_sequence(output):
    """Each outcome is consistent with the document's earlier records: none was applied twice or skipped."""
    texts = {}
    for assignment in sorted(
        (record for record in output.assignments if "source" in record), key=get_source_position
    ):
        value = output.inputs.get(get_source_position(assignment))
        if assignment["outcome"] == "empty" or not is_valid_value(value):
            continue
        id, text = assignment["id"], value and json.loads(value)["text"]
        if text is None:
            expected = {"deleted"}
        elif texts.get(id) is None:
            expected = {"assigned", "spawned"}
        else:
            expected = {"duplicate" if texts[id] == text else "updated"}
        texts[id] = text
        if assignment["outcome"] not in expected:
            yield "wrong outcome", (id, assignment["outcome"], sorted(expected))


def check_cluster_id_reuse(output):
    """A cluster id is spawned by at most one document, and is never live again after it is retired."""
    spawn_counts = Counter(
        record["cluster"] for record in output.assignments if record["outcome"] == "spawned"
    )
    yield from (("reused", id) for id, count in spawn_counts.items() if count > 1)
    retired = set()
    for event in output.events:
        if event["state"] == "retired":
            retired.add(event["cluster"])
        elif event["cluster"] in retired:
            yield "reused", event["cluster"]


def build_id_resolver(output):
    """Return a function that maps a cluster id to its live successor, or to None if it has none.

    It uses only the events, as a consumer of the clusters topic would.
    """
    latest = {event["cluster"]: event for event in output.events}

    def resolve_id(id):
        for _ in range(len(latest) + 1):
            if id not in latest or latest[id]["state"] != "retired":
                return id
            id = latest[id]["successor"]
        return "a cycle"

    return resolve_id


def check_id_resolution(output):
    """The events and `shoal clusters` resolve every published id to the same live cluster, or to none."""
    resolve_id = build_id_resolver(output)
    live_ids = {
        id: cluster["id"] for cluster in output.clusters for id in (cluster["id"], *cluster["absorbed"])
    }
    published = {event["cluster"] for event in output.events}
    for assignment in output.assignments:
        published.update([assignment["cluster"], *(match["cluster"] for match in assignment["also"])])
    for id in published - {None}:
        if resolve_id(id) != live_ids.get(id):
            yield "unresolvable", (id, resolve_id(id), live_ids.get(id))


def check_export(output):
    """The highest version of each document, with its cluster resolved, matches `shoal export`."""
    resolve_id = build_id_resolver(output)
    latest = {
        record["id"]: record for record in sorted(output.assignments, key=lambda record: record["version"])
    }
    published = {
        id: resolve_id(record["cluster"]) for id, record in latest.items() if record["outcome"] != "deleted"
    }
    exported = {document["id"]: document["cluster"] for document in output.export}
    if len(exported) < len(output.export):
        yield "doubled", "in the export"
    for id in published.keys() | exported.keys():
        if published.get(id, "absent") != exported.get(id, "absent"):
            yield "export mismatch", (id, published.get(id, "absent"), exported.get(id, "absent"))


def check_cluster_sizes(output):
    """Each cluster's size is its number of rows in the export. A run retains every document."""
    row_counts = Counter(document["cluster"] for document in output.export)
    for cluster in output.clusters:
        if cluster["size"] != row_counts[cluster["id"]]:
            yield "wrong size", (cluster["id"], cluster["size"], row_counts[cluster["id"]])
