"""Measures the table in docs/reference/retrieval.md again, with the real embedder."""

import re
from statistics import fmean

import pytest

import nlsql
from nlsql.importers.gold import read_gold
from nlsql.pipeline.retrieval.index import MODES, Index

from support import BIRD, DATA, ROOT, write_jsonl

SETS = {
    "BIRD": (BIRD / "dev" / "dev.json", BIRD / "databases"),
    "Chinook": (DATA / "archives" / "nl_sql-chinook.json", DATA / "chinook"),
}
PAGE = ROOT / "docs/reference/retrieval.md"


@pytest.fixture(scope="module")
def measured(data, cards_of, default_embedder, tmp_path_factory):
    """Each row of the table, by its first three cells, and each database's number of tables."""
    folder, rows, sizes = tmp_path_factory.mktemp("recall"), {}, {}
    for name, (gold, db) in SETS.items():
        questions = read_gold(gold).questions
        local = [db_id for db_id in {q.db_id for q in questions} if any(db.glob(f"{db_id}*"))]
        cards = {db_id: cards_of(db, db_id) for db_id in local}
        indexes = {db_id: Index(cards[db_id], default_embedder, None) for db_id in local}
        sizes |= {db_id: len(cards[db_id]) for db_id in local}
        questions = [question for question in questions if question.db_id in local]
        for mode, widen in [(mode, widen) for mode in MODES for widen in (False, True)]:
            found = [
                indexes[q.db_id].search(q.text, mode=mode, k=5, widen=widen) for q in questions
            ]
            rows[name, mode, "yes" if widen else "no"] = figures(folder, questions, found, sizes)
    return rows, sizes


def figures(folder, questions, found, sizes):
    def recall(at):
        frame = nlsql.metrics(snapshot, recall_at=at).questions
        assert frame["schema_recall"].count() == len(questions)
        return frame["schema_recall"].to_list()

    records = [
        {"gold_sql": question.gold.sql, "gold_rows": [], "candidates": []}
        | {"question_id": question.id, "retrieved_tables": [card.name for card in cards]}
        for question, cards in zip(questions, found, strict=True)
    ]
    snapshot = write_jsonl(folder / "retrieved.jsonl", records)
    tables = [sizes[question.db_id] for question in questions]
    at_five, at_all = recall(5), recall(None)
    shares = [
        at_five,
        [share == 1 for share in at_five],
        [min(5, n) / n for n in tables],
        [share for share, n in zip(at_five, tables, strict=True) if n > 5],
        at_all,
        [len(cards) / n for cards, n in zip(found, tables, strict=True)],
    ]
    return [len(questions), *(round(100 * fmean(values), 1) for values in shares)]


def test_every_search_recalls_95_percent_of_the_tables_in_five(measured):
    rows, _ = measured
    for key, (questions, recall, *_) in rows.items():
        assert questions == {"BIRD": 432, "Chinook": 60}[key[0]]
        assert recall >= 95, key


def test_the_published_table_is_what_is_measured(measured):
    rows, sizes = measured
    assert sizes == {"toxicology": 4, "student_club": 8, "superhero": 10, "chinook": 11}
    lines = re.findall(r"(?m)^\| ((?:BIRD|Chinook) \|.*) \|$", PAGE.read_text(encoding="utf-8"))
    cells = [re.sub("[*`%]", "", line).split(" | ") for line in lines]
    published = {tuple(row[:3]): list(map(float, row[3:])) for row in cells}
    assert published.keys() == rows.keys()
    for key, (questions, *shares) in rows.items():
        # Another processor may round a near tie the other way, for a question.
        assert published[key] == pytest.approx(shares, abs=0.1 + 100 / questions), key
