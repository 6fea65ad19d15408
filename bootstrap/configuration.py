"""The settings that define a generation, and how the next generation inherits them."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from shoal.settings import Settings
from shoal.settings.cfowp import CfowpSettings
from shoal.settings.clustering import ClusteringSettings
from shoal.settings.text import TextSettings


@dataclass(frozen=True)
class GenerationConfig:
    """A setting overrides the inherited value if it differs from its default or is named in `chosen`.

    The field names are stored.
    """

    clustering: ClusteringSettings = ClusteringSettings()
    text: TextSettings = TextSettings()
    cfowp: CfowpSettings = CfowpSettings()
    chosen: frozenset[str] = frozenset()

    @property
    def requests_regrouping(self) -> bool:
        """Whether an override requires clustering from scratch instead of refining the live clusters."""
        return bool(
            {*self._list_overridden_names(self.clustering), *self._list_overridden_names(self.cfowp)}
            - {"seed"}
        )

    @property
    def requests_granularity(self) -> bool:
        """Whether an override sets the granularity, so that the live number of clusters is not kept."""
        return "granularity" in self._list_overridden_names(self.clustering)

    def merge_into(self, previous: GenerationConfig) -> GenerationConfig:
        """Return `previous` with this config's overrides applied.

        The cluster count is not inherited, and it replaces an inherited granularity.
        """
        granularity = "auto" if self.clustering.clusters else previous.clustering.granularity
        clustering = dataclasses.replace(previous.clustering, clusters=None, granularity=granularity)
        return GenerationConfig(
            self._apply_overrides(self.clustering, clustering),
            self._apply_overrides(self.text, previous.text),
            self._apply_overrides(self.cfowp, previous.cfowp),
        )

    def to_dict(self) -> dict[str, object]:
        """Return the settings of all three groups, by field name."""
        return vars(self.clustering) | vars(self.text) | vars(self.cfowp)

    def _apply_overrides[Group: Settings](self, group: Group, previous: Group) -> Group:
        return dataclasses.replace(
            previous, **{name: getattr(group, name) for name in self._list_overridden_names(group)}
        )

    def _list_overridden_names(self, group: Settings) -> Collection[str]:
        return [
            field.name
            for field in dataclasses.fields(group)
            if field.name in self.chosen or getattr(group, field.name) != field.default
        ]
