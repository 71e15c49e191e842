"""PostgreSQL, through psycopg."""

import re
from collections.abc import Generator, Sequence
from typing import Any

import psycopg
from psycopg.abc import AdaptContext, Buffer
from psycopg.adapt import Loader
from psycopg.pq import Conninfo, Format

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import Volatility, quoted, tables_of
from nlsql.engines.cells import opaque
from nlsql.engines.connection import (
    ONE_STATEMENT,
    InterruptionError,
    QueryError,
    Row,
    require_one_query,
)
from nlsql.engines.copy.targets import SourceTable, Target
from nlsql.engines.execution import Limits
from nlsql.engines.server import (
    CONNECT_SECONDS,
    Facts,
    NoSuchDatabaseError,
    ServerEngine,
    backstop_milliseconds,
    misspelt_url,
)
from nlsql.engines.url import ServerUrl
from nlsql.errors import InputError, StrPath
from nlsql.snapshot.model import ErrorKind

# By SQLSTATE, or its class.
_KILLED = ("57014", "57P01")
_SERVER_FAULTS = ("08000", "08003", "08006", "40", "53", "55P03", "57", "58030", "XX001", "XX002")
_KINDS: dict[str, ErrorKind] = {"25006": "write"}
_KINDS |= dict.fromkeys(["53200", "53400", "54000"], "too_large")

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
    SELECT relname, pg_get_viewdef(oid) FROM relation WHERE relkind = 'v'
    UNION ALL
    SELECT proname, NULL FROM pg_proc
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


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> ServerEngine:
    return ServerEngine(ServerUrl.parse(db), PostgresqlConnection, data_version)


def open_copy_target(db: str, db_id: str) -> Target:
    return _CopyTarget(_connect(ServerUrl.parse(db).filled(db_id)), psycopg.Error)


def _connect(url: ServerUrl) -> psycopg.Connection[Any]:
    """Raises `InterruptionError` if the server cannot be reached or refuses."""
    if not url.options.keys() <= {option.keyword.decode() for option in Conninfo.get_defaults()}:
        raise InputError("invalid_url", "the URL has an option that libpq lacks", option="db")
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
        raise InterruptionError(str(error).partition("\n")[0]) from None
    except UnicodeError:
        raise misspelt_url() from None


class PostgresqlConnection:
    def __init__(self, url: ServerUrl, limits: Limits) -> None:
        self.columns: list[str] = []
        self._url = url
        self._begin = (
            f"BEGIN READ ONLY; SET LOCAL statement_timeout = {backstop_milliseconds(limits)}"
        )
        self._connection = _connect(url)
        for name in (*_WIDER_THAN_PYTHON, "json", "jsonb"):
            self._connection.adapters.register_loader(name, _TolerantLoader)

    def facts(self) -> Facts:
        info = self._connection.info
        [(schema,)] = self._ask("SELECT current_schema()")
        if schema is None and "search_path" in self._url.options.get("options", ""):
            raise NoSuchDatabaseError("the database has no such schema")
        return Facts(
            name=info.dbname,
            version=(info.parameter_status("server_version") or "").partition(" ")[0],
            timezone=self._ask("SHOW TimeZone")[0][0],
            origin=[info.host, info.port, self._ask(_SETTINGS)],
            tables=tables_of(self._ask(_COLUMNS), self._ask(_KEYS)),
            volatility=Volatility(_VOLATILE.split(), self._ask(_DEFINITIONS)),
            can_write=self._ask(_CAN_WRITE)[0][0],
        )

    def rows(self, sql: str) -> Generator[Row]:
        require_one_query(sql, "postgresql")
        self._ask(self._begin)
        try:
            with self._connection.cursor() as cursor:
                # `stream` uses the extended protocol, in which the server takes one statement.
                yield from cursor.stream(sql.encode())
            # The cursor forgets the columns of an empty result, and the server does not.
            result = self._connection.pgconn.describe_prepared(b"")
            names = (result.fname(column) or b"" for column in range(result.nfields))
            self.columns = [name.decode(errors="replace") for name in names]
        except psycopg.Error as error:
            fault = self._fault(error)
            if isinstance(fault, QueryError):
                self._reset()
            raise fault from None
        self._reset()

    def cancel(self) -> None:
        self._connection.cancel_safe(timeout=CONNECT_SECONDS)

    def close(self) -> None:
        self._connection.close()

    def _reset(self) -> None:
        self._ask("ROLLBACK")
        self._ask("DISCARD ALL")

    def _ask(self, sql: str) -> list[Any]:
        """Runs SQL of our own, for whose failure no query is to blame."""
        try:
            cursor = self._connection.execute(sql.encode())
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise _interruption(error) from None

    def _fault(self, error: psycopg.Error) -> QueryError | InterruptionError:
        state, diagnosis = error.sqlstate or "", error.diag
        if self._connection.closed or (state.startswith(_SERVER_FAULTS) and state not in _KINDS):
            return _interruption(error)
        if state == "42601" and diagnosis.source_function == "exec_parse_message":
            return QueryError("sql", ONE_STATEMENT)
        return QueryError(
            _KINDS.get(state, "sql"),
            diagnosis.message_primary or str(error),
            # An error with a place in the text arose before any row was read.
            may_quote_data=diagnosis.statement_position is None,
            # A right can be granted with no change to the data.
            repeatable=state not in ("", "42501"),
        )


def _interruption(error: psycopg.Error) -> InterruptionError:
    message = f"{type(error).__name__}, SQLSTATE {error.sqlstate}" if error.sqlstate else None
    return InterruptionError(message or "connection lost", was_killed=error.sqlstate in _KILLED)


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
