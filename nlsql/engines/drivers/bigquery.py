"""BigQuery, through Google's own client. No query runs before its dry run."""

from collections import deque
from collections.abc import Collection, Generator, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property

from google.api_core.exceptions import NotFound
from google.cloud import bigquery

from nlsql import _core
from nlsql.engines.billing import Budget
from nlsql.engines.cache import Cache
from nlsql.engines.connection import Row
from nlsql.engines.drivers import bigquery_catalog
from nlsql.engines.drivers.bigquery_jobs import Jobs
from nlsql.engines.drivers.bigquery_service import (
    DATASET,
    ONCE,
    Address,
    Service,
    blaming_set_up,
    sign_in,
)
from nlsql.engines.execution import Limits, Query
from nlsql.engines.pinning import ClockSyntax
from nlsql.engines.pool import Pool
from nlsql.engines.server import Facts, NoSuchDatabaseError, Terms
from nlsql.engines.url import ServerUrl, invalid_url
from nlsql.engines.variation import Sources
from nlsql.engines.warehouse import Described, Place, WarehouseEngine
from nlsql.errors import StrPath
from nlsql.sql.catalog import Catalog

_DRY_RUNS_AT_ONCE = 8
_MOMENT = "TIMESTAMP '{moment}+00'"
_VOLATILE = """
    current_datetime rand( generate_uuid( session_user( system_time external_query( __tables__
    appends( changes( differential_privacy encrypt( new_keyset(
""".split()  # noqa: SIM905


def open_engine(db: StrPath, cache: Cache, data_version: str | None) -> "BigQueryEngine":
    return BigQueryEngine(ServerUrl.parse(db), data_version)


class BigQueryEngine(WarehouseEngine):
    def __init__(self, url: ServerUrl, data_version: str | None) -> None:
        super().__init__(url, self._connection, data_version, "bigquery")
        self._address = Address.of_url(url)
        self._budget = Budget()
        self._services: dict[str, Service] = {}

    def charge_to(self, budget: Budget) -> None:
        self._budget = budget

    def estimate(self, queries: Sequence[Query], limits: Limits) -> list[int]:
        def service(db_id: str) -> Service:
            return self._service(self._facts[self._key(db_id)].url)

        self.foresee(queries)
        pool = Pool(
            queries,
            limits,
            lambda db_id: _DryRuns(service(db_id), limits, self._budget),
            lambda db_id: self._variations[self._key(db_id)],
        )
        with closing(pool.run(_DRY_RUNS_AT_ONCE)) as batches:
            deque(batches, maxlen=0)
        plans = (service(query.db_id).plans.get(self.pinned(query).sql) for query in queries)
        return [plan.bytes_billed if plan else 0 for plan in plans]

    @cached_property
    def _client(self) -> bigquery.Client:
        return sign_in(self._address)

    def _service(self, url: ServerUrl) -> Service:
        if url.database not in self._services:
            address = replace(self._address, dataset=url.database)
            self._services[url.database] = Service(self._client, address, self._clock.timezone)
        return self._services[url.database]

    def _connection(self, url: ServerUrl, terms: Terms) -> "_Connection":
        return _Connection(url, terms, self._service(url), self._budget)


class _DryRuns(Jobs):
    def rows(self, sql: str) -> Generator[Row | _core.ArrowBatch]:
        self._service.plan(sql)
        yield from ()


class _Connection(Jobs):
    def __init__(self, url: ServerUrl, terms: Terms, service: Service, budget: Budget) -> None:
        super().__init__(service, terms.limits, budget)
        self._url = url
        self._timezone = terms.clock.timezone or "UTC"

    def facts(self) -> Facts:
        service, address = self._service, self._service.address
        with blaming_set_up():
            if address.dataset:
                self._require_dataset()
            # Once this passes, no refusal of a later dry run comes from the job's settings.
            user = service.dry_run("SELECT 1").user
            functions = bigquery_catalog.functions(service)
        return Facts(
            url=self._url,
            name=address.dataset or address.project,
            version="v2",
            timezone=self._timezone,
            origin=[asdict(address), user],
            tables=(),
            sources=Sources(_VOLATILE, functions, _clock_syntax(self._timezone)),
            can_write=False,
        )

    def catalog(self) -> Catalog:
        address = self._service.address
        return Catalog(database=address.project, search_path=(address.dataset,))

    def look_up(self, places: Collection[Place] | None) -> list[Described]:
        with blaming_set_up():
            return bigquery_catalog.look_up(self._service, places)

    def begin(self) -> None:
        """A job has no session to ready, or to clean up."""

    def finish(self) -> None:
        pass

    def _require_dataset(self) -> None:
        address = self._service.address
        absent = NoSuchDatabaseError("the project has no such dataset")
        if not DATASET.fullmatch(address.dataset):
            raise absent
        reference = bigquery.DatasetReference(address.project, address.dataset)
        try:
            location = self._service.client.get_dataset(reference, **ONCE).location
        except NotFound:
            raise absent from None
        # BigQuery would only say of each table that it is not found, as it does for bad SQL.
        if location and address.location and location.lower() != address.location.lower():
            raise invalid_url(f"the dataset {address.dataset} is in {location}; set location to it")


def _clock_syntax(timezone: str) -> ClockSyntax:
    local = ("date", "datetime", "time")
    return ClockSyntax(
        dialect="bigquery",
        keywords={f"current_{kind}": f"{kind.upper()}({_MOMENT}{{argument}})" for kind in local}
        | {"current_timestamp": _MOMENT},
        takes_brackets=True,
        default_argument=f"'{timezone}'",
    )
