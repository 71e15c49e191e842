"""A live server as an engine. What differs between servers is in their connections."""

import hashlib
import json
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import msgspec
from msgspec.structs import replace

from nlsql.engines.catalog import Volatility
from nlsql.engines.connection import InterruptionError, SharedConnection
from nlsql.engines.execution import Batch, Engine, Limits, Query
from nlsql.engines.pool import Pool
from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.errors import InputError, warn
from nlsql.snapshot.header import Database
from nlsql.sql.catalog import Catalog
from nlsql.sql.schema import Table

CONNECT_SECONDS = 10

# A part of the cache's keys. It changes whenever a query on a server could come to end otherwise.
_BEHAVIOUR = 2

# Nothing that could add an option of its own where `{db_id}` stands inside one.
_SAFE_DB_ID = re.compile(r"\w[\w.$-]*")


class NoSuchDatabaseError(InterruptionError):
    """The server answers, and has no such database for this role."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a server says of one database."""

    url: ServerUrl
    """Of several hosts, it names the one that answered, since replicas may differ."""
    name: str
    version: str
    timezone: str
    origin: Sequence[object]
    """The server, the role, and the settings that change results."""
    tables: tuple[Table, ...]
    volatility: Volatility
    can_write: bool


class ServerConnection(SharedConnection, Protocol):
    def facts(self) -> Facts: ...

    def catalog(self) -> Catalog: ...


def backstop_milliseconds(limits: Limits) -> int:
    """The server's own time limit, which ends a query whose client was killed."""
    return min(round((limits.timeout + 1) * 1000), 2**31 - 1)


def refusal(url: ServerUrl, error: InterruptionError) -> InputError:
    """The input error for a first connection that failed."""
    if isinstance(error, NoSuchDatabaseError):
        return InputError("missing_database", str(error), file=str(url))
    return InputError("connection_failed", f"cannot connect: {error}", file=str(url))


def misspelt_url() -> InputError:
    """For a driver's `UnicodeError`, which may quote the password."""
    return invalid_url("the URL's host is not a valid name, or the URL is not UTF-8")


class ServerEngine(Engine):
    def __init__(
        self,
        url: ServerUrl,
        connect: Callable[[ServerUrl, Limits], ServerConnection],
        data_version: str | None,
    ) -> None:
        self.name = url.engine
        self.version = ""
        self._url = url
        self._connect = connect
        self._data_version = data_version or None
        self._facts: dict[str, Facts] = {}
        self._has_warned = False

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        return {db_id: db_id or facts.name for db_id in db_ids if (facts := self._look_up(db_id))}

    def describe(self, db_id: str) -> Database:
        facts = self._facts[self._key(db_id)]
        if facts.can_write and not self._has_warned:
            self._has_warned = True
            warn(
                f"the role of {self._url} can do more than read. Writes are refused, but only a "
                "role that can only read keeps the server safe from every prediction"
            )
        tables = msgspec.to_builtins(facts.tables)
        identity = [self.name, facts.name, self._key(db_id), tables, self._data_version]
        return Database(hashlib.sha256(json.dumps(identity).encode()).hexdigest(), facts.tables)

    def origin(self, db_id: str) -> str:
        # A digest, since a setting may hold a secret.
        origin = json.dumps([_BEHAVIOUR, self._facts[self._key(db_id)].origin], default=str)
        return hashlib.sha256(origin.encode()).hexdigest()

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        pool = Pool(
            queries,
            limits,
            connect=lambda db_id: self._connect(self._facts[self._key(db_id)].url, limits),
            is_volatile=lambda q: self._facts[self._key(q.db_id)].volatility.affects(q.sql),
        )
        with closing(pool.run(jobs)) as batches:
            for batch in batches:
                # Only the user can say that a server's data has not changed.
                if self._data_version is None:
                    batch = [(at, replace(ended, repeatable=False)) for at, ended in batch]
                yield batch

    def catalog(self, db_id: str) -> Catalog:
        url = self._facts[self._key(db_id)].url
        try:
            with closing(self._connect(url, Limits())) as connection:
                return connection.catalog()
        except InterruptionError as error:
            raise refusal(url, error) from None

    def _key(self, db_id: str | None) -> str:
        return (db_id or "") if self._url.is_template else ""

    def _look_up(self, db_id: str | None) -> Facts | None:
        key = self._key(db_id)
        if self._url.is_template and not _SAFE_DB_ID.fullmatch(key):
            return None
        if key not in self._facts:
            url = self._url.filled(key)
            try:
                with closing(self._connect(url, Limits())) as connection:
                    facts = connection.facts()
                if not facts.tables:
                    raise NoSuchDatabaseError("the database has no table that this role can see")
            except InterruptionError as error:
                if self._url.is_template and isinstance(error, NoSuchDatabaseError):
                    return None
                raise refusal(url, error) from None
            self._facts[key], self.version = facts, facts.version
            # Each database of a server may have a zone of its own.
            self.timezone = ",".join(sorted({known.timezone for known in self._facts.values()}))
        return self._facts[key]
