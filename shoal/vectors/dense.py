"""Normalisation and centring of dense rows."""

import numpy as np

from shoal.jit import kernel


@kernel
def recentre_rows(rows: np.ndarray, centre: np.ndarray, target_norms: np.ndarray) -> None:
    """Normalise each of `rows` in place, subtract `centre`, and rescale it to its entry of `target_norms`.

    The arrays are float32 [rows, dimensions], [dimensions] and [rows]. A zero row is unchanged.
    """
    for row in range(len(rows)):
        squared_norm = centred_squared_norm = np.float32(0)
        for dimension in range(rows.shape[1]):
            squared_norm += rows[row, dimension] * rows[row, dimension]
        if squared_norm == 0:
            continue
        scale = np.float32(1) / np.sqrt(squared_norm)
        for dimension in range(rows.shape[1]):
            rows[row, dimension] = rows[row, dimension] * scale - centre[dimension]
            centred_squared_norm += rows[row, dimension] * rows[row, dimension]
        scale = target_norms[row] / np.sqrt(centred_squared_norm + np.float32(1e-12))
        for dimension in range(rows.shape[1]):
            rows[row, dimension] *= scale


def normalise_rows(rows: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
    """Return a float32 copy of `rows` with unit norms, after subtracting any `centre` from each direction."""
    result = np.array(rows, np.float32)
    centre = np.zeros(result.shape[1], np.float32) if centre is None else centre
    recentre_rows(result, centre, np.ones(len(result), np.float32))
    return result


def compute_mean_direction(rows: np.ndarray) -> np.ndarray:
    """Return float32 [dimensions]: the mean of the non-zero `rows`, each normalised first."""
    return normalise_rows(rows).sum(axis=0) / np.float32(rows.any(axis=1).sum() or 1)
