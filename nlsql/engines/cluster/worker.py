"""What a Dask worker does with a task: it checks its database, and runs the queries.

Orders and replies hold only built-in types, so that a worker of another release can say so.
"""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from io import BytesIO
from typing import Any

from distributed import Status, Worker, get_worker

from nlsql import _core
from nlsql.engines.cache import Cache, cache_directory
from nlsql.engines.clock import Clock
from nlsql.engines.execution import Engine, Limits, Needs, Query
from nlsql.engines.hold import Hold
from nlsql.engines.registry import connect
from nlsql.engines.server import ServerEngine
from nlsql.engines.sweep import pack
from nlsql.engines.url import shown
from nlsql.errors import InputError

# Past either, a task hands back what it has, and its other queries become new tasks. So slow
# queries spread over the cluster, and little is lost with a worker.
_TASK_SECONDS = 1.0
_TASK_BYTES = 16 << 20
_REMEMBERED_DATABASES = 1024

TaskResult = dict[str, Any]
"""Either `ended`, each position with its execution's fields, or the `fault` of a `worker`."""


@dataclass(frozen=True, kw_only=True)
class WantedDatabase:
    """A database as the client has it, and where a worker may find it."""

    run_id: str
    tool: str
    engine: str
    places: tuple[str, ...] = field(repr=False)  # A URL may hold a password.
    data_version: str | None
    cache: bool
    db_id: str
    sha256: str
    tables: tuple[str, ...]
    origin: str
    as_of: str | None
    timezone: str | None
    hold: str | None
    """The token of the state of the data that the client keeps."""


def encode_order(wanted: WantedDatabase, limits: Limits, sql: Mapping[int, str]) -> bytes:
    order = {"target": asdict(wanted), "limits": asdict(limits), "sql": list(sql.items())}
    return json.dumps(order).encode()


def work(encoded: BytesIO) -> TaskResult:
    """The task. A fault is returned, since an `InputError` would not survive pickling."""
    worker, order = get_worker(), json.loads(encoded.getvalue())
    try:
        _require_same(
            "tool", f"nlsql-gate {_core.VERSION}", f"nlsql-gate {order['target']['tool']}"
        )
        tuples = {name: tuple(order["target"][name]) for name in ("places", "tables")}
        wanted = WantedDatabase(**order["target"] | tuples)
        queries = {position: Query(wanted.db_id, sql) for position, sql in order["sql"]}
        with _lock_for(wanted):
            engine = _checked(wanted)
        return {"ended": _run(engine, queries, Limits(**order["limits"]), worker)}
    except InputError as error:
        name = worker.address
        if worker.name != name:
            name = f"{worker.name} ({name})"
        return {"worker": name, "fault": (error.reason, str(error))}


def _run(
    engine: Engine, queries: Mapping[int, Query], limits: Limits, worker: Worker
) -> dict[int, bytes]:
    positions, started, size = list(queries), time.monotonic(), 0
    ended: dict[int, bytes] = {}
    # Dask gives a task one thread. More would take the others' cores, and cause false timeouts.
    with closing(engine.run(list(queries.values()), limits, 1)) as batches:
        for batch in batches:
            for at, execution in batch:
                ended[positions[at]] = pack(execution)
                size += execution.size
            # Stop only just after a query has ended, so that little of the next one is wasted.
            is_due = batch and (time.monotonic() - started > _TASK_SECONDS or size > _TASK_BYTES)
            if is_due or _is_unwanted(worker):
                break
    return ended


def _is_unwanted(worker: Worker) -> bool:
    """Dask cannot stop a task's thread. It only marks the task, when its client leaves or dies."""
    task = worker.state.tasks.get(worker.get_current_task())
    return task is None or task.state == "cancelled" or worker.status == Status.closing


@lru_cache(maxsize=_REMEMBERED_DATABASES)
def _lock_for(_: WantedDatabase) -> threading.Lock:
    return threading.Lock()


@lru_cache(maxsize=_REMEMBERED_DATABASES)
def _checked(wanted: WantedDatabase) -> Engine:
    """Checks a database once for all of a worker's threads. Its engine notices a later change."""
    # The cache spares the next run the file's digest. Results are cached only by the client.
    with Cache(cache_directory() if wanted.cache else None) as cache:
        for place in wanted.places:
            if engine := _holding(wanted, place, cache):
                _require_same("engine", f"{engine.name} {engine.version}", wanted.engine)
                engine.focus({wanted.db_id: Needs(tables=wanted.tables)})
                if engine.describe(wanted.db_id).sha256 != wanted.sha256:
                    cause = "has other content than the client's; give every worker the same data"
                elif engine.origin(wanted.db_id) != wanted.origin:
                    cause = "has another server, role or settings than the client's"
                else:
                    if isinstance(engine, ServerEngine):
                        engine.follow({wanted.db_id: Hold(wanted.hold)} if wanted.hold else {})
                    return engine
                raise InputError("different_databases", cause, file=shown(place))
    places = " or ".join(map(shown, wanted.places))
    raise InputError("missing_database", f"not found in {places}")


def _holding(wanted: WantedDatabase, place: str, cache: Cache) -> Engine | None:
    """The engine for `place`, if the database is there."""
    try:
        clock = Clock.parse(wanted.as_of, wanted.timezone)
        engine = connect(place, cache, wanted.data_version, clock)
        if engine.find([wanted.db_id]):
            return engine
    except InputError as error:
        if error.reason == "missing_database":
            return None
        raise
    # A database of a test suite is named after the main one, as in `shop/variant.sqlite`.
    main, slash, _ = wanted.db_id.partition("/")
    is_in_suite = slash and engine.find([main]) and wanted.db_id in engine.test_suite(main)
    return engine if is_in_suite else None


def _require_same(what: str, ours: str, clients: str) -> None:
    if ours != clients:
        cause = f"it has {ours}, and the client has {clients}; install the same on both"
        raise InputError(f"different_{what}", cause)
