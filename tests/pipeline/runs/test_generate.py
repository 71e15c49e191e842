import json
import signal
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import jsonschema
import pytest
from click.testing import CliRunner

import nlsql
from nlsql._core import fingerprint
from nlsql.cli.generate import command as generate_command
from nlsql.importers.predictions import read_predictions
from nlsql.pipeline.configuration import read_configurations
from nlsql.pipeline.models.client import Calling
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.runs.generate import generate, generate_all
from nlsql.pipeline.runs.job import Plan
from nlsql.pipeline.steps.task import Task
from nlsql.sql.extract import EXTRACTOR_VERSION, extract
from nlsql.sql.guard import violation

from replay import HANG, ReplayServer, replaying
from support import (
    BIRD,
    ENDLESS,
    MINI_DEV,
    ROOT,
    command,
    make_database,
    nlsql_cli,
    read_jsonl,
    write_jsonl,
)

GOLD = MINI_DEV / "mini_dev_sqlite.json"
QUESTIONS = [
    {"db_id": "shop", "question": f"What is item {n} called?", "gold_sql": sql}
    for n in range(1, 5)
    if (sql := f"SELECT name AS golden FROM item WHERE id = {n}")
]


@pytest.fixture
def server():
    make_database("db/shop.sqlite")
    write_jsonl("gold.jsonl", QUESTIONS)
    with ReplayServer(lambda request: "SELECT 'awl'") as server:
        yield server


def model_at(server):
    return Model(id="openai/replay", api_base=server.url)


def run(server, gold="gold.jsonl", **settings):
    return generate(gold, **{"db": "db", "out": "out", "model": model_at(server)} | settings)


def arguments(server, *more):
    model = ("--model", "openai/replay", "--api-base", server.url)
    return ("generate", "--gold", "gold.jsonl", "--db", "db", "--out", "out", *model, *more)


def test_the_replay_of_gpt_4_scores_83_and_a_second_run_makes_no_call(data):
    with ReplayServer(replaying(GOLD, MINI_DEV / "sqlite" / "gpt-4.json")) as server:
        call = (
            *("generate", "--gold", GOLD, "--db", BIRD / "databases", "--skip-missing-db"),
            *("--config", "A", "--model", "openai/gpt-4", "--api-base", server.url),
            *("--out", "out", "--format", "json"),
        )
        first = nlsql_cli(*call)
        [score] = first.json["runs"]
        assert (score["name"], score["matched"], score["questions"]) == ("A", 83, 140)
        assert first.err.startswith("140 calls to make")
        written = Path("out/A.jsonl").read_bytes()
        assert (nlsql_cli(*call).json, len(server.requests)) == (first.json, 140)
    assert Path("out/A.jsonl").read_bytes() == written
    assert len(read_jsonl("out/A.jsonl")[0]["missing"]) == 360


def test_no_model_is_called_if_every_gold_fails(server):
    write_jsonl("gold.jsonl", [QUESTIONS[0] | {"gold_sql": "SELECT * FROM absent"}] * 10)
    with pytest.raises(nlsql.InputError, match="no such table: absent"):
        run(server)
    assert not server.requests


def test_no_published_reply_loses_its_sql(data):
    replies = [
        reply
        for file in (MINI_DEV / "sqlite").glob("*.json")
        for entry in read_predictions(file).entries
        if (reply := entry.candidates[0].sql) is not None
    ]
    assert len(replies) > 4900
    for reply in replies:
        plain, ours = reply.removeprefix("```sql").removesuffix("```"), extract(reply).sql
        if ours != plain and violation(plain) is None:
            assert fingerprint(ours) == fingerprint(plain), reply


def test_the_gold_never_reaches_the_pipeline(server):
    run(server, options={"retry_on": ["error"], "critique": True, "samples": 2})
    assert len(server.requests) == 12
    assert "golden" not in json.dumps(server.requests)
    names = [field.name for field in fields(Task)]
    assert names == ["question_id", "db_id", "question", "evidence", "difficulty"]


def test_the_pipeline_imports_nothing_that_reads_a_gold():
    script = (
        "import importlib, pkgutil, sys\n"
        "for part in ('models', 'retrieval', 'steps'):\n"
        "    package = importlib.import_module(f'nlsql.pipeline.{part}')\n"
        "    for module in pkgutil.walk_packages(package.__path__, f'{package.__name__}.'):\n"
        "        importlib.import_module(module.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "nlsql.pipeline.steps.solver" in loaded
    banned = ("nlsql.importers.gold", "nlsql.freezing", "nlsql.pipeline.runs", "litellm", "lancedb")
    assert [name for name in loaded if name.startswith(banned)] == []


def test_a_snapshot_fits_the_schema_and_says_how_it_was_made(server):
    header, *lines = read_jsonl(run(server, options={"critique": True}))
    schema = json.loads((ROOT / "nlsql/snapshot/snapshot.schema.json").read_text())
    for line in (header, *lines):
        jsonschema.validate(line, schema)
    assert header["pipeline"]["model"] == {"name": "replay", "id": "openai/replay"}
    assert header["pipeline"]["configuration"]["critique"] is True
    assert header["extractor"] == {"name": "last", "version": EXTRACTOR_VERSION}
    assert server.url not in Path("out/A.jsonl").read_text()


def test_another_systems_measurements_in_the_gold_are_not_taken_for_ours(server):
    write_jsonl("gold.jsonl", [QUESTIONS[0] | {"cost": 9, "match": True, "tags": ["kept"]}])
    _, line = read_jsonl(run(server))
    assert (line.keys() & {"cost", "match"}, line["tags"]) == (set(), ["kept"])


def test_a_first_pass_is_run_again_when_the_snapshot_is(server):
    make_database("new/shop.sqlite")
    server.reply = lambda request: "SELECT name FROM item WHERE id = 1"
    snapshot = run(server)
    make_database("new/shop.sqlite", "UPDATE item SET name = 'adze' WHERE id = 1")
    [again] = nlsql.freeze(snapshot, db="new", out="again")
    assert read_jsonl(snapshot)[1]["first_pass"]["rows"] == [["awl"]]
    assert read_jsonl(again)[1]["first_pass"]["rows"] == [["adze"]]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"gold": "absent.jsonl"}, "missing_file"),
        ({"gold": "unasked.jsonl"}, "missing_field"),
        ({"gold": "elsewhere.jsonl"}, "missing_database"),
        ({"db": "broken"}, "corrupt_database"),
        ({"out": "gold.jsonl"}, "unwritable_file"),
        ({"gold": "A.jsonl", "out": "."}, "overwrites_input"),
        ({"config": "Z"}, "unknown_configuration"),
        ({"config": "D"}, "missing_option"),
        ({"config": "D", "fewshot": "A.jsonl"}, "fewshot_leak"),
        ({"options": {"hints": True}}, "missing_option"),
        ({"options": {"min_agreement": 0.5}}, "invalid_option"),
        ({"question_ids": ["9"]}, "unknown_question"),
        ({"rule": "unheard-of"}, "unknown_rule"),
    ],
)
def test_bad_input_is_refused_before_any_call(server, settings, reason):
    write_jsonl("A.jsonl", QUESTIONS)
    write_jsonl("unasked.jsonl", [*QUESTIONS, {"db_id": "shop", "gold_sql": "SELECT 1"}])
    write_jsonl("elsewhere.jsonl", [*QUESTIONS, {"db_id": "x", "question": "?", "gold_rows": []}])
    Path("broken").mkdir()
    Path("broken/shop.sqlite").write_text("not a database" * 100)
    with pytest.raises(nlsql.InputError) as raised:
        run(server, **settings)
    assert (raised.value.reason, server.received) == (reason, [])


def test_a_file_that_no_configuration_reads_is_pointed_out(server):
    with pytest.warns(nlsql.InputWarning, match="terms.csv is not read"):
        run(server, glossary="terms.csv")


def test_an_estimate_makes_no_call_and_no_file(server):
    Path("mine.toml").write_text('[configurations.H]\nretry_on = ["error"]\n')
    more = ("--configs", "mine.toml", "--config", "H", "--set", "samples=3", "--format", "json")
    _, *flags = arguments(server, "--estimate", *more)
    # In this process, which has LiteLLM loaded already.
    estimate = json.loads(CliRunner().invoke(generate_command, flags).stdout)["estimate"]
    assert (estimate["calls"], estimate["possible"], estimate["cost"]) == (12, 4, None)
    assert (server.received, Path("out").exists()) == ([], False)


def with_hosted_embedder(server, names, **settings):
    """Runs configurations. Gives the estimate, and how many requests came before it."""
    priced = {"api_base": server.url, "input_price": 1, "output_price": 2}
    model, embedder = Model(id="replay", **priced), Model(id="embed", **priced)
    pool = write_jsonl("pool.jsonl", [{"question": "Count the parts.", "gold_sql": "SELECT 2"}])
    server.received.clear()
    told = []
    generate_all(
        [Plan(name, read_configurations()[name], model) for name in names],
        "gold.jsonl",
        db="db",
        out="out",
        fewshot=pool,
        embedder="hosted",
        known_models={"hosted": embedder},
        on_estimate=lambda estimate: told.extend([estimate, len(server.received)]),
        **settings,
    )
    return told


def test_a_hosted_embedder_is_in_the_estimate_and_is_not_called_for_it(server):
    estimate, _ = with_hosted_embedder(server, "BCD", estimate_only=True)
    assert (estimate.calls, server.received) == (1 + 3 * 4, [])
    with pytest.raises(nlsql.InputError, match="budget"):
        with_hosted_embedder(server, "BCD", calling=Calling(budget=estimate.cost * 0.99))
    assert server.received == []


@pytest.mark.parametrize("cache", [True, False])
def test_a_run_with_a_hosted_embedder_makes_the_calls_that_were_estimated(server, cache):
    estimate, sent_before = with_hosted_embedder(server, "CD", cache=cache)
    assert (sent_before, len(server.embeddings)) == (0, 1)
    assert estimate.calls == len(server.received) == 1 + 2 * 4


def test_only_the_questions_that_are_new_to_a_hosted_embedder_are_estimated(server):
    with_hosted_embedder(server, "D", question_ids=["0", "1", "2"])
    estimate, _ = with_hosted_embedder(server, "D")
    assert (estimate.cached, estimate.calls, len(server.received)) == (3, 2, 2)
    assert server.embeddings[-1]["input"] == [QUESTIONS[3]["question"]]


def test_an_outage_writes_no_snapshot_and_the_run_resumes(server):
    def failing(request):
        return "SELECT nope" if len(server.requests) < 4 else 500

    settings = {"options": {"retry_on": ["error"]}, "calling": Calling(concurrency=1, retries=0)}
    server.reply = failing
    with pytest.raises(nlsql.InputError, match="resumes"):
        run(server, **settings)
    assert list(Path("out").iterdir()) == []
    server.reply = lambda request: "SELECT 'bolt'"
    server.requests.clear()
    assert nlsql.score(run(server, **settings)).matched == 1
    assert len(server.requests) == 3  # The second question's retry, and the last two questions.


def test_ctrl_c_stops_a_run_that_is_stuck_on_a_query_and_on_a_request(server):
    server.inject(ENDLESS, HANG)
    call = arguments(server, "--set", "retry_on=error", "--timeout", "600", "--concurrency", "2")
    with subprocess.Popen(command("nlsql", *call), stderr=subprocess.PIPE, text=True) as process:
        try:
            assert server.hanging.wait(120)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
        assert process.stderr.read().endswith("\ninterrupted\n")
    assert list(Path("out").iterdir()) == []


def test_plans_share_their_calls_and_one_estimate(server):
    full = read_configurations()["A"]
    repairing = full.with_options({"retry_on": ["error"]})
    plans = [Plan("full", full, model_at(server)), Plan("repair", repairing, model_at(server))]
    estimates, progress = [], []
    snapshots = generate_all(
        plans,
        "gold.jsonl",
        db="db",
        out="out",
        question_ids=["2", "0"],
        on_estimate=lambda estimate: estimates.append((estimate.calls, len(server.requests))),
        progress=lambda *counts: progress.append(counts),
    )
    assert (estimates, len(server.requests), progress[-1]) == ([(2, 0)], 2, (4, 4))
    assert [snapshot.name for snapshot in snapshots] == ["full.jsonl", "repair.jsonl"]
    assert [line["question_id"] for line in read_jsonl(snapshots[1])[1:]] == ["0", "2"]


def test_a_suites_follow_up_is_told_the_earlier_turn_and_prose_can_refuse(server):
    Path("suite.yaml").write_text(
        "defaults: {db_id: shop}\npatterns: {refuse: cannot}\nquestions:\n"
        "  - {question: Name item 1., gold_sql: SELECT name FROM item WHERE id = 1}\n"
        "  - {question: And its buyer., after: 0, expect: refuse}\n"
    )

    def reply(request):
        prompt = request["messages"][-1]["content"]
        return "I cannot say." if "buyer" in prompt and "item 1" in prompt else "SELECT 'awl'"

    server.reply = reply
    assert nlsql.score(run(server, "suite.yaml", config="A")).matched == 2
