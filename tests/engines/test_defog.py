"""defog's suite, whose golds read the clock, on a real PostgreSQL."""

import re
from datetime import UTC, datetime, timedelta

import pytest

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from support import write_jsonl

READS_CLOCK = re.compile(r"(?i)current_(date|time)|now\(|\bage\([^,()]*\)")


@pytest.mark.filterwarnings("ignore:.*(joined by ';'|quote)")
@pytest.mark.parametrize("name", ["questions_gen", "instruct_basic", "instruct_advanced"])
def test_its_golds_match_themselves_and_one_moment_gives_one_snapshot(defog, data, name):
    gold = data / f"defog/{name}_postgres.csv"
    # The dumps date their rows from the day on which they are loaded.
    today = datetime.now(UTC)

    def freeze(questions, out, as_of=today):
        answers = [{"question_id": q.id, "predicted_sql": q.golds[-1].sql} for q in questions]
        run = write_jsonl("run.jsonl", answers)
        options = {"as_of": as_of, "cache": False, "allow_missing": True}
        return nlsql.freeze(run, gold=gold, db=defog, out=out, **options)[0]

    questions = read_gold(gold).questions
    whole = freeze(questions, "whole")
    assert nlsql.score(whole).matched == len(questions)

    timed = [question for question in questions if READS_CLOCK.search(question.gold.sql)]
    changed = [q.id for q in read_snapshot(whole).questions if q.gold.executed_sql]
    assert changed == [question.id for question in timed]
    first, second = freeze(timed, "first"), freeze(timed, "second")
    assert first.read_bytes() == second.read_bytes()
    later = freeze(timed, "later", today + timedelta(days=400))
    now, then = ([q.gold.result for q in read_snapshot(run).questions] for run in (first, later))
    assert now != then
