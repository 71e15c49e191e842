"""The names that one part of a query can see, and what a column's name reads there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

from sqlglot import exp

from nlsql.sql.reads.marks import NOTHING, Marks, Output, Shape, perhaps, union
from nlsql.sql.reads.names import Names, loosely

_WITHOUT_WHOLE_ROWS = ("sqlite", "mysql", "trino", "clickhouse")


@dataclass(frozen=True)
class Source:
    """One item of a FROM clause."""

    alias: str
    shape: Shape
    schema: str | None = None
    """That of a table with no alias, which `schema.table.column` can then name."""
    hidden: tuple[Output, ...] = ()
    """Columns that `*` leaves out."""
    is_vague: bool = False
    """It is a table that may have a column of any name."""

    def named(self, name: str) -> list[Marks]:
        return self.shape.named(name) or Shape(self.hidden).named(name)


@dataclass
class Scope:
    names: Names
    outer: "Scope | None" = None
    ctes: Mapping[str, Shape] = field(default_factory=dict)
    sources: list[Source] = field(default_factory=list)
    star: Shape = field(default_factory=Shape)
    """The sources, joined."""
    aliases: dict[str, Marks] = field(default_factory=dict)
    """Those of the select list."""

    def inner(self) -> "Scope":
        return Scope(self.names, self, self.ctes)

    def row(self, parts: Sequence[exp.Expr]) -> Shape | None:
        """The source that `[schema.]table` names."""
        for scope in self._outwards():
            if found := scope._sources_named(parts):
                return reduce(Shape.beside, (source.shape for source in found))
        return None

    def visible(self) -> list[Source]:
        return [source for scope in self._outwards() for source in scope.sources]

    def has_column(self, name: exp.Expr) -> bool:
        key = self.names.column_key(name)
        return any(source.named(key) for source in self.visible())

    def column(self, parts: Sequence[exp.Expr]) -> tuple[Marks, bool]:
        """What `[schema.][table.]column[.field]` reads, and whether the column was found."""
        if len(parts) == 1:
            return self._bare(parts[0])
        marks, is_found = self._search(parts[:1], parts[1])
        for at in range(2, min(len(parts), 4)):
            more, is_also_found = self._search(parts[:at], parts[at])
            marks, is_found = marks | more, is_found or is_also_found
        if self.names.dialect == "postgres" and not is_found and (row := self.row(parts[:-1])):
            return marks | perhaps(row.whole_row), False  # There, `c.to_json` means `to_json(c)`.
        as_struct, is_struct = self._search((), parts[0])
        if not is_found:
            return marks | as_struct, is_struct
        has_structs = self.names.dialect not in (*_WITHOUT_WHOLE_ROWS, "postgres")
        return marks | (perhaps(as_struct) if has_structs and is_struct else NOTHING), True

    def misspelt(self, name: exp.Expr) -> Marks:
        """The columns that a name was meant for, if only its letter case or its table is wrong."""
        wanted = loosely(name.name)
        columns = (c for s in self._outwards() for own in s.sources for c in own.shape.columns)
        return union(column.marks for column in columns if loosely(column.name) == wanted)

    def _bare(self, name: exp.Expr) -> tuple[Marks, bool]:
        """A column, an alias of the select list, or a table's whole row."""
        marks, is_found = self._search((), name)
        is_alias = self.names.column_key(name) in self.aliases
        if is_found or self.names.dialect in _WITHOUT_WHOLE_ROWS or not (row := self.row([name])):
            return marks, is_found or is_alias
        if not is_alias:
            return marks | row.whole_row, True
        # As in `SELECT count(*) AS orders FROM orders HAVING orders > 1`.
        place = name.find_ancestor(exp.AggFunc, exp.Anonymous, exp.Having, exp.Select)
        is_sure = isinstance(place, exp.Having) and self.names.dialect != "postgres"
        return marks if is_sure else marks | perhaps(row.whole_row), True

    def _search(self, table: Sequence[exp.Expr], name: exp.Expr) -> tuple[Marks, bool]:
        key, marks, may_be_hidden = self.names.column_key(name), NOTHING, False
        for scope in self._outwards():
            sources = scope._sources_named(table) if table else scope.sources
            if found := [own for source in sources for own in source.named(key)]:
                return marks | (perhaps(union(found)) if may_be_hidden else union(found)), True
            # Engines differ in which clauses see an alias, so the search goes on.
            if not table and key in scope.aliases:
                marks, may_be_hidden = marks | scope.aliases[key], True
            marks |= union(source.shape.others or NOTHING for source in sources)
            may_be_hidden |= any(source.is_vague for source in sources)
        return marks, False

    def _sources_named(self, parts: Sequence[exp.Expr]) -> list[Source]:
        if not parts:
            return []
        keys = [self.names.table_key(part) for part in parts]
        found = [source for source in self.sources if source.alias == keys[-1]]
        if len(keys) == 1:
            return found
        database = self.names.table_key(self.names.catalog.database)
        in_schema = [source for source in found if source.schema in (keys[-2], "")]
        return in_schema or (found if keys[-2] == database else [])

    def _outwards(self) -> Iterator["Scope"]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.outer
