"""The interface through which long-running operations report progress."""


class Progress:
    """A progress reporter that does nothing. `shoal.cli.progress` has subclasses that display progress."""

    def start_stage(self, stage: str, total: int | None = None) -> None:
        """Start `stage` and end the previous one. `total` is its document count, or None if unknown."""

    def advance(self, count: int) -> None:
        """Record that `count` more documents have completed the current stage."""


NULL_PROGRESS = Progress()
