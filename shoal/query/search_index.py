"""An inverted index of documents by their stems, senses and hypernyms.

New documents are appended, and the oldest are dropped a segment at a time. The index is built from words and
not from vectors, which keep only a document's highest-weighted terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shoal.lexicon.wordnet import HYPERNYM_LEVELS, load_wordnet
from shoal.vectors.matrix import FEATURE_COUNT, compute_row_starts
from shoal.vectors.words import Words

SEGMENT_ROWS = 1 << 16  # so that a row takes two bytes
# The weight of a synonym relative to the query's own word, and the factor applied for each step down to a
# hyponym: "car" finds "limousine".
SYNONYM_WEIGHT = 0.8
HYPONYM_DECAY = 0.8
# In nats. More general hypernyms are not indexed: they occur in most documents and do not discriminate.
MIN_INFORMATION_CONTENT = 3.5
# The fraction of a match's weight that depends on the term's frequency relative to the document's length.
DENSITY_WEIGHT = 0.3


@dataclass(frozen=True)
class Query:
    """The terms of a query. Each array has one entry per distinct word."""

    stems: np.ndarray
    senses: np.ndarray  # term ids: FEATURE_COUNT plus the synset id, or -1 for no sense
    weights: np.ndarray  # normalised idf, which sums to 1

    @staticmethod
    def from_words(words: Words, idf: np.ndarray) -> Query:
        """Return the query for `words`, with each stem weighted by its entry in `idf`."""
        stems, first_indices = np.unique(words.features, return_index=True)
        synsets = words.synsets[first_indices]
        weights = idf[stems] + 1e-3
        return Query(stems, np.where(synsets < 0, -1, FEATURE_COUNT + synsets), weights / weights.sum())


@dataclass(frozen=True)
class Postings:
    """Posting lists: `terms[i]` has the `rows` and `weights` at `starts[i]:starts[i + 1]`."""

    row_count: int
    terms: np.ndarray  # int32
    starts: np.ndarray  # int32
    rows: np.ndarray  # uint16
    weights: np.ndarray  # uint8: 255 represents 1.0

    @staticmethod
    def from_words(words: Words) -> Postings:
        """Return the postings of `words`, with one row per document."""
        lengths = np.diff(words.starts)
        terms, word_indices, term_weights = _expand_terms(words)
        cells = terms * np.int64(SEGMENT_ROWS) + np.repeat(np.arange(len(lengths)), lengths)[word_indices]
        # One integer sort orders by term, row and weight, so a cell's last entry has its highest weight.
        cells, term_weights = np.divmod(np.sort(cells * 256 + term_weights), 256)
        last_indices = np.flatnonzero(np.diff(cells, append=-1))
        terms, rows = np.divmod(cells[last_indices], SEGMENT_ROWS)
        density = np.sqrt(np.minimum(np.diff(last_indices, prepend=-1) / lengths[rows], 1))
        return Postings._from_sorted_entries(
            len(lengths),
            terms,
            rows,
            term_weights[last_indices] * (1 - DENSITY_WEIGHT + DENSITY_WEIGHT * density),
        )

    @staticmethod
    def _from_sorted_entries(
        row_count: int, terms: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> Postings:
        starts = np.append(np.flatnonzero(np.diff(terms, prepend=-1)), len(terms)).astype(np.int32)
        distinct_terms = terms[starts[:-1]].astype(np.int32)
        return Postings(row_count, distinct_terms, starts, rows.astype(np.uint16), weights.astype(np.uint8))

    def concatenate_rows(self, later: Postings) -> Postings:
        """Return these postings merged with `later`, whose rows are numbered after these."""
        terms = np.concatenate(
            [np.repeat(segment.terms, np.diff(segment.starts)) for segment in (self, later)]
        )
        order = np.argsort(terms, kind="stable")
        rows = np.concatenate([self.rows, later.rows + np.uint16(self.row_count)])
        weights = np.concatenate([self.weights, later.weights])
        return Postings._from_sorted_entries(
            self.row_count + later.row_count, terms[order], rows[order], weights[order]
        )

    def compute_match_scores(self, query: Query) -> np.ndarray:
        """Return float32 [rows], from 0 to 1: how fully and how exactly each document matches `query`."""
        matches = np.zeros(self.row_count, np.float32)
        for stem, sense, weight in zip(query.stems, query.senses, query.weights, strict=True):
            best_weights = np.zeros(self.row_count, np.uint8)
            # A stem always outweighs a sense, so it is written last.
            for term in (sense, stem):
                start, end = self.starts[self.terms.searchsorted(np.array([term, term + 1], np.int32))]
                best_weights[self.rows[start:end]] = self.weights[start:end]
            matches += best_weights * np.float32(weight / 255)
        return matches


def _expand_terms(words: Words) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return every stem, sense and hypernym term of `words`, its word's index, and its weight out of 255."""
    lexicon = load_wordnet()
    levels = [(words.features, np.arange(len(words.features)), np.full(len(words.features), 255))]
    word_indices = np.flatnonzero(words.synsets >= 0)
    synsets = words.synsets[word_indices]
    for level in range(HYPERNYM_LEVELS + 1):
        levels.append(
            (
                FEATURE_COUNT + synsets,
                word_indices,
                np.full(len(word_indices), int(255 * SYNONYM_WEIGHT * HYPONYM_DECAY**level)),
            )
        )
        parents = lexicon.parents[synsets]
        has_indexed_parent = (parents >= 0) & (lexicon.information[parents] >= MIN_INFORMATION_CONTENT)
        synsets, word_indices = parents[has_indexed_parent], word_indices[has_indexed_parent]
    terms, word_indices, term_weights = map(np.concatenate, zip(*levels, strict=True))
    return terms, word_indices, term_weights


@dataclass(frozen=True)
class IndexSegment:
    """The postings of up to `SEGMENT_ROWS` documents, and the document id of each row."""

    postings: Postings
    ids: np.ndarray  # of strings
    max_position: int  # the highest store position of these documents


class WordIndex:
    """An in-memory index that consists of segments, oldest first. It starts empty."""

    def __init__(self) -> None:
        self._segments: list[IndexSegment] = []

    def __len__(self) -> int:
        return sum(len(segment.ids) for segment in self._segments)

    def add_documents(self, ids: list[str], words: Words, max_position: int) -> None:
        """Index the `words` of the documents `ids`.

        There may be at most `SEGMENT_ROWS` of them, and none at a store position above `max_position`.
        """
        segment = IndexSegment(
            Postings.from_words(words), np.array(ids, np.dtypes.StringDType()), max_position
        )
        # Merging segments of similar size keeps their number low, and sorts each document only a few times.
        while self._segments and len(self._segments[-1].ids) <= min(
            2 * len(segment.ids), SEGMENT_ROWS - len(segment.ids)
        ):
            earlier = self._segments.pop()
            segment = IndexSegment(
                earlier.postings.concatenate_rows(segment.postings),
                np.concatenate([earlier.ids, segment.ids]),
                max(earlier.max_position, segment.max_position),
            )
        self._segments.append(segment)

    def drop_segments_before(self, position: int) -> None:
        """Drop the segments in which every document's position is below `position`."""
        self._segments = [segment for segment in self._segments if segment.max_position >= position]

    def iter_ranked_ids(self, query: Query, page_size: int) -> Iterator[list[str]]:
        """Yield pages of the ids of all documents that match `query`, best first and newest first on ties.

        The first page has up to `page_size` ids, and each further page is twice as large.
        """
        if not self._segments:
            return
        matches = np.concatenate([segment.postings.compute_match_scores(query) for segment in self._segments])
        starts = compute_row_starts(np.array([len(segment.ids) for segment in self._segments]))
        # A positive float's bits sort like its value, so one integer orders by score and then by row.
        rows = np.flatnonzero(matches > 0)
        sort_keys = matches[rows].view(np.int32).astype(np.int64) << 32 | rows
        while len(sort_keys):
            page_start = max(0, len(sort_keys) - page_size)
            sort_keys.partition(page_start)
            sort_keys, rows = sort_keys[:page_start], np.sort(sort_keys[page_start:])[::-1] & 0xFFFFFFFF
            segment_indices = starts.searchsorted(rows, "right") - 1
            yield [
                self._segments[index].ids[row]
                for index, row in zip(segment_indices, rows - starts[segment_indices], strict=True)
            ]
            page_size *= 2
