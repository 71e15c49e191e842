"""Edits that look at the gold's result. No system could make them, so they only bound a gain."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import Any, NamedTuple

from nlsql.scoring.results import compare_results
from nlsql.sql.edit import UnfitError, parse

# Columns with equal values multiply the ways to choose among them.
_MOST_CHOICES = 1000


class Result(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]] | None
    """`None` if the snapshot did not keep them."""

    def pick(self, positions: Sequence[int]) -> list[list[Any]]:
        return [[row[at] for at in positions] for row in self.rows or ()]


class Bound(NamedTuple):
    name: str
    allows: Callable[[list[int], int], bool]
    """Whether it may return these columns, of so many."""
    directive: str
    """What it does, since no prompt could ask for it."""

    def apply(self, sql: str, dialect: str, predicted: Result, gold: Result) -> str:
        """SQL that returns the gold's columns of the prediction's result, or else the same SQL."""
        width = len(predicted.columns)
        chosen = next(_choices(predicted, gold, self.allows), None)
        if chosen is None:
            return sql
        try:
            body = parse(sql, dialect).body
        except UnfitError:
            return sql
        # Taking a column out of the query itself could change its rows, under DISTINCT for one.
        every, kept = (", ".join(f"c{at + 1}" for at in part) for part in (range(width), chosen))
        return f"WITH predicted_({every}) AS (\n{body}\n) SELECT {kept} FROM predicted_"


def _choices(
    predicted: Result, gold: Result, allows: Callable[[list[int], int], bool]
) -> Iterator[list[int]]:
    """Positions in the prediction that hold the gold's columns: by their values, else by name.

    This only chooses what to run. The verdict is that of running it.
    """
    width, has_rows = len(predicted.columns), None not in (predicted.rows, gold.rows)

    def is_alike(ours: int, theirs: int) -> bool:
        if has_rows:
            return compare_results(gold.pick([theirs]), predicted.pick([ours])).match
        return predicted.columns[ours].casefold() == gold.columns[theirs].casefold()

    def has_gold_rows(positions: Sequence[int]) -> bool:
        return compare_results(gold.rows or [], predicted.pick(positions)).match

    if len(gold.columns) > width or width == 1:
        return
    if has_rows and has_gold_rows(range(width)):
        return
    alike = [[a for a in range(width) if is_alike(a, b)] for b in range(len(gold.columns))]
    for choice in map(list, islice(product(*alike), _MOST_CHOICES)):
        is_allowed = len(set(choice)) == len(choice) and allows(choice, width)
        if is_allowed and (not has_rows or has_gold_rows(choice)):
            yield choice


_TABLE = (
    Bound(
        "drop-extra-columns",
        lambda chosen, width: len(chosen) < width and chosen == sorted(chosen),
        "Drops the columns that the gold lacks.",
    ),
    Bound(
        "reorder-columns",
        lambda chosen, width: len(chosen) == width and chosen != sorted(chosen),
        "Puts the columns in the gold's order.",
    ),
)
BOUNDS = {bound.name: bound for bound in _TABLE}
