"""What checking the gold finds, and the rows that show how two results differ."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from nlsql import _core
from nlsql.scoring.results import compare_results
from nlsql.snapshot.model import Answer, Rows

_SHOWN_ROWS = 5

Likelihood = Literal["high", "medium", "low"]
"""How likely it is that the gold gives a wrong answer."""
LIKELIHOODS: Sequence[Likelihood] = ("high", "medium", "low")

Row = Sequence[Any]
"""Cells as a snapshot writes them."""


@dataclass(frozen=True)
class Exhibit:
    """A few rows that the database gave."""

    label: str
    sql: str | None
    """The query that they are from."""
    columns: Sequence[str]
    rows: Sequence[Row]
    row_count: int
    """How many there are, shown or not."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    question_id: str
    kind: str
    likelihood: Likelihood
    message: str
    db_id: str | None
    question: str | None
    gold: int
    """0 for the question's first gold, 1 for its first alternative, and so on."""
    sql: str | None
    evidence: Sequence[Exhibit]


@dataclass(frozen=True, kw_only=True)
class GoldCheck:
    findings: Sequence[Finding]
    """The likeliest errors first. Those of one question stand together."""
    questions: int
    """How many were checked."""
    runs: Sequence[str]
    skipped: Sequence[str]
    """Questions that were left out, for want of their database or of any gold."""
    unparsed: Sequence[str]
    """Questions with a gold that ran, but got only the checks that need no parser."""
    inconclusive: Sequence[str]
    """Questions on which a check could not be finished, as when a query for evidence failed."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


class NoRowsError(Exception):
    """A query failed, so the check that needed its rows cannot be finished."""


def rows_of(answer: Answer) -> Rows:
    if answer.rows is None:
        raise NoRowsError
    return answer.rows


def are_equal(first: Answer, second: Answer, rule: str = "bag") -> bool:
    return len({_core.result_class(rule, rows_of(own).digests) for own in (first, second)}) == 1


def are_close(first: Answer, second: Answer, rule: str = "bag") -> bool:
    """As `are_equal`, but for float noise, which another order of adding is enough to cause."""
    if are_equal(first, second, rule):
        return True
    if not (rows_of(first).is_whole and rows_of(second).is_whole):
        return False
    ours, theirs = rows_of(first).values(), rows_of(second).values()
    if rule == "ordered":
        ours, theirs = ([[at, *row] for at, row in enumerate(rows)] for rows in (ours, theirs))
    return compare_results(ours, theirs, "strict").match


def exhibit(answer: Answer, label: str, chosen: Sequence[Row] | None = None) -> Exhibit:
    """The first rows of the result, or of some that were chosen from it."""
    rows = rows_of(answer)
    shown, total = (rows.values(), rows.row_count) if chosen is None else (chosen, len(chosen))
    return Exhibit(label, answer.sql, list(rows.columns or ()), shown[:_SHOWN_ROWS], total)


def _exhibit_beside(answer: Answer, other: Answer, label: str) -> Exhibit:
    """As `exhibit`, with the rows that show how a long result differs from `other`."""
    rows = rows_of(answer)
    if rows.row_count <= _SHOWN_ROWS or not (rows.is_whole and other.rows and other.rows.is_whole):
        return exhibit(answer, label)
    ours, theirs = rows.values(), list(map(repr, other.rows.values()))
    if are_equal(answer, other):
        start = next((at for at, row in enumerate(ours) if repr(row) != theirs[at]), 0)
        return exhibit(answer, f"{label}, from row {start + 1:,}", ours[start:])
    shared = set(theirs)
    own = [row for row in ours if repr(row) not in shared]
    if 0 < len(own) < len(ours):
        return exhibit(answer, f"{label}, less the rows that both have", own)
    return exhibit(answer, label)


def contrast(first: Answer, second: Answer, labels: tuple[str, str]) -> list[Exhibit]:
    return [_exhibit_beside(first, second, labels[0]), _exhibit_beside(second, first, labels[1])]
