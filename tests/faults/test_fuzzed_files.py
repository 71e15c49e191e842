"""A damaged file is read or refused, and nothing else comes of it."""

import gzip
import io
import json
import shutil
import zipfile
from pathlib import Path

import openpyxl
import polars as pl
import pytest
import zstandard
from xxhash import xxh3_128_intdigest

import gate
import nlsql
from nlsql.files.checksums import digests_in, write_sums

from faults.mutation import draws, refusal_allowed, with_bytes_damaged, with_values_damaged
from support import ROOT, read_jsonl, write_jsonl

FIXTURES = ROOT / "snapshots" / "formats"
FROZEN = FIXTURES / "snapshot-v1.jsonl"
LABELS = FIXTURES / "labels-v1.csv"

NAMES, KINDS = "SELECT name FROM item", "SELECT DISTINCT kind FROM item ORDER BY kind"
GOLD = [
    {"question_id": 1, "db_id": "shop", "question": "Names?", "SQL": NAMES},
    {"question_id": 2, "db_id": "shop", "question": "Kinds, é?", "SQL": KINDS},
]
ELSEWHERE = [[1, 0.5, "é", None, {"$decimal": "0.10"}, {"$timestamp": "2024-02-29T12:00:00+01:00"}]]
PLAIN = [
    {
        "question_id": 1,
        "db_id": "shop",
        "gold_sql": NAMES,
        "tags": ["a"],
        "match": True,
        "latency_ms": 5,
        "tokens": {"input": 3},
        "retrieved_tables": ["item"],
        "first_pass": {"sql": "SELECT nope"},
        "candidates": [{"sql": NAMES + " WHERE id > 0"}, {"sql": "SELECT 1", "error": "no"}],
    },
    {
        "question_id": "b",
        "db_id": "shop",
        "gold_sql": KINDS,
        "gold_rows": ELSEWHERE,
        "match": False,
        "gold_alternatives": [{"rows": [[2], [3]]}],
        "candidates": [{"id": "x", "sql": "SELECT 2", "rows": [[3], [2]]}],
    },
]

FREEZE = "nlsql freeze --db db --out out --jobs 1 --no-cache"
READERS = [
    "nlsql score {0} --rule bird --rule strict --rule spider2 --rule soft-f1 --by tag",
    "nlsql score {0} --metrics",
    "nlsql diagnose {0}",
    "nlsql compare {0} {0}",
    "nlsql-gate --responses {0} --write-unlabelled todo.csv --junit junit.xml",
]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def workbook(rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def damaged(content, rng):
    """In a zip archive the damage goes inside a part, where no checksum shows it."""
    if not content.startswith(b"PK") or rng.random() < 0.2:
        return with_bytes_damaged(content, rng)
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved, "w") as new:
        victim = rng.choice([name for name in old.namelist() if name.startswith("xl/")])
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, with_bytes_damaged(part, rng) if name == victim else part)
    return saved.getvalue()


TABLE = pl.DataFrame(GOLD)
AS_GOLD = FREEZE + " --gold {0} --pred pred.txt"
AS_PREDICTIONS = FREEZE + " --gold gold.jsonl --pred {0}"
AS_LABELS = f"nlsql-gate --responses {FROZEN.name} --labels {{0}}"
KEYED = {"0": f"{NAMES}\t----- bird -----\tshop", "1": "```sql\nSELECT 1\n```"}
LABEL_ROWS = [["question_id", "candidate_id", "verdict"], ["ranked", "part-4", "allowed"]]
CONFIG = f"""[tool.nlsql-gate]
responses = "{FROZEN.name}"
labels = ["{LABELS.name}"]
min-allowed = 0.1
max-critical = 9
require-pass = ["typed"]
encoding = "cp1251"
[tool.nlsql-gate.verdicts]
allowed = ["ok", "yes"]
[tool.nlsql-gate.columns]
verdict = "verdict"
"""
FILES = {
    "plain.jsonl": (lines(PLAIN[1:]), READERS[0]),
    "plain.utf16": (lines(PLAIN[1:]).decode().encode("utf-16"), READERS[2]),
    "run.trec": (b"1 Q0 a 1 2.5 x\n1 Q0 b 2 1e-3 x\n2 Q0 a 1 7 x\n", READERS[4]),
    "labels.csv": (LABELS.read_bytes(), AS_LABELS),
    "labels.xlsx": (workbook(LABEL_ROWS), AS_LABELS),
    "labels.qrels": (b"ranked 0 part-4 1\nranked 0 part-17 0\n", AS_LABELS),
    "more.csv": (LABELS.read_bytes(), "nlsql label --merge {0} --out out/labels.csv"),
    "gold.json": (json.dumps(GOLD, indent=1).encode(), AS_GOLD),
    "gold.csv": (TABLE.write_csv(separator=";").encode(), AS_GOLD),
    "gold.xlsx": (workbook([TABLE.columns, *TABLE.rows()]), AS_GOLD),
    "gold.sql": (f"{NAMES}\tshop\n{KINDS}\tshop\n".encode(), AS_GOLD),
    "keyed.json": (json.dumps(KEYED).encode(), AS_PREDICTIONS + " --extract"),
    "lines.txt": (f"{NAMES}\r\n{KINDS}".encode(), AS_PREDICTIONS + " --rule spider"),
    "report.json": (json.dumps({"run": {"results": PLAIN}}).encode(), FREEZE + " --pred {0}"),
    "gate.toml": (CONFIG.encode(), "nlsql-gate --config {0}"),
    "facts.txt": (
        b"# known\nunique item.name\nnot-null item.id,kind\nforeign-key item.id=item.id\n",
        "nlsql probe frozen/pred.jsonl --db db --facts {0} --jobs 1",
    ),
}


@pytest.fixture(autouse=True)
def _whole_files(shop):
    shutil.copy(FROZEN, ".")
    shutil.copy(LABELS, ".")
    Path("pred.txt").write_text(f"{NAMES}\n{KINDS}\n")
    nlsql.freeze("pred.txt", gold=write_jsonl("gold.jsonl", GOLD), db="db", out="frozen")


@pytest.mark.parametrize("name", FILES)
def test_damaged_bytes(attempt, name):
    whole, line = FILES[name]
    codes = []
    for content in [whole, *(damaged(whole, rng) for rng in draws(40))]:
        Path(name).write_bytes(content)
        codes.append(attempt(line.format(name), content))
        shutil.rmtree("out", ignore_errors=True)
    assert (codes[0], max(codes)) == (0, 2)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstandard.compress])
def test_a_damaged_frozen_snapshot_is_refused_or_has_the_same_outcomes(compress):
    outcomes = nlsql.score(FROZEN, per_question=True).per_question
    for rng in draws(300):
        content = with_bytes_damaged(compress(FROZEN.read_bytes()), rng)
        Path("run.jsonl").write_bytes(content)
        with refusal_allowed(content):
            assert nlsql.score("run.jsonl", per_question=True).per_question == outcomes


def test_odd_values_in_a_plain_snapshot(attempt):
    read = set()
    for rng in draws(40):
        run = with_values_damaged(PLAIN[1], rng)
        write_jsonl("run.jsonl", [run])
        read |= {line for line in READERS if attempt(line.format("run.jsonl"), run) == 0}
    assert read == set(READERS)


def test_what_freeze_writes_of_odd_values_can_be_read(attempt):
    users = [
        *(line.format("out/run.jsonl") for line in READERS),
        "nlsql freeze --db db --out again --jobs 1 --pred out/run.jsonl",
        "nlsql audit run.jsonl --db db --jobs 1",
        "nlsql ceiling out/run.jsonl --db db --jobs 1",
        "nlsql check-gold --gold run.jsonl --db db --jobs 1",
        "nlsql probe out/run.jsonl --db db --jobs 1 --variants 1",
        "nlsql merge out/run.jsonl whole/run.jsonl --by vote --out merged.jsonl",
        "nlsql report out/run.jsonl --out report.html",
    ]
    nlsql.freeze(write_jsonl("run.jsonl", PLAIN), db="db", out="whole")
    served = set()
    for rng in draws(10):
        run = with_values_damaged(PLAIN, rng)
        write_jsonl("run.jsonl", run)
        if attempt(FREEZE + " --pred run.jsonl", run) == 0:
            assert attempt("nlsql-gate --responses out/run.jsonl", run) == 0, run
            served |= {line for line in users if attempt(line, run) < 2}
    assert served == set(users)


@pytest.mark.parametrize(
    ("field", "code"),
    [
        ({"gold_alternatives": None}, 0),
        ({"gold_alternatives": [{"rows": [[1]]}], "first_pass": {"rows": [[2]]}}, 0),
        ({"condition_cols": [[0], None]}, 0),
        ({"condition_cols": "[0]"}, 2),
        ({"condition_cols": [-1]}, 2),
    ],
)
def test_an_odd_field_is_refused_before_anything_is_written_or_does_no_harm(attempt, field, code):
    write_jsonl("run.jsonl", [PLAIN[0] | field])
    assert attempt(FREEZE + " --pred run.jsonl", field) == code
    assert Path("out/run.jsonl").exists() == (code == 0)
    assert attempt("nlsql ceiling out/run.jsonl --db db --jobs 1", field) == code


def write_with_checksum(header, questions):
    """By the recipe in docs/reference/snapshots.md: our writer takes only sound questions."""
    lines = [json.dumps(line) for line in (header | {"checksum": "0" * 32}, *questions)]
    checksum = sum(xxh3_128_intdigest(line.encode()) for line in lines) % 2**128
    write_jsonl("run.jsonl", [header | {"checksum": f"{checksum:032x}"}, *questions])


def test_odd_values_in_a_snapshot_that_another_tool_froze(attempt):
    header, *questions = read_jsonl(FROZEN)
    read = set()
    for rng in draws(30):
        odd = [with_values_damaged(question, rng) for question in rng.sample(questions, 2)]
        write_with_checksum(header | {"questions": 2}, odd)
        read |= {line for line in READERS if attempt(line.format("run.jsonl"), odd) == 0}
    assert read


@pytest.mark.parametrize("is_summed_again", [False, True])
def test_a_damaged_bundle(attempt, is_summed_again):
    bundle = Path(shutil.copytree(FIXTURES / "bundle-v1", "bundle"))
    files = {path: path.read_bytes() for path in sorted(bundle.rglob("*")) if path.is_file()}
    assert not gate.verify_bundle(bundle).problems
    for rng in draws(120):
        path, whole = rng.choice(list(files.items()))
        if path.suffix == ".json" and rng.random() < 0.8:
            content = json.dumps(with_values_damaged(json.loads(whole), rng)).encode()
        else:
            content = with_bytes_damaged(whole, rng)
        path.write_bytes(content)
        if is_summed_again:
            write_sums(bundle, digests_in(bundle))
            attempt("nlsql-gate --verify-bundle bundle", (path, content))
        elif content != whole:
            assert gate.verify_bundle(bundle).problems
        path.write_bytes(whole)


def test_no_field_of_a_bundles_manifest_may_be_of_another_type(attempt):
    bundle = Path(shutil.copytree(FIXTURES / "bundle-v1", "bundle"))
    manifest = json.loads((bundle / "bundle.json").read_bytes())
    for key in manifest.keys() - {"created", "tool_version"}:
        (bundle / "bundle.json").write_text(json.dumps(manifest | {key: [1]}))
        write_sums(bundle, digests_in(bundle))
        assert attempt("nlsql-gate --verify-bundle bundle", key) == 2


def test_damaged_parquet(attempt):
    saved = io.BytesIO()
    TABLE.write_parquet(saved, compression="uncompressed")
    codes = []
    for content in [saved.getvalue(), *(damaged(saved.getvalue(), rng) for rng in draws(2))]:
        Path("gold.parquet").write_bytes(content)
        codes.append(attempt(AS_GOLD.format("gold.parquet"), content))
    assert (codes[0], max(codes)) == (0, 2)
