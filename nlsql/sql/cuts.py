"""Where a query's LIMIT cuts its rows, and how to see the rows and sort keys on both sides."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from nlsql.sql.clauses import Resolver, references
from nlsql.sql.edit import NESTING, Statement, UnfitError, parse

_CUTS = {TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH}

_Row = Sequence[Any]


class Cut(NamedTuple):
    """A query without its LIMIT and OFFSET, and with those sort keys that its columns lack."""

    uncut: str
    width: int
    """The number of the query's own columns."""
    keys: Sequence[int]
    """The column of each sort key."""
    kept: range
    """The positions of the rows that the query returns."""
    is_distinct: bool

    def sql(self, rows_past: int) -> str:
        return f"{self.uncut} LIMIT {self.kept.stop + rows_past}"

    def listed(self, rows: Sequence[_Row]) -> Sequence[_Row]:
        """The rows that `sql` gave, as the query counts them: added keys part some equal rows."""
        if not self.is_distinct:
            return rows
        return [rows[at] for at in sorted(first_positions(rows, self.width))]

    def key(self, row: _Row) -> list[object]:
        return [row[at] for at in self.keys]

    def ties(self, rows: Sequence[_Row]) -> list[range]:
        """The runs of `listed` rows that share a key across an end of the cut, and differ."""
        found = []
        for edge in (self.kept.start, self.kept.stop):
            if not 0 < edge < len(rows):
                continue
            key, start, stop = self.key(rows[edge]), edge, edge
            while start and self.key(rows[start - 1]) == key:
                start -= 1
            while stop < len(rows) and self.key(rows[stop]) == key:
                stop += 1
            if start < edge and len(first_positions(rows[start:stop], self.width)) > 1:
                found.append(range(start, stop))
        return list(dict.fromkeys(found))


def cut_of(statement: Statement, query: exp.Expr, schema: Resolver, width: int) -> Cut:
    """Raises `UnfitError` if the limit is no plain number, or the keys cannot be shown."""
    kept = _kept(query)
    keyed, keys = _with_keys(alone(statement, query), schema, width)
    return Cut(keyed.sql, width, keys, kept, bool(query.args.get("distinct")))


def may_cut_a_tie(query: exp.Expr) -> bool:
    limit = query.args.get("limit")
    options = limit and limit.args.get("limit_options")
    keeps_ties = options and options.args.get("with_ties")
    return bool(limit) and not keeps_ties and not _inherits_order(query)


def sort_keys(query: exp.Expr) -> list[exp.Expr]:
    order = query.args.get("order")
    return [ordered.this for ordered in order.expressions] if order else []


def _inherits_order(query: exp.Expr) -> bool:
    return not (sort_keys(query) or query.args.get("group")) and reads_sorted_rows(query)


def reads_sorted_rows(query: exp.Expr) -> bool:
    """Engines keep the order of a lone subquery's rows, though they do not promise to."""
    source = query.args.get("from_")
    if not source or query.args.get("joins"):
        return False
    ctes = {cte.alias.casefold(): cte.this for cte in query.root().find_all(exp.CTE)}
    return bool(sort_keys(ctes.get(source.this.name.casefold(), source.this).unnest()))


def sorting_ends(statement: Statement) -> Iterator[int]:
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


def first_positions(rows: Sequence[_Row], width: int) -> set[int]:
    """Where each distinct output first occurs."""
    return set({repr(row[:width]): at for at, row in reversed(list(enumerate(rows)))}.values())


def _kept(query: exp.Expr) -> range:
    def number(clause: exp.Expr | None, default: int) -> int:
        given = clause and (clause.args.get("expression") or clause.args.get("count"))
        if given and not (isinstance(given, exp.Literal) and given.is_int):
            raise UnfitError
        return int(given.name) if given else default

    options = query.args["limit"].args.get("limit_options")
    if options and options.args.get("percent"):
        raise UnfitError
    start = number(query.args.get("offset"), 0)
    return range(start, start + number(query.args.get("limit"), 1))


def alone(statement: Statement, query: exp.Expr) -> Statement:
    """The query as a statement, without its cut, and after the outermost query's WITH."""
    meant, tokens, prefix = query.copy(), statement.tokens, ""
    meant.set("limit", None)
    meant.set("offset", None)
    if (shared := statement.tree.args.get("with_")) and not query.args.get("with_"):
        meant.set("with_", shared.copy())
        prefix = statement.sql[: tokens[statement.outer_keyword(TokenType.SELECT)].start]
    for end in sorting_ends(statement):
        start, depth = end, 0
        while start and (depth := depth + NESTING.get(tokens[start - 1].token_type, 0)) <= 0:
            start -= 1
        text = statement.sql[tokens[start].start : tokens[end - 1].end + 1]
        with suppress(UnfitError):
            if (lone := parse(prefix + text, statement.dialect)).tree == meant:
                return lone
    raise UnfitError


def _with_keys(statement: Statement, schema: Resolver, width: int) -> tuple[Statement, list[int]]:
    """The statement with its sort keys among its columns, and the column of each."""
    select = statement.tree
    if isinstance(select, exp.SetOperation):
        return statement, [_output_named(select, key) for key in sort_keys(select)]
    if not isinstance(select, exp.Select):
        raise UnfitError
    outputs = [column.unalias() for column in select.selects]
    columns, added = [], list[str]()
    for key in sort_keys(select):
        named = (at for node, at in references(select, schema) if node is key)
        at = next(named, outputs.index(key) if key in outputs else None)
        if at is None or select.is_star:
            added.append(statement.text(key if at is None else outputs[at]))
            at = width + len(added) - 1
        columns.append(at)
    if not added:
        return statement, columns
    last = select.selects[-1]
    return statement.swapped([(last, ", ".join([statement.text(last), *added]))]), columns


def _output_named(union: exp.SetOperation, key: exp.Expr) -> int:
    """A UNION sorts only by its own columns, each given by its number or its name."""
    if isinstance(key, exp.Literal) and key.is_int:
        return int(key.name) - 1
    names = [column.output_name.casefold() for column in union.selects]
    is_name = isinstance(key, exp.Column) and not key.table and not union.is_star
    if not is_name or names.count(key.name.casefold()) != 1:
        raise UnfitError
    return names.index(key.name.casefold())
