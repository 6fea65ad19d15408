"""The tuned values of the bootstrap algorithms."""

from dataclasses import dataclass

from shoal.clusters.parameters import ModelParameters


@dataclass(frozen=True, kw_only=True)
class BisectingParameters:
    """Bisecting k-means with a requested number of clusters."""

    # Leaves for each requested cluster, further leaves, and their limit. More leaves separate smaller
    # clusters; merging them costs their square.
    leaves_per_cluster: int = 5
    extra_leaves: int = 40
    max_leaves: int = 4000
    # Documents bisected for each leaf; the rest join the nearest cluster. More barely moves the leaves.
    documents_per_leaf: int = 50


@dataclass(frozen=True, kw_only=True)
class CfowpParameters:
    """The values of CFOWP that are not settings."""

    # Documents mined; the rest join the nearest cluster. More costs memory and barely changes the patterns.
    max_mined_documents: int = 10_000
    # Words in one pattern. More finds more specific patterns, and costs time.
    max_pattern_words: int = 3
    # Hypernym levels by which a rare sense may be generalised. More merges less closely related words.
    hypernym_levels: int = 5
    # Minimum information content of such a hypernym, in nats. Lower lets "person" relate any documents.
    min_hypernym_information: float = 6.0
    # Groups left for coarsening: a count per cluster, plus a constant. Fewer are less pure; more are slow.
    groups_per_cluster: int = 6
    extra_groups: int = 40
    # Multiplier of the Score threshold at each level. Nearer 1 is nearer average linkage, and slower.
    threshold_decay: float = 0.85
    # Score at which merging ends. Lower merges patterns whose co-occurrence is random.
    min_pattern_score: float = 0.002
    # Fraction of its highest strength at which a document is a member. Lower makes clusters overlap more.
    membership_ratio: float = 0.75


@dataclass(frozen=True, kw_only=True)
class CoarseningParameters:
    """The merging of small groups into a requested number of clusters."""

    # Median cohesion, a cosine, up to which groups merge by neighbours and terms, not by linkage. Higher
    # uses that slower method on tighter corpora.
    loose_cohesion: float = 0.25
    # Documents in the neighbour graph; the rest join the nearest cluster. The cost is the square of this.
    max_graph_documents: int = 6000
    # Neighbours of one document. More are more stable, but outvote a small cluster.
    neighbour_count: int = 30
    # Limit of that count, as a fraction of the mean cluster size. Same trade-off.
    max_neighbour_ratio: float = 0.5
    # Iterations of label propagation. More smooths further, and dissolves more small groups.
    propagation_iterations: int = 3
    # Graph steps in one iteration, before and after merging. More has the same effect.
    hops_before_merge: int = 2
    hops_after_merge: int = 1
    # Exponent of the size by which a group's votes are divided, before and after merging. Less lets large
    # groups absorb the rest.
    size_penalty_before_merge: float = 0.5
    size_penalty_after_merge: float = 0.3


@dataclass(frozen=True, kw_only=True)
class MarginRefinementParameters:
    """The refinement of the live clusters in a rebuild."""

    # Passes over the documents. More converges further and costs time.
    max_iterations: int = 5
    # Multiple of its own score that a document must reach to move. Less moves more for no more quality.
    margin: float = 1.25
    # Exponent of the ratio of two clusters' sizes in the weight of a score. More dissolves more fragments.
    size_ratio_exponent: float = 0.2
    # Limit of that weight. Higher lets a large neighbour dissolve a rare cluster.
    max_size_weight: float = 1.75


@dataclass(frozen=True, kw_only=True)
class ValidationParameters:
    """The checks that a new generation must pass to replace the live one."""

    # Minimum corpus size, as a fraction of the live model's documents. Higher rejects more rebuilds.
    min_corpus_ratio: float = 0.1
    # Limit on the live documents that count for that. Higher requires a larger corpus of a large store.
    max_reference_documents: int = 10_000
    # Minimum explained variance, as a fraction of the live model's. It is measured in the live space, which
    # favours the live model, so a higher value rejects good generations.
    min_separation_ratio: float = 0.6
    # Documents on which it is measured. More is more precise and slower.
    comparison_documents: int = 2000


@dataclass(frozen=True, kw_only=True)
class BootstrapParameters:
    """`model` must equal the parameters of the pipeline that the generation is published to."""

    model: ModelParameters = ModelParameters()
    bisecting: BisectingParameters = BisectingParameters()
    cfowp: CfowpParameters = CfowpParameters()
    coarsening: CoarseningParameters = CoarseningParameters()
    margin_refinement: MarginRefinementParameters = MarginRefinementParameters()
    validation: ValidationParameters = ValidationParameters()
    # Characters in the clustered sample; with its vectors the default takes about 1.5 GB. More slows a
    # large bootstrap and barely moves its clusters.
    max_sample_characters: int = 100_000_000


DEFAULT_BOOTSTRAP_PARAMETERS = BootstrapParameters()
