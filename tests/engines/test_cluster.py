"""A real scheduler and real worker processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

import nlsql
from nlsql.engines.execution import Query

from servers import PASSWORD
from support import (
    BIRD,
    ENDLESS,
    MINI_DEV,
    SHOP,
    command,
    make_database,
    nlsql_cli,
    read_jsonl,
    require,
    write_jsonl,
)
from waiting import PATIENCE_SECONDS, until

try:
    import distributed

    from nlsql.engines.cluster import dispatch
except ImportError:
    distributed = None

COUNT = "SELECT count(*) FROM item"
MANY = [f"SELECT count(*) + 0 * {number} FROM item" for number in range(40)]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack, self.processes = folder, stack, {}
        file = folder / "scheduler.json"
        self._start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = stack.enter_context(distributed.Client(self.address, set_as_default=False))

    def _start(self, name, *arguments):
        """Each process has a folder of its own."""
        home = self.folder / name
        home.mkdir(exist_ok=True)
        own = {"NLSQL_CACHE_DIR": "cache", "DASK_TEMPORARY_DIRECTORY": str(home)}
        with (home / "log").open("wb") as log:
            self.processes[name] = subprocess.Popen(
                command("dask", *arguments, *LOOPBACK),
                cwd=home,
                env=os.environ | own,
                stdout=log,
                stderr=log,
            )
        self._stack.callback(self.kill, name)

    def add(self, *names):
        for name in names:
            options = ["--name", name, "--nthreads", "1", "--no-nanny"]
            self._start(name, "worker", self.address, *options)
        until(lambda: set(names) <= set(self.workers()))

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def workers(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {worker["name"]: address for address, worker in workers.items()}

    def on(self, name, function, *arguments):
        self.client.run(function, *arguments, workers=[self.workers()[name]])

    def executing(self):
        return sum(self.client.run(lambda dask_worker: len(dask_worker.active_keys)).values())

    def logs(self):
        return "".join(log.read_text() for log in self.folder.glob("*/log"))


@contextmanager
def running(folder):
    require(distributed, "the cluster extra")
    with ExitStack() as stack:
        yield Cluster(folder, stack)


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with running(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(_shared):
    """It has the workers `one` and `two`."""
    until(lambda: all(_shared.processes[name].poll() is None for name in _shared.workers()))
    _shared.add(*{"one", "two"} - set(_shared.workers()))
    return _shared


def run_file(queries):
    lines = [{"db_id": "shop", "gold_sql": COUNT, "candidates": [{"sql": q}]} for q in queries]
    return write_jsonl("run.jsonl", lines)


def freeze(cluster, queries=MANY, db="db", **options):
    place = {"scheduler": cluster.address, "out": "spread"} if cluster else {"out": "local"}
    return nlsql.freeze(run_file(queries), db=db, **{"cache": False} | place | options)[0]


def refusal(cluster, **options):
    with pytest.raises(nlsql.InputError) as caught:
        freeze(cluster, **options)
    assert not list(Path().glob("spread/*"))
    return caught.value


def test_tasks_keep_to_one_database_and_to_the_order_asked_for():
    require(distributed, "the cluster extra")
    queries = [Query(db_id, "") for db_id in "babbabbbaaaabbbb"]
    tasks = dispatch.tasks_of(queries, threads=1)
    assert tasks == [[0, 2, 3, 5], [1, 4, 8, 9], [6, 7, 12, 13], [10, 11], [14, 15]]


def test_published_runs_give_the_same_snapshots_as_on_one_machine(cluster, data):
    runs = [MINI_DEV / "sqlite" / name for name in ("gpt-4.json", "ta-gpt-4o.json")]
    gold, db = MINI_DEV / "mini_dev_sqlite.json", BIRD / "databases"
    files = [f"--pred={run}" for run in runs] + ["--gold", gold, "--db", db, "--skip-missing-db"]
    called = nlsql_cli(
        "freeze", *files, "--out=spread", "--scheduler", cluster.address, "--format=json"
    )
    assert [run["matched"] for run in called.json["runs"]] == [83, 110]
    assert called.err == "Wrote 2 snapshots to spread\n"
    for local in nlsql.freeze(runs, gold=gold, db=db, out="l", skip_missing_db=True, cache=False):
        assert Path("spread", local.name).read_bytes() == local.read_bytes()


def test_failures_and_test_suites_come_out_as_on_one_machine(cluster):
    make_database("db/shop/shop.sqlite")
    make_database("db/shop/fewer.sqlite", SHOP + "DELETE FROM item WHERE id = 1")
    queries = [COUNT, "SELECT max(id) FROM item", "SELECT nope", "DROP TABLE item", "SELECT x'ff'"]
    spread = freeze(cluster, queries, rule="spider")
    assert spread.read_bytes() == freeze(None, queries, rule="spider").read_bytes()
    assert nlsql.score(spread).matched == 1


def test_what_a_long_task_leaves_undone_is_run_by_others(cluster, shop):
    # The first task holds both endless queries, and is over its time when one has ended.
    queries = [ENDLESS, ENDLESS + " -- again", *MANY]
    spread = freeze(cluster, queries, limits=nlsql.Limits(timeout=1.05))
    outcomes = nlsql.score(spread).outcomes
    assert (outcomes["pred_timeout"], outcomes["match"]) == (2, len(MANY))


def test_answers_are_timed_on_the_client(cluster, shop):
    timed = freeze(cluster, MANY[:1], rule="r-ves", repeats=3)
    assert read_jsonl(timed)[1]["candidates"][0]["time_ratio"] > 0


@pytest.mark.parametrize("name", ["postgresql", "duckdb"])
def test_other_engines_run_on_the_cluster(cluster, request, name):
    db = request.getfixturevalue(name).url("shop")
    assert freeze(cluster, MANY[:6], db).read_bytes() == freeze(None, MANY[:6], db).read_bytes()


def test_workers_read_the_clients_clock(cluster, shop):
    run = write_jsonl(
        "run.jsonl",
        [
            {
                "gold_sql": "SELECT '2024-02-12'",
                "candidates": [{"sql": "SELECT date('now', 'localtime')"}],
            }
        ],
    )
    clock = {"as_of": "2024-02-11T20:00Z", "timezone": "Asia/Tokyo"}
    [spread] = nlsql.freeze(run, db=shop, out="out", scheduler=cluster.address, **clock)
    assert nlsql.score(spread).matched == 1


def test_workers_see_the_state_that_the_client_holds(cluster, postgresql, shop):
    db = postgresql.create("held_for_workers", shop)

    def write(done, total):
        postgresql.run("held_for_workers", "INSERT INTO item (id) SELECT max(id) + 1 FROM item")

    run = run_file([f"{sql}, pg_sleep(0.02)" for sql in MANY[:12]])
    [spread] = nlsql.freeze(run, db=db, out="out", scheduler=cluster.address, progress=write)
    assert nlsql.score(spread).matched == 12


def test_a_worker_uses_its_own_copy_and_is_refused_if_that_differs(cluster):
    make_database("copies/shop.sqlite")
    copy = make_database(cluster.folder / "two/copies/shop.sqlite")
    assert nlsql.score(freeze(cluster, db="copies", out="first")).matched == len(MANY)
    make_database(copy, "DELETE FROM item WHERE id = 1")
    error = refusal(cluster, db="copies")
    worker = f"two ({cluster.workers()['two']})"
    assert error.reason == "different_databases"
    assert error.details == {"worker": worker, "database": "shop"}
    assert worker in str(error)


def test_a_worker_without_the_database_is_named(cluster, monkeypatch):
    monkeypatch.setattr(
        "nlsql.engines.cluster.engine._places", lambda db: (db,)
    )  # No disk is shared.
    make_database("apart/shop.sqlite")
    make_database(cluster.folder / "one/apart/shop.sqlite")
    error = refusal(cluster, db="apart")
    assert (error.reason, error.details["worker"][:3]) == ("missing_database", "two")


@contextmanager
def changed(cluster, module, name, value):
    """The worker `two` has another value for a module's attribute."""

    def swap(*replacement):
        from importlib import import_module

        home = import_module(module)
        home.__dict__.setdefault("original", getattr(home, name))
        setattr(home, name, replacement[0] if replacement else home.__dict__.pop("original"))

    cluster.on("two", swap, value)
    try:
        yield
    finally:
        cluster.on("two", swap)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("VERSION", "0.0.1", "different_tool"),
        ("sqlite_version", lambda: "0.0.1", "different_engine"),
    ],
)
def test_a_worker_with_other_versions_is_named(cluster, shop, name, value, reason):
    with changed(cluster, "nlsql._core", name, value):
        error = refusal(cluster)
    assert (error.reason, error.details["worker"][:3]) == (reason, "two")
    assert "0.0.1" in str(error)


def test_a_worker_that_lacks_the_tool_is_named_and_logs_no_password(cluster, postgresql):
    def uninstall():
        sys.modules["nlsql.engines.cluster.worker"] = None

    def install():
        del sys.modules["nlsql.engines.cluster.worker"]

    cluster.on("two", uninstall)
    try:
        error = refusal(cluster, db=postgresql.url("shop"))
    finally:
        cluster.on("two", install)
    assert (error.reason, error.details["worker"]) == ("different_tool", cluster.workers()["two"])
    assert "Compute Failed" in cluster.logs()
    for secret in (PASSWORD, quote(PASSWORD, safe=""), "hunter2"):
        assert secret not in cluster.logs() + str(error)


def test_ctrl_c_stops_the_workers_and_keeps_finished_work(cluster, execute, shop):
    arguments = ["freeze", "--pred", run_file([ENDLESS, COUNT]), "--db", shop, "--out", "spread"]
    with subprocess.Popen(
        command("nlsql", *arguments, "--scheduler", cluster.address, "--timeout", "600"),
        stderr=subprocess.PIPE,
    ) as process:
        try:
            until(lambda: cluster.executing() and count_is_cached())
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == b"interrupted"
    until(lambda: not cluster.executing())
    assert not list(Path("spread").iterdir())
    execute(COUNT, timeout=600)
    assert execute.ran == 0


def count_is_cached():
    """A result is stored with the names of its columns."""
    file = Path("cache/cache.sqlite")
    return file.exists() and b"count(*)" in file.read_bytes()


def hold_up(cluster, name):
    """The worker's next task runs its queries and never returns. The file appears when it has."""
    mark = Path(f"{name} is held up").absolute()

    def patch():
        from nlsql.engines.drivers.sqlite import SqliteEngine

        run = SqliteEngine.run

        def held(*arguments):
            yield from run(*arguments)
            mark.touch()
            time.sleep(600)

        SqliteEngine.run = held

    cluster.on(name, patch)
    return mark


def test_a_worker_killed_in_mid_run_changes_no_verdict(cluster, shop):
    mark = hold_up(cluster, "two")

    def kill_it(done, total):
        if done and mark.exists() and cluster.processes["two"].poll() is None:
            assert done < total
            cluster.kill("two")

    spread = freeze(cluster, progress=kill_it)
    assert cluster.processes["two"].returncode == -signal.SIGKILL
    assert spread.read_bytes() == freeze(None).read_bytes()
    assert nlsql.score(spread).matched == len(MANY)


def test_outages_are_errors_and_a_late_worker_is_checked(shop, tmp_path, monkeypatch):
    """One cluster serves for all, since each process takes a second to start."""

    def once(mark, action):
        def progress(*_):
            if mark.exists():
                mark.unlink()
                action()

        return progress

    with running(tmp_path) as own:
        monkeypatch.setattr(dispatch, "_FIRST_WORKER_SECONDS", 0)
        assert refusal(own).reason == "no_workers"

        own.add("early")
        make_database(tmp_path / "late/db/shop.sqlite", SHOP + "DELETE FROM item")
        replace = once(hold_up(own, "early"), lambda: (own.kill("early"), own.add("late")))
        assert refusal(own, progress=replace).details["worker"].startswith("late")

        (tmp_path / "late/db/shop.sqlite").unlink()
        with monkeypatch.context() as patch:
            patch.setattr(dispatch, "_OUTAGE_SECONDS", 0)
            error = refusal(own, progress=once(hold_up(own, "late"), lambda: own.kill("late")))
        assert (error.reason, "nothing was scored" in str(error)) == ("no_workers", True)

        own.add("doomed")
        own.client.run_on_scheduler(
            lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
        )
        error = refusal(own, progress=once(hold_up(own, "doomed"), lambda: own.kill("doomed")))
        assert (error.reason, error.details["database"]) == ("worker_lost", "shop")

        own.add("last")
        mark = hold_up(own, "last")
        own.client.close()
        error = refusal(own, progress=once(mark, lambda: own.kill("scheduler")))
        assert error.reason == "connection_lost"


@pytest.mark.parametrize("listens", [False, True], ids=["closed", "silent"])
def test_a_port_with_no_scheduler_is_an_error(shop, monkeypatch, listens):
    require(distributed, "the cluster extra")
    monkeypatch.setattr(dispatch, "_CONNECT_SECONDS", 0.2)
    monkeypatch.setattr(dispatch, "_GREETING_SECONDS", 0.4)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"127.0.0.1:{port.getsockname()[1]}"
        error = refusal(None, scheduler=address)
    assert (error.reason, error.details["file"]) == ("connection_failed", address)


@pytest.mark.parametrize("address", ["", "8786", "tcp://me:hunter2@127.0.0.1:0", "127.0.0.1:99999"])
def test_a_malformed_address_is_refused_and_not_repeated(shop, address):
    require(distributed, "the cluster extra")
    error = refusal(None, scheduler=address)
    assert (error.reason, "hunter2" in str(error)) == ("invalid_option", False)


def test_a_missing_extra_says_how_to_install_it(shop, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    for name in [name for name in sys.modules if name.startswith("nlsql.engines.cluster")]:
        monkeypatch.delitem(sys.modules, name)
    assert "pip install '.[cluster]'" in str(refusal(None, scheduler="127.0.0.1:0"))


def test_reads_are_checked_through_views_on_a_cluster(cluster):
    make_database("db/shop.sqlite", f"{SHOP} CREATE VIEW cost AS SELECT price AS p FROM item")
    line = {"db_id": "shop", "gold_sql": COUNT, "must_not_read": ["item.price"]}
    run = write_jsonl("run.jsonl", [line | {"candidates": [{"sql": "SELECT p FROM cost"}]}])
    [snapshot] = nlsql.freeze(run, db="db", out="spread", scheduler=cluster.address)
    assert read_jsonl(snapshot)[1]["candidates"][0]["reads"] == {"forbidden": ["item.price"]}
