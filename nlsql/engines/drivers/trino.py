"""Trino, through its own client."""

from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

from trino.exceptions import TrinoQueryError

from nlsql import _core
from nlsql.engines.cache import Cache
from nlsql.engines.connection import Row, Stopwatch, require_pure_query
from nlsql.engines.drivers import trino_catalog
from nlsql.engines.drivers.trino_errors import fault_of_query, fault_of_set_up
from nlsql.engines.drivers.trino_options import Options
from nlsql.engines.drivers.trino_statement import Statement
from nlsql.engines.drivers.trino_values import rows_of
from nlsql.engines.pinning import ClockSyntax
from nlsql.engines.server import Facts, NoSuchDatabaseError, Terms
from nlsql.engines.url import ServerUrl
from nlsql.engines.variation import Sources
from nlsql.engines.warehouse import Described, Place, WarehouseEngine
from nlsql.errors import InputError, StrPath
from nlsql.sql.catalog import Catalog

_VOLATILE = ["now(", "rand(", "random(", "uuid(", "shuffle(", "current_groups(", "system", "ai_"]
# Presto's session property `start_time` is not in Trino, so the SQL is changed.
_NOW = "at_timezone(TIMESTAMP '{moment} UTC', current_timezone())"
_CLOCK = ClockSyntax(
    dialect="trino",
    keywords={
        "current_date": f"CAST({_NOW} AS date)",
        "current_time": f"CAST({_NOW} AS time{{precision}} with time zone)",
        "current_timestamp": f"CAST({_NOW} AS timestamp{{precision}} with time zone)",
        "localtime": f"CAST({_NOW} AS time{{precision}})",
        "localtimestamp": f"CAST({_NOW} AS timestamp{{precision}})",
    },
    calls={"now": _NOW, "current_date": f"CAST({_NOW} AS date)"},
    schemas=["builtin"],
)
# The last item ends in the name that Trino gives to the zone.
_FACTS = """
    SELECT version(), current_user, current_timezone(),
        CAST(at_timezone(TIMESTAMP '2000-01-01 00:00:00 UTC', '{timezone}') AS varchar)
"""


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> WarehouseEngine:
    return WarehouseEngine(ServerUrl.parse(db), _Connection, data_version, "trino")


class _Connection:
    def __init__(self, url: ServerUrl, terms: Terms) -> None:
        self.columns: list[str] = []
        self.stopwatch = Stopwatch()
        self._url = url
        self._options = Options.of_url(url)
        self._clock = terms.clock
        # The client's default is this machine's zone.
        self._timezone = terms.clock.timezone or "UTC"
        self._http = self._options.http_session()
        self._running: Statement | None = None

    def facts(self) -> Facts:
        options, sql = self._options, _FACTS.format(timezone=self._timezone)
        with self._blaming_set_up():
            rows = trino_catalog.select_if_found(self._ask, sql, options.catalog, options.schema)
        if not rows:
            raise NoSuchDatabaseError("this user can see no such catalog or schema")
        [[version, user, zone, asked]] = rows
        if not asked.endswith(f" {zone}") and self._clock.timezone:
            cause = f"the server runs every query in {zone}; give --timezone that name"
            raise InputError("invalid_option", cause, file=str(self._url), option="timezone")
        return Facts(
            url=self._url,
            name=options.schema or options.catalog,
            version=version,
            timezone=self._clock.timezone or zone,
            origin=[*options.origin, user],
            tables=(),
            sources=Sources(_VOLATILE, (), _CLOCK),
            can_write=False,
        )

    def catalog(self) -> Catalog:
        # A function that a user writes in Trino cannot read a table.
        options = self._options
        return Catalog(database=options.catalog, search_path=(options.schema,), routines=())

    def look_up(self, places: Collection[Place] | None) -> list[Described]:
        options = self._options
        with self._blaming_set_up():
            if places is None:
                return trino_catalog.describe_all(self._ask, options.catalog, options.schema)
            return trino_catalog.describe(self._ask, places)

    def begin(self) -> None:
        """Trino keeps no session to ready, or to clean up."""

    def rows(self, sql: str) -> Generator[Row]:
        require_pure_query(sql, "trino")
        self._running = statement = Statement(self._options, self._http, self._timezone)
        try:
            with closing(statement.pages(_without_semicolon(sql), self.stopwatch)) as pages:
                for page in pages:
                    if page.columns is not None:
                        self.columns = [column["name"] for column in page.columns]
                        yield from rows_of(page.columns, page.rows)
        except TrinoQueryError as error:
            raise fault_of_query(error, self._options) from None

    def finish(self) -> None:
        pass

    def cancel(self) -> None:
        if self._running:
            self._running.cancel()

    def close(self) -> None:
        self._http.close()

    def _ask(self, sql: str, beside: Place | None = None) -> list[list[Any]]:
        options = self._options
        if beside:
            options = replace(options, catalog=beside.database, schema=beside.schema)
        return Statement(options, self._http, self._timezone).all_rows(sql)

    @contextmanager
    def _blaming_set_up(self) -> Iterator[None]:
        try:
            yield
        except TrinoQueryError as error:
            raise fault_of_set_up(error, self._options) from None


def _without_semicolon(sql: str) -> str:
    """The server refuses one, so Trino's own command line takes it off too."""
    tokens = _core.tokens(sql, "trino") if ";" in sql else []
    while tokens and tokens[-1][1] == ";":
        sql = sql[: tokens.pop()[0]]
    return sql
