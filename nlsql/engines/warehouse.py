"""A server with no read-only transaction, a queue, and a catalogue too large to describe whole.

Its connection calls `require_pure_query` before it sends anything, marks each query with
`QUERY_TAG`, keeps a `Stopwatch`, and raises `OutageError` for what a later try may cure.
"""

import os
import threading
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from nlsql.engines.catalog import quoted
from nlsql.engines.connection import InterruptionError, QueuedConnection, patiently
from nlsql.engines.execution import Batch, Limits, Needs, Query
from nlsql.engines.pinning import Pinned
from nlsql.engines.server import Facts, ServerConnection, ServerEngine, Terms, refusal
from nlsql.engines.url import ServerUrl
from nlsql.engines.variation import Variation
from nlsql.snapshot.header import Database
from nlsql.sql.catalog import Catalog, Relation
from nlsql.sql.mentions import Name, tables_in, tables_listed, tables_recorded
from nlsql.sql.schema import Column, Table

QUERY_TAG = f"nlsql-{os.urandom(4).hex()}"
"""Marks this process's queries in the service's history and on its bill."""

_FIRST_RETRIES = 2

_T = TypeVar("_T")


class Place(NamedTuple):
    """A table's full name. A project or a catalog is a `database`, and a dataset a `schema`."""

    database: str
    schema: str
    name: str


class Described(NamedTuple):
    place: Place
    columns: tuple[Column, ...]
    view: str | None = None
    """As in `Relation`."""


class WarehouseConnection(ServerConnection, QueuedConnection, Protocol):
    """Its `facts` hold no tables and no views, and its `catalog` no relations.

    The catalog's `database` and `search_path` say where a short name is looked for.
    """

    def look_up(self, places: Collection[Place] | None) -> list[Described]:
        """Those that exist and that the role can see, in any letter case where that is cheap.

        With `None`, all that the URL names: its schema, or else its database.
        """


@dataclass
class _Known:
    """What has been looked up in one database."""

    frame: Catalog
    focus: set[Place] | None = None
    tables: tuple[Table, ...] | None = None
    """Those that identify the database. They never change, whatever else is looked up."""
    found: dict[Place, Described] = field(default_factory=dict)
    asked: set[Place] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)

    def places(self, names: Iterable[Name], home: Place | None = None) -> set[Place]:
        """A view's short names are looked for beside it, at `home`."""
        database = home.database if home else self.frame.database
        schemas = [home.schema] if home else self.frame.search_path
        full = (
            (*(database, schema)[: 3 - len(name)], *name)
            for name in names
            for schema in schemas or [""]
        )
        return {Place(*parts) for parts in full if all(parts)}

    def table(self, own: Described) -> Table:
        """It is named as briefly as a query could name it."""
        parts = list(own.place)
        if own.place.database == self.frame.database:
            parts = parts[2 if (own.place.schema,) == self.frame.search_path[:1] else 1 :]
        return Table(".".join(quoted(p) if "." in p else p for p in parts), own.columns)

    def relation(self, own: Described) -> Relation:
        database, schema, name = own.place
        schema = schema if database == self.frame.database else f"{database}.{schema}"
        return Relation(schema, name, tuple(column.name for column in own.columns), own.view)


class WarehouseEngine(ServerEngine):
    """A database is identified by the tables in its `focus`. With none, by all that its URL names.

    Any other table or view is looked up when a query first names it.
    """

    needs_focus = True

    def __init__(
        self,
        url: ServerUrl,
        connect: Callable[[ServerUrl, Terms], WarehouseConnection],
        data_version: str | None,
        dialect: str,
    ) -> None:
        super().__init__(url, connect, data_version)
        self._connect_warehouse = connect
        self._dialect = dialect
        self._known: dict[str, _Known] = {}
        self._lock = threading.RLock()

    def focus(self, needs: Mapping[str, Needs]) -> None:
        wanted: dict[str, set[Place]] = {}
        for db_id, own in needs.items():
            names = tables_listed(own.listed, self._dialect) | tables_recorded(own.tables)
            names = names.union(*(tables_in(sql, self._dialect) for sql in own.golds))
            key = self._key(db_id)
            wanted.setdefault(key, set()).update(self._known[key].places(names))
        for key, places in wanted.items():
            if self._known[key].focus is None:
                self._known[key].focus = places

    def foresee(self, queries: Iterable[Query]) -> None:
        with self._lock:
            texts: dict[str, set[str]] = {}
            for db_id, sql in queries:
                if sql not in self._known[key := self._key(db_id)].texts:
                    texts.setdefault(key, set()).add(sql)
            for key, own in texts.items():
                known = self._known[key]
                names = {name for sql in own for name in tables_in(sql, self._dialect)}
                if places := known.places(names) - known.asked:
                    self._learn(key, places)
                known.texts |= own

    def describe(self, db_id: str) -> Database:
        key = self._key(db_id)
        with self._lock:
            if (known := self._known[key]).tables is None:
                found = {own.place: own for own in self._learn(key, known.focus)}
                known.tables = tuple(known.table(found[place]) for place in sorted(found))
                self._facts[key] = with_fields(self._facts[key], tables=known.tables)
        return super().describe(db_id)

    def catalog(self, db_id: str) -> Catalog:
        known = self._known[self._key(db_id)]
        return replace(known.frame, relations=tuple(map(known.relation, known.found.values())))

    def known_tables(self, db_id: str) -> tuple[Table, ...]:
        with self._lock:
            known = self._known[self._key(db_id)]
            return tuple(known.table(known.found[place]) for place in sorted(known.found))

    def pinned(self, query: Query) -> Pinned:
        self.foresee([query])
        return super().pinned(query)

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        # A view may read the clock or chance, which decides what is pinned and what is cached.
        self.foresee(queries)
        return super().run(queries, limits, jobs)

    def _read_facts(self, key: str) -> Facts:
        url = self._url.filled(key)
        facts, frame = self._ask(url, lambda connection: (connection.facts(), connection.catalog()))
        self._known[key] = _Known(frame)
        return facts

    def _learn(self, key: str, places: set[Place] | None) -> list[Described]:
        """Returns what is at `places`, and also looks up all that their views are built on."""
        known, facts = self._known[key], self._facts[key]

        def with_sources(connection: WarehouseConnection) -> tuple[list[Described], ...]:
            asked = known.asked | (places or set())
            first = connection.look_up(places)
            everything, latest = list(first), first
            while deeper := self._sources(known, latest) - asked:
                asked |= deeper
                everything += (latest := connection.look_up(deeper))
            known.asked = asked
            return first, everything

        try:
            first, everything = self._ask(facts.url, with_sources)
        except InterruptionError as error:
            raise refusal(facts.url, error) from None
        known.found |= {own.place: own for own in everything}
        views = [
            (p.name, own.view, "view") for p, own in known.found.items() if own.view is not None
        ]
        sources = with_fields(facts.sources, definitions=[*facts.sources.definitions, *views])
        self._variations[key] = Variation(sources, self._clock.moment)
        return first

    def _sources(self, known: _Known, described: Iterable[Described]) -> set[Place]:
        views = (own for own in described if own.view)
        each = (known.places(tables_in(v.view or "", self._dialect), v.place) for v in views)
        return set[Place]().union(*each)

    def _ask(self, url: ServerUrl, ask: Callable[[WarehouseConnection], _T]) -> _T:
        def attempt() -> _T:
            with closing(self._connect_warehouse(url, Terms(Limits(), self._clock))) as connection:
                return ask(connection)

        # A service that has never answered is more likely misspelt than down.
        return patiently(attempt, retries=None if self._known else _FIRST_RETRIES)
