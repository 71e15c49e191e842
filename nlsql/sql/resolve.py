"""Tells which stored column a name in a query means."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from nlsql.sql.schema import Table


class StoredColumn(NamedTuple):
    table: str
    name: str

    @property
    def reference(self) -> exp.Column:
        # Unqualified, SQLite would take a quoted name that it cannot find for a string.
        return exp.column(self.name, self.table, quoted=True)

    def values(self) -> exp.Select:
        """The query for its distinct values."""
        return exp.select(self.reference).distinct().from_(exp.table_(self.table, quoted=True))


@dataclass(frozen=True, kw_only=True)
class Resolver:
    """Tells what the names in a query mean."""

    dialect: str
    """Under sqlglot's name for it."""
    tables: Sequence[Table]

    def stored(self, column: exp.Column) -> StoredColumn | None:
        """The stored column that a name means, if that is certain."""
        derived = {cte.alias.casefold() for cte in column.root().find_all(exp.CTE)}
        select = column.find_ancestor(exp.Select)
        while select is not None:
            sources = [
                source
                for source in _sources(select)
                if column.table.casefold() in ("", source.alias_or_name.casefold())
            ]
            tables = [s.name.casefold() for s in sources if isinstance(s, exp.Table)]
            if found := self._columns(set(tables) - derived, column.name):
                return found[0] if len(found) == 1 else None
            if len(tables) < len(sources) or derived.intersection(tables):
                return None  # It may be a subquery's column.
            select = select.find_ancestor(exp.Select)
        return None

    def declared_type(self, column: StoredColumn) -> str:
        columns = next(table.columns for table in self.tables if table.name == column.table)
        return next(own.type for own in columns if own.name == column.name)

    def has_column(self, name: str) -> bool:
        return bool(self._columns({table.name.casefold() for table in self.tables}, name))

    def _columns(self, tables: set[str], name: str) -> list[StoredColumn]:
        return [
            StoredColumn(table.name, column.name)
            for table in self.tables
            if table.name.casefold() in tables
            for column in table.columns
            if column.name.casefold() == name.casefold()
        ]


def _sources(select: exp.Select) -> Iterator[exp.Expr]:
    for clause in (select.args.get("from_"), *(select.args.get("joins") or ())):
        if clause is not None:
            yield clause.this
