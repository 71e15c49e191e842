"""The one way to run queries: each distinct query once, and none that the cache already holds."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from nlsql.engines.billing import Budget, Metered
from nlsql.engines.cache import Cache, cache_directory, cache_key, key_within
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine, Execution, Limits, NoEngine, Query
from nlsql.engines.idle import IdleConnections
from nlsql.engines.registry import connect, entry_named
from nlsql.engines.sweep import PACKING, Executions, Progress, pack, slow_first, unpack
from nlsql.errors import InputError, StrPath, needing_extra, warn
from nlsql.snapshot.header import Database


@dataclass(eq=False)
class Session:
    """An engine, its databases, and what came of the queries run so far: `session[query]`.

    Threads may share it, once its databases are described.
    """

    engine: Engine
    local_engine: Engine
    """Runs on this machine, even where `engine` is a cluster."""
    limits: Limits
    jobs: int | None
    progress: Progress | None
    clock: Clock
    budget: Budget
    _cache: Cache
    _executions: Executions
    databases: dict[str, Database] = field(default_factory=dict)
    """Those described so far."""
    _base_keys: dict[str, bytes] = field(default_factory=dict)

    def __contains__(self, query: Query) -> bool:
        return query in self._executions

    def __getitem__(self, query: Query) -> Execution:
        return self._executions[query]

    @property
    def dialect(self) -> str:
        """sqlglot's name for the engine's SQL."""
        return entry_named(self.engine.name).dialect

    @property
    def meter(self) -> Metered | None:
        return self.engine if isinstance(self.engine, Metered) else None

    @contextmanager
    def afresh(self) -> Iterator["Session"]:
        """The same engine and databases, where only the cache remembers any result."""
        with closing(Executions()) as executions:
            yield replace(self, _executions=executions)

    def find(self, db_ids: Sequence[str | None]) -> dict[str | None, str]:
        """The name to query by, for each of a run's databases that exists."""
        return self.engine.find(db_ids)

    def describe(self, names: Iterable[str]) -> dict[str, Database]:
        """The databases that `find` gave these names, sorted by name. Each is checked once."""
        engine, wanted = self.engine, sorted(set(names))
        for name in wanted:
            if name not in self.databases:
                database = self.databases[name] = engine.describe(name)
                setting = f"{engine.name} {engine.version} {self.limits.to_json()} {PACKING}"
                parts = [setting, database.sha256, engine.origin(name)]
                self._base_keys[name] = cache_key(parts)
        return {name: self.databases[name] for name in wanted}

    def run(
        self, queries: Iterable[Query], *, jobs: int | None = None, progress: Progress | None = None
    ) -> None:
        """Runs the queries that are new. `jobs` and `progress` replace the session's own."""
        progress = progress or self.progress
        uncached = self._load_cached([q for q in dict.fromkeys(queries) if q not in self])
        keys = sorted(uncached, key=lambda key: slow_first(uncached[key][0]))
        todo = [uncached[key][0] for key in keys]
        ended = 0
        with closing(self.engine.run(todo, self.limits, jobs or self.jobs)) as batches:
            for batch in batches:
                for position, execution in batch:
                    for query in uncached[keys[position]]:
                        self._executions.add(query, execution)
                    if execution.repeatable:
                        key = keys[position]
                        own_key = self._pinned_key(key) if execution.reads_pin else key
                        self._cache.put(own_key, pack(execution))
                self._cache.save_now_and_then()
                ended += len(batch)
                if progress:
                    progress(ended, len(todo))
        self._cache.save()

    def estimate(self, queries: Iterable[Query]) -> dict[Query, int]:
        """The bytes billed for each query that `run` would send. It needs a `meter`."""
        assert self.meter
        uncached = self._load_cached([q for q in dict.fromkeys(queries) if q not in self])
        todo = [alike[0] for alike in uncached.values()]
        return dict(zip(todo, self.meter.estimate(todo, self.limits), strict=True))

    def _load_cached(self, queries: Sequence[Query]) -> dict[bytes, list[Query]]:
        """Returns the rest, by cache key. Databases with the same content share their keys."""
        self.describe(query.db_id for query in queries)
        by_key: dict[bytes, list[Query]] = {}
        for query in queries:
            by_key.setdefault(key_within(self._base_keys[query.db_id], query.sql), []).append(query)
        wanted = {key: key for key in by_key}
        if self.clock.recorded:
            wanted |= {self._pinned_key(key): key for key in by_key}
        for stored, packed in self._cache.get(list(wanted)):
            for query in by_key.pop(wanted[stored], ()):
                self._executions.add(query, unpack(packed))
        return by_key

    def _pinned_key(self, key: bytes) -> bytes:
        """Only a query that reads the clock is kept under it, so the rest serve every moment."""
        return key_within(key, f"{self.clock.milliseconds} {self.clock.timezone}")


def lasting_session(
    db: StrPath,
    *,
    limits: Limits,
    jobs: int | None,
    data_version: str | None,
    clock: Clock,
    cache: Cache,
    idle: IdleConnections,
) -> Session:
    """For many small runs, each `afresh`. Its caller owns the cache and the idle connections."""
    engine = connect(db, cache, data_version, clock)
    engine.idle = idle
    return Session(engine, engine, limits, jobs, None, clock, Budget(), cache, Executions())


@contextmanager
def open_session(
    db: StrPath | None,
    *,
    limits: Limits,
    jobs: int | None = None,
    cache: bool = True,
    data_version: str | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    clock: Clock | None = None,
    budget: Budget | None = None,
) -> Iterator[Session]:
    """With no `db`, no database is found. With a `scheduler`, a Dask cluster runs the queries."""
    clock, budget = clock or Clock(), budget or Budget()
    with Cache(cache_directory() if cache else None) as store, closing(Executions()) as executions:
        engine = local = NoEngine() if db is None else connect(db, store, data_version, clock)
        if isinstance(local, Metered):
            local.charge_to(budget)
            if scheduler is not None:
                cause = f"a cluster's workers cannot share one bill on {local.name}; use --jobs"
                raise InputError("unsupported_engine", cause, option="scheduler")
        elif budget.cap is not None or limits.max_bytes_billed is not None:
            warn(f"{local.name} does not bill by the byte, so the caps on bytes have no effect")
        if scheduler is not None:
            if db is None:
                raise InputError("missing_option", "--scheduler needs --db", option="db")
            with needing_extra("cluster", "--scheduler"):
                from nlsql.engines.cluster.engine import ClusterEngine
            engine = ClusterEngine(scheduler, local, db, data_version, clock, cache=cache)
        yield Session(engine, local, limits, jobs, progress, clock, budget, store, executions)
