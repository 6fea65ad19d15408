import numpy as np
import pytest

from shoal.settings.text import TextSettings
from shoal.vectors.dense import normalise_rows
from shoal.vectors.parameters import WhiteningParameters
from shoal.vectors.space import FeatureSpace
from shoal.vectors.whitening import apply_whitening, learn_whitening
from tests.vectors.fixtures import TEXTS, assert_vectors_equal


def make_noisy_groups(group_count, rows_per_group, seed):
    """Return rows and their groups. Dimension 0 has a high variance and is independent of the group."""
    rng, groups = np.random.default_rng(seed), np.arange(group_count * rows_per_group) % group_count
    rows = rng.normal(size=(group_count, 16))[groups] + 0.3 * rng.normal(size=(len(groups), 16))
    rows[:, 0] = 5 * rng.normal(size=len(groups))
    return rows.astype(np.float32), groups


def compute_separation(rows, groups):
    rows = normalise_rows(rows)
    cosines = rows @ rows.T
    is_same_group = groups[:, None] == groups
    return (cosines[is_same_group].mean() - cosines[~is_same_group].mean()).item()


@pytest.mark.parametrize("seed", range(3))
def test_whitening_increases_separation_of_unseen_groups_and_preserves_norms(seed):
    whitening = learn_whitening(*make_noisy_groups(5, 100, seed), WhiteningParameters())
    rows, groups = make_noisy_groups(5, 40, seed + 100)
    whitened = apply_whitening(rows, whitening)

    assert compute_separation(whitened, groups) > compute_separation(rows, groups) + 0.2
    assert np.linalg.norm(whitened, axis=1) == pytest.approx(np.linalg.norm(rows, axis=1), rel=1e-4)


@pytest.mark.parametrize("groups", [[-1, -1, -1], [0, 1, 2], [0, 0, 0]])
def test_whitening_without_within_group_variance_preserves_cosines(groups):
    rows = normalise_rows(make_noisy_groups(3, 4, 0)[0])
    whitened = apply_whitening(
        rows, learn_whitening(np.ones((3, 16), np.float32), np.array(groups), WhiteningParameters())
    )
    assert whitened @ whitened.T == pytest.approx(rows @ rows.T, abs=1e-4)


def test_fit_whitening_returns_vectors_that_the_deserialised_space_reproduces():
    unwhitened_space = FeatureSpace.fit(TEXTS, TextSettings())
    unwhitened_vectors = unwhitened_space.vectorise_texts(TEXTS)
    space, vectors = unwhitened_space.fit_whitening(unwhitened_vectors, np.arange(len(TEXTS)) % 3)

    assert not np.allclose(vectors.dense, unwhitened_vectors.dense, atol=1e-3)
    assert_vectors_equal(FeatureSpace.from_bytes(space.to_bytes()).vectorise_texts(TEXTS), vectors)
    assert_vectors_equal(unwhitened_space.vectorise_texts(TEXTS), unwhitened_vectors)
