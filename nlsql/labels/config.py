"""Reads `[tool.nlsql-gate]`, and decides which files a command is to read."""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nlsql.errors import InputError, warn
from nlsql.files.disk import real_path
from nlsql.files.toml import TomlFile
from nlsql.labels.judging import Judging, Text, Texts
from nlsql.settings import as_list, checked, nearest

_TABLE = "nlsql-gate"

_J = TypeVar("_J", bound=Judging)


class Config(NamedTuple):
    file: TomlFile | None
    values: Mapping[str, Any]
    """With `_` for `-` in the keys."""

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    def paths(self, key: str) -> list[Path]:
        """The files under `key`, which are relative to the configuration."""
        if self.path is None or key not in self.values:
            return []
        with self._locating_errors():
            kind = Texts if key in ("labels", "responses") else Text
            names = checked(key, self.values[key], kind)
        return [self.path.parent / name for name in as_list(names)]

    def path_or(self, key: str, given: Path | None) -> Path | None:
        return given or next(iter(self.paths(key)), None)

    def inputs(
        self, responses: Sequence[Path], labels: Sequence[Path]
    ) -> tuple[list[Path], list[Path]]:
        """The snapshots and the labels, from the flags or else from here."""
        if not (snapshots := list(responses) or self.paths("responses")):
            cause = f"give --responses, or set responses under [tool.{_TABLE}] in pyproject.toml"
            raise InputError("missing_option", cause, option="responses")
        return snapshots, self.labels_for(snapshots, labels)

    def labels_for(self, snapshots: Sequence[Path], given: Sequence[Path] = ()) -> list[Path]:
        """The labels that are `given`, or else the configured ones, unless those are for a
        configured snapshot that is none of these."""
        configured, own = self.paths("labels"), set(map(real_path, self.paths("responses")))
        if own and own.isdisjoint(map(real_path, snapshots)):
            if configured and not given:
                warn(
                    f"with --responses, the labels named in {self.path} are not read, since they "
                    "are for another snapshot; give --labels"
                )
            return list(given)
        if given and not set(map(real_path, configured)) <= set(map(real_path, given)):
            warn(f"--labels takes the place of the labels named in {self.path}; give those too")
        return list(given) or configured

    def settings(self, kind: type[_J], flags: Mapping[str, Any]) -> _J:
        """The configured values, with the flags that were given on top."""
        names = [entry.name for entry in fields(kind)]
        configured = {name: self.values[name] for name in names if name in self.values}
        with self._locating_errors():
            kind(**configured)
        return kind(**configured | given_flags(flags))

    def refuse_unknown(self, known: Sequence[str]) -> None:
        """A misspelt budget must not be a budget that is never checked."""
        for key in (key for key in self.values if key not in known):
            close = nearest(key, known)
            hint = f"; did you mean {close.replace('_', '-')}?" if close else ""
            with self._locating_errors():
                cause = f"no setting is named {key}{hint}"
                raise InputError("unknown_option", cause, option=key.replace("_", "-"))

    def _locating_errors(self) -> AbstractContextManager[None]:
        return self.file.locating_errors(_TABLE) if self.file else nullcontext()


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user set. A limit of 0 counts as set."""
    return {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}


def load_config(path: Path | None) -> Config:
    """Reads `path`, or else the nearest pyproject.toml that has the table, up to the repository's
    root. A file of another name may hold the settings at its top level."""
    if path is not None:
        if (config := _read(path)) is None:
            cause = f"has no [tool.{_TABLE}] table; add it, or name another file"
            raise InputError("missing_option", cause, file=path, option="config")
        return config
    for folder in [Path(), *Path.cwd().parents]:
        candidate = folder / "pyproject.toml"
        if candidate.is_file() and (config := _read(candidate)) is not None:
            return config
        if (folder / ".git").exists():
            break
    return Config(None, {})


def _read(path: Path) -> Config | None:
    file = TomlFile(path)
    is_pyproject = path.name == "pyproject.toml"
    if is_pyproject and not re.search("nlsql.gate", file.text):
        return None
    document = file.parse()
    tools = document.get("tool")
    table = _underscored(tools, path).get("nlsql_gate") if isinstance(tools, dict) else None
    if table is None and not is_pyproject:
        table = document
    if not isinstance(table, dict | None):
        raise InputError("invalid_toml", f"tool.{_TABLE} must be a table", file=path)
    return None if table is None else Config(file, _underscored(table, path))


def _underscored(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """A key may be spelled with `-` or `_`, but one spelling must not silence the other."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in values:
            cause = f"{key} is given twice, with - and with _; keep one"
            raise InputError("invalid_toml", cause, file=path)
        values[name] = value
    return values
