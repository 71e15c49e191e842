import json
import shutil

import pytest

from benchmarks import peers
from support import BIRD, MINI_DEV, command

pytestmark = pytest.mark.usefixtures("data")

GOLD = MINI_DEV / "mini_dev_sqlite.json"
DATABASES = BIRD / "databases"
# One query of the tenth run takes longer than all the others together.
RUNS = sorted(run for run in MINI_DEV.glob("sqlite/*.json") if run.stem != "gpt-35-turbo")
MATCHED = [56, 84, 62, 83, 75, 50, 36, 101, 110]

FREEZE = command(
    *("nlsql", "freeze", "--gold", GOLD, "--db", DATABASES, "--skip-missing-db"),
    *(f"--pred={run}" for run in RUNS),
    *("--out", "runs", "--format", "json"),
)


def matched(output):
    return [run["matched"] for run in json.loads(output)["runs"]]


@pytest.mark.work("Cold sweep, nine Mini-Dev runs", "3x")
@pytest.mark.parametrize("side", ["ours", "peer", "floor"])
def test_cold_sweep(race, side):
    if side == "ours":
        assert matched(race(FREEZE, setup=lambda: shutil.rmtree("cache", True))) == MATCHED
    elif side == "peer":
        loop = peers.process("bird_loop", GOLD, DATABASES, *RUNS)
        assert json.loads(race(loop, rounds=3)) == MATCHED
    else:
        once = peers.process("each_query_once", GOLD, DATABASES, *RUNS)
        assert json.loads(race(once, rounds=3)) > 0


@pytest.mark.work("The same sweep, cached", "25x")
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_cached_sweep(race, side):
    if side == "ours":
        assert matched(race(FREEZE, rounds=15)) == MATCHED
    else:
        loop = peers.process("bird_loop", GOLD, DATABASES, *RUNS)
        assert json.loads(race(loop, rounds=3)) == MATCHED
