"""Pins DuckDB's clock with temporary macros, which hide its own functions, in views too."""

from collections.abc import Container
from datetime import datetime

from nlsql.engines.pinning import ClockSyntax, Edit, Tokens

# A keyword such as `CURRENT_TIMESTAMP` calls one of these.
_MACROS = {
    "now": "() AS {moment}",
    "get_current_timestamp": "() AS {moment}",
    "transaction_timestamp": "() AS {moment}",
    "today": "() AS {moment}::DATE",
    "current_date": "() AS {moment}::DATE",
    "get_current_time": "() AS {moment}::TIMETZ",
    "current_localtime": "() AS {moment}::TIMESTAMP::TIME",
    "current_localtimestamp": "() AS {moment}::TIMESTAMP",
    # DuckDB counts the age of a time that has no zone from the date in UTC.
    "age": """(a) AS system.main.age(
        if(typeof(a) = 'TIMESTAMP WITH TIME ZONE', {moment}::DATE, DATE '{utc_date}'), a
    ), (a, b) AS system.main.age(a, b)""",
}
_KEYWORDS = ("current_time", "current_timestamp", "localtime", "localtimestamp")


def macros(moment: datetime, own: Container[str]) -> str:
    """The statements that pin a connection. They hide none of the database's `own` macros."""
    value = f"TIMESTAMPTZ '{moment.isoformat()}'"
    return ";".join(
        f'CREATE TEMPORARY MACRO "{name}"{body.format(moment=value, utc_date=moment.date())}'
        for name, body in _MACROS.items()
        if name not in own
    )


def _past_the_macros(tokens: Tokens, at: int) -> Edit | None:
    """As in `system.main.now()`."""
    if tokens[at + 1] == "(" and tokens[at - 1] == "." and at + 1 not in tokens.with_commas:
        for first in (at - 2, at - 4):
            if tokens[first].strip('"') == "system" and tokens[first + 1] == ".":
                return Edit(first, tokens.partners.get(at + 1, at), None)
    return None


CLOCK = ClockSyntax(
    dialect="duckdb", by_engine=[*_MACROS, *_KEYWORDS, "ago"], other=_past_the_macros
)
