"""Runs queries through a Python driver, on threads: the time limit, the retries, the stopping."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

from nlsql import _core
from nlsql.engines.cells import comparable
from nlsql.engines.connection import (
    WRITE_REFUSED,
    BusyError,
    Connection,
    InterruptionError,
    NoRoomError,
    OutageError,
    QueryError,
    QueuedConnection,
    SharedConnection,
    Stopwatch,
    patiently,
)
from nlsql.engines.execution import Batch, Execution, Limits, Query
from nlsql.engines.idle import IdleConnections
from nlsql.engines.variation import Variation
from nlsql.errors import InputError
from nlsql.snapshot.model import ErrorKind, Failure, Rows
from nlsql.wording import as_unicode

_POLL_SECONDS = 0.02
_BATCH_ROWS = 1000
_RETRIES = 2
_RECONNECT_PAUSES = (0.2, 0.8, 2.0)
_CANCEL_PAUSE_SECONDS = 0.25
_CLOSING_SECONDS = 0.7
# A query that is left running on a warehouse costs money, so its cancellation is waited for.
_QUEUED_CLOSING_SECONDS = 10
QUEUE_SECONDS = 900.0
"""How long one query may spend on all but running: in a queue, or sending its rows."""
_BUSY_PAUSE_SECONDS = 0.2
_PATIENCE_SECONDS = 10
# Whoever kills long queries on a shared server gives each more time than this.
_AT_ONCE_SECONDS = 0.5
_KILLS_SESSIONS = re.compile(r"pg_(terminate|cancel)_backend", re.IGNORECASE)


class _Loss(NamedTuple):
    """An attempt at a query that was cut off."""

    position: int
    error: InterruptionError
    seconds: float


class _Step(NamedTuple):
    """What a worker awaits: a query, or our own SQL before or after it."""

    position: int
    started: float
    is_query: bool
    stopwatch: Stopwatch | None = None

    @property
    def seconds(self) -> float:
        """Those that count against its limit."""
        return self.stopwatch.seconds if self.stopwatch else time.monotonic() - self.started


@dataclass(frozen=True)
class Pool:
    queries: Sequence[Query]
    limits: Limits
    connect: Callable[[str], Connection]
    """Takes a `db_id`. Raises `InterruptionError` if another try might succeed."""
    variation: Callable[[str], Variation]
    """Takes a `db_id`."""
    idle: IdleConnections = field(default_factory=IdleConnections)
    resume: Callable[[Connection, str], None] = lambda connection, db_id: None
    """Readies an idle connection for this run."""

    @property
    def patience(self) -> float:
        """Seconds to wait for others. It outlasts any query of ours, which may be one of them."""
        return self.limits.timeout + _PATIENCE_SECONDS

    def run(self, jobs: int | None) -> Generator[Batch]:
        """As `Engine.run`."""
        losses = yield from self._round(range(len(self.queries)), jobs or cores())
        # An idle connection may have been cut off long ago, which must not count against a query.
        afresh = replace(self, idle=IdleConnections())
        for first in losses:
            # Each retry runs alone, so that no other query of ours can be what ends it.
            retries: list[_Loss] = []
            while len(retries) < _RETRIES:
                if not (again := (yield from afresh._round([first.position], 1))):
                    break
                retries += again
            else:
                yield [(first.position, self._blame(retries))]

    def _round(self, positions: Sequence[int], jobs: int) -> Generator[Batch, None, list[_Loss]]:
        """Tries each query until it need not wait, and returns those that were cut off."""
        todo = deque(positions)
        reports: SimpleQueue[_Report] = SimpleQueue()
        workers: list[_Worker] = []
        losses: list[_Loss] = []
        awaited, last_ended = len(todo), time.monotonic()
        try:
            while awaited:
                for worker in workers:
                    worker.stop_if_overdue()
                workers = [worker for worker in workers if worker.thread.is_alive()]
                for _ in range(min(len(todo), jobs - sum(not w.is_stopped for w in workers))):
                    workers.append(_Worker(self, todo, reports))
                arrived = list(_drain(reports))
                # What has ended goes out before a fault does, so that the cache keeps it.
                yield [report for report in arrived if isinstance(report, _Ended)]
                for report in arrived:
                    if isinstance(report, BaseException):
                        raise report
                    if isinstance(report, _Loss):
                        self.idle.clear()  # They are cut off too, or take up the server's room.
                    if isinstance(report, _Loss) and isinstance(report.error, BusyError):
                        self._require_progress(last_ended, report)
                        todo.append(report.position)
                        jobs = max(1, jobs - isinstance(report.error, NoRoomError))
                        continue
                    awaited, last_ended = awaited - 1, time.monotonic()
                    if isinstance(report, _Loss):
                        losses.append(report)
        finally:
            for worker in workers:
                worker.stop()
            stopped = time.monotonic()
            for worker in workers:
                worker.thread.join(max(0, stopped + worker.closing_seconds - time.monotonic()))
        return losses

    def _require_progress(self, last_ended: float, wait: _Loss) -> None:
        if time.monotonic() - last_ended > self.patience:
            db_id = self.queries[wait.position].db_id
            cause = f"a query on {db_id} waited for over {self.patience:g} s ({wait.error})"
            raise _stopped(cause, db_id, reason="server_busy")

    def _blame(self, retries: Sequence[_Loss]) -> Execution:
        """An error for a query that plainly kills itself. Any other loss stops the run."""
        position, error, seconds = retries[-1]
        query = self.queries[position]
        if _KILLS_SESSIONS.search(query.sql) or all(
            loss.error.was_killed and loss.seconds < _AT_ONCE_SECONDS for loss in retries
        ):
            return Execution(Failure("sql", "the query ends its own session"), False, seconds)
        cause = f"a query on {query.db_id} was cut off {_RETRIES + 1} times ({error})"
        raise _stopped(cause, query.db_id)


class _Ended(NamedTuple):
    position: int
    execution: Execution


_Report = _Ended | _Loss | BaseException


class _Worker:
    """Takes queries until none is left or it is stopped.

    A worker whose query is overdue is replaced, never waited for. So a query that ignores its
    cancellation holds nothing up, and a late cancellation cannot hit the next query.
    """

    def __init__(self, pool: Pool, todo: deque[int], reports: SimpleQueue[_Report]) -> None:
        self.is_stopped = False
        self.closing_seconds = _CLOSING_SECONDS
        self._pool = pool
        self._todo = todo
        self._reports = reports
        self._connection: Connection | None = None
        self._db_id: str | None = None
        self._running: _Step | None = None
        self._was_cancelled = False
        # Whoever takes `_running` reports on the query.
        self._running_lock = threading.Lock()
        # A driver's connection must not be freed while another thread cancels on it.
        self._connection_lock = threading.Lock()
        self.thread = threading.Thread(target=self._work, name="nlsql-query", daemon=True)
        self.thread.start()

    def _work(self) -> None:
        try:
            while not self.is_stopped and (position := self._next()) is not None:
                try:
                    patiently(partial(self._attempt, position), lambda: not self.is_stopped)
                except OutageError as error:
                    db_id = self._pool.queries[position].db_id
                    cause = f"the service stayed unavailable to a query on {db_id} ({error})"
                    raise _stopped(cause, db_id, reason="service_unavailable") from None
        except BaseException as error:  # A Rust panic is no `Exception`.
            if not self.is_stopped:
                self._reports.put(error)
        else:
            self._disconnect(may_keep=True)
        finally:
            self._disconnect()

    def stop_if_overdue(self) -> None:
        with self._running_lock:
            if not (step := self._running):
                return
            allowed = self._pool.limits.timeout if step.is_query else self._pool.patience
            if step.seconds > allowed:
                self.is_stopped = self._was_cancelled = True
                threading.Thread(target=self._time_out, args=[step], daemon=True).start()
                self._running = None
            elif time.monotonic() - step.started - step.seconds > QUEUE_SECONDS:
                db_id = self._pool.queries[step.position].db_id
                cause = f"a query on {db_id} waited for over {QUEUE_SECONDS:g} s without running"
                raise _stopped(cause, db_id, reason="server_busy")

    def stop(self) -> None:
        with self._running_lock:
            self.is_stopped = True
            if self._running:
                self._was_cancelled = True
                threading.Thread(target=self._insist, daemon=True).start()

    def _time_out(self, step: _Step) -> None:
        """Silence is the query's fault only if the server is there to take the cancellation."""
        position, seconds = step.position, step.seconds
        error = self._cancel() if step.is_query else BusyError("the server or its pooler is silent")
        if error:
            self._reports.put(_Loss(position, error, seconds))
        else:
            self._reports.put(_Ended(position, _timed_out(self._pool.limits, seconds)))
        self._insist()

    def _insist(self) -> None:
        # A cancellation that arrives just before its query is lost, so it is sent again.
        while self.thread.is_alive() and self._cancel() is None:
            self.thread.join(_CANCEL_PAUSE_SECONDS)

    def _cancel(self) -> InterruptionError | None:
        """Returns why the query is not to blame for its time, if it is not."""
        with self._connection_lock:
            try:
                if self._connection:
                    self._connection.cancel()
            except BusyError as error:
                return error
            except Exception:
                return InterruptionError("no answer")
        return None

    def _next(self) -> int | None:
        try:
            return self._todo.popleft()
        except IndexError:
            return None

    def _attempt(self, position: int) -> None:
        query, limits = self._pool.queries[position], self._pool.limits
        try:
            connection = self._connect(query.db_id)
        except NoRoomError as error:
            self.is_stopped = True  # Those that have a connection take its share.
            self._reports.put(_Loss(position, error, 0))
            return
        shared = connection if isinstance(connection, SharedConnection) else None
        started = time.monotonic()
        report: _Ended | _Loss
        try:
            if shared:
                self._start_step(position, is_query=False)
                shared.begin()
            step = self._start_step(position, is_query=True)
            started, execution = step.started, self._execute(connection, query, step)
            if execution.seconds > limits.timeout:
                execution = _timed_out(limits, execution.seconds)
            if shared:
                self._start_step(position, is_query=False)
                shared.finish()
            report = _Ended(position, execution)
        except InterruptionError as error:
            report = _Loss(position, error, time.monotonic() - started)
        with self._running_lock:
            is_ours, self._running = self._running is not None, None
            is_outage = isinstance(report, _Loss) and isinstance(report.error, OutageError)
            if is_ours and not is_outage:
                self._reports.put(report)
        # A reset does not undo everything that a volatile function can do, such as a seed.
        if isinstance(report, _Loss) or not report.execution.repeatable:
            self._disconnect()
        if isinstance(report, _Loss) and is_outage:
            raise report.error
        if isinstance(report, _Loss) and isinstance(report.error, BusyError):
            time.sleep(_BUSY_PAUSE_SECONDS)

    def _start_step(self, position: int, *, is_query: bool) -> _Step:
        stopwatch = None
        if is_query and isinstance(self._connection, QueuedConnection):
            stopwatch, self.closing_seconds = self._connection.stopwatch, _QUEUED_CLOSING_SECONDS
            stopwatch.pause(0)
        with self._running_lock:
            if self.is_stopped:
                raise InterruptionError("stopped")
            self._running = _Step(position, time.monotonic(), is_query, stopwatch)
            return self._running

    def _execute(self, connection: Connection, query: Query, step: _Step) -> Execution:
        variation = self._pool.variation(query.db_id)
        repeatable = not variation.is_volatile(query.sql)
        result: Rows | Failure
        try:
            result = self._record(connection, variation.pinned(query.sql).sql)
        except QueryError as error:
            kind, message = _explain(error, query.sql, self._pool.limits)
            repeatable &= error.repeatable
            result = Failure(kind, as_unicode(message))
        execution = Execution(result, repeatable, step.seconds)
        return variation.as_asked(query.sql, execution)

    def _record(self, connection: Connection, sql: str) -> Rows:
        if re.search("[\0\ud800-\udfff]", sql):
            raise QueryError("sql", "the SQL holds a NUL character or half a surrogate pair")
        limits = self._pool.limits
        recorder = _core.RowRecorder(limits)
        with closing(connection.rows(sql)) as rows:
            # Only one row, or one Arrow batch, is held at a time.
            cells = map(comparable, rows)
            count, asked = 0, 0
            while count >= asked and not self.is_stopped:
                asked = min(count + _BATCH_ROWS, limits.max_rows + 1)
                try:
                    count = recorder.add(cells, asked)
                except (ArithmeticError, RecursionError, ValueError, InputError) as error:
                    if isinstance(error, InputError) and error.reason != "unsupported_type":
                        raise
                    message = f"a value of the result cannot be read ({type(error).__name__})"
                    raise QueryError("sql", message, repeatable=False) from error
                if count > limits.max_rows:
                    raise QueryError("too_large", f"the result is over {limits.max_rows} rows")
        return recorder.finish(connection.columns)

    def _connect(self, db_id: str) -> Connection:
        if db_id != self._db_id:
            self._disconnect(may_keep=True)
        if self._connection is None and (kept := self._pool.idle.take(db_id)):
            self._pool.resume(kept, db_id)
            self._connection, self._db_id = kept, db_id
        pauses = iter(_RECONNECT_PAUSES)
        while self._connection is None:
            try:
                self._connection, self._db_id = self._pool.connect(db_id), db_id
            except OutageError:
                raise
            except InterruptionError as error:
                self._pool.idle.clear()
                if self.is_stopped or (pause := next(pauses, None)) is None:
                    if isinstance(error, NoRoomError):
                        raise
                    raise _stopped(f"the server no longer answers ({error})", db_id) from None
                time.sleep(pause)
        return self._connection

    def _disconnect(self, *, may_keep: bool = False) -> None:
        with self._connection_lock:
            connection, self._connection = self._connection, None
        if connection and may_keep and not self._was_cancelled:
            self._pool.idle.put(self._db_id, connection)
        elif connection:
            connection.close()


def _drain(reports: SimpleQueue[_Report]) -> Iterator[_Report]:
    with suppress(Empty):
        yield reports.get(timeout=_POLL_SECONDS)
        for _ in range(reports.qsize()):
            yield reports.get_nowait()


def _explain(error: QueryError, sql: str, limits: Limits) -> tuple[ErrorKind, str]:
    # A write often fails for another reason first: a missing right, a second statement.
    if error.kind == "write" or (error.kind == "sql" and _attempts_write(sql)):
        return "write", WRITE_REFUSED
    if error.may_quote_data and limits.keep_rows == 0:
        return error.kind, "the query failed while it ran"
    return error.kind, str(error)


def _attempts_write(sql: str) -> bool:
    return _core.attempts_write(as_unicode(sql))


def _timed_out(limits: Limits, seconds: float) -> Execution:
    message = f"stopped at the time limit of {limits.timeout:g} s"
    return Execution(Failure("timeout", message), False, seconds)


def _stopped(cause: str, db_id: str, reason: str = "connection_lost") -> InputError:
    advice = "nothing was scored; with --data-version, a new run keeps the finished work"
    return InputError(reason, f"{cause}; {advice}", database=db_id)


def cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
