"""Generates command-line flags and environment variables from the settings classes."""

import dataclasses
import functools
import re
import types
import typing
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, override

import click

from shoal.settings import Settings, get_flag_name, get_variable_name

SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Duration(click.ParamType):
    """A positive number and a unit, such as `30s`, converted to a timedelta."""

    name = "duration"

    @override
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        if isinstance(value, timedelta):
            return value
        match = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(ms|[smhdw])", value.strip().lower())
        if not match or not float(match[1]):
            self.fail(f"{value!r} is not a duration such as 30s, 15m, 6h or 7d.", param, ctx)
        return timedelta(seconds=float(match[1]) * SECONDS_PER_UNIT[match[2]])


class LineSeparatedString(click.types.StringParamType):
    """A value of a repeatable option.

    The option's environment variable has one value per line, because values may contain spaces and commas.
    """

    envvar_list_splitter = "\n"


def format_duration(duration: timedelta) -> str:
    """Return `duration` in the syntax of `Duration`, in the largest unit up to days that divides it."""
    seconds = duration.total_seconds()
    unit = next((unit for unit in "dhms" if seconds % SECONDS_PER_UNIT[unit] == 0), "ms")
    return f"{seconds / SECONDS_PER_UNIT[unit]:g}{unit}"


def build_option(field: dataclasses.Field[Any], type_hint: Any) -> Callable[[Any], Any]:
    """Return a `click.option` decorator for the settings `field`, whose annotation is `type_hint`."""
    if typing.get_origin(type_hint) in (typing.Union, types.UnionType):
        type_hint = typing.get_args(type_hint)[0]  # X | None
    flag, default = get_flag_name(field.name), typing.cast(Any, field.default)
    type_options: dict[str, Any]
    if type_hint is bool:
        flag, type_options = f"{flag}/--no-{flag[2:]}" if default else flag, {"is_flag": True}
    elif typing.get_origin(type_hint) is Literal:
        type_options = {"type": click.Choice(typing.get_args(type_hint), case_sensitive=False)}
    elif typing.get_origin(type_hint) is tuple:
        type_options = {"type": LineSeparatedString(), "multiple": True}
    elif type_hint is timedelta:
        type_options, default = {"type": Duration()}, default and format_duration(default)
    elif type_hint is Path:
        type_options = {"type": click.Path(path_type=Path)}
    else:
        type_options = {"type": type_hint}
    return click.option(
        flag,
        field.name,
        default=default,
        envvar=get_variable_name(field.name),
        help=field.metadata["help"],
        show_default=bool(default),
        **type_options,
    )


def with_setting(group: type[Settings], name: str) -> Callable[[Any], Any]:
    """Return a decorator that adds the option of the single field `name` of the settings class `group`."""
    [field] = (field for field in dataclasses.fields(group) if field.name == name)
    return build_option(field, typing.get_type_hints(group)[name])


def with_settings(**groups: type[Settings]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that adds one option per settings field to a command.

    `groups` maps a parameter name of the command to a settings class. The command receives an instance of
    that class, built from the options.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run_command(**values: Any) -> Any:
            settings = {
                name: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
                for name, group in groups.items()
            }
            return command(**values, **settings)

        for group in reversed(groups.values()):
            type_hints = typing.get_type_hints(group)
            for field in reversed(dataclasses.fields(group)):
                build_option(field, type_hints[field.name])(run_command)
        return run_command

    return decorate
