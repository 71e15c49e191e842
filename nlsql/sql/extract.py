"""Finds the SQL in a model's reply, among its fences, prose and reasoning."""

import re

from nlsql import _core

_FENCE = "```"
_MAX_BLOCKS = 32  # A model that loops may write thousands.
_THINKING = "(?:think|thinking|thought|reasoning)"
# A tag counts only at the edge of a line, or once it was opened: SQL may have one in a string.
_OPENS_THOUGHT = re.compile(rf"^[ \t]*<{_THINKING}>", re.IGNORECASE | re.MULTILINE)
_CLOSES_THOUGHT = re.compile(rf"</{_THINKING}>", re.IGNORECASE)
_CLOSES_UNOPENED = re.compile(
    rf"^[ \t]*</{_THINKING}>|</{_THINKING}>\s*$", re.IGNORECASE | re.MULTILINE
)

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
# A write is SQL too: it must be recorded as one, since the gate holds it to be critical.
_STATEMENT = re.compile(
    r"""(?:\(\s*){0,20}(?:
        select\b | values\s*\( | with\s+(?:recursive\s+)?(?:\w+|["`\[][^\n]{1,200}?["`\]])
                                 \s*(?:\([^()]*\)\s*)?as\s*(?:not\s+)?(?:materialized\s*)?\(
      | (?:insert|replace|merge)\s+(?:or\s+\w+\s+)?into\b | delete\s+from\b
      | update\s+(?:\S+\s+){1,4}set\b | pragma\s+\w | vacuum\b | attach\s+(?:database\b|['"])
      | (?:create|drop|alter|truncate)\s+(?:\w+\s+){0,3}
        (?:table|view|index|trigger|schema|database|function)\b
      | (?-i:(?:ANALYZE|BEGIN|CALL|COMMIT|COPY|CREATE|DELETE|DETACH|DO|DROP|EXPLAIN|GRANT|INSERT
               |INSTALL|LOAD|REINDEX|REVOKE|ROLLBACK|SET|SHOW|TRUNCATE|UPDATE|WITH)(?=[\s;]))
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_LEAD = re.compile(rf"(?:\s+|{_COMMENT})*+", re.DOTALL)
_MAY_START = re.compile(
    r"(?:^|:\**|`|<sql>)[ \t]*(?=\S)|(?=\bSELECT\b.{1,500} FROM )", re.MULTILINE
)
_SENTENCE = re.compile(
    r"""[ \t]*(?:
        \*\* | \#+[ ] | (?:Explanation|Notes?|Output|Result):
      | (?:This|These|The|Here|It)(?:'s)?[ ](?!as\b|is[ ](?:not[ ])?null)[A-Za-z]+[ ][a-z]+\b
      | (?:I|[A-Z][a-z]+)(?:['’][a-z]+)?,?(?:[ ][a-z]+){2}(?:(?!--)[^\n])*[.:!?][ \t\r]*$
    )""",
    re.VERBOSE | re.MULTILINE,
)
_SKIPPED_OR_END = re.compile(
    rf"""(?P<end>{_FENCE}|</sql>|;|\n)|{_COMMENT}|'[^']*'|"[^"]*"|`[^`\n]+`""", re.DOTALL
)


def sql_in(reply: str, *, last: bool = False) -> str | None:
    """The reply's statement, or `None` if it has none.

    Of several fenced queries it is the first, or with `last` the last: a reply that works towards
    its answer shows the parts first.
    """
    text = _without_thoughts(reply)
    if _FENCE not in text or not _core.is_fenced(text):
        return _unfenced(text)
    blocks = _blocks(text)
    if statements := [block for block in blocks if _starts_statement(block, 0)]:
        return _up_to_prose(statements[-1 if last else 0])
    # What a model fences is meant as SQL, even if it is misspelt or of an unusual form.
    others = (block for block in blocks if not (_core.is_blank(block) or _SENTENCE.match(block)))
    return _unfenced(text) or next(others, None)


def _without_thoughts(reply: str) -> str:
    closer = _CLOSES_THOUGHT if _OPENS_THOUGHT.search(reply) else _CLOSES_UNOPENED
    # A thought that is never closed was cut short, and its drafts are no answer.
    parts = (_OPENS_THOUGHT.split(part, 1) for part in closer.split(reply))
    *before, (after, *_) = parts
    return "".join(part[0] for part in before if len(part) > 1) + after


def _blocks(text: str) -> list[str]:
    """What `extract_sql` takes from the text, and then from the rest after each block."""
    blocks: list[str] = []
    # Prose that starts with "With" or "Select" must not pass for a query whose fence is open.
    start = 0 if _starts_statement(text, 0) else text.find(_FENCE)
    while start >= 0 and len(blocks) < _MAX_BLOCKS:
        blocks.append(block := _core.extract_sql(text[start:]))
        close = text.find(_FENCE, max(text.find(block, start) + len(block), start + 1))
        after = len(text) - len(text[close:].lstrip("`"))
        start = text.find(_FENCE, after) if close >= 0 else -1
    return blocks


def _unfenced(text: str) -> str | None:
    if _starts_statement(text, 0):
        return _up_to_prose(text)
    for found in _MAY_START.finditer(text):
        at = found.end()
        if _STATEMENT.match(text, at) and not _SENTENCE.match(text, at):
            is_quoted = text[:at].endswith("`") and not text[:at].endswith(_FENCE)
            return _up_to_prose(_inline(text[at:]) if is_quoted else text[at:])
    return None


def _inline(text: str) -> str:
    """Up to the backtick that closes inline code, past any that quote a name."""
    closing = re.search(r"`[^`\s][^`\n]*(?<!\s)`|(`)", text)
    while closing and not closing[1]:
        closing = closing.re.search(text, closing.end())
    return text[: closing.start()] if closing else text


def _starts_statement(text: str, at: int) -> bool:
    at = _past_comments(text, at)
    return bool(_STATEMENT.match(text, at)) and not _SENTENCE.match(text, at)


def _past_comments(text: str, at: int) -> int:
    lead = _LEAD.match(text, at)
    return lead.end() if lead else at


def _up_to_prose(text: str) -> str:
    """A second statement stays, so that it is refused and not hidden."""
    text = text.strip()
    for found in _SKIPPED_OR_END.finditer(text):
        end, at = found["end"], found.end()
        if end == ";":
            if not _starts_statement(text, at):
                return text[:at]
        elif end and (end != "\n" or _SENTENCE.match(text, at)):
            return text[: found.start()].rstrip()
    return text
