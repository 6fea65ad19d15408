"""Groups a sample of documents: from scratch, or by streaming it through an existing model."""

from collections.abc import Sequence
from functools import partial
from itertools import batched

import numpy as np
from msgspec.structs import replace

from shoal.bootstrap.algorithms.bisecting import cluster_by_bisection
from shoal.bootstrap.configuration import GenerationConfig
from shoal.bootstrap.parameters import BootstrapParameters
from shoal.clusters.assignment.assign import assign_batch
from shoal.clusters.assignment.time_decay import get_event_times
from shoal.clusters.grouping.discovery import TopicLevels
from shoal.clusters.grouping.membership import find_distinct_rows
from shoal.clusters.grouping.outliers import separate_outliers
from shoal.clusters.grouping.stories import group_stories
from shoal.clusters.maintenance.planner import is_maintenance_due, plan_maintenance
from shoal.clusters.model.cluster import resolve_successor
from shoal.clusters.model.model import Model
from shoal.clusters.revision.model_builder import GroupedCorpus
from shoal.documents.records import Document, get_texts
from shoal.errors import ShoalError
from shoal.settings.clustering import Granularity, StreamSettings
from shoal.vectors.matrix import Vectors
from shoal.vectors.space import FeatureSpace
from shoal.vectors.words import Words

# Larger batches are no faster, and their scores take memory in proportion to the clusters.
BATCH_SIZE = 1000


def list_active_ids(model: Model) -> list[str]:
    """Return the ids of the active clusters of `model`."""
    return [id for id, cluster in model.clusters.items() if cluster.state == "active"]


def cluster_from_scratch(
    space: FeatureSpace,
    documents: Sequence[Document],
    vectors: Vectors,
    cluster_count: int | None,
    config: GenerationConfig,
    parameters: BootstrapParameters,
) -> tuple[GroupedCorpus, dict[Granularity, int]]:
    """Return the grouped documents in a whitened space, and the number of clusters at each granularity.

    The second result is empty if the granularity is not chosen from the data.

    Args:
        space: The feature space.
        documents: The documents to cluster.
        vectors: The vectors of `documents` in `space`.
        cluster_count: The number of groups besides outliers, or None to use the granularity of `config`.
        config: The algorithm, its settings and the seed.
        parameters: The tuned values.
    """
    usable_count = int(np.count_nonzero(~vectors.empty_mask))
    if cluster_count and cluster_count > usable_count:
        raise ShoalError(
            f"--clusters {cluster_count} is more than the {usable_count:,} documents there are to cluster: "
            "lower --clusters, or omit it."
        )
    clustering, texts = config.clustering, get_texts(documents)
    is_cfowp = clustering.algorithm == "cfowp"
    counts: dict[Granularity, int] = {}
    if cluster_count or (is_cfowp and not config.cfowp.refine and clustering.granularity == "auto"):
        membership = _cluster_by_algorithm(space, texts, vectors, cluster_count, config, parameters)
    else:
        find_leaves = partial(_find_pattern_leaves, config, parameters) if is_cfowp else None
        levels = TopicLevels.from_documents(
            space, texts, vectors, clustering.seed, parameters.model, find_leaves
        )
        times = get_event_times(documents)
        is_story = clustering.granularity == "story"
        rows = np.arange(len(vectors)) if is_story else levels.sample_rows
        stories = group_stories(vectors.take_rows(rows), times[rows], parameters.model)
        counts = levels.count_clusters() | {"story": int(stories.max()) + 1}
        membership = stories if is_story else levels.compute_membership(clustering.granularity)
    corpus = GroupedCorpus(space, documents, vectors, membership, clustering.granularity, cluster_count or 0)
    return corpus.fit_whitening(), counts


def _cluster_by_algorithm(
    space: FeatureSpace,
    texts: Sequence[str],
    vectors: Vectors,
    cluster_count: int | None,
    config: GenerationConfig,
    parameters: BootstrapParameters,
) -> np.ndarray:
    """Return the membership of `cluster_count` groups, or of CFOWP's own groups, and of the outliers."""
    rows, distinct_indices = find_distinct_rows(vectors, texts)
    texts, vectors = [texts[row] for row in rows.tolist()], vectors.take_rows(rows)
    cluster_count, seed = cluster_count and min(cluster_count, len(rows)), config.clustering.seed
    if config.clustering.algorithm == "cfowp":
        from shoal.bootstrap.algorithms.cfowp import cluster_by_patterns

        membership = cluster_by_patterns(space, texts, vectors, cluster_count, config.cfowp, seed, parameters)
    else:
        assert cluster_count
        lengths = np.array(list(map(len, texts)))
        membership = cluster_by_bisection(vectors, cluster_count, seed, parameters, lengths)
    return np.append(separate_outliers(vectors, membership, parameters.model), -1)[distinct_indices]


def _find_pattern_leaves(
    config: GenerationConfig, parameters: BootstrapParameters, words: Words, vectors: Vectors
) -> np.ndarray:
    from shoal.bootstrap.algorithms.cfowp import find_pattern_leaves

    return find_pattern_leaves(words, vectors, None, config.cfowp, config.clustering.seed, parameters)


def simulate_stream(
    model: Model, documents: Sequence[Document], settings: StreamSettings
) -> list[str | None]:
    """Stream `documents` through a copy of `model` with `settings`, and return their final cluster ids.

    An id is None if the document ends in no cluster. Subjects that the model lacks become clusters
    at the model's own granularity.
    """
    if not documents:
        return []
    model_copy = Model.from_bytes(model.to_bytes(), model.parameters)
    model_copy.calibration = replace(model.calibration, is_young=False)  # which limits its samples
    clusters: list[str | None] = []
    successors: dict[str, str | None] = {}
    for batch in batched(documents, BATCH_SIZE, strict=False):
        decision = assign_batch(
            model_copy, batch, model_copy.space.vectorise_texts(get_texts(batch)), settings
        )
        clusters += decision.clusters
        model_copy.apply_change(decision.change)
        if is_maintenance_due(model_copy):
            maintenance = plan_maintenance(model_copy, settings)
            successors |= maintenance.successors
            model_copy.apply_change(maintenance)
    resolved_ids = {id: resolve_successor(successors, id) for id in set(clusters)}
    return [resolved_ids[id] for id in clusters]
