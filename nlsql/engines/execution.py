"""What every engine takes and gives."""

import json
import math
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, Protocol

from msgspec import Struct

from nlsql import _core
from nlsql.engines.clock import Clock
from nlsql.engines.idle import IdleConnections
from nlsql.engines.pinning import Pinned
from nlsql.errors import InputError
from nlsql.settings import Size, checked
from nlsql.snapshot.header import Database
from nlsql.snapshot.model import Result, Rows
from nlsql.sql.catalog import Catalog
from nlsql.sql.schema import Table

MAX_SQL_LENGTH = 1_000_000
_MIB = 1 << 20
_OWN_BYTES = 300


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The bounds on one query. They are recorded in the snapshot, and are part of a cache key."""

    timeout: float = 30.0
    """Seconds that a query may run."""
    max_rows: int = 20_000_000
    """A longer result is an error of the kind `too_large`."""
    max_memory: int = 1024 * _MIB
    """Bytes that SQLite or DuckDB may use for a query; more is an error of the kind `too_large`."""
    keep_rows: int = 50_000
    """Rows of a result that the snapshot keeps. The digests always cover every row."""
    keep_bytes: int = 4 * _MIB
    """Bytes that the kept rows of a result may take."""
    max_bytes_billed: int | None = None
    """Bytes that BigQuery may bill for a query, by default 10 GiB. More is `too_large`."""

    def __post_init__(self) -> None:
        if not (math.isfinite(self.timeout) and self.timeout > 0):
            raise InputError("invalid_option", "timeout must be above 0", option="timeout")
        object.__setattr__(self, "timeout", float(self.timeout))
        lowest = {"max_rows": 1, "max_memory": 16 * _MIB, "keep_rows": 0, "keep_bytes": 0}
        for name, least in lowest.items():
            value = getattr(self, name)
            if not isinstance(value, int) or not least <= value < 2**63:
                cause = f"{name} must be a whole number of at least {least}"
                raise InputError("invalid_option", cause, option=name)
        if self.max_bytes_billed is not None:
            cap = checked("max_bytes_billed", self.max_bytes_billed, Size)
            object.__setattr__(self, "max_bytes_billed", cap)

    def to_dict(self) -> dict[str, int | float]:
        """As a snapshot records them."""
        return {name: limit for name, limit in asdict(self).items() if limit is not None}

    def to_json(self) -> str:
        return json.dumps(self.to_dict())


class Query(NamedTuple):
    db_id: str
    sql: str


class Program(NamedTuple):
    """What is known of a query before it runs."""

    slowness: int
    """A guess, for starting the slowest first."""
    key: bytes | None = None
    """On one database, queries with the same key differ at most in the names of their columns."""
    columns: Sequence[str] = ()
    """Its own names for them, if it has a key."""


class Needs(NamedTuple):
    """What names the tables that a run is about."""

    golds: Sequence[str] = ()
    listed: Sequence[str] = ()
    """The names in `must_read` and `must_not_read`."""
    tables: Sequence[str] = ()
    """As a snapshot's header names them."""


class Execution(Struct, frozen=True):
    """What came of one query."""

    result: Result
    repeatable: bool
    """Another run on the same data would end the same way, so this one may be cached."""
    seconds: float
    reads_pin: bool = False
    """It may have read the pinned clock, so it is repeatable only under the same pin."""

    @property
    def is_constant(self) -> bool:
        """It would end the same way at any time."""
        return self.repeatable and not self.reads_pin

    @property
    def rows(self) -> Rows | None:
        return self.result if isinstance(self.result, Rows) else None

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        return _OWN_BYTES + (len(self.result.kept or b"") if isinstance(self.result, Rows) else 0)


Batch = list[tuple[int, Execution]]
"""Queries that have ended, each with its position among those that were asked for."""


class Engine(Protocol):
    """An engine inherits from this, and defines at least `find`, `describe` and `run`."""

    name: str
    version: str
    timezone: str | None = None
    """The zone in which queries read and print times. Known once `find` has been called."""
    needs_focus: bool = False
    """Its catalogue may be too large to describe whole, so a run calls `focus` first."""
    needs_tables: bool = True
    """A server's database with no table is taken for the wrong one, and counts as missing."""
    idle: IdleConnections = IdleConnections()
    """Where a run leaves its connections for the next, which must have the same limits."""

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        """The name to query by, for each of a run's databases that exists."""

    def describe(self, db_id: str) -> Database:
        """Checks that the database is sound, and returns what a snapshot records of it."""

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        """Yields the queries that have ended, several times a second.

        A fault that is not the query's own raises. Closing the generator stops every query.
        """

    def programs(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> list[Program]:
        """Runs none of them. An engine gives a key only where it can prove what that promises."""
        return [Program(_core.slowness(query.sql)) for query in queries]

    def origin(self, db_id: str) -> str:
        """What decides a result besides the content: a server, its role, zone and settings.

        It is a part of the cache's key, and never holds a password.
        """
        return ""

    def catalog(self, db_id: str) -> Catalog:
        """The tables with the views' definitions, for `must_read` and `must_not_read`.

        It is asked only of a database that is described, and only for a run with such a list.
        """
        return Catalog.of_tables(self.describe(db_id).tables)

    def focus(self, needs: Mapping[str, Needs]) -> None:
        """Lets `describe` leave out other tables. Only the first call on a database counts."""
        return

    def foresee(self, queries: Iterable[Query]) -> None:
        """Makes `catalog` cover what these read, where `focus` left that out."""
        return

    def known_tables(self, db_id: str) -> tuple[Table, ...]:
        """Those that are described, and those that `foresee` has added."""
        return self.describe(db_id).tables

    def has_changed(self) -> bool:
        """Whether a database is no longer as it was described. Only files can tell."""
        return False

    def test_suite(self, db_id: str) -> list[str]:
        """The names of other databases with this one's schema, which Spider's rule also tries."""
        return []

    def pin(self, clock: Clock) -> None:
        """Makes every query read this clock. It is called before `find`, or not at all."""
        cause = f"{self.name} cannot pin the clock; leave out --as-of and --timezone"
        raise InputError("unsupported_engine", cause, option="as_of")

    def pinned(self, query: Query) -> Pinned:
        """What `run` makes of a query on a described database, to pin its clock."""
        return Pinned(query.sql)


class NoEngine(Engine):
    """Stands in when every result was given, so that nothing has to run."""

    name = "elsewhere"
    version = "0"

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        return {}

    def describe(self, db_id: str) -> Database:
        raise LookupError(db_id)

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        yield from ()

    def pin(self, clock: Clock) -> None:
        pass
