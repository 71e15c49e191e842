"""Gold that orders numbers which are stored as text, so that '80' comes after '1200'."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp

from nlsql.analysis.gold.inquiry import Asking, Evidence, Inquiry, Subject
from nlsql.analysis.gold.results import contrast
from nlsql.analysis.gold.sorting import position_of, width_of, with_ties_broken
from nlsql.sql.clauses import references
from nlsql.sql.edit import Statement
from nlsql.sql.resolve import Resolver, StoredColumn

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*", re.ASCII)
_TEXT_TYPE = re.compile(r"char|text|clob|^$", re.IGNORECASE)
_RANGES = exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between
_MOST_PLACEHOLDERS = 3


class _Digits(NamedTuple):
    """A text column that holds numbers."""

    dialect: str
    placeholders: Sequence[str]
    """What it holds for no number, such as 'n/a'."""

    def number(self, sql: str, otherwise: str = "NULL") -> str:
        cases = [f"WHEN {exp.Literal.string(p).sql(self.dialect)}" for p in self.placeholders]
        if cases:
            sql = f"CASE {sql} {' '.join(f'{c} THEN {otherwise}' for c in cases)} ELSE {sql} END"
        return f"CAST({sql} AS {'DOUBLE PRECISION' if self.dialect == 'postgres' else 'DOUBLE'})"


def numbers_as_text(subject: Subject) -> Iterator[Inquiry]:
    if statement := subject.statement:
        for use in statement.tree.find_all(exp.Column, exp.Literal):
            if _is_ordered(use):
                yield _inquire(subject, statement, use)


def _is_ordered(node: exp.Expr) -> bool:
    """Whether it is a sort key, the argument of MIN or MAX, or compared with numbers."""
    parent = node.parent
    if isinstance(parent, exp.Min | exp.Max):
        return not parent.expressions and not isinstance(parent.parent, exp.Window | exp.Filter)
    if isinstance(parent, _RANGES):
        return all(isinstance(b, exp.Literal) and _NUMBER.fullmatch(b.name) for b in _bounds(node))
    return isinstance(parent, exp.Ordered)


def _bounds(node: exp.Expr) -> list[exp.Expr]:
    parent = node.parent
    others = parent.iter_expressions() if isinstance(parent, _RANGES) else ()
    return [other for other in others if other is not node]


def _sorted_query(use: exp.Expr) -> exp.Select | None:
    """The query of which this is a sort key. A window's keys have none."""
    order = use.parent.parent if isinstance(use.parent, exp.Ordered) else None
    return order.parent if order and isinstance(order.parent, exp.Select) else None


def _text_column(use: exp.Expr, schema: Resolver) -> tuple[exp.Column, StoredColumn] | None:
    if select := _sorted_query(use):
        meant = (select.selects[at] for node, at in references(select, schema) if node is use)
        use = next(meant, use).unalias()
    if isinstance(use, exp.Column) and (stored := schema.stored(use)):
        return (use, stored) if _TEXT_TYPE.search(schema.declared_type(stored)) else None
    return None


def _inquire(subject: Subject, statement: Statement, use: exp.Expr) -> Inquiry:
    if (found := _text_column(use, subject.schema)) is None:
        return None
    column, stored = found
    (held,) = yield [stored.values().sql(statement.dialect)]
    texts = sorted(value for (value,) in held.rows if isinstance(value, str))
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    others = [text for text in texts if not _NUMBER.fullmatch(text)]
    if len(others) > min(_MOST_PLACEHOLDERS, len(numbers)) or re.search(r"\d", "".join(others)):
        return None
    # SQLite alone turns a number into text to compare it with such a column.
    bounds = [b.name for b in _bounds(use) if b.is_number and statement.dialect == "sqlite"]
    pairs = [(a, b) for a, b in pairwise(sorted(numbers + bounds)) if float(a) > float(b)]
    if not pairs:
        return None  # Codes of one length, for one.

    digits = _Digits(statement.dialect, others)
    as_text, as_numbers = yield (yield from _both_ways(subject, statement, use, column, digits))
    rule = "ordered" if _sorted_query(use) is statement.tree else "bag"
    if as_text.resembles(as_numbers, rule):
        return None
    shown = as_text if subject.result.equals(as_numbers, rule) else subject.result
    return Evidence(
        f"{stored.table}.{stored.name} holds numbers as text, "
        f"so '{pairs[0][0]}' counts as less than '{pairs[0][1]}'.",
        contrast(shown, as_numbers, ("As text", "As numbers")),
        "medium" if as_text.equals(as_numbers) else None,
    )


def _both_ways(
    subject: Subject, statement: Statement, use: exp.Expr, column: exp.Column, digits: _Digits
) -> Asking[list[str]]:
    """The gold ordering as text, and as numbers. Nothing else sets the two apart."""
    written, parent = statement.text(column), use.parent
    if isinstance(parent, exp.Min | exp.Max):
        # Both give a number, or else their types alone would differ.
        as_text, as_numbers = (f"{parent.key}({sql})" for sql in (written, digits.number(written)))
        swaps = digits.number(as_text), digits._replace(placeholders=()).number(as_numbers)
        return [statement.swapped([(parent, sql)]).sql for sql in swaps]
    otherwise = "NULL"
    if isinstance(parent, exp.Ordered):
        otherwise = "'-1e300'" if parent.args.get("desc") else "'1e300'"  # They go last.
    both = [statement, statement.swapped([(use, digits.number(written, otherwise))])]
    if select := _sorted_query(use):
        width = yield from width_of(subject, statement, select)
        both = [with_ties_broken(own, position_of(select, statement), width) for own in both]
    return [own.sql for own in both]
