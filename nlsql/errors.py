"""The one error and the one warning that bad input causes."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

StrPath = str | os.PathLike[str]


class InputError(Exception):
    """The input or the call is wrong.

    `reason` tells such errors apart. `details` holds places and names, never a cell's content
    or a credential, so that it is safe in a public log.
    """

    code = "validation.unclassified"

    def __init__(self, reason: str, cause: str, **details: object) -> None:
        super().__init__(reason, cause)
        self.reason = reason
        self.cause = cause
        self.details: dict[str, Any] = {
            key: os.fspath(value) if isinstance(value, os.PathLike) else value
            for key, value in details.items()
            if value is not None
        }

    @classmethod
    def from_json(cls, text: str) -> Self:
        """The error that the Rust core describes."""
        fault = json.loads(text)
        return cls(fault["reason"], fault["cause"], **fault["details"])

    @classmethod
    def unreadable(cls, path: StrPath, error: OSError) -> Self:
        if isinstance(error, FileNotFoundError):
            return cls("missing_file", "no such file", file=path)
        return cls("unreadable_file", f"cannot be read: {error.strerror}", file=path)

    @classmethod
    def unwritable(cls, path: StrPath, error: OSError) -> Self:
        return cls("unwritable_file", f"cannot be written: {error.strerror}", file=path)

    def __str__(self) -> str:
        file, line = self.details.get("file"), self.details.get("line")
        place = ", ".join(filter(None, [file, line and f"line {line}"]))
        return f"{place}: {self.cause}" if place else self.cause


class InputWarning(UserWarning):
    """The input is usable, but may not be what was meant."""


def warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=2)


def warn_guessed_encoding(path: StrPath, encoding: str | None) -> None:
    if encoding:
        warn(f"{path} is not Unicode, so it was read as {encoding}; save it as UTF-8 to be sure")


@contextmanager
def needing_extra(extra: str, user: str) -> Iterator[None]:
    """Turns a failed import into advice. `user` is what needs the extra."""
    try:
        yield
    except ImportError as error:
        advice = f"in the project's folder, run: pip install '.[{extra}]'"
        cause = f"{user} needs the {extra} extra; {advice}"
        raise InputError("missing_extra", cause, extra=extra) from error
