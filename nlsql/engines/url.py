"""Database URLs. One may hold a password, so no message ever repeats one whole."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from nlsql.engines.registry import entry_for
from nlsql.errors import InputError, StrPath

PLACEHOLDER = "{db_id}"


def is_url(db: StrPath) -> bool:
    return "://" in os.fspath(db)


def shown(db: StrPath) -> str:
    """What `--db` names, fit for a public log."""
    return str(ServerUrl.parse(db)) if entry_for(db).is_server else os.fspath(db)


def path_of(db: StrPath) -> Path:
    """The file that a path, or a URL such as `duckdb:///shop.duckdb`, names."""
    if not is_url(db):
        return Path(db)
    rest = os.fspath(db).partition("://")[2]
    path = Path(rest.removeprefix("/"))
    # Three slashes start a relative path for SQLAlchemy, and an absolute one for everyone else.
    if (
        len(path.parts) > 1
        and not Path(path.parts[0]).exists()
        and Path("/", path.parts[0]).exists()
    ):
        return Path(rest)
    return path


@dataclass(frozen=True)
class ServerUrl:
    """The parts of a URL, decoded. A part that is left out is empty."""

    engine: str
    user: str
    password: str = field(repr=False)
    host: str
    port: int | None
    database: str
    options: Mapping[str, str] = field(repr=False)

    @classmethod
    def parse(cls, db: StrPath) -> Self:
        text = os.fspath(db)
        try:
            parts = urlsplit(text)
            port = parts.port
        except ValueError:
            raise _malformed() from None
        # A stray character in a password would make the rest of it a host's or a database's name.
        if "#" in text or "@" in parts.path + parts.query or "\0" in unquote(text):
            raise _malformed()
        pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
        options = {unquote(name): unquote(value) for name, _, value in pairs}
        # `hostname` is in lower case, which would spoil a socket's path.
        host = re.sub(r":\d*$", "", parts.netloc.rpartition("@")[2]).strip("[]")
        return cls(
            engine=entry_for(text).name,
            user=options.pop("user", unquote(parts.username or "")),
            password=options.pop("password", unquote(parts.password or "")),
            host=options.pop("host", unquote(host)),
            port=port,
            database=unquote(parts.path.removeprefix("/")),
            options=options,
        )

    @property
    def is_template(self) -> bool:
        return any(PLACEHOLDER in part for part in (self.database, *self.options.values()))

    def filled(self, db_id: str) -> Self:
        """The URL of one database. A question never chooses the host that gets the password."""
        options = {name: value.replace(PLACEHOLDER, db_id) for name, value in self.options.items()}
        return replace(self, database=self.database.replace(PLACEHOLDER, db_id), options=options)

    def __str__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        host = "" if self.host.startswith("/") else self.host
        port = f":{self.port}" if self.port else ""
        return f"{self.engine}://{user}{host}{port}/{self.database}"


def _malformed() -> InputError:
    cause = "the URL cannot be read; percent-encode any of @ / ? # [ ] in its user or password"
    return InputError("invalid_url", cause, option="db")
