"""Gold that loses a fraction by dividing integers."""

from collections.abc import Iterator

from sqlglot import exp

from nlsql.analysis.gold.inquiry import Evidence, Inquiry, Subject
from nlsql.analysis.gold.results import contrast
from nlsql.sql.clauses import keep_fraction, may_truncate
from nlsql.sql.edit import Statement, Swap


def integer_division(subject: Subject) -> Iterator[Inquiry]:
    if subject.statement and any(map(_is_suspect, subject.statement.tree.find_all(exp.Div))):
        yield _inquire(subject, subject.statement)


def _is_suspect(node: exp.Expr) -> bool:
    """`year / 10 * 10` drops its fraction on purpose."""
    outer = node.parent
    while isinstance(outer, exp.Paren):
        outer = outer.parent
    factors = (outer.this, outer.expression) if isinstance(outer, exp.Mul) else ()
    return may_truncate(node) and node.expression not in factors


def _inquire(subject: Subject, statement: Statement) -> Inquiry:
    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        return keep_fraction(statement, node) if _is_suspect(node) else None

    (real,) = yield [statement.everywhere(swap).sql]
    # The edit may also widen a type, as it does PostgreSQL's `real`, and so move the last digits.
    if real.resembles(subject.result):
        return None
    # A whole quotient can show its type too: joined to a text, 2 becomes '2.0'.
    outermost = list(filter(_is_suspect, statement.tree.walk(prune=_is_suspect)))
    retyped = statement.swapped((node, f"({statement.text(node)} * 1.0)") for node in outermost)
    (control,) = yield [retyped.sql]
    if not control.failed and real.resembles(control):
        return None
    labels = "The gold", "With real division"
    message = "A division of integers drops its fraction."
    return Evidence(message, contrast(subject.result, real, labels))
