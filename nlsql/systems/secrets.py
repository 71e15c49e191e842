"""Takes secrets from the environment, and keeps them out of all that a run saves or prints."""

import os
import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

from nlsql.errors import InputError
from nlsql.remote.credentials import redactor
from nlsql.snapshot.notes import to_json
from nlsql.systems.calls import Body

# A password may hold a `$`, so a name without braces counts only as a word of its own.
_VARIABLE = re.compile(r"\$\{(\w+)\}|(?<!\S)\$([A-Za-z_]\w*)(?!\S)", re.ASCII)
# Honest SQL may hold one of these by chance.
_SHORT_WORD = re.compile(r".{,4}|[A-Za-z_]{,7}|[\d.]{,7}")
_SHORTEST = 3
_LONGEST_MESSAGE = 2000


def expanded(text: str, option: str) -> str:
    """With its value for each `${NAME}`, which in a URL's login is percent-encoded."""

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[2]
        if not (own := os.environ.get(name, "").strip()):
            cause = f"{option} names the environment variable {name}, which is empty or not set"
            raise InputError("missing_variable", cause, option=option, variable=name)
        is_login = "://" in text[: found.start()] and "@" in text[found.end() :]
        return quote(own, safe="", errors="replace") if is_login else own

    return _VARIABLE.sub(value, text)


def variables_in(text: str) -> list[str]:
    return [braced or bare for braced, bare in _VARIABLE.findall(text)]


def values_in(text: str) -> list[str]:
    """What `expanded` has put into it."""
    return [os.environ[name].strip() for name in variables_in(text)]


class Secrets:
    def __init__(self, secrets: Iterable[str], public: Callable[[], str]) -> None:
        """`public` gives the suite's and the schema's words, which the snapshot holds anyway.

        Those are left in a reply. Else the password `customers` would break honest SQL.
        """
        known = set(filter(None, secrets))
        self.hide = redactor(known, _SHORTEST)
        words = public().casefold() if known else ""
        unmistakable = (
            s for s in known if not _SHORT_WORD.fullmatch(s) and s.casefold() not in words
        )
        self._hide_in_reply = redactor(unmistakable, _SHORTEST)

    def message(self, text: str) -> str:
        """It is cut only once they are hidden, so that no part of one is left."""
        text = self.hide(text)
        half = _LONGEST_MESSAGE // 2
        return text if len(text) <= _LONGEST_MESSAGE else f"{text[:half]} … {text[-half:]}"

    def reply(self, body: Body) -> Body:
        if isinstance(body, str):
            return self._hide_in_reply(body)
        whole = to_json(body).decode()
        return body if self._hide_in_reply(whole) == whole else self._each_part(body)

    def _each_part(self, value: Body) -> Body:
        if isinstance(value, dict):
            return {self._hide_in_reply(key): self._each_part(own) for key, own in value.items()}
        if isinstance(value, list):
            return list(map(self._each_part, value))
        return self._hide_in_reply(value) if isinstance(value, str) else value
