"""MySQL, through PyMySQL."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from typing import Any

import pymysql  # type: ignore[import-untyped]

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import Volatility, tables_of
from nlsql.engines.connection import InterruptionError, QueryError, Row, require_one_query
from nlsql.engines.copy.targets import STANDARD_TYPES, SourceColumn, SourceTable, Target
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

_COM_RESET_CONNECTION = 0x1F
_TEXT_OPTIONS = ("unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "charset", "collation")
_FLAG_OPTIONS = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")

# By error number. A role with few rights gets 1044 for a database that does not exist.
_NO_DATABASE = {1044, 1049}
_KILLED = {1317, 1927}
_SERVER_FAULTS = {
    *range(1, 1000),  # The operating system's and a storage engine's own numbers.
    *(1004, 1005, 1015, 1016, 1017, 1021, 1024, 1026, 1030),  # A file or a disk fails.
    *(1033, 1034, 1035, 1194, 1195, 1712, 1812, 1814, 1877),  # A table is damaged or gone.
    *(1053, 1135, 1205, 1213, 1226, 1412, 4031),  # A shutdown, a lock, a quota.
    *range(1154, 1162),  # The network.
}
_CLIENT_FAULTS = range(2000, 3000)
_NO_RIGHT = {1044, 1142, 1143, 1227, 1370}
_KINDS: dict[int, ErrorKind] = {1792: "write", 3024: "timeout"}
_KINDS |= dict.fromkeys([1037, 1038, 1041, 1114], "too_large")
# Of syntax and names, so they arise before any row is read.
_BEFORE_ROWS = {1052, 1054, 1055, 1056, 1060, 1064, 1066, 1111, 1140, 1146, 1235, 1248, 1305, 1582}

_VOLATILE = """
    now( curdate curtime sysdate utc_ unix_timestamp rand( random_bytes uuid( uuid_short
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
    SELECT table_name, view_definition FROM information_schema.views WHERE table_schema <> 'sys'
    UNION ALL SELECT routine_name, NULL FROM information_schema.routines
    WHERE routine_schema <> 'sys'
"""
_TIMEZONE = "SELECT IF(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone)"
_SETTINGS = """
    SELECT @@hostname, @@datadir, CURRENT_USER(), @@sql_mode, @@time_zone, @@system_time_zone,
        @@collation_connection, @@div_precision_increment, @@group_concat_max_len,
        @@lc_time_names, @@default_week_format, @@max_allowed_packet, @@optimizer_switch
"""


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> ServerEngine:
    return ServerEngine(ServerUrl.parse(db), MysqlConnection, data_version)


def open_copy_target(db: str, db_id: str) -> Target:
    return _CopyTarget(_connect(ServerUrl.parse(db).filled(db_id)), pymysql.Error)


def _connect(url: ServerUrl) -> Any:
    """Raises `InterruptionError` if the server cannot be reached or refuses."""
    known = (*_TEXT_OPTIONS, *_FLAG_OPTIONS)
    if not url.database or not url.options.keys() <= set(known):
        cause = f"a MySQL URL names a database, and its options are {', '.join(known)}"
        raise InputError("invalid_url", cause, option="db")
    options = {
        name: value.lower() not in ("0", "false", "no") if name in _FLAG_OPTIONS else value
        for name, value in url.options.items()
    }
    if url.host.startswith("/"):
        options.setdefault("unix_socket", url.host)
    if "unix_socket" in options:
        # A socket needs no TLS, and setting that up takes longer than most queries.
        options.setdefault("ssl_disabled", not any(name.startswith("ssl_") for name in options))
    try:
        return pymysql.connect(
            host=url.host,
            port=url.port,
            user=url.user,
            password=url.password.encode(),
            database=url.database,
            connect_timeout=CONNECT_SECONDS,
            program_name="nlsql",
            autocommit=True,
            # The SQL is sent as UTF-8, whatever the URL asks for.
            **{**options, "charset": "utf8mb4"},
        )
    except (pymysql.Error, OSError) as error:
        if error.args[0] in _NO_DATABASE:
            raise NoSuchDatabaseError("the server has no such database for this role") from None
        raise InterruptionError(str(error.args[-1])) from None
    except UnicodeError:
        raise misspelt_url() from None


class MysqlConnection:
    def __init__(self, url: ServerUrl, limits: Limits) -> None:
        self.columns: list[str] = []
        self._url = url
        self._connection = _connect(url)
        # MariaDB skips the versioned comment, and lacks the setting in it. A server's own cap on
        # rows would cut results short without a word.
        self._settings = (
            "SET SESSION sql_select_limit = 18446744073709551615"
            f" /*!50708 , max_execution_time = {backstop_milliseconds(limits)} */"
        )

    def facts(self) -> Facts:
        grants = (re.match(r"GRANT (.*?) ON ", grant) for (grant,) in self._ask("SHOW GRANTS"))
        listed = (re.sub(r" \(.*?\)", "", grant[1]) for grant in grants if grant)
        return Facts(
            name=self._url.database,
            version=self._connection.get_server_info(),
            timezone=self._ask(_TIMEZONE)[0][0],
            origin=[self._url.host, self._url.port, self._ask(_SETTINGS)],
            tables=tables_of(self._ask(_COLUMNS), self._ask(_KEYS)),
            volatility=Volatility(_VOLATILE.split(), self._ask(_DEFINITIONS)),
            can_write=any(set(rights.split(", ")) - _READING_RIGHTS for rights in listed),
        )

    def rows(self, sql: str) -> Generator[Row]:
        require_one_query(sql, "mysql")
        self._ask(self._settings)
        self._ask("START TRANSACTION READ ONLY")
        cursor = self._connection.cursor(pymysql.cursors.SSCursor)
        try:
            # The connection did not ask for several statements, so the server takes one.
            cursor.execute(sql)
            if cursor.description is None:
                raise QueryError("sql", "the statement gives no result", repeatable=False)
            self.columns = [column[0] for column in cursor.description]
            yield from cursor.fetchall_unbuffered()
        except pymysql.Error as error:
            fault = _fault(error)
            if isinstance(fault, QueryError):
                self._reset()
            raise fault from None
        finally:
            # PyMySQL has no public way to drop a result: it would read every row that is left.
            cursor.connection = None
            if self._connection._result:
                self._connection._result.unbuffered_active = False
        # `SLEEP` returns a row when a shutdown ends it, so the rows count only if this succeeds.
        self._reset()

    def cancel(self) -> None:
        with closing(_connect(self._url)) as other:
            other.query(f"KILL {self._connection.thread_id():d}")

    def close(self) -> None:
        with suppress(pymysql.Error):
            self._connection.close()

    def _reset(self) -> None:
        """Rolls back, and drops variables and locks. PyMySQL has no method for this command."""
        try:
            self._connection._execute_command(_COM_RESET_CONNECTION, b"")
            self._connection._read_ok_packet()
        except pymysql.Error as error:
            raise _interruption(error) from None
        collation = self._connection.collation
        self._ask("SET NAMES utf8mb4" + (f" COLLATE {collation}" if collation else ""))

    def _ask(self, sql: str) -> list[Any]:
        """Runs SQL of our own, for whose failure no query is to blame."""
        try:
            with self._connection.cursor() as cursor:
                cursor.execute(sql)
                return list(cursor.fetchall())
        except pymysql.Error as error:
            raise _interruption(error) from None


def _number(error: Exception) -> int:
    return error.args[0] if error.args and isinstance(error.args[0], int) else 0


def _fault(error: Exception) -> QueryError | InterruptionError:
    number = _number(error)
    if not number or number in _KILLED | _SERVER_FAULTS or number in _CLIENT_FAULTS:
        return _interruption(error)
    return QueryError(
        _KINDS.get(number, "sql"),
        str(error.args[-1]),
        may_quote_data=number not in _BEFORE_ROWS | _NO_RIGHT,
        # A right can be granted with no change to the data.
        repeatable=number not in _NO_RIGHT,
    )


def _interruption(error: Exception) -> InterruptionError:
    number = _number(error)
    is_lost = not number or number in _CLIENT_FAULTS
    message = "connection lost" if is_lost else f"MySQL error {number}"
    return InterruptionError(message, was_killed=number in _KILLED)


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
