"""Keeps one state of a PostgreSQL database for many connections: an exported snapshot.

See "Snapshot Synchronization Functions" in the server's manual.
"""

import threading
from collections.abc import Callable, Hashable
from selectors import EVENT_READ, DefaultSelector
from time import monotonic
from typing import Any

import psycopg
from psycopg.pq import ExecStatus

from nlsql.engines.connection import InterruptionError
from nlsql.engines.drivers.postgresql_errors import interruption
from nlsql.engines.hold import Hold, lost_hold
from nlsql.engines.idle import IdleConnections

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
    def __init__(
        self,
        connect: Callable[[], psycopg.Connection[Any]],
        stands_still: bool,
        idle: IdleConnections,
        key: Hashable,
    ) -> None:
        """Raises `InterruptionError` unless a second connection can see the snapshot.

        Its connections come from `idle`, and go back there, under `key`.
        """
        self._connect = connect
        self._idle, self._key = idle, key
        self._stands_still = stands_still
        self._lock = threading.Lock()
        self._holder, self.token, self._commits = self._export()
        try:
            other, _ = self._start(f"{joining(self.token)}; ROLLBACK")
            idle.put(key, other)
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
        try:
            _ask(self._holder, "ROLLBACK")
        except InterruptionError:
            self._holder.close()
        else:
            self._idle.put(self._key, self._holder)

    def _export(self) -> tuple[psycopg.Connection[Any], str, str]:
        holder, (token, commits) = self._start(_EXPORT)
        return holder, token, commits

    def _start(self, sql: str) -> tuple[psycopg.Connection[Any], list[str]]:
        """A connection that has run `sql`, and the answer."""
        kept = self._idle.take(self._key)
        connection = kept or self._connect()
        try:
            return connection, _ask(connection, sql)
        except BaseException as error:
            connection.close()
            if not (kept and isinstance(error, InterruptionError)):
                raise
        self._idle.clear()  # The server has dropped it, and so perhaps the rest.
        return self._start(sql)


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
