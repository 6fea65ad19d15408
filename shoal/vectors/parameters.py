"""The tuned values of the feature space."""

from dataclasses import dataclass

from shoal.lexicon.parameters import LeskParameters


@dataclass(frozen=True, kw_only=True)
class CorpusParameters:
    """The sample of the corpus that a space is fitted on."""

    # Texts in the sample. More improves the statistics little, and costs time and memory.
    max_texts: int = 50_000
    # Characters in the sample, with the same trade-off.
    max_characters: int = 6_000_000
    # Characters read of one text. More lets a few long texts fill the sample.
    max_text_characters: int = 50_000


@dataclass(frozen=True, kw_only=True)
class CleaningParameters:
    """The detection of boilerplate and of off-topic quotations."""

    # Mean cosine, after centring, below which texts are unrelated. Higher removes more sentences.
    unrelated_cosine: float = 0.08
    # Texts that must repeat a sentence before it is tested. Fewer finds rarer boilerplate, less reliably.
    min_repeat_count: int = 4
    # The same minimum as a fraction of all texts. The larger of the two applies.
    min_repeat_fraction: float = 0.001
    # Factor, above 1, by which that minimum rises in each round. Lower runs more rounds.
    repeat_growth_factor: int = 2
    # Texts that must contain a shingle before it is tested, and the same as a fraction of all texts. The
    # larger applies. Fewer finds rarer templates, and risks removing a subject's key phrase.
    min_shingle_count: int = 20
    min_shingle_fraction: float = 0.05
    # Content words that most of its texts must have besides boilerplate. Fewer risks removing messages.
    min_remaining_words: int = 3
    # Replies needed to decide that quotations are on topic. Fewer decides on weaker evidence.
    min_reply_count: int = 20


@dataclass(frozen=True, kw_only=True)
class TermParameters:
    """The selection and weighting of key terms."""

    # Key terms of one text. Each costs time in every later step, and further ones add little information.
    max_terms: int = 64
    # Constant of the augmented term frequency, 0 to 1. Higher ranks terms more by idf than by count.
    frequency_smoothing: float = 0.5
    # Texts that the general English prior counts as. More adapts the idf to a small corpus more slowly.
    prior_text_count: int = 20
    # Words in each text of that prior. More lowers the idf of common English words.
    prior_text_words: int = 20
    # Document frequency, in texts, of an unseen stem in a cold start. Lower weights unseen stems more.
    unseen_document_frequency: float = 0.05
    # The idf, in nats, that has weight 1. It scales all terms alike.
    reference_idf: float = 5.0
    # Exponent of the idf in English, where word vector norms already rank words. More favours rare words.
    english_idf_exponent: float = 0.1
    # Fraction of words missing from WordNet up to which that exponent applies. Lower raises it sooner.
    english_unknown_fraction: float = 0.4
    # Fraction of such words at which the exponent reaches 1. Lower relies on the idf alone sooner.
    foreign_unknown_fraction: float = 0.65
    # Exponent of a stem's topicality. Higher favours the subjects of the corpus over future ones.
    topicality_exponent: float = 0.4
    # Texts that the prior topicality of 1 counts as. Fewer trusts the estimate for a rare stem more.
    topicality_prior_count: int = 5
    # A stem's weight is multiplied by 1 - share ** this, where share is the fraction of the texts that
    # contain it. Lower also discounts the key words of a large cluster.
    shared_stem_exponent: float = 2.0
    # Minimum of that multiplier. It keeps a text usable if it has no other word.
    min_shared_stem_weight: float = 0.05
    # Multiplier of a stem that is usually in lower case, in a space that favours names. Lower separates
    # events with different participants better, and matches paraphrases worse.
    common_word_weight: float = 0.75


@dataclass(frozen=True, kw_only=True)
class ConceptParameters:
    """The channel of WordNet senses and hypernyms."""

    # Terms of one text that are disambiguated. More costs time for concepts that are mostly dropped.
    max_source_terms: int = 10
    # Minimum weight of such a term, as a fraction of the text's highest. Lower also costs time.
    min_source_weight_ratio: float = 0.5
    # Concepts of one text. Each costs scoring time.
    max_concepts: int = 8
    # Minimum weight of a concept, as a fraction of the text's highest. Lower keeps weaker concepts.
    min_concept_weight_ratio: float = 0.25
    # Weight multiplier of a term's own sense. Higher matches synonyms better, but duplicates the stem.
    own_sense_weight: float = 0.6
    # Hypernym levels above a sense. More matches less closely related words.
    hypernym_levels: int = 5
    # Weight multiplier for each level. Higher also matches less closely related words.
    hypernym_decay: float = 0.7
    # Information content, in nats, at which a concept has weight 0. Lower lets "object" relate any texts.
    min_information: float = 7.0
    # Information content, in nats, from which it has full weight. Lower weights general concepts more.
    full_weight_information: float = 11.0


@dataclass(frozen=True, kw_only=True)
class EmbeddingParameters:
    """The dense channel. The setting `embedding_weight` overrides both weights."""

    # Squared norm of the channel relative to the stems. Higher favours related meaning over shared words.
    word_vector_weight: float = 0.35
    # The same weight when a sentence encoder is used.
    encoder_weight: float = 1.0
    # Pieces of an unknown word, at least 2. More covers more words, with less reliable vectors.
    max_word_pieces: int = 5
    # Tokens of one text that an encoder reads. Attention costs the square of this.
    max_encoder_tokens: int = 256
    # Fraction of the corpus's mean direction that is subtracted. At 1 a dominant cluster is fragmented.
    centring_fraction: float = 0.5
    # Texts from which that mean is estimated. More is more precise and slower.
    centring_text_count: int = 2000
    # Texts that the prior mean of zero counts as. More centres a small corpus less.
    centring_prior_count: int = 20


@dataclass(frozen=True, kw_only=True)
class WhiteningParameters:
    """Within-class covariance normalisation of the dense channel."""

    # Added to each direction's variance, whose mean is 1. Less whitens more, and fragments broad clusters.
    ridge: float = 0.75
    # Further ridge for each dimension per degree of freedom. Less overfits a small corpus.
    small_sample_ridge: float = 1.0
    # Documents from which the covariance is estimated. More is more precise and slower.
    max_documents: int = 5000


@dataclass(frozen=True, kw_only=True)
class NgramParameters:
    """The channel of words and word pairs, which is used for grouping only."""

    # Its squared norm relative to the stems and concepts. Higher groups more by phrasing than by subject.
    weight: float = 1.5
    # Multiplier of the dense channel's squared norm, which keeps that channel's share of the longer vector.
    dense_gain: float = 2.5
    # Leading tokens of a text that are read. More costs time, and adds little for a long text.
    max_tokens: int = 300
    # Fraction of the texts above which an n-gram is ignored. Higher costs time, and admits templates.
    max_text_fraction: float = 0.5


@dataclass(frozen=True, kw_only=True)
class VectorParameters:
    """All groups. The defaults define stored vectors, so they change only with the feature space's format."""

    corpus: CorpusParameters = CorpusParameters()
    cleaning: CleaningParameters = CleaningParameters()
    terms: TermParameters = TermParameters()
    lesk: LeskParameters = LeskParameters()
    concepts: ConceptParameters = ConceptParameters()
    embedding: EmbeddingParameters = EmbeddingParameters()
    whitening: WhiteningParameters = WhiteningParameters()
    ngrams: NgramParameters = NgramParameters()


DEFAULT_VECTOR_PARAMETERS = VectorParameters()
