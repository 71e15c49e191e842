import json
import random
from collections import deque
from itertools import chain

import orjson
import polars as pl
import pytest

import nlsql

from benchmarks import peers
from benchmarks.inputs import make_rows, repeated
from support import command


@pytest.fixture(scope="module")
def large_snapshot(tmp_path_factory):
    """400 MB. A third of the answers repeat the gold, a third reorder it, a third are wrong."""
    rng, path = random.Random(1), tmp_path_factory.mktemp("large") / "large.jsonl"
    pool, matched, number = make_rows(rng, 100_000), 0, 0
    with path.open("wb") as file:
        while file.tell() < 400e6:
            start = rng.randrange(len(pool) - 500)
            gold = pool[start : start + rng.choice([1, 1, 5, 20, 100, 500])]
            kind = number % 3
            rows = [gold, gold[::-1], [(-1, "", 0.0, None), *gold[1:]]][kind]
            question = {
                "question_id": f"q{number}",
                "gold_sql": f"SELECT id, name, price, note FROM item WHERE batch = {start}",
                "gold_rows": gold,
                "candidates": [{"sql": f"SELECT * FROM item WHERE batch = {start}", "rows": rows}],
            }
            file.write(orjson.dumps(question) + b"\n")
            matched, number = matched + (kind < 2), number + 1
    yield path, matched
    path.unlink()


@pytest.mark.work("score, 400 MB of plain JSONL", "15x")
def test_offline_scoring(race, side, scale, large_snapshot):
    path, matched = large_snapshot
    if side == "peer":
        assert json.loads(race(peers.process("score_with_sets", path), rounds=3)) == matched
    elif side == "floor":
        assert json.loads(race(peers.process("read_bytes", path))) == path.stat().st_size
    else:
        with repeated(path, scale) as file:
            output = race(command("nlsql", "score", file, "--format", "json"))
        assert json.loads(output)["runs"][0]["matched"] == matched * scale


@pytest.fixture(scope="module")
def two_lists():
    """The same million rows in two orders, sharing no object, as two fetches would give."""
    gold, pred = (make_rows(random.Random(2), 1_000_000) for _ in range(2))
    return gold, pred[::-1]


@pytest.mark.work("Two lists of 1M tuples", "7x")
def test_lists(race, side, scale, two_lists):
    gold, pred = two_lists
    if side == "peer":
        assert race(lambda: set(gold) == set(pred))
    elif side == "floor":
        assert len(race(lambda: deque(chain.from_iterable(chain(gold, pred)), 1))) == 1
    else:
        if side == "large":
            gold, pred = (
                [(copy * 10**6 + a, b, c, d) for copy in range(scale) for a, b, c, d in rows]
                for rows in two_lists
            )
        assert race(lambda: nlsql.compare_results(gold, pred).match)


@pytest.mark.work("Two frames of 1M x 4", "3x")
def test_frames(race, side, scale, two_lists):
    def frame(rows):
        one = pl.DataFrame(rows, orient="row")
        return pl.concat([one.with_columns(pl.first() + n * 10**6) for n in range(scale)]).rechunk()

    def hashes(frame):
        return frame.hash_rows().unique().sort()

    gold, pred = map(frame, two_lists)
    if side == "peer":
        assert race(lambda: hashes(gold).equals(hashes(pred)), rounds=15)
    elif side == "floor":
        as_many_bytes = bytes([1]) * int(gold.estimated_size() + pred.estimated_size())
        assert race(lambda: as_many_bytes.find(0), rounds=15) == -1
    else:
        assert race(lambda: nlsql.compare_results(gold, pred).match, rounds=15)
