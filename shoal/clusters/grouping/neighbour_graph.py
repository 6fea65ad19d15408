"""The nearest-neighbour graph of a set of documents."""

import numpy as np
from scipy import sparse

from shoal.clusters.scoring.top_k import insert_match
from shoal.clusters.scoring.vector_sums import VectorSums
from shoal.jit import kernel, lean_kernel
from shoal.vectors.matrix import Vectors

# Rows of the [documents, documents] cosine matrix that are in memory at one time.
GRAPH_BATCH_SIZE = 500
# Keeps every edge in the graph, so that no document has a degree of 0.
MIN_EDGE_COSINE = 1e-3


def encode_one_hot(groups: np.ndarray) -> sparse.csr_array:
    """Return [items, groups], with 1 where the item is in the group. `groups` must not contain -1."""
    return sparse.csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)))


def compute_centring_offsets(vectors: Vectors) -> np.ndarray:
    """Return float32 [rows]: offsets such that `x @ y - offset[x] - offset[y]` is the centred dot product.

    Centring subtracts the mean of `vectors` from each row, which removes whatever all of them share.
    """
    total = VectorSums.from_groups(vectors, np.zeros(len(vectors), np.int64), 1)
    mean_dots = total.compute_dots(vectors)[:, 0] / np.float32(len(vectors))
    return mean_dots - mean_dots.mean() / 2


def find_neighbours(vectors: Vectors, neighbour_count: int, offsets: np.ndarray) -> sparse.csr_array:
    """Return [rows, rows]: the cosine from each of the unit `vectors` to its `neighbour_count` nearest rows.

    `offsets` is the result of `compute_centring_offsets`, or zeros for uncentred cosines.
    """
    row_count = len(vectors)
    index = VectorSums.from_groups(vectors, np.arange(row_count), row_count)
    scales = 1 / np.sqrt((1 - 2 * offsets).clip(1e-3))
    nearest = np.zeros((row_count, neighbour_count), np.int64)
    cosines = np.full(nearest.shape, -np.inf, np.float32)
    for start in range(0, row_count, GRAPH_BATCH_SIZE):
        dots = index.compute_dots(
            vectors.take_rows(np.arange(start, min(start + GRAPH_BATCH_SIZE, row_count)))
        )
        _select_top_k(dots, start, offsets, scales, nearest, cosines)
    starts = np.arange(row_count + 1) * neighbour_count
    return sparse.csr_array(
        (cosines.clip(MIN_EDGE_COSINE).ravel(), nearest.ravel(), starts), (row_count,) * 2
    )


@lean_kernel
def _select_top_k(
    dots: np.ndarray,
    start: int,
    offsets: np.ndarray,
    scales: np.ndarray,
    nearest: np.ndarray,
    cosines: np.ndarray,
) -> None:
    """Write the k nearest other rows of a block of rows to `nearest` and `cosines`.

    Args:
        dots: float32 [block rows, rows], the uncentred dot products.
        start: The index of the block's first row.
        offsets: float32 [rows], see `compute_centring_offsets`.
        scales: float32 [rows], the inverse norms of the centred rows.
        nearest: int64 [rows, k].
        cosines: float32 [rows, k], initially below every cosine.
    """
    for row in range(start, start + len(dots)):
        threshold = cosines[row, -1]
        for other in range(len(offsets)):
            cosine = (dots[row - start, other] - offsets[row] - offsets[other]) * scales[row] * scales[other]
            if cosine > threshold and other != row:
                insert_match(nearest[row], cosines[row], other, cosine)
                threshold = cosines[row, -1]


def move_nodes(graph: sparse.csr_array, groups: np.ndarray, resolution: float, max_passes: int) -> np.ndarray:
    """Move each node to the neighbouring group that most raises modularity, and return the new groups.

    Args:
        graph: [nodes, nodes], symmetric, with positive weights and no self-loops.
        groups: int [nodes], each node's initial group.
        resolution: The weight of modularity's null model. Higher gives smaller groups.
        max_passes: The limit on passes over the nodes.
    """
    groups = groups.astype(np.int64)
    degrees = graph.sum(axis=1).astype(float)
    edges = graph.indptr.astype(np.int64), graph.indices.astype(np.int64), graph.data.astype(float)
    volumes = np.bincount(groups, degrees)
    for _ in range(max_passes):
        if not _run_moving_pass(*edges, degrees, volumes, groups, resolution / degrees.sum()):
            break
    return groups


@kernel
def _run_moving_pass(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    volumes: np.ndarray,
    groups: np.ndarray,
    penalty: float,
) -> int:
    """Visit each node once, update `groups` and `volumes` in place, and return the number of moves.

    Args:
        starts: int64 [nodes + 1], each node's first edge.
        neighbours: int64 [edges].
        weights: float64 [edges].
        degrees: float64 [nodes], the total weight of a node's edges.
        volumes: float64 [groups], the total degree of a group's nodes.
        groups: int64 [nodes].
        penalty: The resolution divided by the total degree.
    """
    weight_by_group, move_count = np.zeros(len(volumes)), 0
    for node in range(len(groups)):
        for edge in range(starts[node], starts[node + 1]):
            weight_by_group[groups[neighbours[edge]]] += weights[edge]
        source = target = groups[node]
        volumes[source] -= degrees[node]
        best_gain = weight_by_group[source] - penalty * degrees[node] * volumes[source] + 1e-9
        for edge in range(starts[node], starts[node + 1]):
            group = groups[neighbours[edge]]
            gain = weight_by_group[group] - penalty * degrees[node] * volumes[group]
            if gain > best_gain:
                best_gain, target = gain, group
        for edge in range(starts[node], starts[node + 1]):
            weight_by_group[groups[neighbours[edge]]] = 0
        volumes[target] += degrees[node]
        groups[node] = target
        move_count += target != source
    return move_count
