"""What a user would run in our place, each as a whole process: `peers.py NAME ARGUMENT...`.

Each prints its answer as JSON. They are written from the rules, and are as fast as plain Python
allows: BIRD's loop here has no time limit to pay for.
"""

import json
import sqlite3
import sys
import time
from contextlib import closing, suppress
from functools import cache
from multiprocessing import Pool
from pathlib import Path


def pairs_of(gold_file, databases, prediction_file):
    gold = json.loads(Path(gold_file).read_bytes())
    predictions = json.loads(Path(prediction_file).read_bytes())
    for position, question in enumerate(gold):
        database = Path(databases, question["db_id"], question["db_id"] + ".sqlite")
        if database.exists():
            sql = predictions[str(position)].split("\t----- bird -----\t")[0]
            yield str(database), question["SQL"], sql


def _connect(database):
    return sqlite3.connect(f"file:{database}?mode=ro", uri=True)


def _row_set(connection, sql, timeout=None):
    """`None` if the query fails."""
    if timeout:
        deadline = time.monotonic() + timeout
        connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
    try:
        return set(connection.execute(sql))
    except sqlite3.Error:
        return None


def _bird_pair(database, gold, prediction, timeout=None):
    with closing(_connect(database)) as connection:
        predicted = _row_set(connection, prediction, timeout)
        return predicted is not None and predicted == _row_set(connection, gold, timeout)


def bird_loop(gold, databases, *runs):
    """One process pool for each run, and a new connection for each pair."""
    matched = []
    for run in runs:
        with Pool() as pool:
            matched.append(sum(pool.starmap(_bird_pair, pairs_of(gold, databases, run), 1)))
    return matched


def usual_rewards(groups, timeout):
    """A process for each core. Each pair gets a new connection, and runs both its queries."""
    pairs = [(database, gold, sql, timeout) for database, gold, own in groups for sql in own]
    with Pool() as pool:
        return pool.starmap(_bird_pair, pairs, 8)


_kept_connection = cache(_connect)


def _tuned_group(database, gold, candidates, timeout):
    connection = _kept_connection(database)
    rows = _row_set(connection, gold, timeout)
    matches = {sql: _row_set(connection, sql, timeout) == rows for sql in set(candidates)}
    return [rows is not None and matches[sql] for sql in candidates]


def tuned_rewards(groups, timeout):
    """Each process keeps its connections, and runs a gold and a repeated candidate once."""
    with Pool() as pool:
        scored = pool.starmap(_tuned_group, [(*group, timeout) for group in groups], 1)
    return [match for own in scored for match in own]


def each_query_once(listing):
    """The floor: only each distinct query, once, on the bundled SQLite, in the listed order."""
    from nlsql import _core

    queries = list(map(tuple, json.loads(Path(listing).read_bytes())))
    limits = {
        "timeout": 30,
        "max_rows": 10**9,
        "max_memory": 2**30,
        "keep_rows": 0,
        "keep_bytes": 0,
    }
    pool, ended = _core.SqlitePool(queries, limits, None), 0
    while (batch := pool.poll(0.02)) is not None:
        ended += len(batch)
    return ended


def _spider_sql(sql):
    """Like the script, this finds the first statement and its DISTINCT tokens with sqlparse."""
    import re

    import sqlparse

    sql = sql.replace("> =", ">=").replace("< =", "<=").replace("! =", "!=")
    statements = sqlparse.parse(re.sub(r"(?i)YEAR\s*\(\s*CURDATE\s*\(\s*\)\s*\)", "2020", sql))
    words = (token.value for statement in statements[:1] for token in statement.flatten())
    return "".join(word for word in words if word.lower() != "distinct")


def _spider_rows(database, sql):
    connection = _connect(database)
    connection.text_factory = lambda text: text.decode(errors="ignore")
    try:
        return connection.execute(sql).fetchall()
    except sqlite3.Error:
        return None
    finally:
        connection.close()


def spider_match(gold, pred, is_ordered):
    from collections import Counter
    from itertools import permutations

    if not gold or not pred or len(gold) != len(pred) or len(gold[0]) != len(pred[0]):
        return gold == pred

    def sorted_cells(rows):
        cells = [tuple(sorted(row, key=lambda cell: f"{cell}{type(cell)}")) for row in rows]
        return cells if is_ordered else set(cells)

    collect = list if is_ordered else Counter
    return sorted_cells(gold) == sorted_cells(pred) and any(
        collect(gold) == collect(tuple(row[at] for at in order) for row in pred)
        for order in permutations(range(len(gold[0])))
    )


def spider_loop(gold_file, databases, *runs):
    """One pair after another, with a new connection for each query."""
    import csv

    golds = [line.rsplit("\t", 1) for line in Path(gold_file).read_text().splitlines()]
    matched = []
    for run in runs:
        with Path(run).open(newline="") as file:
            is_table = run.endswith(".csv")
            texts = (
                [row["PREDICTED SQL"] for row in csv.DictReader(file)] if is_table else list(file)
            )
        matched.append(0)
        for (gold, db_id), text in zip(golds, texts, strict=True):
            if (database := Path(databases, db_id, db_id + ".sqlite")).exists():
                queries = (gold, text.strip().split("\t")[0].replace("value", "1"))
                rows = [_spider_rows(database, _spider_sql(sql)) for sql in queries]
                matched[-1] += spider_match(*rows, "order by" in gold.lower())
    return matched


def score_with_sets(*snapshots):
    import orjson

    matched = 0
    for snapshot in snapshots:
        with Path(snapshot).open("rb") as file:
            for question in map(orjson.loads, file):
                predicted = question["candidates"][0]["rows"]
                matched += set(map(tuple, question["gold_rows"])) == set(map(tuple, predicted))
    return matched


def parse_with_sqlglot(listing):
    """Each distinct text once."""
    import sqlglot

    parsed = 0
    for sql in set(json.loads(Path(listing).read_bytes())):
        with suppress(sqlglot.errors.SqlglotError):
            parsed += bool(sqlglot.parse(sql, "sqlite"))
    return parsed


def gate_with_a_dict(snapshot, labels_file, key="id"):
    import csv

    import orjson

    with Path(labels_file).open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        labels = {(question, candidate): verdict for question, candidate, verdict, _ in rows}
    counts = dict.fromkeys(["allowed", "rejected", "no_data", "unlabelled"], 0)
    with Path(snapshot).open("rb") as file:
        for line in file:
            question = orjson.loads(line)
            for candidate in question["candidates"]:
                counts[labels.get((question["question_id"], candidate[key]), "unlabelled")] += 1
    return counts


def gate_with_sqlglot(snapshot, labels_file):
    """Knows a query with other table aliases, by numbering them."""
    import csv

    import orjson
    import sqlglot
    from sqlglot import exp

    def key(sql):
        tree = sqlglot.parse_one(sql, "sqlite")
        numbers = {table.alias: f"t{at}" for at, table in enumerate(tree.find_all(exp.Table))}
        for name in tree.find_all(exp.Identifier):
            name.set("this", numbers.get(name.this, name.this))
        return tree.sql("sqlite", copy=False)

    with Path(labels_file).open(newline="") as file:
        rows = csv.reader(file)
        next(rows)
        labels = {(question, key(sql)): verdict for question, sql, verdict, _ in rows}
    counts = dict.fromkeys(["allowed", "rejected", "no_data", "unlabelled"], 0)
    with Path(snapshot).open("rb") as file:
        for question in map(orjson.loads, file):
            for candidate in question["candidates"]:
                pair = question["question_id"], key(candidate["sql"])
                counts[labels.get(pair, "unlabelled")] += 1
    return counts


def read_bytes(*files):
    buffer, total = bytearray(1 << 20), 0
    for name in files:
        with Path(name).open("rb", buffering=0) as file:
            while size := file.readinto(buffer):
                total += size
    return total


def process(name, *arguments):
    """The command line that runs a peer."""
    return [sys.executable, __file__, name, *arguments]


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
