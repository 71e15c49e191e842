"""What a user knows of the data and the schema does not say."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from nlsql import _core
from nlsql.engines.execution import Query
from nlsql.engines.registry import EngineEntry, entry_named
from nlsql.engines.session import Session
from nlsql.errors import InputError, warn, warn_guessed_encoding
from nlsql.snapshot.header import Database
from nlsql.sql.schema import Table

_LINE = re.compile(r"(unique|not[-_ ]null|not[-_ ]empty|foreign[-_ ]key)\s+(.+)", re.IGNORECASE)
_KINDS = "unique, not-null, not-empty or foreign-key"
_FORMS = {"foreign_key": "TABLE.COLUMN=PARENT.COLUMN", "not_empty": "TABLE"}
_QUOTES = "\"'`[] "

_Tables = Mapping[str, Sequence[Table]]
"""One database's, by the `_key` of their names."""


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
    columns: tuple[str, ...] = ()
    parent: str = ""
    references: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        target = f"={self.parent}.{','.join(self.references)}" if self.parent else ""
        return f"{self.table}.{','.join(self.columns)}{target}" if self.columns else self.table

    def breaches(self, engine: EngineEntry, first_rows: int | None = None) -> str:
        """A query that returns a row if the data, or its first rows, contradict the fact."""
        columns = [f"own.{engine.quoted(column)}" for column in self.columns]
        listed, source = ", ".join(columns), engine.quoted_table(self.table)
        if self.kind == "not_empty":
            return f"SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM {source})"
        if first_rows:
            source = f"(SELECT {listed} FROM {source} AS own LIMIT {first_rows})"
        rows = f"SELECT 1 FROM {source} AS own WHERE"
        if self.kind == "not_null":
            return f"{rows} NOT ({_are_set(columns)}) LIMIT 1"
        if self.kind == "unique":
            return f"{rows} {_are_set(columns)} GROUP BY {listed} HAVING count(*) > 1 LIMIT 1"
        keys = [f"parent.{engine.quoted(column)}" for column in self.references]
        parents = f"{engine.quoted_table(self.parent)} AS parent WHERE {_are_set(keys)}"
        is_orphan = f"({listed}) NOT IN (SELECT {', '.join(keys)} FROM {parents})"
        return f"{rows} {_are_set(columns)} AND {is_orphan} LIMIT 1"


def _are_set(columns: Iterable[str]) -> str:
    return " AND ".join(f"{column} IS NOT NULL" for column in columns)


class Schemas:
    """A run's databases, in which a fact's text is looked up."""

    def __init__(self, databases: Mapping[str, Database]) -> None:
        self._tables: dict[str, dict[str, list[Table]]] = {db_id: {} for db_id in databases}
        for db_id, database in databases.items():
            for table in database.tables:
                self._tables[db_id].setdefault(_key(table.name), []).append(table)

    def locate(self, kind: str, place: str) -> list[Fact]:
        """The fact in each database that has its columns."""
        found = (_locate(kind, place, db_id, tables) for db_id, tables in self._tables.items())
        return list(filter(None, found))

    def written(self, fact: Fact) -> str:
        """As a user would declare it: with its database, if it could be taken for another's."""
        prefix = f"{fact.db_id}:" if len(self.locate(fact.kind, fact.place)) > 1 else ""
        return f"{fact.kind.replace('_', '-')} {prefix}{fact.place}"

    def line(self, fact: Fact) -> str:
        """For a file of facts. A name with a line break, say, would not be read back."""
        text = self.written(fact)
        if text.isprintable() and self.locate(fact.kind, text.partition(" ")[2]) == [fact]:
            return text
        return f"# Its names cannot be declared: {text!r}"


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
    schemas = Schemas(session.databases)
    for declared in declarations:
        if not (match := _LINE.fullmatch(declared.text.strip().removeprefix("--"))):
            raise declared.error("invalid_fact", f"must start with {_KINDS}")
        kind = re.sub("[- ]", "_", match[1].casefold())
        if not (found := schemas.locate(kind, match[2])):
            form = _FORMS.get(kind, "TABLE.COLUMN")
            raise declared.error("unknown_column", f"no database of the run has this {form}")
        facts |= dict.fromkeys(found, declared)
    _check(facts, session)
    return list(facts)


def are_obeyed(
    session: Session, facts: Iterable[Fact], first_rows: int | None = None
) -> dict[Fact, bool | None]:
    """Whether today's rows obey each fact; `None` where the check fails or times out."""
    engine = entry_named(session.engine.name)
    queries = {fact: Query(fact.db_id, fact.breaches(engine, first_rows)) for fact in facts}
    session.run(queries.values())
    results = {fact: session[query].rows for fact, query in queries.items()}
    return {fact: None if rows is None else not rows.row_count for fact, rows in results.items()}


def _check(facts: Mapping[Fact, Declared], session: Session) -> None:
    """A false fact would hide real findings, and one about a view would do nothing."""
    views = {db_id: _views(session, db_id) for db_id in {fact.db_id for fact in facts}}
    for fact in facts:
        if views[fact.db_id] & {fact.table, fact.parent}:
            raise facts[fact].error("invalid_fact", "names a view; declare it of the view's table")
    for fact, is_true in are_obeyed(session, facts).items():
        if is_true is False:
            raise facts[fact].error("false_fact", f"the rows of {fact.db_id} contradict it")
        if is_true is None:
            warn(
                f"{facts[fact]}: taken on trust, since its check on {fact.db_id} failed or "
                "exceeded the snapshot's limits; if it is false, it hides findings"
            )


def _views(session: Session, db_id: str) -> set[str]:
    from nlsql.sql.reads.names import Names  # It brings sqlglot, which is slow to import.

    names = Names(session.engine.catalog(db_id), session.dialect)
    return {names.described(own) for own in names.catalog.relations if own.view}


def _locate(kind: str, text: str, db_id: str, tables: _Tables) -> Fact | None:
    if kind == "not_empty":
        named = tables.get(_key(text.removeprefix(f"{db_id}:")), ())
        return Fact(db_id, kind, named[0].name) if named else None
    sides = text.removeprefix(f"{db_id}:").split("=") if kind == "foreign_key" else [text]
    places = [_columns(side.removeprefix(f"{db_id}:"), tables) for side in sides]
    match places:
        case [(table, columns)] if kind != "foreign_key":
            return Fact(db_id, kind, table, columns)
        case [(table, columns), (parent, references)] if len(columns) == len(references):
            return Fact(db_id, kind, table, columns, parent, references)
    return None


def _columns(text: str, tables: _Tables) -> tuple[str, tuple[str, ...]] | None:
    """Names may hold dots, so each dot is tried as the one after the table."""
    for dot in re.finditer(r"\.", text):
        head, tail = text[: dot.start()], text[dot.end() :]
        for table in tables.get(_key(head), ()):
            known = {_key(column.name): column.name for column in table.columns}
            wanted = [_key(name) for name in ([tail] if _key(tail) in known else tail.split(","))]
            if all(name in known for name in wanted):
                return table.name, tuple(known[name] for name in wanted)
    return None


def _key(name: str) -> str:
    return name.strip(_QUOTES).casefold()
