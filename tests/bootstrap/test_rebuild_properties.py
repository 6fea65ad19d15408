"""Seeded sequences of rebuilds, with random batches, corrections and deletions during each rebuild."""

import contextlib
import random

import pytest

from shoal.bootstrap.carry_over import ConcurrentCorrection
from shoal.clusters.maintenance import corrections
from shoal.documents.records import Document
from shoal.pipeline.corrections import commit_move
from shoal.pipeline.pipeline import Pipeline
from shoal.progress import Progress
from tests.bootstrap.fixtures import WORDS, make_documents


def is_regroupable(cluster):
    """A rebuild with a cluster count needs enough documents outside user-merged clusters."""
    return not cluster.user_merged and cluster.size > 15


class RandomWorkload(Progress):
    """Runs two random operations at each stage of a bootstrap, and tracks the expected state."""

    def __init__(self, harness, seed):
        self.harness = harness
        self.rng = random.Random(seed)
        self.document_ids = set(harness.export_clusters())
        self.cluster_ids = set()
        self.retired_ids = set()
        self.names = {}
        self.cannot_link_pairs = []
        self.manual_assignments = {}
        self.next_number = 100

    def start_stage(self, stage, total=None):
        for action in self.rng.choices(
            [
                self.stream_batch,
                self.stream_batch,
                self.apply_correction,
                self.move_document,
                self.delete_document,
            ],
            k=2,
        ):
            action()
            self.cluster_ids.update(self.harness.clusters)
            assert not self.retired_ids & self.harness.clusters.keys()
            self.retired_ids = self.cluster_ids - self.harness.clusters.keys()

    def stream_batch(self):
        batch = make_documents(
            self.rng.choice(list(WORDS)), count_per_topic=self.rng.randint(1, 12), start=self.next_number
        )
        self.next_number += len(batch)
        self.document_ids.update(assignment.id for assignment in self.harness.worker.process_batch(batch))
        self.harness.worker.finish_maintenance()

    def apply_correction(self):
        clusters = self.harness.clusters
        first, second = self.rng.choices(list(clusters), k=2)
        kind = self.rng.choice(["rename", "cannot_link", "merge", "merge", "split"])
        others = [cluster for id, cluster in clusters.items() if id not in (first, second)]
        may_merge = not clusters[first].named and any(map(is_regroupable, others))
        if kind == "rename":
            self.names[first] = f"Name {self.rng.random()}"
            self.harness.apply_correction(corrections.plan_rename, first, self.names[first])
        elif kind == "split" and len(self.harness.replica.model.get_sample_rows(first)) > 5:
            self.harness.apply_correction(corrections.plan_split, first)
        elif kind == "cannot_link" and first != second:
            self.cannot_link_pairs.append((first, second))
            self.harness.apply_correction(corrections.plan_cannot_link, first, second)
        elif kind == "merge" and first != second and may_merge and not clusters[first].cannot_link_ids:
            self.harness.apply_correction(corrections.plan_merge, first, second)

    def move_document(self):
        document_id = self.rng.choice(sorted(self.document_ids))
        self.manual_assignments[document_id] = self.rng.choice(list(self.harness.clusters))
        commit_move(self.harness.worker.writer, document_id, self.manual_assignments[document_id])

    def delete_document(self):
        document_id = self.rng.choice(sorted(self.document_ids))
        self.document_ids.remove(document_id)
        self.manual_assignments.pop(document_id, None)
        self.harness.worker.process_batch([Document(document_id, None)])

    def assert_invariants(self):
        assignments = self.harness.export_clusters()
        resolve = self.harness.replica.resolve_id
        assert assignments.keys() == self.document_ids >= self.harness.replica.model.samples.rows.keys()
        self.harness.assert_sizes_match_documents()
        assert all(assignments.values()) and all(map(resolve, self.cluster_ids))
        assert {id: self.harness.clusters[id].label for id in self.names} == self.names
        assert all(resolve(first) != resolve(second) for first, second in self.cannot_link_pairs)
        assert {id: assignments[id] for id in self.manual_assignments} == {
            id: resolve(target) for id, target in self.manual_assignments.items()
        }


@pytest.mark.parametrize("seed", range(12))
def test_rebuilds_preserve_ids_documents_and_corrections_under_random_workload(harness, seed):
    harness.worker = Pipeline(harness.store)
    workload = RandomWorkload(harness, seed)
    for _ in range(4):
        can_regroup = any(map(is_regroupable, harness.clusters.values()))
        clusters = workload.rng.choice([None, None, 2, 6]) if can_regroup else None
        with contextlib.suppress(ConcurrentCorrection):
            harness.run_bootstrap(clusters=clusters, progress=workload, force=True)
        workload.assert_invariants()
    assert harness.replica.generation > 1
