"""What a user knows of the data and the schema does not say."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nlsql import _core
from nlsql.engines.catalog import quoted
from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.errors import InputError, warn, warn_guessed_encoding
from nlsql.snapshot.header import Database
from nlsql.sql.schema import Table

_LINE = re.compile(r"(unique|not[-_ ]null|foreign[-_ ]key)\s+(.+)", re.IGNORECASE)
_QUOTES = "\"'`[] "


class Declared(NamedTuple):
    """A fact as it was written, and where."""

    text: str
    file: Path | None = None
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.text}" if self.file else self.text

    def error(self, reason: str, cause: str) -> InputError:
        return InputError(reason, f"{self.text}: {cause}", file=self.file, line=self.line)


@dataclass(frozen=True)
class Fact:
    db_id: str
    kind: str
    table: str
    columns: tuple[str, ...]
    parent: str = ""
    references: tuple[str, ...] = ()

    def written(self, databases: Mapping[str, Database]) -> str:
        """As a user would declare it: with its database, if it could be taken for another's."""
        target = f"={self.parent}.{','.join(self.references)}" if self.parent else ""
        place = f"{self.table}.{','.join(self.columns)}{target}"
        homes = [
            name for name, db in databases.items() if _locate(self.kind, place, name, db.tables)
        ]
        prefix = f"{self.db_id}:" if len(homes) > 1 else ""
        return f"{self.kind.replace('_', '-')} {prefix}{place}"

    def views(self) -> str:
        """A query that returns a row if the fact is about a view, which has no rows to vary."""
        names = ", ".join(quoted(name, "'") for name in (self.table, self.parent))
        return f"SELECT 1 FROM sqlite_schema WHERE type = 'view' AND name IN ({names})"

    def breaches(self) -> str:
        """A query that returns a row if the data contradicts the fact."""
        columns = [f"own.{quoted(column)}" for column in self.columns]
        rows = f"SELECT 1 FROM {quoted(self.table)} AS own WHERE"
        are_set = " AND ".join(f"{column} NOT NULL" for column in columns)
        if self.kind == "not_null":
            return f"{rows} NOT ({are_set}) LIMIT 1"
        if self.kind == "unique":
            return f"{rows} {are_set} GROUP BY {', '.join(columns)} HAVING count(*) > 1 LIMIT 1"
        keys = f"SELECT {', '.join(map(quoted, self.references))} FROM {quoted(self.parent)}"
        return f"{rows} {are_set} AND (({', '.join(columns)}) IN ({keys})) IS NOT 1 LIMIT 1"


def read_facts(path: Path) -> Iterator[Declared]:
    """One fact a line. A line that starts with `#` is a comment."""
    content, guessed_encoding = _core.read_text(path)
    warn_guessed_encoding(path, guessed_encoding)
    for number, line in enumerate(map(str.strip, content.splitlines()), 1):
        if line and not line.startswith("#"):
            yield Declared(line, path, number)


def resolve(declarations: Iterable[Declared], session: Session) -> list[Fact]:
    """Each fact, in every one of the session's databases that has its columns, and checked."""
    facts: dict[Fact, Declared] = {}
    for declared in declarations:
        if not (match := _LINE.fullmatch(declared.text.strip().removeprefix("--"))):
            raise declared.error("invalid_fact", "must start with unique, not-null or foreign-key")
        kind = re.sub("[- ]", "_", match[1].casefold())
        found = [
            fact
            for db_id, database in session.databases.items()
            if (fact := _locate(kind, match[2], db_id, database.tables))
        ]
        if not found:
            form = "TABLE.COLUMN=PARENT.COLUMN" if kind == "foreign_key" else "TABLE.COLUMN"
            raise declared.error("unknown_column", f"no database of the run has this {form}")
        facts |= dict.fromkeys(found, declared)
    _check(facts, session)
    return list(facts)


def returns_no_row(
    session: Session, facts: Iterable[Fact], sql_of: Callable[[Fact], str]
) -> dict[Fact, bool | None]:
    """Whether a query about each fact returns no row; `None` where it fails or times out."""
    queries = {fact: Query(fact.db_id, sql_of(fact)) for fact in facts}
    session.run(queries.values())
    results = {fact: session[query].rows for fact, query in queries.items()}
    return {fact: None if rows is None else not rows.row_count for fact, rows in results.items()}


def _check(facts: Mapping[Fact, Declared], session: Session) -> None:
    """A false fact would hide real findings, and one about a view would do nothing."""
    for fact, is_of_tables in returns_no_row(session, facts, Fact.views).items():
        if is_of_tables is False:
            raise facts[fact].error("invalid_fact", "names a view; declare it of the view's table")
    for fact, is_true in returns_no_row(session, facts, Fact.breaches).items():
        if is_true is False:
            raise facts[fact].error("false_fact", f"the rows of {fact.db_id} contradict it")
        if is_true is None:
            warn(
                f"{facts[fact]}: taken on trust, since its check on {fact.db_id} failed or "
                "outran the snapshot's limits; if it is false, it hides findings"
            )


def _locate(kind: str, text: str, db_id: str, tables: Sequence[Table]) -> Fact | None:
    sides = text.removeprefix(f"{db_id}:").split("=") if kind == "foreign_key" else [text]
    places = [_columns(side.removeprefix(f"{db_id}:"), tables) for side in sides]
    match places:
        case [(table, columns)] if kind != "foreign_key":
            return Fact(db_id, kind, table, columns)
        case [(table, columns), (parent, references)] if len(columns) == len(references):
            return Fact(db_id, kind, table, columns, parent, references)
    return None


def _columns(text: str, tables: Sequence[Table]) -> tuple[str, tuple[str, ...]] | None:
    """Names may hold dots, so each dot is tried as the one after the table."""

    def key(name: str) -> str:
        return name.strip(_QUOTES).casefold()

    for dot in re.finditer(r"\.", text):
        head, tail = text[: dot.start()], text[dot.end() :]
        for table in (table for table in tables if key(table.name) == key(head)):
            known = {key(column.name): column.name for column in table.columns}
            wanted = [key(name) for name in ([tail] if key(tail) in known else tail.split(","))]
            if all(name in known for name in wanted):
                return table.name, tuple(known[name] for name in wanted)
    return None
