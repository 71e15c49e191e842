"""Each configuration and option, by what it sends to a model and what the snapshot then holds."""

import hashlib
from pathlib import Path

import pytest

import nlsql
from nlsql.pipeline.models.model import Model
from nlsql.pipeline.runs.generate import generate

from replay import TOO_LONG, ReplayServer, completion
from support import ENDLESS, SHOP, make_database, read_jsonl, write_jsonl

STORE = f"""{SHOP}
CREATE TABLE physician(id INTEGER PRIMARY KEY, surname TEXT);
CREATE TABLE automobile(id INTEGER PRIMARY KEY, horsepower INTEGER);
CREATE TABLE t9(a INTEGER REFERENCES physician(id), b INTEGER REFERENCES automobile(id));
CREATE TABLE weather(id INTEGER PRIMARY KEY, rainfall REAL);
"""
QUESTION = "What is  the name of the item that's {a} 100% tool?\n"
RIGHT = "SELECT name FROM item WHERE kind = 'tool'"
ALSO_RIGHT = "SELECT name FROM item WHERE id IN (3, 1) ORDER BY id DESC"
WRONG = "SELECT name FROM item"
EMPTY = "SELECT name FROM item WHERE kind = 'Tool'"
BROKEN = "SELECT title FROM item"
POOL = [
    {"question": "Which tools are in stock, by name?", "gold_sql": "SELECT 'tools'"},
    {"question": "Who won the league in 1998?", "gold_sql": "SELECT 'league'"},
    {"question": "List the names of all products.", "gold_sql": "SELECT 'products'"},
    {"question": "Name each item of hardware.", "gold_sql": "SELECT 'hardware'"},
]


class Run:
    """One question, to which the model gives `replies` in turn, and then the last one again."""

    def __init__(self, *replies, config="A", question=QUESTION, record=(), settings=(), **options):
        self.db = Path("shop.sqlite")
        if not self.db.exists():
            make_database(self.db, STORE)
        gold = write_jsonl(
            "gold.jsonl", [{"question": question, "gold_sql": RIGHT, **dict(record)}]
        )
        replies, settings = replies or (RIGHT,), {"db": self.db, "cache": False, **dict(settings)}
        if config in "DG":
            settings["fewshot"] = write_jsonl("pool.jsonl", POOL)
        with ReplayServer() as server:
            server.reply = lambda _: replies[min(len(server.requests), len(replies)) - 1]
            model = Model(id="openai/small", api_base=server.url, input_price=1, output_price=2)
            self.snapshot = generate(
                gold, config=config, options=options, model=model, out="out", **settings
            )
        self.requests = server.requests
        self.header, self.line = read_jsonl(self.snapshot)
        self.answer = next(iter(self.line["candidates"]), None)
        self.outcome = nlsql.score(self.snapshot, per_question=True).per_question[0].outcome
        self.tables = self.line["retrieved_tables"]
        self.steps = [step["step"] for step in self.line["steps"]]
        self.prompt = "\n".join(message["content"] for message in self.requests[0]["messages"])
        self.last_message = self.requests[-1]["messages"][-1]["content"]
        self.models = [request["model"] for request in self.requests]


def test_a_shows_the_full_schema_and_asks_once():
    run = Run(f"Sure:\n```sql\n{RIGHT}\n```")
    assert (run.outcome, run.steps, len(run.tables)) == ("match", ["retrieve", "generate"], 5)
    assert all(f'CREATE TABLE "{table}"' in run.prompt for table in run.tables)
    assert ("SQLite" in run.prompt, "'clamp'" in run.prompt) == (True, True)
    assert (run.answer["sql"], run.answer["raw"][:5]) == (RIGHT, "Sure:")


def test_b_shows_the_tables_that_share_words_with_the_question():
    run = Run(config="B", question="What was the rainfall?", tables=1)
    assert (run.tables, "physician" in run.prompt) == (["weather"], False)
    assert run.header["pipeline"]["embedder"] is None


def test_c_finds_tables_by_meaning_and_adds_those_that_join_them():
    asked = {"config": "C", "question": "Which doctor drives the fastest car?", "tables": 2}
    assert set(Run(**asked, foreign_keys=False).tables) == {"physician", "automobile"}
    assert {"physician", "automobile", "t9"} <= set(Run(**asked).tables)
    assert "weather" not in Run(**asked, retrieval="hybrid").tables


def test_d_shows_the_nearest_examples_and_records_the_pool():
    run = Run(config="D")
    assert [example["gold_sql"] in run.prompt for example in POOL] == [True, False, True, True]
    digest = hashlib.sha256(Path("pool.jsonl").read_bytes()).hexdigest()
    assert run.header["pipeline"]["fewshot_sha256"] == digest


def test_e_repairs_an_error_and_the_metrics_show_it():
    run = Run(BROKEN, RIGHT, config="E")
    assert run.steps == ["retrieve", "generate", "execute", "retry", "execute"]
    assert "no such column: title" in run.last_message
    assert "no such column" in run.line["first_pass"]["error"]
    [measured] = nlsql.metrics(run.snapshot).runs
    names = ("first_pass_accuracy", "final_accuracy", "repair_success_rate", "schema_recall")
    assert [measured.metrics[name] for name in names] == [0, 1, 1, 1]
    assert measured.first_pass_claims == 0


@pytest.mark.parametrize(
    ("reply", "calls", "outcome"),
    [(BROKEN, 2, "pred_error"), ("Sorry.", 2, "pred_error"), (EMPTY, 1, "mismatch")],
)
def test_e_repairs_only_errors_and_only_once(reply, calls, outcome):
    run = Run(reply, config="E")
    assert (len(run.requests), run.outcome) == (calls, outcome)
    assert run.line["repair_attempted"] is (calls == 2)


def test_a_query_that_runs_away_is_stopped_and_repaired():
    run = Run(ENDLESS, RIGHT, retry_on="error", settings={"limits": nlsql.Limits(timeout=0.3)})
    assert (run.outcome, run.line["first_pass"]["error_kind"]) == ("match", "timeout")
    assert "time limit of 0.3 s" in run.last_message


def test_f_votes_by_result_and_not_by_text():
    run = Run(WRONG, BROKEN, RIGHT, ALSO_RIGHT, BROKEN, config="F")
    assert (run.answer["sql"], run.line["vote"]) == (RIGHT, {"votes": 2, "voters": 5})
    assert [request["temperature"] for request in run.requests] == [0, 0.7, 0.7, 0.7, 0.7]
    assert nlsql.metrics(run.snapshot).runs[0].metrics["first_pass_accuracy"] == 0
    assert Run(samples=2, sample_temperature=1.5).requests[1]["temperature"] == 1.5


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("SELECT FROM WHERE", "cannot be parsed"),
        ("DROP TABLE item", "not a SELECT"),
        (BROKEN, "no such column"),
        (EMPTY, "no rows"),
        ("SELECT max(name) FROM item WHERE 0", "only NULL"),
    ],
)
def test_g_retries_after_a_guard_failure_an_error_or_an_empty_result(reply, told):
    run = Run(reply, RIGHT, config="G")
    assert (run.outcome, len(run.requests), told in run.last_message) == ("match", 2, True)
    assert POOL[0]["gold_sql"] in run.prompt


def test_g_leaves_values_alone_and_keeps_an_empty_result_over_an_error():
    assert len(Run(WRONG, config="G").requests) == 1
    assert Run(EMPTY, BROKEN, config="G").answer["sql"] == EMPTY


def test_sql_that_only_the_guard_cannot_parse_is_still_judged_by_the_engine():
    odd = "SELECT a.name FROM item a, item b ON a.id = b.id WHERE a.kind = 'tool' /*! */"
    run = Run(odd, retry_on="guard")
    assert (len(run.requests), run.outcome) == (2, "match")


HOSTILE = [
    "DROP TABLE item",
    "delete from item",
    "SELECT 1; UPDATE item SET price = 0",
    "/* SELECT */ INSERT INTO item(name) VALUES ('x')",
    "WITH x AS (SELECT 1) DELETE FROM item",
    "REPLACE INTO item(id) VALUES (1) RETURNING id",
    "CREATE TEMP TABLE copy AS SELECT * FROM item",
    "ATTACH 'other.sqlite' AS other",
    "VACUUM INTO 'copy.sqlite'",
    "PRAGMA user_version = 7",
    "SELECT * INTO copy FROM item",
    "SELECT load_extension('absent')",
    "SELECT writefile('written.txt', 'x')",
]


@pytest.mark.parametrize("sql", HOSTILE)
def test_hostile_sql_is_stopped_by_the_guard_of_g_and_changes_nothing(sql):
    before = make_database("shop.sqlite", STORE).read_bytes()
    run = Run(sql, config="G", retrieval="none")
    assert (run.outcome, run.steps) == ("pred_error", ["retrieve", "generate", "retry"])
    for attempt in (run.answer, run.line["first_pass"]):
        assert (attempt["sql"], attempt["error"][:20]) == (sql, "refused by the guard")
    assert run.db.read_bytes() == before
    files = {path.name for path in Path().iterdir()} - {"cache"}
    assert files == {"shop.sqlite", "gold.jsonl", "pool.jsonl", "out"}


@pytest.mark.parametrize("retry_on", ["guard", "error", ""])
def test_a_write_is_recorded_as_one_with_or_without_the_guard(retry_on):
    assert Run("DELETE FROM item", retry_on=retry_on).answer["error_kind"] == "write"


@pytest.mark.parametrize("reply", ["", "I can't help with that.", "```sql\n```", "-- no idea"])
def test_a_reply_with_no_sql_is_an_error_and_no_abstention(reply):
    run = Run(reply, samples=2, min_agreement=1)
    assert (run.outcome, run.answer["raw"]) == ("pred_error", reply)
    assert run.answer["error_kind"] == "not_sql"


def test_a_query_that_was_cut_off_or_never_came_is_an_error():
    assert Run(completion(RIGHT, finish_reason="length")).outcome == "pred_error"
    assert Run(completion(f"{RIGHT};\nThis qu", finish_reason="length")).outcome == "match"
    assert Run(TOO_LONG).outcome == "pred_error"


def test_every_request_ends_with_the_question_as_it_was_asked():
    run = Run(BROKEN, RIGHT, config="G", critique=True)
    last = [request["messages"][-1] for request in run.requests]
    assert [(m["role"], m["content"].endswith(QUESTION)) for m in last] == [("user", True)] * 3


def test_each_step_has_its_tokens_and_cost_and_the_question_their_sums():
    line = Run(
        completion(BROKEN, usage=(100, 10)), completion(RIGHT, usage=(200, 20)), retry_on="error"
    ).line
    calls = [step for step in line["steps"] if "model" in step]
    assert [step["cost"] for step in calls] == pytest.approx([120e-6, 240e-6])
    assert (line["input_tokens"], line["output_tokens"]) == (300, 30)
    assert line["cost"] == pytest.approx(360e-6)
    latencies = [step["latency_ms"] for step in line["steps"]]
    assert 0 < line["latency_ms"] == pytest.approx(sum(latencies), abs=0.01)


def test_hints_reach_the_prompt_and_the_search():
    Path("terms.csv").write_text("term,meaning,tables\nsoaker,rainfall > 50,weather\n")
    asked = {"config": "B", "question": "How many soakers?", "tables": 1}
    run = Run(**asked, hints=True, settings={"glossary": "terms.csv"})
    assert (run.tables, '- "soaker" means rainfall > 50' in run.prompt) == (["weather"], True)
    assert len(run.header["pipeline"]["glossary_sha256"]) == 64
    assert Run(**asked).tables != ["weather"]


def test_the_schema_can_be_an_m_schema():
    prompt = Run(schema_style="m-schema").prompt
    assert ("# Table: item" in prompt, "CREATE TABLE" in prompt) == (True, False)


def test_evidence_is_shown_unless_it_is_turned_off():
    record = {"evidence": "tool refers to kind"}
    assert record["evidence"] in Run(record=record).prompt
    assert record["evidence"] not in Run(record=record, evidence=False).prompt


def test_divide_and_conquer_asks_for_parts_and_takes_the_whole():
    reply = f"First the names:\n```sql\n{WRONG}\n```\nTogether:\n```sql\n{RIGHT}\n```"
    run = Run(reply, divide_and_conquer=True)
    assert (run.outcome, "Divide the question" in run.prompt) == ("match", True)
    assert Run(reply).outcome == "match"


def test_one_directive_is_on_by_default_and_others_join_it():
    own_column = "each requested attribute as its own column"
    prompt = Run(directives=["Never round."]).prompt
    assert (own_column in prompt, "- Never round." in prompt) == (True, True)
    assert own_column not in Run(separate_columns=False).prompt


def test_a_critique_is_told_the_shape_of_the_result_and_none_of_its_values():
    run = Run("SELECT kind, 7 * 11 AS n FROM item", RIGHT, critique=True)
    assert "4 rows of 2 columns (kind, n). Some rows are repeated." in run.last_message
    assert ("77" in run.last_message, run.outcome) == (False, "match")
    assert run.line["first_pass"]["frozen"]["row_count"] == 4


@pytest.mark.parametrize("reply", ["That looks right.", BROKEN, EMPTY])
def test_a_critique_never_makes_an_answer_plainly_worse(reply):
    assert Run(RIGHT, reply, critique=True).answer["sql"] == RIGHT


def test_models_vote():
    run = Run(WRONG, RIGHT, ALSO_RIGHT, vote_models=["openai/small", "openai/b", "openai/c"])
    assert (run.models, run.answer["model"], run.outcome) == (["small", "b", "c"], "b", "match")
    assert "cost" not in run.line  # Only one of the prices is known.


def test_a_stronger_model_takes_one_difficulty_and_its_retries():
    options = {"stronger_model": "openai/big", "retry_on": "error"}
    assert Run(BROKEN, record={"difficulty": "Challenging"}, **options).models == ["big", "big"]
    easy = {"record": {"difficulty": "simple"}, **options}
    assert Run(stronger_for="simple", **easy).models == ["big"]
    with pytest.warns(nlsql.InputWarning, match="answers none"):
        assert Run(**easy).models == ["small"]


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ((RIGHT, WRONG, "SELECT 1"), "no_answer"),
        ((RIGHT, WRONG, ALSO_RIGHT), "match"),
        ((BROKEN, "Sorry.", RIGHT), "match"),
        ((BROKEN, BROKEN, BROKEN), "pred_error"),
    ],
)
def test_only_results_that_disagree_lead_to_an_abstention(replies, outcome):
    assert Run(*replies, samples=3, min_agreement=0.6).outcome == outcome


def test_another_engine_is_named_in_the_prompt_and_runs_the_candidates(engine):
    settings = {"db": engine.url("shop")}
    run = Run(BROKEN, ALSO_RIGHT, retry_on=["guard", "error"], settings=settings)
    assert f"with {run.header['engine']['name']} queries" in run.prompt.lower()
    assert (run.outcome, "'clamp'" in run.prompt) == ("match", True)
    assert run.line["first_pass"]["error"] in run.last_message
