"""A MySQL server's views, functions and generated columns, as far as the role may see them."""

import re

from nlsql.engines.catalog import Ask, relations_of
from nlsql.engines.server import CONNECT_SECONDS
from nlsql.sql.catalog import Catalog, Routine

_OF_USERS = "NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys')"
# MySQL puts a backslash before each quote of an expression.
_COLUMNS = f"""
    SELECT table_schema, table_name, column_name,
        REPLACE(generation_expression, CHAR(92, 39 USING utf8mb4), '''')
    FROM information_schema.columns WHERE table_schema {_OF_USERS} ORDER BY ordinal_position
"""
_VIEWS = f"""
    SELECT t.table_schema, t.table_name, v.view_definition FROM information_schema.tables t
    LEFT JOIN information_schema.views v USING (table_schema, table_name)
    WHERE t.table_type = 'VIEW' AND t.table_schema {_OF_USERS}
"""
# A role sees each routine that it may call.
_ROUTINES = """
    SELECT DISTINCT routine_name FROM information_schema.routines
    WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys' ORDER BY 1
"""
_SETTINGS = "SELECT DATABASE(), @@lower_case_table_names, @@sql_mode"
_ODD_CHARACTERS = {"ANSI_QUOTES": '"', "NO_BACKSLASH_ESCAPES": "\\"}


def read_catalog(ask: Ask) -> Catalog:
    ask(f"SET SESSION lock_wait_timeout = {CONNECT_SECONDS}")
    [(database, lower_case_names, modes)] = ask(_SETTINGS)
    ask("SET SESSION sql_mode = ''")  # Definitions are printed in the session's mode.
    whole = re.compile(rf"GRANT (ALL|.*\bSELECT)\b.* ON (\*|.{re.escape(database or '')}.)\.\* ")
    grants = (grant.replace("\\", "") for (grant,) in ask("SHOW GRANTS"))
    return Catalog(
        relations=relations_of(ask(_COLUMNS), ask(_VIEWS)),
        search_path=(database or "",),
        routines=tuple(Routine(name) for (name,) in ask(_ROUTINES)),
        # It hides the tables and the columns on which the role has no right.
        is_partial=not any(map(whole.match, grants)),
        tables_ignore_case=bool(lower_case_names),
        odd_characters="".join(_ODD_CHARACTERS.get(mode, "") for mode in modes.split(",")),
    )
