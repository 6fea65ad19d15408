"""The tuned values of grouping, assignment, maintenance and labelling."""

from dataclasses import dataclass

from shoal.vectors.parameters import VectorParameters


@dataclass(frozen=True, kw_only=True)
class ScoringParameters:
    """The approximate top-k search for a document's best clusters."""

    # Clusters returned for each document. More offers refinement more alternatives, and costs time.
    top_k: int = 3
    # Clusters with the most samples, which one matrix product scores exactly for every document. More is
    # slower, and finds the rare match that depends on the dense channel alone.
    exact_cluster_count: int = 32
    # Other clusters that are scored exactly: those with the best sparse score. The trade-off is the same.
    candidate_count: int = 6
    # Minimum sparse score of a candidate, as a fraction of the best one. Lower is slower, and misses less.
    min_partial_score_ratio: float = 0.25


@dataclass(frozen=True, kw_only=True)
class LinkageParameters:
    """The similarity of two groups of documents."""

    # Weight, in documents, of the median cohesion in a group's estimate. Less trusts small groups more.
    shrinkage: float = 2.0
    # Linkage subtracted each time both groups grow e-fold. Small groups were selected for similarity, which
    # overstates their cohesion: with less they stay separate while large neighbours merge.
    size_penalty: float = 0.03
    # Group size, in documents, at which the penalty stops growing. More yields finer clusters at scale.
    max_penalised_size: float = 100.0
    # Minimum cohesion of a group, as a fraction of the median one. Lower lets noise merge with anything.
    min_cohesion_ratio: float = 0.1


@dataclass(frozen=True, kw_only=True)
class TwoMeansParameters:
    """The bisection of one group."""

    # Passes over the documents. More converges further and costs time.
    max_iterations: int = 10
    # Fraction of the documents moved in a pass at which iteration ends. Lower is more exact, and slower.
    tolerance: float = 0.01


@dataclass(frozen=True, kw_only=True)
class KMeansParameters:
    """The spherical k-means that refines leaves and final clusters."""

    # Iterations on the final clusters. More converges further and costs time.
    max_iterations: int = 12
    # Iteration ends when at most this fraction of the documents would move. Lower converges further.
    tolerance: float = 0.003
    # Fraction of the moves made in one iteration. At 1, pairs of documents can swap indefinitely.
    damping: float = 0.85
    # Exponent of a cluster's size in its prior. Less lets a fragment take half of a large cluster.
    size_prior: float = 0.1


@dataclass(frozen=True, kw_only=True)
class LeafParameters:
    """The bisection of a corpus into many small groups."""

    # Leaves up to which each bisection is the best of several trials, and the number of trials. The first
    # bisections matter most. More of either costs time.
    multi_trial_leaves: int = 16
    trial_count: int = 2
    # Iterations of k-means on the leaves. More converges further and costs time.
    k_means_iterations: int = 3


@dataclass(frozen=True, kw_only=True)
class LevelParameters:
    """The choice of the granularity from the neighbour graph. Affinities are in nats."""

    # Distinct documents in the graph; the rest join the nearest cluster. The cost is the square of this.
    max_documents: int = 10_000
    # Leaves per square root of that count. More separate smaller clusters; merging them costs their square.
    leaves_per_sqrt_documents: float = 8.0
    # Trees, each from other leaves, whose scores are averaged. More depends less on the seed, and costs time.
    trial_count: int = 3
    # Neighbours of one document. More are more stable, and cost time.
    neighbour_count: int = 40
    # Exponent of the cosine in an edge's weight. Higher separates clusters that are smaller than the
    # neighbour count, and fragments broad ones.
    edge_weight_exponent: float = 2.5
    # Size, in documents, towards which moves on the graph adjust the leaves. Less keeps smaller clusters.
    leaf_documents: float = 20.0
    # Minimum modularity resolution of those moves. At 1 or less, they merge the leaves of a tiny corpus.
    min_leaf_resolution: float = 2.0
    # Passes of those moves. More converges further and costs time.
    moving_passes: int = 6
    # Affinity per unit of linkage. Higher depends less on the groups' sizes, and more on their shapes.
    linkage_weight: float = 5.0
    # Quantile of the similarities between leaves that counts as shared by all, and is subtracted for that
    # linkage. Higher breaks up a dominant cluster; lower merges the clusters of a narrow domain.
    shared_similarity_quantile: float = 0.25
    # Range and spacing of the levels. A wider or denser range costs time.
    max_affinity: float = 12.0
    min_affinity: float = -5.0
    affinity_step: float = 0.4
    # Lowest affinity that auto selects. Below it, groups merge that share fewer edges than by chance.
    min_selected_affinity: float = -1.0
    # Standard deviation of the affinities over which stability is averaged. Less follows chance plateaus.
    stability_window: float = 1.3
    # Exponent of the separation in a level's score. Less lets the leaves themselves win; more merges stories.
    separation_exponent: float = 0.5
    # Separation above which the score does not rise. Higher prefers the coarser of two clean levels.
    full_separation: float = 0.8
    # Exponent of the diversity in the score. More breaks up a dominant cluster; less prefers very few.
    diversity_exponent: float = 0.17
    # Agreement between the trials above which the score does not rise. Lower lets arbitrary leaves win;
    # higher prefers coarser levels.
    full_agreement: float = 0.7
    # Log score added per unit of affinity, up to a limit. More prefers the finer of two stable levels.
    fineness_prior: float = 0.015
    max_favoured_affinity: float = 2.0
    # Ratio of cluster counts that fine aims for against auto, and auto against broad.
    count_ratio: float = 3.0
    # Deviation from that ratio, in nats, that costs a level a factor e of its score. More follows the data.
    count_tolerance: float = 1.5
    # Groups per cluster from which a level of few loose clusters is merged again by terms. More corrects
    # more of the tree's merges, and breaks up a dominant cluster.
    remerge_ratio: float = 6.0
    # Median cohesion, a cosine, up to which that is done. Higher also breaks up more dominant clusters.
    max_remerge_cohesion: float = 0.15
    # Iterations that refine the selected level. More converges further and costs time.
    refinement_iterations: int = 6
    # Weight of the neighbours' votes against the centroids in those. More keeps clusters of irregular shape
    # whole; less corrects more documents whose neighbours share only incidental words.
    vote_weight: float = 0.7


@dataclass(frozen=True, kw_only=True)
class InformationLossParameters:
    """The merging of groups by their term distributions."""

    # Clusters up to which it is used. With more it is slow, and it merges the small clusters.
    max_clusters: int = 25
    # Documents per cluster that it needs. Fewer gives unreliable term distributions.
    min_documents_per_cluster: int = 20
    # Exponent of a document's length in the weight of its terms. More favours long documents over titles.
    document_length_exponent: float = 0.5
    # Exponent of the maximum possible loss by which a merge's information loss is divided. At 0 small
    # groups merge first, similar or not; at 1 they stay separate and large ones merge.
    loss_normalisation_exponent: float = 0.55
    # Exponent of the graph connectivity by which it is divided. More favours neighbours over shared terms.
    connectivity_exponent: float = 0.15


@dataclass(frozen=True, kw_only=True)
class StoryParameters:
    """The granularity of one event per cluster."""

    # Mean cosine at which simultaneous documents are one story. Lower joins related events.
    min_similarity: float = 0.17
    # A cosine is multiplied by (1 + days apart) ** -this. Higher ends a story sooner.
    time_decay_exponent: float = 0.3
    # Days assumed between two documents if either has no timestamp. More requires a higher cosine of them.
    unknown_gap_days: float = 5.0


@dataclass(frozen=True, kw_only=True)
class RevisionParameters:
    """The regrouping of a young model, the detection of new boilerplate, and that of a collapse."""

    # Factor by which a young model's samples grow between regroupings. Less converges sooner, and costs time.
    growth_factor: float = 1.5
    # Samples at the first regrouping. Fewer reads a granularity from too little data.
    min_samples: int = 20
    # Samples from which a regrouping is the last. More follows a bootstrap for longer, and changes more ids.
    mature_samples: int = 5000
    # Distinct documents below which a bootstrap's model is young. More revises clusters that users have seen.
    max_young_bootstrap_documents: int = 200
    # Recent documents that are searched for boilerplate, and the documents between two searches. More of the
    # first finds rarer boilerplate; fewer of the second finds it sooner. Both cost time.
    boilerplate_window: int = 100
    boilerplate_interval: int = 100
    # Fraction of that window that must contain a phrase. Less finds rarer boilerplate, and costs time.
    min_boilerplate_share: float = 0.2
    # Multiple of its corpus frequency at which a word of that phrase is new. Less tests more often.
    min_frequency_ratio: float = 3.0
    # Fraction of the texts with the phrase that must be inliers without it; 0.5 is normal. Less risks
    # removing the key phrase of a new subject.
    min_cleaned_inlier_rate: float = 0.25
    # Fraction of those texts that may then match one cluster. More has the same risk.
    max_cleaned_cluster_share: float = 0.6
    # Fraction of all documents from which one cluster can be a collapse. Lower flags more real surges.
    min_collapsed_share: float = 0.6
    # Documents that the model needs for that test. Fewer flags chance majorities.
    min_collapsed_documents: int = 100


@dataclass(frozen=True, kw_only=True)
class CalibrationParameters:
    """The derivation of a generation's thresholds from its clusters."""

    # Linkage at which two groups are one cluster, absent other evidence. Lower gives broader clusters.
    default_linkage_threshold: float = 0.33
    # Mean cosine within a cluster, until it is measured. Higher makes a cold start spawn more clusters.
    initial_cohesion: float = 0.25
    # Score below which a document is a spawn candidate, until it is measured. Higher costs time.
    initial_spawn_candidate_threshold: float = 0.4
    # Bounds of the measured median cohesion, a cosine. Wider bounds follow degenerate corpora further.
    min_cohesion: float = 0.02
    max_cohesion: float = 0.9
    # Fraction of members that score as spawn candidates. More only costs time; much less lets existing
    # clusters take the documents of a new one.
    spawn_candidate_quantile: float = 0.1
    # Fraction of members that are atypical and not sampled. More resists noise, and follows drift less.
    outlier_quantile: float = 0.03
    # A document joins no cluster below factor * median * (low / median) ** exponent, where low and median are
    # the members' scores at the spawn candidate quantile and at 0.5. A higher factor keeps more unrelated
    # texts out, and leaves more members provisional. A higher exponent spares those of broad clusters.
    min_member_score_factor: float = 4.5
    min_member_score_exponent: float = 5.0
    # Limit of that score, as a fraction of the median. Higher rejects paraphrases from tight clusters.
    max_member_score_ratio: float = 0.35
    # Linkage that two bootstrap clusters must gain before maintenance may merge them. Less lets maintenance
    # undo the bootstrap's grouping sooner.
    merge_linkage_margin: float = 0.05
    # Quantile of the linkages between neighbouring clusters that the threshold should exceed. Higher gives
    # finer clusters.
    between_cluster_quantile: float = 0.75
    # Quantile of the linkages between a cluster's halves that it should stay below, with the same effect.
    within_cluster_quantile: float = 0.25
    # Samples that a cluster needs for its halves to be measured. Fewer gives less reliable linkages.
    min_bisection_samples: int = 6
    # Distinct documents that an active cluster needs. Fewer promotes sooner, and promotes more noise.
    min_cluster_size: int = 3
    # The same minimum as a fraction of the median cluster's samples. The larger of the two applies.
    min_cluster_size_ratio: float = 0.1
    # Minimum growth rate of a cluster near a larger one, as a fraction of a small bootstrap cluster's.
    # Higher absorbs more fragments, and more rare clusters.
    min_growth_ratio: float = 0.3
    # Quantile of the bootstrap's cluster sizes that counts as small. Higher has the same effect.
    small_cluster_quantile: float = 0.25


@dataclass(frozen=True, kw_only=True)
class NoiseParameters:
    """The detection of noise groups and noise bursts."""

    # Minimum term cohesion of an active cluster, as a multiple of the median one. Higher promotes less
    # noise, and fewer low-cohesion clusters.
    min_term_cohesion_ratio: float = 0.25
    # The same minimum during a noise burst.
    burst_min_term_cohesion_ratio: float = 2.0
    # Median term cohesion, a cosine, below which that test is skipped, as with word vectors alone.
    negligible_term_cohesion: float = 0.002
    # Inlier rate, normally 0.5, below which the stream is a noise burst. Higher raises more false alarms.
    burst_inlier_rate: float = 0.1
    # Documents over which the inlier rate is averaged. Fewer detects a burst sooner, with more false alarms.
    inlier_rate_window: int = 300


@dataclass(frozen=True, kw_only=True)
class AssignmentParameters:
    """The choice between assigning a document and spawning a cluster."""

    # Exponent of a cluster's size in its prior, which decides near ties. More starves small clusters.
    size_prior: float = 0.06
    # Prior of a provisional cluster. Less protects active clusters from noise, and slows a new one's growth.
    provisional_prior: float = 0.85
    # Score from which a document keeps its cluster, whatever else the batch holds. Higher only costs time.
    confident_score: float = 0.55
    # Multiple of its score for a provisional cluster that a document must reach in a new group to leave it.
    # Less spawns twins of a real provisional cluster; more leaves a new subject's documents in noise.
    new_group_margin: float = 1.2
    # Minimum score of a secondary match, as a fraction of the best score. Lower reports more of them.
    secondary_match_ratio: float = 0.8
    # Half-lives that one batch may span, since it is decided at one instant. Less makes smaller batches.
    max_batch_half_lives: float = 0.5


@dataclass(frozen=True, kw_only=True)
class BatchRefinementParameters:
    """The k-means step that rescores a batch for the clusters that it enlarges most."""

    # Documents that a cluster must receive to be rescored. Fewer slows a stable stream and gains nothing.
    min_arrival_count: int = 20
    # The same minimum as a fraction of the cluster's size. Both must hold.
    min_arrival_ratio: float = 0.5
    # Exponent of a cluster's size in its prior. Less lets a fragment take half of a large cluster.
    size_prior: float = 0.1


@dataclass(frozen=True, kw_only=True)
class SamplingParameters:
    """The selection of the samples that represent a cluster."""

    # Target ratio for the samples' mean; a low-cohesion cluster needs more samples to reach it. More costs
    # memory and time.
    signal_to_noise_ratio: float = 20.0
    # Bounds of the samples of one cluster. More makes the centroid more precise, and costs memory and time.
    min_samples: int = 5
    max_samples: int = 200
    # Samples of all clusters together, approximately. Less saves memory when there are many clusters.
    total_sample_budget: int = 100_000
    # Fraction of a full cluster's samples that is replaced each time it grows e-fold. More costs time.
    turnover: float = 0.25
    # Minimum fraction of arrivals that become samples. More makes a large cluster follow drift faster.
    min_admission_rate: float = 0.02
    # Characters stored of a sample's text, for labels, display and refits. More enlarges the model.
    max_text_characters: int = 4000
    # Cosine from which two documents count as one. Lower resists templates, and discards distinct texts.
    duplicate_cosine: float = 0.9


@dataclass(frozen=True, kw_only=True)
class ScheduleParameters:
    """When maintenance runs and reviews a cluster. Lower values react sooner and cost more time."""

    # Documents between two runs, for each provisional cluster and for each other one.
    interval_per_provisional_cluster: float = 0.5
    interval_per_cluster: float = 2.0
    # Bounds of that interval, in documents.
    min_interval: int = 20
    max_interval: int = 5000
    # A provisional cluster is reviewed when it has grown by this factor, or by this many documents.
    promotion_growth_factor: float = 1.25
    promotion_interval: int = 500
    # The same for any other cluster, which is reviewed for merges. The interval covers drift in large ones.
    merge_growth_factor: float = 1.6
    merge_interval: int = 500
    # A split is tested when the size passes a power of this factor, or a multiple of this many documents.
    split_growth_factor: float = 3.0
    split_interval: int = 1000
    # A label is renewed after growth by this factor, or by this many documents. Lower is less stable.
    label_growth_factor: float = 6.0
    label_interval: int = 5000


@dataclass(frozen=True, kw_only=True)
class MaintenanceParameters:
    """Merges, splits, absorption, archiving and the limits on the number of clusters."""

    # Clusters with the highest linkage that one run considers for merging. The cost is the square of this.
    max_merge_candidates: int = 1000
    # Linkage of two halves below which they split, as a fraction of the linkage threshold. The halves were
    # selected to differ, which understates their linkage. Higher splits more.
    split_threshold_ratio: float = 0.45
    # Minimum distance of that linkage below the threshold, which matters where the threshold is near zero
    # or negative. Lower splits a coarse model more.
    min_split_margin: float = 0.1
    # A provisional cluster is stalled when it grows this many times slower than the mean active one. Higher
    # lets rarer clusters form, and leaves more provisional ones.
    stall_factor: int = 5
    # It must also receive less than one in this many documents. Higher has the same effect.
    min_stall_interval: int = 100
    # Linkage at which an active cluster absorbs a stalled one, as a fraction of the linkage threshold.
    # Lower leaves fewer fragments, and less pure clusters.
    absorb_threshold_ratio: float = 0.25
    # Stall intervals without an arrival after which a stalled cluster with no neighbour is retired. More
    # lets rarer clusters form, and keeps noise longer.
    retirement_factor: int = 20
    # Documents without an arrival after which an active cluster is archived. Fewer archives rare ones.
    archive_idle_documents: int = 200_000
    # Time decay multiplier below which it is archived. Higher archives sooner.
    archive_score_multiplier: float = 1 / 16
    # Limits on the provisional clusters and on all clusters. More costs memory and time.
    max_provisional_clusters: int = 5_000
    max_clusters: int = 25_000


@dataclass(frozen=True, kw_only=True)
class LabellingParameters:
    """The selection of a label's phrases."""

    # Documents that must contain a phrase. Fewer labels smaller clusters, and can disclose one document.
    min_phrase_support: int = 3
    # Content words in one phrase. More finds longer names, and costs time.
    max_phrase_words: int = 3
    # Texts read per cluster, and characters of each. More finds rarer phrases, and slows maintenance.
    max_texts: int = 40
    max_text_characters: int = 800
    # Phrases examined for one cluster. More costs time, and most repeat the words of a better one.
    candidate_count: int = 30
    # Content words below which a label takes another phrase. More makes longer labels.
    target_word_count: int = 3
    # Minimum score of a further phrase, as a fraction of the first. Higher makes shorter, vaguer labels.
    min_phrase_score_ratio: float = 0.3
    # Fraction of the texts below which a phrase is penalised. Lower lets one thread name a broad cluster.
    full_score_coverage: float = 0.25
    # Exponent of a word vector's norm in the word's score. Higher penalises generic words more.
    word_norm_exponent: float = 0.5
    # Minimum log ratio, in nats, of a word's frequency in the cluster to that in the corpus. Higher admits
    # more words that are common everywhere.
    min_log_frequency_ratio: float = 0.1
    # Phrases that each cluster contributes to the label of a user's merge. More makes the label longer.
    merged_phrase_count: int = 2


@dataclass(frozen=True, kw_only=True)
class ModelParameters:
    """A model holds one instance. It is not stored, so all processes of a store must use equal values."""

    vectors: VectorParameters = VectorParameters()
    scoring: ScoringParameters = ScoringParameters()
    linkage: LinkageParameters = LinkageParameters()
    two_means: TwoMeansParameters = TwoMeansParameters()
    k_means: KMeansParameters = KMeansParameters()
    leaves: LeafParameters = LeafParameters()
    levels: LevelParameters = LevelParameters()
    information_loss: InformationLossParameters = InformationLossParameters()
    stories: StoryParameters = StoryParameters()
    revision: RevisionParameters = RevisionParameters()
    calibration: CalibrationParameters = CalibrationParameters()
    noise: NoiseParameters = NoiseParameters()
    assignment: AssignmentParameters = AssignmentParameters()
    refinement: BatchRefinementParameters = BatchRefinementParameters()
    sampling: SamplingParameters = SamplingParameters()
    schedule: ScheduleParameters = ScheduleParameters()
    maintenance: MaintenanceParameters = MaintenanceParameters()
    labelling: LabellingParameters = LabellingParameters()


DEFAULT_MODEL_PARAMETERS = ModelParameters()
