"""The pipeline's only way to a database: the project's engines, under the run's limits."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack

from nlsql.engines.execution import Execution, Query
from nlsql.engines.pool import cores
from nlsql.engines.session import Session


class Databases:
    """Threads may share it. Each query runs once, whoever asks for it and however it ends."""

    def __init__(self, session: Session, db_ids: Iterable[str]) -> None:
        self.dialect = session.engine.name
        self.described = session.describe(db_ids)
        self._session = session
        self._lock = threading.Lock()
        self._turns = defaultdict[Query, threading.Lock](threading.Lock)
        # More queries than cores would slow each other into timeouts.
        self._slots = threading.Semaphore(session.jobs or cores())
        self._is_stopped = False

    def run(self, db_id: str, texts: Sequence[str]) -> list[Execution]:
        queries = [Query(db_id, sql) for sql in texts]
        with self._lock:
            # In one order, so that two threads never wait for each other.
            turns = [self._turns[query] for query in sorted(set(queries))]
        with ExitStack() as held:
            for turn in turns:
                held.enter_context(turn)
            if new := [query for query in queries if query not in self._session]:
                with self._slots:
                    self._raise_if_stopped()
                    self._session.run(new, jobs=1, progress=self._raise_if_stopped)
        return [self._session[query] for query in queries]

    def close(self) -> None:
        """Makes every `run`, now and later, raise `CancelledError`."""
        self._is_stopped = True

    def _raise_if_stopped(self, *_: int) -> None:
        if self._is_stopped:
            raise CancelledError
