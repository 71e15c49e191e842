"""What a check is given, and how it asks the data.

An inquiry is a generator. It yields the queries that it needs, is sent their results, and returns
what it found. All inquiries advance together, so that each round of queries is one sweep.
"""

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from sqlglot import exp

from nlsql.analysis.gold.findings import Exhibit, Likelihood, NoRowsError
from nlsql.engines.execution import Execution, Query
from nlsql.engines.session import Session
from nlsql.snapshot.model import Answer, Question
from nlsql.sql.clauses import Resolver
from nlsql.sql.edit import Statement, UnfitError, parse

_T = TypeVar("_T")


class Doubt(NamedTuple):
    """What a check has against a gold."""

    message: str
    exhibits: Sequence[Exhibit] = ()
    likelihood: Likelihood | None = None
    """Where the evidence is stronger or weaker than is usual for its kind."""


Asking = Generator[Sequence[str], Sequence[Answer], _T]
Inquiry = Asking[Doubt | None]


class Voter(NamedTuple):
    """One system's answer to a question."""

    run: str
    answer: Answer
    matched: bool
    """Its snapshot has this very gold, and calls the answer a match."""


@dataclass(frozen=True, eq=False)
class GoldQuery:
    """One gold of one question, with its result, and all that a check may know of it."""

    question: Question
    position: int
    """Among the question's golds."""
    session: Session
    slow_seconds: float
    original: Question | None = None
    """The earlier question that this one repeats. Only a first gold has this, and `voters`."""
    voters: Sequence[Voter] = ()

    @property
    def answer(self) -> Answer:
        return self.question.golds[self.position]

    @property
    def execution(self) -> Execution | None:
        """`None` if it did not run here, as when its result came with the gold file."""
        query = self.query(self.answer.sql or "")
        return self.session[query] if query in self.session and not self.answer.is_given else None

    @cached_property
    def schema(self) -> Resolver:
        tables = self.session.databases[self.question.db_id or ""].tables
        return Resolver(dialect=self.session.dialect, tables=tables)

    @cached_property
    def statement(self) -> Statement:
        """Empty, so that a check finds nothing in it, unless the gold ran well and parses."""
        if self.execution and self.answer.rows:
            with suppress(UnfitError):
                return parse(self.answer.sql or "", self.session.dialect)
        return Statement("", "", (), exp.Null())

    def query(self, sql: str) -> Query:
        return Query(self.question.db_id or "", sql)


def finish(inquiries: Mapping[Inquiry, GoldQuery], session: Session) -> dict[Inquiry, Doubt | None]:
    """What each inquiry returned. One that could not be finished is left out."""
    returned: dict[Inquiry, Doubt | None] = {}
    waiting: dict[Inquiry, list[Query]] = {}

    def advance(inquiry: Inquiry, answers: Sequence[Answer] | None) -> None:
        try:
            with suppress(UnfitError, NoRowsError, RecursionError):
                asked = next(inquiry) if answers is None else inquiry.send(answers)
                waiting[inquiry] = list(map(inquiries[inquiry].query, asked))
        except StopIteration as end:
            returned[inquiry] = end.value

    for inquiry in inquiries:
        advance(inquiry, None)
    while waiting:
        session.run(query for queries in waiting.values() for query in queries)
        for inquiry in list(waiting):
            queries = waiting.pop(inquiry)
            advance(inquiry, [Answer(sql=q.sql, result=session[q].result) for q in queries])
    return returned
