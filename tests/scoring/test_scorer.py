"""The batch scorer gives a frozen run's verdicts, sooner."""

import multiprocessing
import os
import pickle
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nlsql

from support import BIRD, DATA, ENDLESS, make_database, read_jsonl, write_jsonl

COUNT = "SELECT count(*) FROM item"
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT {} FROM n) SELECT i FROM n"
SHORT = nlsql.Limits(timeout=0.3, max_rows=10**15)


@pytest.fixture
def shop():
    return make_database("shop.sqlite")


def outcomes(scorer, gold, *candidates):
    return [reward.outcome for reward in scorer.score(None, gold, candidates)]


def assert_agrees_with(snapshot, databases, rule):
    lines = read_jsonl(snapshot)[1:]
    groups = [
        (line["db_id"], line["gold_sql"], [c.get("sql") for c in line["candidates"]] or [""])
        for line in lines
    ]
    rewards = nlsql.Scorer(databases, rule=rule).score_batch(groups)
    frozen = nlsql.score(snapshot, rule=rule, per_question=True).per_question
    assert [(r.outcome, r.score, r.weakness) for (r,) in rewards] == [
        (q.outcome, q.score, q.weakness) for q in frozen
    ]


@pytest.mark.parametrize(
    "rule", ["bird", "bag", "ordered", "soft-f1", "spider2", "strict", "lenient"]
)
def test_real_predictions_get_the_verdicts_of_their_snapshot(mini_dev_runs, rule):
    for run in ("gpt-4", "meta-llama-3-8b-instruct-2"):
        assert_agrees_with(mini_dev_runs[run], BIRD / "databases", rule)


@pytest.mark.filterwarnings("ignore::nlsql.InputWarning")
def test_so_do_spiders(data):
    spider = DATA / "spider"
    options = {"gold": spider / "dev_gold.sql", "db": spider / "databases", "out": "runs"}
    predictions = spider / "predictions" / "c3.txt"
    (snapshot,) = nlsql.freeze(predictions, rule="spider", skip_missing_db=True, **options)
    assert_agrees_with(snapshot, spider / "databases", "spider")


def test_each_kind_of_candidate_has_its_outcome(shop):
    scorer = nlsql.Scorer(shop, limits=SHORT, extract=True)
    candidates = {
        "```sql\nSELECT count(id) FROM item\n```": "match",
        "SELECT 5": "mismatch",
        "SELECT absent": "pred_error",
        "DELETE FROM item": "pred_error",
        "```sql\n```": "pred_error",
        "SELECT '\ud800'": "pred_error",
        None: "pred_error",
        COUNT + " " * 10**6: "pred_error",
        ENDLESS: "pred_timeout",
        " -- no idea": "no_answer",
        COUNT: "match",
    }
    assert outcomes(scorer, COUNT, *candidates) == list(candidates.values())
    assert set(outcomes(scorer, "SELECT absent", *candidates)) == {"gold_error"}
    assert scorer.score("shop", COUNT, ["SELECT 4"]) == [("match", 1, "no_table", None)]
    assert "no such column" in scorer.score("shop", COUNT, ["SELECT absent"])[0].error


@pytest.mark.parametrize(
    ("rule", "candidate", "outcome"),
    [
        ("bird", COUNTING.format("i + 1"), "mismatch"),
        ("bird", f"SELECT ({ENDLESS}), 2", "mismatch"),
        ("bird", COUNTING.format("1"), "pred_timeout"),
        ("bag", COUNTING.format("1"), "mismatch"),
        ("ordered", f"SELECT 2 UNION ALL SELECT ({ENDLESS})", "mismatch"),
        ("spider", COUNTING.format("1"), "mismatch"),
    ],
)
def test_an_endless_candidate_ends_at_the_row_that_proves_it_wrong(shop, rule, candidate, outcome):
    scorer = nlsql.Scorer(shop, rule=rule, limits=SHORT)
    assert outcomes(scorer, "SELECT id FROM item", candidate) == [outcome]


def test_a_candidate_is_read_until_it_can_match_no_gold(shop):
    scorer = nlsql.Scorer(shop, limits=SHORT)
    golds = ["SELECT 1", "SELECT id, name FROM item", "SELECT id FROM item"]
    candidates = ["SELECT id FROM item WHERE id < 9", COUNTING.format("i + 1"), "VALUES (1), (2)"]
    assert outcomes(scorer, golds, *candidates) == ["match", "mismatch", "mismatch"]


def test_several_golds_and_a_test_suite_are_judged_as_freeze_judges_them():
    make_database("db/shop/shop.sqlite")
    make_database("db/shop/other.sqlite", "CREATE TABLE item(id); INSERT INTO item VALUES (9)")
    golds = [[COUNT], ["SELECT 7", COUNT], ["SELECT absent", COUNT], ["SELECT name FROM item"]]
    candidates = ["SELECT count(id) FROM item", "SELECT 4", "SELECT count(name) FROM item"]
    pairs = [(gold, sql) for gold in golds for sql in candidates]
    run = [{"db_id": "shop", "gold_sql": gold, "prediction": sql} for gold, sql in pairs]
    (snapshot,) = nlsql.freeze(write_jsonl("run.jsonl", run), db="db", out="runs", rule="spider")
    rewards = nlsql.Scorer("db", rule="spider").score_batch(("shop", g, [s]) for g, s in pairs)
    expected = [q.outcome for q in nlsql.score(snapshot, per_question=True).per_question]
    assert [reward.outcome for (reward,) in rewards] == expected
    assert set(expected) == {"match", "mismatch", "pred_error", "gold_error"}


def test_nothing_is_remembered_of_chance_or_of_older_data(shop):
    scorer = nlsql.Scorer(shop)
    assert len({outcomes(scorer, "SELECT 0", "SELECT random() % 2")[0] for _ in range(60)}) == 2
    assert outcomes(scorer, COUNT, "SELECT 4", "SELECT 5000") == ["match", "mismatch"]
    more = "INSERT INTO item(id) " + COUNTING.format("i + 1") + " WHERE i > 4 LIMIT 4996"
    make_database(shop, more)
    assert outcomes(scorer, COUNT, "SELECT 4", "SELECT 5000") == ["mismatch", "match"]


def holding(path, number):
    return make_database(path, f"CREATE TABLE t(a); INSERT INTO t VALUES ({number})")


@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
def test_a_file_of_the_same_size_and_time_is_another_database(replace):
    old, new = holding("old.sqlite", 2), holding("new.sqlite", 3)
    scorer, before = nlsql.Scorer(old), Path(old).stat()
    assert outcomes(scorer, "SELECT a FROM t", "SELECT 2", "SELECT 3") == ["match", "mismatch"]
    replace(new, old)
    os.utime(old, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert outcomes(scorer, "SELECT a FROM t", "SELECT 2", "SELECT 3") == ["mismatch", "match"]


@pytest.fixture
def during_calls():
    """Runs a function every few milliseconds, whenever a call looks for Ctrl-C."""
    handler = signal.getsignal(signal.SIGVTALRM)

    def start(action, interval=0.0):
        signal.signal(signal.SIGVTALRM, lambda *_: action())
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, interval)

    yield start
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, handler)


def test_a_database_that_is_replaced_during_a_call_is_read_again(during_calls):
    old, new = holding("old.sqlite", 2), holding("new.sqlite", 3)
    scorer = nlsql.Scorer(old, limits=nlsql.Limits(timeout=0.7))
    during_calls(lambda: Path(new).replace(old))
    found = outcomes(scorer, "SELECT a FROM t", ENDLESS, "SELECT 2", "SELECT 3")
    assert found == ["pred_timeout", "mismatch", "match"]
    assert outcomes(scorer, "SELECT 3", "SELECT a FROM t") == ["match"]


def test_a_database_that_keeps_changing_is_never_a_reward(shop, during_calls):
    during_calls(Path(shop).touch, 0.005)
    with pytest.raises(nlsql.InputError, match="keeps changing"):
        outcomes(nlsql.Scorer(shop, limits=SHORT), COUNT, ENDLESS)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_queries_that_cannot_be_stopped_do_not_pile_up(shop):
    one_long_step = "SELECT instr(hex(zeroblob(4000000)), hex(zeroblob(2000000)) || '{}')"

    def child():
        scorer = nlsql.Scorer(shop, limits=SHORT, jobs=2)
        stuck = [one_long_step.format(letter) for letter in "uvwxyz"]
        assert outcomes(scorer, COUNT, *stuck[:2], "SELECT 4") == [*["pred_timeout"] * 2, "match"]
        for candidates in (stuck[2:], ["SELECT 2 + 2"]):
            with pytest.raises(nlsql.InputError, match="cannot be stopped"):
                outcomes(scorer, COUNT, *candidates)

    # The queries end with the child.
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


@pytest.mark.parametrize(
    ("content", "reason"),
    [(None, "missing_database"), ("", "corrupt_database"), ("x" * 999, "corrupt_database")],
)
def test_a_broken_set_up_is_never_a_reward(content, reason):
    if content is not None:
        Path("shop.sqlite").write_text(content)
    with pytest.raises(nlsql.InputError) as raised:
        nlsql.Scorer(".").score("shop", COUNT, [COUNT])
    assert raised.value.reason == reason


def right_numbers(scorer, limit):
    candidates = [f"SELECT count(*) + {n} - 4 FROM item" for n in range(limit + 3)]
    rewards = scorer.score(None, f"SELECT {limit}", candidates)
    return [number for number, reward in enumerate(rewards) if reward]


def test_threads_share_one_scorer(shop):
    scorer = nlsql.Scorer(shop)
    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(lambda limit: right_numbers(scorer, limit), range(100)))
    assert found == [[limit] for limit in range(100)]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_uses_the_scorer_that_other_threads_were_using(shop):
    scorer, done = nlsql.Scorer(shop), threading.Event()

    def keep_busy():
        while not done.is_set():
            outcomes(scorer, COUNT, "SELECT random()", "SELECT randomblob(99999)")

    def child(limit):
        assert right_numbers(scorer, limit) == [limit]

    with ThreadPoolExecutor(2) as threads:
        busy = [threads.submit(keep_busy) for _ in range(2)]
        try:
            for limit in range(15):
                process = multiprocessing.get_context("fork").Process(target=child, args=[limit])
                process.start()
                process.join(30)
                process.kill()
                assert process.exitcode == 0
        finally:
            done.set()
    assert [thread.result() for thread in busy] == [None, None]


def test_a_pickled_scorer_keeps_its_settings(shop):
    scorer = pickle.loads(pickle.dumps(nlsql.Scorer(shop, rule="bag")))
    kinds = "SELECT kind FROM item"
    assert outcomes(scorer, kinds, f"{kinds} GROUP BY 1") == ["mismatch"]
