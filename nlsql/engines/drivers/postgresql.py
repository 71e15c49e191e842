"""PostgreSQL, through psycopg."""

import re
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Conninfo, ExecStatus, Format, TransactionStatus

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import quoted, tables_of
from nlsql.engines.cells import opaque
from nlsql.engines.connection import (
    InterruptionError,
    NoRoomError,
    Row,
    require_one_query,
)
from nlsql.engines.copy.targets import SourceTable, Target
from nlsql.engines.drivers.postgresql_catalog import read_catalog
from nlsql.engines.drivers.postgresql_clock import CLOCK
from nlsql.engines.drivers.postgresql_errors import fault_of, interruption
from nlsql.engines.drivers.postgresql_hold import BEGIN, ExportedSnapshot, joining
from nlsql.engines.drivers.postgresql_row_security import RowSecurity
from nlsql.engines.idle import IdleConnections
from nlsql.engines.server import (
    CONNECT_SECONDS,
    Facts,
    NoSuchDatabaseError,
    ServerEngine,
    Terms,
    backstop_milliseconds,
    misspelt_url,
)
from nlsql.engines.url import ServerUrl
from nlsql.engines.variation import Sources
from nlsql.errors import InputError, StrPath
from nlsql.sql.catalog import Catalog

# What would let the same query on the same data differ from itself: workers that add up floats in
# any order, a scan that joins another midway, and an index that returns a random part of its rows.
_STEADY = {
    "max_parallel_workers_per_gather": "0",
    "synchronize_seqscans": "off",
    "gin_fuzzy_search_limit": "0",
}
# Foreign partitions that answer in any order.
_STEADY_SINCE_14 = {"enable_async_append": "off"}

# The catalog lists the volatile functions. These are "stable": fixed only within one query.
_VOLATILE = """
    now today tomorrow yesterday age( statement_timestamp transaction_timestamp
    pg_ txid_ inet_client_port current_setting
"""
_WIDER_THAN_PYTHON = ("date", "time", "timetz", "timestamp", "timestamptz", "interval")

_RELATIONS = """
    WITH relation AS (
        SELECT c.oid, c.relkind, c.relname,
            CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text
                 ELSE n.nspname || '.' || c.relname END AS name
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
            AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')
    )
"""
_COLUMNS = f"""{_RELATIONS}
    SELECT r.name, a.attname, format_type(a.atttypid, a.atttypmod)
    FROM relation r JOIN pg_attribute a ON a.attrelid = r.oid
    WHERE a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum
"""
_KEYS = f"""{_RELATIONS}
    SELECT r.name, k.conname, own.attname, parent.name, theirs.attname
    FROM pg_constraint k JOIN relation r ON r.oid = k.conrelid
    CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY AS part(own, theirs, position)
    JOIN pg_attribute own ON (own.attrelid, own.attnum) = (k.conrelid, part.own)
    LEFT JOIN relation parent ON parent.oid = k.confrelid
    LEFT JOIN pg_attribute theirs ON (theirs.attrelid, theirs.attnum) = (k.confrelid, part.theirs)
    WHERE k.contype = 'p' OR parent.oid IS NOT NULL ORDER BY k.conname, part.position
"""
_DEFINITIONS = f"""{_RELATIONS}
    SELECT relname, pg_get_viewdef(oid), 'view' FROM relation WHERE relkind = 'v'
    UNION ALL
    SELECT relname, pg_get_expr(polqual, polrelid), 'row security of'
    FROM pg_policy JOIN relation ON relation.oid = polrelid WHERE polqual IS NOT NULL AND {{pinned}}
    UNION ALL
    SELECT proname, concat_ws(' ', prosrc, pg_get_function_arguments(oid), {{body}}), 'function'
    FROM pg_proc WHERE {{pinned}}
        AND pronamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')
"""
_VOLATILE_FUNCTIONS = """
    SELECT DISTINCT proname::text FROM pg_proc
    WHERE provolatile = 'v' OR (provolatile = 's' AND pronamespace <> 'pg_catalog'::regnamespace)
"""
_CAN_WRITE = f"""{_RELATIONS}
    SELECT pg_has_role('pg_write_server_files', 'MEMBER')
        OR pg_has_role('pg_execute_server_program', 'MEMBER')
        OR has_database_privilege(current_database(), 'CREATE')
        OR EXISTS (SELECT FROM relation WHERE has_table_privilege(oid, 'DELETE, TRUNCATE')
            OR has_any_column_privilege(oid, 'INSERT, UPDATE'))
"""
_SETTINGS = """
    SELECT name, setting FROM pg_settings
    WHERE category ~ '^(Client Connection Defaults|Query Tuning|Version and Platform)'
        OR name IN ('TimeZone', 'DateStyle', 'search_path')
    UNION ALL SELECT 'role', current_user ORDER BY 1
"""
# All that decides which rows a role sees. `pg_settings` omits a team's own, such as a tenant.
_VISIBILITY = """
    SELECT setconfig::text FROM pg_db_role_setting
    WHERE setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    UNION ALL SELECT (rolname, rolsuper, rolbypassrls)::text FROM pg_roles
    WHERE pg_has_role(oid, 'USAGE')
    UNION ALL SELECT (oid, relowner, relforcerowsecurity)::text FROM pg_class WHERE relrowsecurity
    UNION ALL SELECT (polrelid, polpermissive, polroles, md5(polqual::text))::text FROM pg_policy
    ORDER BY 1
"""


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> ServerEngine:
    def hold(url: ServerUrl, stands_still: bool, idle: IdleConnections) -> ExportedSnapshot:
        key = url.host, url.database, *url.options.items()
        return ExportedSnapshot(lambda: _connect(url), stands_still, idle, key)

    return ServerEngine(ServerUrl.parse(db), PostgresqlConnection, data_version, hold)


def open_copy_target(db: str, db_id: str) -> Target:
    return _CopyTarget(_connect(ServerUrl.parse(db).filled(db_id)), psycopg.Error)


def _connect(url: ServerUrl) -> psycopg.Connection[Any]:
    """Raises `InterruptionError` if the server cannot be reached or refuses."""
    known = {option.keyword.decode() for option in Conninfo.get_defaults()}
    url.require_known_options(known, "PostgreSQL takes libpq's options")
    parts = {"host": url.host, "port": url.port, "user": url.user, "password": url.password}
    parameters: dict[str, Any] = {
        "application_name": "nlsql",
        "connect_timeout": CONNECT_SECONDS,
        **{name: value for name, value in (parts | {"dbname": url.database}).items() if value},
        **url.options,
        "client_encoding": "UTF8",
    }
    try:
        return psycopg.connect(autocommit=True, prepare_threshold=None, **parameters)
    except psycopg.Error as error:
        # libpq gives no SQLSTATE for a failed connection.
        if re.search(r'database ".*" does not exist', str(error)):
            raise NoSuchDatabaseError("the server has no such database") from None
        is_full = re.search("too many (connections|clients)|connection slots", str(error))
        raise (NoRoomError if is_full else InterruptionError)(
            str(error).partition("\n")[0]
        ) from None
    except UnicodeError:
        raise misspelt_url() from None


class PostgresqlConnection:
    def __init__(self, url: ServerUrl, terms: Terms) -> None:
        self.columns: list[str] = []
        self._url = url
        self._clock, self.hold, limits = terms.clock, terms.hold, terms.limits
        self._connection = _connect(url)
        self._row_security = RowSecurity(self._connection)
        self._sent: str | None = None
        self._is_streaming = False
        for name in (*_WIDER_THAN_PYTHON, "json", "jsonb"):
            self._connection.adapters.register_loader(name, _TolerantLoader)
        settings = {
            "statement_timeout": backstop_milliseconds(limits),
            # A longer wait would use up the query's time. It starts afresh instead.
            "lock_timeout": max(1, round(min(limits.timeout / 20, 1) * 1000)),
            **_STEADY,
            **(_STEADY_SINCE_14 if self._connection.info.server_version >= 140000 else {}),
            **({"TimeZone": f"'{self._clock.timezone}'"} if self._clock.timezone else {}),
        }
        # The settings are local, so that none reaches another client of a pooler.
        self._settings = "".join(f"; SET LOCAL {k} = {value}" for k, value in settings.items())

    def facts(self) -> Facts:
        info = self._connection.info
        # Reading a view's definition waits for a lock on its tables.
        self._ask(f"BEGIN READ ONLY; SET LOCAL lock_timeout = '{CONNECT_SECONDS}s'")
        self._set_zone()
        [(schema, timezone)] = self._ask("SELECT current_schema(), current_setting('TimeZone')")
        if schema is None and "search_path" in self._url.options.get("options", ""):
            raise NoSuchDatabaseError("the database has no such schema")
        facts = Facts(
            url=self._url_of_host(),
            name=info.dbname,
            version=(info.parameter_status("server_version") or "").partition(" ")[0],
            timezone=timezone,
            origin=[info.host, info.port, info.options, *map(self._ask, (_SETTINGS, _VISIBILITY))],
            tables=tables_of(self._ask(_COLUMNS), self._ask(_KEYS)),
            sources=self._sources(),
            can_write=self._ask(_CAN_WRITE)[0][0],
        )
        self._ask("ROLLBACK")
        return facts

    def begin(self) -> None:
        self._sent = None
        self._start_transaction()

    def rows(self, sql: str) -> Generator[Row]:
        require_one_query(sql, "postgresql")
        self._sent, self._is_streaming = sql, True
        try:
            with self._connection.cursor() as cursor:
                # `stream` uses the extended protocol, in which the server takes one statement.
                yield from cursor.stream(sql.encode())
            # The cursor forgets the columns of an empty result, and the server does not.
            result = self._connection.pgconn.describe_prepared(b"")
            names = (result.fname(column) or b"" for column in range(result.nfields))
            self.columns = [name.decode(errors="replace") for name in names]
        except psycopg.Error as error:
            self._is_streaming = False
            raise (interruption if self._connection.closed else fault_of)(error) from None
        self._is_streaming = False

    def finish(self) -> None:
        if self._is_streaming:
            return  # The pool drops a connection whose result was not read to its end.
        try:
            if self._sent is not None and self._holds_locks_to_check(self._sent):
                self._row_security.check(self._sent)
        except psycopg.Error as error:
            raise interruption(error) from None
        self._ask("ROLLBACK")
        self._ask("DISCARD ALL")

    def catalog(self) -> Catalog:
        return read_catalog(self._ask)

    def cancel(self) -> None:
        self._connection.cancel_safe(timeout=CONNECT_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def _set_zone(self) -> None:
        if zone := self._clock.timezone:
            try:
                self._connection.execute("SELECT set_config('TimeZone', %s, true)", [zone])
            except psycopg.errors.InvalidParameterValue:
                cause = f"the server does not know the time zone {zone}"
                raise InputError("invalid_option", cause, option="timezone") from None
            except psycopg.Error as error:
                raise interruption(error) from None

    def _sources(self) -> Sources:
        has_bodies = self._connection.info.server_version >= 140000
        definitions = _DEFINITIONS.format(
            pinned=self._clock.moment is not None,
            body="pg_get_function_sqlbody(oid)" if has_bodies else "NULL",
        )
        volatile = [name for (name,) in self._ask(_VOLATILE_FUNCTIONS)]
        return Sources([*_VOLATILE.split(), *volatile], self._ask(definitions), CLOCK)

    def _start_transaction(self) -> None:
        if self.hold is None:
            self._ask(BEGIN + self._settings)
            return
        token = self.hold.token
        try:
            self._connection.execute((joining(token) + self._settings).encode())
        except psycopg.Error as error:
            if error.diag.source_file != "snapmgr.c":
                raise interruption(error) from None
            self._ask("ROLLBACK")
            self.hold.renew(token)
            self._ask(joining(self.hold.token) + self._settings)

    def _holds_locks_to_check(self, sql: str) -> bool:
        """Hidden rows can also cause an error, such as a division by zero."""
        if self._connection.info.transaction_status != TransactionStatus.INERROR:
            return self._row_security.is_in_use
        # The error released the query's locks. Parsing takes them again, and runs nothing.
        self._ask("ROLLBACK")
        self._start_transaction()
        return (
            self._row_security.is_in_use
            and self._connection.pgconn.prepare(b"", sql.encode()).status == ExecStatus.COMMAND_OK
        )

    def _url_of_host(self) -> ServerUrl:
        info, url = self._connection.info, self._url
        if "," not in url.host + url.options.get("hostaddr", ""):
            return url
        options = {**url.options, "hostaddr": info.hostaddr}
        return replace(url, host=info.host, port=str(info.port), options=options)

    def _ask(self, sql: str) -> list[Any]:
        """Runs SQL of our own, for whose failure no query is to blame."""
        try:
            cursor = self._connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise interruption(error) from None


class _TolerantLoader(Loader):
    """Loads as psycopg does, and keeps the server's text of what it cannot, such as `infinity`."""

    def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
        super().__init__(oid, context)
        usual = psycopg.adapters.get_loader(oid, Format.TEXT)
        assert usual is not None
        self._load = usual(oid, context).load

    def load(self, data: Buffer) -> object:
        try:
            return self._load(data)
        except (psycopg.DataError, ArithmeticError, RuntimeError, ValueError):
            text = bytes(data).decode(errors="replace")
            return opaque(psycopg.adapters.types[self.oid].name, text)


class _CopyTarget(Target):
    folds_names = True
    longest_name = 63

    def insert(self, table: SourceTable, rows: Sequence[Row]) -> None:
        with self._cursor.copy(f"COPY {quoted(table.name)} FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)
