"""Rewrites of what a query returns: its columns and its duplicates."""

from collections.abc import Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.ceiling.context import Context, Schema
from nlsql.analysis.ceiling.statement import Splice, Statement, Swap, UnfitError


def split_concat(statement: Statement, context: Context) -> Statement:
    """`a || ' ' || b AS name` becomes `a, b`. Sorting and grouping stay as they were."""
    branches = list(_branches(statement.tree))
    widths = {tuple(len(_parts(column)) for column in select.selects) for select in branches}
    if len(branches) > 1 and (len(widths) > 1 or statement.tree.args.get("order")):
        raise UnfitError  # The branches would not line up, or the sort key would be gone.
    swaps = [swap for select in branches for swap in _splits(statement, select, context)]
    return statement.swapped(swaps) if swaps else statement


def _branches(query: exp.Expr) -> Iterator[exp.Select]:
    pending = [query]
    while pending:
        match query := pending.pop().unnest():
            case exp.SetOperation():
                pending += [query.this, query.expression]
            case exp.Select():
                yield query
            case _:
                raise UnfitError


def _parts(column: exp.Expr) -> list[exp.Expr]:
    """The values that an output column joins, less the separators; else the column alone."""
    parts, pending = [], [column.unalias()]
    while pending:
        node = pending.pop()
        inner = node.unnest() if isinstance(node, exp.Paren) else node
        if isinstance(inner, exp.DPipe):
            pending += [inner.expression, inner.this]
        elif isinstance(inner, exp.Concat):
            pending += reversed(inner.expressions)
        elif isinstance(node, exp.Binary) and isinstance(node.parent, exp.DPipe):
            return [column]  # Engines disagree on whether `||` binds tighter than arithmetic.
        elif inner.find(exp.Column, exp.Star):
            parts.append(node)
    return parts if len(parts) > 1 else [column]


def _splits(statement: Statement, select: exp.Select, context: Context) -> Iterator[Swap]:
    columns = select.selects
    parts = [_parts(column) for column in columns]
    if all(len(own) == 1 for own in parts):
        return
    for column, own in zip(columns, parts, strict=True):
        if len(own) > 1:
            yield column, ", ".join(map(statement.text, own))
    for reference, at in references(select, context):
        if len(parts[at]) > 1:
            whole = columns[at].unalias()
            yield reference, (statement.text if _is_key(reference) else statement.operand)(whole)
        elif reference.is_int:
            yield reference, str(sum(map(len, parts[:at])) + 1)


def references(select: exp.Select, context: Schema) -> Iterator[tuple[exp.Expr, int]]:
    """Each use of an output column by its alias or its number, with the column's position."""
    columns = select.selects
    aliases = [column.alias.casefold() for column in columns]
    for clause in filter(None, map(select.args.get, ("where", "group", "having", "order"))):
        for node in clause.walk(prune=lambda node: isinstance(node, exp.Query)):
            if isinstance(node, exp.Literal) and node.is_int and _is_key(node):
                number = int(node.name)
                if not 0 < number <= len(columns) or any(c.is_star for c in columns[:number]):
                    raise UnfitError
                yield node, number - 1
            elif isinstance(node, exp.Column) and not node.table:
                # A table's column hides an alias, except as a whole sort key.
                is_alias = isinstance(node.parent, exp.Ordered) or not context.stored(node)
                if is_alias and node.name.casefold() in aliases:
                    yield node, aliases.index(node.name.casefold())


def _is_key(node: exp.Expr) -> bool:
    return isinstance(node.parent, exp.Ordered | exp.Group)


def add_distinct(statement: Statement, _: Context) -> Statement:
    select = statement.tree
    if not isinstance(select, exp.Select) or select.args.get("distinct"):
        return statement
    if not select.args.get("group") and any(map(is_aggregate, select.selects)):
        return statement  # It has one row.
    end = statement.tokens[statement.outer_keyword(TokenType.SELECT)].end + 1
    return statement.with_clause(select, "distinct", exp.Distinct(), Splice(end, end, " DISTINCT"))


def drop_distinct(statement: Statement, _: Context) -> Statement:
    select = statement.tree
    if not isinstance(select, exp.Select) or select.args.get("distinct") != exp.Distinct():
        return statement
    at = statement.outer_keyword(TokenType.DISTINCT)
    splice = Splice(statement.tokens[at].start, statement.tokens[at + 1].start, "")
    return statement.with_clause(select, "distinct", None, splice)


def is_aggregate(expression: exp.Expr) -> bool:
    """Whether it aggregates the rows of its own query."""
    own = expression.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window))
    return any(
        # With several arguments, SQLite's MIN and MAX are plain functions.
        (isinstance(node, exp.AggFunc) and not (node.key in ("min", "max") and node.expressions))
        or (isinstance(node, exp.Anonymous) and node.name.casefold() == "total")
        for node in own
    )
