"""What a probe finds, and what it must not take for a finding."""

import pytest

import nlsql

from support import make_database, write_jsonl

KILNS = """
CREATE TABLE site(id INTEGER PRIMARY KEY, name TEXT, code TEXT UNIQUE COLLATE NOCASE);
CREATE TABLE kiln(
    id INTEGER PRIMARY KEY, name TEXT, site_id INTEGER REFERENCES site, firings INTEGER,
    fuel TEXT NOT NULL CHECK (fuel IN ('gas', 'wood')), litres REAL CHECK (litres > 0),
    built TEXT, successor INTEGER REFERENCES kiln, twice AS (firings * 2)
);
CREATE TABLE pot(
    kiln_id INTEGER REFERENCES kiln, shelf INTEGER, grams INTEGER, PRIMARY KEY (kiln_id, shelf)
) WITHOUT ROWID;
CREATE TABLE glaze("odd ""name"" here" TEXT, shade INTEGER) STRICT;
CREATE UNIQUE INDEX one_shade ON glaze(shade);
CREATE VIEW busy AS SELECT * FROM kiln WHERE firings > 5;
CREATE VIRTUAL TABLE notes USING fts5(body);
INSERT INTO site VALUES (1, 'north', 'N'), (2, 'south', 'S');
INSERT INTO kiln VALUES
    (1, 'ash', 1, 9, 'gas', 40.5, '2019-05-02', 2),
    (2, 'birch', 2, 2, 'wood', 80, '2020-06-20', NULL);
INSERT INTO pot VALUES (1, 1, 300), (1, 2, 500), (2, 1, 100);
INSERT INTO glaze VALUES ('it''s', 1);
"""
JOINED = "FROM kiln k JOIN site s ON s.id = k.site_id"


def probed(gold, prediction, *, rule="bird", **options):
    database = make_database("kilns.sqlite", KILNS)
    run = write_jsonl("run.jsonl", [{"gold_sql": gold, "prediction": prediction}])
    (snapshot,) = nlsql.freeze(run, db=database, out="runs", rule=rule)
    result = nlsql.probe(snapshot, db=database, **options)
    assert result.pairs == 1, "the two queries must match on the real rows"
    return result


@pytest.mark.parametrize(
    ("gold", "prediction", "cause", "rows"),
    [
        (
            "SELECT id FROM kiln WHERE firings > 5",
            "SELECT id FROM kiln WHERE firings >= 5",
            "kiln.firings is 5",
            1,
        ),
        ("SELECT count(*) FROM kiln", "SELECT count(name) FROM kiln", "kiln.name is NULL", 1),
        (
            "SELECT count(name) FROM kiln",
            "SELECT count(DISTINCT name) FROM kiln",
            "kiln.name repeats a value",
            2,
        ),
        ("SELECT count(*) FROM site", "SELECT max(id) FROM site", "site.id has a gap", 1),
        ("SELECT name FROM site", f"SELECT s.name {JOINED}", "site.id has no partner in kiln", 1),
        ("SELECT count(*) > 0 FROM site", "SELECT 1", "site has no rows", 0),
        ("SELECT id FROM busy", "SELECT id FROM kiln WHERE firings > 6", "kiln.firings is 6", 2),
        (
            "SELECT id FROM kiln WHERE strftime('%Y', built) = '2019'",
            "SELECT id FROM kiln WHERE built > '2019-01-01' AND built < '2020-01-01'",
            "kiln.built is '2019-01-01'",
            1,
        ),
    ],
)
def test_a_lucky_match_is_shrunk_and_its_cause_is_named(gold, prediction, cause, rows, replay):
    (suspect,) = probed(gold, prediction).suspects
    assert [found["text"] for found in suspect.causes] == [cause]
    assert sum(len(table["rows"]) for table in suspect.tables) == rows
    results = replay(suspect.replay)
    assert [list(map(list, result)) for result in results] == [suspect.gold_rows, suspect.rows]
    assert set(results[0]) != set(results[1])


@pytest.mark.parametrize(
    ("gold", "prediction"),
    [
        (
            "SELECT count(*) FROM (SELECT 1 FROM pot GROUP BY kiln_id HAVING count(*) > 40)",
            "SELECT count(*) FROM (SELECT 1 FROM pot GROUP BY kiln_id HAVING count(*) >= 40)",
        ),
        ("SELECT name FROM kiln ORDER BY firings LIMIT 20", "SELECT name FROM kiln"),
        ("SELECT id FROM kiln WHERE name LIKE 'as%'", "SELECT id FROM kiln WHERE name = 'ash'"),
        (
            "SELECT count(*) FROM kiln k, site s WHERE k.name LIKE '%<' || s.name || '>%'",
            "SELECT count(*) FROM kiln k, site s WHERE k.name LIKE '<' || s.name || '>%'",
        ),
        (
            f"SELECT s.name {JOINED} WHERE k.id = 1",
            f"SELECT s.name {JOINED.replace('JOIN', 'LEFT JOIN')} WHERE k.id = 1",
        ),
        ("SELECT id FROM kiln WHERE name != 'random'", "SELECT id FROM kiln"),
        ("SELECT avg(grams) FROM pot", "SELECT sum(grams) / count(grams) FROM pot"),
        ("SELECT id FROM kiln WHERE twice > 10", "SELECT id FROM kiln WHERE firings >= 5"),
        ("SELECT id FROM kiln WHERE successor = 2", "SELECT id FROM kiln WHERE successor > id"),
        (
            'SELECT shade FROM glaze WHERE "odd ""name"" here" = \'it\'\'s\'',
            "SELECT shade FROM glaze",
        ),
        (
            f"SELECT k.name {JOINED} WHERE s.name = 'north'",
            "SELECT name FROM kiln WHERE site_id = (SELECT id FROM site WHERE name = 'north')",
        ),
    ],
)
def test_a_difference_is_found_wherever_it_hides(gold, prediction, replay):
    (suspect,) = probed(gold, prediction).suspects
    first, second = replay(suspect.replay)
    assert set(first) != set(second)


@pytest.mark.parametrize(
    ("gold", "prediction"),
    [
        # The schema's constraints
        ("SELECT count(*) FROM kiln", "SELECT count(fuel) FROM kiln"),
        ("SELECT id FROM kiln WHERE fuel = 'gas'", "SELECT id FROM kiln WHERE fuel != 'wood'"),
        ("SELECT id FROM kiln WHERE litres > 0", "SELECT id FROM kiln WHERE litres NOT NULL"),
        ("SELECT count(code) FROM site", "SELECT count(DISTINCT lower(code)) FROM site"),
        ("SELECT count(shade) FROM glaze", "SELECT count(DISTINCT shade) FROM glaze"),
        (f"SELECT k.id {JOINED}", "SELECT id FROM kiln WHERE site_id IS NOT NULL"),
        ("SELECT count(*) FROM pot", "SELECT count(*) FROM pot JOIN kiln ON id = kiln_id"),
        (
            "SELECT a.id FROM kiln a JOIN kiln b ON b.id = a.successor",
            "SELECT id FROM kiln WHERE successor NOT NULL",
        ),
        # Types
        ("SELECT id FROM kiln WHERE firings > 5", "SELECT id FROM kiln WHERE firings >= 6"),
        (
            "SELECT id FROM kiln WHERE built LIKE '2019%'",
            "SELECT id FROM kiln WHERE strftime('%Y', built) = '2019'",
        ),
        # Ties
        (
            "SELECT name FROM kiln ORDER BY firings LIMIT 1",
            "SELECT name FROM kiln ORDER BY firings, name DESC LIMIT 1",
        ),
        (
            "SELECT kiln_id FROM pot GROUP BY 1 ORDER BY count(*) DESC LIMIT 1",
            "WITH n AS (SELECT kiln_id, count(*) c FROM pot GROUP BY 1) "
            "SELECT kiln_id FROM n WHERE c = (SELECT max(c) FROM n)",
        ),
        (
            "SELECT name, 1 FROM site UNION SELECT name, 1 FROM kiln ORDER BY 2 LIMIT 1",
            "SELECT name, 1 FROM kiln UNION ALL SELECT name, 1 FROM site ORDER BY 2 LIMIT 1",
        ),
        # The order of rows
        ("SELECT name FROM kiln ORDER BY id", "SELECT name FROM kiln ORDER BY name"),
        (
            f"SELECT group_concat(k.name) {JOINED}",
            "SELECT group_concat(k.name) FROM site s CROSS JOIN kiln k WHERE +k.site_id = s.id",
        ),
        # Float noise, also where it tips a rounding or a comparison
        ("SELECT firings * 1.0 / 10 FROM kiln", "SELECT firings * 0.1 FROM kiln"),
        (
            "SELECT CAST(firings / 49.0 * 49 AS INT) FROM kiln WHERE firings > 8",
            "SELECT firings FROM kiln WHERE firings > 8",
        ),
        ("SELECT id FROM kiln WHERE firings * 0.1 > 0.3", "SELECT id FROM kiln WHERE firings > 3"),
        (
            "SELECT count(*) FROM pot WHERE grams > (SELECT avg(grams) FROM pot)",
            "SELECT count(*) FROM pot "
            "WHERE grams > (SELECT sum(grams / 3.0) * 3 / count(grams) FROM pot)",
        ),
        # No answer, either way
        ("SELECT max(id) FROM site", "SELECT id FROM site ORDER BY id DESC LIMIT 1"),
    ],
)
@pytest.mark.parametrize("rule", ["bird", "ordered"])
def test_queries_that_the_schema_makes_the_same_are_not_accused(gold, prediction, rule):
    result = probed(gold, prediction, rule=rule)
    assert ([suspect.replay for suspect in result.suspects], result.agreed) == ([], 1)


@pytest.mark.parametrize(("rule", "suspects"), [("bird", 0), ("bag", 1), ("spider", 0)])
def test_a_difference_counts_only_if_the_rule_sees_it(rule, suspects):
    result = probed("SELECT name FROM kiln", "SELECT DISTINCT name FROM kiln", rule=rule)
    assert len(result.suspects) == suspects


def test_a_suspect_differs_from_every_gold():
    strict, loose = (f"SELECT id FROM kiln WHERE firings {test} 5" for test in (">", ">="))
    assert probed([strict, loose], "SELECT id FROM kiln WHERE NOT firings < 5").agreed == 1


@pytest.mark.parametrize(
    ("gold", "prediction", "reason"),
    [
        ("SELECT 1", "SELECT abs(random()) >= 0", "random"),
        ("SELECT count(*) FROM notes", "SELECT 0", "virtual_table"),
        ("SELECT id FROM site WHERE 0", "SELECT id FROM site WHERE 1 = 0", "no_row_selected"),
        ("SELECT id FROM site", f"SELECT {'(' * 70}id{')' * 70} FROM site", "unparsed"),
    ],
)
def test_a_pair_that_could_not_be_tested_is_not_called_agreed(gold, prediction, reason):
    assert probed(gold, prediction).untested == [{"question_id": "0", "rank": 1, "reason": reason}]


def test_a_query_that_is_endless_on_a_variant_is_no_finding():
    chain = (
        "WITH RECURSIVE c(id) AS (SELECT 1 UNION {} SELECT successor FROM kiln JOIN c USING (id)) "
        "SELECT max(id) FROM c"
    )
    assert probed(chain.format(""), chain.format("ALL"), variants=200).agreed == 1


def test_findings_depend_on_the_seed_and_not_on_the_threads():
    queries = "SELECT sum(grams) FROM pot WHERE kiln_id = 2", "SELECT min(grams) FROM pot"
    scripts = []
    for options in ({"jobs": 1}, {"jobs": 2}, {"seed": 1}):
        scripts.append(probed(*queries, **options).suspects[0].replay)
        make_database("kilns.sqlite", "").unlink()
    assert scripts[0] == scripts[1] != scripts[2]
