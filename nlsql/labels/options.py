"""Dataclass fields that check their values, whether from flags, a file or a program."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, fields
from itertools import product
from typing import Any, TypeVar

from nlsql.errors import InputError

Check = Callable[[Any], Any]
"""Returns the value in its usual form, or raises `ValueError` with what was expected."""

_T = TypeVar("_T")


def option(default: _T, check: Check) -> _T:
    return field(default_factory=lambda: default, metadata={"check": check, "default": default})


def check_options(options: Any) -> None:
    for entry in fields(options):
        value = getattr(options, entry.name)
        if value is None and entry.metadata["default"] is None:
            continue
        try:
            object.__setattr__(options, entry.name, entry.metadata["check"](value))
        except ValueError as error:
            name = entry.name.replace("_", "-")
            raise InputError("invalid_option", f"{name} must be {error}", option=name) from None


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("a string")
    return value


def texts(value: object) -> tuple[str, ...]:
    """One string or a list of them. A whole number stands for its digits."""
    items = value if isinstance(value, list | tuple) else [value]
    if not all(type(item) in (str, int) and str(item).strip() for item in items):
        raise ValueError("a string or a list of strings, none of them empty")
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def whole(least: int) -> Check:
    def check(value: object) -> int:
        if type(value) is not int or not least <= value < 2**63:
            raise ValueError(f"a whole number of at least {least}")
        return value

    return check


def number(most: float, expected: str) -> Check:
    def check(value: object) -> float:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and math.isfinite(result := float(str(value))) and 0 <= result <= most):
            raise ValueError(expected)
        return result

    return check


def choice(*choices: str) -> Check:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return check


def mapping(keys: Collection[str]) -> Check:
    """From our names to one or more of a team's. No name of theirs may mean two things."""

    def check(value: object) -> dict[str, tuple[str, ...]]:
        if not isinstance(value, Mapping) or not set(value) <= set(keys):
            raise ValueError(f"a table whose keys are among {', '.join(keys)}")
        result = {ours: texts(theirs) for ours, theirs in value.items()}
        names = [name.casefold() for theirs in result.values() for name in theirs]
        if len(set(names)) < len(names):
            raise ValueError("a table in which no name stands twice")
        return result

    return check


def words(*ours: str) -> Check:
    """As `mapping`. Labels are saved in our words, so none of those may come to mean another."""

    def letters(word: str) -> str:
        return re.sub(r"(?!^)[\s_-]", "", word.lower())

    def check(value: object) -> object:
        result = mapping(ours)(value)
        for meaning, word in product(result, ours):
            if word != meaning and letters(word) in map(letters, result[meaning]):
                raise ValueError(f"a table in which {word} keeps its own meaning")
        return result

    return check
