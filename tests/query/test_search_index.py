import itertools
import random

import pytest

from shoal.query import search_index
from shoal.query.search_index import Query, WordIndex
from shoal.settings.text import TextSettings
from shoal.vectors.space import FeatureSpace


@pytest.fixture(scope="module")
def space():
    return FeatureSpace.fit([], TextSettings())


def build_index(space, *batches):
    """Return an index of `batches`, in which a document's id and position are its sequence number."""
    index = WordIndex()
    for texts in batches:
        positions = range(len(index), len(index) + len(texts))
        index.add_documents(list(map(str, positions)), space.extract_words(texts), positions[-1])
    return index


def search_ids(index, space, query, page_size=2):
    pages = index.iter_ranked_ids(Query.from_words(space.extract_words([query]), space.idf), page_size)
    return [int(id) for ids in pages for id in ids]


def test_index_ranks_exact_word_above_synonym_above_hyponym(space):
    index = build_index(space, ["automobiles", "cars", "limousines", "bananas"])

    assert search_ids(index, space, "automobile") == [0, 1, 2]


def test_index_ranks_a_full_match_above_partial_matches(space):
    index = build_index(space, ["wheat exports from the northern ports fell sharply", "wheat", "exports"])

    assert search_ids(index, space, "wheat exports")[0] == 0


def test_index_ranks_the_newest_document_first_on_ties(space):
    assert search_ids(build_index(space, ["zinc"] * 3, ["zinc"] * 2), space, "zinc") == [4, 3, 2, 1, 0]


def test_index_finds_a_single_word_in_a_long_document(space):
    rng = random.Random(0)
    filler = " ".join("".join(rng.choices("bcdfgklmnprt", k=7)) for _ in range(1000))

    assert search_ids(build_index(space, [f"{filler} {filler} zanzibar"]), space, "Zanzibar") == [0]


def test_drop_segments_before_keeps_a_segment_that_contains_the_position(space, monkeypatch):
    monkeypatch.setattr(search_index, "SEGMENT_ROWS", 4)
    index = build_index(space, ["zinc"] * 4, ["zinc"] * 4)

    index.drop_segments_before(7)

    assert search_ids(index, space, "zinc") == [7, 6, 5, 4]


def test_index_ranking_is_independent_of_batch_boundaries(space, monkeypatch):
    monkeypatch.setattr(search_index, "SEGMENT_ROWS", 64)
    words = ["car", "truck", "automobile", "wheat", "barley", "zzyzx", "the", "of"]
    for seed in range(10):
        rng = random.Random(seed)
        texts = [" ".join(rng.choices(words, k=rng.randint(0, 5))) for _ in range(60)]
        boundaries = [0, *sorted(rng.sample(range(1, 60), 15)), 60]
        batched_index = build_index(
            space, *(texts[start:end] for start, end in itertools.pairwise(boundaries))
        )

        for query in ("zzyzx", "vehicle wheat"):
            assert search_ids(batched_index, space, query) == search_ids(
                build_index(space, texts), space, query, page_size=100
            )
        assert set(search_ids(batched_index, space, "zzyzx")) == {
            position for position, text in enumerate(texts) if "zzyzx" in text
        }
