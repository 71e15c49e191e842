"""The reward functions, called in the ways that TRL's trainers and verl's managers call them."""

import asyncio
import importlib
import inspect
import json
import multiprocessing
import os
import pickle
import re
import runpy
import sqlite3
import threading
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import nlsql

from support import BIRD, ENDLESS, ROOT, make_database

COUNT = "SELECT count(*) FROM item"
RIGHT = "<think>SELECT 1?</think>\n```sql\nSELECT count(id) FROM item\n```"
WRONG = "SELECT count(price) FROM item"
SHOP = {"db_id": "shop"}


@pytest.fixture(autouse=True)
def _databases():
    make_database("db/shop/shop.sqlite")
    make_database("db/7.sqlite", "CREATE TABLE item(id, price); INSERT INTO item VALUES (1, 2)")


def as_trl(function, rows, completions, **more):
    """Only keywords: a list for each column of the data set, and the trainer's own."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    own = {"trainer_state": object(), "log_extra": None, "log_metric": lambda name, value: None}
    ids = [[1, 2]] * len(rows)
    prompts = ["How many?"] * len(rows)
    return function(
        prompts=prompts, completions=completions, completion_ids=ids, **columns, **(own | more)
    )


def trl_scores(function, *completions, gold=COUNT, **more):
    return as_trl(function, [{"gold_sql": gold, **SHOP}] * len(completions), completions, **more)


def as_verl(reply, gold=COUNT, extra=SHOP, function=None, **options):
    """`naive`, `dapo` and `remote` pass keywords, and add their own keys to `extra_info`."""
    return (function or nlsql.verl_reward)(
        data_source=np.str_("bird"),
        solution_str=reply,
        ground_truth=gold,
        extra_info={**extra, "num_turns": None, "rollout_reward_scores": {}},
        **{"db": "db", **options},
    )


EARNED = {
    RIGHT: 1,
    WRONG: 0,
    "SELECT 4": 0,
    "SELECT absent": 0,
    "DELETE FROM item": 0,
    "I cannot tell.": 0,
    "": 0,
    f"<think>{COUNT}": 0,
    f"<answer>{COUNT}</answer>": 1,
}


@pytest.mark.parametrize("is_chat", [False, True])
def test_trl_gets_a_float_for_each_completion(is_chat):
    replies = [[{"role": "assistant", "content": text}] if is_chat else text for text in EARNED]
    scores = trl_scores(nlsql.trl_reward("db"), *replies)
    assert scores == list(EARNED.values())
    assert {type(score) for score in scores} == {float}


def test_after_tool_calls_the_last_query_is_the_answer():
    call = {"type": "function", "function": {"name": "run", "arguments": {"sql": WRONG}}}
    turns = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "run", "content": WRONG},
        {"role": "assistant", "content": RIGHT},
    ]
    assert trl_scores(nlsql.trl_reward("db"), turns, turns[:2]) == [1, 0]


def test_each_row_has_its_own_database_and_golds_in_columns_of_any_name():
    rows = [("shop", COUNT), (7, COUNT), (None, None), ("shop", [COUNT, WRONG]), ("shop", COUNT)]
    reward = nlsql.trl_reward("db", gold_column="SQL", db_column="base")
    rows = [{"base": db_id, "SQL": gold} for db_id, gold in rows]
    assert as_trl(reward, rows, [WRONG] * 5) == [0, 1, None, 1, 0]
    assert as_trl(reward, rows[2:3], [WRONG]) == [None]


def test_one_database_needs_no_name():
    file = Path("db/shop/shop.sqlite")
    assert nlsql.trl_reward(file)(completions=[RIGHT], gold_sql=[COUNT]) == [1]
    assert nlsql.verl_reward("bird", RIGHT, COUNT, None, db=file)["score"] == 1


def test_options_reach_the_scorer():
    half = "SELECT name FROM item WHERE id < 3"
    reward = nlsql.trl_reward("db", rule="soft-f1")
    assert trl_scores(reward, half, gold="SELECT name FROM item") == [pytest.approx(2 / 3)]
    assert as_verl(ENDLESS, timeout=0.1)["timed_out"] == 1


def test_trl_gets_none_for_a_failing_gold_and_always_the_same_metrics():
    reward, logged = nlsql.trl_reward("db", timeout=0.5), {}
    rows = [{"gold_sql": gold, **SHOP} for gold in ["SELECT absent"] * 2 + [COUNT] * 2]
    with pytest.warns(nlsql.InputWarning, match="no such column.* on shop: SELECT absent"):
        scores = as_trl(reward, rows, [RIGHT, "No.", RIGHT, ENDLESS], log_metric=logged.__setitem__)
    assert scores == [None, None, 1, 0]
    assert logged == {"rewards/sql_reward/unscored": 0.5, "rewards/sql_reward/timed_out": 0.25}
    trl_scores(reward, RIGHT, gold=None, log_metric=logged.__setitem__)
    assert list(logged.values()) == [0, 0]


def test_a_failing_gold_is_reported_once_in_many_epochs():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("default")
        results = [as_verl(RIGHT, "SELECT absent") for _ in range(3)]
    assert len(shown) == 1
    unscored = {"score": 0, "acc": 0, "unscored": 1, "timed_out": 0, "outcome": "gold_error"}
    assert results == [unscored] * 3


def test_verls_results_have_the_same_keys_and_types():
    results = [as_verl(reply) for reply in EARNED]
    assert [result["score"] for result in results] == list(EARNED.values())
    assert as_verl("SELECT 4")["acc"] == 1
    for result in results:
        assert [type(value) for value in result.values()] == [float] * 4 + [str]


def test_verl_may_pass_numpys_values_and_a_reward_models_keywords():
    golds = np.array([COUNT, WRONG], dtype=object)
    samples = [
        (WRONG, golds, {"db_id": np.str_("shop")}),
        (WRONG, golds.astype(str), SHOP),
        (WRONG, np.str_(COUNT), SHOP),
        (WRONG, COUNT, {"db_id": np.int64(7)}),
    ]
    model = {"reward_router_address": "unused", "reward_model_tokenizer": {}}
    assert [as_verl(*sample, **model)["score"] for sample in samples] == [1, 1, 0, 1]


def test_the_manuals_settings_for_verl_find_the_function():
    page = (ROOT / "docs/guides/training.md").read_text(encoding="utf-8")
    settings = dict(re.findall(r"(?m)^\+?reward\.custom_reward_function\.(\S+)=(\S+)$", page))
    module = importlib.import_module(settings["path"].removeprefix("pkg://"))
    function = getattr(module, settings["name"])
    assert not inspect.iscoroutinefunction(function)  # The `remote` manager refuses one.
    Path("db").rename(settings["reward_kwargs.db"])
    assert as_verl(RIGHT, function=function, db=settings["reward_kwargs.db"])["score"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nlsql.trl_reward("absent"), "no such database"),
        (lambda: nlsql.trl_reward("db", timout=1), "no option timout; it has .*timeout"),
        (lambda: nlsql.trl_reward("db", jobs=0), "jobs must be"),
        (lambda: trl_scores(nlsql.trl_reward("db", gold_column="SQL"), RIGHT), "SQL.*gold_sql"),
        (lambda: trl_scores(nlsql.trl_reward("db", db_column="base"), RIGHT), "has no base"),
        (lambda: as_verl(RIGHT, extra={}), "has no db_id"),
        (lambda: as_verl(RIGHT, extra={"db_id": "absent"}), "has no database absent"),
        (lambda: as_verl(RIGHT, None), "the gold must be SQL"),
        (lambda: as_verl(RIGHT, {"sql": COUNT}), "the gold must be SQL"),
    ],
)
def test_a_wrong_set_up_is_refused(call, message):
    with pytest.raises(nlsql.InputError, match=message):
        call()


BROKEN = [f"SELECT absent_{number} FROM item" for number in range(10)]


@pytest.mark.filterwarnings("ignore:replies are unscored")
def test_ten_failing_golds_and_no_working_one_are_a_wrong_set_up():
    assert as_verl(RIGHT, extra={"db_id": 7})["score"] == 1  # Another database proves nothing.
    assert [as_verl(RIGHT, gold)["unscored"] for gold in BROKEN[:9] * 2] == [1] * 18
    for gold in (BROKEN[9], BROKEN[0]):
        with pytest.raises(nlsql.InputError, match=r"all 10 golds .* on shop.*no such column"):
            as_verl(RIGHT, gold)
    assert as_verl(WRONG)["score"] == 0
    assert as_verl(RIGHT, BROKEN[9])["unscored"] == 1


@pytest.mark.filterwarnings("ignore:replies are unscored")
def test_one_working_gold_anywhere_in_a_batch_shows_that_the_set_up_is_right():
    reward = nlsql.trl_reward("db")
    rows = [{"gold_sql": gold, **SHOP} for gold in [*BROKEN, COUNT]]
    with pytest.raises(nlsql.InputError) as refused:
        as_trl(reward, rows[:10], [RIGHT] * 10)
    assert refused.value.reason == "every_gold_fails"
    assert as_trl(reward, rows, [RIGHT] * 11) == [None] * 10 + [1]


def test_a_later_epoch_runs_nothing():
    """A query would wait for the lock, and a remembered verdict does not."""
    reward = nlsql.trl_reward("db", timeout=1)
    first = trl_scores(reward, *EARNED)
    with closing(sqlite3.connect("db/shop/shop.sqlite")) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert trl_scores(pickle.loads(pickle.dumps(reward)), *EARNED) == first


def test_an_outage_is_never_a_reward_and_can_end():
    reward, file = nlsql.trl_reward("db", jobs=1), Path("db/shop/shop.sqlite")
    assert trl_scores(reward, RIGHT) == [1]
    file.rename("away")
    for call in (partial(trl_scores, reward), as_verl):
        with pytest.raises(nlsql.InputError):
            call(RIGHT)
    Path("away").rename(file)
    assert trl_scores(reward, RIGHT) == [1]


@pytest.fixture
def scorers(monkeypatch):
    """The scorer of each call."""
    called, score_batch = [], nlsql.Scorer.score_batch

    def noting(self, groups):
        called.append(self)
        return score_batch(self, groups)

    monkeypatch.setattr(nlsql.Scorer, "score_batch", noting)
    return called


def test_a_pickled_copy_has_the_name_and_the_scorer_of_the_original(scorers, monkeypatch):
    reward = nlsql.trl_reward("db")
    monkeypatch.chdir("db")
    for function in (reward, pickle.loads(pickle.dumps(reward))):
        assert trl_scores(function, RIGHT) == [1]
        assert function.__name__ == "sql_reward"
    assert len(set(scorers)) == 1


def test_a_file_that_is_loaded_again_finds_the_same_scorer(scorers):
    Path("reward.py").write_text("from nlsql import verl_reward\n")
    for _ in range(2):
        function = pickle.loads(pickle.dumps(runpy.run_path("reward.py")["verl_reward"]))
        assert as_verl(RIGHT, function=function)["score"] == 1
    assert len(set(scorers)) == 1


def test_threads_that_start_together_share_a_scorer(scorers):
    together = threading.Barrier(8)

    def call(reply):
        together.wait()
        return as_verl(reply)["score"]

    async def reward_loop():
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(8))
        calls = [loop.run_in_executor(None, call, reply) for reply in [RIGHT, WRONG] * 4]
        return await asyncio.gather(*calls)

    assert asyncio.run(reward_loop()) == [1, 0] * 4
    assert len(set(scorers)) == 1


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: as_verl, 2),
        (lambda: partial(as_verl, jobs=3), 3),
        (lambda: partial(trl_scores, nlsql.trl_reward("db")), 4),
        (lambda: partial(trl_scores, nlsql.trl_reward("db"), WRONG), 2),
    ],
)
def test_a_process_keeps_to_its_share_of_16_cores(make, most, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    together, running, counts = threading.Barrier(most), [], []

    def score_batch(self, groups):
        running.append(self)
        together.wait(30)
        threading.Event().wait(0.02)  # Time for any call too many to come in.
        counts.append(len(running))
        running.pop()
        return [[nlsql.Reward("match", 1.0) for _ in replies] for _, _, replies in groups]

    monkeypatch.setattr(nlsql.Scorer, "score_batch", score_batch)
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(make(), [RIGHT] * 12))
    assert max(counts) == most


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_other_processes_score_and_report_errors(start):
    verl, trl = partial(nlsql.verl_reward, db="db"), nlsql.trl_reward("db")
    assert trl_scores(trl, RIGHT) == [1]
    with ProcessPoolExecutor(1, multiprocessing.get_context(start)) as pool:
        results = [pool.submit(verl, "bird", reply, COUNT, SHOP) for reply in (RIGHT, WRONG)]
        assert [result.result()["score"] for result in results] == [1, 0]
        columns = {"completions": [RIGHT, WRONG], "gold_sql": [COUNT] * 2}
        assert pool.submit(trl, **columns, db_id=["shop"] * 2).result() == [1, 0]
        error = pool.submit(trl, **columns, db_id=["absent"] * 2).exception()
        assert error.reason == "missing_database"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_does_not_wait_for_its_parents_threads(monkeypatch):
    started, done, score_batch = threading.Event(), threading.Event(), nlsql.Scorer.score_batch

    def slow_at_first(self, groups):
        if not started.is_set():
            started.set()
            done.wait()
        return score_batch(self, groups)

    def child():
        assert as_verl(RIGHT, jobs=1)["score"] == 1

    monkeypatch.setattr(nlsql.Scorer, "score_batch", slow_at_first)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(as_verl, WRONG, jobs=1)
        assert started.wait(30)
        process = multiprocessing.get_context("fork").Process(target=child)
        process.start()
        done.set()
        process.join(30)
        process.kill()
    assert process.exitcode == 0


def test_another_engine_gives_the_same_rewards():
    nlsql.copy_database("db/shop/shop.sqlite", "shop.duckdb")
    assert trl_scores(nlsql.trl_reward("shop.duckdb"), *EARNED) == list(EARNED.values())


def test_real_answers_match_as_in_a_snapshot_in_every_epoch(data):
    questions = json.loads((BIRD / "dev" / "dev.json").read_bytes())
    questions = {str(question["question_id"]): question for question in questions}
    answers = json.loads((BIRD / "candidates" / "gpt-5.json").read_bytes())
    rows = [
        {"db_id": questions[key]["db_id"], "gold_sql": questions[key]["SQL"], "prediction": sql}
        for key, own in answers.items()
        for sql in own
        if questions[key]["db_id"] == "student_club"
    ]
    Path("run.json").write_text(json.dumps(rows))
    (snapshot,) = nlsql.freeze("run.json", db=BIRD / "databases", out="runs")
    frozen = nlsql.score(snapshot, per_question=True).per_question
    expected = [question.outcome == "match" for question in frozen]
    assert set(expected) == {True, False}
    reward = nlsql.trl_reward(BIRD / "databases")
    for _ in range(2):
        assert as_trl(reward, rows, [f"```sql\n{r['prediction']}\n```" for r in rows]) == expected


@pytest.mark.parametrize("wrong", [{"db_id": "shop"}, {"db_id": ["shop"]}, {"gold_sql": "1234"}])
def test_a_column_needs_a_value_for_each_completion(wrong):
    columns = {"db_id": ["shop"] * 4, "gold_sql": [RIGHT] * 4} | wrong
    with pytest.raises(nlsql.InputError, match="one value for each completion"):
        nlsql.trl_reward("db")(completions=[RIGHT] * 4, **columns)
