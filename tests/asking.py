"""Suites and systems for the tests of `nlsql run`. Question `qN` has the gold `SELECT N`."""

import shlex
import sys
import textwrap
import warnings
from pathlib import Path

import nlsql
from nlsql.snapshot.file import read_snapshot

from support import write_jsonl

SNAPSHOT = Path("runs/run.jsonl")
FLAGS = ("run", "--gold", "suite.jsonl", "--db", "shop.sqlite", "--out", "runs")


def suite(size=3, **changes):
    own = (
        {"question_id": f"q{n}", "question": f"{n}?", "gold_sql": f"SELECT {n}"}
        for n in range(size)
    )
    write_jsonl("suite.jsonl", (q | changes.get(q["question_id"], {}) for q in own))


def right(request):
    return f"SELECT {request['question_id'][1:]}"


def ask(system=None, **settings):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "the system failed", nlsql.InputWarning)
        where = {"gold": "suite.jsonl", "db": "shop.sqlite", "out": "runs"}
        return nlsql.run(system_python=system, **where | settings)


def script(body=""):
    """A command that runs `body` with the request `r` and its id `q`, and then replies rightly."""
    start = "import json, os, sys, time\nr = json.load(sys.stdin)\nq = r['question_id']\n"
    log = "open('asked', 'a').write(json.dumps(r) + '\\n')\n"
    Path("agent.py").write_text(f"{start}{log}{textwrap.dedent(body)}\nprint('SELECT', q[1:])\n")
    return shlex.join([sys.executable, "-S", "agent.py"])


def outcomes():
    return [own.outcome for own in nlsql.score(SNAPSHOT, per_question=True).per_question]


def questions():
    return read_snapshot(SNAPSHOT).questions


def saved():
    """All that a run has left on disk."""
    files = [*Path("runs").iterdir(), *Path("cache").rglob("*")]
    return "".join(path.read_text(errors="replace") for path in files if path.is_file())
