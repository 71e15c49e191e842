"""Holds what came of a session's queries, and groups those that are still to run."""

import threading
from collections.abc import Callable
from typing import IO, NamedTuple

from msgspec import msgpack
from msgspec.structs import replace

from nlsql.engines.execution import Execution, Program, Query
from nlsql.errors import InputError

Progress = Callable[[int, int], None]
"""Called with the number of queries that have ended, and the number that must run."""

_ROWS_IN_MEMORY_BYTES = 64 << 20

pack = msgpack.Encoder().encode
unpack = msgpack.Decoder(Execution).decode
PACKING = "msgpack 1"
"""A part of the cache's keys. It changes whenever `Execution` or its packing does."""


class Executions:
    """What came of each query. Past a limit, rows wait in a temporary file."""

    def __init__(self) -> None:
        self._executions: dict[Query, Execution] = {}
        self._spilled: dict[Query, tuple[int, int]] = {}
        self._bytes_held = 0
        self._file: IO[bytes] | None = None
        self._file_lock = threading.Lock()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def __contains__(self, query: Query) -> bool:
        return query in self._executions or query in self._spilled

    def __getitem__(self, query: Query) -> Execution:
        if self._file is None or query not in self._spilled:
            return self._executions[query]
        start, length = self._spilled[query]
        with self._file_lock:
            self._file.seek(start)
            return unpack(self._file.read(length))

    def add(self, query: Query, execution: Execution) -> None:
        self._bytes_held += execution.size
        if self._bytes_held > _ROWS_IN_MEMORY_BYTES:
            with self._file_lock:
                self._spilled[query] = self._spill(pack(execution))
        else:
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


class Text(NamedTuple):
    """One SQL text on one content of a database, which may have several names."""

    key: bytes
    queries: list[Query]
    program: Program

    def own(self, execution: Execution) -> Execution:
        """What came of another text with this one's program, under this one's column names."""
        rows, columns = execution.rows, tuple(self.program.columns)
        if rows is None or self.program.key is None or rows.columns == columns:
            return execution
        return replace(execution, result=replace(rows, columns=columns))

    def slow_first(self) -> tuple[int, str]:
        """Among the equally slow, queries on one database stand together, to share its pages."""
        return -self.program.slowness, self.queries[0].db_id
