"""Whether SQL is one statement that only reads, judged from its text.

This measures validity, and spares a pipeline a trip to the database. It is no sandbox: only the
engine knows what a view or a user's function does, and the engine keeps its own limits.
"""

import re
from collections.abc import Sequence
from enum import StrEnum
from itertools import groupby

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from nlsql.errors import InputError
from nlsql.sql.parse import MAX_LENGTH, sqlglot_dialect, trees_of


class Violation(StrEnum):
    EMPTY = "empty"
    UNPARSED = "unparsed"
    SEVERAL_STATEMENTS = "several_statements"
    NOT_A_QUERY = "not_a_query"
    SIDE_EFFECT = "side_effect"

    @property
    def message(self) -> str:
        """One sentence, fit to send back to the model that wrote the SQL."""
        return _MESSAGES[self]


_MESSAGES = {
    Violation.EMPTY: "There is no SQL statement.",
    Violation.UNPARSED: "The SQL cannot be parsed.",
    Violation.SEVERAL_STATEMENTS: "There is more than one statement.",
    Violation.NOT_A_QUERY: "The statement is not a SELECT query.",
    Violation.SIDE_EFFECT: "The query writes, locks, waits or reaches outside the database.",
}

_OPENERS = {TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN}
_EFFECTS = (
    *(exp.DML, exp.DDL, exp.Drop, exp.Alter, exp.Command, exp.Set, exp.Pragma),
    *(exp.Into, exp.Lock, exp.NextValueFor),
)
_FUNCTIONS = {
    *("load_extension", "readfile", "writefile", "edit", "fsdir", "fts3_tokenizer"),
    *("nextval", "setval", "set_config", "query_to_xml"),
    *("sleep", "benchmark", "load_file", "get_lock", "release_lock", "release_all_locks"),
    *("read_csv", "read_parquet", "read_text", "read_blob", "read_json", "read_csv_auto"),
}
_FUNCTION_FAMILIES = ("pg_", "lo_", "dblink")
_HARMLESS = {"pg_typeof"}

# sqlglot skips more than an engine does: Jinja's {# #}, and /*! */, which MySQL runs.
_FALSE_COMMENT = re.compile(r"\{#|/\*M?!")


def violation(sql: str, dialect: str = "sqlite") -> Violation | None:
    """Why `sql` is not one read-only statement, or `None` if it is. In doubt, it is not.

    Any text is safe to pass. A dialect that sqlglot lacks raises `InputError`.
    """
    grammar = _grammar(dialect)
    if len(sql) > MAX_LENGTH or "\0" in sql:
        return Violation.UNPARSED
    try:
        tokens = grammar.tokenize(sql)
        if _has_false_comment(sql, tokens):
            return Violation.UNPARSED
        statements = _statements(tokens)
        if len(statements) != 1:
            return Violation.SEVERAL_STATEMENTS if statements else Violation.EMPTY
        if statements[0][0].token_type not in _OPENERS:
            return Violation.NOT_A_QUERY
        (tree,) = trees_of(sql, statements[0], grammar)
    # On malformed input, sqlglot also fails with errors that are not its own.
    except (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError):
        return Violation.UNPARSED
    if not isinstance(tree, exp.Query | exp.Values):
        return Violation.NOT_A_QUERY
    if any(map(_has_effect, tree.walk())):
        return Violation.SIDE_EFFECT
    if any(not select.expressions for select in tree.find_all(exp.Select)):
        return Violation.UNPARSED
    return None


def _grammar(dialect: str) -> Dialect:
    try:
        return Dialect.get_or_raise(sqlglot_dialect(dialect))
    except ValueError:
        cause = f"the validity guard does not know the dialect {dialect}"
        raise InputError("unknown_dialect", cause, dialect=dialect) from None


def _has_false_comment(sql: str, tokens: Sequence[Token]) -> bool:
    starts = [0, *(token.end + 1 for token in tokens)]
    ends = [*(token.start for token in tokens), len(sql)]
    return any(_FALSE_COMMENT.search(sql, *gap) for gap in zip(starts, ends, strict=True))


def _statements(tokens: Sequence[Token]) -> list[list[Token]]:
    groups = groupby(tokens, lambda token: token.token_type is TokenType.SEMICOLON)
    return [list(group) for is_semicolon, group in groups if not is_semicolon]


def _has_effect(node: object) -> bool:
    if isinstance(node, exp.PropertyEQ):
        return isinstance(node.this, exp.Parameter)  # MySQL's @variable := value
    if isinstance(node, exp.Func):
        name = (node.name if isinstance(node, exp.Anonymous) else node.sql_name()).lower()
        if name in _FUNCTIONS or (name.startswith(_FUNCTION_FAMILIES) and name not in _HARMLESS):
            return True
    return isinstance(node, _EFFECTS)
