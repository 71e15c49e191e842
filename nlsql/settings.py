"""Checks settings, whether they come from flags, a file or a program.

A setting is a dataclass field whose type says what is allowed, and in which words to say so:

    top_k: Annotated[int, must_be("a whole number above 0", gt=0)] | None = None
"""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Annotated, Any, get_args

import msgspec

from nlsql import _core
from nlsql.errors import InputError

_LARGEST_INT = 2**63 - 1
_LARGEST_FLOAT = sys.float_info.max
_SIZE = re.compile(r"(?ai)(\d+(?:\.\d+)?) ?(?:(?:([KMGTP])(i)?)?B)?")


def must_be(words: str, tidy: Callable[[Any], Any] | None = None, **limits: Any) -> msgspec.Meta:
    """`limits` are msgspec's. What those cannot express needs `tidy`, a function that returns
    the value in its usual form, or raises `ValueError` or `TypeError`."""
    return msgspec.Meta(description=words, extra={"tidy": tidy}, **limits)


def matching(pattern: str, words: str) -> msgspec.Meta:
    return must_be(words, pattern=rf"\A(?:{pattern})\Z")


def one_of(*choices: str) -> msgspec.Meta:
    return matching("|".join(map(re.escape, choices)), f"one of {', '.join(choices)}")


def between(least: int, most: int, noun: str = "a whole number") -> msgspec.Meta:
    return must_be(f"{noun} from {least} to {most:,}", ge=least, le=most)


def as_list(value: Any) -> list[Any]:
    """Where a list is expected, one item may stand alone."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _bytes(value: object) -> int:
    if not isinstance(value, int | str) or not (match := _SIZE.fullmatch(str(value).strip())):
        raise ValueError
    number, prefix, is_binary = match.groups("")
    unit = (1024 if is_binary else 1000) ** " KMGTP".index(prefix.upper() or " ")
    whole, _, fraction = number.partition(".")
    found: int = int(whole + fraction) * unit // 10 ** len(fraction)
    if not 0 < found <= _LARGEST_INT:
        raise ValueError
    return found


def _accept_words(value: Any) -> tuple[str, ...]:
    try:
        return tuple(_core.accept_words(as_list(value)))
    except InputError as error:
        raise InputError("invalid_option", error.cause, option="accept") from None


Size = Annotated[int, must_be("a number of bytes above 0, such as 500MB or 2TiB", _bytes)]
AcceptWords = Annotated[Sequence[str], must_be("a list of words", _accept_words)]
Text = Annotated[str, must_be("a string", pattern=r"\S")]
Flag = Annotated[bool, must_be("true or false")]
Count = Annotated[int, must_be("a whole number, 0 or more", ge=0, le=_LARGEST_INT)]
PositiveCount = Annotated[int, must_be("a whole number above 0", gt=0, le=_LARGEST_INT)]
Amount = Annotated[float, must_be("a number, 0 or more", ge=0, le=_LARGEST_FLOAT)]
PositiveAmount = Annotated[float, must_be("a number above 0", gt=0, le=_LARGEST_FLOAT)]


def checked(name: str, value: object, kind: Any) -> Any:
    """`value` in its usual form, if the annotated type `kind` allows it.

    The error never quotes the value, which may be a key that was put in the wrong place.
    """
    if (rule := _rule(kind)) is None:
        return value
    if isinstance(value, float):
        value = float(value)  # msgspec refuses a subclass, such as NumPy's.
    try:
        tidy = rule.extra and rule.extra["tidy"]
        return tidy(value) if tidy else msgspec.convert(value, kind)
    except (TypeError, ValueError, msgspec.ValidationError):
        cause = f"{name} must be {rule.description}"
        raise InputError("invalid_option", cause, option=name) from None


def check_fields(settings: Any, *, separator: str = "_") -> None:
    """For a dataclass's `__post_init__`. Errors join the words of a name with `separator`."""
    for field in fields(settings):
        if (value := getattr(settings, field.name)) is not field.default:
            usual = checked(field.name.replace("_", separator), value, field.type)
            object.__setattr__(settings, field.name, usual)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name of which `name` may be a misspelling."""
    from difflib import get_close_matches  # The gate must start quickly.

    names = {other.casefold(): other for other in known}
    return next((names[close] for close in get_close_matches(name.casefold(), names, 1)), None)


def _rule(kind: Any) -> msgspec.Meta | None:
    """The `must_be` of a type, which may be inside `... | None`."""
    parts = get_args(kind)
    own = (part for part in parts if isinstance(part, msgspec.Meta))
    return next(own, None) or next(filter(None, map(_rule, parts)), None)
