import json

import pytest
import sqlglot

import nlsql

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


@pytest.mark.work("Structure diff of 500 real pairs", "20x")
@pytest.mark.parametrize("side", ["ours", "peer"])
def test_structure_diff(race, side, pairs):
    if side == "ours":
        diffed = race(
            lambda: sum(nlsql.diff_sql(*pair).f1 is not None for pair in pairs), rounds=15
        )
    else:
        diffed = race(lambda: sum(sqlglot_parses_and_diffs(*pair) for pair in pairs), rounds=3)
    assert diffed >= 490
