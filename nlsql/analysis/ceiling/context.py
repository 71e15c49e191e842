"""All that a rewrite may know. The gold is not here, so no rewrite can see it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import orjson
from sqlglot import exp

from nlsql.engines.cache import Cache
from nlsql.engines.execution import Database, Engine, Limits, Query
from nlsql.engines.sweep import Executions
from nlsql.sql.parse import sqlglot_dialect
from nlsql.sql.resolve import Resolver, StoredColumn


@dataclass(frozen=True, kw_only=True)
class Context(Resolver):
    spellings: Callable[[StoredColumn, str], Sequence[str]]
    """The values of a column that equal a text but for their letter case."""
    question_id: str = ""
    question: str | None = None


@dataclass(frozen=True)
class StoredValues:
    """Looks values up through the engine, each once."""

    engine: Engine
    databases: Mapping[str, Database]
    limits: Limits
    cache: Cache
    executions: Executions

    def spellings(self, db_id: str, column: StoredColumn, text: str) -> list[str]:
        is_alike = exp.Lower(this=column.reference).eq(exp.Lower(this=exp.Literal.string(text)))
        query = Query(db_id, column.values().where(is_alike).sql(sqlglot_dialect(self.engine.name)))
        if query not in self.executions:
            self.executions.run(
                [query], self.engine, self.databases, limits=self.limits, cache=self.cache, jobs=1
            )
        rows = orjson.loads(self.executions[query].rows or b"[]")
        return [value for (value,) in rows if isinstance(value, str)]
