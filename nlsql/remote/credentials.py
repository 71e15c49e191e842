"""Tells an address from the credentials in it, and keeps credentials out of any text."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from nlsql.errors import InputError

_SECRET_PARAMETER = re.compile("key|token|secret|sig|pass|pwd|auth|code|cookie", re.IGNORECASE)
_SECRET_VARIABLE = re.compile("_(API_KEY|ACCESS_KEY|SECRET_KEY|SECRET|TOKEN)$|PASSWORD$")
# Anything shorter is a stand-in such as EMPTY, and hiding it would spoil honest SQL.
_SHORTEST_SECRET = 8
REDACTED = "[redacted]"


@dataclass(frozen=True)
class Address:
    url: str
    """Without user, password and query, so it is fit for a public log."""
    login: str = field(repr=False)
    """`user:password`, or empty."""
    query: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        try:
            parts = urlsplit(text.strip())
            is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_usable = False
        # A stray character in a password would make the rest of it a host or a path.
        if not is_usable or "#" in text or "@" in parts.path + parts.query:
            cause = (
                f"{option} must be a URL such as http://127.0.0.1:8080/v1, "
                "with any of @ / ? # in a password percent-encoded"
            )
            raise InputError("invalid_url", cause, option=option)
        login, _, host = parts.netloc.rpartition("@")
        query = tuple(parse_qsl(parts.query, keep_blank_values=True))
        return cls(f"{parts.scheme}://{host}{parts.path}", unquote(login), query)

    @property
    def basic(self) -> str:
        """The login as HTTP's basic authentication sends it."""
        user, _, password = self.login.partition(":")
        return b64encode(f"{user}:{password}".encode()).decode()

    @property
    def identity(self) -> list[object]:
        """What chooses the server. A new password is not a new server."""
        return [self.url, *(pair for pair in self.query if not names_a_secret(pair[0]))]

    @property
    def secrets(self) -> list[str]:
        user, _, password = self.login.partition(":")
        logins = [self.login, self.basic, password or user] if self.login else []
        keys = (v for name, v in self.query if names_a_secret(name) or len(v) >= 20)
        return [*logins, *keys]


def names_a_secret(name: str) -> bool:
    """Whether a parameter, a header, a flag or a variable of this name may hold a credential."""
    return _SECRET_PARAMETER.search(name) is not None


def secrets_in_environment() -> list[str]:
    """LiteLLM, or a user's system, chooses among these, so any of them may have been sent."""
    return [value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)]


def redactor(secrets: Iterable[str], shortest: int = _SHORTEST_SECRET) -> Callable[[str], str]:
    """Hides the secrets, also as a URL or JSON writes them. A short one must stand as a word."""
    forms = {
        form
        for secret in secrets
        if len(secret) >= shortest
        for form in (secret, quote(secret, safe="", errors="replace"), json.dumps(secret)[1:-1])
    }
    if not forms:
        return lambda text: text
    pattern = re.compile(
        "|".join(
            re.escape(form) if len(form) >= _SHORTEST_SECRET else rf"\b{re.escape(form)}\b"
            for form in sorted(forms, key=len, reverse=True)
        )
    )
    return lambda text: pattern.sub(REDACTED, text)


def redact(text: str, secrets: Iterable[str], shortest: int = _SHORTEST_SECRET) -> str:
    return redactor(secrets, shortest)(text)
