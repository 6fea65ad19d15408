import random

import numpy as np
import pytest

from shoal.lexicon.lesk import GLOSS_TERM_COUNT, UNITS_PER_NAT
from shoal.lexicon.parameters import LeskParameters
from shoal.lexicon.wordnet import load_wordnet
from shoal.settings.text import TextSettings
from shoal.text.keys import hash_words
from shoal.text.stems import compute_stem_features
from shoal.vectors.space import FeatureSpace


def resolve_sense_name(word, text, enrich="lesk"):
    words = FeatureSpace.fit([], TextSettings(enrich=enrich)).extract_words([text])
    synset = words.synsets[[words.form_strings[form] for form in words.forms].index(word)]
    return load_wordnet().get_synset_name(synset) if synset >= 0 else None


@pytest.mark.parametrize(
    ("word", "text", "expected"),
    [
        (
            "bank",
            "The bank lends money against a mortgage and takes deposits",
            "depository_financial_institution.n.01",
        ),
        ("bank", "A canoe lay on the grassy bank of the river", "bank.n.01"),
        ("geese", "geese", "goose.n.01"),
        ("beautiful", "a beautiful morning", None),
        ("kubernetes", "kubernetes crashed", None),
    ],
)
def test_lesk_selects_noun_sense_from_context_and_none_for_other_words(word, text, expected):
    assert resolve_sense_name(word, text) == expected


def test_enrich_first_sense_and_none_ignore_context():
    text = "The plant has green leaves, roots and flowers, and grows from seed"
    assert resolve_sense_name("plant", text) == "plant.n.02"
    assert resolve_sense_name("plant", text, "first-sense") == "plant.n.01"
    assert resolve_sense_name("plant", text, "none") is None


def test_get_hypernyms_returns_five_levels_nearest_first():
    lexicon = load_wordnet()
    chain = lexicon.get_hypernyms(lexicon.names.index("car.n.01"))
    assert [lexicon.get_lemma(synset) for synset in chain[:3]] == [
        "motor vehicle",
        "self-propelled vehicle",
        "wheeled vehicle",
    ]
    assert len(chain) == 5
    assert (np.diff(lexicon.information[chain]) <= 0).all()


def test_hypernym_graph_has_no_cycles():
    ancestors = load_wordnet().parents
    for _ in range(25):
        ancestors = load_wordnet().parents[ancestors[ancestors >= 0]]
    assert not len(ancestors)


def test_shipped_form_features_match_stemmer():
    forms = ["running", "ponies", "generalization", "agreed", "skies"]
    entries = load_wordnet().forms.find_indices(hash_words(forms))
    assert load_wordnet().form_features[entries].tolist() == compute_stem_features(forms).tolist()


def compute_reference_lesk(entry, stems, position):
    lexicon = load_wordnet()
    window_size = LeskParameters.window_size
    window = stems[max(position - window_size, 0) : position + window_size + 1]
    context = {stem % GLOSS_TERM_COUNT for stem in window} - {stems[position] % GLOSS_TERM_COUNT}
    scores = {}
    for sense in range(*lexicon.sense_starts[entry : entry + 2]):
        gloss = range(*lexicon.gloss_starts[lexicon.senses[sense] :][:2])
        overlap = sum(
            int(lexicon.gloss_weights[term_index])
            for term_index in gloss
            if lexicon.gloss_terms[term_index] in context
        )
        scores[lexicon.senses[sense]] = (
            LeskParameters().overlap_weight * overlap - int(lexicon.sense_penalties[sense])
        ) / UNITS_PER_NAT
    best = max(scores, key=scores.get)
    probability = 1 / sum(np.exp(score - scores[best]) for score in scores.values())
    return best if lexicon.has_hypernyms[best] else -1, probability


def test_resolve_senses_matches_reference_lesk():
    rng = random.Random(0)
    vocabulary = (
        "bank river money plant leaf factory bass fish music court tennis judge cell phone oil note run"
    )
    texts = [" ".join(rng.choices(vocabulary.split(), k=rng.choice([0, 1, 5, 80]))) for _ in range(30)]
    words = FeatureSpace.fit([], TextSettings()).extract_words(texts)
    positions = np.flatnonzero([rng.random() < 0.15 for _ in words.forms])
    synsets, confidence = words.resolve_senses(np.searchsorted(positions, words.starts), positions)
    assert len(positions) > 50
    for position, synset, probability in zip(positions, synsets, confidence, strict=True):
        start, end = words.starts[np.searchsorted(words.starts, position, side="right") - 1 :][:2]
        expected = compute_reference_lesk(
            words.parsed.lexicon_entries[words.forms[position]],
            words.features[start:end].tolist(),
            position - start,
        )
        assert (synset, probability) == pytest.approx(expected, abs=1e-4)
