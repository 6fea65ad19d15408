"""Introspection of the `shoal` command's subcommands and options."""

import click

from shoal.cli import main


def get_all_commands(group: click.Group = main) -> dict[str, click.Command]:
    """Return every command under `group` by its full name, such as "correct merge".

    A group precedes its subcommands.
    """
    context = click.Context(group)
    commands: dict[str, click.Command] = {}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        assert command is not None
        commands[name] = command
        if isinstance(command, click.Group):
            commands |= {
                f"{name} {subcommand_name}": subcommand
                for subcommand_name, subcommand in get_all_commands(command).items()
            }
    return commands


def get_visible_options(command: click.Command) -> list[click.Option]:
    """Return the options of `command` that are not hidden."""
    return [param for param in command.params if isinstance(param, click.Option) and not param.hidden]


def get_all_options() -> list[click.Option]:
    """Return the visible options of every command. An option repeats for every command that has it."""
    return [option for command in get_all_commands().values() for option in get_visible_options(command)]
