import pytest

import nlsql

from support import make_database, read_jsonl, write_jsonl


@pytest.fixture
def shop():
    return make_database("db/shop.sqlite")


@pytest.fixture
def execute(shop):
    """Runs queries in turn on one connection, and returns what the snapshot says of each."""

    def execute(*queries, db=shop, jobs=1, cache=True, **limits):
        def progress(_, total):
            execute.ran = total

        execute.ran = 0
        question = {"gold_rows": [], "candidates": [{"sql": sql} for sql in queries]}
        [snapshot] = nlsql.freeze(
            write_jsonl("run.jsonl", [question]),
            db=db,
            out="out",
            jobs=jobs,
            cache=cache,
            limits=nlsql.Limits(**limits),
            progress=progress,
        )
        return read_jsonl(snapshot)[1]["candidates"]

    return execute
