"""Rewrites of which rows a query keeps."""

from sqlglot import exp

from nlsql.analysis.ceiling.context import Context, Schema
from nlsql.analysis.ceiling.outputs import is_aggregate, references
from nlsql.analysis.ceiling.statement import Splice, Statement, Swap


def exclude_null_sort_keys(statement: Statement, context: Context) -> Statement:
    """Each `ORDER BY key … LIMIT` gains `key IS NOT NULL`, for its first key."""
    for at in range(len(_top_selects(statement))):
        statement = without_nulls(statement, _top_selects(statement)[at], context)
    return statement


def _top_selects(statement: Statement) -> list[exp.Select]:
    selects = statement.tree.find_all(exp.Select)
    return [select for select in selects if select.args.get("order") and select.args.get("limit")]


def without_nulls(statement: Statement, select: exp.Select, context: Schema) -> Statement:
    """The same statement, if the first sort key of `select` is never NULL or cannot be tested."""
    first_key = key = select.args["order"].expressions[0].this
    for reference, at in references(select, context):
        if reference is first_key:
            key = select.selects[at].unalias()
        elif any(reference is node for node in first_key.walk()):
            return statement  # Most engines know no alias in a filter.
    if isinstance(key, exp.Count) or key.find(exp.Window, exp.Query) or not key.find(exp.Column):
        return statement
    group, is_grouped = select.args.get("group"), is_aggregate(key)
    if is_grouped and not group:
        return statement

    test = f"{statement.operand(key)} IS NOT NULL"
    (condition,) = statement.expressions(test)
    name, kind = ("having", exp.Having) if is_grouped else ("where", exp.Where)
    if clause := select.args.get(name):
        old = clause.this
        if condition in (old.flatten() if isinstance(old, exp.And) else [old]):
            return statement
        written = statement.operand(old) if isinstance(old, exp.Or) else statement.text(old)
        return statement.swapped([(old, f"{written} AND {test}")])
    following = group.expressions[0] if group and not is_grouped else first_key
    start = statement.tokens[statement.span(following)[0] - 1].start
    splice = Splice(start, start, f"{name.upper()} {test} ")
    return statement.with_clause(select, name, kind(this=condition), splice)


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


def compared_column(node: exp.Expr) -> exp.Column | None:
    """The column that `=`, `<>` or `IN` compares with `node`."""
    match node.parent:
        case exp.EQ(this=left, expression=right) | exp.NEQ(this=left, expression=right):
            other = left if right is node else right
        case exp.In(this=left) if left is not node:
            other = left
        case _:
            return None
    return other if isinstance(other, exp.Column) else None


def is_text(statement: Statement, node: exp.Expr, context: Schema) -> bool:
    if not isinstance(node, exp.Column) or node.table or context.dialect != "sqlite":
        return node.is_string
    # SQLite takes a name in double quotes for a string when nothing has that name.
    aliases = {alias.alias.casefold() for alias in statement.tree.find_all(exp.Alias)}
    is_name = context.has_column(node.name) or node.name.casefold() in aliases
    return not is_name and statement.text(node).startswith('"')
