"""An existing Dask cluster as an engine. Its workers run the same engine as this machine would."""

import os
import re
from collections.abc import Generator, Iterable, Mapping, Sequence

from nlsql import _core
from nlsql.engines.clock import Clock
from nlsql.engines.cluster.dispatch import Dispatch
from nlsql.engines.cluster.worker import WantedDatabase, encode_order
from nlsql.engines.execution import Batch, Engine, Limits, Needs, Program, Query
from nlsql.engines.hold import Hold
from nlsql.engines.pinning import Pinned
from nlsql.engines.registry import entry_for
from nlsql.engines.server import ServerEngine
from nlsql.engines.url import is_url, path_of
from nlsql.errors import InputError, StrPath
from nlsql.snapshot.header import Database
from nlsql.sql.catalog import Catalog

_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})")


class ClusterEngine(Engine):
    """`local` finds and describes the databases. Each worker must find the same ones."""

    def __init__(
        self,
        address: str,
        local: Engine,
        db: StrPath,
        data_version: str | None,
        clock: Clock,
        *,
        cache: bool,
    ) -> None:
        if not ((parts := _ADDRESS.fullmatch(address)) and 0 < int(parts[1]) < 2**16):
            cause = "a scheduler's address is tcp://HOST:PORT or tls://HOST:PORT"
            raise InputError("invalid_option", cause, option="scheduler")
        self.name, self.version = local.name, local.version
        self.needs_focus = local.needs_focus
        self._address = address
        self._local = local
        self._places = _places(db)
        self._data_version = data_version
        self._clock = clock
        self._cache = cache
        self._described: dict[str, Database] = {}

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        found = self._local.find(db_ids)
        # A server tells these only when it is reached.
        self.version, self.timezone = self._local.version, self._local.timezone
        return found

    def describe(self, db_id: str) -> Database:
        database = self._described[db_id] = self._local.describe(db_id)
        return database

    def origin(self, db_id: str) -> str:
        return self._local.origin(db_id)

    def catalog(self, db_id: str) -> Catalog:
        return self._local.catalog(db_id)

    def focus(self, needs: Mapping[str, Needs]) -> None:
        self._local.focus(needs)

    def foresee(self, queries: Iterable[Query]) -> None:
        self._local.foresee(queries)

    def test_suite(self, db_id: str) -> list[str]:
        return self._local.test_suite(db_id)

    def pinned(self, query: Query) -> Pinned:
        return self._local.pinned(query)

    def programs(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> list[Program]:
        return self._local.programs(queries, limits, None)

    def run(self, queries: Sequence[Query], limits: Limits, jobs: int | None) -> Generator[Batch]:
        """`jobs` counts the queries that run at once in the whole cluster."""
        # A worker cannot renew a hold that is lost, and data with a version needs none.
        if isinstance(self._local, ServerEngine) and not self._data_version:
            return self._local.run_held(
                queries, lambda own, held: self._run(own, held, limits, jobs)
            )
        return self._run(queries, {}, limits, jobs)

    def _run(
        self, queries: Sequence[Query], holds: Mapping[str, Hold], limits: Limits, jobs: int | None
    ) -> Generator[Batch]:
        run_id = os.urandom(8).hex()

        def order(positions: Sequence[int]) -> bytes:
            db_id = queries[positions[0]].db_id
            wanted = WantedDatabase(
                run_id=run_id,
                tool=_core.VERSION,
                engine=f"{self.name} {self.version}",
                places=self._places,
                data_version=self._data_version,
                cache=self._cache,
                db_id=db_id,
                sha256=self._described[db_id].sha256,
                tables=tuple(table.name for table in self._described[db_id].tables),
                origin=self.origin(db_id),
                as_of=self._clock.as_of,
                timezone=self._clock.timezone,
                hold=holds[db_id].token if db_id in holds else None,
            )
            return encode_order(wanted, limits, {at: queries[at].sql for at in positions})

        return Dispatch(self._address, queries, order, jobs).batches()


def _places(db: StrPath) -> tuple[str, ...]:
    """A relative path is tried in a worker's own folder, and then in ours, on a shared disk."""
    entry = entry_for(db)
    if entry.is_server or path_of(db).is_absolute():
        return (os.fspath(db),)
    scheme = f"{entry.name}:///" if is_url(db) else ""
    return os.fspath(db), f"{scheme}{path_of(db).absolute()}"
