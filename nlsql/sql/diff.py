"""How two queries differ in structure."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec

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
    tables = [Table(name, tuple(map(Column, names))) for name, names in (schema or {}).items()]
    described = json.dumps(msgspec.to_builtins(tables), ensure_ascii=False)
    texts = gold_sql, pred_sql, dialect, described
    tags, f1, components = _core.diff_sql(*map(as_unicode, texts))
    return SqlDiff(tuple(tags), f1, json.loads(components))
