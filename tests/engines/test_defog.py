"""defog's suite, whose golds read the clock, on a real PostgreSQL."""

import re
import warnings
from datetime import UTC, datetime, timedelta

import pytest

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from support import write_jsonl

FILES = ["questions_gen", "instruct_basic", "instruct_advanced"]


@pytest.fixture(scope="module")
def defog(postgresql, data):
    for dump in sorted((data / "defog/databases").glob("*.sql")):
        postgresql.create(f"defog_{dump.stem}")
        # Or the plans, and so the order of ties, would change when autovacuum gets to it.
        postgresql.run(f"defog_{dump.stem}", dump.read_text(), "RESET ALL", "ANALYZE")
    return postgresql.url("defog_{db_id}")


@pytest.mark.parametrize("name", FILES)
def test_its_golds_match_themselves_and_one_moment_gives_one_snapshot(defog, data, name):
    gold = data / f"defog/{name}_postgres.csv"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(joined by ';'|quote)", nlsql.InputWarning)
        questions = read_gold(gold).questions
        answers = [{"question_id": q.id, "predicted_sql": q.golds[-1].sql} for q in questions]
        run = write_jsonl("run.jsonl", answers)
        # The dumps date their rows from the day on which they are loaded.
        today = datetime.now(UTC)
        first, second, later = (
            nlsql.freeze(run, gold=gold, db=defog, out=out, as_of=as_of, cache=False)[0]
            for out, as_of in [("a", today), ("b", today), ("c", today + timedelta(days=400))]
        )
    score = nlsql.score(first)
    assert score.matched == score.questions == len(questions)
    assert first.read_bytes() == second.read_bytes()

    now, then = (read_snapshot(path).questions for path in (first, later))
    pinned = {q.id for q in now if q.gold.executed_sql}
    reads_clock = re.compile(r"(?i)current_(date|time)|now\(|\bage\([^,()]*\)")
    assert pinned == {q.id for q in now if reads_clock.search(q.gold.sql)}
    moved = {a.id for a, b in zip(now, then, strict=True) if a.gold.result != b.gold.result}
    print(name, len(now), len(pinned), len(moved))
    assert moved
    assert moved <= pinned
