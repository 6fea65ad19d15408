"""Shoal clusters an unbounded stream of documents into named topics."""

import importlib
from typing import TYPE_CHECKING, Any

from shoal.errors import ShoalError

if TYPE_CHECKING:
    from shoal.api.clusterer import Clusterer, NotFitted
    from shoal.api.connection import Topic

__all__ = ["Clusterer", "NotFitted", "ShoalError", "Topic"]


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that commands do not import numpy at startup."""
    if name not in __all__:
        raise AttributeError(f"module 'shoal' has no attribute {name!r}")
    return getattr(importlib.import_module("shoal.api.clusterer"), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
