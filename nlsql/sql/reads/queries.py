"""Follows a query through its CTEs, joins, subqueries and set operations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from sqlglot import exp
from sqlglot.errors import SqlglotError

from nlsql.sql.reads import builtins
from nlsql.sql.reads.expressions import QUERIES, Expressions
from nlsql.sql.reads.marks import NOTHING, Marks, Output, Shape, doubt, opaque, perhaps, union
from nlsql.sql.reads.names import loosely
from nlsql.sql.reads.scope import Scope, Source

# Each CTE can double the columns of the one before it.
_MAX_COLUMNS = 10_000
_TABLE_OPTIONS = ("sample", "version", "when", "changes", "system_time")
_LISTS_OF_KEYS = (exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets)
_SET_RETURNING = (exp.Explode, exp.Unnest, exp.GenerateSeries)


class Walk:
    """Goes through one text. `table` and `function` say what a name in FROM stands for."""

    def __init__(
        self, table: Callable[[exp.Table], Source], function: Callable[[str], Marks]
    ) -> None:
        self._table, self._function = table, function
        self.expressions = Expressions(self.query)

    def query(self, node: exp.Expr, outer: Scope, recursive: exp.CTE | None = None) -> Shape:
        """`recursive` is the CTE that this query defines, if it may refer to itself."""
        outer = self._with_ctes(node, outer)
        if isinstance(node, exp.Select):
            shape = self._select(node, outer)
        elif isinstance(node, exp.SetOperation):
            shape = self._set_operation(node, outer, recursive)
        elif isinstance(node, exp.Subquery) and not _is_join(node):
            shape = self._ordered(node, self.query(node.this, outer, recursive), outer)
        elif isinstance(node, exp.Summarize):
            shape = opaque(self.query(node.this, outer).everything)
        elif isinstance(node, exp.Pivot):
            self._add(node.this, scope := outer.inner())
            shape = self._pivot(node, scope)
        elif isinstance(node, exp.Table | exp.Subquery | exp.Values):
            self._add(node, scope := outer.inner())
            shape = scope.star
        else:
            shape = opaque(doubt("the SQL is not a query"))
        self.expressions.named.add(shape.always)
        return shape

    def _with_ctes(self, node: exp.Expr, outer: Scope) -> Scope:
        if not (clause := node.args.get("with_")):
            return outer
        may_recur = clause.args.get("recursive") or outer.names.dialect == "sqlite"
        for cte in clause.expressions:
            outer = _knowing(cte, self.query(cte.this, outer, cte if may_recur else None), outer)
        return outer

    def _select(self, node: exp.Select, outer: Scope) -> Shape:
        scope = outer.inner()
        if first := node.args.get("from_"):
            self._add(first.this, scope)
        self._join_all(node, scope)
        for pivot in node.args.get("pivots") or ():
            scope.star = self._pivot(pivot, scope)
        shape = Shape(always=scope.star.always)
        for item in node.expressions:
            own = self.expressions.outputs(item, scope)
            shape = _bounded(shape.beside(own.reading(own.whole_row) if _adds_rows(item) else own))
            if isinstance(item, exp.Alias):
                scope.aliases[scope.names.column_key(item.args["alias"])] = own.whole_row
        handled = ("with_", "expressions", "from_", "joins", "laterals", "pivots", "locks")
        return shape.reading(self._clauses(node, shape, scope, handled))

    def _clauses(self, node: exp.Expr, shape: Shape, scope: Scope, skip: Sequence[str]) -> Marks:
        """What is read by the clauses that filter, group and sort rows of this shape."""
        found: list[Marks] = []
        for clause in _children(node, but=skip):
            if isinstance(clause, exp.Order | exp.Group | exp.Distinct):
                found += self._keys(clause, shape, scope)
            else:
                found.append(self.expressions.marks([clause], scope))
        return union(found)

    def _keys(self, clause: exp.Expr, shape: Shape, scope: Scope) -> Iterator[Marks]:
        """A key may stand for a column of the result, by its place or its name."""
        if clause.args.get("all") or (
            isinstance(clause, exp.Distinct) and not clause.args.get("on")
        ):
            yield shape.whole_row
        todo = list(clause.iter_expressions())
        while todo:
            key = todo.pop()
            is_name = isinstance(key, exp.Column) and not key.table and not key.is_star
            own = shape.named(scope.names.column_key(key.this)) if is_name else []
            is_list = isinstance(key, _LISTS_OF_KEYS) and not isinstance(clause, exp.Order)
            if is_list or isinstance(key, exp.Ordered):
                todo += key.iter_expressions()
            elif key.is_int:
                yield shape.at(int(key.to_py()) - 1)
            elif own and not isinstance(clause, exp.Group):
                yield union(own)
            elif isinstance(key, exp.Var | exp.Column) and key.name.upper() == "ALL":
                yield shape.whole_row | self.expressions.marks([key], scope)
            else:
                if isinstance(key, exp.Collate | exp.Paren) and key.this.is_int:
                    todo.append(key.this)
                yield self.expressions.marks([key], scope)

    def _set_operation(
        self, node: exp.SetOperation, outer: Scope, recursive: exp.CTE | None
    ) -> Shape:
        # To DuckDB, only the last branch recurs. In another, the name is that of a real table.
        left = self.query(node.this, outer, None if outer.names.dialect == "duckdb" else recursive)
        right = self.query(
            node.expression, _knowing(recursive, left, outer) if recursive else outer
        )
        both = left.beside(right)
        if node.args.get("by_name"):
            shape = _bounded(replace(both, others=both.others or NOTHING))
        else:
            if both.others is not None:
                right = Shape(others=right.whole_row)  # Which columns meet is not known.
            columns = (Output(c.name, c.marks | right.at(at)) for at, c in enumerate(left.columns))
            shape = Shape(tuple(columns), both.always, left.beside(right).others)
        compares_rows = node.args.get("distinct") or not isinstance(node, exp.Union)
        if compares_rows or (recursive and _mentions(node.expression, recursive.alias)):
            shape = shape.reading(both.whole_row)
        return self._ordered(node, shape, outer)

    def _ordered(self, node: exp.Expr, shape: Shape, outer: Scope) -> Shape:
        """With the ORDER BY and the like that follow a set operation, or a query in brackets."""
        scope = replace(outer.inner(), sources=[Source("", shape)], star=shape)
        handled = ("with_", "this", "expression", "alias", "joins", "laterals", "pivots")
        return shape.reading(self._clauses(node, shape, scope, handled))

    def _join_all(self, node: exp.Expr, scope: Scope) -> None:
        joins = node.args.get("joins") or ()
        for join in joins:
            self._join(join, scope)
        for lateral in node.args.get("laterals") or ():
            self._add(lateral, scope)
        if scope.names.dialect == "sqlite":
            # There, a condition or a function's argument may name a table that comes later.
            first = [clause.this] if (clause := node.args.get("from_")) else []
            calls = (item.this for item in (*first, *(join.this for join in joins)))
            late = _arguments([call for call in calls if isinstance(call, exp.Func)])
            late += [on for join in joins if (on := join.args.get("on"))]
            scope.star = scope.star.reading(self.expressions.marks(late, scope))

    def _join(self, join: exp.Join, scope: Scope) -> None:
        left, scope.star = scope.star, Shape()
        self._add(join.this, scope)
        right, key = scope.star, scope.names.column_key
        shared = [
            key(n.this if isinstance(n, exp.Column) else n) for n in join.args.get("using") or ()
        ]
        compared = NOTHING
        if join.method == "NATURAL":
            shared = [column.name for column in left.columns if right.named(column.name)]
            if left.others is not None or right.others is not None:
                compared = perhaps(left.whole_row | right.whole_row)
        both = left.beside(right)
        absent = (name for name in shared if not (left.named(name) and right.named(name)))
        self.expressions.unplaced.update(map(loosely, absent))
        merged = {name: Output(name, union(both.named(name))) for name in shared}
        compared |= union(column.marks for column in merged.values())
        if shared:
            compared |= both.others or NOTHING
        own = [column for column in right.columns if column.name not in merged]
        if join.kind in ("SEMI", "ANTI"):
            columns = left.columns
        elif scope.names.dialect in ("sqlite", "duckdb"):
            columns = (*(merged.get(column.name, column) for column in left.columns), *own)
        else:
            columns = (*merged.values(), *(c for c in left.columns if c.name not in merged), *own)
        scope.star = _bounded(replace(both, columns=columns))
        conditions = _children(join, but=("this", "using", "pivots"))
        scope.star = scope.star.reading(compared | self.expressions.marks(conditions, scope))
        for pivot in join.args.get("pivots") or ():
            scope.star = self._pivot(pivot, scope)

    def _add(self, node: exp.Expr, scope: Scope) -> None:
        """Puts an item of FROM in the scope, with all that is joined to it inside brackets."""
        before, scope.star, start = scope.star, Shape(), len(scope.sources)
        if isinstance(node, exp.Subquery) and _is_join(node):
            self._add(node.this, scope)
            source = Source("", scope.star)
        else:
            source = self._source(node, scope)
        if alias := node.args.get("alias"):
            columns = (scope.names.column_key(_name_in(c)) for c in alias.columns)
            name = scope.names.table_key(alias.this or "")
            source = replace(source, alias=name, shape=source.shape.renamed(columns), schema=None)
        if alias or len(scope.sources) == start:
            scope.sources.append(source)
        options = (child for child in node.iter_expressions() if child.arg_key in _TABLE_OPTIONS)
        scope.star = source.shape.reading(self.expressions.marks(options, scope))
        for pivot in node.args.get("pivots") or ():
            scope.star = self._pivot(pivot, scope)
        self._join_all(node, scope)
        scope.star = before.beside(scope.star)

    def _source(self, node: exp.Expr, scope: Scope) -> Source:
        is_lateral = isinstance(node, exp.Lateral) or scope.names.dialect == "duckdb"
        inner = node.this if isinstance(node, exp.Lateral | exp.TableFromRows) else node
        if isinstance(inner, exp.Table) and isinstance(inner.this, exp.Identifier):
            name = scope.names.table_key(inner.this)
            if not inner.db and name in scope.ctes:
                return Source(name, scope.ctes[name])
            source = self._table(inner)
            # A path into a column of an earlier table, as in BigQuery's `FROM t, t.tags`.
            if inner.db and source.is_vague and scope.row([inner.args["db"]]):
                return Source(name, opaque(self.expressions.marks([_as_column(inner)], scope)))
            return source
        if isinstance(inner, QUERIES) and not isinstance(inner, exp.Table):
            seen = scope if is_lateral else replace(scope, sources=[], aliases={})
            is_bracket = isinstance(inner, exp.Subquery) and inner is node
            return Source("", self.query(inner.this if is_bracket else inner, seen))
        return self._made_rows(inner, scope)

    def _made_rows(self, node: exp.Expr, scope: Scope) -> Source:
        """VALUES, UNNEST, or a table function."""
        if isinstance(node, exp.Values):
            return Source("", opaque(self.expressions.marks(node.expressions, scope)))
        calls = [node]
        if isinstance(node, exp.Table):
            calls = [table.this or table for table in node.args.get("rows_from") or [node]]
        names = [_function_name(call) for call in calls]
        marks = self.expressions.marks(_arguments(calls), scope) | union(map(self._function, names))
        return Source(scope.names.table_key(names[0]), opaque(marks))

    def _pivot(self, pivot: exp.Pivot, scope: Scope) -> Shape:
        """With no GROUP BY, it groups by every column that it does not name."""
        marks = self.expressions.marks(_children(pivot, but=("this", "with_", "into")), scope)
        rest = NOTHING if pivot.args.get("group") else scope.star.whole_row
        return opaque(scope.star.always | marks | rest)


def _knowing(cte: exp.CTE, shape: Shape, scope: Scope) -> Scope:
    alias, names = cte.args["alias"], scope.names
    shape = shape.renamed(names.column_key(_name_in(column)) for column in alias.columns)
    return replace(scope, ctes={**scope.ctes, names.table_key(alias.this): shape})


def _bounded(shape: Shape) -> Shape:
    if len(shape.columns) > _MAX_COLUMNS:
        raise SqlglotError("the query has too many columns")
    return shape


def _children(node: exp.Expr, *, but: Sequence[str]) -> list[exp.Expr]:
    return [child for child in node.iter_expressions() if child.arg_key not in but]


def _arguments(calls: Sequence[exp.Expr]) -> list[exp.Expr]:
    return [part for call in calls for part in _children(call, but=("joins", "alias"))]


def _is_join(node: exp.Subquery) -> bool:
    """Whether the brackets hold items of FROM, and no query."""
    inner = node.this
    return isinstance(inner, exp.Table | exp.Unnest | exp.Values | exp.Lateral) or (
        isinstance(inner, exp.Subquery)
        and bool(inner.alias or inner.args.get("joins") or _is_join(inner))
    )


def _name_in(column: exp.Expr) -> exp.Expr:
    name: exp.Expr = column.this if isinstance(column, exp.ColumnDef) else column
    return name


def _as_column(table: exp.Table) -> exp.Column:
    return exp.Column(this=table.this.copy(), table=table.args["db"].copy())


def _function_name(call: exp.Expr) -> str:
    if isinstance(call, exp.GenerateSeries):
        return "generate_series"
    if isinstance(call, exp.Func) and not isinstance(call, exp.Anonymous):
        return call.sql_name().lower()
    return call.name.lower()


def _adds_rows(item: exp.Expr) -> bool:
    return any(
        isinstance(call, _SET_RETURNING) or builtins.MAKES_ROWS.fullmatch(_function_name(call))
        for call in item.find_all(exp.Func)
    )


def _mentions(node: exp.Expr, table: str) -> bool:
    return any(found.name.lower() == table.lower() for found in node.find_all(exp.Table))
