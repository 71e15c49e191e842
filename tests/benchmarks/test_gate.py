import json
import random
import sys
from collections import Counter

import pytest

from benchmarks import peers
from benchmarks.inputs import repeated
from support import command, write_csv, write_jsonl

QUERY = (
    "SELECT {0}.name, sum({1}.total) FROM customers {0} JOIN orders {1} "
    "ON {1}.customer_id = {0}.id WHERE {1}.total > {2} GROUP BY {0}.name"
)
VERDICTS = [("allowed", ""), ("allowed", ""), ("rejected", "noncritical"), ("no_data", "")]


def make_run(folder, questions):
    """Ten ranked candidates for each question, each with a label, in no order."""
    rng = random.Random(3)
    ranked = {
        f"q{n}": [f"part-{p}" for p in rng.sample(range(10**6), 10)] for n in range(questions)
    }
    labels = [(q, part, *rng.choice(VERDICTS)) for q, parts in ranked.items() for part in parts]
    rng.shuffle(labels)
    lines = ({"question_id": q, "candidates": [{"id": p} for p in ps]} for q, ps in ranked.items())
    header = ("question_id", "candidate_id", "verdict", "severity")
    return (
        write_jsonl(folder / "run.jsonl", lines),
        write_csv(folder / "labels.csv", [header, *labels]),
        Counter(label[2] for label in labels),
    )


@pytest.mark.work("The gate, 1,000 pairs, beside importing click", "0.5x")
def test_start_up(race, side, scale, tmp_path):
    run, labels, _ = make_run(tmp_path, 100 * scale)
    if side in ("ours", "large"):
        output = race(command("nlsql-gate", "--responses", run, "--labels", labels), rounds=40)
        assert f"with {1000 * scale:,} pairs".encode() in output
    else:
        code = "import click" if side == "peer" else "pass"
        assert race([sys.executable, "-c", code], rounds=40) == b""


@pytest.fixture(scope="module")
def large_run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("gate"), 100_000)


@pytest.mark.work("The gate, 1M pairs and 1M labels", "4x")
def test_join(race, side, scale, large_run):
    with repeated(large_run[0], scale) as run, repeated(large_run[1], scale) as labels:
        if side == "floor":
            assert json.loads(race(peers.process("read_bytes", run, labels))) > 4e7
            return
        ours = command("nlsql-gate", "--responses", run, "--labels", labels, "--format", "json")
        peer = peers.process("gate_with_a_dict", run, labels)
        counts = json.loads(race(peer if side == "peer" else ours))
    for verdict, expected in large_run[2].items():
        assert counts[verdict] == expected * scale


def make_sql_run(folder, questions, aliases):
    """Ten queries for each question. Their labels are on queries with the aliases c and o."""
    rng = random.Random(3)
    limits = {f"q{n}": rng.sample(range(10**6), 10) for n in range(questions)}
    labels = [
        (q, QUERY.format("c", "o", limit), *rng.choice(VERDICTS))
        for q, own in limits.items()
        for limit in own
    ]
    rng.shuffle(labels)
    lines = (
        {"question_id": q, "candidates": [{"sql": QUERY.format(*aliases, n)} for n in own]}
        for q, own in limits.items()
    )
    return (
        write_jsonl(folder / "run.jsonl", lines),
        write_csv(folder / "labels.csv", [("question_id", "sql", "verdict", "severity"), *labels]),
        Counter(label[2] for label in labels),
    )


def gate_command(run, labels, *options):
    return command("nlsql-gate", "--responses", run, "--labels", labels, "--format=json", *options)


@pytest.mark.work("The gate, 100,000 pairs with SQL labels", "1x", sides=["ours", "peer", "large"])
def test_join_by_tokens(race, side, scale, tmp_path):
    run, labels, expected = make_sql_run(tmp_path, 10_000 * scale, "co")
    peer = peers.process("gate_with_a_dict", run, labels, "sql")
    counts = json.loads(race(peer if side == "peer" else gate_command(run, labels)))
    assert {verdict: counts[verdict] for verdict in expected} == expected


@pytest.mark.work("The gate, 5,000 pairs in other words", "10x", sides=["ours", "peer", "large"])
def test_join_by_rewording(race, side, scale, tmp_path):
    run, labels, expected = make_sql_run(tmp_path, 500 * scale, ("T1", "T2"))
    peer = peers.process("gate_with_sqlglot", run, labels)
    counts = json.loads(race(peer if side == "peer" else gate_command(run, labels)))
    assert {verdict: counts[verdict] for verdict in expected} == expected


@pytest.mark.work(
    "Carry-over, 2,000 candidates of one question", "0.5x", sides=["ours", "peer", "large"]
)
def test_carry_over(race, side, scale, tmp_path):
    """The peer is the gate without it. Half of the candidates with one result have a label."""
    queries = [QUERY.format("c", "o", n) for n in range(2000 * scale)]
    candidates = [{"sql": sql, "rows": [[n // 2 + 1]]} for n, sql in enumerate(queries)]
    line = {"question_id": "q", "gold_rows": [[-1]], "candidates": candidates}
    run = write_jsonl(tmp_path / "run.jsonl", [line])
    rows = [("question_id", "sql", "verdict"), *(("q", sql, "allowed") for sql in queries[::2])]
    options = [] if side == "peer" else ["--carry-over"]
    counts = json.loads(race(gate_command(run, write_csv(tmp_path / "labels.csv", rows), *options)))
    assert counts["allowed"] == (1000 if side == "peer" else 2000 * scale)
