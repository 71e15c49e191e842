"""The options that name a user's own system."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

from nlsql.console.command import options, repeatable_option

_F = TypeVar("_F", bound=Callable[..., Any])


def table_option(
    names: str, form: str, text: str, separator: str = "=", read: Callable[[str], object] = str
) -> Callable[[_F], _F]:
    def table(_: click.Context, __: click.Parameter, given: Sequence[str]) -> dict[str, object]:
        parts = [pair.partition(separator) for pair in given]
        if not all(key.strip() and found for key, found, _value in parts):
            raise click.BadParameter(f"write {form}.")
        return {key.strip(): read(value.strip()) for key, _found, value in parts}

    return repeatable_option(names, form, text, callback=table)


system_options = options(
    click.option(
        "--system-command",
        metavar="CMD",
        help="Your system, as a command that reads JSON and prints a reply.",
    ),
    click.option(
        "--system-python",
        metavar="MODULE:FUNCTION",
        help="Your system, as a function from a request to a reply.",
    ),
    click.option(
        "--system-url", metavar="URL", help="Your system, as a server that takes JSON by POST."
    ),
)

header_option = table_option(
    "--header headers",
    "'NAME: VALUE'",
    "A header for --system-url. ${VAR} is read from the environment.",
    ":",
)
