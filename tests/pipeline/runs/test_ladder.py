"""The ladder's and the bake-off's figures, from snapshots alone."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace
from scipy.stats import binomtest

import nlsql
from nlsql.cli.views.ladder import ablation_blocks
from nlsql.console.document import render
from nlsql.pipeline.runs.ladder import ladder
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.header import ModelUsed, Pipeline

from support import make_database, write_jsonl

QUESTIONS = 20


def relabel(source, target, config, base=None, model="m", model_id=None, **settings):
    """Gives a frozen run the header of a generated one."""
    snapshot = read_snapshot(Path(source))
    used = ModelUsed(model, model_id or f"test/{model}")
    made = Pipeline({"name": config, "base": base, **settings}, used)
    write_snapshot(Path(target), replace(snapshot.header, pipeline=made), snapshot.questions)
    return Path(target)


def run(config, right, *, size=QUESTIONS, each=lambda at: {}, file=None, **labels):
    """A run in `runs/` that answers the questions numbered in `right`, and no others."""
    if not Path("shop.sqlite").exists():
        make_database("shop.sqlite")
    records = [
        {
            "question_id": f"q{at}",
            "db_id": "shop",
            "difficulty": "simple" if at < 15 else "challenging",
            "gold_sql": "SELECT name FROM item",
            "candidates": [{"sql": f"SELECT {'name' if at in right else 'kind'} FROM item"}],
            **each(at),
        }
        for at in range(size)
    ]
    [frozen] = nlsql.freeze(write_jsonl("pred.jsonl", records), db="shop.sqlite", out="frozen")
    name = file or f"{config}.{labels.get('model', 'm')}"
    return relabel(frozen, f"runs/{name}.jsonl", config, **labels)


def text(ablation, output_format="text"):
    return render(ablation_blocks(ablation), output_format)


def row(report, start):
    """The first line of a table that starts so, with single spaces."""
    lines = (" ".join(line.split()) for line in report.splitlines())
    return next(line for line in lines if line.startswith(start + " "))


def refusal(*arguments, **options):
    with pytest.raises(nlsql.InputError) as caught:
        ladder(*arguments, **options)
    return caught.value


def test_a_lift_is_over_the_base_and_not_over_the_row_above():
    run("A", range(4))
    run("B", range(2, 16), base="A")
    run("C", range(5), base="A")
    a, b, c = ladder("runs").steps
    assert (a.lift, a.flags) == (None, ())
    assert (len(b.lift.fixed), b.lift.broken) == (12, ["q0", "q1"])
    assert b.lift.p_value == pytest.approx(binomtest(2, 14).pvalue)
    assert (c.base.configuration, c.lift.fixed, c.lift.broken) == ("A", ["q4"], [])
    report = text(ladder("runs"))
    assert row(report, "B").endswith("86.7% 20.0%")
    assert row(report, "A to B").startswith("A to B +50.0 ")
    assert row(report, "A to B").endswith("12 2 0.013 unknown better")
    assert row(report, "A to C").startswith("A to C ~ +5.0 ")


@pytest.mark.parametrize(
    ("right", "min_lift", "flags", "verdict"),
    [
        (14, None, [], "better"),
        (14, 0.3, [], "better"),
        (14, 0.35, ["under_threshold"], "under 35 points"),
        (13, None, ["within_noise"], "within noise"),
        (9, 0.07, ["within_noise", "under_threshold"], "within noise, under 7 points"),
        (7, None, ["within_noise"], "within noise"),
        (2, None, ["worse"], "worse"),
    ],
)
def test_a_step_that_may_not_earn_its_cost_is_flagged(right, min_lift, flags, verdict):
    run("A", range(8))
    run("B", range(right), base="A")
    ablation = ladder("runs", min_lift=min_lift)
    assert ablation.to_dict()["runs"][1]["flags"] == flags
    assert row(text(ablation), "A to B").endswith(f"unknown {verdict}")


@pytest.mark.parametrize("min_lift", [-0.1, 1, 2, float("nan")])
def test_a_threshold_in_points_is_refused(min_lift):
    assert "0.02 for two points" in str(refusal("runs", min_lift=min_lift))


def test_a_step_whose_base_was_not_run_has_no_lift():
    run("A", range(4))
    run("D", range(16), base="C")
    run("C", range(9), base="A", model="other")
    ablation = ladder("runs")
    assert [step.lift for step in ablation.steps] == [None] * 3
    assert "D has no lift, since C was not run." in text(ablation)


def test_each_configuration_follows_its_base_whatever_its_name():
    paths = [run("a", (), base="m"), run("m", (), base="z"), run("z", ())]
    for order in (paths, paths[::-1], ["runs", paths[0]]):
        assert [step.run.configuration for step in ladder(order).steps] == ["z", "m", "a"]


def test_a_cost_that_is_partly_unknown_is_unknown_and_a_free_one_is_not():
    run("A", (), each=lambda at: {"cost": 0})
    run("B", (), base="A", each=lambda at: {"cost": 0.002})
    run("C", (), base="A", each=lambda at: {"cost": 0.002} if at else {})
    ablation = ladder("runs")
    a, b, c = ablation.to_dict()["runs"]
    assert [a["cost"], b["cost"], c["cost"]] == [0, pytest.approx(0.04), None]
    assert [b["added_cost_per_query"], c["added_cost_per_query"]] == [pytest.approx(0.002), None]
    assert "cost_per_query" not in c["metrics"]
    assert "+0.002000" in row(text(ablation), "A to B")
    assert "unknown" in row(text(ablation), "A to C")


def test_the_measures_beside_accuracy_are_shown():
    def each(at):
        repair = {"first_pass": {"sql": "SELEC", "error": "syntax error"}} if at < 2 else {}
        tables = ["item", "other"] if at < 15 else ["other"] * 2
        return {"latency_ms": 100 * at, "tokens": 50, "retrieved_tables": tables, **repair}

    run("E", range(10), each=each)
    lines = [" ".join(line.split()) for line in text(ladder("runs")).splitlines()]
    at = lines.index("config first pass final recall tables valid P50 P95 tokens cost/query")
    assert lines[at + 1] == "E 40.0% 50.0% 75.0% 1.8 100.0% 950 ms 1,805 ms 50 unknown"


def test_the_bake_off_says_who_missed_which_question():
    run("A", range(17), model="small")
    run("A", range(1, 19), model="wide")
    run("A", range(2, 17), model="tiny")
    ablation = ladder("runs")
    [bake_off] = ablation.to_dict()["bake_offs"]
    assert [entry["model"] for entry in bake_off["models"]] == ["wide", "small", "tiny"]
    assert bake_off["models"][1]["gap"]["fixed"] == ["q0"]
    assert bake_off["missed"][1] == {"question_id": "q1", "by": {"tiny": "mismatch"}}
    assert bake_off["missed_by_all"] == ["q19"]
    report = text(ablation)
    assert "Ladder" not in report
    assert row(report, "1 q19") == "1 q19 all"
    assert row(report, "2 q17,") == "2 q17, q18 all but wide"


def test_published_runs_rank_as_they_were_scored(mini_dev_runs):
    for name, snapshot in mini_dev_runs.items():
        relabel(snapshot, f"runs/{name}.jsonl", "A", model=name)
    ablation = ladder("runs")
    [bake_off] = ablation.bake_offs
    matched = [contender.run.score.matched for contender in bake_off.contenders]
    assert matched == [110, 101, 84, 83, 75, 66, 62, 56, 50, 36]
    assert len(bake_off.missed_by_all) == 140 - 123
    assert "other sets of models" in text(ablation)


def test_names_stay_text_in_markdown():
    name = "<b>x</b>|[y](z)"
    for config, base in [("A", None), ("B", "A")]:
        run(config, range(3), base=base, model=name, file=config)
        run(config, range(5), base=base)
    html = MarkdownIt().enable("table").render(text(ladder("runs"), "markdown"))
    assert html.count("<table>") == 2 * 3 + 2 * 2
    assert "<td>&lt;b&gt;x&lt;/b&gt;|[y](z)</td>" in html
    assert "<b>" not in html


def test_a_folder_may_hold_compressed_snapshots_and_other_files():
    run("A", range(3))
    other = run("B", range(5), base="A")
    Path(f"{other}.gz").write_bytes(gzip.compress(other.read_bytes()))
    other.unlink()
    for stray in ("ladder.md", "ladder.json", "._A.m.jsonl"):
        Path("runs", stray).write_text("\0")
    data = json.loads(json.dumps(ladder("runs").to_dict()))
    assert [entry["matched"] for entry in data["runs"]] == [3, 5]


def test_runs_of_other_questions_are_refused_even_if_no_test_pairs_them():
    run("A", range(3))
    run("X", range(3), size=10, model="other")
    assert refusal("runs").reason == "different_questions"


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ({"config": "A"}, "a second run of A with m"),
        ({"config": "B", "model_id": "test/newer"}, "another model under the name m"),
        ({"config": "A", "model": "other", "samples": 3}, "other settings under the name A"),
    ],
)
def test_a_name_cannot_mean_two_things(second, cause):
    run("A", ())
    run(right=(), file="second", **second)
    assert cause in str(refusal("runs"))


def test_what_is_not_an_ablation_is_refused():
    Path("empty").mkdir()
    assert refusal("empty").reason == "no_snapshots"
    assert refusal("absent").reason == "missing_file"
    run("A", ())
    shutil.copy("frozen/pred.jsonl", "runs")
    error = refusal("runs")
    assert (error.reason, error.details["file"]) == ("not_generated", "runs/pred.jsonl")
