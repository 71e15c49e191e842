"""A frozen snapshot is complete, keeps its values' types, and shows any damage."""

import gzip
import hashlib
import random
from pathlib import Path

import pytest
import zstandard

import nlsql

from support import make_database, read_jsonl, write_jsonl

QUESTIONS = [
    {"gold_sql": f"SELECT name FROM item WHERE id = {n}", "candidates": [{"sql": "SELECT 'awl'"}]}
    for n in range(1, 5)
]
COMPRESSIONS = {"gz": gzip.compress, "zst": zstandard.compress}


def freeze(run, **options):
    return nlsql.freeze(run, db="shop.sqlite", out="out", **options)[0]


@pytest.fixture(autouse=True)
def shop():
    return make_database("shop.sqlite")


@pytest.fixture
def frozen():
    return freeze(write_jsonl("run.jsonl", QUESTIONS), system_version="v7")


def refusals(content, name="damaged.jsonl"):
    """Why `score` and `freeze` each refuse this."""
    Path(name).write_bytes(content)
    reasons = set()
    for read in (nlsql.score, freeze):
        with pytest.raises(nlsql.InputError) as raised:
            read(name)
        assert raised.value.details["file"] == name
        reasons.add(raised.value.reason)
    return reasons


def test_the_header_says_how_the_results_were_obtained(frozen, shop):
    def sha256(path):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()

    header = read_jsonl(frozen)[0]
    assert (header["nlsql_snapshot"], header["questions"], header["system_version"]) == (1, 4, "v7")
    assert header["rule"] == {"name": "bird", "version": 1}
    assert (header["tool"]["version"], header["limits"]["timeout"]) == (nlsql.__version__, 30)
    assert header["inputs"] == [
        {"role": "predictions", "name": "run.jsonl", "sha256": sha256("run.jsonl")}
    ]
    database = header["databases"]["shop"]
    assert database["sha256"] == sha256(shop)
    [table] = database["tables"]
    assert [column["name"] for column in table["columns"]] == ["id", "name", "kind", "price"]
    assert table["primary_key"] == ["id"]


def test_sqlites_values_keep_their_types():
    cells = {
        "NULL": None,
        "1": 1,
        "1.0": 1.0,
        "-0.0": -0.0,
        "0.1 + 0.2": 0.1 + 0.2,
        "9223372036854775807": 2**63 - 1,
        "-1e999": {"$float": "-inf"},
        "'1'": "1",
        "'é' || char(0, 10)": "é\0\n",
        "CAST(x'ff' AS TEXT)": {"$text": "ff"},
        "x'ff'": {"$blob": "ff"},
        "x''": {"$blob": ""},
    }
    rows = [list(cells.values())]
    question = {"gold_sql": f"SELECT {', '.join(cells)}", "candidates": [{"rows": rows}]}
    snapshot = freeze(write_jsonl("run.jsonl", [question]))
    assert repr(read_jsonl(snapshot)[1]["gold_rows"]) == repr(rows)
    assert nlsql.score(snapshot).matched == 1


@pytest.mark.parametrize(
    "cell",
    [
        True,
        {"$decimal": "0.10"},
        {"$float": "nan"},
        {"$date": "2024-02-29"},
        {"$time": "12:30:00+05:30"},
        {"$timestamp": "1969-12-31T23:59:59.500"},
        {"$interval": "-0.5"},
        {"$uuid": "0" * 31 + "1"},
        [1, [None, {"$blob": "00"}]],
        {"a": 1.0, "b": {"$$date": "no date"}},
    ],
    ids=str,
)
def test_another_engines_values_survive_freezing(cell):
    question = {"gold_rows": [[cell]], "candidates": [{"rows": [[str(cell)]]}]}
    snapshot = freeze(write_jsonl("run.jsonl", [question]))
    assert repr(read_jsonl(snapshot)[1]["gold_rows"]) == repr([[cell]])
    assert nlsql.score(snapshot).outcomes["mismatch"] == 1


def test_unknown_fields_are_kept():
    own = {"team": {"big": 2**70, "list": [None, "é"]}, "latency": 0.5}
    question = {**QUESTIONS[0], **own, "candidates": [{"sql": "SELECT 1", **own}]}
    line = read_jsonl(freeze(write_jsonl("run.jsonl", [question])))[1]
    assert own.items() <= line.items()
    assert own.items() <= line["candidates"][0].items()


@pytest.mark.parametrize("suffix", COMPRESSIONS)
def test_a_compressed_snapshot_is_the_same_run_unless_it_is_cut(frozen, suffix):
    packed = Path(f"run.jsonl.{suffix}")
    packed.write_bytes(content := COMPRESSIONS[suffix](frozen.read_bytes()))
    assert nlsql.score(packed) == nlsql.score(frozen)
    for end in range(1, len(content), 37):
        refusals(content[:end], f"cut.jsonl.{suffix}")


def test_a_snapshot_cut_at_any_line_is_refused(frozen):
    lines = frozen.read_bytes().splitlines(keepends=True)
    for at in range(1, len(lines)):
        assert refusals(b"".join(lines[:at])) == {"truncated"}
        assert refusals(b"".join(lines[at:])) == {"truncated"}


def test_a_snapshot_cut_at_any_byte_is_refused(frozen):
    content = frozen.read_bytes().rstrip()
    for end in [0, len(content) - 1, *random.Random(1).sample(range(len(content)), 200)]:
        refusals(content[:end])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'[["bolt"]]', b'[["awl"]]'),
        (b"SELECT 'awl'", b"SELECT 'bolt'"),
        (b'"question_id":"3"', b'"question_id":"9"'),
        (b'"questions":4', b'"questions":3'),
        (b'"name":"bird"', b'"name":"bag"'),
        (b'"extract":false', b'"extract":true'),
    ],
)
def test_an_edited_snapshot_is_refused(frozen, old, new):
    assert refusals(frozen.read_bytes().replace(old, new, 1)) == {"modified"}


def test_two_snapshots_end_to_end_are_refused(frozen):
    assert refusals(frozen.read_bytes() * 2) == {"invalid_header"}


def test_a_newer_format_is_refused_as_such(frozen):
    newer = frozen.read_bytes().replace(b'"nlsql_snapshot":1', b'"nlsql_snapshot":9')
    assert refusals(newer) == {"newer_format"}


def test_windows_line_ends_are_no_edit(frozen):
    Path("run.jsonl").write_bytes(frozen.read_bytes().replace(b"\n", b"\r\n"))
    assert nlsql.score("run.jsonl") == nlsql.score(frozen)
