"""Explains which cluster a text would be assigned to, and why. The model is not modified."""

from typing import Literal

import msgspec
import numpy as np

from shoal.clusters.assignment.assign import assign_batch, compute_scores
from shoal.clusters.model.model import Model, compute_centroids
from shoal.documents.records import Document, State
from shoal.lexicon.wordnet import load_wordnet
from shoal.settings.clustering import StreamSettings
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace

MAX_CLUSTERS = 3
MAX_TERMS = 8


class Reading(msgspec.Struct, frozen=True):
    """A word of the text, with its WordNet sense and hypernyms."""

    word: str
    sense: str | None  # such as "car.n.01"
    hypernyms: tuple[str, ...]  # nearest first


class Term(msgspec.Struct):
    term: str  # a word, or the name of a concept
    share: float


class Reason(msgspec.Struct):
    """A cluster's score, and the shares of the terms and of the embedding in the text's similarity to it."""

    cluster: str
    label: str
    state: State
    score: float
    terms: list[Term]  # the largest only
    embedding_share: float


class Explanation(msgspec.Struct):
    outcome: Literal["assigned", "spawned", "empty"]
    cluster: str | None  # the existing cluster that the text would be assigned to
    words: list[Reading]
    clusters: list[Reason]  # best first


def explain_text(model: Model, text: str, settings: StreamSettings | None = None) -> Explanation:
    """Return the outcome that assigning `text` to `model` would have, its words and its best clusters.

    `settings` are those of the stream; None means the defaults.
    """
    vector = model.space.vectorise_texts([text])
    if vector.empty_mask[0]:
        return Explanation("empty", None, [], [])
    decision = assign_batch(model, [Document("", text)], vector, settings or StreamSettings())
    readings = _build_readings(model.space, text)
    reasons = _build_reasons(model, text, vector)
    if decision.spawned[0]:
        return Explanation("spawned", None, readings, reasons)
    return Explanation("assigned", decision.clusters[0], readings, reasons)


def _build_readings(space: FeatureSpace, text: str) -> list[Reading]:
    words, lexicon = space.extract_words([text]), load_wordnet()
    return [
        Reading(
            words.form_strings[form],
            lexicon.get_synset_name(synset),
            tuple(map(lexicon.get_synset_name, lexicon.get_hypernyms(synset))),
        )
        if synset >= 0
        else Reading(words.form_strings[form], None, ())
        for form, synset in dict.fromkeys(zip(words.forms.tolist(), words.synsets.tolist(), strict=True))
    ]


def _build_reasons(model: Model, text: str, vector: Vectors) -> list[Reason]:
    scores = compute_scores(model, vector)[0]
    feature_names = model.space.get_feature_names(text)
    slots = [slot for slot in np.argsort(-scores, kind="stable")[:MAX_CLUSTERS] if scores[slot] > 0]
    clusters = list(map(model.get_cluster_at_slot, slots))
    centroids = compute_centroids(model, [cluster.id for cluster in clusters])
    reasons = []
    for row, (slot, cluster) in enumerate(zip(slots, clusters, strict=True)):
        centroid = centroids.take_rows(np.array([row]))
        shared_features, text_indices, centroid_indices = np.intersect1d(
            vector.features, centroid.features, return_indices=True
        )
        term_contributions = vector.weights[text_indices] * centroid.weights[centroid_indices]
        embedding_contribution = max(0.0, float(vector.dense[0] @ centroid.dense[0]))
        total = float(term_contributions.sum()) + embedding_contribution or 1.0
        terms = [
            Term(
                feature_names[int(shared_features[index])], round(float(term_contributions[index]) / total, 3)
            )
            for index in np.argsort(-term_contributions, kind="stable")[:MAX_TERMS]
        ]
        score = round(float(scores[slot]), 3)
        reasons.append(
            Reason(
                cluster.id,
                cluster.label,
                cluster.state,
                score,
                terms,
                round(embedding_contribution / total, 3),
            )
        )
    return reasons
