"""Errors that the user can correct."""


class ShoalError(Exception):
    """An error with a one-line message that states the cause, the location and the remedy."""


class MissingExtra(ShoalError):
    """The feature that `purpose` describes needs the optional dependencies of the package extra `extra`."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f"{purpose} needs an extra. In your clone of Shoal, run: pip install '.[{extra}]'")
