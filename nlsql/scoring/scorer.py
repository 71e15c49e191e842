"""Judges candidates as they come, with no snapshot: for rewards, and for sweeps in a program."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, get_args

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.drivers.sqlite import connect_sqlite
from nlsql.engines.execution import MAX_SQL_LENGTH, Limits
from nlsql.engines.url import shown
from nlsql.errors import InputError, StrPath
from nlsql.scoring.forks import holding_forks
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
    files: list[str]
    golds: list[str]
    candidates: list[str]
    faults: list[str | None]
    """Why a candidate is no SQL, if it is not. It is then blank, so that only its golds run."""


def _reward(judged: Reward, fault: str | None) -> Reward:
    is_accident = fault and judged.outcome == "no_answer"
    return Reward("pred_error", 0.0, None, fault) if is_accident else judged


class Scorer:
    """Scores candidates against a gold on SQLite, and keeps its connections and results.

    `db` is a file or a folder, as for `freeze`. With `extract`, a candidate is a model's reply,
    as text or chat messages, and `block` says which of several queries in it is the answer. One
    scorer can be shared by threads, inherited through `fork`, and pickled.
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
    ) -> None:
        if block not in get_args(Block):
            raise InputError("invalid_option", "block must be first or last", option="block")
        if jobs is not None and not 1 <= jobs <= 1024:
            raise InputError("invalid_option", "jobs must be from 1 to 1,024", option="jobs")
        if (engine := connect_sqlite(db, Cache(None))) is None:
            cause = "the scorer works only on SQLite; nlsql.freeze takes every engine"
            raise InputError("unsupported_engine", cause, file=shown(db))
        self._again = partial(
            Scorer, db, rule=rule, limits=limits, extract=extract, block=block, jobs=jobs
        )
        self._db, self._engine, self._extract = db, engine, extract
        self._block, self._has_warned = block, False
        self._core = _core.BatchScorer(rule, limits or Limits(), jobs)
        self._has_suites = _core.is_spider(rule)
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
        with holding_forks():
            verdicts = self._core.score([plan[:3] for plan in plans])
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
        golds = [gold] if isinstance(gold, str) or not isinstance(gold, Iterable) else list(gold)
        if not golds or any(map(_fault_in, golds)):
            cause = (
                f"the gold must be SQL of at most {MAX_SQL_LENGTH:,} characters, or a list of such"
            )
            raise InputError("missing_gold", cause)
        if isinstance(candidates, str):
            raise InputError("wrong_type", "give the candidates as a list, even if there is one")
        files = self._files.get(db_id) or self._find(db_id)
        checked = list(map(self._sql_in, candidates))
        return _Plan(files, golds, [sql for sql, _ in checked], [fault for _, fault in checked])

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
    return None if as_unicode(sql) == sql else "the SQL is not valid Unicode"
