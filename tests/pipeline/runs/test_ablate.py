"""`ablate` against a server on loopback, and the nightly job."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import nlsql
from nlsql.pipeline.configuration import read_configurations
from nlsql.pipeline.models.calls import Calling
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.runs.ablate import ablate, choose_configurations
from nlsql.pipeline.runs.ladder import ladder

from replay import ReplayServer
from support import ROOT, make_database, nlsql_cli, read_jsonl, require, write_jsonl

WORKFLOW = ROOT / "examples" / "nightly-ladder.yml"
CONFIGS = """
[configurations.repair]
base = "A"
retry_on = ["error"]
"""


def reply(request):
    """`sure` is always right. `shaky` errs on odd questions until it is told so."""
    number = int(re.findall(r"Question: What is (\d+)", request["messages"][-1]["content"])[-1])
    is_first = all(message["role"] != "assistant" for message in request["messages"])
    errs = request["model"] == "shaky" and number % 2 and is_first
    return f"```sql\nSELECT {'nothing' if errs else number} FROM item LIMIT 1\n```"


@pytest.fixture
def server():
    make_database("dbs/shop.sqlite")
    Path("configs.toml").write_text(CONFIGS)
    write_gold()
    with ReplayServer(reply) as running:
        yield running


def write_gold(db_id=lambda at: "shop"):
    questions = (
        {
            "question_id": f"q{at}",
            "db_id": db_id(at),
            "question": f"What is {at}?",
            "difficulty": "simple" if at < 12 else "challenging",
            "gold_sql": f"SELECT {at}",
        }
        for at in range(16)
    )
    write_jsonl("gold.jsonl", questions)


def run(server, models=("shaky",), **settings):
    defaults = {"db": "dbs", "out": "out", "config": ["A", "repair"], "configs": "configs.toml"}
    priced = {"api_base": server.url, "input_price": 1, "output_price": 2}
    model = [Model(id=name, **priced) for name in models]
    return ablate("gold.jsonl", model=model, **defaults | settings)


def arguments(server):
    files = ["--gold", "gold.jsonl", "--db", "dbs", "--configs", "configs.toml", "--out", "out"]
    return ["ablate", *files, "--model", "shaky", "--api-base", server.url]


def test_every_configuration_runs_with_every_model(server):
    ablation = run(server, ["sure", "shaky"], min_lift=0.1)
    names = ["A.shaky", "repair.shaky", "A.sure", "repair.sure"]
    assert ablation.snapshots == [Path("out", f"{name}.jsonl") for name in names]
    assert [step.run.score.matched for step in ablation.steps] == [8, 16, 16, 16]
    _, repaired, _, idle = ablation.steps
    assert (repaired.lift.delta, repaired.flags) == (0.5, [])
    assert repaired.run.measured.metrics["first_pass_accuracy"] == 0.5
    assert repaired.added_cost_per_query > 0
    assert (idle.flags, idle.added_cost_per_query) == (["within_noise", "under_threshold"], 0)
    assert list(ablation.bake_offs[0].missed) == [f"q{at}" for at in range(1, 16, 2)]


def test_a_call_that_runs_share_is_made_once(server):
    first = run(server).to_dict()
    assert len(server.requests) == 16 + 8
    assert run(server).to_dict() == first == ladder("out").to_dict()
    assert len(server.requests) == 16 + 8


def test_the_sample_is_that_of_data_sample_and_is_recorded(server):
    data = run(server, size=4, seed=7).to_dict()
    drawn = nlsql.sample_gold("gold.jsonl", size=4, seed=7, out="sample.jsonl")
    assert data["question_ids"] == drawn.question_ids
    assert data["question_ids"] != run(server, size=4, out="other").to_dict()["question_ids"]
    for path in Path("out").iterdir():
        header, *lines = read_jsonl(path)
        assert Counter(line["difficulty"] for line in lines) == {"simple": 3, "challenging": 1}
        assert (header["sample"]["seed"], header["sample"]["of"]) == (7, 16)


def test_the_sample_is_drawn_from_the_questions_that_can_run(server):
    write_gold(lambda at: "shop" if at % 2 else "absent")
    data = run(server, size=6, skip_missing_db=True).to_dict()
    assert len(data["question_ids"]) == 6
    assert (data["sample"]["of"], data["sample"]["without_database"]) == (8, 8)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"size": 17}, "invalid_option"),
        ({"size": 0}, "invalid_option"),
        ({"size": 4, "by": "dificulty"}, "missing_field"),
        ({"seed": 3}, "missing_option"),
        ({"min_lift": 2}, "invalid_option"),
        ({"config": ["A", "repairs"]}, "unknown_configuration"),
        ({"models": []}, "missing_option"),
        ({"models": ["x/same", "y/same"]}, "duplicate_name"),
    ],
)
def test_a_wrong_call_costs_nothing(server, settings, reason):
    with pytest.raises(nlsql.InputError) as caught:
        run(server, **settings)
    assert (caught.value.reason, server.requests) == (reason, [])


def test_one_budget_holds_for_all_the_runs(server):
    estimates = []
    run(server, config="A", on_estimate=estimates.append, calling=Calling(cache=False))
    calling = Calling(cache=False, budget=estimates[0].cost * 1.5)
    server.requests.clear()
    with pytest.raises(nlsql.InputError, match="budget"):
        run(server, ["sure", "shaky"], config="A", calling=calling)
    assert server.requests == []


def test_the_default_is_every_configuration_that_can_run():
    def names(**pool):
        return "".join(c.name for c in choose_configurations([], read_configurations(), **pool))

    assert names(has_pool=True) == "ABCDEFG"
    with pytest.warns(nlsql.InputWarning, match="--fewshot.* D, G"):
        assert names(has_pool=False) == "ABCEF"


def test_the_command_prints_the_same_tables_again_with_no_model_or_database(server):
    run(server, size=8, out="warm")  # With its replies cached, the command need not load LiteLLM.
    report = ["--min-lift", "0.02", "--format", "markdown"]
    first = nlsql_cli(*arguments(server), "--config", "A, repair", "--size", 8, *report)
    assert first.code == 0, first.err
    assert "| A to repair |" in first.out
    assert "A sample of 8 of 16 questions, seed 0" in first.out
    shutil.rmtree("dbs")
    server.requests.clear()
    assert nlsql_cli("ablate", "--from", "out", *report) == (0, first.out, "")
    assert server.requests == []


def test_printing_again_takes_no_option_of_a_run():
    error = nlsql_cli("ablate", "--from=out", "--size", 3, "--format", "json").error
    assert "--size" in error["message"]


def test_make_eval_full_writes_the_whole_ladder(server, tmp_path):
    require(shutil.which("make") and (ROOT / ".venv").is_dir(), "make, and the checkout's .venv")
    pool = [{"question": "Name the items.", "db_id": "shop", "SQL": "SELECT name FROM item"}]
    variables = {
        "MODEL": "sure",
        "GOLD": tmp_path / "gold.jsonl",
        "DB": tmp_path / "dbs",
        "FEWSHOT": write_jsonl(tmp_path / "pool.jsonl", pool),
        "OUT": tmp_path / "last night",
        "ABLATE": f"--api-base {server.url} --size 2",
    }
    # --old-file keeps make from installing anything.
    command = ["make", "-C", ROOT, "--old-file=install", "--old-file=.venv/.tools", "eval-full"]
    settings = [f"{name}={value}" for name, value in variables.items()]
    subprocess.run([*command, *settings], env=os.environ | {"MAKEFLAGS": ""}, check=True)
    assert [step.run.configuration for step in ladder("last night").steps] == list("ABCDEFG")
    assert "| D to G |" in Path("last night/ladder.md").read_text()
    assert '"min_lift": 0.01' in Path("last night/ladder.json").read_text()


def test_actionlint_accepts_the_example_workflow():
    require(shutil.which("actionlint"), "actionlint")
    text = WORKFLOW.read_text()
    for content, code in [(text, 0), (text.replace("17 2 * * *", "17 2 * *"), 1)]:
        Path("nightly.yml").write_text(content)
        assert subprocess.run(["actionlint", "nightly.yml"], check=False).returncode == code


def test_no_workflow_of_this_repository_calls_a_model():
    workflows = [path.read_text() for path in (ROOT / ".github" / "workflows").iterdir()]
    assert workflows
    assert not any("eval-full" in text for text in workflows)
