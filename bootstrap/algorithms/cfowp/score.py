"""Score, the similarity of two patterns' clusters: equations 1 to 5 of the paper.

Each function returns float32 [patterns, patterns]. `net_frequencies` is [documents, patterns].
`cooccurrences` is [patterns, patterns] and counts the documents that contain both; its diagonal is support.
"""

import numpy as np
from scipy import sparse


def compute_pattern_scores(net_frequencies: sparse.csr_array) -> np.ndarray:
    """Return eNGD + AvgNetFrq of `net_frequencies`: from 0, for patterns that never co-occur, to 2."""
    incidence = net_frequencies.sign()
    cooccurrences = (incidence.T @ incidence).toarray()
    return compute_engd(cooccurrences, incidence.shape[0]) + compute_avg_net_frq(
        net_frequencies, cooccurrences
    )


def compute_engd(cooccurrences: np.ndarray, document_count: int) -> np.ndarray:
    """Return exp(-2 NGD), NGD being the normalised Google distance of `cooccurrences` in `document_count`."""
    log_support = np.log(cooccurrences.diagonal())
    with np.errstate(divide="ignore"):
        distance = np.maximum.outer(log_support, log_support) - np.log(cooccurrences)
    # The lower bound turns 0 / 0, for two patterns that occur in every document, into a distance of 0.
    distance /= np.maximum(
        np.log(np.float32(document_count)) - np.minimum.outer(log_support, log_support), 1e-9
    )
    return np.exp(-2 * distance)


def compute_avg_net_frq(net_frequencies: sparse.csr_array, cooccurrences: np.ndarray) -> np.ndarray:
    """Return 1 minus the mean of |a - b| / max(a, b) over the documents that contain either pattern.

    a and b are the two `net_frequencies`. The result equals the sum of min(a, b) / max(a, b) over the
    documents that contain both, divided by the union size from `cooccurrences`. For a fixed a, the ratio
    depends on b alone, so each value of a needs one sparse product.
    """
    entries = net_frequencies.tocoo()
    # One row for each distinct (document, value) pair.
    radix = int(entries.data.max(initial=0)) + 1
    pairs, pair_indices = np.unique(
        entries.row * np.int64(radix) + entries.data.astype(int), return_inverse=True
    )
    shape = (len(pairs), net_frequencies.shape[1])
    has_value = sparse.csr_array((np.ones(entries.nnz, np.float32), (pair_indices, entries.col)), shape)
    ratios = net_frequencies[pairs // radix]
    values = np.repeat((pairs % radix).astype(np.float32), np.diff(ratios.indptr))
    ratios.data = np.minimum(values, ratios.data) / np.maximum(values, ratios.data)
    return (has_value.T @ ratios).toarray() / compute_union_sizes(cooccurrences)


def compute_union_sizes(cooccurrences: np.ndarray) -> np.ndarray:
    """Return, for each pair in `cooccurrences`, the number of documents that contain either of the two."""
    return np.add.outer(cooccurrences.diagonal(), cooccurrences.diagonal()) - cooccurrences
