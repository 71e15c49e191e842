"""What a pipeline does, as data: the built-in configurations, a user's own, and their options."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from nlsql import _core
from nlsql.errors import InputError, warn_guessed_encoding
from nlsql.files.toml import parse_toml

_BUILT_IN = Path(__file__).with_name("configurations.toml")
_TABLE = "configurations"
# A configuration's name is also its snapshot's.
_NAME = re.compile(r"\w[\w.+-]{0,99}")

_Check = Callable[[Any], Any]
"""Returns the value as it is kept, or raises `ValueError` with what was expected."""


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("text")
    return value.strip()


def _whole(least: int, most: int) -> _Check:
    def check(value: object) -> int:
        if type(value) is not int or not least <= value <= most:
            raise ValueError(f"a whole number from {least} to {most:,}")
        return value

    return check


def _number(most: float) -> _Check:
    def check(value: Any) -> float:
        if type(value) not in (int, float) or not 0 <= value <= most:
            raise ValueError(f"a number from 0 to {most:g}")
        return float(value)

    return check


def _one_of(*choices: str) -> _Check:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return value

    return check


def _list_of(each: _Check) -> _Check:
    def check(value: object) -> tuple[Any, ...]:
        items = value if isinstance(value, list | tuple) else [value]
        try:
            return tuple(dict.fromkeys(each(item) for item in items if item != ""))
        except ValueError as error:
            raise ValueError(f"a list, each item {error}") from None

    return check


def _option(default: object, check: _Check) -> Any:
    return field(default=default, metadata={"check": check})


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """`docs/pipeline.md` describes each option."""

    name: str
    base: str | None = None
    """The configuration to which this one adds a step."""
    description: str = ""

    retrieval: str = _option("none", _one_of("none", "bm25", "dense", "hybrid"))
    tables: int = _option(5, _whole(1, 10_000))
    foreign_keys: bool = _option(False, _flag)
    schema_style: str = _option("ddl", _one_of("ddl", "m-schema"))
    hints: bool = _option(False, _flag)
    evidence: bool = _option(True, _flag)
    examples: int = _option(0, _whole(0, 100))
    divide_and_conquer: bool = _option(False, _flag)
    separate_columns: bool = _option(True, _flag)
    directives: tuple[str, ...] = _option((), _list_of(_text))
    stronger_model: str = _option("", _text)
    stronger_for: str = _option("challenging", _text)
    samples: int = _option(1, _whole(1, 100))
    sample_temperature: float = _option(0.7, _number(2))
    vote_models: tuple[str, ...] = _option((), _list_of(_text))
    min_agreement: float = _option(0.0, _number(1))
    retry_on: tuple[str, ...] = _option((), _list_of(_one_of("guard", "error", "empty")))
    critique: bool = _option(False, _flag)

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            cause = (
                f"the name {self.name!r} must be letters, digits and _ . + -, as it names a file"
            )
            raise InputError("invalid_option", cause, option="config")
        for name, check in OPTIONS.items():
            try:
                object.__setattr__(self, name, check(getattr(self, name)))
            except ValueError as error:
                raise InputError("invalid_option", f"{name} must be {error}", option=name) from None

    def with_options(self, options: Mapping[str, object]) -> Self:
        """A copy with these options changed. A misspelt one is refused."""
        changes: dict[str, Any] = {key.replace("-", "_"): value for key, value in options.items()}
        for key in changes:
            if key not in OPTIONS:
                cause = f"no option is named {key}; {_suggestion(key, OPTIONS)}"
                raise InputError("unknown_option", cause, option=key)
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}


OPTIONS: Mapping[str, _Check] = {
    entry.name: entry.metadata["check"] for entry in fields(Configuration) if entry.metadata
}


def read_configurations(path: Path | None = None) -> dict[str, Configuration]:
    """The built-in configurations, and then those of a user's file, by name."""
    built_in = _read(_BUILT_IN, {})
    return built_in if path is None else _read(path, built_in)


def choose(name: str, configurations: Mapping[str, Configuration]) -> Configuration:
    if name not in configurations:
        cause = f"no configuration is named {name}; {_suggestion(name, configurations)}"
        raise InputError("unknown_configuration", cause, option="config")
    return configurations[name]


def parse_options(settings: Iterable[str]) -> dict[str, object]:
    """Reads `option=value` texts. A value is TOML, but text needs no quotes.

    A list's items are separated by commas, or given one at a time. A directive may hold commas.
    """
    defaults = Configuration(name="defaults").to_dict()
    options: dict[str, Any] = {}
    for setting in settings:
        key, equals, text = map(str.strip, setting.partition("="))
        key = key.replace("-", "_")
        if not (key and equals):
            raise InputError("invalid_option", "write --set OPTION=VALUE", option="set")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        if isinstance(defaults.get(key), list):
            if not isinstance(value, list):
                value = [text] if key == "directives" else [t.strip() for t in text.split(",")]
            value = [*options.get(key, ()), *value]
        elif isinstance(defaults.get(key), str) and not isinstance(value, str):
            value = text
        options[key] = value
    return options


def _suggestion(name: str, known: Iterable[str]) -> str:
    names = {other.casefold(): other for other in known}
    close = get_close_matches(name.casefold(), names, 1)
    return f"did you mean {names[close[0]]}?" if close else f"there are {', '.join(names.values())}"


def _read(path: Path, known: Mapping[str, Configuration]) -> dict[str, Configuration]:
    text, guessed_encoding = _core.read_text(path)
    warn_guessed_encoding(path, guessed_encoding)
    tables = parse_toml(text, path).get(_TABLE)
    if not (isinstance(tables, dict) and tables) or not all(
        isinstance(table, dict) for table in tables.values()
    ):
        cause = f"expected one table for each configuration, as in [{_TABLE}.mine]"
        raise InputError("invalid_toml", cause, file=path)
    found = dict(known)
    for name, table in tables.items():
        try:
            found[name] = _defined(name, table, found)
        except InputError as error:
            line_number = _line_of(text, name, error.details["option"])
            cause = f"{name}: {error.cause}"
            raise InputError(
                error.reason, cause, file=path, line=line_number, **error.details
            ) from None
    return found


def _defined(
    name: str, table: Mapping[str, object], above: Mapping[str, Configuration]
) -> Configuration:
    if any(name.casefold() == other.casefold() for other in above):
        cause = "the name is taken; choose another, and give this one as its base"
        raise InputError("duplicate_name", cause, option="config")
    options = dict(table)
    base, description = options.pop("base", None), str(options.pop("description", ""))
    if base is not None and not (isinstance(base, str) and base in above):
        cause = f"base must be built in, or defined above; {_suggestion(str(base), above)}"
        raise InputError("unknown_configuration", cause, option="base")
    start = Configuration(name=name) if base is None else above[base]
    return replace(start, name=name, base=base, description=description).with_options(options)


def _line_of(text: str, name: str, option: str) -> int | None:
    """The line of a configuration's option, or else of its heading."""
    heading = re.search(rf"""{_TABLE}\.["']?{re.escape(name)}["']?\s*\]""", text)
    if heading is None:
        return None
    key = re.compile(rf"^[ \t]*{re.escape(option).replace('_', '[-_]')}[ \t]*=", re.MULTILINE)
    return text.count("\n", 0, (key.search(text, heading.end()) or heading).start()) + 1
