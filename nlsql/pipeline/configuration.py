"""What a pipeline does, as data: the built-in configurations, a user's own, and their options."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self

from nlsql.errors import InputError, StrPath, warn_guessed_encoding
from nlsql.files.toml import TomlFile
from nlsql.settings import Flag, as_list, between, check_fields, must_be, nearest, one_of

_BUILT_IN = Path(__file__).with_name("configurations.toml")
_TABLE = "configurations"
# A configuration's name is also its snapshot's.
_NAME = re.compile(r"\w[\w.+-]{0,99}")

_FAILURES = ("guard", "error", "empty")


def _texts(value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str.strip(item) for item in as_list(value) if item != ""))


def _failures(value: object) -> tuple[str, ...]:
    if not set(failures := _texts(value)) <= set(_FAILURES):
        raise ValueError
    return failures


_Text = Annotated[str, must_be("text", str.strip)]
_Texts = Annotated[tuple[str, ...], must_be("a list, each item text", _texts)]
_Failures = Annotated[
    tuple[str, ...], must_be(f"a list, each item one of {', '.join(_FAILURES)}", _failures)
]


@dataclass(frozen=True, kw_only=True)
class Configuration:
    """`docs/reference/pipeline.md` describes each option."""

    name: str
    base: str | None = None
    """The configuration to which this one adds a step."""
    description: str = ""

    retrieval: Annotated[str, one_of("none", "bm25", "dense", "hybrid")] = "none"
    tables: Annotated[int, between(1, 10_000)] = 5
    foreign_keys: Flag = False
    schema_style: Annotated[str, one_of("ddl", "m-schema")] = "ddl"
    hints: Flag = False
    evidence: Flag = True
    examples: Annotated[int, between(0, 100)] = 0
    divide_and_conquer: Flag = False
    separate_columns: Flag = True
    directives: _Texts = ()
    stronger_model: _Text = ""
    stronger_for: _Text = "challenging"
    samples: Annotated[int, between(1, 100)] = 1
    sample_temperature: Annotated[float, between(0, 2, "a number")] = 0.7
    vote_models: _Texts = ()
    min_agreement: Annotated[float, between(0, 1, "a number")] = 0.0
    retry_on: _Failures = ()
    critique: Flag = False

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            cause = (
                f"the name {self.name!r} must be letters, digits and _ . + -, as it names a file"
            )
            raise InputError("invalid_option", cause, option="config")
        check_fields(self)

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


OPTIONS: Mapping[str, object] = {
    field.name: field.default
    for field in fields(Configuration)
    if field.name not in ("name", "base", "description")
}
"""Each option's default."""


def read_configurations(path: StrPath | None = None) -> dict[str, Configuration]:
    """The built-in configurations, and then those of a user's file, by name."""
    built_in = _read(_BUILT_IN, {})
    return built_in if path is None else _read(Path(path), built_in)


def choose(name: str, configurations: Mapping[str, Configuration]) -> Configuration:
    if name not in configurations:
        cause = f"no configuration is named {name}; {_suggestion(name, configurations)}"
        raise InputError("unknown_configuration", cause, option="config")
    return configurations[name]


def configuration_of(
    config: str | Configuration, configs: StrPath | None, options: Mapping[str, object] | None
) -> Configuration:
    if isinstance(config, str):
        config = choose(config, read_configurations(configs))
    return config.with_options(options or {})


def parse_options(settings: Iterable[str]) -> dict[str, object]:
    """Reads `option=value` texts. A value is TOML, but text needs no quotes.

    A list's items are separated by commas, or given one at a time. A directive may hold commas.
    """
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
        if isinstance(OPTIONS.get(key), tuple):
            if not isinstance(value, list):
                value = [text] if key == "directives" else [t.strip() for t in text.split(",")]
            value = [*options.get(key, ()), *value]
        elif isinstance(OPTIONS.get(key), str) and not isinstance(value, str):
            value = text
        options[key] = value
    return options


def _suggestion(name: str, known: Iterable[str]) -> str:
    close = nearest(name, known)
    return f"did you mean {close}?" if close else f"there are {', '.join(known)}"


def _read(path: Path, known: Mapping[str, Configuration]) -> dict[str, Configuration]:
    file = TomlFile(path)
    warn_guessed_encoding(path, file.guessed_encoding)
    tables = file.parse().get(_TABLE)
    if not (isinstance(tables, dict) and tables) or not all(
        isinstance(table, dict) for table in tables.values()
    ):
        cause = f"expected one table for each configuration, as in [{_TABLE}.mine]"
        raise InputError("invalid_toml", cause, file=path)
    found = dict(known)
    for name, table in tables.items():
        with file.locating_errors(name, prefix=f"{name}: "):
            found[name] = _defined(name, table, found)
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
