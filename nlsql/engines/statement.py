"""Lets only queries reach an engine.

A read-only transaction does not stop `COMMIT`, `SET GLOBAL` or `COPY … TO PROGRAM`. The first word
tells those from a query, provided that comments end exactly where the engine ends them, which is
why the tokeniser that serves every dialect is not used here.
"""

import re

from nlsql.engines.connection import ONLY_QUERIES, WRITE_REFUSED, QueryError

_QUERY_WORDS = {"select", "with", "values", "table", "show", "explain", "describe", "desc"}
_QUERY_WORDS |= {"from", "summarize", "pivot", "unpivot"}  # DuckDB's, and syntax errors elsewhere.
_FIRST_WORD = re.compile(r"[\s(;\ufeff]*(\w*)")
_SPACING = re.compile(r"(?:[\s(;]|--[^\r\n]*)*+")
_COMMENT_MARK = re.compile(r"/\*|\*/")
_MYSQL_NOT_CODE = re.compile(
    r"""
      '(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" | `[^`]*+`
    | (?:\#|--(?=[\x00-\x20\x7f]))[^\n]*
    | /\*M?!\d*  # What follows this mark is run.
    | /\*.*?(?:\*/|\Z)
    """,
    re.DOTALL | re.VERBOSE,
)
_MYSQL_INTO_FILE = re.compile(r"into\W+(?:outfile|dumpfile)\b", re.IGNORECASE)


def check_standard(sql: str) -> None:
    """For PostgreSQL and DuckDB, whose comments nest."""
    at = 0
    while (spacing := _SPACING.match(sql, at)) and sql.startswith("/*", at := spacing.end()):
        at = _end_of_comment(sql, at)
    _check_first_word(sql[at:])


def check_mysql(sql: str) -> None:
    code = _MYSQL_NOT_CODE.sub(" ", sql)
    _check_first_word(code)
    if _MYSQL_INTO_FILE.search(code):
        raise QueryError("write", WRITE_REFUSED)


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return len(sql)


def _check_first_word(code: str) -> None:
    first = _FIRST_WORD.match(code)
    word = first[1].lower() if first else ""
    if word in ("copy", "export", "load", "import"):
        raise QueryError("write", WRITE_REFUSED)
    if word not in _QUERY_WORDS:
        raise QueryError("sql", ONLY_QUERIES)
