"""The built-in rewrites. A new one is a function here, and pairs in the tests' `rewrites.sql`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql import _core
from nlsql.sql import clauses
from nlsql.sql.edit import Splice, Statement, Swap, UnfitError, parse
from nlsql.sql.extract import extract


@dataclass(frozen=True, kw_only=True)
class Context(clauses.Resolver):
    """All that a rewrite may know. The gold is not here, so no rewrite can see it."""

    spellings: Callable[[clauses.StoredColumn, str], Sequence[str]]
    """The values of a column that equal a text but for their letter case."""
    question_id: str
    question: str | None


class Rewrite(NamedTuple):
    name: str
    function: Callable[[str, Context], str]
    """Gives the new SQL, or the same SQL where it does not fit."""
    directive: str | None = None
    """What to tell the model, so that it writes this by itself."""


REWRITES: list[Rewrite] = []


def _rewrite(directive: str) -> Callable[[Callable[[Statement, Context], Statement]], None]:
    """Adds an edit of a parsed query to `REWRITES`: `add_distinct` as `add-distinct`."""

    def add(edit: Callable[[Statement, Context], Statement]) -> None:
        def function(sql: str, context: Context) -> str:
            try:
                return edit(parse(sql, context.dialect), context).sql
            except (UnfitError, RecursionError):
                return sql

        REWRITES.append(Rewrite(edit.__name__.replace("_", "-"), function, directive))

    return add


@_rewrite("Return each requested value in its own column; never join columns with || or CONCAT.")
def split_concat(statement: Statement, context: Context) -> Statement:
    """`a || ' ' || b AS name` becomes `a, b`. Sorting and grouping stay as they were."""
    branches = _branches(statement.tree)
    widths = {tuple(len(_parts(column)) for column in select.selects) for select in branches}
    if len(branches) > 1 and (len(widths) > 1 or statement.tree.args.get("order")):
        raise UnfitError  # The branches would not line up, or the sort key would be gone.
    swaps = [swap for select in branches for swap in _splits(statement, select, context)]
    return statement.swapped(swaps) if swaps else statement


def _branches(query: exp.Expr) -> list[exp.Select]:
    """The SELECTs that a UNION or the like combines, or else the query alone."""
    if isinstance(query := query.unnest(), exp.SetOperation):
        return _branches(query.expression) + _branches(query.this)
    if not isinstance(query, exp.Select):
        raise UnfitError
    return [query]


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
    for reference, at in clauses.references(select, context):
        if len(parts[at]) > 1:
            whole = columns[at].unalias()
            written = statement.text if clauses.is_whole_key(reference) else statement.operand
            yield reference, written(whole)
        elif reference.is_int:
            yield reference, str(sum(map(len, parts[:at])) + 1)


def _strip_fences(sql: str, _: Context) -> str:
    """Fenced SQL does not parse, so this rewrite alone works on the text."""
    inside = extract(sql).sql if _core.is_fenced(sql) else sql
    return sql if _core.is_blank(inside) else inside


_SQL_ALONE = "Reply with the SQL alone, with no Markdown fence and no explanation."
REWRITES.append(Rewrite("strip-fences", _strip_fences, _SQL_ALONE))


@_rewrite("Use SELECT DISTINCT unless the question asks for repeated rows.")
def add_distinct(statement: Statement, _: Context) -> Statement:
    select = statement.tree
    if not isinstance(select, exp.Select) or select.args.get("distinct"):
        return statement
    if not select.args.get("group") and any(map(clauses.is_aggregate, select.selects)):
        return statement  # It has one row.
    end = statement.tokens[statement.outer_keyword(TokenType.SELECT)].end + 1
    return statement.with_clause(select, "distinct", exp.Distinct(), Splice(end, end, " DISTINCT"))


@_rewrite("Use SELECT DISTINCT only when the question asks for different or unique values.")
def drop_distinct(statement: Statement, _: Context) -> Statement:
    select = statement.tree
    if not isinstance(select, exp.Select) or select.args.get("distinct") != exp.Distinct():
        return statement
    at = statement.outer_keyword(TokenType.DISTINCT)
    splice = Splice(statement.tokens[at].start, statement.tokens[at + 1].start, "")
    return statement.with_clause(select, "distinct", None, splice)


@_rewrite("Count things with COUNT(DISTINCT column), since a join can repeat them.")
def count_distinct(statement: Statement, _: Context) -> Statement:
    """`COUNT(*)` names nothing to tell rows apart by, and a window takes no DISTINCT."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        call = node.parent if isinstance(node.parent, exp.Filter) else node
        if isinstance(call.parent, exp.Window):
            return None
        if not isinstance(node.this, exp.Column) or node.this.is_star:
            return None
        return node, f"COUNT(DISTINCT {statement.text(node.this)})"

    return statement.everywhere([exp.Count], swap)


@_rewrite("Use COUNT(DISTINCT column) only when the question asks for different or unique values.")
def drop_count_distinct(statement: Statement, _: Context) -> Statement:
    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        match node:
            case exp.Count(this=exp.Distinct(expressions=[counted])):
                return node, f"COUNT({statement.text(counted)})"
        return None

    return statement.everywhere([exp.Count], swap)


@_rewrite("Multiply by 1.0 before dividing, so that a ratio of integers is not truncated.")
def real_division(statement: Statement, _: Context) -> Statement:
    return statement.everywhere([exp.Div], clauses.keep_fraction)


@_rewrite("Do not round a result unless the question asks for it.")
def drop_round(statement: Statement, _: Context) -> Statement:
    """Only in select lists: elsewhere, rounding chooses the rows."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        if not _is_selected(node):
            return None
        stands_alone = isinstance(node.parent, exp.Select | exp.Alias | exp.Paren)
        return node, (statement.text if stands_alone else statement.operand)(node.this)

    return statement.everywhere([exp.Round], swap)


def _is_selected(node: exp.Expr) -> bool:
    while node.parent is not None and not isinstance(node.parent, exp.Select):
        node = node.parent
    return node.arg_key == "expressions"


@_rewrite("When picking the top or bottom rows, exclude those whose sort key is NULL.")
def exclude_null_sort_keys(statement: Statement, context: Context) -> Statement:
    """Each `ORDER BY key … LIMIT` gains `key IS NOT NULL`, for its first key."""
    for at in range(len(_sorted_and_limited(statement))):
        statement = clauses.without_nulls(statement, _sorted_and_limited(statement)[at], context)
    return statement


def _sorted_and_limited(statement: Statement) -> list[exp.Select]:
    selects = statement.find_all(exp.Select)
    return [select for select in selects if select.args.get("order") and select.args.get("limit")]


@_rewrite("Spell each text value in the letter case that the database uses, not the question's.")
def match_literal_case(statement: Statement, context: Context) -> Statement:
    """A text that its column lacks becomes the one stored value that differs only in case."""

    def swap(statement: Statement, node: exp.Expr) -> Swap | None:
        if (column := clauses.compared_column(node)) is None or not clauses.is_text(
            statement, node, context
        ):
            return None
        if node.name.lower() == node.name.upper() or (stored := context.stored(column)) is None:
            return None
        match context.spellings(stored, node.name):
            case [spelling] if spelling != node.name:
                return node, exp.Literal.string(spelling).sql(context.dialect)
        return None

    return statement.everywhere([exp.Literal, exp.Column], swap)
