"""What the pool asks of an engine that is reached through a Python driver."""

import time
from collections.abc import Callable, Generator, Sequence
from typing import Protocol, TypeVar, runtime_checkable

from nlsql import _core
from nlsql.snapshot.model import ErrorKind
from nlsql.wording import as_unicode

Row = Sequence[object]

WRITE_REFUSED = "the SQL tries to write, and was refused"
ONLY_QUERIES = "only a query may run, so this was refused"
ONE_STATEMENT = "more text follows the first statement, so nothing was run"
SIDE_EFFECT = "the SQL may do more than read the database, so it was not sent"

OUTAGE_PAUSES = (1.0, 2.0, 4.0, 8.0, 15.0, 30.0)
"""Seconds between tries. They outlast a quota that is counted by the minute."""

_T = TypeVar("_T")


class QueryError(Exception):
    """The query's own fault, which is scored."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        may_quote_data: bool = False,
        repeatable: bool = True,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.may_quote_data = may_quote_data
        self.repeatable = repeatable and kind in ("sql", "write")


class InterruptionError(Exception):
    """The connection or the server failed under a query. The message never quotes data."""

    def __init__(self, message: str, *, was_killed: bool = False) -> None:
        super().__init__(message)
        self.was_killed = was_killed
        """The server said that it was told to end the query."""


class BusyError(InterruptionError):
    """The query had to wait for someone else, so its time says nothing about it."""


class NoRoomError(BusyError):
    """The server allows no more connections."""


class OutageError(InterruptionError):
    """The service is down or over a quota. It is tried again for a minute, and is then exit 2."""


class Stopwatch:
    """How long a query has really run. Its connection writes it, and another thread reads it."""

    def __init__(self) -> None:
        self._state: tuple[float, float | None] = (0.0, None)

    @property
    def seconds(self) -> float:
        seconds, since = self._state
        return seconds if since is None else seconds + time.monotonic() - since

    def start(self, seconds: float | None = None) -> None:
        """The query is running. `seconds` is the service's own count so far, if it has one."""
        self._state = (self.seconds if seconds is None else seconds, time.monotonic())

    def pause(self, seconds: float | None = None) -> None:
        """The query waits, or has ended. `seconds` is as for `start`."""
        self._state = (self.seconds if seconds is None else seconds, None)


class Connection(Protocol):
    """A driver's connection to one database, which one thread uses."""

    columns: list[str]
    """The names in the last result, once all its rows are read."""

    def rows(self, sql: str) -> Generator[Row | _core.ArrowBatch]:
        """Streams the result of one query, sent byte for byte, as rows or from `ArrowBatches`.

        Raises `QueryError` or `InterruptionError`. Once the rows end, or an error that is
        repeatable is raised, nothing of the query is left in the connection.
        """

    def cancel(self) -> None:
        """Stops the query, from another thread. Raises if the server cannot be told to."""

    def close(self) -> None: ...


@runtime_checkable
class SharedConnection(Connection, Protocol):
    """A connection to a server that others use too. The time limit counts only `rows`.

    Here it is `finish` that leaves nothing of a query behind. `cancel` raises `BusyError` if the
    query that it stopped was waiting for a lock.
    """

    def begin(self) -> None:
        """Readies the session for one query. Behind a pooler, this is what waits in the queue."""

    def finish(self) -> None:
        """Follows `rows`, however that ended. Raises if what came of it must not count."""


@runtime_checkable
class QueuedConnection(Connection, Protocol):
    """A connection whose queries may wait their turn, or wait for a warehouse to resume.

    The time limit counts only `stopwatch`, which the pool pauses at zero before each query. `rows`
    must end soon after `cancel`, and cancels the query itself if it is closed early.
    """

    stopwatch: Stopwatch


def patiently(
    attempt: Callable[[], _T],
    is_wanted: Callable[[], bool] = lambda: True,
    retries: int | None = None,
) -> _T:
    """Tries again after each `OutageError`, and raises the last."""
    for pause in OUTAGE_PAUSES[:retries]:
        try:
            return attempt()
        except OutageError:
            deadline = time.monotonic() + pause
            while is_wanted() and time.monotonic() < deadline:
                time.sleep(min(pause, 0.05))
            if not is_wanted():
                raise
    return attempt()


def require_pure_query(sql: str, dialect: str) -> None:
    """For an engine with no read-only transaction, where nothing else stands before a write."""
    require_one_query(sql, dialect)
    form, effect = _core.check_sql(as_unicode(sql), dialect)
    if form != "select" or effect:
        raise QueryError("sql", SIDE_EFFECT if effect else ONLY_QUERIES)


def require_one_query(sql: str, dialect: str) -> None:
    """A read-only transaction does not stop `COMMIT`, `SET GLOBAL` or `COPY … TO PROGRAM`."""
    form, effect = _core.check_sql(as_unicode(sql), dialect)
    if effect == "write":
        raise QueryError("write", WRITE_REFUSED)
    if form not in ("select", "other_query"):
        raise QueryError("sql", ONE_STATEMENT if form == "several" else ONLY_QUERIES)
