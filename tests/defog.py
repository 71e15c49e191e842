"""defog's questions in a warehouse's dialect, beside the same questions on PostgreSQL."""

from datetime import UTC, datetime
from typing import NamedTuple

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from support import DATA, write_jsonl


class Agreement(NamedTuple):
    questions: int
    ran: int
    comparable: int
    """Those that ran, and that PostgreSQL's file asks in the same words."""
    differing: list[str]
    """The ids of those for which no gold gives the rows of any of PostgreSQL's golds."""


def agreement(dialect, db, postgresql_db):
    today = datetime.now(UTC)  # The dumps date their rows from the day on which they are loaded.
    theirs = {(q.db_id, q.text): _results(q) for q in _frozen("postgres", postgresql_db, today)}
    questions = _frozen(dialect, db, today)
    ran = [question for question in questions if question.gold.rows]
    comparable = [q for q in ran if (q.db_id, q.text) in theirs]
    differing = [q.id for q in comparable if not _results(q) & theirs[q.db_id, q.text]]
    return Agreement(len(questions), len(ran), len(comparable), differing)


def _frozen(dialect, db, as_of):
    questions = read_gold(gold := DATA / f"defog/questions_gen_{dialect}.csv").questions
    answers = [{"question_id": q.id, "predicted_sql": q.gold.sql} for q in questions]
    run = write_jsonl(f"{dialect}.jsonl", answers)
    [snapshot] = nlsql.freeze(run, gold=gold, db=db, out="out", as_of=as_of)
    return read_snapshot(snapshot).questions


def _results(question):
    """Each gold's rows as a set, with numbers to six digits."""
    each = (gold.rows.values() for gold in question.golds if gold.rows)
    return {frozenset(tuple(map(_cell, row)) for row in rows) for rows in each}


def _cell(value):
    if isinstance(value, dict) and "$decimal" in value:
        value = float(value["$decimal"])
    return f"{value:.6g}" if isinstance(value, int | float) else str(value)
