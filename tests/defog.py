"""defog's questions in a warehouse's dialect, beside the same questions on PostgreSQL."""

from datetime import UTC, datetime
from typing import NamedTuple

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.snapshot.file import read_snapshot

from support import DATA, write_jsonl


class Agreement(NamedTuple):
    """Lists of questions. Each list is a part of the one before."""

    questions: list
    ran: list
    comparable: list
    """PostgreSQL's file asks them in the same words."""
    agreed: list


def tables_of(postgresql, database):
    """Each table's name, its columns' names and types, and its rows."""
    listed = """
        SELECT table_schema, table_name, json_object_agg(column_name, udt_name ORDER BY ordinal_position)
        FROM information_schema.columns WHERE table_schema IN ('public', 'consumer_div') GROUP BY 1, 2
    """
    for schema, table, columns in postgresql.run(database, listed):
        yield table, columns, postgresql.run(database, f'SELECT * FROM {schema}."{table}"')


def agreement(dialect, db, postgresql_db):
    """A question agrees if any of its golds gives the rows of any of PostgreSQL's."""
    today = datetime.now(UTC)  # The dumps date their rows from the day on which they are loaded.

    def frozen(dialect, db):
        questions = read_gold(gold := DATA / f"defog/questions_gen_{dialect}.csv").questions
        answers = [{"question_id": q.id, "predicted_sql": q.gold.sql} for q in questions]
        run = write_jsonl(f"{dialect}.jsonl", answers)
        [snapshot] = nlsql.freeze(run, gold=gold, db=db, out="out", as_of=today)
        return read_snapshot(snapshot).questions

    def agrees(ours):
        theirs = on_postgresql[ours.db_id, ours.text]
        each = ((a.rows, b.rows) for a in ours.golds if a.rows for b in theirs.golds)
        return any(nlsql.compare_results(a.values(), b.values(), "strict").match for a, b in each)

    on_postgresql = {(q.db_id, q.text): q for q in frozen("postgres", postgresql_db)}
    questions = frozen(dialect, db)
    ran = [question for question in questions if question.gold.rows]
    comparable = [q for q in ran if (q.db_id, q.text) in on_postgresql]
    return Agreement(questions, ran, comparable, list(filter(agrees, comparable)))
