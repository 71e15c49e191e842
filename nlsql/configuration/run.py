"""The settings of `nlsql run`. A flag, a key of the configuration and a keyword share a name."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from datetime import date
from pathlib import Path
from typing import Annotated, Any

from nlsql import _core
from nlsql.configuration.tables import RUN, Table, find_tables
from nlsql.errors import InputError
from nlsql.settings import (
    AcceptWords,
    Count,
    Flag,
    PositiveAmount,
    PositiveCount,
    Size,
    Text,
    as_list,
    between,
    check_fields,
    matching,
    must_be,
    nearest,
    one_of,
)

SYSTEMS = ("system_command", "system_python", "system_url")


def _path(value: Any) -> str:
    if not isinstance(text := os.fspath(value), str) or not text.strip() or "\0" in text:
        raise ValueError
    return text


def _places(value: Any) -> str | tuple[str, ...]:
    first, *others = map(_path, as_list(value))
    return (first, *others) if others else first


def _time(value: object) -> str:
    """TOML reads a time with no quotes as a time."""
    if not isinstance(value, str | date):
        raise TypeError
    return value if isinstance(value, str) else value.isoformat()


def _function(value: object) -> object:
    if not (callable(value) or (isinstance(value, str) and all(value.rpartition(":")))):
        raise ValueError
    return value


_Path = Annotated[str, must_be("a path", _path)]
_Places = Annotated[str | tuple[str, ...], must_be("a path or a URL, or a list of them", _places)]
_Paths = Annotated[Mapping[str, str | list[str]], must_be("a table from our names to dotted paths")]
_Strings = Annotated[Mapping[str, str], must_be("a table of strings")]
_Function = Annotated[str | Callable[[dict[str, Any]], Any], must_be("MODULE:FUNCTION", _function)]


@dataclass(frozen=True, kw_only=True, repr=False)  # Several may hold a secret.
class RunSettings:
    """`docs/reference/running.md` describes each. A limit of `None` is `freeze`'s default."""

    gold: _Path | None = None
    gold_fields: _Paths = field(default_factory=dict)
    db: _Places | None = None
    out: _Path | None = None
    name: Annotated[str, matching(r"[^./\\\0][^/\\\0]{0,99}", "a short name with no folder")] = (
        "run"
    )
    repeat: Annotated[int, between(1, 1000)] = 1

    system_command: Text | None = None
    system_python: _Function | None = None
    system_url: Text | None = None
    system_folder: _Path = "."
    """Where a command runs, and a module is looked for: beside the file that names it."""
    system_version: Text | None = None
    system_timeout: Annotated[float, must_be("above 0, and at most a day", gt=0, le=86_400)] = 120.0
    concurrency: Annotated[int, between(1, 256)] = 4
    retries: Annotated[int, between(0, 100)] = 6
    max_reply: Annotated[int, between(1, 64, "a number of MiB")] = 4
    headers: _Strings = field(default_factory=dict)
    request_fields: _Strings = field(default_factory=dict)
    request_constants: Annotated[Mapping[str, Any], must_be("a table")] = field(
        default_factory=dict
    )
    reply_fields: _Paths = field(default_factory=dict)
    block: Annotated[str, one_of("last", "first")] = "last"

    as_of: Annotated[str, must_be("a time, or now", _time)] | None = None
    timezone: Text | None = None
    rule: Annotated[str, one_of(*_core.rule_names())] = "bird"
    accept: AcceptWords = ()
    data_version: Text | None = None
    skip_missing_db: Flag = False
    timeout: PositiveAmount | None = None
    max_rows: PositiveCount | None = None
    max_memory: Annotated[int, between(16, 2**30, "a number of MiB")] | None = None
    max_bytes_billed: Size | None = None
    max_run_bytes: Size | None = None
    keep_rows: Count | None = None
    no_rows: Flag = False
    jobs: Annotated[int, between(1, 1024)] | None = None
    no_cache: Flag = False

    def __post_init__(self) -> None:
        check_fields(self, separator="-")
        given = [key.replace("_", "-") for key in SYSTEMS if getattr(self, key)]
        if len(given) > 1:
            cause = f"{' and '.join(given)} each name a system; keep one"
            raise InputError("invalid_option", cause, option=given[-1])

    def needed(self, key: str) -> str:
        """A setting that has no default."""
        value: str | None = getattr(self, key)
        if value is None:
            raise missing(f"--{key}", key)
        return value

    @property
    def dbs(self) -> list[str]:
        return as_list(self.needed("db"))

    @property
    def snapshot(self) -> Path:
        return Path(self.needed("out"), f"{self.name}.jsonl")


KEYS = [entry.name for entry in fields(RunSettings)]


def missing(flags: str, option: str) -> InputError:
    cause = f"give {flags}, or set it in nlsql.toml or under [tool.{RUN}] in pyproject.toml"
    return InputError("missing_option", cause, option=option)


def run_settings(config: Path | None, given: Mapping[str, Any]) -> RunSettings:
    """The configured settings, with those that are `given` on top."""
    for key in given.keys() - KEYS:
        hint = f"; did you mean {close}?" if (close := nearest(key, KEYS)) else ""
        raise InputError("unknown_option", f"no setting is named {key}{hint}", option=key)
    given = {key: value for key, value in given.items() if value is not None}
    table = find_tables(config).run
    if config is not None and table.file is None:
        cause = f"has no settings for a run, such as gold and db, or no [tool.{RUN}] table"
        raise InputError("missing_option", cause, file=config, option="config")
    configured = _configured(table)
    if given.keys() & SYSTEMS:
        configured = {k: v for k, v in configured.items() if k not in (*SYSTEMS, "system_folder")}
    merged: dict[str, Any] = {
        key: {**configured[key], **value}
        for key, value in given.items()
        if isinstance(configured.get(key), Mapping) and isinstance(value, Mapping)
    }
    merged["accept"] = [*as_list(configured.get("accept", ())), *as_list(given.get("accept", ()))]
    return RunSettings(**{**configured, **given, **merged})


def configured_snapshot(table: Table) -> Path:
    """What a bare `nlsql run` writes."""
    own = {key: table.values[key] for key in ("out", "name") if key in table.values}
    return RunSettings(**_configured(Table(table.name, table.file, own))).snapshot


def _configured(table: Table) -> dict[str, Any]:
    """The table's settings, checked, with its paths made relative to the working directory."""
    table.refuse_unknown(KEYS)
    with table.locating_errors():
        RunSettings(**table.values)
    values = {"system_folder": ".", **table.values}
    paths = {key: values[key] for key in ("gold", "out", "system_folder") if key in values}
    if "db" in values:
        values["db"] = [
            db if "://" in db or db.startswith("$") else str(table.folder / db)
            for db in as_list(values["db"])
        ]
    return values | {key: str(table.folder / path) for key, path in paths.items()}
