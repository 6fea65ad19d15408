"""Two changes that were planned on the same model produce the same result in either order."""

import random
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pytest

from shoal.clusters.assignment.assign import assign_batch
from shoal.clusters.maintenance import corrections
from shoal.clusters.model.calibration import Calibration
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.model import Model
from shoal.documents.records import Document
from shoal.settings.clustering import StreamSettings
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.clusters.fixtures import WORDS, StreamHarness, make_documents

START = datetime(2026, 6, 1, tzinfo=UTC)
PAIR_COUNT = 250


@pytest.fixture(scope="module")
def snapshot():
    documents = make_documents(*list(WORDS)[:4], count_per_topic=12, time=START)
    return StreamHarness.from_bootstrap(documents, clusters=4).model.to_bytes()


def plan_batch(model, rng):
    """Plan a batch of documents with past, current, future or missing timestamps."""
    documents = [
        Document(
            f"{rng.random()}",
            make_documents(rng.choice(list(WORDS)), count_per_topic=1, start=rng.randrange(100, 10**6))[
                0
            ].text,
            rng.choice([None, *(START + timedelta(days=rng.uniform(-90, 90)) for _ in range(3))]),
        )
        for _ in range(rng.randint(1, 6))
    ]
    vectors = model.space.vectorise_texts([document.text for document in documents])
    return assign_batch(model, documents, vectors, StreamSettings()).change


def plan_removal(model, rng):
    """Plan a removal. It can make a size negative, as when a rebuild has already counted a move."""
    dropped_ids = rng.sample(sorted(model.samples.rows), 3)
    return Change(
        dropped_samples=dropped_ids, size_deltas={rng.choice(list(model.clusters)): rng.randint(-15, 15)}
    )


def plan_move(model, rng):
    return corrections.plan_move(
        model, rng.choice(sorted(model.samples.rows)), *rng.sample(list(model.clusters), 2)
    )


def plan_cannot_link(model, rng):
    return corrections.plan_cannot_link(model, *rng.sample(list(model.clusters), 2))


def plan_pin(model, rng):
    return corrections.plan_pin(model, rng.choice(list(model.clusters)))


def plan_rename(model, rng):
    return corrections.plan_rename(model, rng.choice(list(model.clusters)), "Name")


def plan_split(model, rng):
    return corrections.plan_split(model, rng.choice(list(model.clusters)))


def plan_merge(model, rng):
    return corrections.plan_merge(model, *rng.sample(list(model.clusters), 2))


def plan_review(model, rng):
    edit = ClusterEdit(state="archived", reviewed_size=rng.randrange(99), labelled_size=rng.randrange(99))
    return Change(edits={rng.choice(list(model.clusters)): edit}, is_maintenance=True)


def plan_refit(model, rng):
    space = FeatureSpace.fit(rng.sample(model.samples.texts, 20), TextSettings())
    return Change(space=space.to_bytes(), calibration=Calibration(linkage_threshold=rng.random()))


# Any two of the first kind may be concurrent. The store orders those of the second kind among themselves,
# through the maintenance lease or the head.
CONCURRENT_PLANNERS = [plan_batch, plan_batch, plan_removal, plan_cannot_link]
SERIAL_PLANNERS = [plan_move, plan_pin, plan_rename, plan_split, plan_merge, plan_review, plan_refit]


def apply_in_order(snapshot, changes):
    """Return the resulting model, or None if the store would reject a change as a conflict."""
    model = Model.from_bytes(snapshot)
    for index, change in enumerate(changes):
        is_in_old_space = change.added_samples and any(earlier.space for earlier in changes[:index])
        if is_in_old_space or not change.referenced_clusters <= model.clusters.keys():
            return None
        model.apply_change(Change.from_bytes(change.to_bytes()))
    return model


def describe_model(model):
    """Return all state of `model` except what the order of the log defines."""
    clusters = {
        id: msgspec.structs.replace(
            cluster,
            cannot_link_ids=frozenset(cluster.cannot_link_ids) & {*model.clusters},
            last_arrival_count=0,
        )
        for id, cluster in model.clusters.items()
    }
    samples = {
        id: model.get_cluster_at_slot(model.samples.slots[row]).id for id, row in model.samples.rows.items()
    }
    return (
        clusters,
        samples,
        model.document_count,
        model.latest_time,
        model.calibration,
        model.space.to_bytes(),
    )


def test_apply_change_commutes_for_concurrent_changes_in_every_field(snapshot):
    rng, base, covered_fields = random.Random(0), Model.from_bytes(snapshot), set()
    for _ in range(PAIR_COUNT):
        planners = rng.choice(CONCURRENT_PLANNERS), rng.choice(CONCURRENT_PLANNERS + SERIAL_PLANNERS)
        changes = [planner(base, rng) for planner in planners]
        forward, backward = apply_in_order(snapshot, changes), apply_in_order(snapshot, changes[::-1])
        if not forward or not backward:
            continue
        covered_fields.update(field for change in changes for field in msgspec.to_builtins(change))
        assert describe_model(forward) == describe_model(backward), planners

        ids, arrival_count = list(forward.clusters), forward.document_count - base.document_count
        squared_norms = [model.sums.squared_norms[model.get_slots(ids)] for model in (forward, backward)]
        np.testing.assert_allclose(*squared_norms, rtol=1e-3, atol=1e-3)
        # These record positions in the log, so the order can shift them by the arrivals and no more.
        positions = [
            [model.maintained_at_count, *(model.clusters[id].last_arrival_count for id in ids)]
            for model in (forward, backward)
        ]
        np.testing.assert_allclose(*positions, atol=arrival_count)
        assert forward.inlier_rate == pytest.approx(backward.inlier_rate, abs=1e-3)
    assert covered_fields == set(Change.__struct_encode_fields__)


def test_apply_change_split_skips_sample_moved_by_concurrent_update(snapshot):
    base = Model.from_bytes(snapshot)
    split = corrections.plan_split(
        base, base.get_cluster_at_slot(base.samples.slots[base.samples.rows["baking-0"]]).id
    )
    updated = Document(next(iter(split.moved_samples)), WORDS["sailing"])
    update = assign_batch(
        base, [updated], base.space.vectorise_texts([updated.text]), StreamSettings()
    ).change
    assert update.added_samples.ids == [updated.id]

    forward, backward = apply_in_order(snapshot, [split, update]), apply_in_order(snapshot, [update, split])
    assert describe_model(forward) == describe_model(backward)
