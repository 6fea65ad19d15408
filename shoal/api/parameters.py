"""The clusterer's parameters. They follow scikit-learn's estimator protocol without depending on it."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from numbers import Integral
from typing import Any, Literal, Self, get_args

from shoal.api.columns import BadInput
from shoal.bootstrap.configuration import GenerationConfig
from shoal.settings.clustering import ClusteringSettings, Granularity, StreamSettings
from shoal.settings.store import StoreSettings
from shoal.settings.text import TextSettings
from shoal.store.backends.sqlite import IN_MEMORY


@dataclass(eq=False, repr=False)
class Parameters:
    """The constructor parameters of `Clusterer`. They are stored unchanged, and validated on use.

    Args:
        n_clusters: The number of clusters that a bootstrap builds, or None to choose it automatically.
        granularity: The breadth of the clusters, if `n_clusters` is None.
        algorithm: The bootstrap algorithm.
        enrich: How the WordNet senses of words are chosen; "none" disables concepts.
        stop_words: Words to ignore, in addition to common English ones.
        encoder: The directory or Hugging Face id of an ONNX sentence encoder, or None for word vectors.
        spawn_threshold: The equivalent of `--spawn-threshold`, or None for the calibrated value.
        upkeep: Whether cluster maintenance runs.
        half_life: The idle time that halves a cluster's scores, or None for no time decay.
        random_state: The random seed.
        store: An SQLite path or a Redis URL, or None for an in-memory store.
        namespace: The namespace within the store.
    """

    n_clusters: int | None = None
    _: KW_ONLY
    granularity: Granularity = "auto"
    algorithm: Literal["bisecting", "cfowp"] = "bisecting"
    enrich: Literal["lesk", "first-sense", "none"] = "lesk"
    stop_words: Sequence[str] = ()
    encoder: str | None = None
    spawn_threshold: float | None = None
    upkeep: bool = True
    half_life: timedelta | None = None
    random_state: int = 0
    store: str | os.PathLike[str] | None = None
    namespace: str = "shoal"

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters by name. `deep` is ignored, because there are no nested estimators."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **values: Any) -> Self:
        """Set the parameters named in `values` and return self. Raises BadInput for an unknown name."""
        if unknown_names := values.keys() - self.get_params().keys():
            valid_names = ", ".join(self.get_params())
            raise BadInput(f"There is no parameter {min(unknown_names)!r}. Valid parameters: {valid_names}.")
        vars(self).update(values)
        return self

    def __repr__(self) -> str:
        defaults, values = Parameters().get_params(), self.get_params()
        if "://" in str(self.store):  # a URL may contain a password
            values["store"] = "..."
        arguments = (
            f"{name}={value!r}" for name, value in values.items() if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags  # only scikit-learn calls this

        input_tags = InputTags(one_d_array=True, two_d_array=False, string=True, allow_nan=True)
        return Tags("clusterer", TargetTags(required=False), input_tags=input_tags)

    def _build_generation_config(self) -> GenerationConfig:
        if self.algorithm not in ("bisecting", "cfowp"):
            raise BadInput(f"algorithm must be 'bisecting' or 'cfowp', not {self.algorithm!r}.")
        if self.granularity not in get_args(Granularity):
            raise BadInput(f"granularity must be one of {get_args(Granularity)}, not {self.granularity!r}.")
        if self.n_clusters is not None and self.granularity != "auto":
            raise BadInput("n_clusters and granularity both set the breadth of the clusters: give only one.")
        if isinstance(self.stop_words, str):
            raise BadInput("stop_words must be a list of words. Common English ones are always ignored.")
        cluster_count = (
            None if self.n_clusters is None else _validate_integer(self.n_clusters, "n_clusters", minimum=1)
        )
        seed = _validate_integer(self.random_state or 0, "random_state", minimum=0)
        text_settings = TextSettings(
            enrich=self.enrich, stop_word=tuple(self.stop_words), encoder=self.encoder
        )
        return GenerationConfig(
            ClusteringSettings(cluster_count, self.algorithm, seed, self.granularity), text_settings
        )

    def _build_stream_settings(self) -> StreamSettings:
        if self.upkeep not in (True, False):
            raise BadInput(f"upkeep must be True or False, not {self.upkeep!r}.")
        if self.half_life is not None and not (
            isinstance(self.half_life, timedelta) and self.half_life > timedelta(0)
        ):
            raise BadInput(f"half_life must be a positive timedelta, not {self.half_life!r}.")
        return StreamSettings(self.spawn_threshold, "on" if self.upkeep else "off", self.half_life)

    def _build_store_settings(self) -> StoreSettings:
        return StoreSettings(os.fspath(self.store or IN_MEMORY), self.namespace)


def _validate_integer(value: object, name: str, minimum: int) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise BadInput(f"{name} must be an integer of at least {minimum}, not {value!r}.")
    return int(value)
