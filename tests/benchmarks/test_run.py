import json
from pathlib import Path

import pytest

from support import command, make_database, write_jsonl

AGENT = """
def answer(request):
    return {"sql": f"SELECT name, price + {request['question_id']} FROM item WHERE price >= 1"}
"""


@pytest.mark.work(
    "Asking 5,000 questions, beside freezing their answers", "0.5x", sides=["ours", "peer", "large"]
)
def test_a_function_that_answers_at_once(race, side, scale):
    """The queries are tiny, so that what asking adds is not hidden behind them."""
    ids = [str(n) for n in range(5000 * scale)]
    gold = "SELECT name, price + {} FROM item WHERE kind = 'tool'"
    suite = ({"question_id": n, "question": f"Add {n}", "gold_sql": gold.format(n)} for n in ids)
    shared = ["--gold", write_jsonl("suite.jsonl", suite), "--db", make_database("shop.sqlite")]
    shared += ["--out", "runs", "--no-cache", "--format", "json"]
    if side == "peer":
        exec(AGENT, agent := {})
        answers = ({"question_id": n} | agent["answer"]({"question_id": n}) for n in ids)
        work = command("nlsql", "freeze", "--pred", write_jsonl("run.jsonl", answers), *shared)
    else:
        Path("agent.py").write_text(AGENT)
        work = command("nlsql", "run", "--system-python", "agent:answer", *shared)
    assert json.loads(race(work))["runs"][0]["matched"] == len(ids)
