"""What an expression reads: its columns, stars and subqueries."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from nlsql.sql.reads.marks import NOTHING, Marks, Output, Shape, doubt, perhaps, union
from nlsql.sql.reads.names import loosely
from nlsql.sql.reads.scope import Scope

QUERIES = (exp.Query, exp.Pivot, exp.Summarize, exp.Table)
# Python and RE2 agree on these, whatever the letter case, and Python takes no time over them.
_PLAIN_PATTERN = re.compile(r"(?!.*\)[*+?])(?!(.*[*+]){5})(?!.*\[\^)[\w\s.*+?^$|()\[\]-]*")


@dataclass
class Expressions:
    query: Callable[[exp.Expr, Scope], Shape]
    named: set[Marks] = field(default_factory=set)
    """All that the text names or takes with a star, even where nothing uses it."""
    unplaced: set[str] = field(default_factory=set)
    """Names of columns that were found nowhere."""

    def marks(self, nodes: Iterable[exp.Expr], scope: Scope) -> Marks:
        found, todo = [], list(nodes)
        while todo:
            node = todo.pop()
            if (own := self._own_marks(node, scope)) is None:
                todo += node.iter_expressions()
            else:
                found.append(own)
        self.named.add(marks := union(found))
        return marks

    def outputs(self, item: exp.Expr, scope: Scope) -> Shape:
        """The columns that one item of a select list gives."""
        if (starred := self._starred(item, scope)) is not None:
            return starred
        marks = self.marks([item], scope)
        inner = item.unalias()
        spreads = isinstance(inner, exp.Explode) and scope.names.dialect == "duckdb"
        if inner.is_star or any(map(_is_many, item.walk(prune=lambda n: isinstance(n, QUERIES)))):
            return Shape(others=marks)
        name = item.args.get("alias") or (item.this if isinstance(item, exp.Column) else None)
        key = scope.names.column_key(name or item.output_name)
        return Shape((Output(key, marks),), others=marks if spreads else None)

    def _own_marks(self, node: exp.Expr, scope: Scope) -> Marks | None:
        """`None` for a node that reads just what its children do."""
        if isinstance(node, exp.Exists) and _is_plain_star(node.this):
            tested = node.this.copy()
            tested.set("expressions", [])
            return self.query(tested, scope).everything
        if isinstance(node, QUERIES):
            return self.query(node, scope).everything
        if isinstance(node, exp.Count) and _is_any_row(node.this, scope):
            return self.marks(node.expressions, scope)
        if (starred := self._starred(node, scope)) is not None:
            return perhaps(starred.whole_row) if _is_filtered(node) else starred.whole_row
        if isinstance(node, exp.PositionalColumn):
            return scope.star.at(int(node.name) - 1)
        if scope.names.dialect == "snowflake" and (position := _position(node)):
            sources = [source.shape for source in scope.visible()]
            marks = union(shape.at(position - 1) for shape in sources)
            return marks if len(sources) == 1 else perhaps(marks)
        if isinstance(node, exp.Column):
            return self._column(node, scope)
        if isinstance(node, exp.Lambda):
            return self._lambda(node, scope)
        return self._dotted(node, scope) if isinstance(node, exp.Dot) else None

    def _column(self, node: exp.Column, scope: Scope) -> Marks:
        parts, parent = _parts(node), node.parent
        if (
            isinstance(parent, exp.In)
            and node.arg_key == "field"
            and scope.names.dialect in ("sqlite", "clickhouse")
        ):
            table = exp.Table(this=parts[-1].copy(), db=node.args.get("table"))
            return self.query(table, scope).everything
        is_searched = isinstance(parent, exp.Match) and not scope.has_column(parts[-1])
        if is_searched and (row := scope.row(parts)):
            return row.whole_row
        return self._reference(parts, scope)

    def _reference(self, parts: Sequence[exp.Expr], scope: Scope) -> Marks:
        marks, is_found = scope.column(parts)
        if is_found:
            return marks
        if row := scope.row(parts[:-1]):
            alike = (c.marks for c in row.columns if loosely(c.name) == loosely(parts[-1].name))
            return marks | union(alike)
        self.unplaced.update(loosely(part.name) for part in parts)
        if len(parts) > 1 and scope.names.relation(parts[:-1]):
            table = exp.Table(this=parts[-2].copy(), db=parts[-3].copy() if parts[2:] else None)
            key = scope.names.column_key(parts[-1])
            return marks | union(self.query(table, scope).named(key))
        return marks | scope.misspelt(parts[-1])

    def _dotted(self, node: exp.Dot, scope: Scope) -> Marks | None:
        """`(row).column`, and DuckDB's `column.function()`."""
        left, right = node.this.unnest(), node.expression
        if not (parts := _parts(left)):
            return None
        if isinstance(right, exp.Identifier):
            return self._reference([*parts, right], scope)
        return scope.column(parts)[0] | self.marks([right] * (not right.is_star), scope)

    def _lambda(self, node: exp.Lambda, scope: Scope) -> Marks:
        """sqlglot also takes the JSON operator of `f(column -> 'key')` for a lambda's arrow."""
        used = {name.name for name in node.this.find_all(exp.Identifier)}
        marks = self.marks([node.this], scope)
        for name in node.expressions:
            own = scope.column(_parts(name) or [name])[0]
            marks |= perhaps(own) if name.name in used else own
        return marks

    def _starred(self, node: exp.Expr, scope: Scope) -> Shape | None:
        """The columns of `*`, `t.*` or `COLUMNS(…)`."""
        if isinstance(node, exp.Columns):
            shape = self._chosen(node.this, scope)
        elif isinstance(node, exp.Star):
            shape = self._modified(node, scope.star, scope)
        elif isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
            owner = _parts(node)[:-1]
            if (row := scope.row(owner)) is None:
                marks, is_struct = scope.column(owner)
                row = Shape(others=marks if is_struct else perhaps(scope.star.whole_row) | marks)
            shape = self._modified(node.this, row, scope)
        else:
            return None
        if not _is_filtered(node):
            self.named.add(shape.whole_row)
        return replace(shape, always=NOTHING)

    def _modified(self, star: exp.Star, shape: Shape, scope: Scope) -> Shape:
        key, columns = scope.names.column_key, list(shape.columns)
        for excluded in star.args.get("except_") or ():
            *owner, name = _parts(excluded) or [excluded]
            row = scope.row(owner) if owner else shape
            columns = [c for c in columns if not (row and c.name == key(name) and c in row.columns)]
        for alias in star.args.get("replace") or ():
            new = Output(key(alias.args["alias"]), self.marks([alias.this], scope))
            # Of several columns of one name, only one is replaced.
            is_alone = len(shape.named(new.name)) == 1
            columns = [new if c.name == new.name and is_alone else c for c in columns]
            if not is_alone:
                shape = replace(shape, others=(shape.others or NOTHING) | new.marks)
        for alias in star.args.get("rename") or ():
            old, to = key(_parts(alias.this)[-1]), key(alias.args["alias"])
            columns = [c._replace(name=to) if c.name == old else c for c in columns]
        shape = replace(shape, columns=tuple(columns))
        return Shape(others=perhaps(shape.whole_row)) if star.args.get("ilike") else shape

    def _chosen(self, choice: exp.Expr, scope: Scope) -> Shape:
        """What `COLUMNS(choice)` takes."""
        if (starred := self._starred(choice, scope)) is not None:
            return starred
        star, unknown = scope.star, perhaps(scope.star.others or NOTHING)
        if isinstance(choice, exp.Array) and all(name.is_string for name in choice.expressions):
            keys = (scope.names.column_key(name) for name in choice.expressions)
            return Shape(others=unknown | union(m for key in keys for m in star.named(key)))
        if not (choice.is_string and _PLAIN_PATTERN.fullmatch(choice.name)):
            return Shape(others=perhaps(star.whole_row) | self.marks([choice], scope))
        try:
            # A key has lost its capitals, which the pattern heeds.
            pattern = re.compile(choice.name, re.IGNORECASE)
        except re.error:
            return Shape(others=doubt("the pattern in COLUMNS cannot be read"))
        matched = union(column.marks for column in star.columns if pattern.search(column.name))
        return Shape(others=unknown | matched)


def _parts(node: exp.Expr) -> list[exp.Expr]:
    """The names in `a.b.c`. None, if it is anything else."""
    if isinstance(node, exp.Column):
        return [part for key in ("catalog", "db", "table", "this") if (part := node.args.get(key))]
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        return (left := _parts(node.this)) and [*left, node.expression]
    # SQLite takes a string for a name, where no string can stand.
    is_name = isinstance(node, exp.Identifier) or (node.is_string and node.arg_key == "this")
    return [node] if is_name else []


def _position(node: exp.Expr) -> int | None:
    """The column's number in Snowflake's `$2` or `t.$2`."""
    own = node.this if isinstance(node, exp.Column) else node
    return int(own.name) if isinstance(own, exp.Parameter) and own.name.isdecimal() else None


def _is_bare_star(node: exp.Expr | None) -> bool:
    star = node.this if isinstance(node, exp.Column) else node
    return isinstance(star, exp.Star) and not any(star.args.values())


def _is_any_row(node: exp.Expr | None, scope: Scope) -> bool:
    """What `count(*)`, `count(t.*)` and `count(t)` count."""
    if isinstance(node, exp.Column) and not node.is_star:
        return not node.table and bool(scope.row([node.this])) and not scope.has_column(node.this)
    return _is_bare_star(node)


def _is_plain_star(node: exp.Expr) -> bool:
    """A `SELECT *` in which no column has a part in whether there is a row."""
    return (
        isinstance(node, exp.Select)
        and all(map(_is_bare_star, node.expressions))
        and not any(node.args.get(clause) for clause in ("distinct", "group", "order"))
    )


def _is_many(node: exp.Expr) -> bool:
    return isinstance(node, exp.Columns) or (isinstance(node, exp.Star) and _is_filtered(node))


def _is_filtered(node: exp.Expr) -> bool:
    """As in DuckDB's `* LIKE 'a%'`."""
    star = node.parent if isinstance(node.parent, exp.Column) else node
    filters = exp.Like | exp.ILike | exp.SimilarTo | exp.Glob | exp.RegexpFullMatch
    return star.is_star and not isinstance(star, exp.Columns) and isinstance(star.parent, filters)
