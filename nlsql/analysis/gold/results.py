"""What a query returned, and whether two queries returned the same."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import orjson

from nlsql.analysis.gold.findings import Exhibit, Row
from nlsql.engines.execution import Execution
from nlsql.scoring.results import compare_results
from nlsql.scoring.voting import result_key

_SHOWN_ROWS = 5


class NoResultError(Exception):
    """A query failed, so the check that needed it finds nothing."""


@dataclass(frozen=True)
class Result:
    sql: str | None
    execution: Execution

    @classmethod
    def recorded(cls, answer: Mapping[str, Any], prefix: str = "") -> Self:
        """A result that was had earlier, from the fields of a snapshot's answer."""
        frozen, rows = (
            None if value is None else orjson.dumps(value)
            for value in (answer.get(prefix + "frozen"), answer.get(prefix + "rows"))
        )
        error = None if frozen else str(answer.get(prefix + "error"))
        execution = Execution(frozen, rows, error, answer.get(prefix + "error_kind"), True, 0.0)
        return cls(answer.get(prefix + "sql"), execution)

    @property
    def failed(self) -> bool:
        return self.execution.frozen is None

    @cached_property
    def frozen(self) -> Mapping[str, Any]:
        if self.execution.frozen is None:
            raise NoResultError
        frozen: Mapping[str, Any] = orjson.loads(self.execution.frozen)
        return frozen

    @property
    def columns(self) -> Sequence[str]:
        return self.frozen.get("columns") or ()

    @property
    def width(self) -> int:
        """A result that was given as rows has no names for its columns."""
        return len(self.columns or next(iter(self.rows), ()))

    @property
    def row_count(self) -> int:
        return int(self.frozen["row_count"])

    @property
    def is_blank(self) -> bool:
        """Empty, or only NULL."""
        return bool(self.frozen.get("blank"))

    @cached_property
    def rows(self) -> Sequence[Row]:
        """All of them, or else the first."""
        kept = self.execution.rows
        rows: Sequence[Row] = orjson.loads(kept) if kept else self.frozen.get("first_rows", ())
        return rows

    def equals(self, other: "Result", rule: str = "bag") -> bool:
        return result_key(self.frozen, rule) == result_key(other.frozen, rule)

    def resembles(self, other: "Result", rule: str = "bag") -> bool:
        """As `equals`, but for float noise, which another order of adding is enough to cause."""
        if self.equals(other, rule):
            return True
        if None in (self.execution.rows, other.execution.rows):
            return False
        ours, theirs = self.rows, other.rows
        if rule == "ordered":
            ours, theirs = ([[at, *row] for at, row in enumerate(rows)] for rows in (ours, theirs))
        return compare_results(ours, theirs, "strict").match

    def exhibit(self, label: str, rows: Sequence[Row] | None = None) -> Exhibit:
        """The first rows of the result, or of some that were chosen from it."""
        total = self.row_count if rows is None else len(rows)
        shown = self.rows if rows is None else rows
        return Exhibit(label, self.sql, self.columns, shown[:_SHOWN_ROWS], total)

    def beside(self, other: "Result", label: str) -> Exhibit:
        """As `exhibit`, with the rows that show how a long result differs from `other`."""
        if self.row_count <= _SHOWN_ROWS or None in (self.execution.rows, other.execution.rows):
            return self.exhibit(label)
        ours, theirs = ([orjson.dumps(row) for row in result.rows] for result in (self, other))
        if self.equals(other):
            start = next((at for at, row in enumerate(ours) if row != theirs[at]), 0)
            return self.exhibit(f"{label}, from row {start + 1:,}", self.rows[start:])
        shared = set(theirs)
        own = [row for row, key in zip(self.rows, ours, strict=True) if key not in shared]
        if 0 < len(own) < len(ours):
            return self.exhibit(f"{label}, less the rows that both have", own)
        return self.exhibit(label)


def contrast(first: Result, second: Result, labels: tuple[str, str]) -> list[Exhibit]:
    return [first.beside(second, labels[0]), second.beside(first, labels[1])]
