"""Generates docs/settings.md from the commands and the settings groups. `make docs` runs it."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

import shoal.settings
from tools.command_tree import get_all_commands, get_visible_options

PAGE_PATH = Path(__file__).parents[1] / "docs" / "settings.md"

type SettingsGroup = type[shoal.settings.Settings]

PAGE_HEADER = """\
# Commands and settings

<!-- Written by `make docs` from the commands' and the settings' own help. Edit those. -->

Every setting is a flag and an environment variable, and the flag wins. A duration is a number and a unit:
`500ms`, `30s`, `15m`, `6h`, `7d`, `2w`. A flag marked `...` may be repeated; its variable holds one value a
line. Data goes to standard output, and progress and logs go to standard error."""


def find_settings_groups() -> list[SettingsGroup]:
    """Return every settings class of the `shoal` package, sorted by title."""
    for module in pkgutil.iter_modules(shoal.settings.__path__):
        importlib.import_module(f"shoal.settings.{module.name}")
    groups = shoal.settings.Settings.__subclasses__()
    return sorted((group for group in groups if group.__module__.startswith("shoal.")), key=_format_title)


def _format_title(group: SettingsGroup) -> str:
    return group.__name__.removesuffix("Settings") + " settings"


def _format_link(group: SettingsGroup) -> str:
    title = _format_title(group)
    return f"[{title.removesuffix(' settings')}](#{title.lower().replace(' ', '-')})"


def get_fields(group: SettingsGroup) -> dict[str, dataclasses.Field[Any]]:
    """Return the dataclass fields of `group` by name."""
    return {field.name: field for field in dataclasses.fields(group)}


def _accepts_group(command: click.Command, group: SettingsGroup) -> bool:
    """Return whether `command` has an option with an environment variable for every field of `group`."""
    return get_fields(group).keys() <= {
        option.name for option in get_visible_options(command) if option.envvar
    }


def _format_help(text: str) -> str:
    """Convert the help `text` to Markdown: format flags as code, and escape other markup."""
    parts = text.replace("\b\n", "").split("`")
    for index in range(0, len(parts), 2):
        escaped = re.sub(r"([<*])", r"\\\1", parts[index])
        parts[index] = re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"`\g<0>`", escaped)
    return "`".join(parts)


def _format_option_row(option: click.Option, field: dataclasses.Field[Any] | None = None) -> str:
    flag = " / ".join(option.opts + option.secondary_opts)
    if not option.is_flag:
        choices = getattr(option.type, "choices", None)
        flag += " " + (
            "|".join(choices) if choices else option.metavar or option.type.name.split()[0].upper()
        )
    flag += " ..." * option.multiple
    default = option.to_info_dict()["default"]
    if option.is_flag:
        default = "on" if default else "off"
    elif isinstance(default, tuple | list):
        default = " ".join(default)
    cells = [
        f"`{flag}`",
        f"`{option.envvar}`" if option.envvar else "",
        "" if default in (None, "") else f"`{default}`",
        _format_help(option.help or "") + (_format_limits(field) if field else ""),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _format_limits(field: dataclasses.Field[Any]) -> str:
    minimum, maximum = field.metadata["minimum"], field.metadata["maximum"]
    if maximum is None:
        return "" if minimum is None else f" At least {minimum:,}."
    return f" At most {maximum:,}." if minimum is None else f" From {minimum:,} to {maximum:,}."


def _format_table(rows: Iterable[str]) -> str:
    return "\n".join(["| Flag | Variable | Default | Meaning |", "|---|---|---|---|", *rows])


def _render_command(name: str, command: click.Command, groups: list[SettingsGroup]) -> Iterator[str]:
    """Yield the Markdown blocks of the section on `command`."""
    usage = [piece for piece in command.collect_usage_pieces(click.Context(command)) if piece != "[OPTIONS]"]
    accepted_groups = [group for group in groups if _accepts_group(command, group)]
    setting_names = {name for group in accepted_groups for name in get_fields(group)}
    yield f"### `{' '.join(['shoal', name, *usage])}`"
    yield _format_help(inspect.cleandoc(command.help or ""))
    if option_rows := [
        _format_option_row(option)
        for option in get_visible_options(command)
        if option.name not in setting_names
    ]:
        yield _format_table(option_rows)
    if accepted_groups:
        yield f"Settings: {', '.join(map(_format_link, accepted_groups))}."


def _render_group(group: SettingsGroup, commands: dict[str, click.Command]) -> Iterator[str]:
    """Yield the Markdown blocks of the section on `group`."""
    accepting_commands = {
        name: command for name, command in commands.items() if _accepts_group(command, group)
    }
    assert accepting_commands, f"No command accepts the settings of {group.__name__}."
    options = {option.name: option for option in get_visible_options(next(iter(accepting_commands.values())))}
    yield f"### {_format_title(group)}"
    command_names = ", ".join(f"`{name}`" for name in accepting_commands)
    yield f"{_format_help(inspect.getdoc(group) or '')} For {command_names}."
    yield _format_table(_format_option_row(options[name], field) for name, field in get_fields(group).items())


def render_page() -> str:
    """Return the Markdown text of the settings page."""
    commands, groups = get_all_commands(), find_settings_groups()
    blocks = [PAGE_HEADER, "## Commands"]
    blocks += [
        block for name, command in commands.items() for block in _render_command(name, command, groups)
    ]
    blocks += ["## Settings"]
    blocks += [block for group in groups for block in _render_group(group, commands)]
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page())
