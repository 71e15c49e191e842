import hashlib
from pathlib import Path

import pytest

from nlsql import InputError, InputWarning
from nlsql.importers.gold import read_gold
from nlsql.pipeline.runs.questions import read_pool
from nlsql.pipeline.steps.fewshot import Example, ExamplePool
from nlsql.pipeline.steps.task import Task

from support import BIRD, MINI_DEV, write_csv, write_jsonl

QUESTIONS = [
    "Which film has the longest running time?",
    "What's the average salary of the nurses in ward 7?",
    "How many invoices have a total > 20?",
    "有多少用户？",
]


def pool_of(questions=QUESTIONS, model=None, directory=None):
    records = [{"question": text, "SQL": f"SELECT {n}"} for n, text in enumerate(questions)]
    return read_pool(write_jsonl("pool.jsonl", records), model, directory)


def task(question, question_id="q1"):
    return Task(question_id, "shop", question)


def tasks_in(gold):
    return [Task(q.id, q.db_id, q.text) for q in read_gold(gold).questions]


def test_no_dev_in_fewshot(data):
    """BIRD's training split is a clean pool for its dev split, and any part of dev is not."""
    dev, mini_dev = BIRD / "dev" / "dev.json", MINI_DEV / "mini_dev_sqlite.json"
    pool, tasks = read_pool(BIRD / "train.parquet", None), tasks_in(dev)
    assert (len(pool.examples), len(tasks)) == (9428, 1534)
    assert not {example.db_id for example in pool.examples} & {each.db_id for each in tasks}
    assert pool.check(tasks) == []
    assert pool.check(tasks_in(mini_dev)) == []

    planted = ExamplePool(
        [*pool.examples, Example(tasks[700].question.upper(), "SELECT 1")], "", None
    )
    with pytest.raises(InputError, match="entry 9428: evaluation question 700 is in the few-shot"):
        planted.check(tasks)
    with pytest.raises(InputError, match="is in the few-shot pool"):
        read_pool(mini_dev, None).check(tasks)


@pytest.mark.parametrize(
    ("question", "line"),
    [
        ("  which FILM has the\nlongest\u00a0running time ", 1),
        ("Which ﬁlm has the long\u00adest running-time.", 1),
        ("What’s the average salary of the nurses in ward ７ ?", 2),
        ("How many invoices have a total>20", 3),
        ("有多少 用户?", 4),
    ],
)
def test_a_question_in_the_pool_stops_the_run_and_names_the_place(question, line):
    with pytest.raises(InputError) as raised:
        pool_of().check([task("Who?", "q0"), task(question), task(QUESTIONS[0], "q2")])
    assert str(raised.value).startswith(f"pool.jsonl, line {line}: evaluation question q1 is in")
    assert raised.value.reason == "fewshot_leak"
    assert raised.value.details["question_ids"] == ["q1", "q2"]


def test_a_near_duplicate_is_a_warning():
    tasks = [task(QUESTIONS[1].replace("7", "9")), task("Which film won?", "q2"), task("?", "q3")]
    with pytest.warns(InputWarning, match=r"of 1 evaluation question, .*: q1 \(line 2\)$"):
        assert pool_of().check(tasks) == [("q1", 1, pytest.approx(9 / 11))]


def test_a_sign_or_a_vowel_makes_another_question():
    assert pool_of(["total > 20", "काम"]).check([task("total < 20"), task("कीम", "q2")]) == []


def test_the_pool_has_its_files_sha256():
    assert pool_of().sha256 == hashlib.sha256(Path("pool.jsonl").read_bytes()).hexdigest()


def test_a_pool_may_be_a_table():
    rows = [["Question", "SQL", "Database", "Evidence"], ["Why? ", "SELECT 1", "shop", " Since."]]
    pool = read_pool(write_csv("pool.csv", rows), None)
    assert pool.examples == [Example("Why?", "SELECT 1", "shop", "Since.")]


def test_an_example_needs_its_question():
    with pytest.raises(InputError, match="line 2: the example has no question"):
        pool_of(["Why?", " "])


def test_the_nearest_examples_come_first_and_none_twice(default_embedder):
    pool = pool_of([*QUESTIONS, QUESTIONS[1].upper()], default_embedder)
    asked = task("What is the mean pay of hospital staff?")
    assert [example.sql for example in pool.nearest(asked, 1)] == ["SELECT 1"]
    assert sorted(example.question for example in pool.nearest(asked, 9)) == sorted(QUESTIONS)
    assert pool.nearest(asked, 0) == []


def test_no_question_is_embedded_twice_even_after_a_failure():
    class Failing:
        name = identity = "failing"

        def __init__(self, limit):
            self.limit, self.texts = limit, []

        def embed(self, texts):
            if len(self.texts) >= self.limit:
                raise ConnectionError
            self.texts += texts
            return [[1, len(text)] for text in texts]

    questions = [f"question {n}" for n in range(300)]
    first, second, third = Failing(100), Failing(999), Failing(999)
    with pytest.raises(ConnectionError):
        pool_of(questions, first, Path("store")).nearest(task("Why?"), 1)
    pool_of(questions, second, Path("store")).nearest(task("Why?"), 1)
    assert first.texts
    assert sorted(first.texts + second.texts) == sorted([*questions, "Why?"])
    pool_of([*questions, "new"], third, Path("store")).nearest(task("Why?"), 1)
    assert third.texts == ["new", "Why?"]
