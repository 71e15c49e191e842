"""Rewrites of what a query returns: its columns and its duplicates."""

from collections.abc import Iterator

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.ceiling.context import Context
from nlsql.sql.clauses import is_aggregate, is_whole_key, references
from nlsql.sql.edit import Splice, Statement, Swap, UnfitError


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
            yield (
                reference,
                (statement.text if is_whole_key(reference) else statement.operand)(whole),
            )
        elif reference.is_int:
            yield reference, str(sum(map(len, parts[:at])) + 1)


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
