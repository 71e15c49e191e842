"""What checking the gold finds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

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
