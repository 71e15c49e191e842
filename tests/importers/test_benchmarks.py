"""The forms that defog, SParC, LiveSQLBench and Spider 2.0 give their files."""

import csv
import json
import warnings
from pathlib import Path

import pytest

import nlsql
from nlsql.importers.alternatives import queries_in
from nlsql.importers.gold import read_gold
from nlsql.importers.predictions import read_predictions
from nlsql.scoring.explain import explain
from nlsql.snapshot.file import read_snapshot

from support import make_database, write_jsonl


def freeze(predictions, gold, **options):
    if not Path("shop.sqlite").exists():
        make_database("shop.sqlite")
    return nlsql.freeze(predictions, gold=gold, **{"db": "shop.sqlite", "out": "runs"} | options)[0]


def outcomes(snapshot):
    return [q.outcome for q in nlsql.score(snapshot, per_question=True).per_question]


def file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("SELECT 'é;';; (SELECT 2) ; -- end", ["SELECT 'é;'", "(SELECT 2)"]),
        ("SELECT 1;SELECT 1", ["SELECT 1"]),
        ("SELECT {a,b} FROM t", ["SELECT a FROM t", "SELECT b FROM t", "SELECT a, b FROM t"]),
        (
            "SELECT {f(a, 1), b -- why\n}, '{}' GROUP BY {}; SELECT {t.c}",
            [
                *(f"SELECT {c}, '{{}}' GROUP BY {c}" for c in ("f(a, 1)", "b", "f(a, 1), b")),
                "SELECT t.c",
            ],
        ),
    ],
)
def test_a_gold_may_stand_for_several_queries(text, queries):
    assert queries_in(text) == queries


@pytest.mark.parametrize(
    "text",
    [
        " SELECT 1 ;\n",
        "SELECT 1; -- SELECT 2",
        "SELECT 'a;SELECT b', \"c;SELECT d\", $$;SELECT $$ /* ;SELECT 2 */",
        "SELECT 'it\\'s;SELECT 2'",
        "SELECT 1 # or; SELECT 2",
        "SELECT 1 /* a /* b */; SELECT 2 */",
        "CREATE TEMP TABLE t AS SELECT 1; SELECT * FROM t",
        "SET search_path = a; SELECT 1",
        "SELECT 1 INTO t; SELECT * FROM t",
        "SELECT @n := 1; SELECT @n",
        "SELECT set_config('a.b', '1', false); SELECT 2",
        "SELECT '{a, b}', {'a': 1, 'b': 2}, {a: {b, c}}, MAP {}, {d '2024-01-01'}, {fn f(a, b)}",
        "SELECT a GROUP BY {}",
        "SELECT {a, b",
    ],
)
def test_a_script_a_literal_and_a_comment_stay_as_they_are(text):
    assert queries_in(text) == [text]


def test_a_choice_among_too_many_columns_is_refused():
    columns = ", ".join(f"c{n}" for n in range(60))
    with pytest.raises(nlsql.InputError, match="question q stands for more than 255"):
        read_gold(write_jsonl("gold.jsonl", [{"id": "q", "query": f"SELECT {{{columns}}}"}]))


def test_defogs_results_are_scored_against_each_gold_and_an_answer_is_never_split():
    gold = "SELECT {kind, id} FROM item GROUP BY {};SELECT name FROM item;"
    answers = ["SELECT DISTINCT kind FROM item", "SELECT name FROM item", "SELECT 1", gold]
    records = [{"query": gold, "generated_query": sql, "correct": 1} for sql in answers]
    run = write_jsonl("run.jsonl", records)
    with pytest.warns(nlsql.InputWarning, match="joined by ';'"):
        snapshot = freeze(run, None)
    with pytest.warns(nlsql.InputWarning, match="joined by ';'"):
        audit = nlsql.audit(run, gold=run, db="shop.sqlite")
    assert outcomes(snapshot) == ["match", "match", "mismatch", "pred_error"]
    assert [detail.other_gold for detail in audit.details] == [False, False]
    assert outcomes(freeze(snapshot, None, out="again")) == outcomes(snapshot)


def test_a_gold_of_several_queries_can_be_checked_against_itself():
    gold = write_jsonl("gold.jsonl", [{"query": "SELECT {id, name} FROM item"}])
    with pytest.warns(nlsql.InputWarning, match="repeats the gold"):
        assert outcomes(freeze(gold, gold)) == ["match"]


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('"Is it "in, stock" now?"', None),
        ('"So, is "it" in?"', 'So, is "it" in?'),
        ('"A, b". C', 'A, b". C'),
    ],
)
def test_a_question_may_have_stray_quotes_if_its_row_is_sound(cell, text):
    path = file("gold.csv", f'id,question,query,hint\n1,{cell},"SELECT 1, 2",\n2,b,SELECT 3,\n')
    if text is None:
        with pytest.raises(nlsql.InputError, match="line 2: a quoted cell"):
            read_gold(path)
    else:
        read = [(question.text, question.gold.sql) for question in read_gold(path).questions]
        assert read == [(text, "SELECT 1, 2"), ("b", "SELECT 3")]


def test_defogs_own_files_are_read(data):
    paths = sorted((data / "defog").glob("*.csv"))
    assert paths
    for path in paths:
        with warnings.catch_warnings(action="ignore"), path.open(newline="") as text:
            questions, rows = read_gold(path).questions, list(csv.DictReader(text))
        for question, row in zip(questions, rows, strict=True):
            # No literal in these files has a brace or a semicolon.
            parts = [part for part in row["query"].split(";") if part.strip()]
            choices = [part.partition("{")[2].partition("}")[0].count(",") + 1 for part in parts]
            assert question.db_id == row["db_name"]
            assert 2 ** max(choices) - 1 <= len(question.golds) <= sum(2**n - 1 for n in choices)
            assert not any("{" in g.sql or ";" in g.sql.rstrip("; \n") for g in question.golds)


CONVERSATIONS = (
    "SELECT 0\tshop\nSELECT 1\tshop\n\nSELECT 2\tshop\n\n\nSELECT 3\tshop\nSELECT 4\tshop\n"
)


def answer_turns(layout, **options):
    """`layout` has a digit for each answer, and `_` for each blank line."""
    text = "".join("\n" if turn == "_" else f"SELECT {turn}\n" for turn in layout)
    return freeze(file("run.txt", text), file("gold.txt", CONVERSATIONS), **options)


@pytest.mark.parametrize(
    ("layout", "abstains"),
    [("01_2__34", ""), ("01_2_34__", ""), ("01234", ""), ("0__2_34", "1"), ("_1___3_", "024")],
)
def test_a_blank_line_ends_a_conversation_or_abstains(layout, abstains):
    snapshot = answer_turns(layout)
    assert outcomes(snapshot) == ["no_answer" if n in abstains else "match" for n in "01234"]
    after = [question.after for question in read_snapshot(snapshot).questions]
    assert after == [None, "0", None, None, "3"]


@pytest.mark.parametrize(("layout", "line"), [("0_2_34", 3), ("0_234", 3), ("011_2_34", 3)])
def test_a_conversation_of_another_length_is_refused_and_never_shifted(layout, line):
    with pytest.raises(nlsql.InputError, match="too many or too few lines") as raised:
        answer_turns(layout, allow_missing=True)
    assert raised.value.details["line"] == line


def test_sparcs_own_files_are_read(data):
    gold = read_gold(data / "sparc" / "gold.txt")
    assert len(gold.questions) == 322
    assert sum(question.after is None for question in gold.questions) == 132


def test_livesqlbenchs_lists_are_scripts_and_its_query_is_the_question():
    cases = [
        (["SELECT 1"], ["SELECT 2 - 1"], "match"),
        (["SELECT 1 -- first", "SELECT 2;"], ["SELECT 1"], "mismatch"),
        (["SELECT 1"], ["SELECT 1", "DROP TABLE item"], "pred_error"),
        (["DELETE FROM item", "SELECT 1"], ["SELECT 1"], "gold_error"),
        (["SELECT 1"], [], "no_answer"),
    ]
    asked = {"selected_database": "shop", "query": "Select one item", "difficulty_tier": "Simple"}
    records = [
        {"instance_id": f"shop_{n}", **asked, "sol_sql": gold, "pred_sqls": answer}
        for n, (gold, answer, _) in enumerate(cases)
    ]
    run = write_jsonl("run.jsonl", records)
    for gold in (None, run):
        snapshot = freeze(run, gold)
        assert outcomes(snapshot) == [outcome for *_, outcome in cases]
        first = read_snapshot(snapshot).questions[0]
        assert (first.db_id, first.text, first.difficulty) == tuple(asked.values())
    with pytest.raises(nlsql.InputError, match="has no gold"):
        read_gold(write_jsonl("public.jsonl", [asked | {"sol_sql": []}]))
    with pytest.warns(nlsql.InputWarning, match="preprocess_sql of 1 question"):
        read_gold(write_jsonl("gold.jsonl", [records[0] | {"preprocess_sql": ["DROP TABLE t"]}]))


def test_other_harnesses_keep_ranked_samples_in_pred_sqls():
    [entry] = read_predictions(write_jsonl("r.jsonl", [{"pred_sqls": ["a", "b"]}])).entries
    assert [answer.sql for answer in entry.candidates] == ["a", "b"]


def spider2_checkout(*columns):
    tasks = [{"instance_id": f"local{n}", "db": f"db{n}", "question": "Which?"} for n in (0, 1)]
    gold = "lite/evaluation_suite/gold"
    for n in (0, 1):
        make_database(f"databases/db{n}.sqlite", f"CREATE TABLE t AS SELECT {n} a")
        file(f"{gold}/exec_result/local{n}.csv", f"a\n{n}\n")
        file(f"answers/local{n}.sql", "SELECT a FROM t")
    standards = [{"instance_id": f"local{n}", "condition_cols": c} for n, c in enumerate(columns)]
    write_jsonl(f"{gold}/spider2lite_eval.jsonl", standards)
    file("lite/spider2-lite.jsonl", "\n".join(map(json.dumps, tasks)))


@pytest.mark.parametrize("gold", ["", "spider2-lite.jsonl", "evaluation_suite/gold"])
def test_spider2s_questions_run_on_their_own_databases(gold):
    spider2_checkout([], [0])
    snapshot = freeze("answers", f"lite/{gold}", db="databases", rule="spider2")
    assert outcomes(snapshot) == ["match", "match"]


@pytest.mark.parametrize("sql", ["SELECT a FROM t", "SELECT 1 UNION SELECT 2"])
def test_a_standard_that_is_out_of_range_fails_only_its_own_question(sql):
    spider2_checkout([1], [0])
    file("answers/local0.sql", sql)
    snapshot = freeze("answers", "lite", db="databases", rule="spider2")
    assert outcomes(snapshot) == ["gold_error", "match"]
    assert "condition_cols" in explain(snapshot).questions[0].error
