"""Runs each distinct query once, and none that the cache already holds."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from typing import IO, Self

import orjson

from nlsql import _core
from nlsql.engines.cache import Cache, cache_key, key_within
from nlsql.engines.execution import Database, Engine, Execution, Limits, Query
from nlsql.errors import InputError

Progress = Callable[[int, int], None]
"""Called with the number of queries that have ended, and the number that must run."""

_ROWS_IN_MEMORY_BYTES = 64 << 20


class Executions:
    """What came of each query. Past a limit, rows wait in a temporary file."""

    def __init__(self) -> None:
        self._executions: dict[Query, Execution] = {}
        self._spilled: dict[Query, tuple[int, int]] = {}
        self._bytes_held = 0
        self._file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._file:
            self._file.close()

    def __contains__(self, query: Query) -> bool:
        return query in self._executions

    def __getitem__(self, query: Query) -> Execution:
        if self._file is None or query not in self._spilled:
            return self._executions[query]
        start, length = self._spilled[query]
        self._file.seek(start)
        return _unpack(self._file.read(length))

    def add(self, query: Query, execution: Execution) -> None:
        self._bytes_held += len(execution.rows or b"") + len(execution.frozen or b"")
        if self._bytes_held > _ROWS_IN_MEMORY_BYTES:
            self._spilled[query] = self._spill(_pack(execution))
            execution = execution._replace(frozen=None, rows=None)
        self._executions[query] = execution

    def _spill(self, packed: bytes) -> tuple[int, int]:
        import tempfile

        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            start = self._file.seek(0, 2)
            self._file.write(packed)
            self._file.flush()
        except OSError as error:
            raise InputError.unwritable(tempfile.gettempdir(), error) from error
        return start, len(packed)

    def run(
        self,
        queries: Iterable[Query],
        engine: Engine,
        databases: Mapping[str, Database],
        *,
        limits: Limits,
        cache: Cache,
        jobs: int | None = None,
        progress: Progress | None = None,
    ) -> None:
        """Adds what comes of `queries`."""
        setting = f"{engine.name} {engine.version} {limits.to_json()}"
        bases = {
            name: cache_key([setting, database.sha256, engine.origin(name)])
            for name, database in databases.items()
        }
        by_key: dict[bytes, list[Query]] = {}
        for query in dict.fromkeys(queries):
            if query not in self._executions:
                by_key.setdefault(key_within(bases[query.db_id], query.sql), []).append(query)
        for key, packed in cache.get(list(by_key)):
            for query in by_key.pop(key, ()):
                self.add(query, _unpack(packed))

        keys = sorted(by_key, key=lambda key: slow_first(by_key[key][0]))
        todo = [by_key[key][0] for key in keys]
        ended = 0
        with closing(engine.run(todo, limits, jobs)) as batches:
            for batch in batches:
                for position, execution in batch:
                    key = keys[position]
                    for query in by_key[key]:
                        self.add(query, execution)
                    if execution.repeatable:
                        cache.put(key, _pack(execution))
                cache.save_now_and_then()
                ended += len(batch)
                if progress:
                    progress(ended, len(todo))
        cache.save()


def slow_first(query: Query) -> tuple[int, str]:
    """Among the equally slow, queries on one database stand together, to share its pages."""
    return -_core.slowness(query.sql), query.db_id


def _pack(execution: Execution) -> bytes:
    """Three lines of JSON, which itself holds no line break."""
    return b"\n".join([orjson.dumps(execution[2:]), execution.frozen or b"", execution.rows or b""])


def _unpack(packed: bytes) -> Execution:
    rest, frozen, rows = packed.split(b"\n", 2)
    return Execution(frozen or None, rows or None, *orjson.loads(rest))
