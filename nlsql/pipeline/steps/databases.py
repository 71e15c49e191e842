"""The pipeline's only way to a database: the project's engines, under the run's limits."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack

from nlsql.engines.cache import Cache
from nlsql.engines.execution import Engine, Execution, Limits, Query
from nlsql.engines.pool import cores
from nlsql.engines.sweep import Executions


class Databases:
    """Threads may share it. Each query runs once, whoever asks for it and however it ends."""

    def __init__(
        self,
        engine: Engine,
        db_ids: Iterable[str],
        executions: Executions,
        *,
        limits: Limits,
        cache: Cache,
        jobs: int | None,
    ) -> None:
        self.dialect = engine.name
        self.described = {db_id: engine.describe(db_id) for db_id in sorted(set(db_ids))}
        self._engine = engine
        self._executions = executions
        self._limits = limits
        self._cache = cache
        self._lock = threading.Lock()
        self._turns = defaultdict[Query, threading.Lock](threading.Lock)
        # More queries than cores would slow each other into timeouts.
        self._slots = threading.Semaphore(jobs or cores())
        self._is_stopped = False

    def run(self, db_id: str, texts: Sequence[str]) -> list[Execution]:
        queries = [Query(db_id, sql) for sql in texts]
        with self._lock:
            # In one order, so that two threads never wait for each other.
            turns = [self._turns[query] for query in sorted(set(queries))]
        with ExitStack() as held:
            for turn in turns:
                held.enter_context(turn)
            if new := [query for query in dict.fromkeys(queries) if query not in self._executions]:
                self._execute(new)
        with self._lock:
            return [self._executions[query] for query in queries]

    def stop(self) -> None:
        """Makes every `run`, now and later, raise `CancelledError`."""
        self._is_stopped = True

    def _execute(self, queries: Sequence[Query]) -> None:
        with self._slots, Executions() as ended:
            self._raise_if_stopped()
            ended.run(
                queries,
                self._engine,
                self.described,
                limits=self._limits,
                cache=self._cache,
                jobs=1,
                progress=self._raise_if_stopped,
            )
            with self._lock:
                for query in queries:
                    self._executions.add(query, ended[query])

    def _raise_if_stopped(self, *_: int) -> None:
        if self._is_stopped:
            raise CancelledError
