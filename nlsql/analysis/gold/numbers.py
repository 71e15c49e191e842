"""Gold that gets numbers wrong: it orders them as text ('80' after '1200'), or drops a fraction."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sqlglot import exp

from nlsql.analysis.gold.findings import are_close, are_equal, contrast, rows_of
from nlsql.analysis.gold.inquiry import Asking, Doubt, GoldQuery, Inquiry
from nlsql.analysis.gold.sorting import with_ties_broken
from nlsql.sql.clauses import Resolver, StoredColumn, keep_fraction, may_truncate, references
from nlsql.sql.edit import Statement, Swap

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)\s*", re.ASCII)
_TEXT_TYPE = re.compile(r"char|text|clob|^$", re.IGNORECASE)
_RANGES = exp.GT | exp.GTE | exp.LT | exp.LTE | exp.Between
_MOST_PLACEHOLDERS = 3
_FLOAT_TYPES = {"postgres": "DOUBLE PRECISION", "bigquery": "FLOAT64"}


class _Digits(NamedTuple):
    """A text column that holds numbers."""

    dialect: str
    placeholders: Sequence[str]
    """What it holds for no number, such as 'n/a'."""

    def number(self, sql: str, otherwise: str = "NULL") -> str:
        cases = [f"WHEN {exp.Literal.string(p).sql(self.dialect)}" for p in self.placeholders]
        if cases:
            sql = f"CASE {sql} {' '.join(f'{c} THEN {otherwise}' for c in cases)} ELSE {sql} END"
        return f"CAST({sql} AS {_FLOAT_TYPES.get(self.dialect, 'DOUBLE')})"


def numbers_as_text(gold: GoldQuery) -> Iterator[Inquiry]:
    for use in gold.statement.find_all(exp.Column, exp.Literal):
        if _is_ordered(use):
            yield _compare_orders(gold, use)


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
        return (use, stored) if _TEXT_TYPE.search(stored.type) else None
    return None


def _compare_orders(gold: GoldQuery, use: exp.Expr) -> Inquiry:
    if (found := _text_column(use, gold.schema)) is None:
        return None
    (column, stored), statement = found, gold.statement
    (held,) = yield [stored.values(statement.dialect)]
    texts = sorted(value for (value,) in rows_of(held).values() if isinstance(value, str))
    numbers = [text for text in texts if _NUMBER.fullmatch(text)]
    others = [text for text in texts if not _NUMBER.fullmatch(text)]
    if len(others) > min(_MOST_PLACEHOLDERS, len(numbers)) or re.search(r"\d", "".join(others)):
        return None
    # SQLite alone turns a number into text to compare it with such a column.
    bounds = [b.name for b in _bounds(use) if b.is_number and statement.dialect == "sqlite"]
    pairs = [(a, b) for a, b in pairwise(sorted(numbers + bounds)) if float(a) > float(b)]
    if not pairs:
        return None  # Both orders are the same, as they are for codes of one length.

    digits = _Digits(statement.dialect, others)
    as_text, as_numbers = yield (yield from _both_ways(gold, use, column, digits))
    rule = "ordered" if _sorted_query(use) is statement.tree else "bag"
    if are_close(as_text, as_numbers, rule):
        return None
    shown = as_text if are_equal(gold.answer, as_numbers, rule) else gold.answer
    return Doubt(
        f"{stored.table}.{stored.name} holds numbers as text, "
        f"so '{pairs[0][0]}' counts as less than '{pairs[0][1]}'.",
        contrast(shown, as_numbers, ("As text", "As numbers")),
        "medium" if are_equal(as_text, as_numbers) else None,
    )


def _both_ways(
    gold: GoldQuery, use: exp.Expr, column: exp.Column, digits: _Digits
) -> Asking[list[str]]:
    """The gold ordering as text, and as numbers. Nothing else sets the two apart."""
    statement = gold.statement
    written, parent = statement.text(column), use.parent
    if isinstance(parent, exp.Min | exp.Max):
        # Both give a number, or else their types alone would differ.
        as_text, as_numbers = (f"{parent.key}({sql})" for sql in (written, digits.number(written)))
        swaps = digits.number(as_text), digits._replace(placeholders=()).number(as_numbers)
        return [statement.swapped([(parent, sql)]).sql for sql in swaps]
    otherwise = "NULL"
    if isinstance(parent, exp.Ordered):
        otherwise = "'-1e300'" if parent.args.get("desc") else "'1e300'"  # They go last.
    edited = statement.swapped([(use, digits.number(written, otherwise))])
    if select := _sorted_query(use):
        return [
            (yield from with_ties_broken(gold, select, statement)),
            (yield from with_ties_broken(gold, select, edited)),
        ]
    return [statement.sql, edited.sql]


def integer_division(gold: GoldQuery) -> Iterator[Inquiry]:
    if any(map(_may_lose_fraction, gold.statement.find_all(exp.Div))):
        yield _compare_divisions(gold)


def _may_lose_fraction(node: exp.Expr) -> bool:
    """`year / 10 * 10` drops its fraction on purpose."""
    outer = node.parent
    while isinstance(outer, exp.Paren):
        outer = outer.parent
    factors = (outer.this, outer.expression) if isinstance(outer, exp.Mul) else ()
    return may_truncate(node) and node.expression not in factors


def _compare_divisions(gold: GoldQuery) -> Inquiry:
    statement = gold.statement

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        return keep_fraction(statement, node) if _may_lose_fraction(node) else None

    (real,) = yield [statement.everywhere([exp.Div], swap).sql]
    # The edit may also widen a type, as it does PostgreSQL's `real`, and so move the last digits.
    if are_close(real, gold.answer):
        return None
    # A whole quotient can show its type too: joined to a text, 2 becomes '2.0'.
    outermost = list(filter(_may_lose_fraction, statement.tree.walk(prune=_may_lose_fraction)))
    retyped = statement.swapped((node, f"({statement.text(node)} * 1.0)") for node in outermost)
    (control,) = yield [retyped.sql]
    if control.rows and are_close(real, control):
        return None
    exhibits = contrast(gold.answer, real, ("The gold", "With real division"))
    return Doubt("A division of integers drops its fraction.", exhibits)
