"""Finds and reads the two tables of settings: `nlsql run`'s, and the gate's.

In pyproject.toml they are `[tool.nlsql]` and `[tool.nlsql-gate]`. In nlsql.toml they are the top
level and `[gate]`.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from nlsql.errors import InputError
from nlsql.files.toml import TomlFile
from nlsql.settings import nearest

RUN, GATE = "nlsql", "nlsql-gate"
_PYPROJECT, _OWN_FILE = "pyproject.toml", "nlsql.toml"
_MAY_HAVE_A_TABLE = r"""(?m)nlsql.gate|tool\W+nlsql|(^|[{,])\s*["']?nlsql["' ]*[.=]"""
# A file of another name is read like nlsql.toml if it has one of these, or else is the gate's.
_NOT_THE_GATES = {"gate", "gold", "db", "out", "system_command", "system_python", "system_url"}


class Table:
    """With no file, it is empty."""

    def __init__(
        self, name: str, file: TomlFile | None = None, values: Mapping[str, Any] | None = None
    ) -> None:
        self.name, self.file = name, file
        self.values = values or {}
        """With `_` for `-` in the keys."""

    @property
    def path(self) -> Path | None:
        return self.file.path if self.file else None

    @property
    def folder(self) -> Path:
        """What its paths are relative to."""
        return self.file.path.parent if self.file else Path()

    def refuse_unknown(self, known: Sequence[str]) -> None:
        """A misspelt budget must not be a budget that is never checked."""
        for key in (key for key in self.values if key not in known):
            close = nearest(key, known)
            hint = f"; did you mean {close.replace('_', '-')}?" if close else ""
            if self.name == RUN and not close:
                hint = f"; the gate's go under [gate], or in {_PYPROJECT} under [tool.{GATE}]"
            with self.locating_errors():
                cause = f"no setting is named {key}{hint}"
                raise InputError("unknown_option", cause, option=key.replace("_", "-"))

    def locating_errors(self) -> AbstractContextManager[None]:
        return self.file.locating_errors(self.name) if self.file else nullcontext()


class Tables(NamedTuple):
    run: Table = Table(RUN)
    gate: Table = Table(GATE)


def find_tables(path: Path | None) -> Tables:
    """Those of `path`, or else each from the nearest file that has it, up to the repository's
    root."""
    if path is not None:
        return _read(path, is_named=True)
    run, gate = Tables()
    for folder in [Path(), *Path.cwd().parents]:
        here = tables_in(folder)
        run = run if run.file else _only([found.run for found in here]) or run
        gate = gate if gate.file else _only([found.gate for found in here]) or gate
        if (run.file and gate.file) or (folder / ".git").exists():
            break
    return Tables(run, gate)


def tables_in(folder: Path) -> list[Tables]:
    """Those of each file in it that may have some."""
    paths = (folder / name for name in (_PYPROJECT, _OWN_FILE))
    return [_read(path, is_named=False) for path in paths if path.is_file()]


def _only(tables: Sequence[Table]) -> Table | None:
    """One table must not silence another."""
    found = [table for table in tables if table.file]
    if len(found) > 1:
        first, second = found[:2]
        cause = f"has settings that [tool.{first.name}] in {first.path} would hide; keep one"
        raise InputError("invalid_toml", cause, file=second.path)
    return next(iter(found), None)


def _read(path: Path, *, is_named: bool) -> Tables:
    file = TomlFile(path)
    is_pyproject = path.name == _PYPROJECT
    if is_pyproject and not re.search(_MAY_HAVE_A_TABLE, file.text):
        return Tables()
    document = file.parse()
    tools = _underscored(document["tool"], path) if isinstance(document.get("tool"), dict) else {}
    run, gate = _table(RUN, file, tools.get("nlsql")), _table(GATE, file, tools.get("nlsql_gate"))
    if not (is_pyproject or run.file or gate.file):
        run = _table(RUN, file, document)
        if is_named and _NOT_THE_GATES.isdisjoint(run.values):
            return Tables(gate=_table(GATE, file, document))
    own = dict(run.values)
    inner = _table("gate", file, own.pop("gate", None))
    return Tables(Table(RUN, file if own else None, own), _only([gate, inner]) or gate)


def _table(name: str, file: TomlFile, values: object) -> Table:
    if values is None:
        return Table(name)
    if not isinstance(values, dict):
        where = name if name == "gate" else f"tool.{name}"
        raise InputError("invalid_toml", f"{where} must be a table", file=file.path)
    return Table(name, file, _underscored(values, file.path))


def _underscored(table: Mapping[str, Any], path: Path) -> dict[str, Any]:
    """A key may be spelled with `-` or `_`, but one spelling must not silence the other."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) in values:
            cause = f"{key} is given twice, with - and with _; keep one"
            raise InputError("invalid_toml", cause, file=path)
        values[name] = value
    return values
