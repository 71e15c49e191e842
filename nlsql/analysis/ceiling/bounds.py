"""Edits that look at the gold's result. No system could make them, so they only bound a gain."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import NamedTuple

from nlsql.scoring.results import compare_results
from nlsql.snapshot.model import Rows
from nlsql.sql.edit import UnfitError, parse

# Columns with equal values multiply the ways to choose among them.
_MOST_CHOICES = 1000


class Bound(NamedTuple):
    name: str
    allows: Callable[[list[int], int], bool]
    """Given the positions of some columns and how many there are: whether it may return those."""
    directive: str
    """What it does, since no prompt could ask for it."""

    def apply(self, sql: str, dialect: str, predicted: Rows, gold: Rows) -> str:
        """SQL that returns the gold's columns of the prediction's result, or else the same SQL."""
        if chosen := next(self._choices(predicted, gold), None):
            names = [f"c{at + 1}" for at in range(len(predicted.columns or ()))]
            every, kept = ", ".join(names), ", ".join(names[at] for at in chosen)
            # Taking a column out of the query itself could change its rows, as under DISTINCT.
            with suppress(UnfitError):
                body = parse(sql, dialect).body
                return f"WITH predicted_({every}) AS (\n{body}\n) SELECT {kept} FROM predicted_"
        return sql

    def _choices(self, predicted: Rows, gold: Rows) -> Iterator[list[int]]:
        """Positions in the prediction that hold the gold's columns: by their values, else by name.

        This only chooses what to run. The verdict is that of running it.
        """
        names, gold_names = ([c.casefold() for c in r.columns or ()] for r in (predicted, gold))
        if not 0 < len(gold_names) <= len(names) or len(names) == 1:
            return
        has_rows = predicted.is_whole and gold.is_whole
        rows, gold_rows = predicted.values(), gold.values()
        columns, gold_columns = range(len(names)), range(len(gold_names))

        def are_alike(ours: Sequence[int], theirs: Sequence[int]) -> bool:
            if not has_rows:
                return [names[at] for at in ours] == [gold_names[at] for at in theirs]
            wanted = [[row[at] for at in theirs] for row in gold_rows]
            return compare_results(wanted, [[row[at] for at in ours] for row in rows]).match

        if has_rows and are_alike(columns, gold_columns):
            return
        alike = [[a for a in columns if are_alike([a], [b])] for b in gold_columns]
        for choice in map(list, islice(product(*alike), _MOST_CHOICES)):
            is_allowed = len(set(choice)) == len(choice) and self.allows(choice, len(names))
            if is_allowed and are_alike(choice, gold_columns):
                yield choice


BOUNDS = (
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
