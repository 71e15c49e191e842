import duckdb
import pytest

import nlsql

from support import read_jsonl, write_jsonl

ROWS = 5_000_000
SALES = """
    CREATE TABLE sale AS SELECT i AS id, (hash(i) % 100000)::INT AS customer,
        (hash(i, 1) % 1000000) / 100 AS total, 'item ' || hash(i, 2) % 50000 AS name,
        DATE '2020-01-01' + (hash(i, 3) % 2000)::INT AS day
    FROM range(?) r(i)
"""
SQL = "SELECT * FROM sale"


@pytest.mark.work("Freezing 5M rows from DuckDB", "0.67x", sides=["ours", "peer"])
def test_freezing_a_large_result(race, side):
    with duckdb.connect("sales.duckdb") as connection:
        connection.execute(SALES, [ROWS])
    run = write_jsonl("run.jsonl", [{"gold_rows": [], "pred_sql": SQL}])

    def freeze():
        [snapshot] = nlsql.freeze(run, db="sales.duckdb", out="out", cache=False)
        return read_jsonl(snapshot)[1]["candidates"][0]["frozen"]["row_count"]

    def fetch():
        with duckdb.connect("sales.duckdb", read_only=True) as connection:
            return connection.sql(SQL).to_arrow_table().num_rows

    assert race(freeze if side == "ours" else fetch) == ROWS
