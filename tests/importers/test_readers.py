"""Gold and prediction files, as people and programs write them."""

import gzip
import json
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import zstandard

from nlsql import InputError, InputWarning
from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import read_predictions
from nlsql.snapshot.model import Answer

A, B = "SELECT 'é, 1'", "SELECT\t2"
SUFFIX = "\t----- bird -----\tshop"
GOLD = [{"question_id": n, "db_id": "shop", "SQL": sql} for n, sql in enumerate([A, B])]
GOLD_CSV = f'question_id,db_id,SQL\n0,shop,"{A}"\n1,shop,{B}\n'


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def file(name, content):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_gold(path):
    questions = [(q.id, q.db_id, q.gold.sql) for q in read_gold(path).questions]
    assert questions == [("0", "shop", A), ("1", "shop", B)]


GOLD_FILES = {
    "bird.json": json.dumps(GOLD, indent=2),
    "bird.jsonl": lines(*GOLD),
    "no_suffix": json.dumps(GOLD),
    "spider.json": json.dumps([{"db_id": "shop", "query": q, "sql": {"from": []}} for q in (A, B)]),
    "keyed.json": json.dumps({n: {"db": "shop", "query": q} for n, q in enumerate([A, B])}),
    "report.json": json.dumps({"db_id": "shop", "cases": {0: {"SQL": A}, 1: {"SQL": B}}}),
    "ragas.jsonl": lines(*({"db": "shop", "query": "Who?", "expected_sql": q} for q in (A, B))),
    "worded.jsonl": lines(*({"db": "shop", "query": "Name them", "sql": q} for q in (A, B))),
    "prose.jsonl": lines(*({**r, "reference": "Two", "expected_sql": None} for r in GOLD)),
    "gold.sql": f"{A}\tshop\n{B}\tshop\n\n",
    "dev.json.sql": f"{A}\tshop\r\n{B}\tshop",
    "gold.csv": GOLD_CSV,
    "titled.csv": f"Our gold\n\nQuestion ID;Database;Gold SQL\n0;shop;{A}\n;;\n1; shop ;{B}\n",
    "marked.json": json.dumps(GOLD, ensure_ascii=False).encode("utf-8-sig"),
    "wide.csv": GOLD_CSV.encode("utf-16"),
    "GOLD.CSV.GZ": gzip.compress(GOLD_CSV.encode()),
    "gold.jsonl.zst": zstandard.compress(lines(*GOLD).encode()),
}


@pytest.mark.parametrize("name", GOLD_FILES)
def test_gold_is_recognised_with_no_flag(name):
    assert_is_the_gold(file(name, GOLD_FILES[name]))


def test_gold_may_be_parquet_or_a_workbook():
    pl.DataFrame(GOLD).write_parquet("gold.parquet")
    workbook = openpyxl.Workbook()
    for row in [GOLD[0].keys(), *map(dict.values, GOLD)]:
        workbook.active.append(list(row))
    workbook.save("gold.xlsx")
    assert_is_the_gold(Path("gold.parquet"))
    assert_is_the_gold(Path("gold.xlsx"))


def test_a_guessed_encoding_comes_with_a_warning():
    with pytest.warns(InputWarning, match="not Unicode"):
        assert_is_the_gold(file("gold.csv", GOLD_CSV.encode("cp1252")))


def test_a_repeated_id_is_numbered_and_an_absent_one_is_the_position():
    ids = [137, "137#2", 137.0, None]
    gold = read_gold(file("gold.jsonl", lines(*({"question_id": i, "SQL": A} for i in ids))))
    assert [question.id for question in gold.questions] == ["137", "137#2", "137#3", "3"]


PREDICTION_FILES = {
    "bird.json": json.dumps({"0": A + SUFFIX, "1": B}),
    "list.json": json.dumps([A, B + SUFFIX]),
    "records.json": json.dumps([{"SQL": "SELECT 0", "predicted_sql": sql} for sql in (A, B)]),
    "plain.jsonl": lines(*({"sql": "SELECT 0", "candidates": [{"sql": q}]} for q in (A, B))),
    "defog.jsonl": lines(*({"query": "SELECT 0", "generated_query": q} for q in (A, B))),
    "draft.jsonl": lines(*({"gold_sql": A, "sql": q, "generated_query": A} for q in (A, B))),
    "deepeval.jsonl": lines(*({"expected_output": A, "actual_output": q} for q in (A, B))),
    "response.jsonl": lines(*({"sql": q, "response": "SELECT 0"} for q in (A, B))),
    "keyed.json": json.dumps(
        {"a": {"candidates": [{"sql": A}]}, "b": {"candidates": [{"sql": B}]}}
    ),
    "unix.txt": f"{A}\n{B}\n",
    "windows.txt": f"{A}\r\n{B}",
    "old_mac.txt": f"{A}\r{B}\r",
    "din.csv": f'NLQ,PREDICTED SQL,GOLD SQL\nq,"{A}",SELECT 0\nq,{B},SELECT 0\n',
}


@pytest.mark.parametrize("name", PREDICTION_FILES)
def test_predictions_are_recognised_with_no_flag(name):
    entries = read_predictions(file(name, PREDICTION_FILES[name])).entries
    assert [entry.candidates for entry in entries] == [(Answer(sql=A),), (Answer(sql=B),)]


def test_only_a_line_break_ends_a_prediction():
    sql = "SELECT '\u2028\x0c\x85'"
    entries = read_predictions(file("run.txt", f"{sql}\n\n{A}\n")).entries
    assert [entry.candidates[0].sql for entry in entries] == [sql, "", A]


def test_a_damaged_key_does_not_stop_the_reading():
    [entry] = read_predictions(file("run.json", lines({"q": {"\ud800": "", "pred": A}}))).entries
    assert (entry.id, entry.candidates) == ("q", (Answer(sql=A),))


def test_a_lone_record_is_not_taken_for_a_keyed_file():
    [entry] = read_predictions(file("run.json", lines({"id": "q", "pred": A}))).entries
    assert (entry.id, entry.candidates) == ("q", (Answer(sql=A),))


OK = lines({"SQL": A})


def assert_refused(read, name, content, reason, line):
    with pytest.raises(InputError) as raised:
        read(Path(name) if content is None else file(name, content))
    error = raised.value
    assert (error.reason, error.details["file"], error.details.get("line")) == (reason, name, line)
    assert "secret" not in str(error) + str(error.details)


@pytest.mark.parametrize("read", [read_gold, read_predictions])
@pytest.mark.parametrize(
    ("name", "content", "reason", "line"),
    [
        ("absent.json", None, "missing_file", None),
        ("blank.txt", " \n", "empty_file", None),
        ("blank.csv", "", "empty_file", None),
        ("database.txt", b"SQLite format 3\0", "unknown_format", None),
        ("broken.parquet", "secret", "unreadable_file", None),
        ("cut.jsonl.gz", gzip.compress(OK.encode())[:-9], "truncated", None),
        ("damaged.txt", "éééé\n".encode() + b"secret\xff", "invalid_encoding", 2),
        ("comma.json", '[\n"secret",\n]', "invalid_json", 3),
        ("cut.jsonl", OK + '{"SQL": "secret"\n' + OK, "invalid_json", 2),
        ("twice.jsonl", OK + '{"SQL": "secret", "SQL": ""}', "duplicate_key", 2),
        ("deep.json", "[" * 200_000, "too_large", 1),
        ("mixed.json", f'[{OK},\n"secret"]', "wrong_type", 3),
        ("id.jsonl", OK + lines({"id": ["secret"], "SQL": A}), "wrong_type", 2),
        ("no_sql.json", f'[\n{OK},\n{{"note": "secret"}}]', "missing_field", 4),
        ("twice.csv", "SQL,SQL\na,b\n", "duplicate_column", None),
        ("ragged.csv", "id,SQL\n1,SELECT secret, b\n", "ragged_row", 2),
        ("stray.csv", 'question,SQL\nq,"SELECT "secret" FROM t"\n', "unclosed_quote", 2),
        ("lost.csv", 'question,SQL\n"secret,a\n"q" r,b\n', "unclosed_quote", 2),
        ("quote.csv", 'id,SQL\n1,a\n2,"secret\n3,b\n', "unclosed_quote", 3),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_bad_file_is_refused_with_its_place(read, name, content, reason, line):
    assert_refused(read, name, content, reason, line)


@pytest.mark.parametrize(
    ("name", "content", "reason", "line"),
    [
        ("none.json", "[]", "no_questions", None),
        ("swapped.json", '{"0": "secret"}', "unknown_format", None),
        ("gap.sql", f"\n{A}\tshop\n", "missing_field", 1),
        ("late_gap.sql", f"{A}\tshop\n\n{A}\tshop\n\t----- bird -----\tshop", "missing_field", 4),
        ("gap.csv", "id,SQL,gold_error\n1,a,\n2,,\n", "missing_field", 3),
        ("number.jsonl", OK + lines({"SQL": 5}), "wrong_type", 2),
        ("dialect.jsonl", OK + lines({"SQL": A, "dialect": ["secret"]}), "wrong_type", 2),
    ],
)
def test_bad_gold_is_refused_with_its_place(name, content, reason, line):
    assert_refused(read_gold, name, content, reason, line)


@pytest.mark.parametrize(
    ("content", "reason", "line"),
    [
        ("{}", "no_predictions", None),
        ('{"0": {"text": "secret"}}', "unknown_format", None),
        (lines({"candidates": ["secret"]}), "wrong_type", 1),
        (lines({"candidates": [{"query": "secret"}]}), "missing_field", 1),
        (lines({"candidates": [{"id": " "}]}), "missing_field", 1),
        (lines({"candidates": [{"error": ""}]}), "missing_field", 1),
    ],
)
def test_bad_predictions_are_refused_with_their_place(content, reason, line):
    assert_refused(read_predictions, "run.json", content, reason, line)
