"""How two queries differ in structure."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nlsql import _core
from nlsql.sql.schema import Column, Table
from nlsql.wording import as_unicode


@dataclass(frozen=True, slots=True)
class SqlDiff:
    tags: tuple[str, ...]
    """Empty exactly when both queries parse and nothing tells them apart."""
    f1: float | None
    """The mean of `components`; `None` unless both parse."""
    components: Mapping[str, float]
    """The F1 of each clause that either query has."""


def diff_sql(
    gold_sql: str,
    pred_sql: str,
    dialect: str = "sqlite",
    schema: Mapping[str, Iterable[str]] | None = None,
) -> SqlDiff:
    """Compares the clauses of two queries, whatever their aliases, quoting, case and AND order.

    `schema` gives each table's columns. Without it, names are resolved by what the two queries
    show. SQL that does not parse is tagged so, and never raises.
    """
    tables = [
        Table(as_unicode(name), tuple(Column(as_unicode(column)) for column in columns))
        for name, columns in (schema or {}).items()
    ]
    texts = as_unicode(gold_sql), as_unicode(pred_sql), as_unicode(dialect)
    tags, f1, components = _core.diff_sql(*texts, tables or None)
    return SqlDiff(tuple(tags), f1, components)
