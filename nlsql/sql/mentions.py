"""The tables that SQL or a list names, for an engine that cannot describe all of its own."""

from collections.abc import Iterable, Sequence

from sqlglot import Dialect, exp

from nlsql.sql.parse import FAULTS, MAX_LENGTH, trees_of
from nlsql.sql.reads.names import parts_of
from nlsql.sql.reads.tracer import query_of_view
from nlsql.wording import as_unicode

Name = tuple[str, ...]
"""The parts of `[database.][schema.]table`, spelt as the engine would store them."""


def tables_in(sql: str, dialect: str) -> set[Name]:
    """Those of a query or a `CREATE VIEW`, and perhaps of its CTEs. None if it does not parse."""
    if len(sql) > MAX_LENGTH:
        return set()
    sql, grammar = as_unicode(sql), Dialect.get_or_raise(dialect)
    try:
        trees = trees_of(sql, query_of_view(grammar.tokenize(sql)), grammar)
    except FAULTS:
        return set()
    tables = (table for tree in trees if tree for table in tree.find_all(exp.Table))
    return _names((table.parts for table in tables), grammar)


def tables_listed(names: Iterable[str], dialect: str) -> set[Name]:
    """In a list, `a.b` may be a table in the schema `a`, or a column of the table `a`."""
    each = [parts_of(name) for name in names]
    each += [parts[:-1] for parts in each]
    return _names(each, Dialect.get_or_raise(dialect))


def tables_recorded(names: Iterable[str]) -> set[Name]:
    """A snapshot spells each as the engine stores it."""
    return {tuple(part.name for part in parts_of(name)) for name in names} - {()}


def _names(each: Iterable[Sequence[exp.Expr]], grammar: Dialect) -> set[Name]:
    def stored(part: exp.Expr) -> str:
        # BigQuery ignores the case of every name but a table's.
        is_kept = type(grammar).__name__ == "BigQuery"
        return part.name if is_kept else grammar.normalize_identifier(part.copy()).name

    return {
        tuple(map(stored, parts))
        for parts in each
        if 0 < len(parts) <= 3 and all(isinstance(part, exp.Identifier) for part in parts)
    }
