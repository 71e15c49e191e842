"""Gold that reads the clock, or is random."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot.tokenizer_core import Token, TokenType

from nlsql.analysis.gold.findings import are_equal, contrast, exhibit
from nlsql.analysis.gold.inquiry import Doubt, GoldQuery, Inquiry
from nlsql.sql.edit import NESTING, Statement

_OTHER_DAY = "2000-01-01"
_CLOCK_KEYWORDS = {"current_date", "current_time", "current_timestamp", "localtimestamp"}
_CLOCK_CALLS = {
    *("now", "today", "curdate", "curtime", "sysdate", "utc_date", "utc_timestamp"),
    *("unix_timestamp", "clock_timestamp", "statement_timestamp", "transaction_timestamp"),
    *("getdate", "systimestamp", "current_datetime"),
    *_CLOCK_KEYWORDS,
}
_CLOCK_TEXTS = {"now", "today", "yesterday", "tomorrow"}
_TIME_MAKERS = {
    *("date", "time", "datetime", "julianday", "strftime", "unixepoch", "timediff"),
    *("cast", "timestamp", "timestamptz"),
}
_RANDOM_CALLS = {
    *("random", "rand", "randomblob", "uuid", "uuidv4", "gen_random_uuid"),
    *("uuid_string", "generate_uuid"),
}
_QUOTED = {TokenType.STRING, TokenType.IDENTIFIER}


class _Sign(NamedTuple):
    """A place in the SQL that reads the clock or is random."""

    start: int
    end: int
    pinned: str | None
    """What to write in its place, to stop the clock. Chance cannot be stopped."""


def clock_or_random(gold: GoldQuery) -> Iterator[Inquiry]:
    if gold.execution and gold.answer.rows:
        yield _inquire(gold, gold.execution.is_constant)


def _inquire(gold: GoldQuery, is_repeatable: bool) -> Inquiry:
    result, sql = gold.answer, gold.answer.sql or ""
    signs = list(_signs(gold.statement))
    if gold.session.dialect == "sqlite":
        # SQLite reports a call of the clock, even inside a view. But the mere name of a time zone
        # in the text also counts as unrepeatable, so the gold is tried again as only a comment.
        if is_repeatable:
            return None
        yield [as_comment := f"SELECT 1 -- {' '.join(sql.split())}"]
        if not signs and not gold.session[gold.query(as_comment)].repeatable:
            return None
    elif not signs:
        return None

    written = ", ".join(dict.fromkeys(sql[sign.start : sign.end] for sign in signs))
    if signs and all(sign.pinned for sign in signs):
        message, label = f"The gold reads the clock ({written}); pin a date.", f"On {_OTHER_DAY}"
        for start, end, pinned in reversed(signs):
            sql = f"{sql[:start]} {pinned} {sql[end:]}"
    else:
        cause = f"is random ({written})" if signs else "reads the clock or is random"
        message, label, sql = f"The gold {cause}.", "Run again", f"/* again */ {sql}"
    (other,) = yield [sql]
    if other.failure or are_equal(other, result):
        return Doubt(message, [exhibit(result, "Now")])
    return Doubt(message, contrast(result, other, ("Now", label)), "high")


def _signs(statement: Statement) -> Iterator[_Sign]:
    """By tokens, since sqlglot keeps no place for these, and folds some of them away."""
    tokens, day = statement.tokens, f"'{_OTHER_DAY}'"
    for at, token in enumerate(tokens):
        word, following = token.text.casefold(), [t.token_type for t in tokens[at + 1 : at + 3]]
        if token.token_type in _QUOTED:
            if word in _CLOCK_TEXTS and _is_time(tokens, at):
                yield _Sign(token.start, token.end + 1, day)
        elif word in _RANDOM_CALLS and following[:1] == [TokenType.L_PAREN]:
            yield _Sign(token.start, token.end + 1, None)
        elif word in _CLOCK_CALLS and following == [TokenType.L_PAREN, TokenType.R_PAREN]:
            yield _Sign(token.start, tokens[at + 2].end + 1, _pinned(word, statement.dialect))
        elif word in _CLOCK_KEYWORDS:
            yield _Sign(token.start, token.end + 1, _pinned(word, statement.dialect))


def _pinned(word: str, dialect: str) -> str:
    """BigQuery compares no two of these types."""
    if dialect == "sqlite":
        return f"'{_OTHER_DAY}'"
    if dialect == "bigquery" and word in ("current_date", "current_datetime"):
        return f"{word.removeprefix('current_').upper()} '{_OTHER_DAY}'"
    return f"TIMESTAMP '{_OTHER_DAY} 00:00:00'"


def _is_time(tokens: Sequence[Token], at: int) -> bool:
    """Whether a text is read as a time: `'now'::date`, `DATE 'now'` or `date('now')`."""
    if any(token.token_type is TokenType.DCOLON for token in tokens[at + 1 : at + 2]):
        return True
    if tokens[at - 1].text.casefold() in _TIME_MAKERS:
        return True
    depth = 0
    for before in range(at - 1, 0, -1):
        if (depth := depth + NESTING.get(tokens[before].token_type, 0)) > 0:
            return tokens[before - 1].text.casefold() in _TIME_MAKERS
    return False
