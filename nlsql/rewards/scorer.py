"""Judges candidates as they come, with no snapshot: for rewards, and for sweeps in a program."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any, NamedTuple, get_args

from nlsql.engines.clock import Clock
from nlsql.engines.execution import MAX_SQL_LENGTH, Limits
from nlsql.engines.registry import SQLITE, entry_for
from nlsql.errors import InputError, StrPath
from nlsql.rewards.forks import holding_forks
from nlsql.rewards.sqlite import SqliteScorer
from nlsql.sql.extract import Block, extract, warn_of_several_blocks
from nlsql.wording import as_unicode

Group = tuple[str | None, str | Sequence[str], Iterable[object]]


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


class _Plan(NamedTuple):
    db_id: str | None
    golds: list[str]
    candidates: list[str]
    faults: list[str | None]
    """Why a candidate is no SQL, if it is not. It is then blank, so that only its golds run."""


def _reward(judged: Reward, fault: str | None) -> Reward:
    is_accident = fault and judged.outcome == "no_answer"
    return Reward("pred_error", 0.0, None, fault) if is_accident else judged


class Scorer:
    """Scores candidates against a gold, and keeps its connections and results.

    `db` is a file, a folder or a URL, as for `freeze`. A live server's results are reused only
    under a `data_version`. With `extract`, a candidate is a model's reply, as text or chat
    messages, and `block` says which of several queries in it is the answer. One scorer can be
    shared by threads, inherited through `fork`, and pickled. An outage raises `InputError`.
    """

    def __init__(
        self,
        db: StrPath,
        *,
        rule: str = "bird",
        limits: Limits | None = None,
        extract: bool = False,
        block: Block = "last",
        jobs: int | None = None,
        data_version: str | None = None,
        as_of: str | date | None = None,
        timezone: str | None = None,
    ) -> None:
        if block not in get_args(Block):
            raise InputError("invalid_option", "block must be first or last", option="block")
        if jobs is not None and not 1 <= jobs <= 1024:
            raise InputError("invalid_option", "jobs must be from 1 to 1,024", option="jobs")
        if rule == "r-ves":
            cause = "r-ves times each query many times, which only nlsql freeze does"
            raise InputError("invalid_option", cause, option="rule")
        limits, clock = limits or Limits(), Clock.parse(as_of, timezone)
        self._db, self._extract, self._block, self._has_warned = db, extract, block, False
        self._keywords: dict[str, Any] = {
            "rule": rule,
            "limits": limits,
            "extract": extract,
            "block": block,
            "jobs": jobs,
            "data_version": data_version,
            "as_of": clock.moment,  # A copy in another process has the same `now`.
            "timezone": clock.timezone,
        }
        if entry_for(db) is SQLITE:
            self._judge = SqliteScorer(db, rule, limits, jobs, clock).score
            return
        from nlsql.freezing.execute import FreezeOptions  # SQLite has no need of these.
        from nlsql.rewards.executing import ExecutingScorer

        options = FreezeOptions(
            db=db, data_version=data_version, rule=rule, limits=limits, jobs=jobs, clock=clock
        )
        self._judge = ExecutingScorer(options).score

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Scorer, **self._keywords), (self._db,)

    def score(
        self, db_id: str | None, gold: str | Sequence[str], candidates: Iterable[object]
    ) -> list[Reward]:
        """A reward for each candidate. With several golds, a match with any is a match."""
        return self.score_batch([(db_id, gold, candidates)])[0]

    def score_batch(self, groups: Iterable[Group]) -> list[list[Reward]]:
        """As `score` for each (db_id, gold, candidates), with all their queries in parallel."""
        plans = [self._plan(*group) for group in groups]
        with holding_forks():
            verdicts = self._judge([plan[:3] for plan in plans])
        return [
            [
                _reward(Reward(*verdict), fault)
                for verdict, fault in zip(own, plan.faults, strict=True)
            ]
            for plan, own in zip(plans, verdicts, strict=True)
        ]

    def _plan(
        self, db_id: str | None, gold: str | Sequence[str], candidates: Iterable[object]
    ) -> _Plan:
        golds = golds_in(gold)
        if isinstance(candidates, str):
            raise InputError("wrong_type", "give the candidates as a list, even if there is one")
        checked = list(map(self._sql_in, candidates))
        return _Plan(db_id, golds, [sql for sql, _ in checked], [fault for _, fault in checked])

    def _sql_in(self, candidate: object) -> tuple[str, str | None]:
        if self._extract:
            candidate, problem, blocks = extract(candidate, self._block)
            if problem:
                return "", problem
            if blocks > 1 and not self._has_warned:
                self._has_warned = True
                warn_of_several_blocks(1, "Scorer", self._block)
        fault = _fault_in(candidate)
        return "" if fault else str(candidate), fault


def golds_in(gold: str | Iterable[str]) -> list[str]:
    """One query, or several in a list or an array. A dict's keys are not taken for SQL."""
    is_one = isinstance(gold, str | Mapping) or not isinstance(gold, Iterable)
    golds: list[Any] = [gold] if is_one else list(gold)
    if not golds or any(map(_fault_in, golds)):
        cause = f"the gold must be SQL of at most {MAX_SQL_LENGTH:,} characters, or a list of such"
        raise InputError("missing_gold", cause)
    return golds


def _fault_in(sql: object) -> str | None:
    if not isinstance(sql, str):
        return "the prediction is not a string"
    if len(sql) > MAX_SQL_LENGTH:
        return f"the SQL is longer than {MAX_SQL_LENGTH:,} characters"
    return None if as_unicode(sql) == sql else "the SQL is not valid Unicode"
