"""One run against another: what changed, whether it is noise, and when they cannot be compared."""

from math import log, sqrt

import pytest
from scipy import optimize, stats

import nlsql
from nlsql.scoring.comparison import Change

from gating import FAILED, RIGHT, WRONG, freeze_run, question, refusal, write_run
from support import make_database, nlsql_cli

SPLITS = [(18, 10, 140), (0, 0, 30), (5, 5, 10), (0, 7, 40), (9, 0, 9), (1, 2, 3), (700, 600, 9000)]


def change(fixed, broken, questions):
    return Change(questions, ["f"] * fixed, ["b"] * broken)


@pytest.mark.parametrize(("fixed", "broken", "questions"), SPLITS)
def test_the_p_value_is_the_exact_binomial_test(fixed, broken, questions):
    expected = stats.binomtest(fixed, fixed + broken).pvalue if fixed + broken else 1
    assert change(fixed, broken, questions).p_value == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("fixed", "broken", "questions"), SPLITS)
def test_the_interval_ends_where_the_score_test_rejects(fixed, broken, questions):
    def z(delta):
        """With the likeliest share of broken questions found by search, not by formula."""

        def surprise(share):
            cells = [(fixed, share + delta), (broken, share)]
            cells.append((questions - fixed - broken, 1 - 2 * share - delta))
            return -sum(number * log(chance) for number, chance in cells if number)

        bounds, exact = (max(0, -delta), (1 - delta) / 2), {"xatol": 1e-12}
        share = optimize.minimize_scalar(surprise, bounds=bounds, options=exact).x
        variance = questions * (2 * share + delta * (1 - delta))
        return (fixed - broken - questions * delta) / sqrt(variance)

    low, high = change(fixed, broken, questions).interval
    assert z(low) == pytest.approx(stats.norm.ppf(0.975), abs=1e-5)
    if fixed == questions:
        assert high == 1
    else:
        assert z(high) == pytest.approx(stats.norm.ppf(0.025), abs=1e-5)


def test_gpt_4_is_within_noise_of_llama_3_70b(mini_dev_runs):
    old, new = mini_dev_runs["meta-llama-3-70b-instruct-2"], mini_dev_runs["gpt-4"]
    found = nlsql_cli("compare", old, new, "--format", "json").json
    assert (len(found["fixed"]), len(found["broken"])) == (18, 10)
    assert (round(found["p_value"], 3), found["delta"]) == (0.185, 8 / 140)
    for parts in (found["slices"][kind].values() for kind in ("difficulty", "database")):
        assert sorted(name for part in parts for name in part["broken"]) == sorted(found["broken"])
    text = nlsql_cli("compare", old, new).out
    assert "p = 0.185, within noise" in text
    assert "360 questions" in text


def test_questions_are_paired_by_id_and_only_a_match_counts():
    old = write_run(question("a", RIGHT), question("b", FAILED), question("c", WRONG), path="old")
    new = write_run(question("c", FAILED), question("b", RIGHT), question("a"))
    found = nlsql.compare(old, new)
    assert (found.fixed, found.broken, found.delta) == (["b"], ["a"], 0)


def test_a_clear_change_is_called_better_or_worse():
    assert change(6, 0, 20).summary().endswith("better.")
    assert change(0, 6, 20).summary().endswith("worse.")
    assert change(5, 0, 20).summary().endswith("within noise.")


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"question_id": "other"}, "different_questions"),
        ({"question": "Reworded?"}, "different_questions"),
        ({"gold_sql": "SELECT a FROM u"}, "different_gold"),
        ({"gold_rows": [[9]]}, "different_databases"),
    ],
)
def test_runs_that_differ_are_refused_with_the_question_named(difference, reason):
    old = write_run(question("same", RIGHT), question("q", RIGHT), path="old.jsonl")
    new = write_run(question("same", RIGHT), question("q", RIGHT) | difference)
    error = refusal(old, new, by=nlsql.compare)
    assert (error.reason, error.details["names"][0]) == (reason, "q")


def test_runs_under_different_rules_are_compared_only_under_one_that_is_named():
    old = freeze_run("SELECT name FROM item").rename("old.jsonl")
    new = freeze_run("SELECT name FROM item", rule="bag")
    assert nlsql_cli("compare", old, new, "--format", "json").error["reason"] == "different_rule"
    assert nlsql.compare(old, new, rule="bag").delta == 0


def test_runs_on_different_data_are_refused():
    old = freeze_run("SELECT name FROM item").rename("old.jsonl")
    make_database("shop.sqlite", "UPDATE item SET price = 1")
    error = refusal(old, freeze_run("SELECT name FROM item"), by=nlsql.compare)
    assert error.reason == "different_databases"


def test_the_text_says_that_undecided_questions_count_as_no_match():
    run = write_run(question("q", {"sql": "SELECT 1"}))
    assert "counted as no match: 1 question" in nlsql_cli("compare", run, run).out
