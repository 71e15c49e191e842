"""Finds the SQL in a model's reply. The core reads text; this unwraps what is not text."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from nlsql import _core
from nlsql.errors import warn
from nlsql.wording import as_unicode
from nlsql.wording import count as counted

EXTRACTOR_VERSION: int = _core.EXTRACTOR_VERSION

_FENCE_START = re.compile(r"(?:^|\n)[ \t]*```\w*\Z")
_FENCE_END = re.compile(r";?\s*```")

Block = Literal["last", "first"]


class Extracted(NamedTuple):
    sql: str
    problem: str | None
    """Why the reply holds no answer, which is a failure. `sql` is then empty."""
    blocks: int
    """How many different queries there were to choose from."""


def extract(reply: object, block: Block = "last") -> Extracted:
    """The SQL in text, in chat messages, or in a parsed JSON object with a `sql` or `query` key.

    Bare SQL and blank text come back as they are. If any block writes, it is the answer.
    """
    if isinstance(reply, str):
        text = as_unicode(reply)
        found = Extracted(*_core.extract_sql(text, block == "first"))
        if text != reply and found.sql not in reply and not found.problem:
            return Extracted("", "the SQL is not valid Unicode", 0)
        return found
    if not (turns := [extract(text, block) for text in _texts(reply)]):
        return Extracted("", "the prediction is not text, a chat reply or an object with SQL", 0)
    answers = [turn for turn in turns if turn.blocks]
    writes = [turn for turn in answers if _core.attempts_write(turn.sql)]
    return (writes or answers or turns)[-1]


def prose_of(reply: object, sql: str) -> str | None:
    """What a reply says besides `sql`. A query that has no fence of its own stays in its place."""
    text = as_unicode(reply if isinstance(reply, str) else "\n\n".join(_texts(reply))).strip()
    if text.rstrip(";") == sql.strip().rstrip(";"):
        return None
    if sql and sql in text:
        before, _, after = (part.strip() for part in text.partition(sql))
        if (start := _FENCE_START.search(before)) and (end := _FENCE_END.match(after)):
            text = f"{before[: start.start()].strip()}\n\n{after[end.end() :].strip()}"
    return text.strip() or None


def is_wrapped(text: str) -> bool:
    """Whether the text is not bare SQL, but has SQL that `extract` would find."""
    found = extract(text)
    return found.problem is None and found.sql != text


def warn_of_several_blocks(count: int, where: str, block: Block) -> None:
    """`count` is the number of replies that had more than one query."""
    if count:
        other = "first" if block == "last" else "last"
        warn(
            f"{where}: several queries in {counted(count, 'prediction')}, so the {block} was "
            f'taken; pass --block {other} (in Python, block="{other}") to take the {other}'
        )


def _texts(reply: object) -> list[str]:
    """What the assistant said in answer to the last message from the user that it answered."""
    if isinstance(reply, Mapping) and "role" not in reply:
        fields = {str(key).lower(): value for key, value in reply.items()}
        if texts := [text for key in ("query", "sql") if isinstance(text := fields.get(key), str)]:
            return texts
    texts = []
    for message in reversed(reply if isinstance(reply, list | tuple) else [reply]):
        role = message.get("role", "assistant") if isinstance(message, Mapping) else None
        if role == "user" and texts:
            break
        if role in ("assistant", "model") and (text := _text(message.get("content"))) is not None:
            texts.append(text)
    return texts[::-1]


def _text(content: object) -> str | None:
    """A message's content is text or a list of parts, of which reasoning is not of type `text`."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    parts = [part for part in content if isinstance(part, Mapping)]
    texts = [part.get("text") for part in parts if part.get("type") in ("text", "output_text")]
    return "\n".join(text for text in texts if isinstance(text, str)) or None
