"""The pipeline's way to a database, which its threads share."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from nlsql.engines.execution import Limits
from nlsql.engines.session import open_session
from nlsql.pipeline.steps.databases import Databases

from support import ENDLESS, make_database


def ask_at_once(texts, monkeypatch):
    """What each of the threads is told, and the queries that reached the engine."""
    with open_session("shop.sqlite", limits=Limits(timeout=0.3), jobs=8) as session:
        engine, reached = session.engine, []
        engine.find(["shop"])
        run = engine.run
        monkeypatch.setattr(
            engine, "run", lambda todo, *rest: reached.extend(todo) or run(todo, *rest)
        )
        databases = Databases(session, ["shop"])
        with ThreadPoolExecutor(len(texts)) as threads:
            told = list(threads.map(lambda own: databases.run("shop", own), texts))
    return told, [query.sql for query in reached]


@pytest.fixture(autouse=True)
def _shop():
    make_database("shop.sqlite")


def test_a_query_that_threads_ask_for_at_once_runs_once(monkeypatch):
    texts = [[ENDLESS, "SELECT 1"], ["SELECT 1", ENDLESS]] * 4
    told, reached = ask_at_once(texts, monkeypatch)
    assert sorted(reached) == ["SELECT 1", ENDLESS]
    assert told == [told[0], told[0][::-1]] * 4


def test_a_later_run_is_told_the_same_times_and_executes_nothing(monkeypatch):
    texts = [[f"SELECT {at % 4} FROM item", "SELECT nothing"] for at in range(16)]
    first, _ = ask_at_once(texts, monkeypatch)
    assert ask_at_once(texts, monkeypatch) == (first, [])
