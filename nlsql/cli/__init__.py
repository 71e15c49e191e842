"""The `nlsql` command. Each subcommand is the `command` of the module that has its name."""

from importlib import import_module
from typing import NoReturn

import click

from nlsql import _core
from nlsql.console.command import SETTINGS
from nlsql.console.command import run as run_command  # The subcommand's module takes `run`.

_COMMANDS = (
    *("ablate", "ask", "audit", "ceiling", "check-gold", "compare", "data", "demo", "diagnose"),
    *("freeze", "generate", "init", "judge", "label", "merge", "probe", "report", "run", "score"),
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command


@click.group(cls=_LazyGroup, context_settings=SETTINGS)
@click.version_option(_core.VERSION, prog_name="nlsql-gate")
def nlsql() -> None:
    """Freeze text-to-SQL runs, then score and explain them offline.

    To decide on a release, use nlsql-gate.
    """


def main() -> NoReturn:
    run_command(nlsql, "nlsql")
