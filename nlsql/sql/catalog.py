"""What it takes to tell which tables and columns a query reads, as any engine can describe it."""

from collections.abc import Iterable, Mapping
from typing import Self

from msgspec import Struct

from nlsql.sql.schema import Table


class Relation(Struct, frozen=True, eq=False):
    """A table or a view. Its names are spelt as the engine stores them."""

    schema: str
    """Or `database.schema`, outside the catalog's own database."""
    name: str
    columns: tuple[str, ...]
    view: str | None = None
    """A view's query or its `CREATE VIEW`, or empty if that is hidden. `None` for a table."""
    generated: Mapping[str, str] = {}
    """For each generated column, its expression or the table's whole `CREATE TABLE`."""
    parents: tuple[tuple[str, str], ...] = ()
    """The schema and the name of each table that it is a partition or an heir of."""
    row_id: str | None = None
    """The column that SQLite's `rowid` stands for."""
    is_partial: bool = False
    """It may have more columns than these."""


class Routine(Struct, frozen=True):
    """A function, macro or operator that is not built in."""

    name: str
    query: str | None = None
    """What it stands for, if it is a macro. Any other may read anything."""


class Catalog(Struct, frozen=True, kw_only=True):
    relations: tuple[Relation, ...] = ()
    database: str = ""
    search_path: tuple[str, ...] = ("",)
    """The schemas in which a bare name is looked for."""
    routines: tuple[Routine, ...] | None = None
    """`None` if they are not known: then any function that sqlglot lacks may read anything."""
    knows_views: bool = True
    """Otherwise, any of the relations may be a view."""
    is_partial: bool = False
    """There may be tables and columns that it does not list."""
    tables_ignore_case: bool | None = None
    """Where that is a setting of the server, and no rule of the dialect."""
    odd_characters: str = ""
    """Those that a setting makes the server read in its own way, as ANSI_QUOTES does `"`."""

    @classmethod
    def of_tables(cls, tables: Iterable[Table]) -> Self:
        """For an engine that tells no more than its tables, each as `name` or `schema.name`."""
        relations = (
            Relation(*table.name.rpartition(".")[::2], tuple(c.name for c in table.columns))
            for table in tables
        )
        return cls(relations=tuple(relations), knows_views=False)
