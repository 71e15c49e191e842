"""Lets only one query through to an engine whose syntax the core does not know."""

from collections.abc import Iterator, Sequence

from sqlglot import Dialect, TokenType
from sqlglot.dialects import TSQL
from sqlglot.tokenizer_core import Token

from nlsql.engines.connection import ONE_STATEMENT, WRITE_REFUSED, QueryError, require_pure_query
from nlsql.sql.guard import has_false_comment
from nlsql.sql.parse import FAULTS

# T-SQL needs no semicolon between statements. These words are reserved, so none can be a name.
_TSQL_WRITES = """
    insert update delete into drop create alter truncate grant revoke deny trigger
    backup restore bulk updatetext writetext
"""
_TSQL_COMMANDS = """
    exec execute declare set begin commit rollback save if while goto return print raiserror waitfor
    dbcc kill shutdown checkpoint reconfigure setuser revert open close deallocate readtext
    openquery openrowset opendatasource
"""


def require_lone_query(sql: str, dialect: str) -> None:
    """The text must pass as it stands, and also as the dialect's own tokeniser reads it.

    It need not parse, since an engine runs much that sqlglot does not know.
    """
    require_pure_query(sql, dialect)
    grammar = Dialect.get_or_raise(dialect)
    try:
        tokens = grammar.tokenize(sql)
    except FAULTS:
        raise QueryError("sql", "syntax error: a quote or a comment does not end") from None
    if has_false_comment(sql, tokens):
        raise QueryError("sql", "the SQL has a comment that an engine may run, so it was not sent")
    words = list(_words(sql, tokens))
    require_pure_query(" ".join(words), dialect)
    if isinstance(grammar, TSQL):
        _require_one_tsql_query(words)


def _words(sql: str, tokens: Sequence[Token]) -> Iterator[str]:
    """In lower case, and with nothing inside any quotes."""
    for token in tokens:
        if token.token_type == TokenType.IDENTIFIER:
            yield '"x"'
        elif token.token_type.name.endswith("STRING"):
            yield "''"
        else:
            yield from sql[token.start : token.end + 1].lower().split()


def _require_one_tsql_query(words: Sequence[str]) -> None:
    # The server reads `1DROP` as two words.
    bare = {word.lstrip("0123456789.$") for word in words}
    if not bare.isdisjoint(_TSQL_WRITES.split()):
        raise QueryError("write", WRITE_REFUSED)
    depth = queries = 0
    for before, word in zip(["", *words], words, strict=False):
        depth += (word == "(") - (word == ")")
        is_joined = before in ("union", "all", "except", "intersect")
        queries += depth == 0 and (word == "use" or (word == "select" and not is_joined))
    if queries > 1 or not bare.isdisjoint(_TSQL_COMMANDS.split()):
        raise QueryError("sql", ONE_STATEMENT)
