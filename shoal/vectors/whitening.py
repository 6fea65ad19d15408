"""Down-weights the dense directions that vary within a cluster, such as tone and length.

This is within-class covariance normalisation, with clusters as classes. Directions that vary within known
clusters also vary within future ones, so it helps to separate those too.
"""

import numpy as np

from shoal.jit import kernel
from shoal.vectors.dense import normalise_rows
from shoal.vectors.parameters import WhiteningParameters


def learn_whitening(dense: np.ndarray, groups: np.ndarray, parameters: WhiteningParameters) -> np.ndarray:
    """Return the float32 [dimensions, dimensions] whitening matrix of the rows `dense`.

    `groups` is int [rows]: the cluster of each row, or a negative number to ignore it. `parameters` has the
    ridge and the sample size.
    """
    rows, dimensions = np.flatnonzero(groups >= 0), dense.shape[1]
    rows = np.random.default_rng(0).permutation(rows)[: parameters.max_documents]
    rows = rows[np.argsort(groups[rows], kind="stable")]
    _, group_starts, sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    if len(rows) == len(sizes):
        return np.eye(dimensions, dtype=np.float32)
    residuals = normalise_rows(dense[rows])
    residuals -= np.repeat(np.add.reduceat(residuals, group_starts) / sizes[:, None], sizes, axis=0)
    variances, eigenvectors = np.linalg.eigh(residuals.T @ residuals)
    ridge = parameters.ridge + parameters.small_sample_ridge * dimensions / (len(rows) - len(sizes))
    return (eigenvectors / np.sqrt(variances / max(variances.mean(), 1e-6) + ridge)).astype(np.float32)


def apply_whitening(dense: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Return the rows `dense` multiplied by the matrix `whitening`, and rescaled to their original norms."""
    whitened = dense @ whitening
    _match_norms(whitened, dense)
    return whitened


@kernel
def _match_norms(rows: np.ndarray, reference_rows: np.ndarray) -> None:
    """Rescale `rows` in place to the norms of `reference_rows`. Both are float32 [rows, dimensions]."""
    for row in range(len(rows)):
        squared_norm = target_squared_norm = np.float32(0)
        for dimension in range(rows.shape[1]):
            squared_norm += rows[row, dimension] * rows[row, dimension]
            target_squared_norm += reference_rows[row, dimension] * reference_rows[row, dimension]
        scale = np.sqrt(target_squared_norm / (squared_norm + np.float32(1e-20)))
        for dimension in range(rows.shape[1]):
            rows[row, dimension] *= scale
