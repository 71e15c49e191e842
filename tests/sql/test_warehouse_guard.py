"""What may be sent to an engine that has no read-only transaction, in each dialect's own lexing."""

import pytest

from nlsql.engines.connection import QueryError, require_pure_query
from nlsql.sql.catalog import Catalog, Relation
from nlsql.sql.mentions import tables_in
from nlsql.sql.reads.lists import Checker

SENT = {
    "snowflake": [
        "SELECT 1 // it's; DROP TABLE t",
        "SELECT $$a'; DROP TABLE t$$, $1 FROM t",
        r"SELECT 'it\'s; DROP TABLE t'",
        "SELECT v:a[0]::text, [1, 2], SYSTEM$TYPEOF(v) FROM t, TABLE(FLATTEN(v));",
        "SELECT name AS procedure FROM TABLE('t') UNPIVOT (v FOR key IN (a, b))",
        "SELECT 1 -- one\r\n, 2",
    ],
    "bigquery": [
        "SELECT 1 # it's; DROP TABLE t",
        "SELECT '''a'; DROP TABLE t''', \"\"\"\";\"\"\"",
        r"SELECT r'\';', rb'a;', `a\`;`, [';'][OFFSET(0)]",
        "FROM d.t |> SET a = 1 |> DROP index |> RENAME b AS c",
    ],
    "trino": [r"SELECT 'C:\', ARRAY[';']", "SELECT * FROM TABLE(sequence(1, 3))", "VALUES 1"],
    "clickhouse": ["SELECT 1 # ; DROP TABLE t", "SELECT $a$;$a$ /* /* */ ; */, [';']"],
    "other": ["SELECT a ->> 'b', replace(a, 'x', ';') FROM t"],
}
WRITES = {
    "snowflake": [
        "SELECT 1 // '\n; DROP TABLE t --'",
        r'SELECT 1 AS "a\"; DROP TABLE t --"',
        "SELECT [1; DROP TABLE t --]",
        "SELECT $a$; DROP TABLE t --$a$",
        "SELECT 1 /* /* */; DROP TABLE t -- */",
        "SELECT 1 -- \r'\n; DROP TABLE t --'",
        "SELECT 1 ->> DELETE FROM t",
        "SELECT s.nextval",
        "SELECT * FROM TABLE(GETNEXTVAL(s))",
        "UNDROP TABLE t",
        "ALTER WAREHOUSE w SUSPEND",
    ],
    "bigquery": [
        "SELECT 1 # '\n; DROP TABLE t --'",
        "SELECT ''' ' '''; DROP TABLE t --'",
        "EXPORT DATA OPTIONS (uri = 'x') AS SELECT 1",
        "DELETE d.t WHERE true",
        "FROM d.t |> CREATE TABLE d.u",
    ],
    "trino": [r"SELECT 'a\'; DROP TABLE t --'", "EXPLAIN ANALYZE DELETE FROM t"],
    "clickhouse": ["SELECT 1 INTO OUTFILE 'x'", "SELECT $a$; DROP TABLE t"],
    "other": ["SELECT 1 DROP TABLE t", r"SELECT 'a\''; DROP TABLE t --'"],
}
UNSENT = {
    "snowflake": [
        "SELECT 1 ->> SELECT * FROM $1",
        "SELECT SYSTEM$CANCEL_ALL_QUERIES(1)",
        "SELECT IDENTIFIER('system$wait')(1)",
        "WITH p AS PROCEDURE () RETURNS INT LANGUAGE SQL AS $$ 1 $$ CALL p()",
        "SELECT * FROM TABLE(d.s.clean_up())",
        "SELECT $1 FROM @files",
        "CALL p()",
        "EXECUTE IMMEDIATE 'SELECT 1'",
        "SHOW TABLES",
    ],
    "bigquery": [
        "DECLARE x INT64; SELECT x",
        "BEGIN SELECT 1; END",
        "SELECT * FROM EXTERNAL_QUERY('c', 'SELECT 1')",
    ],
    "trino": [
        "SELECT * FROM TABLE(pg.system.query(query => 'SELECT 1'))",
        "WITH SESSION query_max_run_time = '9h' SELECT 1",
    ],
    "clickhouse": ["SELECT * FROM file('x')", "SELECT 1 SETTINGS readonly = 0"],
    "other": ["SELECT 1 EXEC p"],
}


def each(table):
    return [(dialect, sql) for dialect, texts in table.items() for sql in texts]


def refusal(sql, dialect):
    try:
        require_pure_query(sql, dialect)
    except QueryError as error:
        return error.kind
    return None


@pytest.mark.parametrize(
    ("dialect", "sql", "kind"),
    [
        (*case, kind)
        for table, kind in ((SENT, None), (WRITES, "write"), (UNSENT, "sql"))
        for case in each(table)
    ],
)
def test_only_one_query_that_reads_is_sent(dialect, sql, kind):
    assert refusal(sql, dialect) == kind


@pytest.mark.parametrize(
    ("dialect", "sql", "tables"),
    [
        ("snowflake", 'SELECT * FROM a JOIN s."b", d.s.c', {"A", "S.b", "D.S.C"}),
        ("snowflake", "create view v(a) as select a from t", {"T"}),
        ("bigquery", "SELECT * FROM `my-p.D.T`, my-p.d.u, UNNEST(x)", {"my-p.D.T", "my-p.d.u"}),
        ("trino", 'SELECT * FROM "Hive".s.T', {"hive.s.t"}),
        ("trino", "", set()),
        ("trino", "SELECT FROM (", set()),
    ],
)
def test_tables_are_named_as_the_engine_stores_them(dialect, sql, tables):
    assert {".".join(name) for name in tables_in(sql, dialect)} == tables


@pytest.mark.parametrize(
    ("dialect", "sql", "found"),
    [
        ("snowflake", "SELECT $2 FROM person", "forbidden"),
        ("snowflake", "SELECT $1 FROM person", None),
        ("snowflake", "SELECT p.$2:a FROM person p", "forbidden"),
        ("snowflake", "SELECT (SELECT $2) FROM person a, person b", "doubt"),
        ("snowflake", "SELECT OBJECT_CONSTRUCT(*) FROM shop..person", "forbidden"),
        ("snowflake", "SELECT * EXCLUDE email FROM person", None),
        ("snowflake", "SELECT * FROM TABLE('person')", "doubt"),
        ("bigquery", "SELECT TO_JSON_STRING(p) FROM `SHOP.PUBLIC.PERSON` p", "forbidden"),
        ("bigquery", "FROM PERSON |> WHERE email = 'a' |> SELECT id", "forbidden"),
        ("bigquery", "SELECT id FROM `PUBLIC.PERS*`", "doubt"),
        ("trino", "SELECT b FROM person p(a, b)", "forbidden"),
        ("clickhouse", "SELECT (1, 'a') IN PERSON", "forbidden"),
    ],
)
def test_must_not_read_knows_each_dialects_ways_to_a_column(dialect, sql, found):
    person = Relation("PUBLIC", "PERSON", ("ID", "EMAIL"))
    catalog = Catalog(relations=(person,), database="SHOP", search_path=("PUBLIC",))
    findings = Checker(catalog, dialect, ["PERSON.EMAIL"], []).check(sql, [], ["PERSON.EMAIL"])
    assert ("forbidden" if findings.forbidden else findings.doubt and "doubt") == found
