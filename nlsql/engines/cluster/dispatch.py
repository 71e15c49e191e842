"""Keeps a Dask cluster supplied with tasks, until every query has ended or something fails."""

# Dask's client has few annotations.
# mypy: allow-untyped-calls

import asyncio
import logging
import operator
import pkgutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from queue import Empty, SimpleQueue

from dask.task_spec import Task
from distributed import Client, KilledWorker
from distributed.utils import silence_logging_cmgr

from nlsql import _core
from nlsql.engines.cluster.worker import TaskResult, work
from nlsql.engines.execution import Batch, Query
from nlsql.engines.sweep import unpack
from nlsql.errors import InputError
from nlsql.wording import some

_POLL_SECONDS = 0.05
_CONNECT_SECONDS = 3
_GREETING_SECONDS = 10
_RECOUNT_SECONDS = 0.5
_FIRST_WORKER_SECONDS = 3
# How long a run that has begun waits for a silent scheduler, and for any worker to come back.
_SILENCE_SECONDS = 30
_OUTAGE_SECONDS = 30
_CLOSING_SECONDS = 0.7

_TASK_QUERIES = 256
_TASKS_A_THREAD = 4

# A worker imports the task by its name, so the scheduler needs no nlsql-gate.
_WORK = f"{work.__module__}:{work.__name__}"
_KEPT = "nothing was scored, and the cache keeps the finished work"

_Positions = Sequence[int]


@dataclass(repr=False)
class Dispatch:
    """One run. Dask's client lives on a thread of its own, so that every wait can be cut short."""

    _address: str
    _queries: Sequence[Query]
    _order: Callable[[_Positions], bytes]
    """Gives a worker's order for some queries on one database."""
    _jobs: int | None
    _threads: int = 0
    _reports: SimpleQueue[Batch | BaseException | None] = field(default_factory=SimpleQueue)
    _is_stopped: bool = False

    def batches(self) -> Generator[Batch]:
        """As `Engine.run`."""
        thread = threading.Thread(target=self._serve, name="nlsql-cluster", daemon=True)
        # Dask logs tracebacks for what we either get over or report ourselves.
        with silence_logging_cmgr(logging.CRITICAL):
            thread.start()
            try:
                while (report := self._next_report()) is not None:
                    if isinstance(report, BaseException):
                        raise report
                    yield report
            finally:
                self._is_stopped = True
                thread.join(_CLOSING_SECONDS)

    def _next_report(self) -> Batch | BaseException | None:
        try:
            return self._reports.get(timeout=_POLL_SECONDS)
        except Empty:
            return []

    def _serve(self) -> None:
        try:
            asyncio.run(self._with_client())
        except BaseException as error:
            self._reports.put(error)

    async def _with_client(self) -> None:
        client = Client(
            self._address,
            asynchronous=True,
            timeout=_CONNECT_SECONDS,
            set_as_default=False,
            direct_to_workers=False,
        )
        run = asyncio.create_task(self._run(client))
        while not (run.done() or self._is_stopped):
            await asyncio.wait([run], timeout=_POLL_SECONDS)
        if run.done():
            self._reports.put(run.exception())
        run.cancel()
        # The scheduler cancels the tasks of a client that has left.
        with suppress(OSError):
            await client.close()

    async def _run(self, client: Client) -> None:
        await self._connect(client)
        await self._count_threads(client, patience=_FIRST_WORKER_SECONDS)
        todo = deque(tasks_of(self._queries, self._jobs or self._threads))
        running: dict[asyncio.Task[Batch], _Positions] = {}
        counting = asyncio.create_task(self._keep_counting(client))
        try:
            while todo or running:
                # Each worker thread gets two tasks, so that it is never idle. Results that nobody
                # has taken yet count as tasks too, or they could fill the memory.
                room = (self._jobs or 2 * self._threads) - len(running) - self._reports.qsize()
                for positions in [todo.popleft() for _ in range(min(room, len(todo)))]:
                    running[asyncio.create_task(self._perform(client, positions))] = positions
                done, _ = await asyncio.wait(
                    [counting, *running], timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                # Results are reported before any fault, so that the cache keeps them.
                for task in sorted(done, key=lambda task: task.exception() is not None):
                    ended = task.result()
                    self._reports.put(ended)
                    todo.extendleft(_halves(running.pop(task), ended))
        finally:
            for task in (counting, *running):
                task.cancel()

    async def _connect(self, client: Client) -> None:
        try:
            await asyncio.wait_for(client, _GREETING_SECONDS)
        except Exception as error:  # Whatever else listens there can cause any error.
            cause = f"no Dask scheduler answers ({type(error).__name__}); check the address"
            raise InputError("connection_failed", cause, file=self._address) from error
        # Otherwise Dask would copy to our output whatever other people's tasks print.
        client.unsubscribe_topic("print")
        client.unsubscribe_topic("warn")

    async def _count_threads(self, client: Client, *, patience: float, advice: str = "") -> None:
        deadline = time.monotonic() + patience
        while True:
            try:
                threads = await asyncio.wait_for(client.nthreads(), _SILENCE_SECONDS)
            except OSError as error:
                raise self._scheduler_lost() from error
            self._threads = sum(threads.values())
            if self._threads:
                return
            if time.monotonic() > deadline:
                cause = f"the cluster has no workers; {advice or 'start some with: dask worker'}"
                raise InputError("no_workers", cause, file=self._address)
            await asyncio.sleep(_POLL_SECONDS)

    async def _keep_counting(self, client: Client) -> Batch:
        """Follows workers as they come and go. It ends only by raising."""
        while True:
            await asyncio.sleep(_RECOUNT_SECONDS)
            await self._count_threads(client, patience=_OUTAGE_SECONDS, advice=_KEPT)

    async def _perform(self, client: Client, positions: _Positions) -> Batch:
        """Dask itself runs a lost worker's tasks again."""
        db_id = self._queries[positions[0]].db_id
        if client.status != "running":
            raise self._scheduler_lost()
        # Dask logs a task's arguments. A `BytesIO` hides the order, which may hold a password.
        order = BytesIO(self._order(positions))
        function = Task(None, pkgutil.resolve_name, _WORK)
        key = f"nlsql-{uuid.uuid4().hex}"
        try:
            reply: TaskResult = await client.submit(operator.call, function, order, key=key)
        except KilledWorker as error:
            last = error.last_worker.address
            cause = f"each worker that took some queries on {db_id} died, lastly {last}; {_KEPT}"
            raise InputError("worker_lost", cause, worker=last, database=db_id) from None
        except (CancelledError, OSError) as error:
            raise self._scheduler_lost() from error
        except ImportError as error:
            raise await _not_installed(client) from error
        if "fault" in reply:
            worker, (reason, fault) = reply["worker"], reply["fault"]
            cause = f"the worker {worker} cannot use the database {db_id}: {fault}"
            raise InputError(reason, cause, worker=worker, database=db_id)
        return [(position, unpack(packed)) for position, packed in reply["ended"].items()]

    def _scheduler_lost(self) -> InputError:
        cause = f"the scheduler has gone, or has dropped the work; {_KEPT}"
        return InputError("connection_lost", cause, file=self._address)


async def _not_installed(client: Client) -> InputError:
    """A failed task does not say where it ran, so every worker is asked."""
    answers = await client.run(pkgutil.resolve_name, _WORK, on_error="return")
    lacking = sorted(worker for worker, answer in answers.items() if isinstance(answer, Exception))
    cause = f"nlsql-gate {_core.VERSION} is not installed on every worker ({some(lacking)})"
    return InputError("different_tool", cause, worker=next(iter(lacking), None))


def tasks_of(queries: Sequence[Query], threads: int) -> Sequence[_Positions]:
    """Runs of queries on one database, several for each thread, in the order that was asked for."""
    size = min(max(len(queries) // (threads * _TASKS_A_THREAD), 1), _TASK_QUERIES)
    by_database: dict[str, list[int]] = {}
    for position, query in enumerate(queries):
        by_database.setdefault(query.db_id, []).append(position)
    return sorted(
        own[at : at + size] for own in by_database.values() for at in range(0, len(own), size)
    )


def _halves(positions: _Positions, ended: Batch) -> list[_Positions]:
    """Splits what a task left undone in two. Slow queries are adjacent, so they alternate."""
    done = dict(ended)
    rest = [position for position in positions if position not in done]
    return [half for half in (rest[1::2], rest[::2]) if half]
