"""Each explanation, beside the least that it must do. A ratio below 1 is expected."""

import json
import random
from pathlib import Path

import pytest

from benchmarks import peers
from benchmarks.inputs import make_rows
from support import BIRD, DATA, command, read_jsonl, write_jsonl

SIDES = ["ours", "peer"]
WITH_FLOOR = [*SIDES, "floor"]
DATABASES = BIRD / "databases"
SPIDER = DATA / "spider"
CHANGES = [
    lambda rows: rows[1:],
    lambda rows: rows[::-1],
    lambda rows: [(*row, 1) for row in rows],
    lambda rows: [(a, b, round(c, 1), d) for a, b, c, d in rows],
    lambda rows: [(a, f"{b} {d}", c) for a, b, c, d in rows],
    lambda rows: [(a + 1, b, c, d) for a, b, c, d in rows],
    lambda rows: [(b, a, c, d) for a, b, c, d in rows],
    lambda rows: [(a, b.upper(), c, d) for a, b, c, d in rows],
]


def printed(race, *arguments):
    return json.loads(race(command("nlsql", *arguments, "--format", "json"), rounds=3))


@pytest.fixture
def nine(mini_dev_runs):
    return [path for name, path in mini_dev_runs.items() if name != "gpt-35-turbo"]


@pytest.mark.work("report of nine runs, beside score", "", sides=WITH_FLOOR)
def test_report(race, side, nine):
    if side == "floor":
        nine = [write_jsonl("one.jsonl", [{"gold_rows": [], "candidates": [{"rows": []}]}])]
    arguments = ["score"] if side == "peer" else ["report", "--out", "report.html"]
    assert len(printed(race, *arguments, *nine)["runs"]) == len(nine)


@pytest.mark.work("report of 5,000 questions, beside score", "", sides=SIDES)
def test_large_report(race, side, mini_dev_runs):
    """The real run with the most rows, over and over."""
    lines = read_jsonl(mini_dev_runs["meta-llama-3-8b-instruct-2"])[1:]
    lines = [
        {key: line[key] for key in ("question", "gold_sql", "gold_rows")}
        | {"candidates": [{"sql": c["sql"], "rows": c.get("rows", [])} for c in line["candidates"]]}
        for line in lines
    ]
    run = write_jsonl("run.jsonl", (lines * 36)[:5000])
    arguments = ["score"] if side == "peer" else ["report", "--out", "report.html"]
    assert len(printed(race, *arguments, run)["runs"]) == 1


@pytest.fixture(scope="module")
def large_results(tmp_path_factory):
    """Two runs of 16 questions, whose answers of 40,000 rows are wrong in eight ways."""
    gold, folder = make_rows(random.Random(4), 40_000), tmp_path_factory.mktemp("results")
    answers = [{"sql": "SELECT a FROM t", "rows": change(gold)} for change in CHANGES]
    lines = [{"gold_sql": "SELECT * FROM t", "gold_rows": gold, "candidates": [a]} for a in answers]
    lines *= 2
    return [write_jsonl(folder / f"{n}.jsonl", lines[n:] + lines[:n]) for n in range(2)]


@pytest.mark.work("diagnose 16 results of 40,000 rows", "", sides=SIDES)
def test_diagnose(race, side, large_results):
    if side == "peer":
        assert json.loads(race(peers.process("score_with_sets", large_results[0]), rounds=3)) == 2
    else:
        assert printed(race, "diagnose", large_results[0])["runs"][0]["losses"] == 14


@pytest.mark.work("compare two such runs", "", sides=SIDES)
def test_compare(race, side, large_results):
    if side == "peer":
        assert json.loads(race(peers.process("score_with_sets", *large_results), rounds=3)) == 4
    else:
        assert len(printed(race, "compare", *large_results)["broken"]) == 2


def parses(race, texts):
    Path("texts.json").write_text(json.dumps(texts))
    return json.loads(race(peers.process("parse_with_sqlglot", "texts.json"), rounds=3))


@pytest.mark.work("ceiling of nine runs, cached", "", sides=SIDES)
def test_ceiling(race, side, nine):
    if side == "peer":
        lines = [line for run in nine for line in read_jsonl(run)[1:]]
        assert parses(race, [c["sql"] for line in lines for c in line["candidates"]]) > 1000
    else:
        assert printed(race, "ceiling", *nine, "--db", DATABASES)["questions"] == 9 * 140


@pytest.mark.work("check-gold on Spider's 972 questions", "", sides=WITH_FLOOR)
def test_check_gold(race, side, data):
    gold = SPIDER / "dev.json"
    options = ["--gold", gold, "--db", SPIDER / "databases", "--skip-missing-db", "--no-cache"]
    if side == "peer":
        assert parses(race, [q["query"] for q in json.loads(gold.read_bytes())]) > 500
    elif side == "floor":
        assert printed(race, "freeze", "--pred", SPIDER / "dev_gold.sql", *options, "--out", "runs")
    else:
        assert printed(race, "check-gold", *options)["questions"] == 972
