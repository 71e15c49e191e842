"""Tells an address from the credentials in it, and keeps credentials out of any text."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from nlsql.errors import InputError

_SECRET_PARAMETER = re.compile("key|token|secret|sig|pass|auth|code", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("_(API_KEY|ACCESS_KEY|SECRET_KEY|SECRET|TOKEN)$")
# Anything shorter is a stand-in such as EMPTY, and hiding it would spoil honest SQL.
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Address:
    url: str
    """Without user, password and query, so it is fit for a public log."""
    login: str = field(repr=False)
    """`user:password`, or empty."""
    query: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            parts = urlsplit(text.strip())
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        # A stray character in a password would make the rest of it a host or a path.
        if not is_usable or "#" in text or "@" in parts.path + parts.query:
            cause = (
                "api_base must be a URL such as http://127.0.0.1:8080/v1, "
                "with any of @ / ? # in a password percent-encoded"
            )
            raise InputError("invalid_url", cause, option="api_base")
        login, _, host = parts.netloc.rpartition("@")
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        query = tuple(parse_qsl(parts.query, keep_blank_values=True))
        return cls(f"{parts.scheme}://{host}{path}", unquote(login), query)

    @property
    def basic(self) -> str:
        """The login as HTTP's basic authentication sends it."""
        user, _, password = self.login.partition(":")
        return b64encode(f"{user}:{password}".encode()).decode()

    @property
    def identity(self) -> list[object]:
        """What chooses the server. A new password is not a new server."""
        return [self.url, *(pair for pair in self.query if not _SECRET_PARAMETER.search(pair[0]))]

    @property
    def secrets(self) -> list[str]:
        user, _, password = self.login.partition(":")
        logins = [self.login, self.basic, password or user] if self.login else []
        keys = (v for name, v in self.query if _SECRET_PARAMETER.search(name) or len(v) >= 20)
        return [*logins, *keys]


def secrets_in_environment() -> list[str]:
    """LiteLLM chooses among these by provider, so any of them may have been sent."""
    return [value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]


def redact(text: str, secrets: Iterable[str], shortest: int = _SHORTEST_SECRET) -> str:
    """A short secret is hidden only where it stands as a word."""
    long_enough = [secret for secret in secrets if len(secret) >= shortest]
    forms = {form for secret in long_enough for form in (secret, quote(secret, safe=""))}
    for form in sorted(forms, key=len, reverse=True):
        edge = "" if len(form) >= _SHORTEST_SECRET else r"\b"
        text = re.sub(edge + re.escape(form) + edge, "[redacted]", text)
    return text
