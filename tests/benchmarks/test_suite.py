from pathlib import Path

import pytest
from ruamel.yaml import YAML

from nlsql.importers.gold import read_gold

QUESTION = """\
  - id: q{0}
    question: How many orders were paid on day {0}?
    gold_sql: SELECT COUNT(*) FROM orders WHERE status = 'paid' AND day = {0}
    must_read: [orders]
"""


@pytest.mark.work("Read a suite of 5,000 questions in YAML", "5x")
def test_reading_a_suite(race, side, scale):
    path, size = Path("suite.yaml"), 5000 * scale
    path.write_text("questions:\n" + "".join(map(QUESTION.format, range(size))))
    read = {
        "peer": lambda: YAML(typ="safe", pure=True).load(path)["questions"],
        "floor": lambda: YAML(typ="base").load(path)["questions"],
    }.get(side, lambda: read_gold(path).questions)
    assert race(lambda: len(read()), rounds=1 if side == "peer" else 5) == size
