"""Runs a command so that every way of ending has its exit code and its message."""

import copy
import functools
import gc
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from nlsql import _core
from nlsql.console import sharing
from nlsql.console.document import Block, render
from nlsql.console.escape import inert, one_printable_line
from nlsql.errors import InputError, InputWarning

REQUIREMENT_FAILED = 1
BAD_INPUT = 2
TOOL_FAILED = 3
INTERRUPTED = 130

# The library reports a missing file itself, in the same form as every other input error.
PATH = click.Path(path_type=Path, readable=False)
SETTINGS = {"help_option_names": ["-h", "--help"], "max_content_width": 100}

_F = TypeVar("_F", bound=Callable[..., Any])


def options(*decorators: Callable[[Any], Any]) -> Callable[[_F], _F]:
    """Several options as one decorator."""

    def decorate(command: _F) -> _F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def format_option(*others: str) -> Callable[[_F], _F]:
    choices = click.Choice(["text", "json", *others])
    return click.option(
        "--format", "output_format", type=choices, default="text", help="How to print the result."
    )


def rule_option(
    *,
    default: str | None = None,
    otherwise: str = "the one that the run was frozen with",
    multiple: bool = False,
) -> Callable[[_F], _F]:
    """`otherwise` tells the reader of the help what happens when there is no `default`."""
    fallback = default or otherwise
    text = "The match rule. Repeatable." if multiple else "The match rule."
    return click.option(
        "--rule",
        "rules" if multiple else "rule",
        multiple=multiple,
        type=click.Choice(_core.rule_names()),
        default=default,
        help=f"{text}  [default: {fallback}]",
    )


def count_option(
    flag: str, default: int, text: str, least: int = 0, most: int | None = None, metavar: str = "N"
) -> Callable[[_F], _F]:
    """A whole number, whose default and range the help shows."""
    kind = click.IntRange(least, most)
    return click.option(
        flag, type=kind, metavar=metavar, default=default, show_default=True, help=text
    )


def repeatable_option(
    names: str, metavar: str | None, text: str, default: str = "", **more: Any
) -> Callable[[_F], _F]:
    """`names` is the flag, and then the parameter's name if it differs: `--kind kinds`.

    `default` tells the reader of the help what happens without the flag.
    """
    text = f"{text} Repeatable.  [default: {default}]" if default else f"{text} Repeatable."
    return click.option(*names.split(), multiple=True, metavar=metavar, help=text, **more)


def out_option(metavar: str, text: str, *, required: bool = True) -> Callable[[_F], _F]:
    return click.option("--out", type=PATH, required=required, metavar=metavar, help=text)


def emit(text: str) -> None:
    """Prints a result. A reader that has gone away does not change the exit code."""
    stream = sharing.results()
    try:
        stream.write(text)
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError):
            raise InputError.unwritable("standard output", error) from error


def emit_json(value: object) -> None:
    emit(json.dumps(value, indent=2) + "\n")


def emit_jsonl(rows: Iterable[object]) -> None:
    emit("".join(json.dumps(row) + "\n" for row in rows))


def emit_report(output_format: str, data: Callable[[], object], blocks: Iterable[Block]) -> None:
    """Prints `data` as JSON, or else `blocks` as text or Markdown."""
    if output_format == "json":
        emit_json(data())
    else:
        emit(render(blocks, output_format))


def tell(message: str) -> None:
    """Prints one line that is not the result."""
    _print_aside(inert(one_printable_line(message)))


def _print_aside(text: str) -> None:
    try:
        print(text, file=sys.stderr, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def run(command: click.Command, name: str) -> NoReturn:
    """Runs `command` on the process's arguments, and exits with what it returns."""
    arguments = sys.argv[1:]
    # A command builds many small objects and few cycles, so collecting often only costs time.
    gc.set_threshold(200_000)
    for stream, mode in [("stdin", "r"), ("stdout", "w"), ("stderr", "w")]:
        if getattr(sys, stream) is None:  # The caller has closed it.
            setattr(sys, stream, Path(os.devnull).open(mode))  # noqa: SIM115
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        if sys.platform == "win32":
            # Or a redirected report would be in a code page, and a CSV's line ends doubled.
            reconfigure(encoding="utf-8", newline="")
        reconfigure(errors="backslashreplace")
    warnings.simplefilter("always", InputWarning)
    tell_once = functools.cache(tell)  # A command may read one file twice.
    warnings.showwarning = lambda message, *_: tell_once(f"warning: {message}")
    try:
        _refuse_repeated_options(click.Context(command, info_name=name), arguments)
        code = command.main(arguments, name, standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        _print_aside(error.format_message())
        code = BAD_INPUT
    except click.UsageError as error:
        called = error.ctx.command_path if error.ctx else name
        cause = f"{error.format_message()} See {called} --help."
        code = _refuse(InputError("usage", cause), arguments)
    except InputError as error:
        code = _refuse(error, arguments)
    except (click.Abort, KeyboardInterrupt):
        tell("interrupted")
        code = INTERRUPTED
    except SystemExit:
        raise
    except BaseException as error:  # A Rust panic is no `Exception`.
        if os.environ.get("NLSQL_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        if refusal := _as_bad_input(error):
            code = _refuse(refusal, arguments)
        else:
            message = f"{name} failed with {type(error).__name__}; NLSQL_DEBUG=1 shows where"
            _report("internal", "internal_error", message, {}, arguments)
            code = TOOL_FAILED
    gc.freeze()  # Spares the interpreter a last collection on its way out.
    sharing.bound_exit(code)
    sys.exit(code)


def _refuse_repeated_options(context: click.Context, arguments: Sequence[str]) -> None:
    """Of two values for an option that takes one, click would drop the first in silence."""
    command = copy.copy(context.command)
    command.params = list(map(copy.copy, command.params))
    single = [
        option
        for option in command.params
        if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
    ]
    for option in single:
        option.multiple = True
    context.resilient_parsing = True  # Any other fault is reported when the command parses.
    values, rest, _ = command.make_parser(context).parse_args(list(arguments))
    for option in single:
        if len(set(values.get(option.name or "", ()))) > 1:
            cause = f"{option.opts[0]} takes one value, but is given several; keep one"
            raise InputError("repeated_option", cause, option=option.opts[0].lstrip("-"))
    if (
        isinstance(command, click.Group)
        and rest
        and (inner := command.get_command(context, rest[0]))
    ):
        _refuse_repeated_options(click.Context(inner, context), rest[1:])


def _as_bad_input(error: BaseException) -> InputError | None:
    """Faults of the input that can surface wherever a path is looked at or a value is walked."""
    if isinstance(error, OSError) and isinstance(error.filename, str | Path):
        return InputError(
            "unreadable_file", f"cannot be used: {error.strerror}", file=error.filename
        )
    if isinstance(error, RecursionError):
        return InputError("too_large", "an input nests too deeply")
    return None


def _refuse(error: InputError, arguments: Sequence[str]) -> int:
    _report(error.code, error.reason, str(error), error.details, arguments)
    return BAD_INPUT


def _report(
    code: str, reason: str, message: str, details: object, arguments: Sequence[str]
) -> None:
    tell(f"error: {message}")
    # The arguments are searched, since the error may be that they could not be parsed.
    if "--format=json" in arguments or ("--format", "json") in pairwise(arguments):
        error = {"code": code, "reason": reason, "message": message, "details": details}
        with suppress(InputError):  # A full disk must not change the exit code.
            emit_json({"error": error})
