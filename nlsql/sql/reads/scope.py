"""The names that one part of a query can see, and what a column's name reads there."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from nlsql.sql.reads.marks import NOTHING, Marks, Output, Shape, perhaps, union
from nlsql.sql.reads.names import Names, loosely

_WITHOUT_WHOLE_ROWS = ("sqlite", "mysql")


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
                return found[0].shape if len(found) == 1 else found[0].shape.beside(found[1].shape)
        return None

    def has_column(self, name: exp.Expr) -> bool:
        key = self.names.column_key(name)
        return any(source.named(key) for scope in self._outwards() for source in scope.sources)

    def column(self, parts: Sequence[exp.Expr]) -> tuple[Marks, bool]:
        """What `[schema.][table.]column[.field]` reads, and whether the column was found."""
        marks, may_be_hidden = NOTHING, False
        for scope in self._outwards():
            if found := scope._own_column(parts):
                return marks | (perhaps(union(found)) if may_be_hidden else union(found)), True
            # Engines differ in which clauses see an alias, so the search goes on.
            if len(parts) == 1 and (key := self.names.column_key(parts[0])) in scope.aliases:
                marks, may_be_hidden = marks | scope.aliases[key], True
            for source in scope._sources_named(parts[:-1]) or scope.sources * (len(parts) == 1):
                marks |= source.shape.others or NOTHING
                may_be_hidden |= source.is_vague
        if self.names.dialect not in _WITHOUT_WHOLE_ROWS and (row := self.row(parts[-1:])):
            return marks | row.whole_row, True
        if len(parts) > 1 and self.names.dialect == "postgres" and (row := self.row(parts[:-1])):
            marks |= perhaps(row.whole_row)  # There, `c.to_json` means `to_json(c)`.
        is_alias = len(parts) == 1 and self.names.column_key(parts[0]) in self.aliases
        return marks, is_alias

    def misspelt(self, name: exp.Expr) -> Marks:
        """The columns that a name was meant for, if only its letter case or its table is wrong."""
        wanted = loosely(name.name)
        columns = (c for s in self._outwards() for own in s.sources for c in own.shape.columns)
        return union(column.marks for column in columns if loosely(column.name) == wanted)

    def _own_column(self, parts: Sequence[exp.Expr]) -> list[Marks]:
        for at in reversed(range(min(len(parts), 4))):
            key = self.names.column_key(parts[at])
            sources = self._sources_named(parts[:at]) if at else self.sources
            if found := [marks for source in sources for marks in source.named(key)]:
                return found
        return []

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
