"""Looks up tables and views in the `INFORMATION_SCHEMA` of each database that holds one."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from nlsql.engines.catalog import Ask, quoted
from nlsql.engines.connection import InterruptionError, QueryError
from nlsql.engines.warehouse import Described, Place
from nlsql.sql.schema import Column

_COLUMNS = """
    SELECT table_schema, table_name, column_name, data_type
    FROM {database}.INFORMATION_SCHEMA.COLUMNS WHERE {chosen} ORDER BY ordinal_position
"""
# A secure view's definition is NULL, unless the role owns it.
_VIEWS = """
    SELECT table_schema, table_name, '' FROM {database}.INFORMATION_SCHEMA.TABLES
    WHERE {chosen} AND table_type LIKE '%VIEW'
    UNION ALL SELECT table_schema, table_name, COALESCE(view_definition, '')
    FROM {database}.INFORMATION_SCHEMA.VIEWS WHERE {chosen}
    ORDER BY 3
"""
_ABSENT = "does not exist"


def look_up(ask: Ask, places: Collection[Place]) -> list[Described]:
    found = []
    for database in sorted({place.database for place in places}):
        own = [place for place in places if place.database == database]
        schemas, names = _any_of(p.schema for p in own), _any_of(p.name for p in own)
        wanted = {(place.schema.upper(), place.name.upper()) for place in own}
        each = _describe(ask, database, f"table_schema IN {schemas} AND table_name IN {names}")
        found += [d for d in each if (d.place.schema.upper(), d.place.name.upper()) in wanted]
    return found


def look_up_all(ask: Ask, database: str, schema: str | None) -> list[Described]:
    chosen = f"= {_literal(schema)}" if schema else "<> 'INFORMATION_SCHEMA'"
    return _describe(ask, database, f"table_schema {chosen}")


def _describe(ask: Ask, database: str, chosen: str) -> list[Described]:
    parts = {"database": quoted(database), "chosen": chosen}
    try:
        columns = ask(_COLUMNS.format(**parts))
        views = ask(_VIEWS.format(**parts)) if columns else []
    except QueryError as error:
        if _ABSENT in str(error):  # An answer may name any database.
            return []
        raise InterruptionError(f"the tables of {database} cannot be listed: {error}") from None
    declared = defaultdict[tuple[str, str], list[Column]](list)
    for schema, table, name, type_name in columns:
        declared[schema, table].append(Column(name, type_name))
    definitions = {(schema, view): sql for schema, view, sql in views}
    return [
        Described(Place(database, *table), tuple(own), definitions.get(table))
        for table, own in declared.items()
    ]


def _any_of(names: Iterable[str]) -> str:
    """A list may write in any case a name that is stored in lower case."""
    forms = {form for name in names for form in (name, name.upper(), name.lower())}
    return f"({', '.join(map(_literal, sorted(forms)))})"


def _literal(text: str) -> str:
    return quoted(text.replace("\\", "\\\\").replace("\0", ""), "'")
