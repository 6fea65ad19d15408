import numpy as np
import pytest
from scipy import sparse

from shoal.clusters.grouping.neighbour_graph import (
    MIN_EDGE_COSINE,
    compute_centring_offsets,
    find_neighbours,
    move_nodes,
)
from tests.clusters.fixtures import make_random_vectors


def compute_modularity(matrix, groups, resolution):
    degrees = matrix.sum(axis=1)
    excess = matrix - resolution * np.outer(degrees, degrees) / degrees.sum()
    return excess[groups[:, None] == groups].sum()


@pytest.mark.parametrize("row_count", [8, 600])
def test_find_neighbours_equals_the_top_cosines_of_the_centred_matrix(row_count):
    vectors, matrix = make_random_vectors(row_count, seed=row_count)
    centred = matrix - matrix.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    cosines = centred @ centred.T - 3 * np.eye(row_count)

    graph = find_neighbours(vectors, 3, compute_centring_offsets(vectors)).toarray()

    expected = np.sort(cosines, axis=1)[:, -3:].clip(MIN_EDGE_COSINE)
    np.testing.assert_allclose(np.sort(graph, axis=1)[:, -3:], expected, atol=1e-4)
    np.testing.assert_allclose(graph[graph > 0], cosines[graph > 0].clip(MIN_EDGE_COSINE), atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_move_nodes_ends_where_no_move_to_a_neighbour_raises_modularity(seed):
    rng = np.random.default_rng(seed)
    matrix = np.triu(rng.random((30, 30)) * (rng.random((30, 30)) < 0.3), 1)
    matrix += matrix.T
    groups = move_nodes(sparse.csr_array(matrix), rng.integers(8, size=30), resolution=2, max_passes=100)

    modularity = compute_modularity(matrix, groups, 2)
    for node, neighbour in np.argwhere(matrix):
        moved = np.where(np.arange(30) == node, groups[neighbour], groups)
        assert compute_modularity(matrix, moved, 2) <= modularity + 1e-6
