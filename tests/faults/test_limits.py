"""Past each limit in docs/reference/limits.md, the refusal is clear and takes little memory."""

import gzip
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import zstandard

import nlsql
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.model import Question

from gating import HEADER, RIGHT, check, question, verdicts, write_run
from support import ROOT, command, read_jsonl, write_jsonl

MIB = 1 << 20
MEMORY_CAP = 1024 * MIB
AS_SNAPSHOT = "nlsql-gate --responses {}"
AS_LABELS = "nlsql-gate --responses run.jsonl --labels {}"
AS_PREDICTIONS = "nlsql freeze --pred {} --out out"

# A process inherits its parent's peak, so a small one stands between the tests and the command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
"""


@pytest.fixture(autouse=True)
def _run():
    write_run(question("q", RIGHT))


def measured(line, name):
    """The command's JSON, once its peak memory is seen to be under the cap."""
    call = [sys.executable, "-c", MEASURE, *command(*line.format(name).split(), "--format=json")]
    done = subprocess.run(call, capture_output=True, check=True)
    assert int(done.stderr.split()[-1]) < MEMORY_CAP
    return json.loads(done.stdout)


def assert_too_large(line, name, cause):
    error = measured(line, name)["error"]
    assert (error["reason"], error["details"]["file"]) == ("too_large", name)
    assert cause in error["message"]


@pytest.mark.parametrize(
    ("line", "compress"),
    [
        (AS_SNAPSHOT, gzip.compress),
        (AS_LABELS, zstandard.compress),
        (AS_PREDICTIONS, zstandard.compress),
    ],
)
def test_a_small_file_that_expands_too_far(line, compress):
    Path("bomb").write_bytes(compress(b" " * (MIB - 1) + b"\n") * 1500)
    assert_too_large(line, "bomb", "200 times its size")


@pytest.mark.parametrize(
    ("line", "cause"),
    [(AS_SNAPSHOT, "line 1: the line is longer than 256 MiB"), (AS_PREDICTIONS, "2 GiB")],
)
def test_a_file_that_goes_on_and_on(line, cause):
    Path("sparse").touch()
    os.truncate("sparse", 3000 * MIB)
    assert_too_large(line, "sparse", cause)


def test_too_many_columns():
    def write(columns):
        Path("wide.csv").write_text(",".join([*HEADER, *map(str, range(columns - len(HEADER)))]))

    write(16_384)
    assert verdicts(check(labels="wide.csv")) == (1, 0, 0, 0)
    write(16_385)
    assert_too_large(AS_LABELS, "wide.csv", "line 1: the header has more than 16384 columns")


def save_labels(**cells):
    book = openpyxl.Workbook()
    book.active.append(HEADER)
    book.active.append(["q", RIGHT["sql"], "rejected", "critical"])
    for place, text in cells.items():
        book.active[place] = text
    book.save("labels.xlsx")


def replace_parts(parts):
    with zipfile.ZipFile("labels.xlsx") as old:
        parts = {name: [old.read(name)] for name in old.namelist()} | parts
    with zipfile.ZipFile("labels.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as new:
        for name, pieces in parts.items():
            with new.open(name, "w") as part:
                part.writelines(pieces)


def sheet_of(cell, rows):
    return [b"<worksheet><sheetData>", b"<row>%s</row>" % cell * rows, b"</sheetData></worksheet>"]


SHEET, STRINGS = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
WORKBOOK_BOMBS = {
    "one huge part": {STRINGS: [b"<sst><si><t>", *[b"x" * MIB] * 130, b"</t></si></sst>"]},
    "one string in every cell": {
        STRINGS: [b"<sst><si><t>", b"x" * MIB, b"</t></si></sst>"],
        SHEET: sheet_of(b'<c t="s"><v>0</v></c>', 5000),
    },
    "wide rows": {SHEET: sheet_of(b'<c><v>1</v></c><c r="XFD1"><v>1</v></c>', 50_000)},
}


@pytest.mark.parametrize("name", WORKBOOK_BOMBS)
def test_a_workbook_that_expands_too_far(name):
    save_labels()
    replace_parts(WORKBOOK_BOMBS[name])
    assert_too_large(AS_LABELS, "labels.xlsx", "200 times its size")


def test_a_stray_cell_in_a_far_corner_costs_nothing():
    save_labels(CA1000000=" ")
    assert measured(AS_LABELS, "labels.xlsx")["rejected"] == 1


def test_parquet_that_expands_too_far():
    one_value = pl.Series("sql", ["x" * MIB], dtype=pl.Categorical)
    one_value.gather([0] * 1500).to_frame().write_parquet("bomb.parquet", statistics=False)
    assert_too_large(AS_PREDICTIONS, "bomb.parquet", "200 times its size")


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("field", "cause"),
    [
        (f'"gold_rows": [[{nested(66)}]]', "a cell nests more than 64 levels deep"),
        (f'"note": {nested(200_000)}', "nests too deeply"),
    ],
    ids=["cell", "field"],
)
def test_json_that_nests_too_deeply(field, cause):
    Path("deep.jsonl").write_text(f'{{"candidates": [], {field}}}')
    assert cause in measured(AS_PREDICTIONS, "deep.jsonl")["error"]["message"]


@pytest.mark.parametrize("depth", [150, 230, 600])
def test_a_deeply_nested_prediction_fails_alone(shop, depth):
    deep = question("deep", {"sql": json.loads(nested(depth))})
    (snapshot,) = nlsql.freeze(write_run(question("q", RIGHT), deep), db=shop, out="out")
    outcomes = nlsql.score(snapshot).outcomes
    assert (outcomes["match"], outcomes["pred_error"]) == (1, 1)


def test_sql_that_is_too_long_fails_alone_and_its_start_never_runs(shop):
    longest = "SELECT 1 --".ljust(1_000_000, "x")
    pairs = [("SELECT 1", longest), ("SELECT 1", longest + "x"), (longest + "x", "SELECT 1")]
    run = [{"gold_sql": gold, "candidates": [{"sql": sql}]} for gold, sql in pairs]
    (first,) = nlsql.freeze(write_jsonl("run.jsonl", run), db=shop, out="first")
    (again,) = nlsql.freeze(first, db=shop, out="again")
    for snapshot in (first, again):
        outcomes = [each.outcome for each in nlsql.score(snapshot, per_question=True).per_question]
        assert outcomes == ["match", "pred_error", "gold_error"]
    (failed,) = read_jsonl(first)[2]["candidates"]
    assert (failed["error_kind"], len(failed["sql"])) == ("too_large", 1001)


def test_a_result_that_is_too_wide_or_has_too_large_a_cell_fails_alone(shop):
    queries = ["SELECT " + ", ".join("1" * 2001), f"SELECT zeroblob({256 * MIB + 1})", "SELECT 1"]
    run = [{"gold_sql": "SELECT 1", "candidates": [{"sql": sql}]} for sql in queries]
    write_jsonl("run.jsonl", run)
    outcomes = measured(f"{AS_PREDICTIONS} --db {shop}", "run.jsonl")["runs"][0]["outcomes"]
    assert (outcomes["pred_error"], outcomes["match"]) == (2, 1)


def test_a_line_that_could_not_be_read_is_not_written():
    header = read_snapshot(ROOT / "snapshots/demo/draft.jsonl").header
    long = Question(id="q", notes={"padding": b'"%s"' % (b"x" * (256 << 20))})
    with pytest.raises(nlsql.InputError, match="question q would take a line"):
        write_snapshot(Path("out/run.jsonl"), header, [long])
    assert not list(Path("out").iterdir())
