"""One SELECT of a gold: the columns that it can read, and how it groups its rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from nlsql.analysis.gold.findings import rows_of
from nlsql.analysis.gold.inquiry import Asking, GoldQuery
from nlsql.sql.clauses import Resolver, is_aggregate, references
from nlsql.sql.edit import Statement, UnfitError

_AFTER_GROUPING = ("having", "qualify", "order")


class _Source(NamedTuple):
    """A column of what a query selects from."""

    qualifier: exp.Identifier | None
    name: str

    @property
    def table(self) -> str:
        return self.qualifier.name if self.qualifier else ""

    def sql(self, dialect: str) -> str:
        return exp.column(exp.to_identifier(self.name, True), self.qualifier).sql(dialect)


class Scope(NamedTuple):
    statement: Statement
    """The gold, with the stars of `select` written out."""
    select: exp.Select
    sources: Sequence[_Source]
    schema: Resolver

    def columns(self) -> list[exp.Column]:
        """Each use of a source's column by the output, outside aggregates and group keys."""
        keys = self.group_keys()
        aliases = [node for node, _ in references(self.select, self.schema)]
        row_ids = {_Source(own.qualifier, "rowid") for own in self.sources}
        sources = [*self.sources, *row_ids]

        def is_settled(node: exp.Expr) -> bool:
            return is_group_call(node) or any(_is_same(node, key) for key in keys)

        return [
            node
            for part in _output_parts(self.select)
            for node in part.walk(bfs=False, prune=lambda n: _is_query(n) or is_settled(n))
            if isinstance(node, exp.Column)
            and not is_settled(node)
            and not any(node is alias for alias in aliases)
            and any(_is_same_column(node, source) for source in sources)
        ]

    def group_keys(self) -> list[exp.Expr]:
        """With aliases and numbers replaced by what they stand for."""
        group, outputs = self.select.args.get("group"), self.select.selects
        named = {id(node): outputs[at] for node, at in references(self.select, self.schema)}
        return [named.get(id(key), key).unalias() for key in (group.expressions if group else ())]

    def texts(self, nodes: Sequence[exp.Expr]) -> list[str]:
        return list(dict.fromkeys(map(self.statement.text, nodes)))


def scope_of(gold: GoldQuery, select: exp.Select) -> Asking[Scope]:
    statement, joins = gold.statement, select.args.get("joins") or []
    sources = []
    for clause in filter(None, (select.args.get("from_"), *joins)):
        names = yield from _column_names(gold, clause.this)
        table = clause.this.args.get("alias") or clause.this
        qualifier = table.this if isinstance(table.this, exp.Identifier) else None
        sources += [_Source(qualifier, name) for name in names]
    swaps = []
    for star in (output for output in select.selects if output.is_star):
        table_name = star.text("table").casefold()
        merges_columns = not table_name and any(j.args.get("using") or j.method for j in joins)
        if merges_columns or any(any(s.args.values()) for s in star.find_all(exp.Star)):
            raise UnfitError
        meant = [column for column in sources if table_name in ("", column.table.casefold())]
        swaps.append((star, ", ".join(column.sql(statement.dialect) for column in meant)))
    if swaps:
        position = [id(other) for other in selects_in(statement)].index(id(select))
        statement = statement.swapped(swaps)
        select = selects_in(statement)[position]
    return Scope(statement, select, sources, gold.schema)


def _column_names(gold: GoldQuery, source: exp.Expr) -> Asking[Sequence[str]]:
    if isinstance(source, exp.Subquery) and not source.is_star and not source.alias_column_names:
        return list(filter(None, source.named_selects))  # It may be unable to run alone.

    def all_of(table: exp.Expr) -> exp.Select:
        return exp.Select(expressions=[exp.Star()], from_=exp.From(this=table))

    query = all_of(source.copy())
    query.set("limit", exp.Limit(expression=exp.Literal.number(0)))
    outer: exp.Expr | None = source
    while outer := outer and outer.parent:
        if shared := outer.args.get("with_"):
            query = all_of(query.subquery("own", copy=False))
            query.set("with_", shared.copy())
    (answer,) = yield [query.sql(gold.statement.dialect, copy=False)]
    return rows_of(answer).columns or ()


def selects_in(statement: Statement) -> list[exp.Select]:
    return [query for query in statement.queries if isinstance(query, exp.Select)]


def output_nodes(select: exp.Select) -> Iterator[exp.Expr]:
    """All that a SELECT works out after it has grouped its rows, without its subqueries."""
    for part in _output_parts(select):
        yield from part.walk(bfs=False, prune=_is_query)


def is_grouped(select: exp.Select) -> bool:
    return bool(select.args.get("group")) or any(map(is_group_call, output_nodes(select)))


def is_group_call(node: exp.Expr) -> bool:
    """Whether it is the very call of an aggregate, and not of a window function."""
    if isinstance(node, exp.Filter):
        return is_group_call(node.this)
    if not isinstance(node, exp.Func) or is_window_call(node):
        return False
    return is_aggregate(node) and not any(map(is_aggregate, node.iter_expressions()))


def is_window_call(node: exp.Expr) -> bool:
    window = node.find_ancestor(exp.Window)
    return window is not None and function_of(window) is node


def function_of(window: exp.Window) -> exp.Expr:
    function: exp.Expr = window.this
    while isinstance(function, exp.Filter | exp.IgnoreNulls | exp.RespectNulls):
        function = function.this
    return function


def _output_parts(select: exp.Select) -> list[exp.Expr]:
    return [*select.selects, *filter(None, map(select.args.get, _AFTER_GROUPING))]


def _is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Query)


def _is_same(first: exp.Expr, second: exp.Expr) -> bool:
    if not (isinstance(first, exp.Column) and isinstance(second, exp.Column)):
        return first == second
    return _is_same_column(first, second)


def _is_same_column(first: exp.Column, second: exp.Column | _Source) -> bool:
    tables = {first.table.casefold(), second.table.casefold()} - {""}
    return first.name.casefold() == second.name.casefold() and len(tables) < 2
