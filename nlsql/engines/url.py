"""Database URLs. One may hold a password, so no message ever repeats one whole."""

import os
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace
from itertools import cycle, dropwhile
from pathlib import Path
from typing import Self
from urllib.parse import unquote

from nlsql.engines.registry import entry_for
from nlsql.errors import InputError, StrPath
from nlsql.remote.credentials import names_a_secret

PLACEHOLDER = "{db_id}"

# `urlsplit` cannot read a list of hosts. An @ may only end the login: a stray character in a
# password would make the rest of it a host's or a database's name.
_SERVER_URL = re.compile(
    r"[^:]+://(?:(?P<login>[^/?#]*)@)?(?P<hosts>[^/?#@]*)"
    r"(?:/(?P<database>[^?#@]*))?(?:\?(?P<query>[^#@]*))?"
)
_ADDRESS = re.compile(r"(\[[^][]+\]|[^][:]*)(?::([0-9]*))?")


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
    """Several are separated by commas, as libpq takes them."""
    port: str
    """One for all the hosts, or one for each."""
    database: str
    options: Mapping[str, str] = field(repr=False)
    unquotable: frozenset[str] = field(repr=False)
    """The names of options that may be a piece of a password."""

    @classmethod
    def parse(cls, db: StrPath) -> Self:
        text = re.sub(r"[\t\r\n]", "", os.fspath(db))
        if not (match := _SERVER_URL.fullmatch(text)) or "\0" in unquote(text):
            raise _malformed()
        parts = match.groupdict("")
        pairs = (pair.partition("=") for pair in parts["query"].split("&") if pair)
        options = {unquote(name): unquote(value) for name, _, value in pairs}
        user, _, password = map(unquote, parts["login"].partition(":"))
        # An & in `password=…` makes an option of the rest.
        after_password = [*dropwhile(lambda name: "password" not in name, options)][1:]
        unquotable = frozenset([*after_password, *(name for name in options if name in password)])
        host, port = _addresses(parts["hosts"])
        port = options.pop("port", port)
        if not all(re.fullmatch("[0-9]{0,5}", p) and int(p or 0) < 2**16 for p in port.split(",")):
            raise _malformed()
        return cls(
            engine=entry_for(text).name,
            user=options.pop("user", user),
            password=options.pop("password", password),
            host=options.pop("host", host),
            port=port,
            database=unquote(parts["database"]),
            options=options,
            unquotable=unquotable,
        )

    def require_known_options(self, known: Container[str], advice: str) -> None:
        for name in self.options:
            if name in known:
                continue
            is_safe = name not in self.unquotable and re.fullmatch(r"[\w.-]+", name)
            which = name if is_safe else "that may be part of a password (write an & as %26)"
            raise invalid_url(f"the URL has an unknown option {which}; {advice}")

    @property
    def secrets(self) -> list[str]:
        named = (value for name, value in self.options.items() if names_a_secret(name))
        return [self.password, *named]

    @property
    def is_template(self) -> bool:
        return any(PLACEHOLDER in part for part in (self.database, *self.options.values()))

    def filled(self, db_id: str) -> Self:
        """The URL of one database. A question never chooses the host that gets the password."""
        options = {name: value.replace(PLACEHOLDER, db_id) for name, value in self.options.items()}
        return replace(self, database=self.database.replace(PLACEHOLDER, db_id), options=options)

    def __str__(self) -> str:
        user = f"{self.user}@" if self.user else ""
        hosts, ports = self.host.split(","), self.port.split(",")
        addresses = (
            ("" if host.startswith("/") else host) + (f":{port}" if port else "")
            for host, port in zip(hosts, cycle(ports))
        )
        return f"{self.engine}://{user}{','.join(addresses)}/{self.database}"


def invalid_url(cause: str) -> InputError:
    return InputError("invalid_url", cause, option="db")


def _addresses(text: str) -> tuple[str, str]:
    """The hosts and the ports of `a:1,[::1]:2`, which are `a,::1` and `1,2`."""
    hosts, ports = [], []
    for address in text.split(","):
        if not (match := _ADDRESS.fullmatch(address)):
            raise _malformed()
        hosts.append(unquote(match[1].strip("[]")))
        ports.append(match[2] or "")
    return ",".join(hosts), ",".join(ports) if any(ports) else ""


def _malformed() -> InputError:
    return invalid_url(
        "the URL cannot be read; percent-encode any of @ / ? # [ ] in its user or password"
    )
