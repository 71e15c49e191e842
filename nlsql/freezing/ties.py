"""Records the rows that tie with a gold's at its LIMIT, for questions that accept `ties`."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.errors import warn
from nlsql.freezing.prepare import sql_to_run
from nlsql.freezing.run import Run
from nlsql.snapshot.model import Answer, Question, Rows, Tie
from nlsql.sql.clauses import Resolver
from nlsql.sql.cuts import Cut, cut_of, may_cut_a_tie
from nlsql.sql.edit import UnfitError, parse
from nlsql.wording import count, some

MAX_ROWS_PAST_LIMIT = 10_000


def add_ties(run: Run, session: Session, suites: Mapping[str, Sequence[str]]) -> None:
    """The golds have run. `suites` has the other databases of each one's test suite."""
    finder = _Finder(session, suites)
    finder.ask([question for question in run.questions if "ties" in question.accept])
    run.questions = [finder.with_ties(q) if "ties" in q.accept else q for q in run.questions]
    if ids := list(finder.unknown):
        warn(
            f"{run.path}: cannot tell which rows tie at the gold's LIMIT in "
            f"{count(len(ids), 'question')} ({some(ids)}), so no other row is accepted there"
        )
    if ids := list(finder.partial):
        warn(
            f"{run.path}: more rows may tie at the gold's LIMIT than are kept, in "
            f"{count(len(ids), 'question')} ({some(ids)}); the rest are not accepted"
        )


class _Finder:
    def __init__(self, session: Session, suites: Mapping[str, Sequence[str]]) -> None:
        self._session, self._suites = session, suites
        self._cuts: dict[Query, Cut | None] = {}
        """`None` for a gold that cuts no tie. One that cannot be examined is absent."""
        self.unknown: dict[str, None] = {}
        self.partial: dict[str, None] = {}

    def ask(self, questions: Iterable[Question]) -> None:
        golds = (_query(question, gold) for question in questions for gold in question.golds)
        for gold in dict.fromkeys(filter(None, golds)):
            with suppress(UnfitError, RecursionError):
                self._cuts[gold] = self._cut(gold)
        self._session.run(
            Query(db_id, cut.sql(MAX_ROWS_PAST_LIMIT))
            for gold, cut in self._cuts.items()
            if cut
            for db_id in self._databases(gold)
        )

    def with_ties(self, question: Question) -> Question:
        def examined(gold: Answer) -> Answer:
            query = _query(question, gold)
            if query is None or not isinstance(self._session[query].result, Rows):
                return gold
            try:
                return replace(gold, tied_rows=self._ties(question, query))
            except UnfitError:
                self.unknown[question.id] = None
                return gold

        return question.map_answers(golds=examined, predictions=lambda answer: answer)

    def _databases(self, gold: Query) -> list[str]:
        return [gold.db_id, *self._suites[gold.db_id]]

    def _cut(self, gold: Query) -> Cut | None:
        session = self._session
        statement = parse(gold.sql, session.dialect)
        query, rows = statement.tree.unnest(), session[gold].result
        if not isinstance(rows, Rows) or not may_cut_a_tie(query):
            return None
        schema = Resolver(dialect=session.dialect, tables=session.databases[gold.db_id].tables)
        return cut_of(statement, query, schema, len(rows.columns or ()))

    def _ties(self, question: Question, gold: Query) -> tuple[Tie, ...]:
        if gold not in self._cuts:
            raise UnfitError
        if (cut := self._cuts[gold]) is None:
            return ()
        ties = []
        for number, db_id in enumerate(self._databases(gold)):
            own = self._session[Query(db_id, gold.sql)].result
            listing = self._session[Query(db_id, cut.sql(MAX_ROWS_PAST_LIMIT))].result
            if not (isinstance(own, Rows) and own.is_whole and isinstance(listing, Rows)):
                raise UnfitError
            found, is_partial = _ties_in(cut, own, listing, number)
            ties += found
            if is_partial:
                self.partial[question.id] = None
        return tuple(ties)


def _query(question: Question, gold: Answer) -> Query | None:
    sql = sql_to_run(gold)
    return None if sql is None else Query(question.db_id or "", sql)


def _ties_in(cut: Cut, gold: Rows, listing: Rows, database: int) -> tuple[list[Tie], bool]:
    """Also whether a tie may go on past the listing.

    The gold's own rows must be one way to cut the listing. With a random sort, they are not.
    """
    rows, kept = cut.listed(listing.values()), cut.kept
    has_ended = listing.is_whole and listing.row_count < kept.stop + MAX_ROWS_PAST_LIMIT
    outputs = [_text(row[: cut.width]) for row in rows]
    own = list(map(_text, gold.values()))
    listed: list[str] = outputs[kept.start : kept.stop]
    if len(own) != len(listed) or (not has_ended and len(rows) <= kept.stop):
        raise UnfitError
    ties, is_partial = [], False
    for run in cut.ties(rows):
        start, stop = max(run.start - kept.start, 0), min(run.stop, kept.stop) - kept.start
        pool, chosen = Counter(outputs[run.start : run.stop]), Counter(own[start:stop])
        if run.stop == len(rows) and not has_ended:
            pool, is_partial = pool | chosen, True
        if not chosen <= pool:
            raise UnfitError
        listed[start:stop] = own[start:stop]
        copies = (row for row, times in pool.items() for _ in range(min(times, stop - start)))
        tied = f"[{','.join(copies)}]".encode()
        ties.append(Tie(database=database, start=start, stop=stop, rows=tied))
    if ties and Counter(listed) != Counter(own):
        raise UnfitError
    return ties, is_partial


def _text(row: Sequence[Any]) -> str:
    return json.dumps(row, separators=(",", ":"))
