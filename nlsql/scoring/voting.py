"""Chooses among answers by what they return. The gold has no part in it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Ballot(NamedTuple):
    key: str | None
    """Equal for results that are the same; `None` if there is no result."""
    blank: bool = False
    """The result is empty, or only NULL."""


class Vote(NamedTuple):
    winner: int | None
    """The position of the first ballot for the winning result; `None` if none has a result."""
    votes: int
    voters: int
    is_tied: bool


def result_key(frozen: Mapping[str, Any], rule: str = "bird") -> str:
    """The comparator's digest of a frozen result.

    A rule with a tolerance or a choice of columns does not sort results into classes, so under it
    only results with exactly the same rows vote together.
    """
    digest = {"bird": "set", "r-ves": "set", "ordered": "ordered"}.get(rule, "bag")
    key: str = frozen["digests"][digest]
    return key


def vote(ballots: Sequence[Ballot]) -> Vote:
    """The result with the most ballots wins, and the earliest of those that tie.

    Wrong queries agree on returning nothing far more often than on any values, so a blank result
    wins only where no ballot has values.
    """
    cast = [ballot for ballot in ballots if ballot.key is not None]
    counts = Counter([ballot for ballot in cast if not ballot.blank] or cast).most_common(2)
    if not counts:
        return Vote(None, 0, len(ballots), is_tied=False)
    (best, votes), *second = counts
    is_tied = bool(second) and second[0][1] == votes
    return Vote(ballots.index(best), votes, len(ballots), is_tied)
