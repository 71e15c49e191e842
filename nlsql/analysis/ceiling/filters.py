"""Rewrites of which rows a query keeps."""

from sqlglot import exp

from nlsql.analysis.ceiling.context import Context
from nlsql.sql.clauses import compared_column, is_text, without_nulls
from nlsql.sql.edit import Statement, Swap


def exclude_null_sort_keys(statement: Statement, context: Context) -> Statement:
    """Each `ORDER BY key … LIMIT` gains `key IS NOT NULL`, for its first key."""
    for at in range(len(_top_selects(statement))):
        statement = without_nulls(statement, _top_selects(statement)[at], context)
    return statement


def _top_selects(statement: Statement) -> list[exp.Select]:
    selects = statement.tree.find_all(exp.Select)
    return [select for select in selects if select.args.get("order") and select.args.get("limit")]


def match_literal_case(statement: Statement, context: Context) -> Statement:
    """A text that its column lacks becomes the one stored value that differs only in case."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        if (column := compared_column(node)) is None or not is_text(statement, node, context):
            return None
        if node.name.lower() == node.name.upper() or (stored := context.stored(column)) is None:
            return None
        match context.spellings(stored, node.name):
            case [spelling] if spelling != node.name:
                return node, exp.Literal.string(spelling).sql(context.dialect)
        return None

    return statement.everywhere(swap)
