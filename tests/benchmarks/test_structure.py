import json
from itertools import starmap

import pytest
import sqlglot

import nlsql
from nlsql import _core

from support import MINI_DEV


@pytest.fixture(scope="module")
def pairs(data):
    """Mini-Dev's 500 gold queries, each with the best published run's prediction."""
    gold = json.loads((MINI_DEV / "mini_dev_sqlite.json").read_bytes())
    predicted = json.loads((MINI_DEV / "sqlite" / "ta-gpt-4o.json").read_bytes())
    return [(q["SQL"], predicted[str(at)].split("\t----- bird")[0]) for at, q in enumerate(gold)]


def sqlglot_parses_and_diffs(gold, pred):
    try:
        return bool(sqlglot.diff(*(sqlglot.parse_one(sql, "sqlite") for sql in (gold, pred))))
    except sqlglot.errors.SqlglotError:
        return False


@pytest.mark.work("Structure diff of 500 real pairs", "40x")
def test_structure_diff(race, side, scale, pairs):
    def ours(gold, pred):
        return nlsql.diff_sql(gold, pred).f1 is not None

    def only_tokens(gold, pred):
        return _core.fingerprint(gold) + _core.fingerprint(pred) > 0

    diff = {"peer": sqlglot_parses_and_diffs, "floor": only_tokens}.get(side, ours)
    rounds = 3 if side == "peer" else 15
    assert race(lambda: sum(starmap(diff, pairs * scale)), rounds=rounds) >= 490 * scale
