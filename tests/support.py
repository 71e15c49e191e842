"""What the tests share, other than fixtures."""

import csv
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data"
BIRD = DATA / "bird"
MINI_DEV = BIRD / "mini_dev"

SHOP = """
CREATE TABLE item(id INTEGER PRIMARY KEY, name TEXT, kind TEXT, price REAL);
INSERT INTO item VALUES
    (1, 'awl', 'tool', 4.5), (2, 'bolt', 'part', 0.25),
    (3, 'clamp', 'tool', 12), (4, 'dowel', 'part', NULL);
"""
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"


def require(available, what):
    """Skips on a laptop that lacks something, and fails in CI."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class Called(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The structured error of a call with `--format json` that was refused."""
        assert self.code == 2, self
        return self.json["error"]


def command(program, *arguments):
    """The installed command, as a list for `subprocess`."""
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def call(program, *arguments, **options):
    done = subprocess.run(
        command(program, *arguments), capture_output=True, encoding="utf-8", check=False, **options
    )
    return Called(done.returncode, done.stdout, done.stderr)


def nlsql_cli(*arguments, **options):
    return call("nlsql", *arguments, **options)


def gate_cli(*arguments, **options):
    return call("nlsql-gate", *arguments, **options)


def make_database(path, script=SHOP):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def write_jsonl(path, records):
    path = Path(path)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def write_csv(path, rows):
    path = Path(path)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def sampled_answers():
    """A real reward workload: 140 groups of a `db_id`, a gold and 46 candidates."""
    answers = {}
    for file in sorted((BIRD / "candidates").glob("*.json")):
        for name, own in json.loads(file.read_bytes()).items():
            answers.setdefault(name, []).extend(own)
    questions = json.loads((MINI_DEV / "mini_dev_sqlite.json").read_bytes())
    by_id = {str(question["question_id"]): question for question in questions}
    return [(by_id[name]["db_id"], by_id[name]["SQL"], own) for name, own in answers.items()]
