"""The files that a DuckDB database's views read: Parquet, CSV, JSON.

DuckDB itself names them. A view is bound where no file can be reached, the path that it is refused
is allowed, and so on until it binds. So no SQL is parsed, and nothing remote is ever opened.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import duckdb

from nlsql.engines.catalog import quoted
from nlsql.errors import InputError

_REFUSED = re.compile(r'Permission Error: Cannot access file "(.*?)" - file system', re.DOTALL)
_REMOTE = re.compile(r"(?!file:)\w+://")
_STRING = "'(?:[^']|'')*'"


class View(NamedTuple):
    """A view, or a macro."""

    name: str
    source: str
    """What stands for it after FROM."""
    definition: str

    def is_named_in(self, sql: str) -> bool:
        return re.search(rf"(?<!\w){re.escape(self.name)}(?!\w)", sql, re.IGNORECASE) is not None

    def bind(self, instance: duckdb.DuckDBPyConnection) -> str | None:
        """DuckDB's message, if it fails."""
        try:
            instance.execute(f"DESCRIBE FROM {self.source}")
        except duckdb.Error as error:
            return str(error)
        return None

    def reads_files(self, instance: duckdb.DuckDBPyConnection) -> bool:
        """Asked of an instance that can reach none."""
        return _REFUSED.match(self.bind(instance) or "") is not None


@dataclass
class ViewFiles:
    database: Path
    views: Sequence[View]
    """Those that read files."""
    is_beside: bool = False
    """Relative paths start at the database's folder, and not at the working folder."""
    allowed: set[str] = field(default_factory=set)
    """The paths and globs as the views give them, and the files that these match."""
    files: set[tuple[str, Path]] = field(default_factory=set)
    """Each with a name that stays the same when the database is moved together with its files."""
    errors: dict[View, str] = field(default_factory=dict)
    """DuckDB's message for each view that does not bind."""

    def settings(self) -> str:
        """SQL that lets an instance find the files, and reach them once it is locked."""
        folder = literal(self.database.absolute().parent if self.is_beside else "")
        paths = ", ".join(map(literal, self.allowed))
        return f"SET GLOBAL file_search_path = {folder}; SET allowed_paths = [{paths}]"

    def fault(self, view: View) -> InputError:
        """Says why a view cannot be read. DuckDB's message is left out where it may quote data."""
        error = self.errors.get(view, "")
        if missing := re.match(r"IO Error: No files found .*? pattern (.*)", error):
            reason = "missing_file"
            cause = f"reads {missing[1]}, which is not there; restore it, or change the view"
        elif (refused := _REFUSED.match(error)) and _REMOTE.match(refused[1]):
            reason, cause = "unreadable_file", "reads from the network; give it a local copy"
        else:
            reason = "unreadable_file"
            cause = "cannot read its files; select all of it in DuckDB to see why"
        return InputError(reason, f"the view {view.name} {cause}", file=self.database)


_Connect = Callable[[ViewFiles], duckdb.DuckDBPyConnection]


def find_files(database: Path, views: Sequence[View], connect: _Connect) -> ViewFiles:
    """`connect` gives an instance that can reach only what has been found so far."""
    here = _explore(ViewFiles(database, views), connect)
    if not here.errors:
        return here
    # To search both folders at once would give a glob the files of both.
    beside = _explore(ViewFiles(database, views, is_beside=True), connect)
    return beside if len(beside.errors) < len(here.errors) else here


def _explore(found: ViewFiles, connect: _Connect) -> ViewFiles:
    pending = list(found.views)
    while pending:
        with closing(connect(found)) as instance:
            for view in pending:
                found.errors.pop(view, None)
                if error := view.bind(instance):
                    found.errors[view] = error
        wanted = {
            view: _wanted(view, error) - found.allowed for view, error in found.errors.items()
        }
        pending = [view for view in wanted if wanted[view]]
        if pending:
            _allow(found, set[str]().union(*wanted.values()))
    return found


def literal(path: Path | str) -> str:
    return quoted(str(path), "'")


def _wanted(view: View, error: str) -> set[str]:
    """The path that was refused, and the rest of its list, which spares a round for each."""
    if not (refused := _REFUSED.match(error)):
        return set()
    paths = {refused[1]}
    for strings in re.findall(f"{_STRING}(?:, {_STRING})*", view.definition):
        listed = {text[1:-1].replace("''", "'") for text in re.findall(_STRING, strings)}
        if refused[1] in listed:
            paths |= listed
    return {path for path in paths if not _REMOTE.match(path)}


def _allow(found: ViewFiles, patterns: set[str]) -> None:
    folder = found.database.absolute().parent
    with duckdb.connect(config={"autoload_known_extensions": False, "threads": 1}) as instance:
        instance.execute(found.settings())
        for pattern in patterns:
            try:
                matches = instance.execute(f"FROM glob({literal(pattern)})").fetchall()
            except duckdb.Error:
                matches = []  # The view fails for the same reason, and is reported when it is used.
            found.allowed |= {pattern, *(match for (match,) in matches)}
            for (match,) in matches:
                path = Path(match.removeprefix("file://"))
                moves_along = path.is_relative_to(folder) and not Path(pattern).is_absolute()
                name = str(path.relative_to(folder)) if moves_along else match
                found.files.add((name, path.absolute()))
