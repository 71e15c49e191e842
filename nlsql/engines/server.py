"""A live server as an engine. What differs between servers is in their connections."""

import hashlib
import json
import re
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import msgspec
from msgspec.structs import replace

from nlsql.engines.clock import Clock
from nlsql.engines.connection import Connection, InterruptionError, SharedConnection
from nlsql.engines.execution import Batch, Engine, Limits, Query
from nlsql.engines.hold import HeldRun, Hold, run_held
from nlsql.engines.idle import IdleConnections
from nlsql.engines.pinning import Pinned
from nlsql.engines.pool import Pool
from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.engines.variation import Sources, Variation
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
    sources: Sources
    can_write: bool


@dataclass(frozen=True)
class Terms:
    """What a connection's queries run under."""

    limits: Limits
    clock: Clock
    hold: Hold | None = None


class ServerConnection(SharedConnection, Protocol):
    def facts(self) -> Facts: ...

    def catalog(self) -> Catalog: ...


@runtime_checkable
class _Held(Protocol):
    """A connection to a server that can keep one state of its data. Each run has its own."""

    hold: Hold | None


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
        connect: Callable[[ServerUrl, Terms], ServerConnection],
        data_version: str | None,
        hold: Callable[[ServerUrl, bool, IdleConnections], Hold] | None = None,
    ) -> None:
        """`hold` is told if the data stands still. When refused, it raises `InterruptionError`."""
        self.name = url.engine
        self.version = ""
        self._url = url
        self._connect = connect
        self._data_version = data_version or None
        self._facts: dict[str, Facts] = {}
        self._hold = hold
        self._followed: dict[str, Hold] | None = None
        self._clock = Clock()
        self._variations: dict[str, Variation] = {}
        self._has_warned = self._has_warned_of_hold = False

    def pin(self, clock: Clock) -> None:
        self._clock = clock

    def pinned(self, query: Query) -> Pinned:
        return self._variations[self._key(query.db_id)].pinned(query.sql)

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
        facts = self._facts[self._key(db_id)]
        origin = json.dumps([_BEHAVIOUR, facts.origin, facts.timezone], default=str)
        return hashlib.sha256(origin.encode()).hexdigest()

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        if self._followed is not None:
            return self._run(queries, self._followed, limits, jobs)
        return self.run_held(queries, lambda own, holds: self._run(own, holds, limits, jobs))

    def run_held(self, queries: Sequence[Query], run: HeldRun) -> Generator[Batch]:
        """Keeps one state of each database while `run` runs its queries, here or elsewhere."""
        return run_held(queries, self._key, self._take_hold, run)

    def follow(self, holds: dict[str, Hold]) -> None:
        """Makes `run` use the holds that another machine keeps, by `db_id`, and take none."""
        self._followed = holds

    def _take_hold(self, key: str) -> Hold | None:
        if self._hold is None:
            return None
        stands_still = self._data_version is not None  # So the user says.
        if stands_still and self.idle.room:
            return None  # Many small runs would each pay for a hold that changes nothing.
        try:
            return self._hold(self._facts[key].url, stands_still, self.idle)
        except InterruptionError as error:
            if not (stands_still or self._has_warned_of_hold):
                self._has_warned_of_hold = True
                warn(
                    f"{self._facts[key].url} cannot show all queries one snapshot of its data "
                    f"({error}), so after a write, a gold and its answer may see different rows"
                )
            return None

    def _run(
        self, queries: Sequence[Query], holds: Mapping[str, Hold], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        def connect(db_id: str) -> ServerConnection:
            terms = Terms(limits, self._clock, holds.get(db_id))
            return self._connect(self._facts[self._key(db_id)].url, terms)

        def resume(connection: Connection, db_id: str) -> None:
            if isinstance(connection, _Held):
                connection.hold = holds.get(db_id)

        def variation(db_id: str) -> Variation:
            return self._variations[self._key(db_id)]

        pool = Pool(queries, limits, connect, variation, self.idle, resume)
        with closing(pool.run(jobs)) as batches:
            for batch in batches:
                # Only the user can say that a server's data has not changed.
                if self._data_version is None:
                    batch = [(at, replace(ended, repeatable=False)) for at, ended in batch]
                yield batch

    def catalog(self, db_id: str) -> Catalog:
        url = self._facts[self._key(db_id)].url
        try:
            with closing(self._connect(url, Terms(Limits(), self._clock))) as connection:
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
            try:
                facts = self._read_facts(key)
            except InterruptionError as error:
                if self._url.is_template and isinstance(error, NoSuchDatabaseError):
                    return None
                raise refusal(self._url.filled(key), error) from None
            self._variations[key] = Variation(facts.sources, self._clock.moment)
            self._facts[key], self.version = facts, facts.version
            # Each database of a server may have a zone of its own.
            zones = {known.timezone for known in self._facts.values()}
            self.timezone = ",".join(sorted(zones)) or None
        return self._facts[key]

    def _read_facts(self, key: str) -> Facts:
        terms = Terms(Limits(), self._clock)
        with closing(self._connect(self._url.filled(key), terms)) as connection:
            facts = connection.facts()
        if self.needs_tables and not facts.tables:
            raise NoSuchDatabaseError("the database has no table that this role can see")
        return facts
