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


@pytest.fixture(scope="session")
def defog(postgresql, data):
    for dump in sorted((data / "defog/databases").glob("*.sql")):
        postgresql.create(f"defog_{dump.stem}")
        # Or the plans, and so the order of ties, would change when autovacuum gets to it.
        postgresql.run(f"defog_{dump.stem}", dump.read_text(), "RESET ALL", "ANALYZE")
    return postgresql.url("defog_{db_id}")
