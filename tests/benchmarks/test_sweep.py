import json
import shutil
import subprocess
from pathlib import Path

import pytest

import nlsql
from nlsql import _core
from nlsql.engines.clock import Clock

from benchmarks import peers
from support import BIRD, DATA, MINI_DEV, command, read_csv, read_jsonl, write_jsonl

pytestmark = pytest.mark.usefixtures("data")

GOLD = MINI_DEV / "mini_dev_sqlite.json"
DATABASES = BIRD / "databases"
SPIDER = DATA / "spider"
MATCHED = {
    "gpt-35-turbo-instruct": 56,
    "gpt-4-32k": 84,
    "gpt-4-turbo": 62,
    "gpt-4": 83,
    "meta-llama-3-70b-instruct-2": 75,
    "meta-llama-3-8b-instruct-2": 50,
    "mistralai-mixtral-8x7b-instru-4": 36,
    "ta-gpt-4-turbo": 101,
    "ta-gpt-4o": 110,
}
# The tenth run, gpt-35-turbo, has a query that takes longer than all of these together.
NINE = [MINI_DEV / "sqlite" / f"{name}.json" for name in MATCHED]
# This run has a slow query that the bundled SQLite runs, and that 3.40 refuses at once.
EIGHT = [run for run in NINE if run.stem != "mistralai-mixtral-8x7b-instru-4"]


def freeze(runs, databases, *options):
    return command(
        *("nlsql", "freeze", "--db", databases, "--skip-missing-db", *options),
        *(f"--pred={run}" for run in runs),
        *("--out", "runs", "--format", "json"),
    )


def frozen_lines(arguments):
    """Each run's questions, once it is frozen."""
    subprocess.run(arguments, capture_output=True, check=True)
    return [read_jsonl(path)[1:] for path in sorted(Path("runs").iterdir())]


def tenfold(runs):
    """Ten copies of each run, which a comment makes distinct queries."""
    for copy in range(10):
        for number, lines in enumerate(runs):
            marked = (
                {
                    "db_id": line["db_id"],
                    "gold_sql": f"/*{copy}*/{line['gold_sql']}",
                    "candidates": [{"sql": f"/*{copy}*/{c['sql']}"} for c in line["candidates"]],
                }
                for line in lines
            )
            yield write_jsonl(f"{copy}-{number}.jsonl", marked)


def floor(runs, databases):
    """A process that runs each distinct program of these runs once, and does nothing else."""
    queries = {
        (f"{databases}/{line['db_id']}/{line['db_id']}.sqlite", sql): None
        for lines in runs
        for line in lines
        for answer, prefix in [(line, "gold_"), *((c, "") for c in line["candidates"])]
        if (sql := answer.get(prefix + "executed_sql", answer.get(prefix + "sql")))
    }
    programs = _core.sqlite_programs(list(queries), nlsql.Limits(), None, Clock())
    distinct = {
        (database, key or sql): (-slowness, database, sql)
        for (database, sql), (slowness, key, _) in zip(queries, programs, strict=True)
    }
    Path("queries.json").write_text(json.dumps([query for _, *query in sorted(distinct.values())]))
    return peers.process("each_query_once", "queries.json")


def forget():
    shutil.rmtree("cache", ignore_errors=True)


def sweep(race, side, runs, expected, *, cached=False, rule="bird"):
    gold, databases = (
        (GOLD, DATABASES) if rule == "bird" else (SPIDER / "dev_gold.sql", SPIDER / "databases")
    )
    ours = freeze(runs, databases, "--gold", gold, "--rule", rule)
    if side == "peer":
        loop = peers.process(f"{rule}_loop", gold, databases, *runs)
        assert json.loads(race(loop, rounds=3)) == expected
    elif side == "floor" and cached:
        assert json.loads(race(peers.process("read_bytes", gold, *runs), rounds=15)) > 0
    elif side == "floor":
        assert json.loads(race(floor(frozen_lines(ours), databases), rounds=3)) > 500
    else:
        if side == "large":
            ours = freeze(list(tenfold(frozen_lines(ours))), databases, "--rule", rule)
        if cached:
            subprocess.run(ours, capture_output=True, check=True)
        output = race(ours, setup=None if cached else forget, rounds=15 if cached else 5)
        matched = [run["matched"] for run in json.loads(output)["runs"]]
        assert sorted(matched) == sorted(expected * (10 if side == "large" else 1))


@pytest.mark.work("Cold sweep, nine Mini-Dev runs", "")
def test_cold_sweep(race, side):
    sweep(race, side, NINE, list(MATCHED.values()))


@pytest.mark.work("Cold sweep without mixtral", "4x", sides=["ours", "peer", "floor"])
def test_cold_sweep_of_equal_work(race, side):
    sweep(race, side, EIGHT, [MATCHED[run.stem] for run in EIGHT])


@pytest.mark.work("The nine runs again, cached", "50x")
def test_cached_sweep(race, side):
    sweep(race, side, NINE, list(MATCHED.values()), cached=True)


@pytest.mark.work("Cold sweep, five Spider runs", "25x")
def test_spider_sweep(race, side):
    runs = sorted((SPIDER / "predictions").iterdir())
    verdicts = read_csv(DATA / "expected" / "spider_dev.csv")
    expected = [sum(int(r["ex"]) for r in verdicts if r["run"] == run.stem) for run in runs]
    sweep(race, side, runs, expected, rule="spider")


@pytest.mark.work("Probing a run, beside 30 freezes of it", "1x", sides=["ours", "peer", "large"])
def test_probe(race, side, scale):
    once = freeze([MINI_DEV / "sqlite" / "gpt-4.json"], DATABASES, "--gold", GOLD, "--no-cache")
    if side == "peer":
        outputs = race(lambda: [subprocess.check_output(once) for _ in range(30)], rounds=1)
        assert json.loads(outputs[-1])["runs"][0]["matched"] == 83
        return
    (lines,) = frozen_lines(once)
    kept = ("db_id", "gold_sql")
    run = [
        {**{key: line[key] for key in kept}, "sql": line["candidates"][0]["sql"]} for line in lines
    ]
    (snapshot,) = nlsql.freeze(write_jsonl("run.jsonl", run * scale), db=DATABASES, out="runs")
    probe = command("nlsql", "probe", snapshot, "--db", DATABASES, "--format", "json")
    assert json.loads(race(probe, rounds=3))["pairs"] == 83 * scale
