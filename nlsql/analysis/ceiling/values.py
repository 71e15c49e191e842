"""Rewrites of how a query counts and computes."""

from sqlglot import exp

from nlsql.analysis.ceiling.context import Context
from nlsql.analysis.ceiling.statement import Statement, Swap

_REAL_FUNCTIONS = {"julianday", "total"}


def count_distinct(statement: Statement, _: Context) -> Statement:
    """`COUNT(*)` names nothing to tell rows apart by, and a window takes no DISTINCT."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        call = node.parent if isinstance(node.parent, exp.Filter) else node
        if not isinstance(node, exp.Count) or isinstance(call.parent, exp.Window):
            return None
        if not isinstance(node.this, exp.Column) or node.this.is_star:
            return None
        return node, f"COUNT(DISTINCT {statement.text(node.this)})"

    return statement.everywhere(swap)


def drop_count_distinct(statement: Statement, _: Context) -> Statement:
    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        match node:
            case exp.Count(this=exp.Distinct(expressions=[counted])):
                return node, f"COUNT({statement.text(counted)})"
        return None

    return statement.everywhere(swap)


def real_division(statement: Statement, _: Context) -> Statement:
    return statement.everywhere(keep_fraction)


def keep_fraction(statement: Statement, node: exp.Expr) -> Swap | None:
    """`a / b` becomes `a * 1.0 / b`, since a cast to REAL loses digits on some engines."""
    return (node.this, f"{statement.text(node.this)} * 1.0") if may_truncate(node) else None


def may_truncate(node: exp.Expr) -> bool:
    # sqlglot marks a division as typed in the dialects that truncate it.
    return isinstance(node, exp.Div) and bool(node.args.get("typed")) and not _is_real(node)


def _is_real(node: exp.Expr) -> bool:
    """Whether the text alone shows that a value is no integer."""

    def hides_its_arguments(part: exp.Expr) -> bool:
        arithmetic = exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Neg | exp.Paren
        return not isinstance(part, arithmetic | exp.Sum | exp.Min | exp.Max | exp.Abs | exp.Nullif)

    return any(
        isinstance(part, exp.Avg)
        or (isinstance(part, exp.Literal) and part.is_number and not part.name.isdigit())
        or (isinstance(part, exp.Cast) and part.to.is_type("float", "double"))
        or (isinstance(part, exp.Anonymous) and part.name.casefold() in _REAL_FUNCTIONS)
        for part in node.walk(prune=hides_its_arguments)
    )


def drop_round(statement: Statement, _: Context) -> Statement:
    """Only in select lists: elsewhere, rounding chooses the rows."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        if not isinstance(node, exp.Round) or not _is_selected(node):
            return None
        stands_alone = isinstance(node.parent, exp.Select | exp.Alias | exp.Paren)
        return node, (statement.text if stands_alone else statement.operand)(node.this)

    return statement.everywhere(swap)


def _is_selected(node: exp.Expr) -> bool:
    while node.parent is not None and not isinstance(node.parent, exp.Select):
        node = node.parent
    return node.arg_key == "expressions"
