"""Cluster labels, built from the phrases that a cluster's documents share.

A phrase scores high if many of the cluster's documents contain it and its words are rare elsewhere. It is
shown as written, and only if several documents contain that form, so that a label discloses no single
document.

A provisional cluster that gets a label is promoted to active.
"""

import itertools
import re
from collections import Counter
from collections.abc import Container, Iterator, Sequence, Set
from typing import NamedTuple

import msgspec
import numpy as np

from shoal.clusters.labelling.phrases import NO_PATTERN, mine_patterns
from shoal.clusters.model.change import Change, ClusterEdit
from shoal.clusters.model.cluster import Cluster, EventKind, build_event
from shoal.clusters.model.model import Model
from shoal.clusters.parameters import DEFAULT_MODEL_PARAMETERS, LabellingParameters
from shoal.vectors.matrix import FEATURE_COUNT
from shoal.vectors.space import FeatureSpace
from shoal.vectors.word_vectors import load_word_vectors

UNNAMED_LABEL = "unnamed topic"
# The text allowed between two content words of a phrase: "bank of england", "verify my identity".
WORD_GAP_PATTERN = r"[ -](?:[a-z']{1,5}[ -]){0,2}"


class Phrase(NamedTuple):
    text: str
    score: float
    stems: frozenset[int]  # the features of its content words


def label_clusters(
    space: FeatureSpace,
    texts_by_cluster: Sequence[Sequence[str]],
    existing_labels: Set[str],
    parameters: LabellingParameters,
) -> list[str]:
    """Return a unique label for each cluster.

    A cluster with fewer than `min_phrase_support` texts, or with no shared phrase, gets UNNAMED_LABEL and a
    number.

    Args:
        space: The feature space that tokenises the texts and supplies the IDF.
        texts_by_cluster: The texts of each cluster.
        existing_labels: Labels that must not be returned.
        parameters: The tuned values of phrase selection.
    """
    eligible_texts = [texts for texts in texts_by_cluster if len(texts) >= parameters.min_phrase_support]
    phrases = iter(rank_phrases(space, eligible_texts, parameters))
    used_labels, suffixes = set(existing_labels), itertools.count(len(existing_labels) + 1)
    labels = []
    for texts in texts_by_cluster:
        label = (
            _compose_label(next(phrases), used_labels, parameters)
            if len(texts) >= parameters.min_phrase_support
            else None
        )
        while label is None or label in used_labels:
            label = f"{UNNAMED_LABEL} {next(suffixes)}"
        used_labels.add(label)
        labels.append(label)
    return labels


def rank_phrases(
    space: FeatureSpace,
    texts_by_cluster: Sequence[Sequence[str]],
    parameters: LabellingParameters = DEFAULT_MODEL_PARAMETERS.labelling,
) -> list[Iterator[Phrase]]:
    """Return an iterator of phrases, best first, for each cluster in `texts_by_cluster`.

    No two phrases of one cluster share a word. `space` tokenises the texts and supplies the IDF, and
    `parameters` holds the tuned values of phrase selection.
    """
    if not texts_by_cluster:
        return []
    ranker = _PhraseRanker(
        space, [_select_excerpts(texts, parameters) for texts in texts_by_cluster], parameters
    )
    return list(map(ranker.iterate_phrases, range(len(texts_by_cluster))))


def get_first_phrase(label: str) -> str:
    """Return the first of the comma-separated phrases of `label`."""
    return label.split(", ")[0]


def _select_excerpts(texts: Sequence[str], parameters: LabellingParameters) -> list[str]:
    """Return the beginnings of at most `max_texts` of `texts`, evenly spaced over the list."""
    text_count = min(len(texts), parameters.max_texts)
    max_length = parameters.max_text_characters
    selected_texts = (texts[index * len(texts) // text_count] for index in range(text_count))
    return [
        text if len(text) <= max_length else text[:max_length].rsplit(" ", 1)[0] for text in selected_texts
    ]


def _compose_label(
    phrases: Iterator[Phrase], used_labels: Container[str], parameters: LabellingParameters
) -> str | None:
    """Join the best `phrases` into a label that is not in `used_labels`. Return None if there are none."""
    first_phrase = next(phrases, None)
    if first_phrase is None:
        return None
    label, word_count = first_phrase.text, len(first_phrase.stems)
    while word_count < parameters.target_word_count or label in used_labels:
        phrase = next(phrases, None)
        if phrase is None or (
            phrase.score < parameters.min_phrase_score_ratio * first_phrase.score and label not in used_labels
        ):
            break
        label, word_count = f"{label}, {phrase.text}", word_count + len(phrase.stems)
    return make_label_unique(label, used_labels)


def make_label_unique(label: str, used_labels: Container[str]) -> str:
    """Return `label`, with the lowest numeric suffix that keeps it out of `used_labels` if it needs one."""
    suffixed_labels = (f"{label} ({number})" for number in itertools.count(2))
    return next(label for label in itertools.chain([label], suffixed_labels) if label not in used_labels)


class _PhraseRanker:
    """Mines and scores the patterns of all clusters in one pass, with separate word ids for each cluster."""

    def __init__(
        self, space: FeatureSpace, texts_by_cluster: list[list[str]], parameters: LabellingParameters
    ) -> None:
        self.parameters = parameters
        self.texts = list(itertools.chain.from_iterable(texts_by_cluster))
        self.words = words = space.extract_words(self.texts)
        sizes = np.array(list(map(len, texts_by_cluster)))
        self.documents = np.repeat(np.arange(len(self.texts)), np.diff(words.starts))
        clusters = np.repeat(np.arange(len(sizes)), sizes)[self.documents]
        self.patterns = mine_patterns(
            clusters * FEATURE_COUNT + words.features,
            words.sentences,
            self.documents,
            parameters.min_phrase_support,
            parameters.max_phrase_words,
        )
        pattern_clusters = clusters[self.patterns.first_positions]
        self.scores = self._score_patterns(self.patterns.support / sizes[pattern_clusters], space)
        self.ranked_patterns = np.lexsort((-self.scores, pattern_clusters))
        self.starts = np.searchsorted(pattern_clusters[self.ranked_patterns], np.arange(len(sizes) + 1))

    def _score_patterns(self, coverage: np.ndarray, space: FeatureSpace) -> np.ndarray:
        """Return float [patterns]: the sum of the scores of each pattern's words.

        `coverage` is the fraction of the cluster's texts that contain each pattern. A word's score is
        discounted by how often the word occurs without the rest of the pattern.
        """
        first_positions, words = self.patterns.first_positions, self.words
        # The vector of a generic word, such as "made" or "tried", has a small norm.
        word_pieces = load_word_vectors().split_forms(
            words.parsed.tokens, space.parameters.embedding.max_word_pieces
        )
        specificities = word_pieces.norms[words.forms[first_positions]] ** self.parameters.word_norm_exponent
        specificities *= space.statistics.get_discounts(words.features[first_positions])
        log_ratios = space.idf[words.features[first_positions]] + np.log(coverage)
        word_scores = (
            coverage * specificities * np.maximum(log_ratios, self.parameters.min_log_frequency_ratio)
        )
        scores = np.zeros(len(coverage))
        for offset in range(self.patterns.max_length):
            unigrams = self.patterns.get_subpatterns(1, offset)
            scores += np.where(
                unigrams == NO_PATTERN, 0, word_scores[unigrams] * np.sqrt(coverage / coverage[unigrams])
            )
        return scores * np.sqrt(np.minimum(coverage / self.parameters.full_score_coverage, 1))

    def iterate_phrases(self, cluster_index: int) -> Iterator[Phrase]:
        """Yield the phrases of the cluster `cluster_index`, best first, skipping those that repeat a word."""
        used_stems: set[int] = set()
        ranked_patterns = self.ranked_patterns[self.starts[cluster_index] : self.starts[cluster_index + 1]]
        for pattern in ranked_patterns[: self.parameters.candidate_count].tolist():
            positions, length = self.patterns.get_positions(pattern), self.patterns.lengths[pattern]
            stems = self.words.features[positions[0] : positions[0] + length].tolist()
            if len(set(stems) - used_stems) == length and (
                text := self._find_surface_form(positions, length)
            ):
                used_stems.update(stems)
                yield Phrase(text, self.scores[pattern], frozenset(stems))

    def _find_surface_form(self, positions: np.ndarray, length: int) -> str | None:
        """Return the most frequent written form of the pattern of `length` words at `positions`.

        Return None if too few documents share the text between its words.
        """
        form_counts = Counter(
            zip(*(self.words.forms[offset:][positions].tolist() for offset in range(length)), strict=True)
        )
        word_forms = self.words.parsed.tokens.decode_forms(
            np.array(max(form_counts, key=form_counts.__getitem__))
        )
        if length == 1 or 2 * self._count_contiguous(positions, length) > len(positions):
            return " ".join(word_forms)
        phrase_regex = re.compile(WORD_GAP_PATTERN.join(map(re.escape, word_forms)))
        matches = (
            phrase_regex.search(self.texts[row].lower()) for row in np.unique(self.documents[positions])
        )
        most_frequent = Counter(match[0] for match in matches if match).most_common(1)
        return (
            most_frequent[0][0]
            if most_frequent and most_frequent[0][1] >= self.parameters.min_phrase_support
            else None
        )

    def _count_contiguous(self, positions: np.ndarray, length: int) -> int:
        """Return the number of occurrences at `positions` whose `length` words are adjacent in the text."""
        return int(
            np.count_nonzero(self.words.adjacent[positions[:, None] + np.arange(1, length)].all(axis=1))
        )


def generate_labels(
    model: Model, texts_by_cluster: Sequence[Sequence[str]], relabelled_clusters: Sequence[Cluster] = ()
) -> list[str | None]:
    """Return a new label for each list in `texts_by_cluster`, or None if its texts share no phrase.

    The labels differ from those of all clusters of `model`, except the `relabelled_clusters`.
    """
    if not texts_by_cluster:
        return []
    existing_labels = {cluster.label for cluster in model.clusters.values()} - {
        cluster.label for cluster in relabelled_clusters
    }
    labels = label_clusters(model.space, texts_by_cluster, existing_labels, model.parameters.labelling)
    return [None if label.startswith(UNNAMED_LABEL) else label for label in labels]


def has_fixed_label(cluster: Cluster) -> bool:
    """Return whether maintenance and rebuilds keep the label: the user named, pinned or merged `cluster`."""
    return (
        cluster.named
        or cluster.pinned
        or (cluster.user_merged and not cluster.label.startswith(UNNAMED_LABEL))
    )


def combine_labels(model: Model, source: Cluster, target: Cluster, max_length: int) -> str:
    """Return a label of at most about `max_length` characters for the union of `source` and `target`.

    The label is unique in `model`. It has the leading phrases of both labels, the larger cluster's first. A
    user-merged cluster contributes all its phrases. A label generated from the pooled samples would describe
    only one of the two.
    """
    phrase_count = model.parameters.labelling.merged_phrase_count
    phrases: dict[str, None] = {}
    for cluster in sorted((target, source), key=lambda cluster: -cluster.size):
        if not cluster.label.startswith(UNNAMED_LABEL):
            cluster_phrases = re.sub(r" \(\d+\)$", "", cluster.label).split(", ")
            phrases.update(
                dict.fromkeys(cluster_phrases if cluster.user_merged else cluster_phrases[:phrase_count])
            )
    if not phrases:
        texts = model.get_sample_texts(target.id) + model.get_sample_texts(source.id)
        return generate_labels(model, [texts])[0] or target.label
    while len(label := ", ".join(phrases)) > max_length and len(phrases) > 1:
        phrases.popitem()
    other_labels = {
        cluster.label for cluster in model.clusters.values() if cluster.id not in (source.id, target.id)
    }
    return make_label_unique(label, other_labels)


def relabel_clusters(model: Model, change: Change, clusters: list[Cluster]) -> None:
    """Add new labels for `clusters` of `model` to `change`, and promote provisional ones that get a label."""
    rows_by_cluster = model.get_sample_rows_by_slot(model.get_slots(cluster.id for cluster in clusters))
    texts_by_cluster = [[model.samples.texts[row] for row in rows.tolist()] for rows in rows_by_cluster]
    for cluster, label in zip(clusters, generate_labels(model, texts_by_cluster, clusters), strict=True):
        change.edits.setdefault(cluster.id, ClusterEdit()).labelled_size = cluster.size
        if label and cluster.state == "provisional":
            add_edit_with_event(
                change,
                cluster,
                "promoted",
                ClusterEdit(label=cluster.label if cluster.named else label, state="active"),
            )
        elif label and label != cluster.label:
            add_edit_with_event(change, cluster, "renamed", ClusterEdit(label=label))


def add_edit_with_event(change: Change, cluster: Cluster, kind: EventKind, edit: ClusterEdit) -> None:
    """Add the label and state that `edit` sets for `cluster` to `change`, with an event of `kind`."""
    planned_edit = change.edits.setdefault(cluster.id, ClusterEdit())
    planned_edit.label, planned_edit.state = (
        edit.label or planned_edit.label,
        edit.state or planned_edit.state,
    )
    label, state = planned_edit.label or cluster.label, planned_edit.state or cluster.state
    change.events.append(build_event(kind, msgspec.structs.replace(cluster, label=label, state=state)))
