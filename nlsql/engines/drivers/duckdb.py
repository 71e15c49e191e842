"""DuckDB files."""

import json
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from nlsql.engines.cache import Cache
from nlsql.engines.catalog import Volatility, quoted, tables_of
from nlsql.engines.connection import (
    ONE_STATEMENT,
    ONLY_QUERIES,
    WRITE_REFUSED,
    QueryError,
    Row,
    require_one_query,
)
from nlsql.engines.copy.targets import SourceTable, Target
from nlsql.engines.execution import Batch, Engine, Limits, Query
from nlsql.engines.files import FileEngine
from nlsql.engines.pool import Pool
from nlsql.engines.url import PLACEHOLDER, path_of
from nlsql.errors import InputError, StrPath
from nlsql.snapshot.header import Database
from nlsql.sql.schema import Table

_FETCHED_ROWS = 256

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # With no folder to spill into, a query's memory is bounded and it leaves no file.
    "temp_directory": "",
    # With more, ties and sums of floats come out differently from run to run.
    "threads": 1,
}
# The machine's own time zone would make a cached result wrong elsewhere.
_LOCK = (
    "SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false; SET lock_configuration = true"
)

_VOLATILE = """
    now today age( ago( get_current_time get_current_timestamp transaction_timestamp current_
    random setseed uuid( uuidv4 uuidv7 gen_random_uuid sample sleep_ms txid_current write_log pg_
"""
# Any other table function may read or change the state of the instance.
_IMPURE_FUNCTIONS = """
    SELECT DISTINCT function_name || '(' FROM duckdb_functions() WHERE function_type = 'table'
        AND function_name NOT IN ('range', 'generate_series', 'unnest', 'json_each', 'json_tree')
"""
_NAME = "if(schema_name = 'main', '', schema_name || '.') ||"
_COLUMNS = f"""
    SELECT {_NAME} table_name, column_name, data_type FROM duckdb_columns()
    WHERE database_name = current_database() ORDER BY column_index
"""
_KEYS = f"""
    SELECT {_NAME} table_name, constraint_index, unnest(constraint_column_names),
        {_NAME} referenced_table, unnest(referenced_column_names)
    FROM duckdb_constraints()
    WHERE database_name = current_database() AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')
"""
_DEFINITIONS = """
    SELECT view_name, sql FROM duckdb_views() WHERE NOT internal
    UNION ALL SELECT function_name, macro_definition FROM duckdb_functions() WHERE NOT internal
"""


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> Engine:
    return DuckdbEngine(path_of(db), cache)


def open_copy_target(db: str, db_id: str) -> Target:
    path = Path(str(path_of(db)).replace(PLACEHOLDER, db_id))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = duckdb.connect(path.absolute(), config={"autoinstall_known_extensions": False})
    except OSError as error:
        raise InputError.unwritable(path, error) from error
    except duckdb.Error as error:
        cause = f"cannot be opened by DuckDB: {_first_line(error)}"
        raise InputError("unwritable_file", cause, file=path) from None
    return _CopyTarget(connection, duckdb.Error)


class DuckdbEngine(FileEngine):
    name = "duckdb"
    version = duckdb.__version__

    def __init__(self, location: Path, cache: Cache) -> None:
        super().__init__(location, cache)
        self._volatility: dict[str, Volatility] = {}

    def describe(self, db_id: str) -> Database:
        path = self._paths[db_id]
        digest = self._digest(path)
        key = ["schema", self.name, self.version, digest]
        tables, impure, definitions = json.loads(self._cache.remember(key, lambda: _inspect(path)))
        self._volatility[db_id] = Volatility([*_VOLATILE.split(), *impure], definitions)
        return Database(digest, msgspec.convert(tables, tuple[Table, ...]))

    def origin(self, db_id: str) -> str:
        # A query may name the catalog, which is named after the file.
        return self._paths[db_id].name

    def _execute(
        self, queries: Sequence[Query], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        pool = Pool(
            queries,
            limits,
            connect=lambda db_id: DuckdbConnection(self._paths[db_id], limits),
            is_volatile=lambda query: self._volatility[query.db_id].affects(query.sql),
        )
        return pool.run(jobs)

    def _pending_log(self, path: Path) -> Path | None:
        log = Path(f"{path.resolve()}.wal")
        return log if log.exists() else None


class DuckdbConnection:
    """An instance of its own, since the memory limit and the settings belong to an instance."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.columns: list[str] = []
        self._path = path
        self._limits = limits
        config = _CONFIG | {"memory_limit": f"{limits.max_memory}B"}
        self._instance = self._cursor = duckdb.connect(":memory:", config=config)
        try:
            literal = quoted(str(path.absolute()), "'")
            # A catalog is named after its file, and the instance's own is `memory`.
            alias = " AS memory_db" if path.name.lower().partition(".")[0] == "memory" else ""
            self._instance.execute(f"ATTACH {literal}{alias} (TYPE duckdb, READ_ONLY); {_LOCK}")
            [(name,)] = self.ask("SELECT database_name FROM duckdb_databases() WHERE readonly")
            self._use = f"USE {quoted(name)}"
            self._instance.execute(self._use)
        except duckdb.Error as error:
            self._instance.close()
            raise _broken(path, error) from None

    def ask(self, sql: str) -> list[Any]:
        return self._instance.execute(sql).fetchall()

    def rows(self, sql: str) -> Generator[Row]:
        require_one_query(sql, "duckdb")
        # PIVOT names its columns after values.
        names_are_data = re.search(r"\bpivot", sql, re.IGNORECASE) is not None
        # A cursor is a connection of its own, whose temporary objects end with it.
        with closing(self._instance.cursor()) as self._cursor:
            try:
                self._check(sql)
                self._cursor.execute(self._use).execute(sql)
                self.columns = [column[0] for column in self._cursor.description]
                while rows := self._cursor.fetchmany(_FETCHED_ROWS):
                    yield from rows
            except duckdb.Error as error:
                raise self._fault(error, names_are_data) from None
        if names_are_data and self._limits.keep_rows == 0:
            self.columns = [f"column{position}" for position in range(len(self.columns))]

    def cancel(self) -> None:
        with suppress(duckdb.ConnectionException):  # The query has just ended.
            self._cursor.interrupt()

    def close(self) -> None:
        self._instance.close()

    def _check(self, sql: str) -> None:
        # One PIVOT is several statements to some versions' parsers, so semicolons are counted.
        text = sql.encode()
        marks = b"".join(text[at : at + 1] for at, _ in duckdb.tokenize(sql))
        statements = self._cursor.extract_statements(sql)
        if len(statements) > 1 and b";" in marks.strip(b";"):
            raise QueryError("sql", ONE_STATEMENT)
        if not statements or statements[-1].type.name not in ("SELECT", "MULTI"):
            raise QueryError("sql", ONLY_QUERIES)

    def _fault(self, error: duckdb.Error, names_are_data: bool) -> Exception:
        message = _first_line(error)
        if isinstance(error, duckdb.OutOfMemoryException) or "Out of Memory Error" in str(error):
            megabytes = self._limits.max_memory >> 20
            return QueryError("too_large", f"the query is too large for {megabytes} MiB of memory")
        if isinstance(error, duckdb.IOException) and re.search("Corrupt|not read", message):
            return _broken(self._path, error)
        if "attached in read-only mode" in message:
            return QueryError("write", WRITE_REFUSED)
        of_text = duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException
        is_before_rows = isinstance(error, of_text) and "\nLINE " in str(error)
        return QueryError(
            "sql",
            message,
            may_quote_data=names_are_data or not is_before_rows,
            # These leave the instance unusable.
            repeatable=not isinstance(error, duckdb.InternalException | duckdb.FatalException),
        )


class _CopyTarget(Target):
    def insert(self, table: SourceTable, rows: Sequence[Row]) -> None:
        # A list for each column is hundreds of times as fast as a statement for each row.
        lists = ", ".join(f"unnest(?::{self._types[c.type]}[])" for c in table.columns)
        columns = [list(column) for column in zip(*rows, strict=True)]
        self._cursor.execute(f"INSERT INTO {quoted(table.name)} SELECT {lists}", columns)


def _inspect(path: Path) -> str:
    with closing(DuckdbConnection(path, Limits())) as connection:
        try:
            tables = tables_of(connection.ask(_COLUMNS), connection.ask(_KEYS))
            impure = [name for (name,) in connection.ask(_IMPURE_FUNCTIONS)]
            definitions = connection.ask(_DEFINITIONS)
        except duckdb.Error as error:
            raise _broken(path, error) from None
    if not tables:
        raise InputError("missing_database", "the database has no table", file=path)
    return json.dumps([msgspec.to_builtins(tables), impure, definitions])


def _broken(path: Path, error: duckdb.Error) -> InputError:
    cause = f"cannot be read by DuckDB ({_first_line(error)})"
    return InputError("corrupt_database", cause, file=path)


def _first_line(error: duckdb.Error) -> str:
    return str(error).partition("\n")[0]
