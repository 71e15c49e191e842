"""A database on its own engine, as far as some queries reach into it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs
from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.probe.translated.columns import Column
from nlsql.analysis.probe.translated.engines import FLAVOURS, Constraint
from nlsql.engines.execution import Query
from nlsql.engines.registry import entry_named
from nlsql.engines.session import Session
from nlsql.snapshot.model import Failure
from nlsql.sql.catalog import Relation
from nlsql.sql.edit import Statement, UnfitError, parse
from nlsql.sql.reads.names import Names, loosely
from nlsql.sql.schema import Table

_SAMPLED_ROWS = 200
_SAMPLED_CHARACTERS = 201  # One more than the core takes, so that it passes over what was cut.


class UntranslatableError(Exception):
    """Says why, as the end of a sentence."""


@dataclass(frozen=True, eq=False)
class Resolved:
    """A query, with what each of its tables' names stands for."""

    statement: Statement
    references: Sequence[tuple[exp.Table, Relation]]
    is_view: bool = False


@dataclass(frozen=True)
class Stored:
    """A table's definition and its first rows."""

    described: Table
    columns: Sequence[Column]
    constraints: Sequence[Constraint]
    sample: Sequence[Sequence[object]] = ()


class Source:
    """A table or a view goes by its name in the snapshot's header: `orders`, `sales.orders`."""

    def __init__(self, session: Session, db_id: str) -> None:
        self.session, self.db_id = session, db_id
        self.engine = entry_named(session.engine.name)
        self.flavour = FLAVOURS[self.engine.name]
        self.names = Names(session.engine.catalog(db_id), self.engine.dialect)
        self.tables: dict[str, Stored] = {}
        """Those that `load` could read."""
        self.views: dict[Relation, Resolved] = {}
        """Those reached so far, each after the views that it reads."""
        self.faults: dict[str, str] = {}
        """Why each other table or view has no translation."""
        self._described = {table.name: table for table in session.databases[db_id].tables}
        self._relations = {self.name_of(own): own for own in self.names.catalog.relations}
        self._routines = {loosely(routine.name) for routine in self.names.catalog.routines or ()}
        self._open_views: set[Relation] = set()

    def name_of(self, relation: Relation) -> str:
        return self.names.described(relation)

    def varied_tables(self) -> list[Table]:
        """What a variant gives values to: no view and no generated column."""
        varied = []
        for name, table in self._described.items():
            if (relation := self._relations.get(name)) and relation.view is None:
                formulas = relation.generated
                stored = (c for c in table.columns if not self._formula(formulas.get(c.name)))
                varied.append(structs.replace(table, columns=tuple(stored)))
        return varied

    def text(self, value: str) -> str:
        """As a literal. Where a setting changes what a backslash means, a slash stands for it."""
        if "\\" in self.names.catalog.odd_characters:
            value = value.replace("\\", "/")
        return exp.Literal.string(value).sql(self.engine.dialect)

    def resolve(self, sql: str, home: str | None = None) -> Resolved:
        """`home` is a schema to look in first."""
        try:
            statement = parse(sql, self.engine.dialect)
        except UnfitError:
            raise UntranslatableError("it cannot be parsed") from None
        if any(character in sql for character in self.names.catalog.odd_characters):
            raise UntranslatableError("the server's settings change how it reads quotes")
        for token, after in zip(statement.tokens, statement.tokens[1:], strict=False):
            if after.token_type is TokenType.L_PAREN and loosely(token.text) in self._routines:
                raise UntranslatableError(f"it calls {token.text}, which may read any table")
        tables = (own for own in statement.tree.find_all(exp.Table) if not self._is_made(own))
        return Resolved(statement, [(table, self._relation(table, home)) for table in tables])

    def reached(self, query: Resolved) -> list[Relation]:
        """All that it reads, each view after what that reads."""
        found: dict[Relation, None] = {}
        for relation in dict.fromkeys(relation for _, relation in query.references):
            below = self.reached(self.views[relation]) if relation in self.views else []
            found |= dict.fromkeys([*below, relation])
        return list(found)

    def load(self, queries: Iterable[Resolved]) -> None:
        """Reads the tables that they reach, and those that these refer to."""
        reached = (own for query in queries for own in self.reached(query) if own.view is None)
        wanted = list(dict.fromkeys(map(self.name_of, reached)))
        for name in wanted:
            parents = {key.table for key in self._described[name].foreign_keys}
            wanted += sorted(parents & self._described.keys() & self._relations.keys() - {*wanted})
        asked = {name: list(self._definition_queries(name)) for name in wanted}
        self.session.run(query for queries in asked.values() for query in queries)
        for name, (columns, constraints) in asked.items():
            try:
                self.tables[name] = self._stored(name, self._all(columns), self._all(constraints))
            except UntranslatableError as error:
                self.faults[name] = f"the definition of {name} cannot be read: {error}"
        samples = {name: self._sample_query(name) for name in self.tables}
        self.session.run(samples.values())
        for name, query in samples.items():
            table, rows = self.tables[name], self.session[query].rows
            sample = [
                [column.in_sqlite(text) for column, text in zip(table.columns, row, strict=True)]
                for row in (rows.values() if rows else ())
            ]
            self.tables[name] = replace(table, sample=sample)

    def _is_made(self, table: exp.Table) -> bool:
        """Whether it is a function's rows, or a WITH query that can be seen from here."""
        if not isinstance(table.this, exp.Identifier):
            return True
        below: exp.Expr = table
        while (above := below.parent) and not table.db:
            if isinstance(above, exp.With):
                seen = above.expressions[: None if above.recursive else below.index]
            else:
                clause = above.args.get("with_")
                seen = clause.expressions if clause and clause is not below else []
            key = self.names.table_key
            if any(key(own.args["alias"].this) == key(table.this) for own in seen):
                return True
            below = above
        return False

    def _relation(self, table: exp.Table, home: str | None) -> Relation:
        relation = self.names.relation(table.parts, home)
        if relation is None or self.name_of(relation) not in self._described:
            raise UntranslatableError(f"{table.name} is not one of the database's own tables")
        if relation.parents:
            raise UntranslatableError(f"{table.name} shares its rows with another table")
        if relation.view is not None and relation not in self.views:
            if not relation.view or relation in self._open_views:
                raise UntranslatableError(f"the definition of the view {table.name} cannot be seen")
            self._open_views.add(relation)
            try:
                home = relation.schema if self.engine.name == "duckdb" else None
                query = self.resolve(self._query_in(relation.view), home)
                self.views[relation] = replace(query, is_view=True)
            except UntranslatableError as error:
                raise UntranslatableError(f"in the view {table.name}, {error}") from None
            finally:
                self._open_views.remove(relation)
        return relation

    def _query_in(self, definition: str) -> str:
        with suppress(Exception):  # `resolve` reports what sqlglot cannot read.
            tokens = self.names.grammar.tokenize(definition)
            if tokens[0].token_type is TokenType.CREATE:
                start = next(own for own in tokens if own.token_type is TokenType.ALIAS)
                return definition[start.end + 1 :]
        return definition

    def _definition_queries(self, name: str) -> Iterator[Query]:
        relation = self._relations[name]
        place = {"schema": self.text(relation.schema), "name": self.text(relation.name)}
        for sql in (self.flavour.columns, self.flavour.constraints):
            yield Query(self.db_id, sql.format(table=self.engine.quoted_table(name), **place))

    def _all(self, query: Query) -> list[list[Any]]:
        result = self.session[query].result
        if isinstance(result, Failure):
            raise UntranslatableError(result.message)
        if not result.is_whole:
            raise UntranslatableError("it is too long")
        return result.values()

    def _stored(self, name: str, columns: list[list[Any]], constraints: list[list[Any]]) -> Stored:
        generated = self._relations[name].generated
        return Stored(
            self._described[name],
            [
                Column(
                    own, kind, base, collation, bool(required), self._formula(generated.get(own))
                )
                for own, kind, base, collation, required in columns
            ],
            [own for row in constraints for own in self.flavour.read_constraints(row)],
        )

    def _formula(self, sql: str | None) -> str | None:
        """The catalog may give a default in its place, which names no column."""
        with suppress(UnfitError):
            if not (sql and parse(f"SELECT {sql}", self.engine.dialect).tree.find(exp.Column)):
                return None
        return sql

    def _sample_query(self, name: str) -> Query:
        texts = (
            f"LEFT(CAST({self.engine.quoted(column.name)} AS {self.flavour.text_type}), "
            f"{_SAMPLED_CHARACTERS})"
            if column.kind != "blob"
            else "NULL"
            for column in self.tables[name].columns
        )
        table = self.engine.quoted_table(name)
        return Query(self.db_id, f"SELECT {', '.join(texts)} FROM {table} LIMIT {_SAMPLED_ROWS}")
