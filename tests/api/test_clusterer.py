import doctest
import pickle
import secrets
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from shoal import Clusterer, NotFitted, ShoalError
from shoal.pipeline.state.retained_documents import find_documents
from tests.bootstrap.fixtures import FIRST_TOPICS, Harness, make_documents


def make_texts(*topics, **counts):
    return [document.text for document in make_documents(*topics, **counts)]


TEXTS, TRUE_LABELS = make_texts(*FIRST_TOPICS), list(FIRST_TOPICS) * 30


@pytest.fixture
def fitted():
    return Clusterer(4).fit(TEXTS)


def test_python_api_documentation_examples_pass_as_doctests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text().replace("```", "\n")
    examples = doctest.DocTestParser().get_doctest(page, {}, "python.md", None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert (failed, attempted > 10) == (0, True)


def test_fit_recovers_true_labels_and_predict_matches_without_updating_model(fitted):
    assert adjusted_rand_score(TRUE_LABELS, fitted.labels_) == 1
    before = fitted.topics_
    assert fitted.predict(TEXTS).tolist() == fitted.labels_.tolist()
    assert fitted.topics_ == before
    assert [(number, topic.size) for number, topic in before.items()] == [(n, 30) for n in range(4)]
    assert fitted.predict([]).shape == (0,)


def test_second_fit_in_memory_replaces_model_only_on_success(fitted):
    with pytest.raises(ShoalError):
        fitted.fit(["bread", "yacht"], ids=[1, 1])
    assert len(fitted.topics_) == 4
    fitted.set_params(n_clusters=np.int64(2)).fit(make_texts("dentistry", "baking"))
    assert [topic.size for topic in fitted.topics_.values()] == [30, 30]


def test_partial_fit_preserves_numbers_and_assigns_next_number_to_new_topic(fitted):
    initial_labels = fitted.labels_[:4].tolist()
    labels = fitted.partial_fit(make_texts(*FIRST_TOPICS, "dentistry", start=30)).labels_
    assert labels.tolist() == [*initial_labels, 4] * 30


def test_partial_fit_counts_repeated_text_again_unless_id_is_repeated(fitted):
    for _ in range(2):
        fitted.partial_fit(TEXTS[:1]).partial_fit(TEXTS[1:2], ids=["once"])
    assert [fitted.topics_[label].size for label in fitted.predict(TEXTS[:2])] == [32, 31]


@pytest.mark.parametrize("n_clusters", [None, 4])
def test_partial_fit_without_model_gives_reproducible_labels(n_clusters):
    first_labels, second_labels = (Clusterer(n_clusters).partial_fit(TEXTS).predict(TEXTS) for _ in range(2))
    assert first_labels.tolist() == second_labels.tolist()
    assert adjusted_rand_score(TRUE_LABELS, first_labels) > 0.9


@pytest.mark.parametrize(
    "column",
    [
        pd.Series(["flour dough", None, "", "mast keel"], index=[9, 3, 3, 0]),
        pd.Series(["flour dough", pd.NA, pd.NA, "mast keel"], dtype="string[pyarrow]"),
        pd.Series(["flour dough", np.nan, np.nan, "mast keel"], dtype="category"),
        np.array(["flour dough", "", "the", "mast keel"]),
        ("flour\0dough", None, "\ud800", "mast keel"),
    ],
    ids=["series", "arrow", "category", "array", "tuple"],
)
def test_clusterer_labels_missing_and_empty_texts_minus_one(fitted, column):
    expected = [fitted.labels_[0], -1, -1, fitted.labels_[1]]
    assert fitted.predict(column).tolist() == expected
    assert Clusterer(4).fit_predict([*TEXTS, *column])[-4:].tolist().count(-1) == 2
    assert fitted.partial_fit(column).labels_[1:3].tolist() == [-1, -1]


@pytest.mark.parametrize("as_array", [False, True])
def test_partial_fit_accepts_id_and_timestamp_columns_with_missing_values(tmp_path, as_array):
    ids, times = (
        pd.Series([7, None, 9]),
        pd.Series(["2026-05-01 12:00", "2026-05-02 12:00", None], dtype="datetime64[ns]"),
    )
    ids, times = (ids.to_numpy(), times.to_numpy()) if as_array else (ids, times)
    Clusterer(store=tmp_path / "a.db").partial_fit(TEXTS[:3], ids=ids, timestamps=times)
    stored = find_documents(Harness(str(tmp_path / "a.db")).replica, ["7", "9"])
    assert [stored[id].timestamp for id in "79"] == [datetime(2026, 5, 1, 12, tzinfo=UTC), None]


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"X": "one text"}, "a list or a column, not one str"),
        ({}, {"X": pd.DataFrame({"text": TEXTS})}, "one column"),
        ({}, {"X": ["a", 2]}, "Row 1 holds 2, not a text"),
        ({}, {"X": [["some", "words"]]}, "Row 0 holds"),
        ({}, {"X": [None, ""]}, "no text to fit on"),
        ({}, {"X": TEXTS, "ids": [1]}, "120 texts and 1 ids"),
        ({}, {"X": ["a"], "timestamps": ["soon"]}, "Row 0: the timestamp 'soon'"),
        ({"n_clusters": 2.5}, {"X": TEXTS}, "n_clusters must be an integer of at least 1"),
        ({"algorithm": "kmeans"}, {"X": TEXTS}, "algorithm must be"),
        ({"stop_words": "english"}, {"X": TEXTS}, "stop_words must be a list"),
        ({"upkeep": "off"}, {"X": TEXTS}, "upkeep must be True or False"),
        ({"half_life": 7}, {"X": TEXTS}, "half_life must be"),
    ],
)
def test_fit_with_invalid_input_raises_value_error_with_location(parameters, arguments, message):
    with pytest.raises(ValueError, match=message):
        Clusterer(**parameters).fit(**arguments)


def test_predict_before_fit_raises_and_creates_no_store(tmp_path):
    with pytest.raises(NotFitted, match="Call fit"):
        Clusterer().predict(TEXTS)
    with pytest.raises(ShoalError, match="There is no store"):
        Clusterer(store=tmp_path / "typo.db").predict(TEXTS)
    assert not hasattr(Clusterer(), "labels_")
    assert not any(tmp_path.iterdir())


def test_clusterer_supports_sklearn_clone_pipeline_and_grid_search(fitted):
    assert repr(clone(fitted)) == "Clusterer(n_clusters=4)"
    assert not hasattr(clone(fitted), "topics_")
    pipeline = make_pipeline(FunctionTransformer(lambda texts: [text.upper() for text in texts]), Clusterer())
    search = GridSearchCV(pipeline, {"clusterer__n_clusters": [2, 4]}, scoring="adjusted_rand_score", cv=2)
    assert search.fit(TEXTS, TRUE_LABELS).best_params_ == {"clusterer__n_clusters": 4}


def test_pickle_of_in_memory_clusterer_is_complete_independent_copy(fitted):
    fitted.partial_fit(TEXTS[:1], ids=["known"]).rename(0, "First")
    restored = pickle.loads(pickle.dumps(fitted))
    assert restored.topics_ == fitted.topics_
    assert (
        restored.partial_fit(TEXTS[:2], ids=["known", "unknown"]).labels_.tolist()
        == fitted.predict(TEXTS[:2]).tolist()
    )
    assert [sum(topic.size for topic in clusterer.topics_.values()) for clusterer in (fitted, restored)] == [
        121,
        122,
    ]


def test_fit_on_store_shares_model_and_preserves_ids_unless_fresh(redis_server):
    options = {"store": redis_server.url, "namespace": secrets.token_hex(4)}
    key_count = redis_server.create_client().dbsize()
    with pytest.raises(NotFitted):
        Clusterer(**options).predict(TEXTS)
    assert redis_server.create_client().dbsize() == key_count
    writer, other_client = Clusterer(4, **options).fit(TEXTS), Clusterer(**options)
    other_client.rename(id := writer.topics_[writer.labels_[0]].id, "Cakes")
    writer.fit(TEXTS)
    assert (other_client.resolve(id).label, other_client.resolve(id).size) == ("Cakes", 30)
    assert pickle.loads(pickle.dumps(other_client)).topics_ == other_client.topics_
    writer.fit(TEXTS, fresh=True)
    assert other_client.resolve(id) is None
    assert redis_server.url not in repr(writer)


def test_api_import_loads_neither_sklearn_nor_pandas():
    script = (
        "import sys; from shoal import *; print({'sklearn', 'pandas'} & set(sys.modules), Topic.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set() Topic\n"


def test_fit_on_a_store_with_an_inserted_row_adds_only_that_row(tmp_path):
    with Clusterer(4, store=tmp_path / "a.db") as clusterer:
        clusterer.fit(TEXTS).fit([TEXTS[-1], *TEXTS])
    assert Harness(str(tmp_path / "a.db")).replica.retained_count == len(TEXTS) + 1
