"""Rewrites of how a query counts and computes."""

from sqlglot import exp

from nlsql.analysis.ceiling.context import Context
from nlsql.sql.clauses import keep_fraction
from nlsql.sql.edit import Statement, Swap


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
