"""Snowflake, through its own connector.

A query is submitted and then polled, since only its status tells a queue from running. Its result
goes to the core as Snowflake sends it: the connector's own Arrow needs pandas, and has no room
for both nanoseconds and the year 9999.
"""

import math
import threading
import time
from base64 import b64decode
from collections.abc import Collection, Generator, Iterator
from contextlib import suppress
from typing import Any
from uuid import UUID, uuid4

import pyarrow
import snowflake.connector
from snowflake.connector.constants import QueryStatus
from snowflake.connector.result_batch import ArrowResultBatch

from nlsql import _core
from nlsql.engines import pool
from nlsql.engines.cache import Cache
from nlsql.engines.connection import (
    InterruptionError,
    OutageError,
    QueryError,
    Stopwatch,
    require_pure_query,
)
from nlsql.engines.drivers.snowflake_catalog import look_up, look_up_all
from nlsql.engines.drivers.snowflake_clock import clock_syntax
from nlsql.engines.drivers.snowflake_errors import blaming
from nlsql.engines.drivers.snowflake_options import arguments_of, parse_url, secrets_in
from nlsql.engines.server import CONNECT_SECONDS, Facts, NoSuchDatabaseError, Terms, refusal
from nlsql.engines.url import ServerUrl
from nlsql.engines.variation import Sources
from nlsql.engines.warehouse import QUERY_TAG, Described, Place, WarehouseEngine
from nlsql.errors import InputError, StrPath
from nlsql.sql.catalog import Catalog

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.02, 0.5
_ENDED = (
    QueryStatus.SUCCESS,
    QueryStatus.FAILED_WITH_ERROR,
    QueryStatus.FAILED_WITH_INCIDENT,
    QueryStatus.ABORTED,
    QueryStatus.DISCONNECTED,
)
_VOLATILE = """
    sysdate( getdate( systimestamp( now( random( uuid_string( randstr( sample at( before( changes(
    current_ last_query_id last_transaction seq1( seq2( seq4( seq8( account_usage cortex ai_
    identifier( table(
"""
# The ends of the names of session parameters that change results.
_SHAPES_RESULTS = ("_FORMAT", "_MAPPING", "_POLICY", "_START", "_IGNORE_CASE")


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> WarehouseEngine:
    return WarehouseEngine(parse_url(db), SnowflakeConnection, data_version, "snowflake")


def _connect(url: ServerUrl, arguments: dict[str, Any], terms: Terms) -> Any:
    """A refused login is not tried again, since that could lock the user out."""
    parameters = {
        **arguments.get("session_parameters", {}),
        "QUERY_TAG": QUERY_TAG,
        # It ends a query whose client was killed. Snowflake counts the queue in it.
        "STATEMENT_TIMEOUT_IN_SECONDS": min(
            math.ceil(terms.limits.timeout + pool.QUEUE_SECONDS) + CONNECT_SECONDS, 604_800
        ),
        # An account's own cap on rows would cut results short without a word.
        "ROWS_PER_RESULTSET": 0,
        "PYTHON_CONNECTOR_QUERY_RESULT_FORMAT": "ARROW",
        "CLIENT_TELEMETRY_ENABLED": False,
        **({"TIMEZONE": terms.clock.timezone} if terms.clock.timezone else {}),
    }
    patience = {"login_timeout": CONNECT_SECONDS, "network_timeout": CONNECT_SECONDS}
    # With any other time-out, the connector asks the metadata address of every cloud.
    ours = {"session_parameters": parameters, "platform_detection_timeout_seconds": 0.0}
    try:
        with blaming(secrets_in(arguments)):
            try:
                return snowflake.connector.connect(**patience | arguments | ours)
            except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
                raise InputError.unreadable(error.filename, error) from None
    except OutageError:
        raise
    except (InterruptionError, QueryError) as error:
        raise refusal(url, InterruptionError(str(error))) from None


class SnowflakeConnection:
    def __init__(self, url: ServerUrl, terms: Terms) -> None:
        self.columns: list[str] = []
        self.stopwatch = Stopwatch()
        self._url = url
        self._terms = terms
        self._arguments = arguments_of(url)
        self._secrets = secrets_in(self._arguments)
        self._connection = _connect(url, self._arguments, terms)
        self._is_cancelled = threading.Event()
        self._unended: tuple[str, UUID] | None = None
        """The SQL and the request's id of a query that may be running."""
        self._query_id: str | None = None

    def facts(self) -> Facts:
        session, clock = self._connection, self._terms.clock
        if not session.database or (self._arguments.get("schema") and not session.schema):
            raise NoSuchDatabaseError("the account has no such database or schema for this role")
        try:
            [(version,)] = self._ask("SELECT CURRENT_VERSION()")
        except QueryError as error:
            raise InterruptionError(str(error)) from None
        parameters = session._session_parameters
        timezone = clock.timezone or parameters["TIMEZONE"]
        settings = sorted(item for item in parameters.items() if item[0].endswith(_SHAPES_RESULTS))
        return Facts(
            url=self._url,
            name=".".join(filter(None, [session.database, session.schema])),
            version=version,
            timezone=timezone,
            origin=[session.host, session.port, session.user, session.role, settings],
            tables=(),
            sources=Sources(_VOLATILE.split(), (), clock_syntax(clock.moment, timezone)),
            can_write=False,
        )

    def catalog(self) -> Catalog:
        schemas = dict.fromkeys(filter(None, [self._connection.schema, "PUBLIC"]))
        return Catalog(database=self._connection.database, search_path=tuple(schemas))

    def look_up(self, places: Collection[Place] | None) -> list[Described]:
        if places is not None:
            return look_up(self._ask, places)
        schema = self._connection.schema if self._arguments.get("schema") else None
        return look_up_all(self._ask, self._connection.database, schema)

    def begin(self) -> None:
        pass

    def rows(self, sql: str) -> Generator[_core.ArrowBatch]:
        require_pure_query(sql, "snowflake")
        for table in self._tables(sql):
            yield from _core.ArrowBatches(table, "snowflake")

    def finish(self) -> None:
        pass

    def cancel(self) -> None:
        self._is_cancelled.set()
        self._abort()

    def close(self) -> None:
        self._connection.close(retry=False)

    def _ask(self, sql: str) -> list[Any]:
        """Runs SQL of our own, whose columns are all text."""
        tables = (table.columns for table in self._tables(sql))
        return [row for own in tables for row in zip(*(c.to_pylist() for c in own), strict=True)]

    def _tables(self, sql: str) -> Iterator[Any]:
        """The result, one chunk at a time."""
        with blaming(self._secrets):
            cursor = self._execute(sql)
            self.columns, count = [column.name for column in cursor.description], 0
            for chunk in cursor.get_result_batches():
                if not chunk.rowcount:
                    continue
                if not isinstance(chunk, ArrowResultBatch):
                    raise InterruptionError("the result did not come as Arrow")
                table = pyarrow.ipc.open_stream(self._content(chunk)).read_all()
                count += table.num_rows
                yield table
            if count != cursor.rowcount:
                raise InterruptionError(f"of {cursor.rowcount} rows, {count} came")

    def _content(self, chunk: Any) -> bytes:
        """The connector has no public way to a chunk's own bytes."""
        return b64decode(chunk._data) if chunk._local else chunk._download(self._connection).content

    def _execute(self, sql: str) -> Any:
        """Returns a cursor that holds the result. However this ends, the query has ended too."""
        cursor, request_id = self._connection.cursor(), uuid4()
        self._query_id, self._unended = None, (sql, request_id)
        try:
            self._pause(0)
            self.stopwatch.start(0)
            answer = cursor.execute_async(
                sql,
                num_statements=1,  # So the service refuses a second statement too.
                timeout=math.ceil(self._terms.limits.timeout) + CONNECT_SECONDS,
                _statement_params={"requestId": str(request_id)},
                _no_retry=True,  # The connector's pauses would count as the query's time.
            )
            if "rowtype" in answer:  # It was answered at once, as an emulator does.
                cursor._init_result_and_meta(answer)
            else:
                self._query_id = cursor.sfqid
                self._await(cursor.sfqid)
                self._unended = None
                cursor.query_result(cursor.sfqid)
            self._unended = None
        except snowflake.connector.ProgrammingError as error:
            if error.sqlstate != "n/a" and not self._query_id:  # The service refused it.
                self._unended = None
            raise
        finally:
            self.stopwatch.pause()
            with suppress(InterruptionError, QueryError):
                self._abort()
            self._unended = None
            # Or `close` would ask after the query again, and might leave the session open.
            self._connection._async_sfqids.clear()
        return cursor

    def _await(self, query_id: str) -> None:
        """Only the time between two sightings of the query running is counted."""
        self.stopwatch.pause(0)
        pause, seen_running = _FIRST_POLL_SECONDS, None
        while (status := self._connection.get_query_status(query_id)) not in _ENDED:
            now = time.monotonic() if status is QueryStatus.RUNNING else None
            if now and seen_running:
                self.stopwatch.pause(self.stopwatch.seconds + now - seen_running)
            self._pause(pause)
            pause, seen_running = min(pause * 1.5, _LONGEST_POLL_SECONDS), now

    def _pause(self, seconds: float) -> None:
        if self._is_cancelled.wait(seconds):
            raise InterruptionError("the query was cancelled")

    def _abort(self) -> None:
        query_id, unended = self._query_id, self._unended
        with blaming(self._secrets):
            if unended and query_id:
                self._connection.cursor().abort_query(query_id)
            elif unended:
                self._connection._cancel_query(*unended)
