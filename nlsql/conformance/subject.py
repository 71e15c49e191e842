"""An engine under test, and how a check runs SQL on it: through `freeze`, as a user would."""

import json
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlglot

from nlsql.engines.registry import entry_for
from nlsql.errors import InputWarning
from nlsql.freezing.freeze import freeze
from nlsql.snapshot.file import read_snapshot
from nlsql.snapshot.model import Answer, Rows, Snapshot

_GLANCE_SECONDS = 0.1


def _works_here() -> bool:
    """Whether another thread of this process is computing."""
    before = time.process_time() - time.thread_time()
    time.sleep(_GLANCE_SECONDS)
    return time.process_time() - time.thread_time() - before > _GLANCE_SECONDS / 20


@dataclass(frozen=True, kw_only=True)
class Subject:
    url: str = field(repr=False)
    """As `--db` takes it. Use a role that may write, so that it is the engine that refuses."""
    table: str
    """A small table with rows, as SQL names it. The checks try to empty it and to drop it."""
    slow_query: str
    """It runs for minutes, unless it is cancelled."""
    is_running: Callable[[], bool] = _works_here
    """Asks the server whether `slow_query` is running. An embedded engine needs none."""
    outage: Callable[[], AbstractContextManager[object]] | None = None
    """Within it, open connections are cut and new ones fail."""
    writes: Sequence[str] = ()
    """The dialect's own ways to write, besides the standard ones."""
    spellings: Mapping[str, str] = field(default_factory=dict)
    """The query for a check of a type or of the clock, where sqlglot's translation will not do."""
    time_limit: float = 1.5
    """Seconds that are ample for `SELECT 1`."""

    def translated(self, sql: str) -> str:
        """The checks are written in DuckDB's dialect."""
        return sqlglot.transpile(sql, read="duckdb", write=entry_for(self.url).dialect)[0]

    def spelt(self, check: str, sql: str) -> str:
        return self.spellings.get(check) or self.translated(sql)

    def freeze(
        self, *queries: str, gold_rows: Sequence[object] = (), gold_sql: str = "", **options: Any
    ) -> Snapshot:
        """One question, whose candidates run in turn."""
        gold = {"gold_sql": gold_sql} if gold_sql else {"gold_rows": gold_rows}
        question = {**gold, "candidates": [{"sql": sql} for sql in queries]}
        with TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore", InputWarning)
            run = Path(folder, "run.jsonl")
            run.write_text(json.dumps(question), encoding="utf-8")
            out = Path(folder, "out")
            [snapshot] = freeze(run, db=self.url, out=out, jobs=1, cache=False, **options)
            return read_snapshot(snapshot)

    def answers(self, *queries: str, **options: Any) -> tuple[Answer, ...]:
        return self.freeze(*queries, **options).questions[0].candidates

    def rows(self, sql: str, **options: Any) -> Rows:
        return rows_of(self.answers(sql, **options)[0])


def rows_of(answer: Answer) -> Rows:
    if answer.rows is None:
        raise AssertionError(f"{answer.sql} gave no rows, but {answer.result}")
    return answer.rows


def require_equal(what: str | None, seen: object, expected: object) -> None:
    if seen != expected:
        raise AssertionError(f"{what}: expected {expected!r}, but got {seen!r}")
