"""Every setting, declared once as a field of a frozen dataclass.

The command line turns the field `spawn_threshold` into `--spawn-threshold` and `SHOAL_SPAWN_THRESHOLD`.
These modules import no large libraries, so that `--help` starts quickly.
"""

import dataclasses
from typing import Any

from shoal.errors import ShoalError


def setting(
    default: Any,
    help: str,
    *,
    minimum: float | None = None,
    maximum: float | None = None,
    secret: bool = False,
) -> Any:
    """Return a dataclass field that declares one setting.

    Args:
        default: The value if the setting is not given.
        help: The text for `--help` and docs/settings.md.
        minimum: The lowest valid value, if any.
        maximum: The highest valid value, if any.
        secret: Whether to omit the value from `repr`, and so from logs.
    """
    metadata = {"help": help, "minimum": minimum, "maximum": maximum, "secret": secret}
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


def get_flag_name(name: str) -> str:
    """Return the command-line flag of the settings field `name`."""
    return "--" + name.replace("_", "-")


def get_variable_name(name: str) -> str:
    """Return the environment variable of the settings field `name`."""
    return "SHOAL_" + name.upper()


@dataclasses.dataclass(frozen=True)
class Settings:
    """A group of settings. Ranges are validated here, so that the Python API validates them too."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            minimum, maximum = field.metadata["minimum"], field.metadata["maximum"]
            if value is None:
                continue
            # Written as negations so that NaN is rejected.
            if minimum is not None and not value >= minimum:
                raise ShoalError(f"{get_flag_name(field.name)} must be at least {minimum}, not {value}.")
            if maximum is not None and not value <= maximum:
                raise ShoalError(f"{get_flag_name(field.name)} must be at most {maximum}, not {value}.")
