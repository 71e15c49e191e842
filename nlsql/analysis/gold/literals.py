"""Gold that compares a column with a value which the column never holds."""

from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches

from sqlglot import exp

from nlsql.analysis.gold.findings import Row, are_equal, contrast, exhibit, rows_of
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Inquiry
from nlsql.snapshot.model import Answer
from nlsql.sql.clauses import StoredColumn, compared_column, is_text

_NEAREST = 3
_MOST_COMPARED = 5000


def absent_literal(gold: GoldQuery) -> Iterator[Inquiry]:
    for node in gold.statement.find_all(exp.Literal, exp.Column):
        column = _matched_column(node) or compared_column(node)
        if column and (stored := gold.schema.stored(column)):
            yield _inquire(gold, node, stored)


def _matched_column(node: exp.Expr) -> exp.Column | None:
    """The column of which `node` is the LIKE pattern."""
    like = node.parent
    if isinstance(like, exp.Like | exp.ILike) and not isinstance(like.parent, exp.Escape):
        return like.this if like.expression is node and isinstance(like.this, exp.Column) else None
    return None


def _is_excluded(node: exp.Expr) -> bool:
    test = node.parent
    assert test is not None
    outer = test.parent.parent if isinstance(test.parent, exp.Paren) else test.parent
    is_negative = isinstance(test, exp.NEQ) or bool(test.args.get("negate"))
    return is_negative != isinstance(outer, exp.Not)


def _inquire(gold: GoldQuery, node: exp.Expr, stored: StoredColumn) -> Inquiry:
    statement, is_blank = gold.statement, rows_of(gold.answer).blank
    dialect, is_string = statement.dialect, is_text(statement, node, gold.schema)
    if not is_string and not node.is_number:
        return None
    literal = exp.Literal.string(node.name) if is_string else node.copy()
    operator = type(node.parent) if _matched_column(node) and node.parent else exp.EQ
    # The engine compares, with the column's own affinity and collation.
    test = operator(this=stored.reference, expression=literal.copy())
    (equal,) = yield [stored.values(dialect, test, limit=1)]
    if rows_of(equal).row_count:
        return None

    # Trimmed, the pattern ' %' would match every value.
    is_pattern = operator is not exp.EQ and "%" in node.name
    sought = exp.Lower(this=literal.copy()) if is_pattern else _lower_trimmed(literal)
    is_alike = operator(this=_lower_trimmed(stored.reference), expression=sought)
    held, alike = yield [stored.values(dialect), stored.values(dialect, is_alike)]
    spellings = _spellings(node.name, held, alike) if is_string else []
    if not spellings and (_is_excluded(node) or node.name in ("", "0")):
        return None  # A guard against a value is right to be there, even where none is stored.
    verb = "never holds" if operator is exp.EQ else "holds nothing like"
    message = f"{stored.table}.{stored.name} {verb} {literal.sql(dialect)}"
    if not spellings:
        nearest = exhibit(held, "The nearest stored values", _nearest(node.name, held))
        return Doubt(f"{message}.", [nearest], "medium" if is_blank else None)

    message += ", but for letter case or spacing."
    exhibits = [exhibit(held, "Stored", [[spelling] for spelling in spellings])]
    respelled = statement.swapped([(node, exp.Literal.string(spellings[0]).sql(dialect))])
    (mended,) = yield [respelled.sql]
    if mended.rows and not are_equal(mended, gold.answer):
        exhibits += contrast(gold.answer, mended, ("The gold", "With the stored spelling"))
    # Other faults may still hide the change, as when two literals are misspelled.
    has_effect = len(exhibits) > 1 or is_blank
    return Doubt(message, exhibits, "high" if has_effect else "medium")


def _lower_trimmed(value: exp.Expr) -> exp.Expr:
    return exp.Lower(this=exp.Trim(this=value.copy()))


def _spellings(text: str, held: Answer, alike: Answer) -> list[str]:
    """The engine searches every value. Those that were kept are also searched beyond ASCII."""

    def folded(value: str) -> str:
        return "".join(value.casefold().split())

    kept = [value for (value,) in rows_of(held).values() if isinstance(value, str)]
    found = [v for (v,) in alike.rows.values() if isinstance(v, str)] if alike.rows else []
    return sorted({*found, *(value for value in kept if folded(value) == folded(text))})


def _nearest(text: str, held: Answer) -> list[Row]:
    values = [value for (value,) in rows_of(held).values() if value is not None]
    if values and all(isinstance(value, int | float) for value in values):
        with suppress(ValueError):
            number = float(text)
            return [[value] for value in sorted(values, key=lambda v: abs(v - number))[:_NEAREST]]
    by_text = {str(value).casefold(): value for value in values}
    # Likeness is slow to measure, so only values of about the same length are tried.
    texts = sorted(by_text, key=lambda other: abs(len(other) - len(text)))[:_MOST_COMPARED]
    return [[by_text[near]] for near in get_close_matches(text.casefold(), texts, _NEAREST, 0)]
