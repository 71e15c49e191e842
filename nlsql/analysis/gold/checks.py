"""The checks. A new one is an entry here, cases in the tests, and a row in `docs/gold.md`."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from nlsql.analysis.gold import cuts, digits, division, literals, outcomes, volatility
from nlsql.analysis.gold.findings import Likelihood
from nlsql.analysis.gold.inquiry import Evidence, Inquiry, Subject


class Check(NamedTuple):
    kind: str
    likelihood: Likelihood
    """Unless its evidence says otherwise."""
    function: Callable[[Subject], Iterable[Evidence | Inquiry]]
    meaning: str
    compares_edits: bool = False
    """It blames an edit for a change in the result, which is unsound if the gold varies anyway."""
    has_rival: bool = False
    """Its last exhibit is of a query that somebody else wrote, which is worth reading."""


CLOCK_OR_RANDOM = Check(
    "clock_or_random", "medium", volatility.clock_or_random, "reads the clock, or is random"
)

# High is for a result that the data shows to be an accident; medium, for one that is no fair test
# or is only doubted; low, for what may well be meant. Within each, the earlier ranks higher.
_TABLE = (
    Check("error", "high", outcomes.error, "fails"),
    Check(
        "null_sort_key",
        "high",
        cuts.null_sort_key,
        "picks a row by a NULL sort key",
        compares_edits=True,
    ),
    Check(
        "numbers_as_text",
        "high",
        digits.numbers_as_text,
        "orders digits as text",
        compares_edits=True,
    ),
    Check(
        "integer_division",
        "high",
        division.integer_division,
        "drops a fraction",
        compares_edits=True,
    ),
    Check("absent_literal", "low", literals.absent_literal, "names a value that is not stored"),
    CLOCK_OR_RANDOM,
    Check("tie_at_limit", "medium", cuts.tie_at_limit, "cuts through a tie", compares_edits=True),
    Check("systems_agree", "medium", outcomes.systems_agree, "is outvoted", has_rival=True),
    Check("only_null", "medium", outcomes.only_null, "returns only NULL"),
    Check("empty", "medium", outcomes.empty, "returns no rows"),
    Check("repeated_question", "low", outcomes.repeated_question, "is asked twice", has_rival=True),
    Check("slow", "low", outcomes.slow, "is slow, or times out"),
)
CHECKS = {check.kind: check for check in _TABLE}
