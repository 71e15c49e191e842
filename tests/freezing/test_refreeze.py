"""A snapshot, frozen again against corrected gold."""

import json
import sqlite3
from contextlib import closing

import nlsql

from support import BIRD, MINI_DEV, make_database, nlsql_cli, write_jsonl


def refreeze(snapshot, gold, db, *more):
    inputs = ["--gold", gold, "--pred", snapshot, "--db", db]
    return nlsql_cli("freeze", *inputs, "--out", "again", *more)


def test_moved_verdicts_and_reworded_questions_are_listed_apart():
    def question(name, text, gold):
        return {"id": name, "question": text, "gold_sql": f"SELECT {gold}"}

    names = ["same", "fixed", "reworded", "dropped"]
    run = [{**question(name, f"{name} ?", 1), "pred": "SELECT 2"} for name in names]
    corrected = [
        question("reworded", "Another?", 2),
        question("fixed", "fixed ?", 2),
        question("same", " same  ?", 1),
    ]
    db = make_database("shop.sqlite")
    [old] = nlsql.freeze(write_jsonl("run.jsonl", run), db=db, out="out")
    gold = write_jsonl("gold.jsonl", corrected)

    moves = refreeze(old, gold, db, "--format", "json").json["runs"][0]["refrozen"]
    won = {"before": "mismatch", "after": "match"}
    gold_parts = ["gold_sql", "gold_result"]
    assert moves["moved"] == [{"question_id": "fixed", **won, "changed": gold_parts}]
    assert moves["reworded"] == [
        {"question_id": "reworded", **won, "changed": ["question", *gold_parts]}
    ]
    assert moves["dropped"] == ["dropped"]
    assert nlsql.moved_verdicts(old, "again/run.jsonl").to_dict() == moves

    moved, reworded = refreeze(old, gold, db).out.split("Verdicts that moved")[1].split("Reworded")
    assert ("fixed" in moved, "reworded" in moved, "reworded" in reworded) == (True, False, True)


def test_the_corrected_mini_dev_gold_changes_29_results_and_rewords_14(mini_dev_runs):
    old, gold = mini_dev_runs["gpt-4"], MINI_DEV / "mini_dev_sqlite_corrected.json"
    called = refreeze(old, gold, BIRD / "databases", "--skip-missing-db", "--format", "json")
    moves = called.json["runs"][0]["refrozen"]
    changed = set(moves["gold_result_changed"])
    reworded = {move["question_id"] for move in moves["reworded"]}
    assert moves["questions"] == 140
    assert (len(changed), len(reworded), len(changed & reworded)) == (29, 14, 7)

    lines = {line.get("question_id"): line for line in map(json.loads, old.open("rb"))}
    corrected = {question["question_id"]: question for question in json.loads(gold.read_bytes())}
    assert moves["moved"]
    for move in moves["moved"]:
        line = lines[move["question_id"]]
        file = BIRD / "databases" / line["db_id"] / f"{line['db_id']}.sqlite"
        with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as connection:
            ours, theirs = (
                set(connection.execute(sql))
                for sql in (line["candidates"][0]["sql"], corrected[move["question_id"]]["SQL"])
            )
        assert (ours == theirs) == (move["after"] == "match")
