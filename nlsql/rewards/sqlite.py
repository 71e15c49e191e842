"""Rewards on SQLite, where the core runs and judges, and stops a candidate at its first fault."""

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.clock import Clock
from nlsql.engines.drivers.sqlite import SqliteEngine
from nlsql.engines.execution import Limits
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.rewards.batch import Batch, Verdict


class SqliteScorer:
    def __init__(
        self, db: StrPath, rule: str, limits: Limits, jobs: int | None, clock: Clock
    ) -> None:
        self._db, self._engine = db, SqliteEngine(db, Cache(None))
        self._core = _core.BatchScorer(rule, limits, jobs, clock)
        self._has_suites = _core.is_spider(rule)
        self._files: dict[str | None, list[str]] = {}

    def score(self, batch: Batch) -> list[list[Verdict]]:
        groups = [(self._files.get(db) or self._find(db), golds, own) for db, golds, own in batch]
        return self._core.score(groups)

    def _find(self, db_id: str | None) -> list[str]:
        if (name := self._engine.find([db_id]).get(db_id)) is None:
            cause = f"has no database {db_id}; expected <db_id>/<db_id>.sqlite or <db_id>.sqlite"
            raise InputError("missing_database", cause, file=shown(self._db), databases=[db_id])
        names = [name, *(self._engine.test_suite(name) if self._has_suites else ())]
        self._files[db_id] = [str(self._engine.path(own).absolute()) for own in names]
        return self._files[db_id]
