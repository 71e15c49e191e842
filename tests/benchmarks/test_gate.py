import json
import random
import sys
from collections import Counter

import pytest

from benchmarks import peers
from benchmarks.inputs import repeated
from support import command, write_csv, write_jsonl


def make_run(folder, questions):
    """Ten ranked candidates for each question, each with a label, in no order."""
    rng = random.Random(3)
    ranked = {
        f"q{n}": [f"part-{p}" for p in rng.sample(range(10**6), 10)] for n in range(questions)
    }
    verdicts = [("allowed", ""), ("allowed", ""), ("rejected", "noncritical"), ("no_data", "")]
    labels = [(q, part, *rng.choice(verdicts)) for q, parts in ranked.items() for part in parts]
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


@pytest.mark.work("The gate, 1M pairs and 1M labels", "3x")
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
