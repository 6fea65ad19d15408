import numpy as np

from shoal.bootstrap.algorithms.refinement import refine_with_margin
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS
from shoal.clusters.grouping.membership import build_membership
from shoal.documents.records import get_texts
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace
from tests.bootstrap.fixtures import make_documents


def refine_clusters(documents, clusters, confirmed_ids=()):
    texts = get_texts(documents)
    vectors = FeatureSpace.fit(texts, TextSettings()).vectorise_texts(texts)
    return refine_with_margin(
        vectors, build_membership(clusters), np.isin(clusters, confirmed_ids), DEFAULT_BOOTSTRAP_PARAMETERS
    ).tolist()


def test_refine_with_margin_corrects_misassigned_documents():
    clusters = ["a", "b"] * 27 + ["b", "a"] * 3
    assert refine_clusters(make_documents("baking", "sailing"), clusters) == [0, 1] * 30


def test_refine_with_margin_dissolves_fragment_unless_user_confirmed():
    documents = make_documents("baking", count_per_topic=400) + make_documents("sailing", count_per_topic=400)
    clusters = ["baking"] * 380 + ["fragment"] * 20 + ["sailing"] * 400
    assert refine_clusters(documents, clusters) == [0] * 400 + [1] * 400
    assert refine_clusters(documents, clusters, confirmed_ids=["fragment"]).count(1) >= 15


def test_refine_with_margin_keeps_rare_cluster_next_to_large_one():
    rare_documents = make_documents("sailing", count_per_topic=5)
    for document in rare_documents:
        document.text += " bread butter"
    assert (
        refine_clusters(
            make_documents("baking", count_per_topic=5000) + rare_documents, ["a"] * 5000 + ["b"] * 5
        )[-5:]
        == [1] * 5
    )
