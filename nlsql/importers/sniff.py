"""Guesses from a field's values whether it holds SQL. No query is judged by such a guess."""

import re
from collections.abc import Iterator, Mapping

from nlsql import _core
from nlsql.wording import as_unicode

_QUERY = re.compile(
    r"""(?: [\s(] | --[^\n]*\n | /\*.*?\*/ )*+
        (?: select [\s(*] | with \s+ (?:recursive\s+)? [^\s(]+ \s* (?:\([^)]*\)\s*)? as \b )""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_FENCED_QUERY = re.compile(r"```\w*\s+(?:select|with)\b", re.IGNORECASE)
_MAX_DEPTH = 4


def is_sql(value: object) -> bool:
    """Whether it is a query, a reply with one in a fence, or a list that starts with either."""
    text = value[0] if isinstance(value, list) and value else value
    if not isinstance(text, str):
        return False
    return bool(_FENCED_QUERY.search(text) or (_QUERY.match(text) and text.rstrip()[-1] != "?"))


def is_prose(value: object) -> bool:
    """Whether it is text that could hardly be a statement of any kind."""
    if not isinstance(value, str) or not value.strip() or is_sql(value):
        return False
    starts_with_keyword = re.match(r"\s*[A-Z]{4,}\b", value)
    return not (starts_with_keyword or _core.attempts_write(as_unicode(value)))


def sql_fields(record: Mapping[str, object], depth: int = 0) -> Iterator[tuple[str, str]]:
    """The dotted path and the text of each field that holds SQL, also inside others."""
    for key, value in record.items():
        if isinstance(value, str) and is_sql(value):
            yield key, value
        elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
            inside = value if isinstance(value, dict) else {str(n): v for n, v in enumerate(value)}
            yield from ((f"{key}.{path}", sql) for path, sql in sql_fields(inside, depth + 1))
