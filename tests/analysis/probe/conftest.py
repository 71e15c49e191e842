import sqlite3
from contextlib import closing

import pytest


@pytest.fixture(scope="session")
def replay():
    """Runs a finding's script in Python's own SQLite, and returns both results."""

    def run(script):
        statements = [""]
        for line in script.splitlines(keepends=True):
            statements[-1] += line
            statements += [""] * sqlite3.complete_statement(statements[-1])
        *setup, gold, prediction = filter(str.strip, statements)
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.executescript("".join(setup))
            assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            for (table,) in connection.execute("SELECT name FROM sqlite_schema").fetchall():
                try:
                    orphans = connection.execute(
                        "SELECT * FROM pragma_foreign_key_check(?)", [table]
                    )
                    assert orphans.fetchall() == []
                except sqlite3.OperationalError as error:
                    # Real schemas have keys that refer to a column which is not unique.
                    if "mismatch" not in str(error) and "no such table" not in str(error):
                        raise
            return [connection.execute(sql).fetchall() for sql in (gold, prediction)]

    return run
