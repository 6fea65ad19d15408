import json

import numpy as np
from scipy import sparse

from shoal.demo import INITIAL
from shoal.vectors.matrix import FEATURE_COUNT

ROWS = [json.loads(line) for line in INITIAL.read_text(encoding="utf-8").splitlines()]
TEXTS, TOPICS = [row["text"] for row in ROWS], np.array([row["topic"] for row in ROWS])


def compute_cosines(vectors):
    rows = sparse.csr_array(
        (vectors.weights, vectors.features, vectors.starts), (len(vectors), FEATURE_COUNT)
    )
    return (rows @ rows.T).toarray() + vectors.dense @ vectors.dense.T


def compute_neighbour_accuracy(vectors, topics=TOPICS):
    """Return the fraction of texts whose nearest neighbour has the same label."""
    return np.mean(topics[(compute_cosines(vectors) - 2 * np.eye(len(vectors))).argmax(axis=1)] == topics)


def extract_content_words(space, text):
    words = space.extract_words([text])
    return " ".join(words.form_strings[form] for form in words.forms)


def assert_vectors_equal(actual, expected, tolerance=0.0):
    np.testing.assert_array_equal(actual.starts, expected.starts)
    np.testing.assert_array_equal(actual.features, expected.features)
    np.testing.assert_allclose(actual.weights, expected.weights, rtol=0, atol=tolerance)
    np.testing.assert_allclose(actual.dense, expected.dense, rtol=0, atol=tolerance)
