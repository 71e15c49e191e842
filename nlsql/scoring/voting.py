"""Chooses among answers by what they return. The gold has no part in it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from nlsql import _core
from nlsql.snapshot.model import Rows


class Vote(NamedTuple):
    winner: int | None
    """The position of the first answer with the winning result; `None` if none has a result."""
    votes: int
    voters: int
    is_tied: bool


def vote(results: Sequence[Rows | None], rule: str = "bird") -> Vote:
    """The result that most answers gave wins, and the earliest of those that tie.

    Wrong queries agree on returning nothing far more often than on any values, so a blank result
    wins only where no answer has values. `None` stands for an answer with no result.
    """
    keys = [_core.result_class(rule, rows.digests) if rows else None for rows in results]
    with_values = [key for key, rows in zip(keys, results, strict=True) if rows and not rows.blank]
    counts = Counter(with_values or filter(None, keys)).most_common(2)
    if not counts:
        return Vote(None, 0, len(results), is_tied=False)
    (best, votes), *second = counts
    is_tied = bool(second) and second[0][1] == votes
    return Vote(keys.index(best), votes, len(results), is_tied)
