"""The result of one bounded step of maintenance."""

from enum import Enum, auto


class StepResult(Enum):
    """What a step did, and therefore whether the caller should run another."""

    IDLE = auto()  # nothing was due
    MORE_WORK = auto()  # the step made progress, and more work may remain
    CONFLICT = auto()  # a precondition of its write failed, so the work is still due
    DONE = auto()  # the step completed the work that was due

    @property
    def needs_another_step(self) -> bool:
        """Whether work may remain after this step."""
        return self in (StepResult.MORE_WORK, StepResult.CONFLICT)
