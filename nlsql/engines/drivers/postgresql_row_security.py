"""Refuses a query that read a table of which row security shows no row.

On such a table, right and wrong queries give the same result. A role that sees some rows, as a
tenant does, is left alone.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import psycopg
from psycopg.rows import class_row

from nlsql.engines.connection import InterruptionError
from nlsql.engines.drivers.postgresql_errors import fault_of
from nlsql.errors import InputError

# Until its transaction ends, a query holds a lock on all that it read, also by a view or function.
_READ = """
    WITH held AS (
        SELECT c.oid, c.relname, c.relnamespace, c.relkind, c.relowner, c.reloptions,
            c.relrowsecurity, c.relforcerowsecurity
        FROM pg_class c WHERE c.oid IN (SELECT relation FROM pg_locks WHERE pid = pg_backend_pid())
    ), guarded AS (
        SELECT t.*, ARRAY(
            SELECT r.oid FROM pg_roles r WHERE r.rolsuper OR r.rolbypassrls
                OR (pg_has_role(r.oid, t.relowner, 'USAGE') AND NOT t.relforcerowsecurity)
        ) AS exempt
        FROM held t WHERE t.relrowsecurity AND NOT EXISTS (
            -- Through its parent, a partition's own policies do not apply.
            SELECT FROM pg_inherits JOIN held ON held.oid = inhparent WHERE inhrelid = t.oid
        )
    ), viewed AS (
        SELECT DISTINCT d.refobjid AS base, v.oid, v.relowner, EXISTS (
            SELECT FROM pg_options_to_table(v.reloptions)
            WHERE CASE option_name WHEN 'security_invoker' THEN option_value::bool END
        ) AS is_invoker
        FROM held v JOIN pg_rewrite w ON w.ev_class = v.oid
        JOIN pg_depend d ON (d.classid, d.objid) = ('pg_rewrite'::regclass, w.oid)
        WHERE v.relkind = 'v'
    )
    SELECT t.oid, t.oid::regclass::text AS name, t.relnamespace::regnamespace::text AS schema,
        row_security_active(t.oid) AS binds_role,
        EXISTS (SELECT FROM viewed WHERE base = t.oid AND is_invoker) AS has_invoker_view,
        EXISTS (SELECT FROM viewed WHERE base = t.oid) OR EXISTS (
            SELECT FROM pg_proc f WHERE f.prosecdef AND f.proowner = ANY(t.exempt) AND (
                strpos(lower(f.prosrc), lower(t.relname)) > 0
                OR f.oid IN (SELECT objid FROM pg_depend WHERE refobjid = t.oid)
            )
        ) AS has_other_way,
        ARRAY(
            SELECT oid::regclass::text FROM viewed
            WHERE base = t.oid AND NOT is_invoker AND relowner <> ALL(t.exempt)
        ) AS bound_views,
        ARRAY(
            SELECT oid::regclass::text FROM held
            WHERE relkind = 'v' AND has_table_privilege(oid, 'SELECT')
        ) AS open_views
    FROM guarded t
"""
_PARTS = """
    WITH RECURSIVE part AS (
        SELECT %s::oid AS oid
        UNION SELECT inhrelid FROM pg_inherits JOIN part ON inhparent = part.oid
    )
    SELECT relname, pg_relation_size(oid) > 0 OR relkind = 'f'
    FROM part JOIN pg_class USING (oid)
"""


class _Guarded(NamedTuple):
    """A table with row security that a query read."""

    oid: int
    name: str
    """As SQL, with its schema only if it needs one."""
    schema: str
    binds_role: bool
    """Its policies apply where our role reads it directly."""
    has_invoker_view: bool
    """The query used a view that reads it as our role."""
    has_other_way: bool
    """A view, or a function whose owner is exempt, may be how the query came to it."""
    bound_views: list[str]
    """The query's views on it whose owners its policies apply to."""
    open_views: list[str]
    """All the query's views that our role may read directly."""

    def is_read_as_role(self, sql: str) -> bool:
        schema, name = (re.escape(part.replace('"', "")) for part in (self.schema, self.name))
        is_named = re.search(rf"(?i)(?<![\w.])({schema}\.)?{name}(?!\w)", sql.replace('"', ""))
        return bool(is_named) or self.has_invoker_view or not self.has_other_way


class RowSecurity:
    """The checks for one connection. A method raises `psycopg.Error` if the server fails."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._connection = connection
        self._passed: set[tuple[int, str]] = set()

    @cached_property
    def is_in_use(self) -> bool:
        return bool(self._ask("SELECT 1 FROM pg_class WHERE relrowsecurity LIMIT 1"))

    def check(self, sql: str) -> None:
        """Call it in the transaction that read `sql`, which is then fit only to be rolled back."""
        with self._connection.cursor(row_factory=class_row(_Guarded)) as cursor:
            tables = cursor.execute(_READ).fetchall()
        for table in tables:
            if table.binds_role and table.is_read_as_role(sql):
                self._require_rows(table, table.name, [f"SELECT FROM {table.name}"])
            for view in table.bound_views:
                # An inner view may be open to us only through an outer one.
                ways = [view] if view in table.open_views else table.open_views
                self._require_rows(table, view, [f"SELECT * FROM {way}" for way in ways])

    def _require_rows(self, table: _Guarded, way: str, probes: Sequence[str]) -> None:
        if (table.oid, way) in self._passed:
            return
        parts = self._connection.execute(_PARTS, [table.oid]).fetchall()
        stored = {name for name, has_pages in parts if has_pages}
        finding = "hides every row of"
        try:
            if not stored or any(self._scans_a_row(probe, stored) for probe in probes):
                self._passed.add((table.oid, way))
                return
        except psycopg.Error as error:
            if isinstance(fault_of(error), InterruptionError):
                raise
            finding = f"gives an error ({type(error).__name__}) on"
        through = "" if way == table.name else f" behind the view {way}"
        cause = (
            f"row security {finding} {table.name}{through}, so a wrong answer could match. Use a "
            "role that sees its rows, or set the tenant in the URL, as in "
            "?options=-c%20app.tenant%3D7"
        )
        raise InputError("hidden_rows", cause, table=table.name)

    def _scans_a_row(self, query: str, tables: set[str]) -> bool:
        """Goes by the plan's own counts, since a view that counts gives a row even of nothing."""
        # A plan gives rows per loop, rounded, so an inner scan that finds few would show none.
        self._ask("SET LOCAL enable_nestloop = off; SET LOCAL jit = off")
        for limit in ("1", "ALL"):
            [([explained],)] = self._ask(f"EXPLAIN (ANALYZE, FORMAT JSON) {query} LIMIT {limit}")
            scans = (n for n in _nodes(explained["Plan"]) if n.get("Relation Name") in tables)
            if any(scan["Actual Rows"] for scan in scans):
                return True
        return False

    def _ask(self, sql: str) -> list[Any]:
        cursor = self._connection.execute(sql.encode())
        return cursor.fetchall() if cursor.description else []


def _nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("Plans", ()):
        yield from _nodes(child)
