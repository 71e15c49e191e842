"""MySQL and MariaDB, through PyMySQL."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pymysql  # type: ignore[import-untyped]

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import tables_of
from nlsql.engines.connection import (
    BusyError,
    InterruptionError,
    QueryError,
    Row,
    require_one_query,
)
from nlsql.engines.copy.targets import STANDARD_TYPES, SourceColumn, SourceTable, Target
from nlsql.engines.drivers.mysql_catalog import read_catalog
from nlsql.engines.drivers.mysql_clock import CLOCK, SessionClock
from nlsql.engines.drivers.mysql_errors import NO_DATABASE, fault_of, interruption, number_of
from nlsql.engines.drivers.mysql_options import arguments_of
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
from nlsql.errors import StrPath
from nlsql.sql.catalog import Catalog

_COM_RESET_CONNECTION = 0x1F

_VOLATILE = """
    now( curdate curtime sysdate utc_ unix_timestamp rand( random_bytes uuid( uuid_short sys_guid
    sleep( benchmark( connection_id found_rows row_count last_insert_id load_file
    get_lock is_free_lock is_used_lock performance_schema sys mysql
"""
_READING_RIGHTS = {"USAGE", "SELECT", "SHOW VIEW", "SHOW DATABASES"}

_COLUMNS = """
    SELECT table_name, column_name, column_type FROM information_schema.columns
    WHERE table_schema = DATABASE() ORDER BY ordinal_position
"""
_KEYS = """
    SELECT table_name, constraint_name, column_name, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = DATABASE()
        AND (constraint_name = 'PRIMARY' OR referenced_table_name IS NOT NULL)
    ORDER BY constraint_name, ordinal_position
"""
_DEFINITIONS = """
    SELECT table_name, view_definition, 'view' FROM information_schema.views
    WHERE table_schema <> 'sys'
    UNION ALL SELECT routine_name, routine_definition, 'function' FROM information_schema.routines
    WHERE routine_schema <> 'sys'
"""
_TIMEZONE = "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)"
_SETTINGS = """
    SELECT @@hostname, @@datadir, CURRENT_USER(), @@sql_mode, @@time_zone, @@system_time_zone,
        @@collation_connection, @@div_precision_increment, @@group_concat_max_len,
        @@lc_time_names, @@default_week_format, @@max_allowed_packet, @@optimizer_switch,
        @@init_connect, @@max_sort_length
"""
_IS_WAITING = """
    SELECT 1 FROM information_schema.processlist
    WHERE id = {:d} AND state RLIKE '^(Waiting for .*(lock|flush)|User lock)$'
"""


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> ServerEngine:
    return ServerEngine(ServerUrl.parse(db), MysqlConnection, data_version)


def open_copy_target(db: str, db_id: str) -> Target:
    return _CopyTarget(_connect(ServerUrl.parse(db).filled(db_id)), pymysql.Error)


def _connect(url: ServerUrl) -> Any:
    """Raises `InterruptionError` if the server cannot be reached or refuses."""
    try:
        return pymysql.connect(
            **arguments_of(url),
            connect_timeout=CONNECT_SECONDS,
            program_name="nlsql",
            autocommit=True,
        )
    except (pymysql.Error, OSError) as error:
        if number_of(error) in NO_DATABASE:
            raise NoSuchDatabaseError("the server has no such database for this role") from None
        raise InterruptionError(str(error.args[-1])) from None
    except UnicodeError:
        raise misspelt_url() from None


class MysqlConnection:
    def __init__(self, url: ServerUrl, terms: Terms) -> None:
        self.columns: list[str] = []
        self._url = url
        self._connection = _connect(url)
        self._is_mariadb = "MariaDB" in self._connection.get_server_info()
        self._is_streaming = self._is_spent = False
        self._has_init_connect: bool | None = None
        self._clock = SessionClock(terms.clock, self._ask)
        backstop = backstop_milliseconds(terms.limits)
        settings = [
            f"max_statement_time = {backstop / 1000}"
            if self._is_mariadb
            else f"max_execution_time = {backstop}",
            # A server's own cap on rows would cut results short without a word.
            "sql_select_limit = 18446744073709551615",
            # A longer wait would use up the query's time. It starts afresh instead.
            "lock_wait_timeout = 1, innodb_lock_wait_timeout = 1",
        ]
        self._begin = [
            f"SET SESSION {', '.join(settings)}",
            # Other levels read what is not committed, or wait for it.
            "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
            "START TRANSACTION READ ONLY",
        ]

    def facts(self) -> Facts:
        self._ask(f"SET SESSION lock_wait_timeout = {CONNECT_SECONDS}")
        self._clock.check(self._url)
        grants = (re.match(r"GRANT (.*?) ON ", grant) for (grant,) in self._ask("SHOW GRANTS"))
        listed = (re.sub(r" \(.*?\)", "", grant[1]) for grant in grants if grant)
        definitions = self._ask(_DEFINITIONS)
        routines = [name for name, _, kind in definitions if kind == "function"]
        return Facts(
            url=self._url,
            name=self._url.database,
            version=self._connection.get_server_info(),
            timezone=self._ask(_TIMEZONE)[0][0],
            origin=[self._url.host, self._url.port, self._ask(_SETTINGS)],
            tables=tables_of(self._ask(_COLUMNS), self._ask(_KEYS)),
            sources=Sources([*_VOLATILE.split(), *routines], definitions, CLOCK),
            can_write=any(set(rights.split(", ")) - _READING_RIGHTS for rights in listed),
        )

    def begin(self) -> None:
        if self._is_spent:
            self.close()
            self._connection, self._is_spent = _connect(self._url), False
        for statement in self._begin:
            self._ask(statement)
        self._clock.set()

    def rows(self, sql: str) -> Generator[Row]:
        require_one_query(sql, "mysql")
        self._is_streaming = True
        cursor = self._connection.cursor(pymysql.cursors.SSCursor)
        try:
            # The connection did not ask for several statements, so the server takes one.
            cursor.execute(sql)
            if cursor.description is None:
                raise QueryError("sql", "the statement gives no result", repeatable=False)
            self.columns = [column[0] for column in cursor.description]
            yield from cursor.fetchall_unbuffered()
        except pymysql.Error as error:
            self._is_streaming = False
            raise fault_of(error, is_mariadb=self._is_mariadb) from None
        finally:
            # PyMySQL has no public way to drop a result: it would read every row that is left.
            cursor.connection = None
            if self._connection._result:
                self._connection._result.unbuffered_active = False
        self._is_streaming = False

    def finish(self) -> None:
        if self._is_streaming:
            return  # The pool drops a connection whose result was not read to its end.
        # `SLEEP` returns a row when a shutdown ends it, so the rows count only if this succeeds.
        self._reset()
        # A reset also drops what `init_connect` set, and only a new connection runs that again.
        if self._has_init_connect is None:
            self._has_init_connect = bool(self._ask("SELECT @@init_connect")[0][0])
        self._is_spent = self._has_init_connect

    def catalog(self) -> Catalog:
        return read_catalog(self._ask)

    def cancel(self) -> None:
        thread = self._connection.thread_id()
        with closing(_connect(self._url)) as other:
            # The server waits a second for a lock, which may be longer than the time limit.
            was_waiting = other.query(_IS_WAITING.format(thread))
            other.query(f"KILL {thread:d}")
        if was_waiting:
            raise BusyError("another session holds a lock")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _reset(self) -> None:
        """Rolls back, and drops variables and locks. PyMySQL has no method for this command."""
        try:
            self._connection._execute_command(_COM_RESET_CONNECTION, b"")
            self._connection._read_ok_packet()
        except pymysql.Error as error:
            raise interruption(error) from None
        collation = self._connection.collation
        self._ask("SET NAMES utf8mb4" + (f" COLLATE {collation}" if collation else ""))

    def _ask(self, sql: str) -> list[Any]:
        """Runs SQL of our own, for whose failure no query is to blame."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql)
                return list(cursor.fetchall())
        except pymysql.Error as error:
            raise interruption(error) from None


class _CopyTarget(Target):
    longest_name = 4 * 64  # It counts 64 characters, and refuses a longer name by itself.
    _mark = "`"
    _types = STANDARD_TYPES | {"text": "LONGTEXT", "blob": "LONGBLOB", "timestamp": "DATETIME"}
    _schema = "DATABASE()"

    def begin(self) -> None:
        # In any other mode, MySQL changes a value that does not fit.
        self._cursor.execute("SET SESSION sql_mode = 'STRICT_ALL_TABLES', autocommit = 0")

    def insert(self, table: SourceTable, rows: Sequence[Row]) -> None:
        # The rows are escaped here, since `executemany` takes a `%` in a name for a parameter.
        values = ", ".join(self._cursor.mogrify("%s", [row]) for row in rows)
        self._cursor.execute(f"INSERT INTO {self._quoted(table.name)} VALUES {values}")

    def undo(self) -> None:
        if not self._connection.open:  # Ctrl-C closes it.
            self._connection.connect()
        super().undo()
        # CREATE TABLE commits, so a rollback leaves the tables.
        for name in self.created:
            self._cursor.execute(f"DROP TABLE {self._quoted(name)}")

    def _type(self, column: SourceColumn, table: SourceTable) -> str:
        # A key needs a length.
        if column.name in table.primary_key and column.type in ("text", "blob"):
            return f"{'VARCHAR' if column.type == 'text' else 'VARBINARY'}({column.longest or 1})"
        return super()._type(column, table)
