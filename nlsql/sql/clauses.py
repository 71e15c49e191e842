"""What the names and clauses of a query mean, and edits that several analyses need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from sqlglot import exp

from nlsql.sql.edit import Splice, Statement, Swap, UnfitError
from nlsql.sql.schema import Table

_REAL_FUNCTIONS = {"julianday", "total"}


class StoredColumn(NamedTuple):
    table: str
    name: str
    type: str
    """As it was declared."""

    @property
    def reference(self) -> exp.Column:
        # Unqualified, SQLite would take a quoted name that it cannot find for a string.
        return exp.column(self.name, self.table, quoted=True, copy=False)

    def values(self, dialect: str, where: exp.Expr | None = None, limit: int | None = None) -> str:
        """The query for its distinct values. `where` becomes a part of it."""
        query = exp.Select(
            expressions=[self.reference],
            distinct=exp.Distinct(),
            from_=exp.From(this=exp.Table(this=exp.to_identifier(self.table, quoted=True))),
            where=where and exp.Where(this=where),
            limit=limit and exp.Limit(expression=exp.Literal.number(limit)),
        )
        return query.sql(dialect, copy=False)


@dataclass(frozen=True, kw_only=True)
class Resolver:
    """Tells what the names in a query mean."""

    dialect: str
    """Under sqlglot's name for it."""
    tables: Sequence[Table]

    def stored(self, column: exp.Column) -> StoredColumn | None:
        """The stored column that a name means, if that is certain."""
        derived = _names_of_ctes(column.root())
        select = column.find_ancestor(exp.Select)
        while select is not None:
            clauses = filter(None, (select.args.get("from_"), *(select.args.get("joins") or ())))
            sources = [clause.this for clause in clauses]
            if qualifier := column.table.casefold():
                sources = [s for s in sources if s.alias_or_name.casefold() == qualifier]
            tables = [s.name.casefold() for s in sources if isinstance(s, exp.Table)]
            if found := self._columns(set(tables) - derived, column.name):
                return found[0] if len(found) == 1 else None
            if len(tables) < len(sources) or derived.intersection(tables):
                return None  # It may be a subquery's column.
            select = select.find_ancestor(exp.Select)
        return None

    def has_column(self, name: str) -> bool:
        return bool(self._columns({table.name.casefold() for table in self.tables}, name))

    def _columns(self, tables: set[str], name: str) -> list[StoredColumn]:
        return [
            StoredColumn(table.name, column.name, column.type)
            for table in self.tables
            if table.name.casefold() in tables
            for column in table.columns
            if column.name.casefold() == name.casefold()
        ]


@lru_cache(maxsize=16)
def _names_of_ctes(tree: exp.Expr) -> frozenset[str]:
    return frozenset(cte.alias.casefold() for cte in tree.find_all(exp.CTE))


def references(select: exp.Select, schema: Resolver) -> Iterator[tuple[exp.Expr, int]]:
    """Each use of an output column by its alias or its number, with the column's position."""
    columns = select.selects
    aliases = [column.alias.casefold() for column in columns]
    for clause in filter(None, map(select.args.get, ("where", "group", "having", "order"))):
        for node in clause.walk(prune=lambda node: isinstance(node, exp.Query)):
            if isinstance(node, exp.Literal) and node.is_int and is_whole_key(node):
                number = int(node.name)
                if not 0 < number <= len(columns) or any(c.is_star for c in columns[:number]):
                    raise UnfitError
                yield node, number - 1
            elif isinstance(node, exp.Column) and not node.table:
                # A table's column hides an alias, except as a whole sort key.
                is_alias = isinstance(node.parent, exp.Ordered) or not schema.stored(node)
                if is_alias and node.name.casefold() in aliases:
                    yield node, aliases.index(node.name.casefold())


def is_whole_key(node: exp.Expr) -> bool:
    """Whether it is, all alone, a key of ORDER BY or GROUP BY."""
    return isinstance(node.parent, exp.Ordered | exp.Group)


def is_aggregate(expression: exp.Expr) -> bool:
    """Whether it aggregates the rows of its own query."""
    own = expression.walk(prune=lambda node: isinstance(node, exp.Query | exp.Window))
    return any(
        # With several arguments, SQLite's MIN and MAX are plain functions.
        (isinstance(node, exp.AggFunc) and not (node.key in ("min", "max") and node.expressions))
        or (isinstance(node, exp.Anonymous) and node.name.casefold() == "total")
        for node in own
    )


def without_nulls(statement: Statement, select: exp.Select, schema: Resolver) -> Statement:
    """The same statement, if the first sort key of `select` is never NULL or cannot be tested."""
    first_key = key = select.args["order"].expressions[0].this
    for reference, at in references(select, schema):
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


def is_text(statement: Statement, node: exp.Expr, schema: Resolver) -> bool:
    if not isinstance(node, exp.Column) or node.table or schema.dialect != "sqlite":
        return node.is_string
    # SQLite takes a name in double quotes for a string when nothing has that name.
    aliases = {alias.alias.casefold() for alias in statement.find_all(exp.Alias)}
    is_name = schema.has_column(node.name) or node.name.casefold() in aliases
    return not is_name and statement.text(node).startswith('"')


def keep_fraction(statement: Statement, node: exp.Expr) -> Swap | None:
    """`a / b` becomes `a * 1.0 / b`, since a cast to REAL loses digits on some engines."""
    return (node.this, f"{statement.text(node.this)} * 1.0") if may_truncate(node) else None


def may_truncate(node: exp.Expr) -> bool:
    # sqlglot marks a division as typed in the dialects that truncate it.
    return isinstance(node, exp.Div) and bool(node.args.get("typed")) and not _is_real(node)


def _is_real(node: exp.Expr) -> bool:
    """Whether the text alone shows that a value is no integer."""

    def hides_its_arguments(part: exp.Expr) -> bool:
        arithmetic = exp.Add | exp.Sub | exp.Mul | exp.Div | exp.Neg | exp.Paren
        return not isinstance(part, arithmetic | exp.Sum | exp.Min | exp.Max | exp.Abs | exp.Nullif)

    return any(
        isinstance(part, exp.Avg)
        or (isinstance(part, exp.Literal) and part.is_number and not part.name.isdigit())
        or (isinstance(part, exp.Cast) and part.to.is_type("float", "double"))
        or (isinstance(part, exp.Anonymous) and part.name.casefold() in _REAL_FUNCTIONS)
        for part in node.walk(prune=hides_its_arguments)
    )
