"""Describes Trino's tables. A filter on their names keeps a connector from listing all the rest."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

from trino.exceptions import TrinoQueryError

from nlsql.engines.catalog import quoted
from nlsql.engines.drivers.trino_errors import is_denial
from nlsql.engines.warehouse import Described, Place
from nlsql.sql.mentions import tables_in
from nlsql.sql.schema import Column

# Past 100 names, Trino stops passing such a filter on.
_NAMES_AT_ONCE = 50
_COLUMNS = """
    SELECT table_schema, table_name, column_name, data_type
    FROM {catalog}.information_schema.columns WHERE {wanted} ORDER BY ordinal_position
"""
# `information_schema` takes a materialized view for a table.
_VIEWS = """
    SELECT * FROM (
        SELECT table_schema, table_name, view_definition FROM {catalog}.information_schema.views
        UNION ALL SELECT schema_name, name, definition FROM system.metadata.materialized_views
        WHERE catalog_name = {catalog_name}
        UNION ALL SELECT table_schema, table_name, '' FROM {catalog}.information_schema.tables
        WHERE table_type = 'VIEW'
    ) WHERE {wanted} ORDER BY view_definition NULLS FIRST
"""


class Ask(Protocol):
    def __call__(self, sql: str, beside: Place | None = None) -> list[list[Any]]:
        """Runs SQL of our own, whose short names are looked for beside a table if one is given."""


def select_if_found(ask: Ask, select: str, catalog: str, schema: str) -> Sequence[Sequence[Any]]:
    """The row of a SELECT with no FROM, or none if the catalog or the schema is out of sight."""
    schemas = f"{quoted(catalog)}.information_schema.schemata"
    wanted = _text(schema or "information_schema")
    return _in_sight(ask, f"{select} FROM {schemas} WHERE schema_name = {wanted}")


def describe_all(ask: Ask, catalog: str, schema: str) -> list[Described]:
    wanted = f"= {_text(schema)}" if schema else "<> 'information_schema'"
    return [*_described(ask, catalog, f"table_schema {wanted}")]


def describe(ask: Ask, places: Collection[Place]) -> list[Described]:
    by_schema = defaultdict[tuple[str, str], list[str]](list)
    for catalog, schema, name in sorted(places):
        by_schema[catalog.lower(), schema.lower()].append(_text(name.lower()))
    found: list[Described] = []
    for (catalog, schema), names in by_schema.items():
        for at in range(0, len(names), _NAMES_AT_ONCE):
            some = ", ".join(names[at : at + _NAMES_AT_ONCE])
            wanted = f"table_schema = {_text(schema)} AND table_name IN ({some})"
            found += _described(ask, catalog, wanted)
    return found


def _described(ask: Ask, catalog: str, wanted: str) -> Iterator[Described]:
    blanks = {"catalog": quoted(catalog), "catalog_name": _text(catalog), "wanted": wanted}
    columns = defaultdict[Place, list[Column]](list)
    for schema, table, name, type_name in _in_sight(ask, _COLUMNS.format(**blanks)):
        columns[Place(catalog, schema, table)].append(Column(name, type_name))
    if not columns:
        return
    views = {Place(catalog, *name): sql or "" for *name, sql in ask(_VIEWS.format(**blanks))}
    for place, own in columns.items():
        view = views.get(place)
        is_misleading = view and not _reads_beside_it(ask, place, view)
        yield Described(place, tuple(own), "" if is_misleading else view)


def _reads_beside_it(ask: Ask, place: Place, definition: str) -> bool:
    """A view's short names belong to the schema that its author was in, which Trino does not show.

    They are taken to be beside the view only if the planner then finds the same tables.
    """
    if all(len(name) == len(place) for name in tables_in(definition, "trino")):
        return True
    try:
        whole = f"SELECT * FROM {'.'.join(map(quoted, place))}"
        return _inputs(ask, whole, place) == _inputs(ask, definition, place)
    except TrinoQueryError as error:
        if error.error_type != "USER_ERROR":
            raise
        return False


def _inputs(ask: Ask, query: str, beside: Place) -> set[str]:
    [[plan]] = ask(f"EXPLAIN (TYPE IO, FORMAT JSON) {query}", beside)
    return {json.dumps(own["table"]) for own in json.loads(plan)["inputTableColumnInfos"]}


def _in_sight(ask: Ask, sql: str) -> Sequence[Sequence[Any]]:
    try:
        return ask(sql)
    except TrinoQueryError as error:
        if error.error_name == "CATALOG_NOT_FOUND" or is_denial(error):
            return []
        raise


def _text(name: str) -> str:
    return quoted(name, "'")
