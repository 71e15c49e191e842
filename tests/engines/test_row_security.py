"""PostgreSQL's row security may show a tenant its rows, and may not hide them all."""

import pytest

import nlsql

from support import read_jsonl, write_jsonl

SCHEMA = """
    CREATE ROLE viewer IN ROLE pg_read_all_data;
    CREATE TABLE plain AS SELECT 1 a;
    CREATE TABLE hidden AS SELECT generate_series(1, 9) a;
    CREATE TABLE empty(a int);
    CREATE TABLE own AS SELECT a, a % 3 AS tenant FROM generate_series(1, 10) a;
    CREATE POLICY own ON own USING (tenant = current_setting('app.tenant', true)::int);
    CREATE TABLE exacting AS SELECT * FROM own;
    CREATE POLICY exacting ON exacting USING (tenant = current_setting('app.tenant')::int);
    CREATE TABLE parted(a int) PARTITION BY RANGE (a);
    CREATE TABLE part PARTITION OF parted DEFAULT;
    INSERT INTO parted VALUES (1), (2);
    CREATE POLICY parted ON parted USING (a = current_setting('app.tenant', true)::int);

    CREATE VIEW exempt AS SELECT * FROM hidden;
    CREATE SCHEMA api;
    CREATE VIEW api.hidden AS SELECT * FROM public.hidden;
    CREATE VIEW invoked WITH (security_invoker) AS SELECT * FROM hidden;
    CREATE VIEW counted AS SELECT count(*) a FROM hidden;
    ALTER VIEW counted OWNER TO viewer;
    CREATE VIEW nested AS SELECT * FROM counted;
    CREATE VIEW own_view AS SELECT * FROM own;
    ALTER VIEW own_view OWNER TO viewer;
    CREATE FUNCTION as_caller() RETURNS SETOF own LANGUAGE plpgsql
        AS 'BEGIN RETURN QUERY SELECT * FROM own; END';
    CREATE TABLE members AS SELECT 1 a;
    CREATE FUNCTION as_owner() RETURNS SETOF members SECURITY DEFINER LANGUAGE sql
        AS 'SELECT * FROM members';
"""
GUARDED = ("hidden", "empty", "own", "exacting", "parted", "part", "members")


@pytest.fixture(scope="module")
def url(postgresql):
    url = postgresql.create("guarded")
    enable = (f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY" for table in GUARDED)
    postgresql.run("guarded", SCHEMA, *enable)
    return url


def as_tenant(url, tenant):
    return f"{url}&options=-c%20app.tenant%3D{tenant}"


@pytest.mark.parametrize(
    ("source", "table"),
    [
        *((name, name) for name in ("hidden", "own", "exacting", "parted")),
        *((view, "hidden") for view in ("invoked", "counted", "nested")),
        ('exempt, public."hidden"', "hidden"),
        ("own_view", "own"),
        ("as_caller()", "own"),
        ("plain WHERE a NOT IN (SELECT a FROM hidden)", "hidden"),
        ("plain WHERE 1 / (SELECT count(*) FROM hidden) = 0", "hidden"),
    ],
)
def test_a_table_with_every_row_hidden_is_refused(url, execute, source, table):
    with pytest.raises(nlsql.InputError) as raised:
        execute(f"SELECT count(*) FROM {source}", db=url)
    assert (raised.value.reason, raised.value.details["table"]) == ("hidden_rows", table)


def test_a_tenant_sees_its_rows_and_a_hidden_table_that_is_not_read_is_no_matter(url, execute):
    counts = {"plain": 1, "empty": 0, "own": 4, "exacting": 4, "own_view": 4, "parted": 1}
    counts |= {"exempt": 9, "api.hidden": 9, "as_caller()": 4, "as_owner()": 1}
    counts |= {"own WHERE a = 2": 0}
    queries = [f"SELECT count(*) FROM {source}" for source in counts]
    *ended, bad = execute(*queries, "SELECT a / 0 FROM own", db=as_tenant(url, 1))
    assert [candidate["rows"] for candidate in ended] == [[[n]] for n in counts.values()]
    assert bad["error_kind"] == "sql"


def test_no_tenant_gets_anothers_cached_rows(url, postgresql):
    question = {"gold_sql": "SELECT count(*) FROM own", "candidates": [{"sql": "SELECT 1"}]}
    run = write_jsonl("run.jsonl", [question])

    def count(db):
        [snapshot] = nlsql.freeze(run, db=db, out="out", data_version="1")
        return read_jsonl(snapshot)[1]["gold_rows"][0][0]

    assert [count(as_tenant(url, 1)), count(as_tenant(url, 2))] == [4, 3]
    try:
        for tenant, rows in [(1, 4), (2, 3)]:
            postgresql.run(None, f"ALTER ROLE reader IN DATABASE guarded SET app.tenant = {tenant}")
            assert count(url) == rows
        postgresql.run("guarded", "CREATE POLICY wider ON own USING (true)")
        assert count(url) == 10
    finally:
        postgresql.run(None, "ALTER ROLE reader IN DATABASE guarded RESET ALL")
        postgresql.run("guarded", "DROP POLICY IF EXISTS wider ON own")
