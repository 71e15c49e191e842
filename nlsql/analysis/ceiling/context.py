"""All that a rewrite may know. The gold is not here, so no rewrite can see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import orjson
from sqlglot import exp

from nlsql.engines.execution import Query
from nlsql.engines.session import Session
from nlsql.sql.resolve import Resolver, StoredColumn


@dataclass(frozen=True, kw_only=True)
class Context(Resolver):
    spellings: Callable[[StoredColumn, str], Sequence[str]]
    """The values of a column that equal a text but for their letter case."""
    question_id: str = ""
    question: str | None = None


def stored_spellings(session: Session, db_id: str, column: StoredColumn, text: str) -> list[str]:
    is_alike = exp.Lower(this=column.reference).eq(exp.Lower(this=exp.Literal.string(text)))
    query = Query(db_id, column.values().where(is_alike).sql(session.dialect))
    if query not in session:
        session.run([query])
    rows = orjson.loads(session[query].rows or b"[]")
    return [value for (value,) in rows if isinstance(value, str)]
