import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from nlsql import InputError, InputWarning
from nlsql.demo.build import build_demo
from nlsql.files.disk import sha256
from nlsql.pipeline.retrieval.cards import Card, render
from nlsql.pipeline.retrieval.glossary import read_glossary

from support import read_jsonl

HINT = '"popular post" means Score > 50'


def glossary(text, name="terms.csv", encoding="utf-8"):
    Path(name).write_text(text, encoding=encoding, newline="")
    return read_glossary(name)


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("terms.csv", "term,meaning\npopular post,Score > 50\n", "utf-8"),
        (
            "terms.csv",
            "Our terms\r\n\r\nDefinition;Term\r\nScore > 50; popular post \r\n",
            "utf-16",
        ),
        ("terms.json", json.dumps({"popular post": "Score > 50"}), "utf-8-sig"),
        ("terms.jsonl", json.dumps({"term": "popular post", "meaning": "Score > 50"}), "utf-8"),
    ],
)
def test_each_form_gives_the_same_hint(name, text, encoding):
    terms = glossary(text, name, encoding)
    assert terms.hints_for("How many Popular Posts are there?", "forum") == [HINT]
    assert terms.sha256 == sha256(Path(name))


def test_a_term_is_matched_as_whole_words_in_order():
    terms = glossary("term,meaning,synonyms\npopular post,Score > 50,hit; top story\n")
    for question in ("Any unpopular posts?", "Is the post popular?", "The white ones", ""):
        assert terms.hints_for(question, "forum") == []
    assert terms.hints_for("List the top stories.", "forum") == [
        '"popular post" or "hit" or "top story" means Score > 50'
    ]


@pytest.mark.parametrize(
    ("term", "question"), [("iPhone", "iphones"), ("mrr", "MRR"), ("q4", "Q4")]
)
def test_case_never_matters(term, question):
    assert glossary(f"term,meaning\n{term},x\n").hints_for(question, "forum")


def test_a_databases_own_meaning_wins():
    terms = glossary("term,meaning,db_id\nactive,paid,shop\nactive,seen,\nbig,> 9,Shop.\n")
    assert terms.hints_for("big active users", "shop") == ['"active" means paid', '"big" means > 9']
    assert terms.hints_for("big active users", "forum") == ['"active" means seen']


@pytest.mark.parametrize("style", ["ddl", "m-schema"])
def test_a_card_carries_the_hints_that_name_its_table(style):
    terms = glossary("term,meaning,tables\npopular post,Score > 50,POSTS\n")
    posts, users = terms.annotate([Card("posts", ()), Card("users", ())], "forum")
    assert (posts.hints, users.hints) == ((HINT,), ())
    assert HINT in render([posts], style)


def test_a_misspelt_table_or_column_is_reported():
    with pytest.warns(InputWarning, match="columns are not read: tabel"):
        glossary("term,meaning,tabel\na,b,posts\n")
    with pytest.warns(InputWarning, match="forum does not have: post"):
        glossary("term,meaning,db_id,tables\na,b,forum,post\n").annotate([], "forum")


@pytest.mark.parametrize(
    ("name", "text", "reason", "line"),
    [
        ("terms.csv", "term,meaning\na,b\nc,\n", "missing_field", 3),
        ("terms.csv", "word,sense\na,b\n", "missing_field", 2),
        ("terms.csv", "term,meaning\na,b\nA,c\n", "duplicate_term", 3),
        ("terms.csv", "term,meaning\n", "empty_file", None),
        ("terms.json", '{\n"a": "b",\n"c": 5}', "wrong_type", 3),
        ("terms.txt", "a means b\n", "unknown_format", None),
    ],
)
def test_a_faulty_glossary_is_refused(name, text, reason, line):
    with pytest.raises(InputError) as raised:
        glossary(text, name)
    assert (raised.value.reason, raised.value.details.get("line")) == (reason, line)


def test_the_demos_glossary_agrees_with_its_questions(cards_of):
    demo = build_demo(Path("demo"))
    terms = read_glossary(demo.glossary)
    explained = [question for question in read_jsonl(demo.gold) if "evidence" in question]
    assert len(explained) == 3
    for question in explained:
        condition = terms.hints_for(question["question"], "forum")[0].rpartition(" with ")[2]
        assert condition.replace(" and ", " AND ") in question["gold_sql"]
    with closing(sqlite3.connect(demo.database)) as db:
        for card in terms.annotate(cards_of(demo.database, "forum"), "forum"):
            for hint in card.hints:
                condition = hint.rpartition(" with ")[2].partition(";")[0]
                assert db.execute(f"SELECT 1 FROM {card.name} WHERE {condition}").fetchone()
