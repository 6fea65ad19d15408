import numpy as np
import pytest
from scipy import sparse

from shoal.bootstrap.algorithms.cfowp.merging import merge_overlapping_clusters, merge_patterns
from shoal.bootstrap.algorithms.cfowp.score import compute_pattern_scores
from shoal.bootstrap.parameters import CfowpParameters


def build_incidence_matrix(*documents_by_column):
    return sparse.csr_array(
        [[row in rows for rows in documents_by_column] for row in range(12)], dtype=np.float32
    )


@pytest.mark.parametrize(("max_documents", "expected"), [(6, [0, 0, 0, 1]), (5, [0, 0, 1, 2])])
def test_merge_patterns_merges_cooccurring_patterns_up_to_max_documents(max_documents, expected):
    frequencies = build_incidence_matrix({0, 1, 2}, {0, 1, 2, 3}, {2, 3, 4, 5}, {8, 9})

    merged = merge_patterns(
        compute_pattern_scores(frequencies), frequencies, 1, 1.0, max_documents, CfowpParameters()
    )

    assert merged.tolist() == expected


@pytest.mark.parametrize(("threshold", "expected"), [(0.61, [0, 1, 2]), (0.6, [0, 0, 1]), (0.2, [0, 0, 0])])
def test_merge_overlapping_clusters_merges_at_or_above_threshold(threshold, expected):
    # The first two share 3 documents of 5. Together they share 2 of 8 with the third.
    members = build_incidence_matrix({0, 1, 2, 3}, {1, 2, 3, 4}, {0, 4, 5, 6, 7})

    assert merge_overlapping_clusters(members, threshold, min_clusters=1).tolist() == expected


def test_merge_overlapping_clusters_stops_at_min_clusters():
    assert merge_overlapping_clusters(
        build_incidence_matrix({0, 1}, {5}, {0, 1, 2}), 0, min_clusters=2
    ).tolist() == [0, 1, 0]
