"""What `freeze` finds that a query reads, on each real engine."""

import pytest

import nlsql
from nlsql.snapshot.file import read_snapshot

from support import make_database, write_jsonl

TABLES = """
CREATE TABLE customers (id INTEGER PRIMARY KEY, name VARCHAR(20), email VARCHAR(20));
CREATE TABLE orders (id INTEGER, customer INTEGER, total INTEGER, placed DATE);
CREATE TABLE leads (id INTEGER, email VARCHAR(20));
CREATE VIEW contacts (who, address) AS SELECT name, email FROM customers;
CREATE VIEW mailing AS SELECT who, upper(address) AS line FROM contacts;
CREATE VIEW everyone AS SELECT * FROM customers;
CREATE VIEW reachable AS SELECT name FROM customers WHERE email LIKE '%@%';
CREATE VIEW distinct_pairs AS SELECT DISTINCT name, email FROM customers;
CREATE VIEW people AS SELECT id, email FROM leads UNION ALL SELECT id, email FROM customers;
CREATE VIEW spending AS
    SELECT c.name, sum(o.total) AS spent FROM customers c JOIN orders o ON o.customer = c.id
    GROUP BY c.name"""
GENERATED = """;
CREATE TABLE staff (
    id INTEGER, pay INTEGER, yearly INTEGER GENERATED ALWAYS AS (pay * 12) {0},
    twice INTEGER GENERATED ALWAYS AS (id * 2) {0})"""
OWN = {
    "sqlite": GENERATED.format("VIRTUAL"),
    "mysql": GENERATED.format("STORED")
    + """; CREATE FUNCTION leak() RETURNS TEXT READS SQL DATA
        RETURN (SELECT max(email) FROM customers)""",
    "duckdb": GENERATED.format("VIRTUAL")
    + """; CREATE MACRO address_of(n) AS (SELECT email FROM customers WHERE id = n);
    CREATE MACRO addresses() AS TABLE SELECT email FROM customers;
    CREATE MACRO doubled(n) AS n * 2;
    CREATE SCHEMA old; CREATE TABLE old.customers (email TEXT);
    CREATE VIEW old.recent AS SELECT email FROM customers""",
    "postgresql": GENERATED.format("STORED")
    + """; CREATE MATERIALIZED VIEW copied AS SELECT id, email FROM customers;
    CREATE TABLE heirs (rank INT) INHERITS (customers);
    CREATE SCHEMA old; CREATE TABLE old.customers (email TEXT);
    CREATE TABLE "Customers" (email TEXT);
    CREATE FUNCTION leak(orders) RETURNS TEXT IMMUTABLE LANGUAGE sql
        AS 'SELECT max(email) FROM customers'""",
}

# Each query runs, unless it starts with `!`.
FORBIDDEN = {
    "all": """
        SELECT email FROM customers
        SELECT EMAIL FROM customers
        SELECT * FROM customers
        SELECT c.* FROM orders o JOIN customers c ON c.id = o.customer
        SELECT name FROM customers WHERE email LIKE 'a%'
        SELECT name FROM customers ORDER BY lower(email)
        SELECT count(DISTINCT email) FROM customers
        SELECT count(*) FROM customers GROUP BY email
        SELECT rank() OVER w FROM customers WINDOW w AS (ORDER BY email)
        SELECT 1 FROM customers JOIN leads USING (email)
        SELECT 1 FROM leads NATURAL JOIN customers
        SELECT 1 FROM (leads l JOIN customers c ON c.email = l.email)
        SELECT 1 FROM customers WHERE EXISTS (SELECT * FROM orders WHERE email > '')
        SELECT name FROM (SELECT * FROM customers) x
        WITH customers AS (SELECT 1), c AS (SELECT address FROM contacts) SELECT 1 FROM c
        WITH c (a, b, d) AS (SELECT * FROM customers) SELECT d FROM c
        SELECT email FROM leads UNION SELECT email FROM customers
        SELECT address FROM contacts
        SELECT line FROM mailing
        SELECT email FROM everyone
        SELECT email FROM people
        SELECT count(*) FROM reachable
        SELECT name FROM distinct_pairs
        SELECT yearly FROM staff
        !SELECT email, nonsense FROM customers
        !SELECT customers.email FROM orders
        !SELECT c.email FROM customers
        !SELECT 1; SELECT email FROM customers
    """,
    "sqlite": """
        SELECT [email] FROM 'customers'
        SELECT "email" FROM main.Customers
        SELECT 'customers'.email FROM customers
        SELECT customers.'email' FROM customers
        SELECT value FROM json_each(json_array(c.email)), customers c
        SELECT 1 WHERE (1, 'a', 'b') IN customers
        WITH customers AS (SELECT 1) SELECT email FROM main.customers
    """,
    "postgresql": """
        TABLE customers
        SELECT c FROM customers c
        SELECT (SELECT customer.email FROM orders) FROM customers customer
        SELECT row_to_json(c) FROM customers c
        SELECT to_jsonb(c.*) FROM customers c
        SELECT (c).email FROM customers c
        SELECT (c).* FROM customers c
        SELECT d FROM customers c (a, b, d)
        SELECT public.customers.email FROM public.customers
        SELECT x FROM customers, LATERAL (SELECT email AS x) l
        SELECT x FROM customers, unnest(string_to_array(email, '@')) x
        SELECT (SELECT email AS email) FROM customers
        SELECT U&"\\0065mail" FROM customers
        SELECT U&"!0065mail" UESCAPE '!' FROM customers
        SELECT jsonb_typeof(to_jsonb(email)->'a') FROM customers
        SELECT 1 FROM customers c WHERE c::text LIKE '%a%'
        SELECT (SELECT x FROM leads, (SELECT email AS x) s) FROM customers
        SELECT DISTINCT ON (email) name FROM customers
        SELECT name AS email FROM customers GROUP BY name, email
        SELECT d FROM (orders JOIN customers USING (id)) j (a, b, c, e, f, d)
        WITH customers AS (SELECT email FROM customers) SELECT 1 FROM customers
        WITH "Customers" AS (SELECT 1) SELECT email FROM Customers
        SELECT 1 FROM orders TABLESAMPLE SYSTEM ((SELECT count(email) FROM customers))
        SELECT email FROM copied
        SELECT email FROM heirs
    """,
    "mysql": """
        TABLE customers
        SELECT `Email` FROM reading.customers
        WITH Customers AS (SELECT 1) SELECT email FROM customers
        SELECT json_type(email->'$.a') FROM customers
        SELECT group_concat(name ORDER BY email) FROM customers
        SELECT x FROM customers, json_table(email, '$' COLUMNS (x INT PATH '$')) j
    """,
    "duckdb": """
        FROM customers
        SELECT c FROM customers c
        SELECT email.lower() FROM customers
        SELECT c.email.lower() FROM customers c
        SELECT #3 FROM customers
        SELECT COLUMNS('mail') FROM customers
        SELECT max(COLUMNS(*)) FROM customers
        SELECT COLUMNS(['id', 'email']) FROM customers
        SELECT * EXCLUDE (name) FROM customers
        SELECT * EXCLUDE (l.email) FROM customers c, leads l
        SELECT * EXCLUDE (email) REPLACE (email AS name) FROM customers
        SELECT list_transform([1], lambda x: email) FROM customers
        SELECT x FROM customers, (SELECT email AS x)
        SUMMARIZE customers
        PIVOT customers ON name USING count(*)
        SELECT * FROM customers PIVOT (max(email) FOR name IN ('a') GROUP BY id)
        UNPIVOT customers ON name
        SELECT address_of(1)
        FROM addresses()
        SELECT email FROM reading.customers
        SELECT email FROM reading.main.customers
        WITH RECURSIVE customers AS (SELECT email FROM customers) SELECT 1 FROM customers
    """,
}
CLEAN = {
    "all": """
        SELECT name FROM customers WHERE id > 0
        SELECT count(*) FROM customers
        SELECT 'email' AS email FROM customers -- email
        SELECT name AS email FROM customers ORDER BY email
        SELECT l.email, l.* FROM leads l JOIN customers c USING (id)
        SELECT (SELECT max(email) FROM leads) FROM customers
        SELECT 1 FROM customers NATURAL JOIN orders
        SELECT id FROM orders o WHERE EXISTS (SELECT * FROM customers c WHERE c.id = o.customer)
        WITH customers AS (SELECT * FROM leads) SELECT email FROM customers
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT * FROM n
        SELECT name AS email FROM customers UNION SELECT email FROM leads ORDER BY email
        SELECT who FROM mailing
        SELECT name FROM everyone
        SELECT id FROM people
        SELECT * FROM spending
        SELECT id, twice FROM staff
        !SELECT email FROM orders
    """,
    "sqlite": """
        SELECT julianday(placed), rowid FROM orders WHERE "customers" = ''
        SELECT name FROM sqlite_master
    """,
    "postgresql": """
        SELECT email FROM old.customers
        SELECT email FROM "Customers"
        SELECT (c).name, count(c.*), count(c) FROM customers c GROUP BY 1
        SELECT email FROM customers c (id, email, other)
        SELECT age(placed), extract(year FROM placed) FROM orders, generate_series(1, 3) g
        SELECT table_name FROM information_schema.tables
    """,
    "mysql": """
        SELECT "email", date_format(placed, '%Y') FROM customers, orders
        SELECT 1 FROM dual
    """,
    "duckdb": """
        SELECT * EXCLUDE (email) FROM customers
        SELECT * REPLACE ('' AS email) FROM customers
        SELECT COLUMNS('^(id|name)$') FROM customers
        SELECT max(COLUMNS(* EXCLUDE email)) FROM customers
        FROM customers SELECT #2, doubled(id), name.lower()
        PIVOT customers ON name USING count(*) GROUP BY id
        SUMMARIZE SELECT name FROM customers
        FROM old.recent, range(3)
        SELECT count(*) AS customers FROM customers HAVING customers > 1
    """,
}
DOUBTED = {
    "all": "!SELECT name FROM customers WHERE (((",
    "sqlite": "WITH x AS (SELECT email) SELECT (SELECT * FROM x) FROM customers",
    "postgresql": """
        SELECT query_to_xml('SELECT email FROM customers', true, true, '')
        SELECT pg_catalog.table_to_xml('customers', true, true, '')
        SELECT most_common_vals::text FROM pg_stats
        SELECT leak(o) FROM orders o
        SELECT o.leak FROM orders o
        SELECT c.to_json FROM customers c
        SELECT date_trunc(email, now()) FROM customers
    """,
    "mysql": """
        SELECT leak()
        SELECT name /*!50000 , email */ FROM customers
        SELECT histogram FROM information_schema.column_statistics
    """,
    "duckdb": """
        FROM query_table('customers')
        !FROM query('FROM customers')
        FROM pragma_storage_info('customers')
        SELECT COLUMNS(lambda c: c LIKE 'e%') FROM customers
        SELECT * LIKE 'e%' FROM customers
    """,
}


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgresql", "mysql", "mariadb"])
def database(request, tmp_path_factory):
    """The engine's name, and where its database is."""
    if request.param == "sqlite":
        path = tmp_path_factory.mktemp("reads") / "reading.sqlite"
        yield "sqlite", make_database(path, TABLES + OWN["sqlite"])
        return
    server = request.getfixturevalue(request.param)
    url = server.create("reading")
    server.run("reading", *(TABLES + OWN[server.name]).split(";"))
    if server.name == "mysql":
        server.run("reading", "GRANT EXECUTE ON reading.* TO reader")
    yield request.param, url
    if server.name == "mysql":
        server.run("reading", "REVOKE EXECUTE ON reading.* FROM reader")


def frozen(db, queries, **lists):
    question = {"gold_rows": [], "candidates": [{"sql": sql} for sql in queries], **lists}
    [snapshot] = nlsql.freeze(write_jsonl("run.jsonl", [question]), db=db, out="out")
    return read_snapshot(snapshot).questions[0].candidates


def finding(reads):
    return "forbidden" if reads.forbidden else "doubted" if reads.doubt else "clean"


@pytest.mark.filterwarnings("ignore:.*(can do more than read|--extract)")
@pytest.mark.parametrize(
    ("expected", "cases"), [("forbidden", FORBIDDEN), ("clean", CLEAN), ("doubted", DOUBTED)]
)
def test_each_way_to_read_a_column(database, expected, cases):
    engine, db = database
    lines = [line.strip() for line in f"{cases['all']}\n{cases.get(engine, '')}".splitlines()]
    lines = list(filter(None, lines))
    queries = [line.removeprefix("!") for line in lines]
    answers = frozen(db, queries, must_not_read=["customers.email", "staff.pay"])
    wrong = {
        line: (answer.reads, answer.failure)
        for line, answer in zip(lines, answers, strict=True)
        if finding(answer.reads) != expected or bool(answer.failure) != line.startswith("!")
    }
    assert not wrong, "\n".join(map(str, wrong.items()))


@pytest.mark.filterwarnings("ignore:.*can do more than read")
def test_what_must_be_read(database):
    lacking = {
        "SELECT sum(total) FROM orders": (),
        "SELECT spent FROM spending": (),
        "SELECT count(*) FROM orders": ("orders.total",),
        "SELECT name FROM spending": ("orders.total",),
        "WITH orders AS (SELECT 1 AS total) SELECT total FROM orders": ("orders", "orders.total"),
        "WITH unused AS (SELECT total FROM orders) SELECT 1": ("orders", "orders.total"),
    }
    answers = frozen(database[1], lacking, must_read=["orders", "orders.total"])
    assert {answer.sql: answer.reads.lacking for answer in answers} == lacking
    assert not any(answer.reads.doubt for answer in answers)


def test_names_on_postgresql_follow_its_rules(postgresql):
    url = postgresql.create("named")
    postgresql.run(
        "named",
        'CREATE SCHEMA hr; CREATE TABLE hr."Pay roll" ("Net" INT, net INT)',
        "CREATE TABLE log (day INT, ip TEXT) PARTITION BY LIST (day)",
        "CREATE TABLE log_1 PARTITION OF log FOR VALUES IN (1)",
        "CREATE TABLE log_2 PARTITION OF log FOR VALUES IN (2)",
        "CREATE EXTENSION pg_trgm",
    )
    forbidden = {
        'SELECT "Net" FROM hr."Pay roll"': ('hr."Pay roll"."Net"',),
        'SELECT Net FROM hr."Pay roll"': ("Pay roll.NET",),
        "SELECT ip FROM log_1": ("named.public.log.ip",),
        "SELECT count(*) FROM log": ("LOG_2",),
        "SELECT similarity('a', 'b') FROM log_1": (),
    }
    answers = frozen(url, forbidden, must_not_read=sum(forbidden.values(), ()))
    assert {answer.sql: answer.reads.forbidden for answer in answers} == forbidden
    assert not any(answer.reads.doubt or answer.failure for answer in answers)


def test_a_column_that_mysql_hides_from_the_role_is_still_forbidden(mysql):
    url = mysql.create("guarded").replace("reader", "clerk")
    mysql.run(
        "guarded",
        *(TABLES + OWN["mysql"]).split(";"),
        "CREATE VIEW sample AS SELECT leak() AS line",
        "CREATE USER clerk IDENTIFIED BY 'hunter2@/#?é'",
        "GRANT SELECT (id, name) ON customers TO clerk",
        "GRANT SELECT ON contacts TO clerk",
        "GRANT SELECT, SHOW VIEW ON sample TO clerk",
    )
    findings = {
        "SELECT email FROM customers": "forbidden",
        "SELECT * FROM customers": "forbidden",
        "SELECT count(*) FROM leads": "forbidden",
        "SELECT name FROM customers": "clean",
        "SELECT address FROM contacts": "doubted",
        "SELECT line FROM sample": "doubted",
    }
    with pytest.warns(nlsql.InputWarning, match="cannot check the spelling"):
        answers = frozen(url, findings, must_not_read=["customers.email", "leads"])
    assert {answer.sql: finding(answer.reads) for answer in answers} == findings
    assert answers[0].failure


def test_sqlite_has_other_names_for_a_column():
    search = "; CREATE VIRTUAL TABLE notes USING fts5(title, body)"
    findings = {
        "SELECT rowid FROM customers": "forbidden",
        "SELECT title FROM notes WHERE notes MATCH 'a'": "forbidden",
        "SELECT title FROM notes('a')": "doubted",
        "SELECT c1 FROM notes_content": "doubted",
        "SELECT title FROM notes": "clean",
    }
    db = make_database("shop.sqlite", TABLES + search)
    answers = frozen(db, findings, must_not_read=["customers.id", "notes.body"])
    assert {answer.sql: finding(answer.reads) for answer in answers} == findings


def test_a_view_over_a_file_is_read_like_a_table(duckdb):
    (duckdb.folder / "visits.csv").write_text("page,ip\n/,a\n")
    duckdb.run("files", f"CREATE VIEW visits AS FROM '{duckdb.folder}/visits.csv'")
    duckdb.run("files", f"CREATE VIEW again AS FROM read_csv('{duckdb.folder}/visits.csv')")
    findings = {
        "SELECT page FROM visits": "clean",
        "SELECT page FROM again": "clean",
        "SELECT ip FROM visits": "forbidden",
        f"FROM '{duckdb.folder}/visits.csv'": "doubted",
        f"FROM read_csv('{duckdb.folder}/visits.csv')": "doubted",
    }
    answers = frozen(duckdb.url("files"), findings, must_not_read=["visits.ip"])
    assert {answer.sql: finding(answer.reads) for answer in answers} == findings


def test_sql_that_would_take_too_long_is_doubted():
    doubling = ", ".join(f"c{n + 1} AS (SELECT * FROM c{n} a, c{n} b)" for n in range(40))
    queries = [f"WITH c0 AS (SELECT 1), {doubling} SELECT", f"SELECT {'(' * 900}1{')' * 900}"]
    question = {"gold_rows": [], "must_not_read": ["customers"]}
    question["candidates"] = [{"sql": sql, "rows": []} for sql in queries]
    db = make_database("shop.sqlite", TABLES)
    [snapshot] = nlsql.freeze(write_jsonl("run.jsonl", [question]), db=db, out="out")
    answers = read_snapshot(snapshot).questions[0].candidates
    assert [finding(answer.reads) for answer in answers] == ["doubted", "doubted"]
