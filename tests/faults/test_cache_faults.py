"""Whatever happens to the cache, a run gives the very snapshot that it would give without it."""

import sqlite3
import subprocess
import time
import warnings
from contextlib import closing
from pathlib import Path

import pytest

import nlsql

from faults.mutation import draws, with_bytes_damaged
from support import command, write_jsonl

CACHE = Path("cache/cache.sqlite")
FREEZE = ["freeze", "--pred", "run.jsonl", "--db", "db", "--jobs", "1", "--out"]


def freeze(**options):
    """The snapshot's bytes, and how many queries had to run."""
    totals = [0]
    (snapshot,) = nlsql.freeze(
        "run.jsonl", db="db", out="out", jobs=1, progress=lambda _, n: totals.append(n), **options
    )
    return snapshot.read_bytes(), totals[-1]


def true_snapshot(questions):
    run = [
        {"db_id": "shop", "gold_sql": f"SELECT {n}, * FROM item", "pred": f"SELECT {n % 2}"}
        for n in range(questions)
    ]
    write_jsonl("run.jsonl", run)
    return freeze(cache=False)[0]


def test_a_ruined_cache_starts_afresh(shop):
    truth = true_snapshot(2)
    CACHE.parent.mkdir()
    CACHE.write_bytes(b"not a database" * 100)
    with pytest.warns(nlsql.InputWarning, match="damaged"):
        assert freeze() == (truth, 4)
    assert freeze() == (truth, 0)


@pytest.mark.parametrize(
    "damage",
    [
        "CAST(replace(value, 'awl', 'owl') AS BLOB)",
        "substr(value, 1, length(value) - 1)",
        "(SELECT value FROM entries AS other WHERE other.key != entries.key)",
        "7",
    ],
    ids=["changed", "cut short", "another entry's", "of another type"],
)
def test_a_damaged_entry_is_never_believed(shop, damage):
    truth = true_snapshot(2)
    freeze()
    with closing(sqlite3.connect(CACHE)) as connection, connection:
        connection.execute(f"UPDATE entries SET value = {damage}")
    snapshot, ran = freeze()
    assert (snapshot, ran > 0) == (truth, True)
    assert freeze() == (truth, 0)


def test_damage_anywhere_in_the_file(shop):
    truth = true_snapshot(30)
    freeze()
    whole, reruns = CACHE.read_bytes(), set()
    for rng in draws(60):
        content = bytearray(whole)
        for _ in range(rng.choice([1, 20])):
            # Half of the flips hit what a page says of itself.
            at = rng.randrange(0, len(whole), 4096) + rng.randrange(rng.choice([128, 4096]))
            content[at] ^= 1 << rng.randrange(8)
        CACHE.write_bytes(with_bytes_damaged(content, rng) if rng.random() < 0.3 else content)
        with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
            snapshot, ran = freeze()
        assert snapshot == truth
        reruns.add(ran)
    assert len(reruns) > 2


def test_a_kill_while_the_cache_is_written(shop):
    truth = true_snapshot(2000)
    for rng in draws(2):
        CACHE.unlink(missing_ok=True)
        with subprocess.Popen(command("nlsql", *FREEZE, "out"), stdout=subprocess.PIPE) as process:
            enough = rng.randrange(20_000, 500_000)
            while process.poll() is None and not (CACHE.exists() and CACHE.stat().st_size > enough):
                time.sleep(0.0002)
            process.kill()
        assert freeze()[0] == truth


def test_two_processes_on_one_cache_and_one_snapshot(shop):
    truth = true_snapshot(1200)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    processes = [subprocess.Popen(command("nlsql", *FREEZE, "both"), **streams) for _ in range(2)]
    for process in processes:
        assert b"warning" not in process.communicate()[0]
        assert process.returncode == 0
    assert [path.read_bytes() for path in Path("both").iterdir()] == [truth]
    assert freeze() == (truth, 0)
