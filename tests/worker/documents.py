"""Documents for the worker's tests, made from the bundled sample."""

import json

from shoal.demo import INITIAL, STREAM


def read_sample(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


TEXTS = [document["text"] for document in read_sample(INITIAL)]
KNOWN_CLUSTER_DOCUMENTS = [document for document in read_sample(STREAM) if document["topic"] != "tap water"]
NEW_CLUSTER_DOCUMENTS = [document for document in read_sample(STREAM) if document["topic"] == "tap water"]


def make_documents(count, prefix="d", field="text"):
    return [{"id": f"{prefix}-{index}", field: TEXTS[index * 7 % len(TEXTS)]} for index in range(count)]


def read_assigned_ids(installation):
    """Return the sorted document ids of the assignments that have an input record, including duplicates."""
    return sorted(
        assignment["id"]
        for assignment in installation.read_committed_values("assignments")
        if "source" in assignment
    )


def get_sorted_ids(*batches):
    return sorted(document["id"] for batch in batches for document in batch)
