"""Edits of how a query sorts and cuts its rows, which show what the sorting decides."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.analysis.gold.exhibits import column_count, exhibit, rows_of
from nlsql.analysis.gold.findings import Exhibit, Row
from nlsql.analysis.gold.inquiry import Asking, GoldQuery
from nlsql.snapshot.model import Answer
from nlsql.sql.clauses import references
from nlsql.sql.edit import NESTING, Splice, Statement, UnfitError, parse
from nlsql.sql.resolve import Resolver

_CUTS = {TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH}
_ROWS_PAST_CUT = 1000


class Listing(NamedTuple):
    """A query's rows up to its cut and beyond, each followed by those sort keys that it lacks."""

    answer: Answer
    rows: Sequence[Row]
    width: int
    """The number of the query's own columns."""
    keys: Sequence[int]
    """The column of each sort key."""
    kept: range
    """The positions of the rows that the query returns."""

    def key(self, row: Row) -> list[object]:
        return [row[at] for at in self.keys]

    def exhibit(self, label: str, rows: Sequence[Row]) -> Exhibit:
        is_partial = len(rows_of(self.answer).values()) >= self.kept.stop + _ROWS_PAST_CUT
        if is_partial and rows[-1] is self.rows[-1]:
            label += " (there may be more)"
        # Only a few are shown, so one of each output comes first.
        firsts = _first_positions(rows, self.width)
        order = sorted(range(len(rows)), key=lambda at: at not in firsts)
        return exhibit(self.answer, label, [rows[at] for at in order])


def sort_keys(query: exp.Expr) -> list[exp.Expr]:
    order = query.args.get("order")
    return [ordered.this for ordered in order.expressions] if order else []


def queries_in(statement: Statement) -> list[exp.Query]:
    """Outermost first. An edit of keys or filters leaves each at its position in this list."""
    return list(statement.tree.find_all(exp.Query, bfs=False))


def with_ties_broken(
    gold: GoldQuery, query: exp.Query, statement: Statement, *, descending: bool = False
) -> Asking[str]:
    """`statement`, where `query` also sorts by all its columns, so that no plan can change it.

    `query` is a part of the gold, and `statement` is the gold or an edit of it.
    """
    width = yield from _width(gold, query)
    position = next(at for at, other in enumerate(queries_in(gold.statement)) if other is query)
    query = queries_in(statement)[position]
    direction = " DESC" if descending else ""
    if descending and statement.dialect == "duckdb":
        direction += " NULLS FIRST"  # Unlike the others, it puts them last both ways.
    keys = ", ".join(f"{number}{direction}" for number in range(1, width + 1))
    order = parse(f"SELECT 1 ORDER BY {keys}", statement.dialect).tree.args["order"].copy()
    if old := query.args.get("order"):
        order.set("expressions", [*old.copy().expressions, *order.expressions])
    text = f", {keys}" if old else f" ORDER BY {keys}"
    for at in _sorting_ends(statement):
        end = statement.tokens[at - 1].end + 1
        with suppress(UnfitError):  # It is another query's.
            return statement.with_clause(query, "order", order, Splice(end, end, text)).sql
    raise UnfitError


def _sorting_ends(statement: Statement) -> Iterator[int]:
    """The position of each token that may follow a query's last sort key."""
    depth, sorting = 0, set[int]()
    for at, token in enumerate(statement.tokens):
        kind = token.token_type
        if kind in _CUTS or (depth in sorting and kind in (TokenType.R_PAREN, TokenType.SEMICOLON)):
            sorting.discard(depth)
            yield at
        elif kind is TokenType.ORDER_BY:
            sorting.add(depth)
        depth += NESTING.get(kind, 0)
    if sorting:
        yield len(statement.tokens)


def _width(gold: GoldQuery, query: exp.Query) -> Asking[int]:
    if query is gold.statement.tree:
        return column_count(gold.answer)
    if not query.is_star:
        return len(query.selects)
    (result,) = yield [f"{_alone(gold.statement, query).sql} LIMIT 0"]
    return column_count(result)


def listing_of(gold: GoldQuery, query: exp.Query) -> Asking[Listing | None]:
    """`None` where the query cannot run alone, as a correlated one cannot, or is no SELECT."""
    try:
        kept = _kept(query)
        width = yield from _width(gold, query)
        keyed, keys = _with_keys(_alone(gold.statement, query), gold.schema, width)
    except UnfitError:
        return None
    (result,) = yield [f"{keyed.sql} LIMIT {kept.stop + _ROWS_PAST_CUT}"]
    if result.failure:
        return None
    rows = rows_of(result).values()
    if query.args.get("distinct"):  # The added keys have parted some equal rows.
        rows = [rows[at] for at in sorted(_first_positions(rows, width))]
    return Listing(result, rows, width, keys, kept)


def _first_positions(rows: Sequence[Row], width: int) -> set[int]:
    """Where each distinct output first occurs."""
    return set({repr(row[:width]): at for at, row in reversed(list(enumerate(rows)))}.values())


def _kept(query: exp.Query) -> range:
    def number(clause: exp.Expr | None, default: int) -> int:
        given = clause and (clause.args.get("expression") or clause.args.get("count"))
        if given and not (isinstance(given, exp.Literal) and given.is_int):
            raise UnfitError
        return int(given.name) if given else default

    start = number(query.args.get("offset"), 0)
    return range(start, start + number(query.args.get("limit"), 1))


def _alone(statement: Statement, query: exp.Query) -> Statement:
    """The query as a statement, without its cut, and after the outermost query's WITH."""
    meant, tokens, prefix = query.copy(), statement.tokens, ""
    meant.set("limit", None)
    meant.set("offset", None)
    if (shared := statement.tree.args.get("with_")) and not query.args.get("with_"):
        meant.set("with_", shared.copy())
        prefix = statement.sql[: tokens[statement.outer_keyword(TokenType.SELECT)].start]
    for end in _sorting_ends(statement):
        start, depth = end, 0
        while start and (depth := depth + NESTING.get(tokens[start - 1].token_type, 0)) <= 0:
            start -= 1
        text = statement.sql[tokens[start].start : tokens[end - 1].end + 1]
        with suppress(UnfitError):
            if (alone := parse(prefix + text, statement.dialect)).tree == meant:
                return alone
    raise UnfitError


def _with_keys(alone: Statement, schema: Resolver, width: int) -> tuple[Statement, list[int]]:
    """The statement with its sort keys among its columns, and the column of each."""
    select = alone.tree
    if not isinstance(select, exp.Select):
        raise UnfitError
    outputs = [column.unalias() for column in select.selects]
    columns, added = [], list[str]()
    for key in sort_keys(select):
        named = (at for node, at in references(select, schema) if node is key)
        at = next(named, outputs.index(key) if key in outputs else None)
        if at is None or select.is_star:
            added.append(alone.text(key if at is None else outputs[at]))
            at = width + len(added) - 1
        columns.append(at)
    if not added:
        return alone, columns
    last = select.selects[-1]
    return alone.swapped([(last, ", ".join([alone.text(last), *added]))]), columns
