"""Measures a report of 20 runs of 1,534 questions. `docs/reference/report.md` gives the method."""

import json
import os
import re
import sys
import time
import warnings
from itertools import cycle
from pathlib import Path
from statistics import median

import nlsql
from nlsql.importers.predictions import read_predictions

from browsing import chromium, visit
from support import BIRD, nlsql_cli, read_jsonl, write_jsonl

RUNS = 20
GOLD = BIRD / "dev" / "dev.json"

# Until the next frame is laid out and painted.
FILTER = """async ([name, value]) => {
  const field = document.querySelector(`[name=${name}]`), start = performance.now();
  field.value = value;
  field.dispatchEvent(new Event("input", {bubbles: true}));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""


def salted(rows, salt):
    """Rows of the same size and with the same differences, which no other question has."""
    changes = {str: lambda cell: f"{cell}{salt}", int: salt.__add__, float: lambda x: x + salt}
    return [[changes.get(type(cell), lambda same: same)(cell) for cell in row] for row in rows]


def questions(published, frozen, variant):
    gold = json.loads(GOLD.read_bytes())
    ran = {line["question_id"]: line for line in read_jsonl(frozen)[1:]}
    lenders = cycle(ran.values())
    keyed = sorted(enumerate(read_predictions(published).entries), key=position)
    for item, (_, prediction) in zip(gold, keyed, strict=True):
        name = item["question_id"]
        line, salt = (ran[str(name)], 0) if str(name) in ran else (next(lenders), name)
        executed = next(iter(line["candidates"]), {"rows": []})
        sql = str(prediction.candidates[0].sql if prediction.candidates else None)
        # Renamed aliases and a comment keep a system's variants from sharing their SQL.
        sql = re.sub(r"\b[Tt](\d)\b", rf"v{variant}_\1", sql) + f" -- {variant}" if variant else sql
        answer = {"error": executed["error"]} if "error" in executed else {}
        yield {
            **{key: item[key] for key in ("question_id", "db_id", "question", "evidence")},
            "difficulty": item["difficulty"],
            "gold_sql": item["SQL"],
            "gold_rows": salted(line.get("gold_rows", []), salt),
            "candidates": [
                {"sql": sql} | (answer or {"rows": salted(executed.get("rows", []), salt)})
            ],
        }


def position(numbered):
    at, prediction = numbered
    return int(prediction.id or at)


def make_runs(folder):
    published = sorted((BIRD / "dev" / "predictions").iterdir())
    with warnings.catch_warnings(action="ignore", category=nlsql.InputWarning):
        frozen = nlsql.freeze(
            published,
            gold=GOLD,
            db=BIRD / "databases",
            out=folder / "frozen",
            skip_missing_db=True,
            limits=nlsql.Limits(timeout=5),
        )
    for number in range(RUNS):
        variant, system = divmod(number, len(published))
        lines = questions(published[system], frozen[system], variant)
        yield write_jsonl(folder / f"{published[system].stem}.{variant}.jsonl", lines)


def main(folder):
    runs = list(make_runs(Path(folder)))
    start, used = time.perf_counter(), os.times().children_user
    written = nlsql_cli(
        "report", *runs, "--out", Path(folder, "report.html"), "--format", "json"
    ).json
    print(f"snapshots: {sum(run.stat().st_size for run in runs) / 1e6:.0f} MB")
    print(f"report: {written['size'] / 1e6:.1f} MB, written in {time.perf_counter() - start:.0f} s")
    print(f"processor time: {os.times().children_user - used:.0f} s")
    loads, filters = [], []
    steps = [("outcome", "lost"), ("verdict", "unlabelled"), ("search", "count"), ("search", "")]
    with chromium() as browser:
        for _ in range(5):
            page = visit(browser.new_page(), written["file"], "#questions")
            loads.append(page.evaluate("performance.now()"))
            filters += [page.evaluate(FILTER, step) for step in steps]
            page.close()
    print(f"load: median {median(loads):.0f} ms")
    print(f"filter: median {median(filters):.0f} ms, slowest {max(filters):.0f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
