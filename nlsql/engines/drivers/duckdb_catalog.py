"""A DuckDB database's views, macros and generated columns."""

from nlsql.engines.catalog import Ask, relations_of
from nlsql.sql.catalog import Catalog, Routine

# A generated column's expression stands as its default. A true default names no column.
_COLUMNS = """
    SELECT schema_name, table_name, column_name, column_default FROM duckdb_columns()
    WHERE database_name = current_database() AND NOT internal AND column_name IS NOT NULL
    ORDER BY column_index
"""
_VIEWS = """
    SELECT schema_name, view_name, sql FROM duckdb_views()
    WHERE database_name = current_database() AND NOT internal
"""
_MACROS = """
    SELECT function_name, if(function_type = 'macro', 'SELECT ', '') || macro_definition
    FROM duckdb_functions() WHERE NOT internal
"""


def read_catalog(ask: Ask) -> Catalog:
    [(database,)] = ask("SELECT current_database()")
    return Catalog(
        relations=relations_of(ask(_COLUMNS), ask(_VIEWS)),
        database=database,
        search_path=("main",),
        routines=tuple(Routine(*row) for row in ask(_MACROS)),
    )
