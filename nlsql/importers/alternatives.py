"""Reads a gold that stands for several: queries joined by `;`, and defog's `{a, b}` and `{}`."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from nlsql import _core
from nlsql.errors import InputError
from nlsql.snapshot.model import Answer, Question

MAX_GOLDS = 255
"""As many as a choice among eight columns gives."""

# What stands before an item of a list of columns. `)` ends DISTINCT ON (…).
_BEFORE_A_COLUMN = {"select", "distinct", "all", "by", ",", ")"}
# MySQL's comments, the end of one of PostgreSQL's nested ones, and a variable's assignment.
_DEPENDS_ON_DIALECT = re.compile(r"#(?![>-])|\*/|:=")


class _Braces(NamedTuple):
    start: int
    end: int
    columns: list[str]
    """Empty for `{}`, which repeats the choice before it."""


def with_each_gold(question: Question, file: Path) -> Question:
    """The question with a gold for each query that its golds stand for."""
    if question.condition_cols or not any(map(_may_be_several, question.golds)):
        return question
    golds: list[Answer] = []
    for gold in question.golds:
        texts = queries_in(gold.sql or "", question.dialect) if _may_be_several(gold) else []
        if len(texts) > MAX_GOLDS:
            cause = (
                f"the gold of question {question.id} stands for more than {MAX_GOLDS} queries; "
                "put fewer columns in its braces"
            )
            raise InputError("too_large", cause, file=file, question_id=question.id)
        golds += [replace(gold, sql=text) for text in texts] or [gold]
    if tuple(golds) == question.golds:
        return question
    return replace(question, gold=golds[0], alternatives=tuple(golds[1:]))


def queries_in(sql: str, dialect: str | None = None) -> list[str]:
    """The distinct queries that the text stands for, but at most one more than `MAX_GOLDS`.

    Any other text is its own only query, byte for byte.
    """
    queries = (query for part in split_queries(sql, dialect) for query in _chosen(part, dialect))
    return list(dict.fromkeys(islice(queries, MAX_GOLDS + 1)))


def split_queries(sql: str, dialect: str | None = None) -> list[str]:
    """Each statement, if all only read. A script stays whole: its steps are no alternatives."""
    syntax = dialect or ""
    tokens = _core.tokens(sql, syntax)
    ends = [-1, *(at for at, text in tokens if text == ";"), len(sql)]
    parts = [sql[before + 1 : end].strip() for before, end in pairwise(ends)]
    parts = [part for part in parts if _core.tokens(part, syntax)]
    is_in_doubt = any(text in "#*:" and _DEPENDS_ON_DIALECT.match(sql, at) for at, text in tokens)
    if len(parts) < 2 or is_in_doubt:
        return [sql]
    only_read = all(_core.check_sql(part, syntax) == ("select", None) for part in parts)
    return parts if only_read else [sql]


def _may_be_several(gold: Answer) -> bool:
    """A quick test, which nearly all SQL fails. A given result is that of the whole text."""
    sql = gold.sql or ""
    return not gold.result and ("{" in sql or ";" in sql.rstrip("; \t\r\n"))


def _chosen(sql: str, dialect: str | None) -> Iterator[str]:
    """The query with each choice of one or more of the columns in its braces, fewest first."""
    found = list(_braces(sql, _core.tokens(sql, dialect or "")))
    choices = [at for at, braces in enumerate(found) if braces.columns]

    def filled(number: int, done: str, start: int) -> Iterator[str]:
        if number == len(choices):
            yield done + sql[start:]
            return
        first, *repeats = found[choices[number] : [*choices, None][number + 1]]
        for size in range(1, len(first.columns) + 1):
            for columns in combinations(first.columns, size):
                text, at = done, start
                for braces in (first, *repeats):
                    text, at = text + sql[at : braces.start] + ", ".join(columns), braces.end
                yield from filled(number + 1, text, at)

    # More choices than this would overflow the stack. The engine is left to refuse them.
    return filled(0, "", 0) if len(choices) <= MAX_GOLDS else iter([sql])


def _braces(sql: str, tokens: Sequence[tuple[int, str]]) -> Iterator[_Braces]:
    """Those that list columns. DuckDB's `{'a': 1}` and ODBC's `{d '2024-01-01'}` are SQL."""
    opened: list[int] = []
    for number, (at, text) in enumerate(tokens):
        if text == "{":
            opened.append(number)
        elif text == "}" and opened:
            first = opened.pop()
            if opened or first == 0 or tokens[first - 1][1].lower() not in _BEFORE_A_COLUMN:
                continue
            columns = _columns(sql, tokens[first : number + 1])
            if columns is not None:
                yield _Braces(tokens[first][0], at + 1, columns)


def _columns(sql: str, tokens: Sequence[tuple[int, str]]) -> list[str] | None:
    """What the commas separate between a pair of braces; `None` if that is no list of columns."""
    depth, borders = 0, [0]
    for number, (_, text) in enumerate(tokens[1:-1], 1):
        depth += (text == "(") - (text == ")")
        if text == "{" or (text == ":" and depth == 0):
            return None
        if text == "," and depth == 0:
            borders.append(number)
    if len(tokens) == 2:
        return []
    # Each ends with its last token, since a comment after that would swallow what follows.
    items = [tokens[before + 1 : end] for before, end in pairwise([*borders, len(tokens) - 1])]
    if not all(items):
        return None
    columns = [sql[item[0][0] : item[-1][0] + len(item[-1][1])] for item in items]
    return columns if len(columns) > 1 or re.fullmatch(r"[\w.]+", columns[0]) else None
