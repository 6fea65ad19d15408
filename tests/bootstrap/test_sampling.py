import random
from collections import Counter

from shoal.bootstrap import sampling
from shoal.bootstrap.parameters import DEFAULT_BOOTSTRAP_PARAMETERS, BootstrapParameters
from shoal.documents.records import Document
from shoal.progress import NULL_PROGRESS

CORPUS = [Document(str(number), "ten chars.") for number in range(20_000)]


def draw_ids(documents, max_documents=1000, seed=0, parameters=DEFAULT_BOOTSTRAP_PARAMETERS):
    return [
        document.id
        for document in sampling.draw_sample(documents, max_documents, seed, NULL_PROGRESS, parameters)[0]
    ]


def test_draw_sample_returns_entire_small_corpus_in_order():
    assert sampling.draw_sample(CORPUS[:50], 50, 0, NULL_PROGRESS) == (CORPUS[:50], 50)


def test_draw_sample_is_uniform_over_corpus():
    decile_counts = Counter(int(id) // 2000 for id in draw_ids(CORPUS))
    assert decile_counts.total() == 1000
    assert all(70 <= decile_counts[decile] <= 130 for decile in range(10))


def test_draw_sample_depends_on_seed_and_not_on_arrival_order():
    shuffled = random.Random(0).sample(CORPUS, len(CORPUS))
    assert set(draw_ids(shuffled)) == set(draw_ids(CORPUS))
    assert len(set(draw_ids(CORPUS, seed=1)) & set(draw_ids(CORPUS))) < 100


def test_draw_sample_respects_character_limit():
    assert len(draw_ids(CORPUS, parameters=BootstrapParameters(max_sample_characters=3000))) == 300
