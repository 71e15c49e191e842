"""Reads `[tool.nlsql-gate]`, and settles which files a command is to read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from nlsql import _core
from nlsql.errors import InputError, warn
from nlsql.files.disk import real_path
from nlsql.files.toml import parse_toml
from nlsql.labels.judging import Judging
from nlsql.labels.options import text, texts

_TABLE = "nlsql-gate"

_J = TypeVar("_J", bound=Judging)


class Config(NamedTuple):
    path: Path | None
    values: Mapping[str, Any]
    """With `_` for `-` in the keys."""

    def paths(self, key: str) -> list[Path]:
        """The files under `key`, which are relative to the configuration."""
        if self.path is None or key not in self.values:
            return []
        try:
            names = texts(self.values[key]) if key == "labels" else [text(self.values[key])]
        except ValueError as error:
            raise self._error("invalid_option", f"{key} must be {error}", key) from None
        return [self.path.parent / name for name in names]

    def path_or(self, key: str, given: Path | None) -> Path | None:
        return given or next(iter(self.paths(key)), None)

    def inputs(self, responses: Path | None, labels: Sequence[Path]) -> tuple[Path, list[Path]]:
        """The snapshot and the labels. The configured labels go with the configured snapshot."""
        if responses is None:
            if not (configured := self.paths("responses")):
                cause = (
                    f"give --responses, or set responses under [tool.{_TABLE}] in pyproject.toml"
                )
                raise InputError("missing_option", cause, option="responses")
            return configured[0], list(labels) or self.paths("labels")
        if not labels and self.paths("labels"):
            warn(f"with --responses, the labels named in {self.path} are not read; give --labels")
        return responses, list(labels)

    def labels_for(self, snapshots: Sequence[Path]) -> list[Path]:
        """The configured labels, if the configured snapshot is among these."""
        given = {real_path(path) for path in snapshots}
        if any(real_path(path) in given for path in self.paths("responses")):
            return self.paths("labels")
        if self.paths("labels"):
            warn(f"the labels named in {self.path} are for another snapshot; give --labels")
        return []

    def settings(self, kind: type[_J], flags: Mapping[str, Any]) -> _J:
        """The configured values, with the flags that were given on top."""
        names = [entry.name for entry in fields(kind)]
        configured = {name: self.values[name] for name in names if name in self.values}
        try:
            kind(**configured)
        except InputError as error:
            raise self._error(error.reason, error.cause, error.details["option"]) from None
        return kind(**configured | given_flags(flags))

    def refuse_unknown(self, known: Sequence[str]) -> None:
        """A misspelt budget must not be a budget that is never checked."""
        for key in (key for key in self.values if key not in known):
            from difflib import get_close_matches

            close = [name.replace("_", "-") for name in get_close_matches(key, known, 1)]
            hint = f"; did you mean {close[0]}?" if close else ""
            raise self._error("unknown_option", f"no setting is named {key}{hint}", key)

    def _error(self, reason: str, cause: str, key: str) -> InputError:
        assert self.path is not None
        content, _ = _core.read_text(self.path)
        name = "[-_]".join(map(re.escape, re.split("[-_]", key)))
        pattern = re.compile(rf"^[ \t]*(\[.*\.)?{name}\b", re.MULTILINE)
        found = pattern.search(content, max(content.find(f"[tool.{_TABLE}"), 0))
        line = found and content.count("\n", 0, found.start()) + 1
        return InputError(reason, cause, file=self.path, line=line, option=key.replace("_", "-"))


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set. A limit of 0 is."""
    return {k: v for k, v in flags.items() if v is not None and v is not False and v != ()}


def load_config(path: Path | None) -> Config:
    """Reads `path`, or else the nearest pyproject.toml that has the table, up to the repository's
    root. A file of another name may hold the settings at its top level."""
    if path is not None:
        if (values := _read(path)) is None:
            cause = f"has no [tool.{_TABLE}] table; add it, or name another file"
            raise InputError("missing_option", cause, file=path, option="config")
        return Config(path, values)
    here = Path()
    for folder in [here, *Path.cwd().parents]:
        candidate = folder / "pyproject.toml"
        if candidate.is_file() and (values := _read(candidate)) is not None:
            return Config(candidate, values)
        if (folder / ".git").exists():
            break
    return Config(None, {})


def _read(path: Path) -> dict[str, Any] | None:
    content, _ = _core.read_text(path)
    is_pyproject = path.name == "pyproject.toml"
    if is_pyproject and not re.search("nlsql.gate", content):
        return None
    document = parse_toml(content, path)
    tools = document.get("tool")
    table = _underscored(tools, path).get("nlsql_gate") if isinstance(tools, dict) else None
    if table is None and not is_pyproject:
        table = document
    if not isinstance(table, dict | None):
        raise InputError("invalid_toml", f"tool.{_TABLE} must be a table", file=path)
    return table and _underscored(table, path)


def _underscored(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """A key may be spelled with `-` or `_`, but one spelling must not silence the other."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in values:
            cause = f"{key} is given twice, with - and with _; keep one"
            raise InputError("invalid_toml", cause, file=path)
        values[name] = value
    return values
