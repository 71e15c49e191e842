"""Judges candidates as they come, with no snapshot: for rewards, and for sweeps in a program."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import orjson

from nlsql import _compare
from nlsql.engines.cache import Cache
from nlsql.engines.connect import connect_sqlite
from nlsql.engines.execution import MAX_SQL_LENGTH, Limits, Query
from nlsql.engines.sweep import slow_first
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.scoring.forks import holding_forks

Group = tuple[str | None, str | Sequence[str], Iterable[object]]
_Task = tuple[str, str, str]

_WORST_FIRST = {"gold_error": 0, "mismatch": 2, "undecided": 3, "match": 4}
_DOUBT = {"undecided": 1, "gold_error": 2, "match": 3}


class Reward(NamedTuple):
    outcome: str
    score: float
    """1 for a match and else 0, or under `soft-f1` the F1."""
    weakness: str | None = None
    error: str | None = None

    @property
    def match(self) -> bool:
        return self.outcome == "match"

    def __bool__(self) -> bool:
        return self.match


class _Candidate(NamedTuple):
    tasks: list[list[_Task]]
    """For each gold, one on each database of the test suite."""
    fault: str | None
    """Why it is no SQL, if it is not. Its tasks then only run the gold."""

    def reward(self, rewards: Mapping[_Task, Reward]) -> Reward:
        """It must match some gold on every database. A gold that failed might have been the one."""
        by_gold = [min((rewards[task] for task in suite), key=_worst_first) for suite in self.tasks]
        best = max(by_gold, key=lambda r: (_DOUBT.get(r.outcome, 0), not r.weakness, r.score))
        is_accident = self.fault and best.outcome == "no_answer"
        return Reward("pred_error", 0.0, None, self.fault) if is_accident else best


def _worst_first(reward: Reward) -> tuple[int, bool]:
    return _WORST_FIRST.get(reward.outcome, 1), bool(reward.weakness)


class Scorer:
    """Scores candidates against a gold on SQLite, and keeps its connections and results.

    `db` is a file or a folder, as for `freeze`. With `extract`, the SQL is taken out of Markdown
    fences. One scorer can be shared by threads, inherited through `fork`, and pickled.
    """

    def __init__(
        self,
        db: StrPath,
        *,
        rule: str = "bird",
        limits: Limits | None = None,
        extract: bool = False,
        jobs: int | None = None,
    ) -> None:
        if jobs is not None and not 1 <= jobs <= 1024:
            raise InputError("invalid_option", "jobs must be from 1 to 1,024", option="jobs")
        if (engine := connect_sqlite(db, Cache(None))) is None:
            cause = "the scorer works only on SQLite; nlsql.freeze takes every engine"
            raise InputError("unsupported_engine", cause, file=shown(db))
        self._again = partial(Scorer, db, rule=rule, limits=limits, extract=extract, jobs=jobs)
        self._db, self._engine, self._extract = db, engine, extract
        self._core = _compare.BatchScorer(rule, (limits or Limits()).to_json(), jobs)
        self._has_suites = _compare.is_spider(rule)
        self._files: dict[str | None, list[str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()

    def score(
        self, db_id: str | None, gold: str | Sequence[str], candidates: Iterable[object]
    ) -> list[Reward]:
        """A reward for each candidate. With several golds, a match with any is a match."""
        return self.score_batch([(db_id, gold, candidates)])[0]

    def score_batch(self, groups: Iterable[Group]) -> list[list[Reward]]:
        """As `score` for each (db_id, gold, candidates), with all their queries in parallel."""
        plans = [self._plan(*group) for group in groups]
        every = {task for plan in plans for one in plan for suite in one.tasks for task in suite}
        tasks = sorted(every, key=lambda task: slow_first(Query(task[0], task[2])))
        with holding_forks():
            verdicts = orjson.loads(self._core.score(tasks))
        rewards = {
            task: Reward(judged["outcome"], judged["score"], judged["weakness"], error)
            for task, (judged, error) in zip(tasks, verdicts, strict=True)
        }
        return [[candidate.reward(rewards) for candidate in plan] for plan in plans]

    def _plan(
        self, db_id: str | None, gold: str | Sequence[str], candidates: Iterable[object]
    ) -> list[_Candidate]:
        golds = [gold] if isinstance(gold, str) or not isinstance(gold, Iterable) else list(gold)
        if not golds or any(map(_fault_in, golds)):
            raise InputError("missing_gold", "the gold must be SQL, or a list of SQL")
        if isinstance(candidates, str):
            raise InputError("wrong_type", "give the candidates as a list, even if there is one")
        files = self._files.get(db_id) or self._find(db_id)
        return [
            _Candidate([[(file, own, sql) for file in files] for own in golds], fault)
            for sql, fault in map(self._sql_in, candidates)
        ]

    def _sql_in(self, candidate: object) -> tuple[str, str | None]:
        if fault := _fault_in(candidate):
            return "", fault
        sql = _compare.extract_sql(str(candidate)) if self._extract else str(candidate)
        is_hollow = sql != candidate and _compare.is_blank(sql)
        return sql, "the reply's code fence holds no SQL" if is_hollow else None

    def _find(self, db_id: str | None) -> list[str]:
        if (name := self._engine.find([db_id]).get(db_id)) is None:
            cause = f"has no database {db_id}; expected <db_id>/<db_id>.sqlite or <db_id>.sqlite"
            raise InputError("missing_database", cause, file=shown(self._db), databases=[db_id])
        names = [name, *(self._engine.test_suite(name) if self._has_suites else ())]
        self._files[db_id] = [str(self._engine.path(own).absolute()) for own in names]
        return self._files[db_id]


def _fault_in(sql: object) -> str | None:
    if not isinstance(sql, str):
        return "the prediction is not a string"
    if len(sql) > MAX_SQL_LENGTH:
        return f"the SQL is longer than {MAX_SQL_LENGTH:,} characters"
    is_unicode = sql.isascii() or sql.encode(errors="replace").decode() == sql
    return None if is_unicode else "the SQL is not valid Unicode"
