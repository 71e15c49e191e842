"""DuckDB files, and the files that their views read."""

import hashlib
import json
import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.catalog import quoted, tables_of
from nlsql.engines.clock import Clock
from nlsql.engines.connection import (
    ONE_STATEMENT,
    ONLY_QUERIES,
    WRITE_REFUSED,
    QueryError,
    Row,
    require_one_query,
)
from nlsql.engines.copy.targets import SourceTable, Target
from nlsql.engines.drivers.duckdb_catalog import read_catalog
from nlsql.engines.drivers.duckdb_clock import CLOCK, macros
from nlsql.engines.drivers.duckdb_files import View, ViewFiles, find_files, literal
from nlsql.engines.execution import Batch, Engine, Execution, Limits, Query
from nlsql.engines.files import FileEngine
from nlsql.engines.idle import IdleConnections
from nlsql.engines.pinning import Pinned
from nlsql.engines.pool import Pool
from nlsql.engines.read_ahead import read_ahead
from nlsql.engines.url import PLACEHOLDER, path_of
from nlsql.engines.variation import Sources, Variation
from nlsql.errors import InputError, StrPath
from nlsql.snapshot.header import Database
from nlsql.snapshot.model import Failure
from nlsql.sql.catalog import Catalog
from nlsql.sql.schema import Table

_BATCH_ROWS = 2048
# A part of the cache's keys. It changes whenever the same query would be recorded differently.
_READING = "arrow 2"

_CONFIG: dict[str, Any] = {
    # Otherwise a UUID is text, a time loses its offset and a UHUGEINT can be negative.
    "arrow_lossless_conversion": True,
    "arrow_large_buffer_size": True,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # With no folder to spill into, a query's memory is bounded and it leaves no file.
    "temp_directory": "",
    # With more, ties and sums of floats come out differently from run to run.
    "threads": 1,
}
_LOCK = "SET enable_external_access = false; SET lock_configuration = true"

_VOLATILE = """
    now today age( ago( get_current_time get_current_timestamp transaction_timestamp current_
    random setseed uuid( uuidv4 uuidv7 gen_random_uuid sample sleep_ms txid_current write_log pg_
"""
# Listing them is slow, so it is done once.
_LIST_FUNCTIONS = """
    CREATE TEMPORARY TABLE nlsql_functions AS
    SELECT database_name, schema_name, function_name, function_type, parameters, macro_definition,
        internal
    FROM duckdb_functions() WHERE function_type = 'table' OR NOT internal
"""
# Any other table function may read or change the state of the instance. The readers can reach
# only files that are a part of the database's digest.
_IMPURE_FUNCTIONS = """
    SELECT DISTINCT function_name || '(' FROM temp.nlsql_functions WHERE function_type = 'table'
        AND function_name NOT IN ('range', 'generate_series', 'unnest', 'json_each', 'json_tree')
        AND NOT regexp_matches(function_name, '^(read_(parquet|csv|json|ndjson)|parquet_scan)')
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
    SELECT view_name, sql, 'view' FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT function_name, macro_definition, 'macro' FROM temp.nlsql_functions WHERE NOT internal
    UNION ALL SELECT table_name, sql, 'table' FROM duckdb_tables() WHERE sql LIKE '%GENERATED%'
"""
_VIEWS = """
    SELECT 'view', [database_name, schema_name, view_name], 0, sql
    FROM duckdb_views() WHERE NOT internal
    UNION ALL
    SELECT function_type, [database_name, schema_name, function_name], len(parameters),
        macro_definition
    FROM temp.nlsql_functions WHERE NOT internal
"""

# DuckDB lets a WITH query be a COPY, which could overwrite any file that can be read.
_COPY = re.compile(r"\b(as|materialized) \( copy\b")
# These run SQL that no check has seen. `query(a, b)` is a list of columns.
_HIDDEN_SQL = re.compile(r'\bjson_execute_serialized_sql"? \(|\bquery"? \( (?!\w+ [,)])')
_TEXT_ERRORS = ("Parser Error", "Binder Error", "Catalog Error")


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
    # The machine's own time zone would make a cached result wrong elsewhere.
    timezone: str | None = "UTC"

    def __init__(self, location: Path, cache: Cache) -> None:
        super().__init__(location, cache)
        self._clock = Clock()
        self._variations: dict[str, Variation] = {}
        self._view_files: dict[str, ViewFiles] = {}

    def pin(self, clock: Clock) -> None:
        self._clock, self.timezone = clock, clock.own_zone

    def pinned(self, query: Query) -> Pinned:
        return self._variations[query.db_id].pinned(query.sql)

    def describe(self, db_id: str) -> Database:
        path = self._paths[db_id]
        digest = self._digest(path)
        key = ["schema", self.name, self.version, self.origin(db_id), digest]
        facts = self._cache.remember(key, lambda: _inspect(path))
        tables, impure, definitions, views = json.loads(facts)
        found = find_files(path, [View(*view) for view in views], _open)
        self._view_files[db_id] = found
        if found.files:
            self._other_files[path] = [file for _, file in found.files]
            parts = [digest, sorted((name, self._digest(file)) for name, file in found.files)]
            digest = hashlib.sha256(json.dumps(parts).encode()).hexdigest()
            # This column of a reader tells where the files are, which their digest does not.
            impure.append("filename")
        sources = Sources([*_VOLATILE.split(), *impure], definitions, CLOCK)
        self._variations[db_id] = Variation(sources, self._clock.moment)
        return Database(digest, msgspec.convert(tables, tuple[Table, ...]))

    def catalog(self, db_id: str) -> Catalog:
        with closing(_open(self._view_files[db_id])) as instance:
            try:
                return read_catalog(lambda sql: instance.execute(sql).fetchall())
            except duckdb.Error as error:
                raise _broken(self._paths[db_id], error) from None

    def has_changed(self) -> bool:
        """A view's glob may also have come to match other files."""
        return super().has_changed() or any(
            find_files(then.database, then.views, _open).files != then.files
            for then in self._view_files.values()
        )

    def origin(self, db_id: str) -> str:
        # A query may name the catalog, which is named after the file.
        return f"{_READING} {self._paths[db_id].name} {self.timezone}"

    def _execute(
        self, queries: Sequence[Query], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        """An error on a view over files is held back, until the view is known to be sound."""
        held: Batch = []
        suspects: set[tuple[str, View]] = set()
        with closing(self._pool(queries, limits).run(jobs)) as batches:
            for batch in batches:
                clear: Batch = []
                for position, execution in batch:
                    views = self._suspects(queries[position], execution)
                    suspects.update((queries[position].db_id, view) for view in views)
                    (held if views else clear).append((position, execution))
                yield clear
        yield from self._scan(sorted(suspects), limits, jobs)
        yield held

    def _suspects(self, query: Query, execution: Execution) -> list[View]:
        """The views whose files may be why a query failed. Raises if one is plainly broken."""
        found, result = self._view_files[query.db_id], execution.result
        if not (isinstance(result, Failure) and result.kind == "sql"):
            return []
        views = [view for view in found.views if view.is_named_in(query.sql)]
        for view in views:
            if view in found.errors:
                raise found.fault(view)
        return [] if result.message.startswith(_TEXT_ERRORS) else views

    def _scan(
        self, views: Sequence[tuple[str, View]], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        """Reads every cell of each view, and raises if that fails."""
        scans = [
            Query(db_id, f"SELECT max(hash(COLUMNS(*))) FROM {view.source}")
            for db_id, view in views
        ]
        pool = replace(self._pool(scans, replace(limits, keep_rows=0)), idle=IdleConnections())
        with closing(pool.run(jobs)) as batches:
            for batch in batches:
                for position, execution in batch:
                    if isinstance(execution.result, Failure) and execution.result.kind == "sql":
                        db_id, view = views[position]
                        raise self._view_files[db_id].fault(view)
                yield []

    def _pool(self, queries: Sequence[Query], limits: Limits) -> Pool:
        def connect(db_id: str) -> DuckdbConnection:
            files, variation = self._view_files[db_id], self._variations[db_id]
            return DuckdbConnection(files, limits, self._clock, variation)

        return Pool(queries, limits, connect, self._variations.__getitem__, self.idle)

    def _pending_log(self, path: Path) -> Path | None:
        log = Path(f"{path.resolve()}.wal")
        return log if log.exists() else None


class DuckdbConnection:
    """An instance of its own, since the memory limit and the settings belong to an instance."""

    def __init__(
        self, files: ViewFiles, limits: Limits, clock: Clock, variation: Variation
    ) -> None:
        self.columns: list[str] = []
        self._path = files.database
        self._limits = limits
        self._variation = variation
        own = {name.lower() for name, _, kind in variation.sources.definitions if kind == "macro"}
        self._macros = macros(clock.moment, own) if clock.moment else ""
        self._instance = self._cursor = _open(files, limits, clock.own_zone)
        [(catalog,)] = self._instance.execute("SELECT current_database()").fetchall()
        self._use = f"USE {quoted(catalog)}"

    def rows(self, sql: str) -> Generator[_core.ArrowBatch]:
        require_one_query(sql, "duckdb")
        # PIVOT names its columns after values.
        names_are_data = re.search(r"\bpivot", sql, re.IGNORECASE) is not None
        # A cursor is a connection of its own, whose temporary objects end with it.
        with closing(self._instance.cursor()) as self._cursor:
            try:
                batches = _core.ArrowBatches(self._start(sql), "duckdb")
                self.columns = batches.columns
                yield from read_ahead(iter(batches), self.cancel)
            except (duckdb.Error, OSError) as error:
                raise self._fault(error, names_are_data) from None
        if names_are_data and self._limits.keep_rows == 0:
            self.columns = [f"column{position}" for position in range(len(self.columns))]

    def cancel(self) -> None:
        with suppress(duckdb.ConnectionException):  # The query has just ended.
            self._cursor.interrupt()

    def close(self) -> None:
        self._instance.close()

    def _start(self, sql: str) -> object:
        """The query's Arrow stream."""
        # One PIVOT is several statements to some versions' parsers, so semicolons are counted.
        words = _words(sql)
        statements = self._cursor.extract_statements(sql)
        if len(statements) > 1 and ";" in words.strip("; "):
            raise QueryError("sql", ONE_STATEMENT)
        if not statements or statements[-1].type.name not in ("SELECT", "MULTI"):
            raise QueryError("sql", ONLY_QUERIES)
        if _COPY.search(words):
            raise QueryError("write", WRITE_REFUSED)
        if _HIDDEN_SQL.search(words):
            raise QueryError("sql", "SQL inside a string cannot be checked, so this was refused")
        self._cursor.execute(self._use)
        if self._variation.may_read_pin(sql):
            self._cursor.execute(self._macros)
        if statements[-1].type.name == "MULTI":
            # The driver would hold the whole of a PIVOT's result, and outside the memory limit.
            self._cursor.execute(f"CREATE TEMPORARY TABLE nlsql_result AS {sql}")
            sql = "FROM temp.nlsql_result"
        # The public way has batches of 131,072 rows or more, which wide rows make gigabytes.
        if submit := getattr(self._cursor, "_submit", None):
            return submit(sql, None, "stream", _BATCH_ROWS).arrow_capsule()
        return self._cursor.sql(sql)

    def _fault(self, error: Exception, names_are_data: bool) -> Exception:
        """An error in the middle of the stream has no class of its own, so the text decides."""
        message = _first_line(error)
        if "Out of Memory Error" in str(error):
            megabytes = self._limits.max_memory >> 20
            return QueryError("too_large", f"the query is too large for {megabytes} MiB of memory")
        if re.match("IO Error.*(Corrupt|not read)", message):
            return _broken(self._path, error)
        if "attached in read-only mode" in message:
            return QueryError("write", WRITE_REFUSED)
        is_before_rows = message.startswith(_TEXT_ERRORS) and "\nLINE " in str(error)
        return QueryError(
            "sql",
            message,
            may_quote_data=names_are_data or not is_before_rows,
            # These leave the instance unusable.
            repeatable=not message.startswith(("INTERNAL Error", "FATAL Error")),
        )


class _CopyTarget(Target):
    def insert(self, table: SourceTable, rows: Sequence[Row]) -> None:
        # A list for each column is hundreds of times as fast as a statement for each row.
        lists = ", ".join(f"unnest(?::{self._types[c.type]}[])" for c in table.columns)
        columns = [list(column) for column in zip(*rows, strict=True)]
        self._cursor.execute(f"INSERT INTO {quoted(table.name)} SELECT {lists}", columns)


def _open(
    files: ViewFiles, limits: Limits | None = None, zone: str | None = None
) -> duckdb.DuckDBPyConnection:
    """An instance that can reach the database and its views' files, and nothing else."""
    path = files.database
    config = _CONFIG | {"memory_limit": f"{(limits or Limits()).max_memory}B"}
    instance = duckdb.connect(":memory:", config=config)
    try:
        # A catalog is named after its file, and the instance's own is `memory`.
        alias = " AS memory_db" if path.name.lower().partition(".")[0] == "memory" else ""
        attach = f"ATTACH {literal(path.absolute())}{alias} (TYPE duckdb, READ_ONLY)"
        in_zone = f"SET GLOBAL TimeZone = '{zone or 'UTC'}'"
        instance.execute(f"{files.settings()}; {attach}; {in_zone}; {_LOCK}")
        attached = "SELECT database_name FROM duckdb_databases() WHERE readonly"
        [(name,)] = instance.execute(attached).fetchall()
        instance.execute(f"USE {quoted(name)}")
    except duckdb.Error as error:
        instance.close()
        if "Unknown TimeZone" in str(error):
            cause = f"DuckDB does not know the time zone {zone}"
            raise InputError("invalid_option", cause, option="timezone") from None
        raise _broken(path, error) from None
    return instance


def _inspect(path: Path) -> str:
    with closing(_open(ViewFiles(path, ()))) as instance:
        try:
            instance.execute(_LIST_FUNCTIONS)
            columns, keys, impure, definitions, views = (
                instance.execute(sql).fetchall()
                for sql in (_COLUMNS, _KEYS, _IMPURE_FUNCTIONS, _DEFINITIONS, _VIEWS)
            )
        except duckdb.Error as error:
            raise _broken(path, error) from None
        over_files = [view for row in views if (view := _view(*row)).reads_files(instance)]
    if not (tables := tables_of(columns, keys)):
        raise InputError("missing_database", "the database has no table", file=path)
    names = [name for (name,) in impure]
    return json.dumps([msgspec.to_builtins(tables), names, definitions, over_files])


def _view(kind: str, names: list[str], parameters: int, definition: str | None) -> View:
    source = ".".join(map(quoted, names))
    call = f"{source}({', '.join(['NULL'] * parameters)})"
    source = {"view": source, "table_macro": call}.get(kind, f"(SELECT {call})")
    return View(names[-1], source, definition or "")


def _words(sql: str) -> str:
    """The start of each token but a comment, in lower case and with a space between."""
    text, start = sql.encode(), re.compile(rb'"?\w+"?|.', re.DOTALL)
    found = (start.match(text, at) for at, kind in duckdb.tokenize(sql) if kind.name != "comment")
    return b" ".join(match[0] for match in found if match).decode("latin-1").lower()


def _broken(path: Path, error: Exception) -> InputError:
    cause = f"cannot be read by DuckDB ({_first_line(error)})"
    return InputError("corrupt_database", cause, file=path)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
