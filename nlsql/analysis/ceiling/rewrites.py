"""The built-in rewrites. A new one is an entry here, and pairs in the tests' `rewrites.sql`."""

from collections.abc import Callable
from typing import NamedTuple

from nlsql import _core
from nlsql.analysis.ceiling import filters, outputs, values
from nlsql.analysis.ceiling.context import Context
from nlsql.sql.edit import Statement, UnfitError, parse
from nlsql.sql.extract import extract

Function = Callable[[str, Context], str]
"""Gives the new SQL, or the same SQL where it does not fit."""


class Rewrite(NamedTuple):
    name: str
    function: Function
    directive: str | None = None
    """What to tell the model, so that it writes this by itself."""


def _parsed(edit: Callable[[Statement, Context], Statement]) -> Function:
    def function(sql: str, context: Context) -> str:
        try:
            return edit(parse(sql, context.dialect), context).sql
        except (UnfitError, RecursionError):
            return sql

    return function


def _strip_fences(sql: str, _: Context) -> str:
    inside = extract(sql).sql if _core.is_fenced(sql) else sql
    return sql if _core.is_blank(inside) else inside


_TABLE = (
    Rewrite(
        "split-concat",
        _parsed(outputs.split_concat),
        "Return each requested value in its own column; never join columns with || or CONCAT.",
    ),
    Rewrite(
        "strip-fences",
        _strip_fences,
        "Reply with the SQL alone, with no Markdown fence and no explanation.",
    ),
    Rewrite(
        "add-distinct",
        _parsed(outputs.add_distinct),
        "Use SELECT DISTINCT unless the question asks for repeated rows.",
    ),
    Rewrite(
        "drop-distinct",
        _parsed(outputs.drop_distinct),
        "Use SELECT DISTINCT only when the question asks for different or unique values.",
    ),
    Rewrite(
        "count-distinct",
        _parsed(values.count_distinct),
        "Count things with COUNT(DISTINCT column), since a join can repeat them.",
    ),
    Rewrite(
        "drop-count-distinct",
        _parsed(values.drop_count_distinct),
        "Use COUNT(DISTINCT column) only when the question asks for different or unique values.",
    ),
    Rewrite(
        "real-division",
        _parsed(values.real_division),
        "Multiply by 1.0 before dividing, so that a ratio of integers is not truncated.",
    ),
    Rewrite(
        "drop-round",
        _parsed(values.drop_round),
        "Do not round a result unless the question asks for it.",
    ),
    Rewrite(
        "exclude-null-sort-keys",
        _parsed(filters.exclude_null_sort_keys),
        "When picking the top or bottom rows, exclude those whose sort key is NULL.",
    ),
    Rewrite(
        "match-literal-case",
        _parsed(filters.match_literal_case),
        "Spell each text value in the letter case that the database uses, not the question's.",
    ),
)
REWRITES = {rewrite.name: rewrite for rewrite in _TABLE}
