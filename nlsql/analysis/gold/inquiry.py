"""How a check asks the data.

An inquiry is a generator. It yields the queries that it needs, is sent their results, and returns
what it found. All inquiries advance together, so that each round of queries is one sweep.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from nlsql.analysis.gold.findings import Exhibit, Likelihood
from nlsql.analysis.gold.results import NoResultError, Result
from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.sql.edit import Statement, UnfitError
from nlsql.sql.resolve import Resolver

_T = TypeVar("_T")


class Evidence(NamedTuple):
    message: str
    exhibits: Sequence[Exhibit] = ()
    likelihood: Likelihood | None = None
    """Where the evidence is stronger or weaker than is usual for its kind."""


Asking = Generator[Sequence[str], Sequence[Result], _T]
Inquiry = Asking[Evidence | None]


class Answer(NamedTuple):
    """What one system returned for a question."""

    run: str
    result: Result | None
    matched: bool
    """Its snapshot has this very gold, and calls the answer a match."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    """One gold of one question, and all that a check may know of it."""

    question_id: str
    db_id: str | None
    question: str | None
    position: int
    """Among the question's golds."""
    golds: Sequence[Result]
    has_run: bool
    """False if its result came with the gold file."""
    statement: Statement | None
    schema: Resolver
    original: "Subject | None"
    """The earlier question that this one repeats. Only a first gold has it, and `answers`."""
    answers: Sequence[Answer]
    slow_seconds: float

    @property
    def result(self) -> Result:
        return self.golds[self.position]


class Conclusions(NamedTuple):
    found: Mapping[Inquiry, Evidence]
    unfinished: Sequence[Inquiry]


def conclude(inquiries: Mapping[Inquiry, str], session: Session) -> Conclusions:
    """Takes each inquiry, on its database, to its end."""
    found: dict[Inquiry, Evidence] = {}
    unfinished: list[Inquiry] = []
    waiting: dict[Inquiry, list[Query]] = {}

    def advance(inquiry: Inquiry, results: Sequence[Result] | None) -> None:
        try:
            asked = next(inquiry) if results is None else inquiry.send(results)
        except StopIteration as end:
            if end.value is not None:
                found[inquiry] = end.value
        except (UnfitError, NoResultError, RecursionError):
            unfinished.append(inquiry)
        else:
            waiting[inquiry] = [Query(inquiries[inquiry], sql) for sql in asked]

    for inquiry in inquiries:
        advance(inquiry, None)
    while waiting:
        session.run(query for queries in waiting.values() for query in queries)
        for inquiry in list(waiting):
            advance(inquiry, [Result(query.sql, session[query]) for query in waiting.pop(inquiry)])
    return Conclusions(found, unfinished)
