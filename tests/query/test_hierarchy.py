import random

import numpy as np
import pytest

from shoal.clusters.model.model import Model
from shoal.clusters.revision.model_builder import GroupedCorpus, build_model
from shoal.documents.records import Document
from shoal.query import hierarchy
from shoal.query.hierarchy import Branch, build_tree
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace


@pytest.fixture(scope="module")
def space():
    return FeatureSpace.fit([], TextSettings())


def make_model(space, texts_by_cluster):
    texts = [text for texts in texts_by_cluster for text in texts]
    documents = [Document(str(number), text) for number, text in enumerate(texts)]
    membership = np.repeat(np.arange(len(texts_by_cluster)), list(map(len, texts_by_cluster)))
    return build_model(
        GroupedCorpus(
            space, documents, space.vectorise_texts(texts), membership, min_active_count=len(texts)
        ),
        seed=0,
    )


def list_leaf_ids(branch):
    return (
        [branch.cluster]
        if branch.cluster
        else [id for child in branch.children for id in list_leaf_ids(child)]
    )


def list_inner_branches(branch):
    return (
        []
        if branch.cluster
        else [branch, *(group for child in branch.children for group in list_inner_branches(child))]
    )


def test_build_tree_groups_related_clusters_under_a_combined_label(space):
    topics = {"football match": 9, "wheat harvest": 7, "tennis match": 5, "barley harvest": 4}
    model, (football, wheat, tennis, barley) = make_model(
        space, [[text] * size for text, size in topics.items()]
    )
    for id, label in zip((football, wheat, tennis, barley), topics, strict=True):
        model.clusters[id].label = label

    sport, farming = build_tree(model).children

    assert (list_leaf_ids(sport), sport.label, sport.size) == (
        [football, tennis],
        "football match / tennis match",
        14,
    )
    assert (list_leaf_ids(farming), farming.label) == ([wheat, barley], "wheat harvest / barley harvest")


def test_build_tree_returns_an_empty_root_for_an_empty_model(space):
    assert build_tree(Model.create_cold(space.settings, ClusteringSettings())) == Branch("all topics", 0)


def test_build_tree_includes_only_the_requested_clusters(space):
    model, ids = make_model(space, [["wheat"], ["barley"], ["tennis"]])

    assert list_leaf_ids(build_tree(model, [model.clusters[ids[1]]])) == [ids[1]]


@pytest.mark.parametrize("max_pairwise_clusters", [600, 12])
def test_build_tree_has_one_leaf_per_cluster_and_sums_sizes(space, monkeypatch, max_pairwise_clusters):
    monkeypatch.setattr(hierarchy, "MAX_PAIRWISE_CLUSTERS", max_pairwise_clusters)
    monkeypatch.setattr(hierarchy, "PARTITION_COUNT", 4)
    words, rng = ["oil", "gas", "wheat", "corn", "tennis", "golf", "piano", "loan"], random.Random(0)
    model, ids = make_model(space, [[" ".join(rng.sample(words, 2))] * rng.randint(1, 4) for _ in range(90)])

    root = build_tree(model)

    assert sorted(list_leaf_ids(root)) == sorted(ids)
    for group in list_inner_branches(root):
        assert len(group.children) >= 2
        assert group.size == sum(model.clusters[id].size for id in list_leaf_ids(group))
