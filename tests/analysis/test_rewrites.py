"""Each built-in rewrite changes what it should, and not a byte more."""

import re
from pathlib import Path

import pytest

import nlsql

from support import make_database, write_jsonl

PEOPLE = """
CREATE TABLE person(id INTEGER PRIMARY KEY, first TEXT, last TEXT, city TEXT, age INTEGER);
INSERT INTO person VALUES
    (1, 'Ada', 'King', 'Oslo', 36), (2, 'Bo', 'O''Hara', 'Oslo', NULL), (3, 'Cy', 'Ng', NULL, 51);
CREATE TABLE pet(owner INTEGER, name TEXT, kind TEXT, [odd "name] TEXT);
INSERT INTO pet VALUES (1, 'Tom', 'cat', 'X'), (3, 'Kit', 'Cat', 'Y');
"""


def read_cases():
    text = Path(__file__).with_name("rewrites.sql").read_text(encoding="utf-8")
    for section in re.split(r"(?m)^== ", text)[1:]:
        name, *cases = section.strip().split("\n\n")
        for case in cases:
            before, _, after = case.partition("\n=>\n")
            yield name, before, after or None


CASES = list(read_cases())


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """Every built-in, tried on every case."""
    folder = tmp_path_factory.mktemp("rewrites")
    db = make_database(folder / "people.sqlite", PEOPLE)
    lines = [{"gold_sql": "SELECT 0", "candidates": [{"sql": sql}]} for _, sql, _ in CASES]
    with pytest.warns(nlsql.InputWarning, match="fences"):
        run = nlsql.freeze(
            write_jsonl(folder / "run.jsonl", lines), db=db, out=folder / "out", cache=False
        )
    return {gain.name: gain for gain in nlsql.ceiling(run, db=db, cache=False).rewrites}


@pytest.mark.parametrize(("position", "case"), list(enumerate(CASES)), ids=[c[0] for c in CASES])
def test_a_rewrite_gives_its_pair(tried, position, case):
    name, _, after = case
    trials = [trial for trial in tried[name].trials if trial.question_id == str(position)]
    assert [trial.after for trial in trials] == ([after] if after else [])


def test_every_rewrite_has_a_directive_and_cases_of_both_kinds(tried):
    kinds = {(name, after is None) for name, _, after in CASES}
    assert kinds == {(name, is_unfit) for name in tried for is_unfit in (True, False)}
    assert all(gain.directive for gain in tried.values())


def test_sql_that_ran_still_runs_after_any_rewrite(tried):
    trials = [trial for gain in tried.values() for trial in gain.trials]
    assert [t for t in trials if t.new_outcome == "pred_error" != t.old_outcome] == []
