"""External clustering metrics: the agreement of clusters with known classes.

F-measure, purity and entropy are equations 8 to 14 of Pushpalatha and Raju. Everything is computed from the
non-zero cells of the contingency table, so the cost does not grow with classes times clusters.
"""

from collections.abc import Sequence

import msgspec
import numpy as np


class Agreement(msgspec.Struct, frozen=True):
    """The best value is 0 for `entropy` and 1 for every other metric."""

    f_measure: float
    purity: float
    entropy: float  # bits
    nmi: float
    ari: float
    bcubed_precision: float
    bcubed_recall: float
    bcubed_f1: float


class ClassMatch(msgspec.Struct, frozen=True):
    """A class, and the cluster with the highest F-measure for it."""

    name: str
    size: int
    cluster: str
    precision: float
    recall: float
    f_measure: float


class ContingencyTable:
    """The sparse contingency table of `classes` by `clusters`, which have one entry per document.

    Cell i counts the `cell_counts[i]` documents of class `cell_classes[i]` in cluster `cell_clusters[i]`.
    """

    def __init__(self, classes: Sequence[str], clusters: Sequence[str]) -> None:
        self.class_names, class_codes = _encode_labels(classes)
        self.cluster_names, cluster_codes = _encode_labels(clusters)
        cells, self.cell_counts = np.unique(
            class_codes * len(self.cluster_names) + cluster_codes, return_counts=True
        )
        self.cell_classes, self.cell_clusters = np.divmod(cells, len(self.cluster_names))
        self.class_sizes, self.cluster_sizes = np.bincount(class_codes), np.bincount(cluster_codes)
        self.document_count = len(classes)
        self.precision = self.cell_counts / self.cluster_sizes[self.cell_clusters]
        self.recall = self.cell_counts / self.class_sizes[self.cell_classes]

    def compute_agreement(self) -> Agreement:
        """Return all metrics of the table."""
        precision = self._compute_document_mean(self.precision)
        recall = self._compute_document_mean(self.recall)
        weighted_f_measure = sum(match.size * match.f_measure for match in self.match_classes())
        majority_counts = self.cell_counts[argmax_by_group(self.cell_clusters, self.cell_counts)]
        return Agreement(
            f_measure=weighted_f_measure / self.document_count,
            purity=float(majority_counts.sum() / self.document_count),
            entropy=self._compute_entropy(),
            nmi=self._compute_nmi(),
            ari=self._compute_ari(),
            bcubed_precision=precision,
            bcubed_recall=recall,
            bcubed_f1=2 * precision * recall / (precision + recall),
        )

    def match_classes(self) -> list[ClassMatch]:
        """Return each class with its best cluster, largest class first."""
        f_measure = 2 * self.precision * self.recall / (self.precision + self.recall)
        matches = [
            ClassMatch(
                name=self.class_names[self.cell_classes[cell]],
                size=int(self.class_sizes[self.cell_classes[cell]]),
                cluster=self.cluster_names[self.cell_clusters[cell]],
                precision=float(self.precision[cell]),
                recall=float(self.recall[cell]),
                f_measure=float(f_measure[cell]),
            )
            for cell in argmax_by_group(self.cell_classes, f_measure)
        ]
        return sorted(matches, key=lambda match: (-match.size, match.name))

    def _compute_document_mean(self, cell_values: np.ndarray) -> float:
        """Return the mean of `cell_values`, weighted by each cell's document count."""
        return float(self.cell_counts @ cell_values / self.document_count)

    def _compute_entropy(self) -> float:
        """Return the entropy of the classes within a cluster in bits, with clusters weighted by size."""
        return self._compute_document_mean(np.log2(1 / self.precision))

    def _compute_nmi(self) -> float:
        """Return the mutual information divided by the arithmetic mean of the two entropies."""
        class_entropy = self._compute_document_mean(
            np.log2(self.document_count / self.class_sizes[self.cell_classes])
        )
        cluster_entropy = self._compute_document_mean(
            np.log2(self.document_count / self.cluster_sizes[self.cell_clusters])
        )
        if class_entropy == cluster_entropy == 0:
            return 1.0
        return max(0.0, 2 * (class_entropy - self._compute_entropy()) / (class_entropy + cluster_entropy))

    def _compute_ari(self) -> float:
        """Return the adjusted Rand index."""
        shared_pairs, class_pairs, cluster_pairs = map(
            _count_pairs, (self.cell_counts, self.class_sizes, self.cluster_sizes)
        )
        if shared_pairs == class_pairs == cluster_pairs:
            return 1.0
        expected_pairs = class_pairs * cluster_pairs / _count_pairs(np.array([self.document_count]))
        return (shared_pairs - expected_pairs) / ((class_pairs + cluster_pairs) / 2 - expected_pairs)


def _encode_labels(values: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Return the distinct `values` in order of appearance, and each value's index among them."""
    code_by_value = {value: code for code, value in enumerate(dict.fromkeys(values))}
    return list(code_by_value), np.fromiter(map(code_by_value.__getitem__, values), np.int64, len(values))


def argmax_by_group(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the index of the highest of `scores` for each distinct value of `groups`, in group order."""
    order = np.lexsort((-scores, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def _count_pairs(sizes: np.ndarray) -> int:
    return int((sizes * (sizes - 1) // 2).sum())
