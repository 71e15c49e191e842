"""The checks. A new one needs an entry here, tests, and a row in `docs/reference/gold.md`."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from nlsql.analysis.gold.findings import Likelihood, exhibit
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Inquiry
from nlsql.analysis.gold.literals import absent_literal
from nlsql.analysis.gold.numbers import integer_division, numbers_as_text
from nlsql.analysis.gold.row_order import bare_column, tie_in_window, unordered_aggregate
from nlsql.analysis.gold.sorting import null_sort_key, tie_at_limit
from nlsql.analysis.gold.systems import repeated_question, systems_agree
from nlsql.analysis.gold.volatility import clock_or_random


class Check(NamedTuple):
    function: Callable[[GoldQuery], Iterable[Doubt | Inquiry]]
    """Its name is the kind of its findings."""
    likelihood: Likelihood
    """Unless its evidence says otherwise."""
    meaning: str
    compares_edits: bool = False
    """It blames an edit for a change in the result, which is unsound if the gold varies anyway."""
    shows_other_sql: bool = False
    """Its last exhibit is of a query that somebody else wrote, which is worth reading."""


def error(gold: GoldQuery) -> Iterator[Doubt]:
    if (failure := gold.answer.failure) and failure.kind != "timeout":
        yield Doubt(f"The gold fails, so no answer can match it: {failure.message}")


def slow(gold: GoldQuery) -> Iterator[Doubt]:
    if (failure := gold.answer.failure) and failure.kind == "timeout":
        yield Doubt(f"The gold times out, so no answer can match it: {failure.message}", (), "high")
    elif gold.execution and gold.execution.seconds > gold.slow_seconds:
        yield Doubt(f"The gold took {gold.execution.seconds:.3g} s.")


def empty(gold: GoldQuery) -> Iterator[Doubt]:
    if (rows := gold.answer.rows) and not rows.row_count:
        yield Doubt("The gold returns no rows, as many a wrong answer will.")


def only_null(gold: GoldQuery) -> Iterator[Doubt]:
    if (rows := gold.answer.rows) and rows.blank and rows.row_count:
        yield Doubt("The gold returns only NULL.", [exhibit(gold.answer, "The gold")])


# High is for a result that the data shows to be an accident; medium, for one that is no fair test
# or is only doubted; low, for what may well be meant. Within each, the earlier ranks higher.
_TABLE = (
    Check(error, "high", "fails"),
    Check(null_sort_key, "high", "picks a row by a NULL sort key", compares_edits=True),
    Check(numbers_as_text, "high", "orders digits as text", compares_edits=True),
    Check(integer_division, "high", "drops a fraction", compares_edits=True),
    Check(bare_column, "high", "takes a column from any row of a group", compares_edits=True),
    Check(absent_literal, "low", "names a value that is not stored"),
    Check(clock_or_random, "medium", "reads the clock, or is random"),
    Check(tie_at_limit, "medium", "cuts through a tie", compares_edits=True),
    Check(tie_in_window, "medium", "has a tie in a window", compares_edits=True),
    Check(unordered_aggregate, "medium", "lists values in no set order", compares_edits=True),
    Check(systems_agree, "medium", "is outvoted", shows_other_sql=True),
    Check(only_null, "medium", "returns only NULL"),
    Check(empty, "medium", "returns no rows"),
    Check(repeated_question, "low", "is asked twice", shows_other_sql=True),
    Check(slow, "low", "is slow, or times out"),
)
CHECKS = {check.function.__name__: check for check in _TABLE}
