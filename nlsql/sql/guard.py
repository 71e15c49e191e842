"""Whether SQL is valid: one statement that parses and only reads.

The core's guard says what the text does, and sqlglot whether it parses. This measures validity,
and spares a pipeline a trip to the database. The engine keeps its own limits.
"""

import re
from collections.abc import Sequence
from enum import StrEnum

from sqlglot import exp
from sqlglot.dialects.dialect import Dialect
from sqlglot.tokenizer_core import Token

from nlsql import _core
from nlsql.errors import InputError
from nlsql.sql.parse import FAULTS, MAX_LENGTH, sqlglot_dialect, trees_of
from nlsql.wording import as_unicode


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

_FORMS = {
    "empty": Violation.EMPTY,
    "several": Violation.SEVERAL_STATEMENTS,
    "other_query": Violation.NOT_A_QUERY,
    "command": Violation.NOT_A_QUERY,
}

# sqlglot skips more than an engine does: Jinja's {# #}, and /*! */, which MySQL runs.
_FALSE_COMMENT = re.compile(r"\{#|/\*M?!")


def violation(sql: str, dialect: str = "sqlite") -> Violation | None:
    """Why `sql` is not one read-only statement, or `None` if it is. In doubt, it is not.

    Any text is safe to pass. A dialect that sqlglot lacks raises `InputError`.
    """
    grammar = _grammar(dialect)
    if len(sql) > MAX_LENGTH or "\0" in sql:
        return Violation.UNPARSED
    form, effect = _core.check_sql(as_unicode(sql), sqlglot_dialect(dialect))
    try:
        tokens = grammar.tokenize(sql)
        if has_false_comment(sql, tokens):
            return Violation.UNPARSED
        if form in _FORMS:
            return _FORMS[form]
        trees = trees_of(sql, tokens, grammar)
        (tree,) = (tree for tree in trees if tree and not isinstance(tree, exp.Semicolon))
    except FAULTS:
        return Violation.UNPARSED
    if not isinstance(tree, exp.Query | exp.Values):
        return Violation.NOT_A_QUERY
    if effect:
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


def has_false_comment(sql: str, tokens: Sequence[Token]) -> bool:
    starts = [0, *(token.end + 1 for token in tokens)]
    ends = [*(token.start for token in tokens), len(sql)]
    return any(_FALSE_COMMENT.search(sql, *gap) for gap in zip(starts, ends, strict=True))
