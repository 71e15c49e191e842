"""The one way to run queries: each distinct query once, and none that the cache already holds.

Where an engine proves that several texts are one program, only one of them runs. The cache holds a
result under each text's key, and under a program's key it holds the key of such a text.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

from nlsql.engines.billing import Budget, Metered
from nlsql.engines.cache import Cache, cache_directory, cache_key, key_within
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine, Execution, Limits, NoEngine, Query
from nlsql.engines.idle import IdleConnections
from nlsql.engines.registry import connect, entry_named
from nlsql.engines.sweep import PACKING, Executions, Progress, Text, pack, unpack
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
        progress, jobs = progress or self.progress, jobs or self.jobs
        programs = self._by_program(self._load_cached(queries), jobs)
        self._load_twins(programs)
        keys = sorted(programs, key=lambda key: programs[key][0].slow_first())
        todo = [programs[key][0].queries[0] for key in keys]
        ended = 0
        with closing(self.engine.run(todo, self.limits, jobs)) as batches:
            for batch in batches:
                for position, execution in batch:
                    self._keep(keys[position], programs[keys[position]], execution)
                self._cache.save_now_and_then()
                ended += len(batch)
                if progress:
                    progress(ended, len(todo))
        self._cache.save()

    def estimate(self, queries: Iterable[Query]) -> dict[Query, int]:
        """The bytes billed for each query that `run` would send. It needs a `meter`."""
        assert self.meter
        todo = [alike[0] for alike in self._load_cached(queries).values()]
        return dict(zip(todo, self.meter.estimate(todo, self.limits), strict=True))

    def _load_cached(self, queries: Iterable[Query]) -> dict[bytes, list[Query]]:
        """Returns those still to run, by cache key. Databases with one content share their keys."""
        new = [query for query in dict.fromkeys(queries) if query not in self._executions]
        self.describe({query.db_id for query in new})
        by_key: dict[bytes, list[Query]] = {}
        for query in new:
            by_key.setdefault(key_within(self._base_keys[query.db_id], query.sql), []).append(query)
        for key, packed in self._stored(by_key):
            for query in by_key.pop(key, ()):
                self._executions.add(query, unpack(packed))
        return by_key

    def _by_program(
        self, texts: dict[bytes, list[Query]], jobs: int | None
    ) -> dict[bytes, list[Text]]:
        """By the program's cache key. A text whose program has no key stands alone."""
        firsts = [alike[0] for alike in texts.values()]
        programs = self.engine.programs(firsts, self.limits, jobs) if firsts else []
        grouped: dict[bytes, list[Text]] = {}
        for (key, alike), program in zip(texts.items(), programs, strict=True):
            base = self._base_keys[alike[0].db_id]
            shared = key_within(base + program.key, "program") if program.key else key
            grouped.setdefault(shared, []).append(Text(key, alike, program))
        return grouped

    def _load_twins(self, programs: dict[bytes, list[Text]]) -> None:
        """Takes out each program that an earlier run has executed in other words."""
        with_keys = [key for key, texts in programs.items() if texts[0].program.key]
        by_twin = {twin: key for key, twin in self._stored(with_keys)}
        for twin, packed in self._stored(by_twin):
            if texts := programs.pop(by_twin[twin], None):
                self._keep(by_twin[twin], texts, unpack(packed))

    def _keep(self, program_key: bytes, texts: Sequence[Text], execution: Execution) -> None:
        def store(key: bytes, value: bytes) -> None:
            self._cache.put(self._pinned_key(key) if execution.reads_pin else key, value)

        for text in texts:
            own = text.own(execution)
            for query in text.queries:
                self._executions.add(query, own)
            if execution.repeatable:
                store(text.key, pack(own))
        if execution.repeatable and texts[0].program.key:
            store(program_key, texts[0].key)

    def _stored(self, keys: Collection[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """What the cache holds under these keys, for any moment or for the pinned one."""
        wanted = {key: key for key in keys}
        if self.clock.recorded:
            wanted |= {self._pinned_key(key): key for key in keys}
        return ((wanted[stored], value) for stored, value in self._cache.get(list(wanted)))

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
