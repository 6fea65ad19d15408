import msgspec
import pytest

from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster
from shoal.clusters.model.model import Model
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings

CLUSTER = Cluster(
    "c-1", "old", "active", pinned=True, named=True, user_merged=True, reviewed_size=5, labelled_size=6
)
# Every field differs from CLUSTER. The values are falsy where possible, because only None means "unchanged".
FULL_EDIT = ClusterEdit(
    label="",
    state="archived",
    pinned=False,
    named=False,
    user_merged=False,
    cannot_link_ids=("c-2",),
    reviewed_size=0,
    labelled_size=0,
    min_merge_linkage=0.0,
)


@pytest.fixture
def model():
    model = Model.create_cold(TextSettings(), ClusteringSettings())
    model.apply_change(Change(created=[CLUSTER]))
    return model


@pytest.mark.parametrize("field", ClusterEdit.__struct_fields__)
def test_apply_change_sets_only_the_edited_field(model, field):
    values = {field: getattr(FULL_EDIT, field)}
    assert values[field] not in (None, getattr(CLUSTER, field))

    model.apply_change(Change(edits={CLUSTER.id: ClusterEdit(**values)}))

    assert model.clusters[CLUSTER.id] == msgspec.structs.replace(CLUSTER, **values)


def test_apply_change_adds_cannot_link_ids_without_duplicates(model):
    for cluster_ids in [("c-2", "c-3"), ("c-3", "c-4"), ()]:
        model.apply_change(Change(edits={CLUSTER.id: ClusterEdit(cannot_link_ids=cluster_ids)}))

    assert model.clusters[CLUSTER.id].cannot_link_ids == ("c-2", "c-3", "c-4")
