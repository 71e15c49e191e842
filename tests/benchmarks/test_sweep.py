import json
import shutil
import subprocess

import pytest

from benchmarks import peers
from support import BIRD, DATA, MINI_DEV, command, read_csv

pytestmark = pytest.mark.usefixtures("data")

GOLD = MINI_DEV / "mini_dev_sqlite.json"
DATABASES = BIRD / "databases"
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
NINE = list(MATCHED)
# This run has a slow query that the bundled SQLite runs, and that 3.40 refuses at once.
EIGHT = [name for name in NINE if name != "mistralai-mixtral-8x7b-instru-4"]


def sweep(race, side, names, *, cached):
    runs = [MINI_DEV / "sqlite" / f"{name}.json" for name in names]
    expected = [MATCHED[name] for name in names]
    if side == "ours":
        freeze = command(
            *("nlsql", "freeze", "--gold", GOLD, "--db", DATABASES, "--skip-missing-db"),
            *(f"--pred={run}" for run in runs),
            *("--out", "runs", "--format", "json"),
        )
        forget = None if cached else lambda: shutil.rmtree("cache", ignore_errors=True)
        output = race(freeze, setup=forget, rounds=15 if cached else 3)
        assert [run["matched"] for run in json.loads(output)["runs"]] == expected
    elif side == "peer":
        loop = peers.process("bird_loop", GOLD, DATABASES, *runs)
        assert json.loads(race(loop, rounds=3)) == expected
    else:
        once = peers.process("each_query_once", GOLD, DATABASES, *runs)
        assert json.loads(race(once, rounds=3)) > 1000


@pytest.mark.work("Cold sweep, nine Mini-Dev runs", "3x")
@pytest.mark.parametrize("side", ["ours", "peer", "floor"])
def test_cold_sweep(race, side):
    sweep(race, side, NINE, cached=False)


@pytest.mark.work("The same sweep, cached", "25x")
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_cached_sweep(race, side):
    sweep(race, side, NINE, cached=True)


@pytest.mark.work("Cold sweep, eight of those runs", "")
@pytest.mark.parametrize("side", ["ours", "peer", "floor"])
def test_cold_sweep_of_equal_work(race, side):
    sweep(race, side, EIGHT, cached=False)


@pytest.mark.work("Cold sweep, five Spider runs", "25x")
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_spider_sweep(race, side):
    spider = DATA / "spider"
    gold, databases = spider / "dev_gold.sql", spider / "databases"
    runs = sorted((spider / "predictions").iterdir())
    if side == "ours":
        freeze = command(
            *("nlsql", "freeze", "--gold", gold, "--db", databases, "--skip-missing-db"),
            *(f"--pred={run}" for run in runs),
            *("--rule", "spider", "--out", "runs", "--format", "json"),
        )
        output = race(freeze, setup=lambda: shutil.rmtree("cache", ignore_errors=True))
        matched = [run["matched"] for run in json.loads(output)["runs"]]
    else:
        matched = json.loads(race(peers.process("spider_loop", gold, databases, *runs), rounds=2))
    expected = read_csv(DATA / "expected" / "spider_dev.csv")
    assert matched == [sum(int(r["ex"]) for r in expected if r["run"] == run.stem) for run in runs]


@pytest.mark.work("Probing gpt-4's run, beside freezing it 30 times", "1x")
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_probe(race, side):
    freeze = command(
        *("nlsql", "freeze", "--gold", GOLD, "--db", DATABASES, "--skip-missing-db", "--no-cache"),
        *("--pred", MINI_DEV / "sqlite" / "gpt-4.json", "--out", "runs", "--format", "json"),
    )
    if side == "ours":
        subprocess.run(freeze, capture_output=True, check=True)
        probe = command("nlsql", "probe", "runs/gpt-4.jsonl", "--db", DATABASES, "--format", "json")
        assert json.loads(race(probe, rounds=3))["pairs"] == 83
    else:
        outputs = race(lambda: [subprocess.check_output(freeze) for _ in range(30)], rounds=1)
        assert json.loads(outputs[-1])["runs"][0]["matched"] == 83
