"""sqlglot's parser, with a bound on its work.

It backtracks, so that thirty nested calls of `date`, or thirty joins with no ON, would take hours.
"""

import logging
from collections.abc import Sequence
from functools import cache
from inspect import isfunction

from sqlglot import Dialect, Parser, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

MAX_LENGTH = 100_000
"""Characters of SQL that are worth tokenising."""

FAULTS = (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError)
"""On malformed input, sqlglot also fails with errors that are not its own."""

# No query of BIRD's or Spider's dev set comes to a hundred.
_MAX_TOKENS_READ_AGAIN = 5000

_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "sqlserver": "tsql"}

# With no handler at all, Python would print sqlglot's remarks on odd SQL to stderr.
logging.getLogger("sqlglot").addHandler(logging.NullHandler())


def sqlglot_dialect(name: str) -> str:
    """sqlglot's name for an engine's dialect."""
    name = name.strip().lower()
    return _DIALECTS.get(name, name)


def trees_of(sql: str, tokens: Sequence[Token], grammar: Dialect) -> list[exp.Expr | None]:
    """The tree of each statement. On odd SQL, sqlglot raises more than its own errors."""
    return _bounded(grammar.parser_class)(dialect=grammar).parse(list(tokens), sql)


@cache
def _bounded(parser: type[Parser]) -> type[Parser]:
    # sqlglot's optional compiled build allows no subclass.
    if not isfunction(parser._retreat):
        return parser

    class Bounded(parser):  # type: ignore[misc, valid-type]
        read_again = 0

        def _retreat(self, index: int) -> None:
            self.read_again += self._index - index
            if self.read_again > _MAX_TOKENS_READ_AGAIN:
                # Unlike a ParseError, this does not send the parser on to its next alternative.
                raise SqlglotError("the SQL takes too long to parse")
            super()._retreat(index)

    return Bounded
