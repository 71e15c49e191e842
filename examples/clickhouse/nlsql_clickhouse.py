"""ClickHouse, embedded by chDB, as an engine: `--db 'clickhouse:///shop?path=/data/chdb'`."""

import re
from pathlib import Path
from types import MappingProxyType
from typing import Any
from uuid import uuid4

from chdb.arrow import ArrowSession

import nlsql

# ClickHouse ends each message with the error's name. Any that is not here stops the run.
_QUERY_ERRORS = re.compile(
    r"""SYNTAX_ERROR | UNKNOWN_(IDENTIFIER|TABLE|DATABASE|(AGGREGATE_)?FUNCTION|TYPE|SETTING)
    | UNKNOWN_ELEMENT_OF_ENUM | AMBIGUOUS_\w+ | ILLEGAL_\w+ | BAD_ARGUMENTS | NOT_AN_AGGREGATE
    | NUMBER_OF_\w+_MATCH | TOO_(FEW|MANY)_ARGUMENTS_FOR_FUNCTION | ARGUMENT_OUT_OF_BOUND
    | TYPE_MISMATCH | NO_COMMON_TYPE | CANNOT_CONVERT_TYPE | DECIMAL_OVERFLOW | CYCLIC_ALIASES
    | CANNOT_PARSE_(TEXT|NUMBER|DATE|DATETIME|UUID|BOOL) | CANNOT_COMPILE_REGEXP
    | CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN | INCORRECT_RESULT_OF_SCALAR_SUBQUERY
    | INVALID_(JOIN_ON|LIMIT)_EXPRESSION | MULTIPLE_EXPRESSIONS_FOR_ALIAS | EXPECTED_ALL_OR_DISTINCT
    | UNKNOWN_QUERY_PARAMETER | NOT_IMPLEMENTED | UNSUPPORTED_METHOD
    | TOO_MANY_ROWS_OR_BYTES | READONLY""",
    re.VERBOSE,
)
_NOW = "toTimeZone(toDateTime(toDateTime64('{moment}', 3, 'UTC')), timezone())"


class ClickHouse(nlsql.EnginePlugin):
    dialect = "clickhouse"
    options = ("path",)
    volatile = ("rand32", "rand64", "randCanonical", "randUniform", "generateUUIDv4", "system")
    clock = MappingProxyType(
        dict.fromkeys(("now()", "current_timestamp"), _NOW)
        | dict.fromkeys(("today()", "curdate()", "current_date"), f"toDate({_NOW})")
        | {"yesterday()": f"(toDate({_NOW}) - 1)"}
    )

    def __init__(self, login: nlsql.Login) -> None:
        self._path = login.options.get("path", "")
        self._database = login.database or "default"
        self._tag = uuid4().hex
        # chDB would create it.
        if not (self._path and Path(self._path, "metadata").is_dir()):
            raise FileNotFoundError("give the folder of a chDB database as ?path=")
        self._session = ArrowSession(self._path)
        self._session.execute("USE {name:Identifier}", params={"name": self._database})
        # On one thread, ties and sums of floats come out the same each time.
        self._session.execute(
            f"SET log_comment = '{self._tag}', session_timezone = '{login.timezone or 'UTC'}',"
            f" max_threads = 1, max_result_bytes = {2**30}, readonly = 1"
        )

    def version(self) -> str:
        return str(self._rows("SELECT version()")[0][0])

    def schema(self) -> str:
        return self._database

    def columns(self) -> list[Any]:
        return self._rows("""
            SELECT database, table, name, type FROM system.columns
            WHERE database = currentDatabase() ORDER BY table, position
        """)

    def views(self) -> list[Any]:
        return self._rows("""
            SELECT database, name, as_select FROM system.tables
            WHERE database = currentDatabase() AND engine NOT LIKE '%MergeTree'
                AND engine NOT LIKE '%Log' AND engine != 'Memory'
        """)

    def execute(self, sql: str) -> object:
        return self._session.query_arrow(sql)

    def is_query_error(self, error: Exception) -> bool:
        name = re.search(r"\((\w+)\)\s*$", str(error))
        return bool(name and _QUERY_ERRORS.fullmatch(name[1]))

    def cancel(self) -> None:
        with ArrowSession(self._path) as other:
            other.execute(f"KILL QUERY WHERE Settings['log_comment'] = '{self._tag}'")

    def close(self) -> None:
        self._session.close()

    def _rows(self, sql: str) -> list[Any]:
        return [tuple(row.values()) for row in self._session.query_arrow(sql).to_pylist()]
