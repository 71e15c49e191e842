"""A PostgreSQL database's views, partitions and functions, whatever the role may read."""

from nlsql.engines.catalog import Ask, relations_of
from nlsql.engines.server import CONNECT_SECONDS
from nlsql.sql.catalog import Catalog, Routine

_RELATIONS = """
    WITH relation AS (
        SELECT c.oid, c.relkind, n.nspname, c.relname
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND n.nspname !~ '^(pg_|information_schema$)'
    )
"""
# A generated column's expression stands as its default. A true default names no column.
_COLUMNS = f"""{_RELATIONS}
    SELECT r.nspname, r.relname, a.attname,
        CASE WHEN d.adbin::text LIKE '%{{VAR %' THEN pg_get_expr(d.adbin, d.adrelid) END
    FROM relation r JOIN pg_attribute a ON a.attrelid = r.oid
    LEFT JOIN pg_attrdef d ON (d.adrelid, d.adnum) = (a.attrelid, a.attnum)
    WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_VIEWS = f"""{_RELATIONS}
    SELECT nspname, relname, pg_get_viewdef(oid) FROM relation WHERE relkind IN ('v', 'm')
"""
_PARENTS = f"""{_RELATIONS}
    SELECT own.nspname, own.relname, parent.nspname, parent.relname FROM pg_inherits
    JOIN relation own ON own.oid = inhrelid JOIN relation parent ON parent.oid = inhparent
"""
# Only an extension is believed when it calls a function immutable, and so unable to read a table.
_ROUTINES = """
    WITH routine AS (
        SELECT p.oid, p.proname, EXISTS (
            SELECT FROM pg_depend
            WHERE (classid, objid, deptype) = ('pg_proc'::regclass, p.oid, 'e')
        ) AS is_packaged, p.provolatile
        FROM pg_proc p
        WHERE p.oid >= 16384 AND p.prorettype <> 'trigger'::regtype
    )
    SELECT proname FROM routine WHERE NOT (is_packaged AND provolatile = 'i')
    UNION SELECT oprname FROM pg_operator JOIN routine ON routine.oid = oprcode
    WHERE NOT is_packaged ORDER BY 1
"""
_SETTINGS = """
    SELECT current_database(), current_schemas(false)::text[],
        current_setting('standard_conforming_strings')::boolean
"""


def read_catalog(ask: Ask) -> Catalog:
    # Reading a view's definition waits for a lock on its tables.
    ask(f"BEGIN READ ONLY; SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'")
    [(database, search_path, has_standard_strings)] = ask(_SETTINGS)
    catalog = Catalog(
        relations=relations_of(ask(_COLUMNS), ask(_VIEWS), ask(_PARENTS)),
        database=database,
        search_path=tuple(search_path),
        routines=tuple(Routine(name) for (name,) in ask(_ROUTINES)),
        odd_characters="" if has_standard_strings else "\\",
    )
    ask("ROLLBACK")
    return catalog
