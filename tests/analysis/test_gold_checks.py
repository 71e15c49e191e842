"""Each check finds its fault, shows the right evidence, and leaves sound gold alone."""

import pytest

import nlsql

from support import make_database, write_jsonl

KILNS = """
CREATE TABLE kiln(
    id INTEGER PRIMARY KEY, name TEXT, site TEXT, firings INTEGER, heat TEXT, code TEXT, power TEXT
);
INSERT INTO kiln VALUES
    (1, 'ash',   'North',  9,    '80',   '007', 'n/a'),
    (2, 'birch', 'North',  9,    '1200', '012', '95'),
    (3, 'cedar', 'south ', 4,    '350',  '120', '110'),
    (4, 'elm',   'Écija',  NULL, '900',  '121', '8'),
    (5, 'fir',   'south ', 2,    '60',   '300', '70');
CREATE TABLE load(kiln INTEGER, pots INTEGER, share REAL, day TEXT);
INSERT INTO load VALUES
    (1, 7, 0.1, '2019-05-02'), (1, 7, 0.2, '2019-05-03'), (2, 7, 0.3, '2019-05-20'),
    (3, 8, 0.5, '2018-01-01');
"""
ONLY_SQLITE = """
CREATE TABLE guest(name TEXT COLLATE NOCASE, zone TEXT, seat INTEGER);
INSERT INTO guest VALUES ('Ada', 'UTC', 1), ('ADA', 'now', 2), ('Bo', 'UTC', 3);
CREATE VIEW recent AS SELECT * FROM load WHERE day < date('now');
"""
TIE, NULL, TEXT = "tie_at_limit", "null_sort_key", "numbers_as_text"
DIVISION, LITERAL, CLOCK = "integer_division", "absent_literal", "clock_or_random"
WINDOW, BARE, LIST = "tie_in_window", "bare_column", "unordered_aggregate"
RANKED = "(SELECT *, row_number() OVER (ORDER BY firings DESC) AS n FROM kiln WHERE id < 4) AS k"
NORTH = "FROM kiln WHERE id < 3"
BEST = "SELECT name FROM kiln WHERE firings > 0 ORDER BY firings DESC"

# The SQL, and for each kind that it has, the likelihood and the rows of each exhibit.
PORTABLE = {
    "SELECT nothing FROM kiln": {"error": ["high"]},
    "SELECT id FROM kiln WHERE id > 9": {"empty": ["medium"]},
    "SELECT firings FROM kiln WHERE id = 4": {"only_null": ["medium", [[None]]]},
    f"{BEST} LIMIT 1": {TIE: ["medium", [["ash", 9], ["birch", 9]]]},
    f"{BEST} LIMIT 2": {},
    f"{BEST} LIMIT 2 OFFSET 1": {TIE: ["medium", [["ash", 9], ["birch", 9]]]},
    f"{BEST}, name LIMIT 1": {},
    "SELECT site FROM kiln WHERE firings > 0 ORDER BY firings DESC LIMIT 1": {},
    f"SELECT id FROM kiln WHERE name = ({BEST} LIMIT 1)": {
        TIE: ["medium", [["ash", 9], ["birch", 9]], [[1]], [[2]]]
    },
    f"SELECT site FROM kiln WHERE name = ({BEST} LIMIT 1)": {},
    "SELECT id FROM kiln WHERE id < 3 LIMIT 1": {TIE: ["medium", [[1], [2]]]},
    "SELECT id FROM kiln WHERE id < 3 LIMIT 2": {},
    "SELECT name FROM kiln ORDER BY heat DESC LIMIT 1": {TEXT: ["high", [["elm"]], [["birch"]]]},
    "SELECT name FROM kiln ORDER BY power LIMIT 1": {TEXT: ["high", [["cedar"]], [["elm"]]]},
    "SELECT max(heat) FROM kiln": {TEXT: ["high", [["900"]], [[1200]]]},
    "SELECT max(heat) FROM kiln WHERE id > 2": {},
    "SELECT name FROM kiln ORDER BY code LIMIT 1": {},
    "SELECT id FROM kiln WHERE site = ' north'": {
        LITERAL: ["high", [["North"]], [], [[1], [2]]],
        "empty": ["medium"],
    },
    "SELECT id FROM kiln WHERE firings IN (2, 5)": {LITERAL: ["low", [[4], [2], [9]]]},
    "SELECT id FROM kiln WHERE site = 'North' AND name <> 'oak' AND firings NOT IN (1)": {},
    "SELECT sum(id) * 1.0 / 2, sum(id) / 5 FROM kiln": {},
    f"SELECT name FROM {RANKED} WHERE n = 1": {WINDOW: ["medium", [["ash"]], [["birch"]]]},
    f"SELECT site FROM {RANKED} WHERE n = 1": {},
    f"SELECT name FROM {RANKED} WHERE n <= 2": {},
    f"SELECT id, rank() OVER (ORDER BY site), sum(id) OVER (ORDER BY site) {NORTH}": {},
    f"SELECT id, lag(name) OVER (ORDER BY site, id) {NORTH}": {},
    f"SELECT last_value(name) OVER (ORDER BY site) {NORTH}": {
        WINDOW: ["medium", [["ash"], ["ash"]], [["birch"], ["birch"]]]
    },
    "SELECT site, count(*) FROM kiln GROUP BY site": {},
}
CASES = PORTABLE | {
    # Ties.
    "SELECT site, count(*) AS n FROM kiln GROUP BY 1 ORDER BY n DESC LIMIT 1; -- top": {
        TIE: ["medium", [["south ", 2], ["North", 2]]]
    },
    "SELECT * FROM (SELECT id, site FROM kiln) ORDER BY site LIMIT 1": {
        TIE: ["medium", [[1, "North", "North"], [2, "North", "North"]]]
    },
    "SELECT id FROM kiln WHERE id < 4 ORDER BY id > 0 LIMIT 1, 1": {
        TIE: ["medium", [[1, 1], [2, 1], [3, 1]]]
    },
    "WITH l AS (SELECT kiln, pots FROM load) "
    "SELECT kiln FROM (SELECT * FROM l ORDER BY pots LIMIT 1)": {
        TIE: ["medium", [[1, 7, 7], [2, 7, 7], [1, 7, 7]], [[1]], [[2]]]
    },
    "SELECT (SELECT day FROM load WHERE kiln = k.id ORDER BY pots LIMIT 1) FROM kiln k "
    "WHERE id = 1": {TIE: ["medium", [["2019-05-02"]], [["2019-05-03"]]]},
    "SELECT kiln, pots FROM load UNION SELECT 9, 9 ORDER BY pots LIMIT 1": {
        TIE: ["medium", [[1, 7], [2, 7]]]
    },
    "SELECT seat FROM guest ORDER BY name LIMIT 1": {TIE: ["medium", [[1]], [[2]]]},
    "SELECT DISTINCT kiln FROM load ORDER BY pots LIMIT 2": {},
    "SELECT sum(share) FROM (SELECT share FROM load ORDER BY pots LIMIT 3)": {},
    "SELECT id FROM (SELECT id FROM kiln ORDER BY id DESC) LIMIT 1": {},
    "SELECT 1 WHERE EXISTS (SELECT id FROM kiln LIMIT 1)": {},
    # Ties in a window.
    f"SELECT id, lead(id) OVER w, rank() OVER w {NORTH} WINDOW w AS (ORDER BY site)": {
        WINDOW: ["medium", [[1, 2, 1], [2, None, 1]], [[2, 1, 1], [1, None, 1]]]
    },
    f"SELECT sum(id) OVER (ORDER BY site ROWS 1 PRECEDING) {NORTH}": {
        WINDOW: ["medium", [[1], [3]], [[2], [3]]]
    },
    "WITH s AS (SELECT site, ntile(3) OVER (ORDER BY count(*) DESC) n FROM kiln GROUP BY 1) "
    "SELECT site FROM s WHERE n = 1": {WINDOW: ["medium", [["North"]], [["south "]]]},
    f"SELECT group_concat(id) OVER () {NORTH}": {
        WINDOW: ["medium", [["1,2"], ["1,2"]], [["2,1"], ["2,1"]]]
    },
    f"SELECT row_number() OVER () {NORTH}": {},
    f"SELECT id, first_value(firings) OVER (PARTITION BY site ORDER BY firings) {NORTH}": {},
    "SELECT id, row_number() OVER () FROM (SELECT id FROM kiln ORDER BY name)": {},
    f"SELECT id, nth_value(firings, 2) OVER (ORDER BY site) {NORTH}": {},
    f"SELECT nth_value(name, 2) OVER (ORDER BY site) {NORTH}": {
        WINDOW: ["medium", [["birch"], ["birch"]], [["ash"], ["ash"]]]
    },
    # Bare columns.
    "SELECT rowid, count(*) FROM load WHERE kiln = 1": {BARE: ["high", [[1, 2]], [[2, 2]]]},
    f"SELECT name, count(*) {NORTH} GROUP BY site": {BARE: ["high", [["ash", 2]], [["birch", 2]]]},
    f"SELECT name, count(*) {NORTH}": {BARE: ["high", [["ash", 2]], [["birch", 2]]]},
    f"SELECT name, max(firings) {NORTH}": {BARE: ["medium", [["ash", 9]], [["birch", 9]]]},
    f"SELECT name, min(id), max(id) {NORTH}": {BARE: ["high", [["ash", 1, 2]], [["birch", 1, 2]]]},
    "SELECT firings, count(*) FROM kiln WHERE id > 3": {BARE: ["high", [[None, 2]], [[2, 2]]]},
    "SELECT count(*) FROM (SELECT kiln FROM load GROUP BY kiln HAVING share > 0.15)": {
        BARE: ["high", [[2]], [[3]]]
    },
    "SELECT day FROM (SELECT * FROM load WHERE kiln = 1 GROUP BY kiln)": {
        BARE: ["high", [["2019-05-02"]], [["2019-05-03"]]]
    },
    "SELECT name, min(firings) FROM kiln": {},
    "SELECT site, name FROM kiln GROUP BY site HAVING max(id)": {},
    "SELECT k.name, count(*) AS n FROM kiln k JOIN load ON kiln = id GROUP BY id ORDER BY n": {},
    "SELECT pots, substr(day, 1, 4), total(share) FROM load GROUP BY kiln": {},
    "SELECT lower(site) AS s, count(*) FILTER (WHERE id > 1) FROM kiln GROUP BY s": {},
    "SELECT name, max(id, 2), sum(id) OVER () FROM kiln": {},
    "SELECT (SELECT name || count(*) FROM load WHERE kiln = id) FROM kiln": {},
    "SELECT a + b FROM (SELECT id a, 9 - id b, count(*) FROM kiln)": {},
    # Lists.
    f"SELECT group_concat(name, '; ') {NORTH}": {
        LIST: ["medium", [["ash; birch"]], [["birch; ash"]]]
    },
    f"SELECT json_group_array(id ORDER BY site) {NORTH}": {
        LIST: ["medium", [["[1,2]"]], [["[2,1]"]]]
    },
    "SELECT group_concat(DISTINCT pots) FROM load": {LIST: ["medium", [["7,8"]], [["8,7"]]]},
    "SELECT group_concat(name ORDER BY id) FROM kiln": {},
    "SELECT group_concat(pots) FROM load GROUP BY kiln": {},
    "SELECT length(group_concat(name)) FROM kiln": {},
    "SELECT group_concat(name) FROM (SELECT name FROM kiln ORDER BY id)": {},
    # NULL sort keys.
    "SELECT name FROM kiln ORDER BY firings LIMIT 1": {NULL: ["high", [["elm", None]], [["fir"]]]},
    "SELECT site FROM kiln GROUP BY site ORDER BY sum(firings) LIMIT 1": {
        NULL: ["high", [["Écija", None]], [["south "]]]
    },
    "SELECT name FROM kiln WHERE id = (SELECT id FROM kiln ORDER BY firings LIMIT 1)": {
        NULL: ["high", [[4, None]], [["elm"]], [["fir"]]]
    },
    "SELECT name FROM kiln ORDER BY firings NULLS LAST LIMIT 1": {},
    "SELECT name FROM kiln ORDER BY firings LIMIT 10": {},
    "SELECT count(*) OVER (), site FROM kiln ORDER BY firings DESC LIMIT 1": {},
    "SELECT (SELECT name FROM kiln WHERE id > l.kiln ORDER BY firings LIMIT 1) FROM load l "
    "WHERE kiln = 3": {NULL: ["high", [["elm"]], [["fir"]]]},
    # Numbers as text.
    "SELECT heat AS h FROM kiln WHERE id < 3 ORDER BY h": {
        TEXT: ["medium", [["1200"], ["80"]], [["80"], ["1200"]]]
    },
    "SELECT site, heat FROM kiln WHERE id < 3 ORDER BY 1, 2": {
        TEXT: ["medium", [["North", "1200"], ["North", "80"]], [["North", "80"], ["North", "1200"]]]
    },
    "SELECT count(*) FROM kiln WHERE heat > 500": {TEXT: ["high", [[3]], [[2]]]},
    "SELECT max(power) FROM kiln": {TEXT: ["high", [["n/a"]], [[110]]]},
    "SELECT name FROM kiln ORDER BY CAST(heat AS REAL) LIMIT 1": {},
    "SELECT max(day) FROM load WHERE day > '2019'": {},
    # Division.
    "SELECT sum(pots) / count(*) FROM load": {DIVISION: ["high", [[7]], [[7.25]]]},
    "SELECT count(*) FROM load WHERE pots / 2 > 3": {DIVISION: ["high", [[1]], [[4]]]},
    "SELECT share / 2 FROM load": {},
    "SELECT pots / 5 * 5 FROM load": {},
    "SELECT (pots / 2) || '%' FROM load WHERE kiln = 3": {},
    # Literals.
    'SELECT count(*) FROM kiln WHERE site = "south"': {
        LITERAL: ["high", [["south "]], [[0]], [[2]]]
    },
    "SELECT count(*) FROM kiln WHERE site <> 'écija'": {
        LITERAL: ["high", [["Écija"]], [[5]], [[4]]]
    },
    "SELECT count(*) FROM kiln WHERE site LIKE '%th' AND name LIKE 'ceder%'": {
        LITERAL: ["low", [["cedar"], ["fir"], ["elm"]]]
    },
    "SELECT count(*) FROM kiln WHERE name NOT LIKE ' %' AND name NOT LIKE '% '": {},
    "SELECT seat FROM guest WHERE name = 'bo' AND seat = '3'": {},
    "SELECT CASE WHEN firings = 0 THEN 1 ELSE 2 END FROM kiln": {},
    "SELECT site FROM (SELECT lower(site) AS site FROM kiln) WHERE site = 'north'": {},
    # The clock and chance.
    "SELECT count(*) FROM load WHERE day > date('now')": {CLOCK: ["high", [[0]], [[4]]]},
    "SELECT count(*) FROM load WHERE day < CURRENT_DATE": {CLOCK: ["high", [[4]], [[0]]]},
    "SELECT count(*) FROM recent": {CLOCK: ["medium", [[4]]]},
    "SELECT count(*) FROM (SELECT id FROM kiln ORDER BY random() LIMIT 1)": {
        CLOCK: ["medium", [[1]]]
    },
    "SELECT seat FROM guest WHERE zone = 'UTC' OR zone = 'now'": {},
}


def check(folder, queries, db):
    gold = write_jsonl(folder / "gold.jsonl", [{"sql": sql} for sql in queries])
    return nlsql.check_gold(gold, db=db, cache=False, slow=float("inf"))


def found(report, sql):
    return {
        finding.kind: [finding.likelihood, *(exhibit.rows for exhibit in finding.evidence)]
        for finding in report.findings
        if finding.sql == sql
    }


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gold")
    return check(folder, CASES, make_database(folder / "kilns.sqlite", KILNS + ONLY_SQLITE))


@pytest.mark.parametrize("sql", CASES)
def test_a_gold_has_its_findings_and_no_others(report, sql):
    assert found(report, sql) == CASES[sql]


def test_every_check_was_finished(report):
    assert (report.unparsed, report.inconclusive) == ([], [])


def test_a_change_that_may_be_a_windows_is_not_blamed_on_a_null_key(tmp_path):
    inner = "SELECT count(*) OVER () FROM kiln WHERE id >= l.kiln ORDER BY firings DESC LIMIT 1"
    report = check(tmp_path, [f"SELECT ({inner}) FROM load l"], make_database("k.sqlite", KILNS))
    assert (report.findings, report.inconclusive) == ([], ["0"])


def test_the_checks_work_on_the_other_engines(engine, tmp_path):
    db = engine.create("kilns", make_database("kilns.sqlite", KILNS))
    nulls_first = "" if engine.name == "mysql" else " NULLS FIRST"
    own = {
        f"SELECT name FROM kiln ORDER BY firings{nulls_first} LIMIT 1": {NULL},
        "SELECT count(*) / 2 FROM kiln": {DIVISION} if engine.name == "postgresql" else set(),
        "SELECT count(*) FROM kiln WHERE now() > '2020-01-01'": {CLOCK},
        "SELECT count(*) FROM kiln WHERE name <> 'today'": set(),
    }
    if engine.name == "mysql":
        lists = ["group_concat(name{} SEPARATOR '-')"]
    else:
        lists = ["string_agg(name, '-'{})", "array_agg(name{})"]
    for order, kinds in {"": {LIST}, " ORDER BY site": {LIST}, " ORDER BY id": set()}.items():
        own |= {f"SELECT {call.format(order)} FROM kiln": kinds for call in lists}
    if engine.name == "postgresql":
        own["SELECT s / p FROM (SELECT share::real s, pots::real p FROM load) AS l"] = set()
        own["SELECT id FROM kiln ORDER BY site FETCH FIRST 1 ROW WITH TIES"] = set()
        own["SELECT count(*) FROM kiln WHERE 'today'::date > '2020-01-01'"] = {CLOCK}
    expected = {sql: set(kinds) for sql, kinds in PORTABLE.items()} | own
    report = check(tmp_path, expected, db)
    assert {sql: set(found(report, sql)) for sql in expected} == expected
    assert report.inconclusive == []
