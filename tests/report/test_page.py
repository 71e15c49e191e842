"""What the report says of every kind of run, and what it keeps to itself."""

import re
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import nlsql
from nlsql import _core
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.header import ModelUsed, Pipeline
from nlsql.snapshot.model import Snapshot
from nlsql.snapshot.notes import notes_of

from browsing import unpacked
from gating import FAILED, RIGHT, WRONG, freeze_run, question, write_labels, write_run
from support import ROOT, nlsql_cli

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;<!--{{7*7}}"


def suspect(value):
    return {
        "causes": [{"kind": "value", "table": "t", "column": "a", "text": f"t.a is {value}"}],
        "tables": [{"name": "t", "columns": ["a"], "rows": [[value]]}],
        "gold_rows": [[value]],
        "rows": [],
        "replay": f"INSERT INTO t VALUES ('{value}');",
    }


def test_markup_is_shown_as_text(show):
    name = MARKUP.replace("/", "")
    sql = f"SELECT {MARKUP}"
    texts = dict.fromkeys(("question", "evidence", "difficulty", "db_id"), MARKUP)
    candidates = [
        {"sql": sql, "rows": [[MARKUP]]},
        RIGHT | {"id": MARKUP, "suspect": suspect(MARKUP)},
        FAILED | {"error": MARKUP},
    ]
    write_run(question(MARKUP, *candidates, **texts), path=f"{name}.jsonl")
    write_run(question(MARKUP, RIGHT, **texts))
    header = ["question_id", "sql", "verdict", "note"]
    write_labels([MARKUP, sql, "no_data", MARKUP], header=header)
    page = show(["run.jsonl", f"{name}.jsonl"], labels="labels.csv")

    def shows(*selectors, text=MARKUP):
        for selector in selectors:
            expect(page.locator(selector).last).to_contain_text(text)
        assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)

    shows("h1", "#run", ".map .name", text=name)
    page.locator("[data-run]:visible").get_by_role("link", name=MARKUP).first.click()
    shows("#list", ".asked h2", ".evidence", ".pred .written", ".pred td", "blockquote")
    expect(page.locator(".pred .sql")).to_contain_text("</script><img src=x")
    page.locator("#detail .chip", has_text="</script>").click()
    shows(".counterexample li", ".counterexample td")
    page.get_by_role("link", name="rank 3").click()
    shows("pre.error")
    for view in ("Grid", "Review"):
        page.get_by_role("link", name=view, exact=True).click()
        shows(f"#{view.lower()}")


def test_the_page_forbids_every_request_and_every_other_script():
    write_run(question("q", RIGHT))
    page = nlsql.write_report("run.jsonl", out="report.html").file.read_text(encoding="utf-8")
    policy = re.search(r'Content-Security-Policy" content="([^"]*)', page)[1].replace("&#39;", "'")
    assert policy.startswith("default-src 'none'; script-src 'sha256-")
    assert not re.search("unsafe|http|[*]", policy)


def test_no_rows_leaves_out_every_value():
    canary = "canary-7f3a"
    rows = [[canary]]
    write_run(
        question("gold", WRONG, gold_rows=rows, gold_alternatives=[{"rows": rows}]),
        question("rows", WRONG | {"rows": rows}, {"rows": rows}),
        question("errors", FAILED | {"error": canary}, gold_rows=None, gold_error=canary),
        question("probed", RIGHT | {"suspect": suspect(canary)}),
    )
    header = ["question_id", "sql", "verdict", "note"]
    write_labels(["gold", WRONG["sql"], "allowed", f"It is {canary}"], header=header)
    frozen = freeze_run("SELECT name FROM item WHERE json_extract('{}', name)")
    for no_rows in (False, True):
        nlsql.write_report("run.jsonl", out="plain.html", labels="labels.csv", no_rows=no_rows)
        nlsql.write_report(frozen, out="frozen.html", no_rows=no_rows)
        text = unpacked("plain.html") + unpacked("frozen.html")
        assert [value in text for value in (canary, "awl", "dowel")] == [not no_rows] * 3


def test_without_rows_a_question_still_shows_its_sql_and_diagnosis(show):
    write_run(question("q", WRONG))
    page = show(address="#questions", no_rows=True)
    for text in ("SELECT b", "different_column", "1 row, 1 differs", "Values are left out"):
        expect(page.locator("#detail")).to_contain_text(text)


def test_a_probes_counterexample_is_shown_with_the_accuracy_without_it(show):
    run = freeze_run("SELECT name FROM item WHERE id < 5")
    page = show(nlsql.probe(run, db="shop.sqlite", out="probed").snapshot)
    expect(page.locator(".accuracy")).to_contain_text("0.0% without 1 suspect match")
    page.get_by_role("link", name="1 suspect match").click()
    expect(page.locator(".counterexample")).to_contain_text("Table item")


def test_a_suspect_that_needs_data_unlike_todays_is_listed_last_and_marked(show):
    unlike = suspect(None) | {"breaks": [f"not-null {MARKUP}"]}
    write_run(
        question("unlike", RIGHT | {"suspect": unlike}),
        question("likely", RIGHT | {"suspect": suspect(1)}),
    )
    page = show(address="#questions?outcome=suspect&question=unlike")
    expect(page.locator("#list .item small")).to_contain_text(["likely", "unlike today's"])
    expect(page.locator("#detail")).to_contain_text(f"which breaks: not-null {MARKUP}")


def test_a_gold_informed_run_is_an_upper_bound_and_is_never_ready(show):
    write_run(question("q", RIGHT, gold_informed=True))
    headline = show().locator(".headline")
    expect(headline).to_contain_text("at most 100.0%")
    expect(headline).to_contain_text("Not release-ready")


def test_a_ranker_has_verdicts_and_no_accuracy(show):
    Path("run.txt").write_text("7 Q0 a 1 2.0 x\n7 Q0 b 2 1.0 x\n")
    Path("qrels").write_text("7 0 a 1\n")
    page = show("run.txt", labels="qrels")
    expect(page.locator(".accuracy")).to_contain_text("Not scored")
    said = page.locator(".verdicts, .release").all_inner_texts()
    assert "between 50.0% and 100.0%" in said[1]
    assert not re.search("precision|accuracy", " ".join(said), re.IGNORECASE)
    page.get_by_role("link", name="1 unlabelled pair").click()
    expect(page.locator(".candidate")).to_have_text("Candidate at rank 2: b")


def test_runs_that_compare_refuses_are_not_paired(show):
    write_run(question("q", WRONG), path="old.jsonl")
    write_run(question("q", RIGHT, gold_sql="SELECT 2"), path="other.jsonl")
    write_run(question("q", RIGHT))
    page = show(["old.jsonl", "other.jsonl", "run.jsonl"])
    expect(page.locator(".apart")).to_contain_text("other cannot be compared with old: the gold")
    assert page.locator(".lifts .name").all_inner_texts() == ["run", "old"]
    page.get_by_role("link", name="Grid", exact=True).click()
    expect(page.locator(".sheet thead th")).to_have_text(["old", "other", "run"])
    expect(page.locator("#grid .legend")).to_contain_text("lined up by id: 1 run")


def test_ablation_steps_stand_in_order_against_their_base_with_their_cost(show):
    snapshot = read_snapshot(freeze_run("SELECT name FROM item"))
    usage = notes_of({"latency_ms": 1200, "cost": 0.25})
    questions = [replace(question, notes=usage) for question in snapshot.questions]
    for name, base in [("A", None), ("B", "A"), ("C", "A")]:
        configuration = {"name": name, "base": base, "description": f"Step {name}"}
        made = Pipeline(configuration, ModelUsed("mock", "mock"))
        write_snapshot(Path(f"{name}.jsonl"), replace(snapshot.header, pipeline=made), questions)
    page = show(["C.jsonl", "A.jsonl", "B.jsonl"])
    assert page.locator(".lifts").first.locator(".name").all_inner_texts() == list("BACA")
    expect(page.locator("section", has_text="Ablation steps")).to_contain_text("Step B")
    expect(page.locator(".usage").first).to_contain_text(re.compile(r"1,200 ms\s+0.250000"))


def test_each_snapshot_is_parsed_once(monkeypatch):
    paths = [write_run(question("q", RIGHT, latency_ms=5), path=f"{n}.jsonl") for n in "ab"]
    readers = {}
    for name in ("read_snapshot", "score", "tally", "explain"):
        readers[name] = Mock(wraps=getattr(_core, name))
        monkeypatch.setattr(_core, name, readers[name])
    nlsql.write_report(paths, out="report.html")
    assert [call.args[0] for call in readers.pop("read_snapshot").call_args_list] == paths
    given = {type(call.args[0]) for reader in readers.values() for call in reader.call_args_list}
    assert given == {Snapshot}


def test_the_theme_follows_the_system_until_it_is_chosen_and_paper_is_light(show, page):
    def is_dark():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0]) < 128

    write_run(question("q", RIGHT))
    page.emulate_media(color_scheme="dark")
    show(address="#nowhere?run=none&question=none")
    assert is_dark()
    page.emulate_media(media="print")
    assert not is_dark()
    page.emulate_media(media="screen")
    page.click("#theme")
    page.reload()
    page.wait_for_selector("#theme")
    assert not is_dark()


def test_the_overview_can_be_read_without_scripts(browser):
    write_run(question("q", RIGHT), question("r"))
    file = nlsql.write_report("run.jsonl", out="report.html").file
    page = browser.new_page(java_script_enabled=False)
    page.goto(file.resolve().as_uri())
    assert "50.0%" in page.inner_text(".headline")


def test_the_command_uses_the_gates_configuration():
    shutil.copytree(ROOT / "snapshots" / "demo", "demo")
    settings = 'responses = "demo/revised.jsonl"\nlabels = "demo/labels.csv"\ntop-k = 1'
    Path("pyproject.toml").write_text(f"[tool.nlsql-gate]\n{settings}")
    called = nlsql_cli("report", *["demo/revised.jsonl"] * 2, "--out", "r.html", "--format", "json")
    size = Path("r.html").stat().st_size
    assert called.json == {"file": "r.html", "size": size, "runs": ["revised"], "no_rows": False}
    assert all(text in unpacked("r.html") for text in ("✓ Release-ready", "top-k 1"))
    assert "give --labels" in nlsql_cli("report", "demo/draft.jsonl", "--out", "r.html").err


@pytest.mark.parametrize(
    ("snapshots", "out", "reason"),
    [
        ([], "report.html", "missing_option"),
        (["none.jsonl"], "report.html", "missing_file"),
        (["run.jsonl"], "run.jsonl", "overwrites_input"),
        (["run.jsonl"], "labels.csv", "overwrites_input"),
    ],
)
def test_a_refused_call_writes_nothing(snapshots, out, reason):
    inputs = {path: path.read_bytes() for path in (write_run(question("q")), write_labels())}
    with pytest.raises(nlsql.InputError) as caught:
        nlsql.write_report(snapshots, out=out, labels="labels.csv")
    assert caught.value.reason == reason
    assert {path: path.read_bytes() for path in Path().iterdir()} == inputs
