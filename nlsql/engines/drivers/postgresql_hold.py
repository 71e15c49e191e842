"""Keeps one state of a PostgreSQL database for many connections: an exported snapshot.

See "Snapshot Synchronization Functions" in the server's manual.
"""

import threading
from collections.abc import Callable
from contextlib import closing, suppress
from selectors import EVENT_READ, DefaultSelector
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import ExecStatus

from nlsql.engines.connection import InterruptionError
from nlsql.engines.drivers.postgresql_errors import interruption
from nlsql.engines.hold import Hold, lost_hold

BEGIN = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# The holder idles in its transaction. Only some versions have each of these limits.
_EXPORT = f"""{BEGIN};
    SELECT set_config(name, '0', true) FROM pg_settings
    WHERE name IN ('idle_in_transaction_session_timeout', 'transaction_timeout');
    SELECT pg_export_snapshot(), txid_current_snapshot()::text
"""
# A pooler that has no second connection to give is silent.
_PATIENCE_SECONDS = 2


def joining(token: str) -> str:
    """SQL that starts a transaction which sees the held state."""
    return f"{BEGIN}; SET TRANSACTION SNAPSHOT '{token}'"


class ExportedSnapshot(Hold):
    def __init__(self, connect: Callable[[], psycopg.Connection[Any]], stands_still: bool) -> None:
        """Raises `InterruptionError` unless a second connection can see the snapshot."""
        self._connect = connect
        self._stands_still = stands_still
        self._lock = threading.Lock()
        self._holder, self.token, self._commits = self._export()
        try:
            with closing(connect()) as other:
                _ask(other, f"{joining(self.token)}; ROLLBACK")
        except BaseException:
            self.close()
            raise

    def renew(self, lost: str) -> None:
        """If nothing has been committed since, a new snapshot holds the same data."""
        with self._lock:
            if self.token == lost:
                self._holder.close()
                self._holder, token, commits = self._export()
                if commits != self._commits and not self._stands_still:
                    raise lost_hold()
                self.token = token

    def close(self) -> None:
        # A pooler drops a server's connection that is left in a transaction.
        with closing(self._holder), suppress(InterruptionError):
            _ask(self._holder, "ROLLBACK")

    def _export(self) -> tuple[psycopg.Connection[Any], str, str]:
        holder = self._connect()
        try:
            token, commits = _ask(holder, _EXPORT)
        except BaseException:
            holder.close()
            raise
        return holder, token, commits


def _ask(connection: psycopg.Connection[Any], sql: str) -> list[str]:
    """The first row of the last statement. psycopg's own methods take no time limit."""
    wire, deadline, row = connection.pgconn, monotonic() + _PATIENCE_SECONDS, list[str]()
    try:
        wire.send_query(sql.encode())
        with DefaultSelector() as selector:
            selector.register(wire.socket, EVENT_READ)
            while True:
                while wire.is_busy():
                    if not selector.select(deadline - monotonic()):
                        raise InterruptionError("the server or its pooler has no connection free")
                    wire.consume_input()
                if (result := wire.get_result()) is None:
                    return row
                if result.status == ExecStatus.FATAL_ERROR:
                    raise psycopg.errors.error_from_result(result)
                columns = range(result.nfields if result.ntuples else 0)
                row = [(result.get_value(0, column) or b"").decode() for column in columns]
    except psycopg.Error as error:
        raise interruption(error) from None
