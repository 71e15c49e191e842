"""Holds a query against the names in `must_read` and `must_not_read`."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace
from sqlglot import Dialect

from nlsql.settings import nearest
from nlsql.sql.catalog import Catalog, Relation
from nlsql.sql.parse import sqlglot_dialect
from nlsql.sql.reads.marks import Doubt, Marks, doubt, perhaps
from nlsql.sql.reads.names import Names, loosely, parts_of
from nlsql.sql.reads.tracer import UNPARSED, Tracer

# For SQL of no stated dialect. Both ignore letter case, and between them they parse most SQL.
_LENIENT_DIALECTS = ("duckdb", "sqlite")


class Findings(NamedTuple):
    forbidden: tuple[str, ...]
    lacking: tuple[str, ...]
    doubt: str | None


class Checker:
    """For one database. `listed` has all the lists' names, and `golds` all the golds' SQL.

    Where the catalog may lack a listed name, that name is taken to exist. Where it does not tell
    views from tables, what the lists and the golds name is taken to be a table.
    """

    def __init__(
        self, catalog: Catalog, dialect: str | None, listed: Iterable[str], golds: Iterable[str]
    ) -> None:
        name = sqlglot_dialect(dialect or "")
        dialects = [name] if name and Dialect.get(name) else _LENIENT_DIALECTS
        self._known = Names(catalog, dialects[0])
        listed, trusted = list(listed), set()
        if catalog.is_partial:
            for absent in (name for name in listed if not self.has(name)):
                catalog = _presuming(absent, Names(catalog, dialects[0]))
        if not catalog.knows_views or catalog.routines is None:
            words = re.findall(r'"([^"]+)"|`([^`]+)`|(\w+)', " ".join(golds))
            trusted = {loosely("".join(word)) for word in words}
            trusted |= {loosely(part.name) for name in listed for part in parts_of(name)}
        self._tracers = [Tracer(Names(catalog, each), trusted) for each in dialects]
        self._meanings = cache(self._tracers[0].names.listed)
        self._marks = cache(self._trace)

    def has(self, name: str) -> bool:
        return bool(self._known.listed(name))

    def nearest(self, name: str) -> str | None:
        """The table or column that a wrong name is most like."""
        catalog, names = self._known.catalog, []
        for relation in catalog.relations:
            forms = [f"{relation.schema}.{relation.name}"] * bool(relation.schema)
            forms += [relation.name] * (relation.schema in catalog.search_path)
            names += [*forms, *(f"{form}.{c}" for form in forms for c in relation.columns)]
        bare = (n for n in reversed(names) if loosely(n).endswith(f".{loosely(name)}"))
        return next(bare, None) or nearest(name, names)

    def check(self, sql: str, must_read: Sequence[str], must_not_read: Sequence[str]) -> Findings:
        """A name that the database does not have is passed over."""
        used, named = self._marks(sql)
        reasons = sorted(mark.reason for mark in used | named if isinstance(mark, Doubt))
        forbidden = [name for name in must_not_read if self._meanings(name) & (used | named)]
        unread = [n for n in must_read if self._meanings(n) and not self._meanings(n) & used]
        lacking = [name for name in unread if not (reasons or self._may_read(name, used))]
        unsure = [name for name in must_not_read if self._may_read(name, used | named)]
        unsure = [name for name in (*unsure, *unread) if name not in (*forbidden, *lacking)]
        if not (unsure or any(map(self._meanings, must_not_read))):
            reasons = []
        reasons += [f"it may or may not read {name}" for name in unsure]
        return Findings(_distinct(forbidden), _distinct(lacking), next(iter(reasons), None))

    def _may_read(self, name: str, marks: Marks) -> bool:
        return not marks.isdisjoint(perhaps(Marks(self._meanings(name))))

    def _trace(self, sql: str) -> tuple[Marks, Marks]:
        """What the result depends on, and what the text names."""
        for tracer in self._tracers:
            shape, named = tracer.trace(sql)
            if shape.always != doubt(UNPARSED):
                break
        return shape.everything, named


def _presuming(name: str, names: Names) -> Catalog:
    """The catalog with all that the name could stand for: a table, and a column of a table."""
    catalog, parts = names.catalog, parts_of(name)
    relations = {(relation.schema, relation.name): relation for relation in catalog.relations}
    for table, columns in ((parts, []), (parts[:-1], parts[-1:])):
        if not table:
            continue
        has_schema = len(table) > 1 and catalog.knows_views
        schema = table[-2].name if has_schema else catalog.search_path[0]
        known = names.relation(table) or Relation(schema, table[-1].name, ())
        more = tuple(map(names.column_key, columns))
        presumed = replace(known, columns=known.columns + more, is_partial=True)
        relations[known.schema, known.name] = presumed
    return replace(catalog, relations=tuple(relations.values()))


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))
