"""Rewards on any engine: each batch is frozen in memory, by the code that `freeze` runs."""

import threading
import time
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from nlsql.engines.cache import MemoryCache
from nlsql.engines.execution import Query
from nlsql.engines.idle import IdleConnections
from nlsql.engines.pool import cores
from nlsql.engines.registry import entry_for
from nlsql.engines.session import Session, lasting_session
from nlsql.engines.url import shown
from nlsql.errors import InputError
from nlsql.freezing.execute import FreezeOptions, focus_on, freeze_in_memory
from nlsql.freezing.run import Run
from nlsql.rewards.batch import Batch, Verdict
from nlsql.rewards.forks import call_before_forks
from nlsql.scoring.score import score
from nlsql.snapshot.header import Database
from nlsql.snapshot.model import Answer, Question, Snapshot

_RESULT_BYTES = 256 << 20
_SPARE_CONNECTIONS = 8
_ATTEMPTS = 3
# A server's schema may change, and a warehouse's engine remembers every query that it has seen.
_SERVER_SECONDS = 600


class _Pair(NamedTuple):
    db_id: str | None
    golds: tuple[str, ...]
    sql: str

    def question(self, number: int) -> Question:
        gold, *others = (Answer(sql=sql) for sql in self.golds)
        return Question(
            id=str(number),
            db_id=self.db_id,
            gold=gold,
            alternatives=tuple(others),
            candidates=(Answer(sql=self.sql),),
        )


@dataclass(frozen=True)
class _Opened:
    session: Session
    since: float = field(default_factory=time.monotonic)


class ExecutingScorer:
    def __init__(self, options: FreezeOptions) -> None:
        assert options.db is not None
        self._db, self._options = options.db, options
        self._cache = MemoryCache(_RESULT_BYTES)
        self._lock = threading.Lock()
        self._opened: _Opened | None = None
        self._open()  # A bad URL is refused now. No server is called yet.
        # Two processes must never share a connection, and a child would close its parent's.
        call_before_forks(self.disconnect)

    def disconnect(self) -> None:
        """The results are kept, and the next call connects again."""
        self._close_connections()
        self._opened = None

    def score(self, batch: Batch) -> list[list[Verdict]]:
        groups = [[_Pair(db, tuple(golds), sql) for sql in own] for db, golds, own in batch]
        pairs = list(dict.fromkeys(pair for group in groups for pair in group))
        verdicts = dict(zip(pairs, self._judge(pairs) if pairs else (), strict=True))
        return [[verdicts[pair] for pair in group] for group in groups]

    def _judge(self, pairs: Sequence[_Pair]) -> list[Verdict]:
        questions = [pair.question(number) for number, pair in enumerate(pairs)]
        snapshot = self._freeze(questions)
        outcomes = score(snapshot, per_question=True).per_question
        return [
            (own.outcome, own.score, own.weakness, _error(question, own.outcome))
            for question, own in zip(snapshot.questions, outcomes, strict=True)
        ]

    def _freeze(self, questions: list[Question], attempts: int = _ATTEMPTS) -> Snapshot:
        run = Run("batch", Path("Scorer"), questions, [], is_quiet=True)
        try:
            with self._described(run).afresh() as session:
                snapshot = freeze_in_memory(run, session, self._options)
        except InputError as error:
            if error.reason != "database_changed" or attempts == 1:
                raise
            return self._freeze(questions, attempts - 1)
        if not (snapshot.header and session.engine.needs_focus):
            return snapshot
        # The first batch decided which tables the header has, and `strict` needs this one's.
        golds = (Query(q.db_id or "", gold.sql or "") for q in run.questions for gold in q.golds)
        session.engine.foresee(golds)
        databases = {
            name: Database(own.sha256, session.engine.known_tables(name))
            for name, own in snapshot.header.databases.items()
        }
        return replace(snapshot, header=replace(snapshot.header, databases=databases))

    def _described(self, run: Run) -> Session:
        """A session that knows the run's databases as they are now, so threads may share it."""
        db_ids = list(dict.fromkeys(question.db_id for question in run.questions))
        with self._lock:
            if self._opened and self._is_stale(self._opened):
                self.disconnect()
            session = (self._opened or self._open()).session
            try:
                found = session.find(db_ids)
                if absent := [db_id for db_id in db_ids if db_id not in found]:
                    cause = f"has no database {absent[0]}"
                    file = shown(self._db)
                    raise InputError("missing_database", cause, file=file, databases=absent)
                focus_on([run], session.engine)
                session.describe(found.values())
            except InputError:
                self.disconnect()  # What it has half learnt may be mended by the next call.
                raise
        return session

    def _is_stale(self, opened: _Opened) -> bool:
        if entry_for(self._db).is_server:
            return time.monotonic() - opened.since > _SERVER_SECONDS
        return opened.session.engine.has_changed()

    def _open(self) -> _Opened:
        options = self._options
        idle = IdleConnections((options.jobs or cores()) + _SPARE_CONNECTIONS)
        self._close_connections = weakref.finalize(self, idle.close)
        session = lasting_session(
            self._db,
            limits=options.limits,
            jobs=options.jobs,
            data_version=options.data_version,
            clock=options.clock,
            cache=self._cache,
            idle=idle,
        )
        self._opened = _Opened(session)
        return self._opened


def _error(question: Question, outcome: str) -> str | None:
    answers = question.golds if outcome == "gold_error" else question.candidates
    return next((answer.failure.message for answer in answers if answer.failure), None)
