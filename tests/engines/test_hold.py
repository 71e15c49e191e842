"""On PostgreSQL, all of a run's queries see one state of the data."""

import threading
from contextlib import closing, contextmanager

import pytest

import nlsql
from nlsql.engines import hold

from support import write_jsonl

END_HOLDER = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE query ~ 'pg_export_[s]napshot'
        AND state = 'idle in transaction' AND datname = current_database()
"""


@pytest.fixture(scope="module")
def _database(postgresql):
    postgresql.create("live")
    postgresql.run("live", "CREATE TABLE event (id serial)")


@pytest.fixture
def live(postgresql, _database):
    """The name of a database with a table `event`."""
    yield "live"
    postgresql.run(None, "ALTER DATABASE live RESET ALL", "ALTER DATABASE live CONNECTION LIMIT -1")


@contextmanager
def writing(server, database):
    stop = threading.Event()

    def write():
        with closing(server.connect(database)) as connection:
            while not stop.wait(0.002):
                connection.execute("INSERT INTO event DEFAULT VALUES")

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def matched(db, db_ids=("a", "b"), pause=0.01, **options):
    """Of 8 right answers, which all count the events."""
    sql = "SELECT count(*) FROM event, (SELECT pg_sleep({})) t -- {}"
    questions = [
        {
            "db_id": db_ids[n % len(db_ids)],
            "gold_sql": sql.format(pause, f"gold {n}"),
            "candidates": [{"sql": sql.format(pause, n)}],
        }
        for n in range(8)
    ]
    [run] = nlsql.freeze(write_jsonl("run.jsonl", questions), db=db, out="out", **options)
    return nlsql.score(run).matched


@pytest.mark.parametrize("options", [{}, {"as_of": "now"}, {"data_version": "1"}])
def test_a_live_write_does_not_part_a_gold_from_its_answer(postgresql, live, options):
    postgresql.run(live, f"ALTER DATABASE {live} SET idle_in_transaction_session_timeout = 300")
    with writing(postgresql, live):
        assert matched(postgresql.url(live), pause=0.05, jobs=2, **options) == 8


def test_databases_take_turns(postgresql, live, monkeypatch):
    monkeypatch.setattr(hold, "_HELD_AT_ONCE", 1)
    postgresql.run(None, f"CREATE DATABASE {live}2 TEMPLATE {live}")
    with writing(postgresql, live), writing(postgresql, f"{live}2"):
        assert matched(postgresql.url("{db_id}"), [live, f"{live}2"]) == 8


@pytest.mark.filterwarnings("ignore:.*can do more than read")
def test_it_holds_through_a_pooler(postgresql, live, pgbouncer):
    settings = pgbouncer.folder / "settings.ini"
    pgbouncer.stop()
    settings.write_text(settings.read_text().replace("pool_size = 1", "pool_size = 2"))
    pgbouncer.start()
    with writing(postgresql, live):
        assert matched(pgbouncer.url(live, admin=True), jobs=2) == 8


def lose_holder(server, database, *writes):
    ended = []

    def progress(done, total):
        if not ended:
            ended.extend(server.run(database, *writes, END_HOLDER))
            assert ended

    return progress


def test_a_lost_holder_is_replaced_if_nothing_was_written(postgresql, live):
    assert matched(postgresql.url(live), jobs=1, progress=lose_holder(postgresql, live)) == 8


def test_a_lost_holder_and_a_write_are_no_score(postgresql, live):
    progress = lose_holder(postgresql, live, "INSERT INTO event DEFAULT VALUES")
    with pytest.raises(nlsql.InputError) as raised:
        matched(postgresql.url(live), jobs=1, progress=progress)
    assert raised.value.reason == "data_state_lost"


@pytest.fixture
def limited(postgresql, live):
    def url(connections):
        postgresql.run(None, f"ALTER DATABASE {live} CONNECTION LIMIT {connections}")
        return postgresql.url(live)

    return url


def test_fewer_jobs_make_room_for_the_holder(postgresql, live, limited, monkeypatch):
    monkeypatch.setattr("nlsql.engines.pool._RECONNECT_PAUSES", [0.01])
    assert matched(limited(3), pause=0.03, jobs=3) == 8


def test_a_server_with_one_connection_says_so(limited):
    with pytest.warns(nlsql.InputWarning, match="cannot show all queries one snapshot"):
        assert matched(limited(1), jobs=1) == 8
