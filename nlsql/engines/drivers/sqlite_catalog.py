"""A SQLite database's views and generated columns."""

import re
from collections.abc import Sequence
from typing import Any

from nlsql.engines.execution import Engine, Limits, Query
from nlsql.errors import InputError
from nlsql.sql.catalog import Catalog, Relation

_WHOLE = Limits(timeout=600, keep_rows=2**31, keep_bytes=2**31)
_DEFINITIONS = "SELECT name, type, sql FROM sqlite_schema WHERE type IN ('table', 'view')"
_GENERATED = """
    SELECT t.name, c.name FROM sqlite_schema t, pragma_table_xinfo(t.name) c
    WHERE t.type = 'table' AND t.rootpage > 0 AND c.hidden > 1
"""
# These show the text of another table.
_BORROWS_ROWS = re.compile(r"(?is)\bcontent\s*=\s*['\"`\[]?\w|\busing\s+fts\d(vocab|aux)")


def read_catalog(engine: Engine, db_id: str) -> Catalog:
    tables = engine.describe(db_id).tables
    definitions = {name: (kind, sql) for name, kind, sql in _ask(engine, db_id, _DEFINITIONS)}
    generated = {(table, column) for table, column in _ask(engine, db_id, _GENERATED)}
    virtual = [name for name, (_, sql) in definitions.items() if sql.startswith("CREATE VIRTUAL")]
    # A virtual table keeps its rows in tables such as `<its name>_content`.
    shadows = tuple(f"{name}_" for name in virtual)
    relations = []
    for table in tables:
        name, (kind, sql) = table.name, definitions[table.name]
        is_opaque = _BORROWS_ROWS.search(sql) if name in virtual else name.startswith(shadows)
        integers = [(column.name,) for column in table.columns if column.type.upper() == "INTEGER"]
        relations.append(
            Relation(
                "main",
                name,
                columns=tuple(column.name for column in table.columns),
                view=sql if kind == "view" else "" if is_opaque else None,
                generated={c.name: sql for c in table.columns if (name, c.name) in generated},
                row_id=table.primary_key[0] if table.primary_key in integers else None,
            )
        )
    return Catalog(relations=tuple(relations), search_path=("main",), routines=())


def _ask(engine: Engine, db_id: str, sql: str) -> Sequence[Sequence[Any]]:
    [(_, ended)] = (own for batch in engine.run([Query(db_id, sql)], _WHOLE, 1) for own in batch)
    if ended.rows is None:
        raise InputError("corrupt_database", f"the schema of {db_id} cannot be read")
    return ended.rows.values()
