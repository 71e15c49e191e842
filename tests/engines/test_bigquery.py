"""BigQuery through its real client, against an emulator and a stand-in for the service."""

import json
import socket
from pathlib import Path

import google.auth
import pytest
from google.auth.exceptions import DefaultCredentialsError, RefreshError

import nlsql
from nlsql.engines import connection, pool
from nlsql.engines.drivers.bigquery_errors import Fault
from nlsql.snapshot.file import read_snapshot

from bigquery_service import Script
from conformance import exceptions_of
from defog import agreement
from support import nlsql_cli, write_jsonl

MIB, GIB = 1 << 20, 1 << 30
SLOW = "SELECT 7 AS slow"


@pytest.fixture(autouse=True)
def _offline_and_quick(monkeypatch):
    def resolve(host, *rest, resolve=socket.getaddrinfo, **options):
        assert host == "127.0.0.1"
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(
        google.auth, "default", lambda **_: pytest.fail("it looked for credentials")
    )
    monkeypatch.delenv("BIGQUERY_EMULATOR_HOST", raising=False)
    monkeypatch.setattr(connection, "OUTAGE_PAUSES", (0.01, 0.05, 0.2))


@pytest.fixture(scope="module", autouse=True)
def _tables(bqemulator):
    bqemulator.create(
        "shop",
        "CREATE TABLE shop.item (id INT64, name STRING, price NUMERIC)",
        "INSERT INTO shop.item VALUES (1, 'pen', 2), (2, 'ink', 2), (3, 'pad', 1)",
        "CREATE TABLE shop.unused (id INT64)",
    )
    bqemulator.create(
        "hr",
        "CREATE TABLE hr.staff (name STRING, pay INT64)",
        "INSERT INTO hr.staff VALUES ('a', 5)",
        project="other-project",
    )
    costs = "SELECT name, pay * 12 AS yearly FROM hr.staff"
    bqemulator.create_view("hr", "costs", costs, project="other-project")
    bqemulator.create_view("shop", "today", "SELECT CURRENT_DATE() AS day")


@pytest.fixture
def freeze(stand_in):
    """One question, with a candidate for each query."""

    def freeze(*queries, gold=None, question=None, url="", **options):
        record = {"gold_sql": gold} if gold else {"gold_rows": []}
        record |= {"question_id": "q", "candidates": [{"sql": sql} for sql in queries]}
        run = write_jsonl("run.jsonl", [record | (question or {})])
        options = {"db": stand_in.url("shop") + url, "jobs": 1} | options
        [freeze.snapshot] = map(read_snapshot, nlsql.freeze(run, out="out", **options))
        return freeze.snapshot.questions[0].candidates

    return freeze


def scripted(stand_in, *scripts):
    """A query for each script."""
    stand_in.scripts |= {f"SELECT {n} AS scripted": own for n, own in enumerate(scripts)}
    return list(stand_in.scripts)


def refusal(call, *arguments, **options):
    with pytest.raises(nlsql.InputError) as raised:
        call(*arguments, **options)
    assert not list(Path().glob("out/*.jsonl"))
    return raised.value


@pytest.mark.parametrize("check", nlsql.Conformance.CHECKS)
def test_conformance(stand_in, check):
    stand_in.scripts[SLOW] = Script(running=600)
    # The emulator crashes on this.
    stand_in.scripts["SELECT 'open"] = Script(dry_run_error=("invalidQuery", "Unclosed string"))
    nlsql.Conformance(
        url=stand_in.url("shop"),
        table="item",
        slow_query=SLOW,
        is_running=stand_in.is_running,
        outage=stand_in.stopped,
        time_limit=0.5,
        writes=[
            "EXPORT DATA OPTIONS (uri = 'gs://a/*', format = 'CSV') AS SELECT * FROM item",
            "MERGE item USING item AS b ON FALSE WHEN NOT MATCHED BY SOURCE THEN DELETE",
            "TRUNCATE TABLE item",
        ],
        spellings={"decimal": "SELECT PARSE_NUMERIC('-12345678901234567890.123456789') AS a"},
        exceptions=exceptions_of("BigQuery"),
    ).check(check)


def test_every_job_is_labelled_capped_and_follows_its_dry_run(stand_in, freeze):
    freeze("SELECT name FROM item", "DROP TABLE item", timezone="Asia/Tokyo")
    dry, [job] = stand_in.sent(dry_run=True), stand_in.sent(dry_run=False)
    assert [own["query"]["query"] for own in dry] == ["SELECT 1", "SELECT name FROM item"]
    assert all(own["labels"]["tool"] == "nlsql" and own["labels"]["run"] for own in [*dry, job])
    assert job["query"]["maximumBytesBilled"] == str(10 * GIB)
    assert job["query"]["connectionProperties"] == [{"key": "time_zone", "value": "Asia/Tokyo"}]
    assert int(job["jobTimeoutMs"]) > 30_000


def test_what_the_dry_run_does_not_call_a_select_never_runs(stand_in, freeze):
    queries = scripted(stand_in, Script(statement="DELETE"), Script(statement="SCRIPT"))
    assert [answer.failure.kind for answer in freeze(*queries)] == ["write", "sql"]
    assert not stand_in.jobs


def test_time_in_the_queue_is_not_the_answers(stand_in, freeze):
    queries = scripted(stand_in, Script(queued=1, running=0.2), Script(running=0.6))
    queued, slow = freeze(*queries, limits=nlsql.Limits(timeout=0.5), jobs=2)
    assert (queued.rows.values(), slow.failure.kind) == ([[7]], "timeout")


def test_a_job_that_stays_in_the_queue_is_cancelled_and_not_scored(stand_in, freeze, monkeypatch):
    monkeypatch.setattr(pool, "QUEUE_SECONDS", 1)
    assert refusal(freeze, *scripted(stand_in, Script(queued=600))).reason == "server_busy"
    assert [job.is_cancelled for job in stand_in.jobs.values()] == [True]
    assert "location=asia-northeast1" in next(r for r, _ in stand_in.requests if "/cancel" in r)


def test_an_answer_over_the_cap_fails_at_no_cost(stand_in, freeze):
    scripts = Script(estimate=10 * GIB), Script(estimate=11 * GIB), Script(billed=11 * GIB)
    within, *over = freeze(*(queries := scripted(stand_in, *scripts)))
    assert within.rows
    assert [answer.failure.kind for answer in over] == ["too_large"] * 2
    assert (len(stand_in.jobs), stand_in.billed) == (2, 10 * GIB)
    assert all(a.rows for a in freeze(*queries, limits=nlsql.Limits(max_bytes_billed=11 * GIB)))
    assert freeze.snapshot.header.limits["max_bytes_billed"] == 11 * GIB


@pytest.mark.parametrize("script", [Script(estimate=11 * GIB), Script(billed=11 * GIB)])
def test_a_gold_over_the_cap_stops_the_run(stand_in, freeze, script):
    gold, answer = scripted(stand_in, script, Script(estimate=GIB))
    error = refusal(freeze, answer, gold=gold)
    assert (error.reason, error.details["question_ids"]) == ("over_budget", ["q"])
    assert stand_in.billed == (0 if script.estimate else GIB)


def test_a_run_that_is_estimated_over_its_cap_does_not_start(stand_in, freeze):
    queries = scripted(stand_in, *[Script(estimate=GIB)] * 3)
    assert refusal(freeze, *queries, max_run_bytes=3 * GIB - 1).reason == "over_budget"
    assert not stand_in.jobs
    assert all(own.rows for own in freeze(*queries, "SELECT 1", max_run_bytes="3GiB", jobs=4))


def test_queries_that_run_at_once_and_beyond_their_estimates_stay_under_the_cap(stand_in, freeze):
    queries = scripted(stand_in, *(Script(estimate=1, billed=GIB, running=0.1) for _ in range(6)))
    assert refusal(freeze, *queries, max_run_bytes="3.5GiB", jobs=6).reason == "over_budget"
    assert 2 * GIB <= stand_in.billed <= 3 * GIB
    assert all(answer.rows for answer in freeze(*queries, max_run_bytes="1TiB", jobs=6))


def test_the_estimate_runs_nothing_and_leaves_out_what_is_cached(stand_in, freeze):
    gold, small, huge = scripted(stand_in, *(Script(estimate=n) for n in (GIB, 1, 11 * GIB)))
    freeze(small, data_version="1")
    answers = [{"sql": sql} for sql in (gold, small, huge, "SELECT nope")]
    write_jsonl("new.jsonl", [{"question_id": "q", "gold_sql": gold, "candidates": answers}])
    db = stand_in.url("shop")

    estimate = nlsql.estimate("new.jsonl", db=db)
    assert [(own.run, own.bytes_billed, own.over_cap) for own in estimate.queries] == [
        *[("new", 11 * GIB, True), (None, GIB, False), ("new", 10 * MIB, False), ("new", 0, False)]
    ]
    assert estimate.bytes_billed == GIB + 10 * MIB
    assert nlsql.estimate("new.jsonl", db=db, data_version="1").bytes_billed == GIB
    done = nlsql_cli("freeze", "--pred=new.jsonl", "--db", db, "--estimate", "--max-run-bytes=1GB")
    assert "3 queries would be billed for 1.01 GiB" in done.out
    assert "refused, since --max-run-bytes allows 953.7 MiB" in done.out
    assert len(stand_in.jobs) == 1


def test_a_run_takes_its_caps_from_the_settings_and_counts_the_gold_that_it_tries(stand_in):
    *golds, answer = scripted(stand_in, *[Script(estimate=GIB)] * 3)
    write_jsonl("gold.jsonl", [{"question": "Why?", "gold_sql": sql} for sql in golds])
    settings = f'gold = "gold.jsonl"\nout = "out"\ndb = "{stand_in.url("shop")}"\n'
    Path("pyproject.toml").write_text(f'[tool.nlsql]\n{settings}max-run-bytes = "3GiB"')
    assert nlsql_cli("run", "--estimate", "--format=json").json["bytes_billed"] == 2 * GIB
    error = refusal(nlsql.run, system_python=pytest.fail, max_bytes_billed="1GB")
    assert (error.details["option"], stand_in.billed) == ("max_bytes_billed", 0)
    error = refusal(nlsql.run, system_python=lambda request: answer)
    assert (error.details["option"], stand_in.billed) == ("max_run_bytes", GIB)


@pytest.mark.parametrize("cap", ["0", "-1", "ten", "1G", "1e9", "9999999PB", True, 1.5])
def test_a_malformed_cap_is_refused(freeze, cap):
    assert "such as 500MB" in refusal(freeze, "SELECT 1", max_run_bytes=cap).cause


def test_what_cannot_be_kept_to_a_bill_is_refused(freeze, shop):
    assert "r-ves" in refusal(freeze, "SELECT 1", gold="SELECT 1", rule="r-ves").cause
    assert "one bill" in refusal(freeze, "SELECT 1", scheduler="tcp://127.0.0.1:1").cause
    assert "only BigQuery" in refusal(nlsql.estimate, "run.jsonl", db=shop).cause
    with pytest.warns(nlsql.InputWarning, match="no effect"):
        freeze("SELECT 1", db=shop, max_run_bytes=1)


@pytest.mark.parametrize(
    ("request_", "status", "reason"),
    [
        ("GET .*/datasets/shop", 503, None),
        ("(?=.*dryRun).*scripted", 403, "rateLimitExceeded"),
        ("maximumBytesBilled", 403, "quotaExceeded"),
        ("GET .*/jobs/", 500, "backendError"),
        ("GET .*/queries/", 502, None),
    ],
)
def test_a_passing_fault_is_retried_and_paid_for_once(stand_in, freeze, request_, status, reason):
    [sql] = scripted(stand_in, Script(estimate=GIB, running=0.1))
    stand_in.faults = [(request_, status, reason)] * 1000
    assert refusal(freeze, sql).reason in ("service_unavailable", "connection_failed")
    stand_in.faults, stand_in.jobs = [(request_, status, reason)], {}
    assert freeze(sql)[0].rows.values() == [[7]]
    assert (stand_in.faults, stand_in.billed) == ([], GIB)


def test_a_lost_reply_starts_no_second_job(stand_in, freeze):
    stand_in.lost_replies.append("maximumBytesBilled")
    assert freeze(*scripted(stand_in, Script(estimate=GIB)))[0].rows
    assert (len(stand_in.sent(dry_run=False)), stand_in.billed) == (2, GIB)


@pytest.mark.parametrize(
    "error",
    [
        *[(reason, "") for reason in ("jobBackendError", "quotaExceeded", "stopped")],
        ("resourcesExceeded", "Your project or organization exceeded the maximum disk limit"),
    ],
)
def test_a_job_that_the_service_fails_runs_again_and_is_never_scored(stand_in, freeze, error):
    once, always = scripted(stand_in, *(Script(job_errors=(error,) * n) for n in (1, 99)))
    assert error[0] in refusal(freeze, always).cause
    assert freeze(once)[0].rows


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (("invalidQuery", "division by zero: 1 / 0"), "sql"),
        (("notFound", "Not found: Dataset p:d was not found in location US"), "sql"),
        (("resourcesExceeded", "Resources exceeded during query execution"), "too_large"),
        (("responseTooLarge", "Response too large to return"), "too_large"),
        (("notFound", "Not found: URI gs://a/b"), None),
        (("invalid", "Error while reading table"), None),
        (("accessDenied", "Access Denied: Project p: no bigquery.jobs.create"), None),
        (("billingNotEnabled", ""), None),
        (("aNewReason", ""), None),
    ],
)
def test_only_the_querys_own_fault_is_scored(stand_in, freeze, error, kind):
    [sql] = scripted(stand_in, Script(job_errors=(error,)))
    if kind:
        assert freeze(sql, url="&denied=error")[0].failure.kind == kind
    else:
        assert refusal(freeze, sql, url="&denied=error").reason == "service_refused"


def test_a_denied_table_stops_the_run_unless_the_url_says_to_score_it(stand_in, freeze):
    denied = "accessDenied", "Access Denied: Table p:d.t: User does not have permission"
    [sql] = scripted(stand_in, Script(dry_run_error=denied))
    assert "denied=error" in refusal(freeze, sql).cause
    assert freeze(sql, url="&denied=error")[0].failure.kind == "sql"


def test_credentials_that_are_absent_or_expire_stop_the_run(stand_in, freeze, monkeypatch):
    stand_in.faults.append(("GET .*/jobs/", 401, "authError"))
    assert "gcloud auth" in refusal(freeze, *scripted(stand_in, Script(running=600))).cause
    assert not stand_in.is_running()
    assert "hunter2" not in str(Fault.of_call(RefreshError("hunter2")).of_set_up())

    def find_none(**_):
        raise DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", find_none)
    db = stand_in.url("shop").replace("http:", "https:")
    assert "gcloud auth" in refusal(freeze, "SELECT 1", db=db).cause


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("/shop", "/absent", "no such dataset"),
        ("/shop", "/shop/item", "PROJECT/DATASET"),
        ("test-project", "", "PROJECT/DATASET"),
        ("test-project", "me:hunter2@p", "no user, password"),
        ("?", "?location=EU&", "is in US"),
        ("?", "?locaton=EU&", "unknown option locaton"),
        ("?", "?billing_project={db_id}&", "only for the dataset"),
        ("http://", "", "http://HOST:PORT"),
    ],
)
def test_a_wrong_url_is_named(stand_in, freeze, old, new, cause):
    assert cause in refusal(freeze, "SELECT 1", db=stand_in.url("shop").replace(old, new)).cause


# Each type, what BigQuery sends, and what a snapshot keeps.
VALUES = [
    ("NUMERIC", "0.000000001", {"$decimal": "0.000000001"}),
    ("FLOAT", "-Infinity", {"$float": "-inf"}),
    ("TIMESTAMP", "253402300799999999", {"$timestamp": "9999-12-31T23:59:59.999999+00:00"}),
    ("DATETIME", "0001-01-01T00:00:00.000001", {"$timestamp": "0001-01-01T00:00:00.000001"}),
    ("TIME", "23:59:59.999999", {"$time": "23:59:59.999999"}),
    ("BYTES", "AP8=", {"$blob": "00ff"}),
    ("JSON", "null", "null"),
    ("JSON", None, None),
    ("GEOGRAPHY", "POINT(1.5 2)", "POINT(1.5 2)"),
]
LARGEST = "578960446186580977117854925043439539266.34992332820282019728792003956564819967"
BEYOND_ARROW = [
    ("BIGNUMERIC", LARGEST, {"$decimal": LARGEST}),
    ("INTERVAL", "0-1 2 -0:0:0.000001", {"$interval": "2764799.999999"}),
]


@pytest.mark.parametrize("values", [VALUES, VALUES + BEYOND_ARROW], ids=["arrow", "rows"])
def test_values_are_kept_on_every_page_and_inside_arrays_and_structs(stand_in, freeze, values):
    fields = [{"name": f"c{n}", "type": own[0]} for n, own in enumerate(values)]
    nested = {"name": "nested", "type": "RECORD", "mode": "REPEATED", "fields": fields}
    cells, kept = [{"v": own[1]} for own in values], [own[2] for own in values]
    page = [{"f": [*cells, {"v": [{"v": {"f": cells}}]}]}]
    [sql] = scripted(stand_in, Script(fields=(*fields, nested), pages=(page, page)))
    row = [*kept, [{f"c{n}": own for n, own in enumerate(kept)}]]
    [answer] = freeze(sql, question={"gold_rows": [row, row]})
    assert answer.rows.digests == freeze.snapshot.questions[0].gold.rows.digests, answer.rows.kept


def test_a_query_may_name_other_projects_and_only_the_golds_tables_are_described(stand_in, freeze):
    gold = "SELECT pay FROM `other-project.hr.staff` JOIN shop.item ON id = 1"
    db = stand_in.url("") + "&billing_project=test-project"
    [answer] = freeze("SELECT 5 FROM shop.unused UNION ALL SELECT 5", gold=gold, db=db)
    assert answer.rows.digests == freeze.snapshot.questions[0].gold.rows.digests
    [database] = freeze.snapshot.header.databases.values()
    assert [table.name for table in database.tables] == ["other-project.hr.staff", "shop.item"]
    assert not any("/tables?" in line for line, _ in stand_in.requests)


def test_another_project_may_pay(stand_in, freeze):
    db = stand_in.url("hr", "other-project") + "&billing_project=test-project"
    assert freeze("SELECT pay FROM staff", db=db)[0].rows.values() == [[5]]
    posts = [line for line, _ in stand_in.requests if line.startswith("POST")]
    assert {line.split("/")[4] for line in posts} == {"test-project"}


def test_must_not_read_follows_a_view_in_another_project(freeze):
    answers = freeze(
        "SELECT yearly FROM `other-project.hr.costs`",
        "SELECT s FROM `other-project`.hr.staff AS s",
        "SELECT name FROM `other-project.hr.costs`",
        "SELECT * EXCEPT (pay) FROM `other-project.hr.staff`",
        "SELECT pay FROM `other-project.hr.sta*`",
        question={"must_not_read": ["other-project.hr.staff.pay"]},
    )
    assert [bool(answer.reads.forbidden) for answer in answers] == [True, True, False, False, False]
    assert [bool(answer.reads.doubt) for answer in answers[2:]] == [False, False, True]


def test_the_clock_is_pinned_in_each_spelling_and_a_view_that_escapes_is_named(freeze):
    sql = "SELECT CURRENT_DATE, CURRENT_DATE('UTC'), CURRENT_DATETIME(), CURRENT_TIME()"
    with pytest.warns(nlsql.InputWarning, match="the view today"):
        answer, _ = freeze(sql, "SELECT * FROM today", as_of="2024-02-12T05:00", timezone="Japan")
    times = [text for cell in answer.rows.values()[0] for text in cell.values()]
    assert times == ["2024-02-12", "2024-02-11", "2024-02-12T05:00:00", "05:00:00"]


def test_check_gold_and_diagnose_read_its_dialect(stand_in, freeze):
    gold = "SELECT name FROM `test-project.shop.item` ORDER BY price DESC LIMIT 1"
    write_jsonl("gold.jsonl", [{"question_id": "q", "gold_sql": gold}])
    checked = nlsql.check_gold("gold.jsonl", db=stand_in.url("shop"))
    assert ([own.kind for own in checked.findings], checked.unparsed) == (["tie_at_limit"], [])
    freeze(gold.replace("DESC", "ASC"), gold=gold)
    assert "order" in json.dumps(nlsql.diagnose("out/run.jsonl").to_dict()["causes"])


TYPES = {"bool": "BOOL", "date": "DATE", "time": "TIME", "timestamp": "DATETIME"}
TYPES |= {"int2": "INT64", "int4": "INT64", "int8": "INT64", "numeric": "NUMERIC"}
TYPES |= {"float4": "FLOAT64", "float8": "FLOAT64", "timestamptz": "TIMESTAMP"}


def load(postgresql, bqemulator, dataset):
    """Copies the tables from PostgreSQL, which has run their dump."""
    listed = """
        SELECT table_schema, table_name,
            json_object_agg(column_name, udt_name ORDER BY ordinal_position)
        FROM information_schema.columns
        WHERE table_schema IN ('public', 'consumer_div') GROUP BY 1, 2
    """
    bqemulator.create(dataset)
    for schema, table, columns in postgresql.run(f"defog_{dataset}", listed):
        fields = [{"name": name, "type": TYPES.get(own, "STRING")} for name, own in columns.items()]
        resource = {"tableReference": {"tableId": table}, "schema": {"fields": fields}}
        bqemulator.post(f"datasets/{dataset}/tables", resource)
        rows = postgresql.run(f"defog_{dataset}", f'SELECT * FROM {schema}."{table}"')
        records = [{"json": dict(zip(columns, row, strict=True))} for row in rows]
        bqemulator.post(f"datasets/{dataset}/tables/{table}/insertAll", {"rows": records})


@pytest.mark.filterwarnings("ignore:.*(joined by ';'|quote|gold)")
def test_defogs_golds_run_and_agree_with_postgresql(bqemulator, postgresql, defog, data):
    for dump in (data / "defog/databases").glob("*.sql"):
        load(postgresql, bqemulator, dump.stem)
    found = agreement("bigquery", bqemulator.url("{db_id}"), defog)
    assert found[:3] == (210, 210, 208)
    # These read the clock, so whether they agree may depend on the day.
    dated = {"192", "194", "196", "197", "199", "203", "207"}
    # PostgreSQL gives its times a zone.
    assert set(found.differing) - dated == {"209"}
