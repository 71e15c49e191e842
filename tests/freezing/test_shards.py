import gzip
import json
import shutil
from collections import Counter
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import gate
import nlsql
from nlsql.freezing.shards import share
from nlsql.freezing.shards_merge import merge_shards
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.model import Question

from support import (
    BIRD,
    MINI_DEV,
    ROOT,
    SHOP,
    gate_cli,
    make_database,
    nlsql_cli,
    read_jsonl,
    write_jsonl,
)

COUNT = "SELECT count(*) FROM item"
ODD_VALUES = "SELECT 1e20, 1e-7, 9e999, x'00ff', CAST(x'e9' AS TEXT), char(8232, 10, 133) FROM item"
# In two shards, the first has north and south, and both have a part of shop.
DB_IDS = ["shop", "north", "shop", "south", "shop", "north", "shop", "south", "shop", "shop"]
FILES = ["--gold", "gold.jsonl", "--pred", "run.jsonl", "--db", "db"]


@pytest.fixture(autouse=True)
def _inputs():
    for name in set(DB_IDS):
        make_database(f"db/{name}/{name}.sqlite")
    gold = [{"id": f"q{at}", "db_id": db, "gold_sql": COUNT} for at, db in enumerate(DB_IDS)]
    write_jsonl("gold.jsonl", gold)
    predict("run.jsonl", [COUNT] * len(DB_IDS))


def predict(path, answers):
    """`None` is a prediction that the file lacks."""
    Path(path).parent.mkdir(exist_ok=True)
    records = [{"id": f"q{at}", "pred": sql, "other": COUNT} for at, sql in enumerate(answers)]
    return write_jsonl(path, [record for record in records if record["pred"] is not None])


def freeze(shard=None, pred="run.jsonl", **options):
    options = {"gold": "gold.jsonl", "db": "db", "out": "shards" if shard else "whole"} | options
    return nlsql.freeze(pred, shard=shard, **options)


def shards(count, **options):
    return [path for index in range(1, count + 1) for path in freeze((index, count), **options)]


def refusal(paths, out="merged"):
    with pytest.raises(nlsql.InputError) as caught:
        merge_shards(paths, out=out)
    assert not Path(out).exists()
    return caught.value


def questions_of(sizes):
    return [
        Question(id=f"{db}-{at}", db_id=str(db)) for db, n in enumerate(sizes) for at in range(n)
    ]


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12), st.integers(1, 14))
def test_a_split_is_whole_and_balanced_and_cuts_few_databases(sizes, count):
    questions = questions_of(sizes)
    parts = [share(questions, index, count) for index in range(1, count + 1)]
    assert sorted(name for part in parts for name in part) == sorted(q.id for q in questions)
    even = len(questions) / count
    assert all(abs(len(part) - even) < even / 10 + 1 for part in parts)
    needed = sum(len({name.partition("-")[0] for name in part}) for part in parts)
    assert needed <= len(sizes) + count - 1
    assert share(questions[::-1], count, count) == parts[-1]


def test_databases_stay_whole_where_that_nearly_balances():
    questions = questions_of([30, 52, 19, 49])
    parts = [Counter(name[0] for name in share(questions, index, 3)) for index in (1, 2, 3)]
    assert parts == [{"1": 52}, {"3": 49}, {"0": 30, "2": 19}]


@pytest.mark.parametrize("count", [1, 2, 3, 13])
def test_merged_shards_are_the_unsharded_snapshot_byte_for_byte(count):
    shutil.rmtree("db/north")
    answers = [ODD_VALUES, COUNT, None, "", "SELECT nope", COUNT, 7, COUNT, "SELECT 5", None]
    predict("run.jsonl", answers)
    options = {"allow_missing": True, "skip_missing_db": True, "system_version": "1.4"}
    parts = shards(count, **options)
    [merged], [whole] = merge_shards(parts[::-1], out="merged"), freeze(**options)
    assert merged == Path("merged/run.jsonl")
    assert merged.read_bytes() == whole.read_bytes()
    assert nlsql.score(merged).missing == 4
    schema = json.loads((ROOT / "nlsql/snapshot/snapshot.schema.json").read_text())
    jsonschema.validate(read_jsonl(parts[-1])[0], schema)


def test_the_runs_of_a_sweep_are_split_alike_and_merged_in_one_call():
    sweep = ["run.jsonl", predict("patchy.jsonl", [None, None, None, *["SELECT 4"] * 7])]
    parts = shards(2, pred=sweep, allow_missing=True)
    full, patchy = ({line["question_id"] for line in read_jsonl(p)[1:]} for p in parts[:2])
    assert patchy == full - {"q0", "q1", "q2"}
    called = nlsql_cli("merge", *parts, "--by", "shards", "--out", "merged", "--format", "json")
    assert [run["name"] for run in called.json["runs"]] == ["patchy", "run"]
    for whole in freeze(pred=sweep, allow_missing=True):
        assert Path("merged", whole.name).read_bytes() == whole.read_bytes()
    assert refusal(parts, out="one.jsonl").details["runs"] == ["patchy", "run"]
    assert refusal(parts[:-2] + parts[-1:], out="part").details == {"run": "run", "shards": [2]}


def test_a_lone_shard_does_not_pass_for_the_run():
    called = nlsql_cli("freeze", *FILES, "--out", "shards", "--shard", "1/2")
    assert "Missing, and not counted: 5 questions" in called.out
    lone = Path("shards/run.shard-1-of-2.jsonl")
    assert {entry["reason"] for entry in read_jsonl(lone)[0]["missing"]} == {"other_shard"}
    assert gate_cli("--responses", lone, "--require-complete").code == 1
    [whole] = merge_shards([lone, *freeze((2, 2))], out="whole.jsonl")
    assert gate_cli("--responses", whole, "--require-complete").code == 0


def test_allowing_a_partial_run_does_not_let_a_shard_through():
    with pytest.raises(nlsql.InputError, match="only a shard"):
        gate.check(shards(2)[0], policy=gate.Policy(allow_partial=True))


def test_a_shard_that_is_frozen_again_is_still_not_the_run():
    [lone] = freeze((1, 2))
    [again] = merge_shards(shards(2, pred=lone, gold=None, out="again"), out="merged")
    assert nlsql.score(again).missing == 5


def test_a_job_needs_only_its_own_databases():
    [whole] = freeze()
    first = freeze((1, 2))
    shutil.rmtree("db/north")
    shutil.rmtree("db/south")
    with pytest.raises(nlsql.InputError, match=r"not found \(north, south\)"):
        freeze((1, 2))
    assert merge_shards(first + freeze((2, 2)), out="m")[0].read_bytes() == whole.read_bytes()


def test_one_file_does_not_stand_for_a_shards_only_database():
    with pytest.raises(nlsql.InputError, match=r"not found \(shop\)"):
        freeze((2, 2), db="db/north/north.sqlite")


def test_a_folder_with_no_database_is_an_error_and_not_an_empty_shard():
    Path("empty").mkdir()
    with pytest.raises(nlsql.InputError, match="not found"):
        freeze((1, 2), db="empty", skip_missing_db=True)


@pytest.mark.parametrize("index", [1, 2])
def test_every_job_checks_the_whole_files(index):
    predict("run.jsonl", [None, *[COUNT] * 9])
    with pytest.raises(nlsql.InputError, match="has no prediction for 1"):
        freeze((index, 2))


def test_an_empty_shard_succeeds_and_is_still_needed():
    called = nlsql_cli("freeze", *FILES, "--out", "shards", "--shard", "12/12", "--format", "json")
    assert (called.code, called.json) == (0, {"runs": []})
    assert gate_cli("--responses", "shards/run.shard-12-of-12.jsonl").code == 2
    assert refusal(shards(12)[:-1]).details["shards"] == [12]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1/0", "1/1001", "2", "a/b"])
def test_a_shard_is_counted_from_one(shard):
    called = nlsql_cli("freeze", *FILES, "--out", "shards", "--shard", shard)
    assert (called.code, "shard" in called.err, Path("shards").exists()) == (2, True, False)


def test_a_missing_or_doubled_shard_is_named():
    first, second, third = shards(3)
    assert "run lacks 2 shards (1/3, 3/3)" in str(refusal([second]))
    copy = shutil.copy(second, "copy.jsonl")
    for doubled in (copy, second):
        error = refusal([first, second, third, doubled])
        assert (error.reason, error.details["file"]) == ("duplicate_shard", str(doubled))


@pytest.mark.parametrize(
    ("options", "differs"),
    [
        ({"shard": (1, 4)}, "number_of_shards"),
        ({"pred": "other/run.jsonl"}, "inputs"),
        ({"rule": "ordered"}, "rule"),
        ({"limits": nlsql.Limits(timeout=5)}, "limits"),
        ({"extract": True}, "extract"),
        ({"system_version": "2"}, "system_version"),
        ({"data_version": "2"}, "data_version"),
        ({"fields": {"sql": "other"}}, "fields"),
    ],
)
def test_a_shard_frozen_in_another_way_is_named(options, differs):
    predict("other/run.jsonl", ["SELECT 4"] * 10)
    [foreign] = freeze(**{"shard": (1, 3), "out": "foreign"} | options)
    error = refusal([foreign, *shards(3)[1:]])
    assert error.reason == "foreign_shard"
    assert error.details == {"file": str(foreign), "differs": [differs]}


@pytest.mark.parametrize("key", ["engine", "tool"])
def test_a_shard_from_another_version_is_named(key):
    first, second = shards(2)
    shard = read_snapshot(second)
    newer = replace(getattr(shard.header, key), version="0.0.1")
    write_snapshot(second, replace(shard.header, **{key: newer}), shard.questions)
    assert refusal([first, second]).details["differs"] == [key]


@pytest.mark.parametrize("change", ["content", "absent", "test suite"])
def test_shards_that_saw_different_data_are_refused(change):
    options = {"rule": "spider", "skip_missing_db": True}
    first = freeze((1, 2), **options)
    if change == "content":
        make_database("db/shop/shop.sqlite", "DELETE FROM item WHERE id = 1")
    elif change == "absent":
        shutil.rmtree("db/shop")
    else:
        make_database("db/shop/more.sqlite", SHOP)
    error = refusal(first + freeze((2, 2), **options))
    assert (error.reason, error.details["database"]) == ("foreign_shard", "shop")


def test_a_damaged_shard_is_refused():
    first, second = shards(2)
    whole = second.read_bytes()
    second.write_bytes(whole.splitlines(keepends=True)[0])
    assert refusal([first, second]).reason == "truncated"
    second.write_bytes(whole.replace(b"[[4]]", b"[[5]]"))
    assert refusal([first, second]).reason == "modified"


def test_a_shard_may_be_compressed_or_have_other_line_ends():
    first, second = shards(2)
    Path("first.gz").write_bytes(gzip.compress(first.read_bytes()))
    second.write_bytes(second.read_bytes().replace(b"\n", b"\r\n"))
    [merged] = merge_shards(["first.gz", second], out="merged")
    assert merged.read_bytes() == freeze()[0].read_bytes()


def test_shards_and_whole_runs_are_not_taken_for_each_other():
    parts = shards(2)
    assert refusal([*parts, *freeze()]).reason == "not_a_shard"
    voted = nlsql_cli("merge", *parts, "--by", "vote", "--out", "vote.jsonl")
    assert (voted.code, "--by shards" in voted.err) == (2, True)
    unsaid = nlsql_cli("merge", *parts, "--out", "vote.jsonl")
    assert (unsaid.code, "shards" in unsaid.err) == (2, True)
    with pytest.raises(nlsql.InputError, match="would be overwritten"):
        merge_shards(parts, out=parts[0])


def test_shards_of_a_published_run_merge_into_its_snapshot(data):
    real = {
        "pred": MINI_DEV / "sqlite/gpt-4.json",
        "gold": MINI_DEV / "mini_dev_sqlite.json",
        "db": BIRD / "databases",
        "skip_missing_db": True,
    }
    [merged] = merge_shards(shards(5, **real), out="merged")
    assert merged.read_bytes() == freeze(**real)[0].read_bytes()
    assert nlsql.score(merged).matched == 83
