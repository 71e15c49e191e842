"""Budgets take the worst case, and say how few labels could settle them."""

import random
from fractions import Fraction
from itertools import product

import pytest

import gate

from gating import FAILED, RIGHT, WRONG, check, question, refusal, write_labels, write_run

STATES = ["allowed", "critical", "noncritical", "", "no_data", None, None, None]
ENDINGS = ["allowed", "critical"]


def report_on(states, **policy):
    """One pair for each state: a verdict, a rejection's severity, or `None` for no label."""
    write_run(*(question(name, WRONG) for name in range(len(states))))
    rows = (
        [
            name,
            WRONG["sql"],
            *((state, "") if state in ("allowed", "no_data") else ("rejected", state)),
        ]
        for name, state in enumerate(states)
        if state is not None
    )
    return check(labels=write_labels(*rows), **policy)


def by_brute_force(states, holds):
    """Whether it holds however the rest is labelled, and the fewest labels that settle it."""

    def fillings(partial, choices):
        return product(*(choices if state is None else [state] for state in partial))

    fewest = {}
    for partial in fillings(states, [*ENDINGS, None]):
        ends = {holds(ending) for ending in fillings(partial, ENDINGS)}
        if len(ends) == 1:
            (end,), given = ends, states.count(None) - partial.count(None)
            fewest[end] = min(given, fewest.get(end, given))
    if len(fewest) == 1:
        return True in fewest, None, None
    return False, fewest[True], fewest[False]


@pytest.mark.parametrize("seed", range(40))
def test_budgets_agree_with_trying_every_labelling(seed):
    rng = random.Random(seed)
    states = rng.choices(STATES, k=rng.choice([4, 5, 10]))
    tenths, most = rng.randint(0, 7), rng.randint(0, 4)
    named = rng.sample(range(len(states)), 2)
    oracles = {
        "min-allowed": lambda end: Fraction(end.count("allowed"), len(end)) * 10 >= tenths,
        "max-critical": lambda end: end.count("critical") + end.count("") <= most,
        "require-pass": lambda end: all(end[name] == "allowed" for name in named),
    }
    report = report_on(states, min_allowed=tenths / 10, max_critical=most, require_pass=named)
    found = {r.name: (r.passed, r.labels_to_pass, r.labels_to_fail) for r in report.requirements}
    assert found == {name: by_brute_force(states, holds) for name, holds in oracles.items()}
    assert report.passed == all(passed for passed, *_ in found.values())


@pytest.mark.parametrize(
    ("policy", "passed"),
    [
        ({"min_answered": 0.5}, True),
        ({"min_answered": 0.51}, False),
        ({"expect_questions": 2}, True),
        ({"expect_questions": 1}, False),
        ({"expect_questions": 3}, False),
        ({"require_pass": ["answered"]}, True),
        ({"require_pass": ["abstained"]}, False),
        ({"require_pass": ["answered", "absent"]}, False),
        ({"require_bundle": True}, False),
    ],
)
def test_a_ready_run_can_still_fail_a_requirement(policy, passed):
    report = check(write_run(question("answered", RIGHT), question("abstained")), [], **policy)
    assert (report.counts.release_ready, report.passed) == (True, passed)


def test_a_run_with_no_pairs_meets_no_share_of_allowed_pairs():
    assert not check(write_run(question("q")), [], min_allowed=0.1).passed


def test_a_required_question_needs_every_pair_allowed():
    assert not check(write_run(question("q", RIGHT, FAILED)), [], require_pass=["q"]).passed


@pytest.mark.parametrize(
    "policy",
    [
        {"min_allowed": 90},
        {"min_allowed": float("nan")},
        {"max_critical": -1},
        {"max_critical": True},
        {"top_k": 0},
        {"require_pass": [""]},
        {"require_complete": "false"},
        {"on_mismatch": "allowed"},
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(policy):
    assert refusal(by=gate.Policy, **policy).reason == "invalid_option"


def against(old, new, **policy):
    for path, answers in [("old.jsonl", old), ("run.jsonl", new)]:
        write_run(*(question(name, answer) for name, answer in enumerate(answers)), path=path)
    return gate.check("run.jsonl", [], gate.Policy(**policy), baseline="old.jsonl")


def test_a_fix_offsets_a_drop_but_not_a_regression():
    old, new = [RIGHT, RIGHT, RIGHT, WRONG], [RIGHT, WRONG, FAILED, RIGHT]
    assert [against(old, new, max_regressions=n).passed for n in (0, 1, 2)] == [False, False, True]
    assert [against(old, new, max_drop=n).passed for n in (0, 24.9, 25)] == [False, False, True]


def test_an_undecided_question_counts_as_a_regression_and_never_as_a_fix():
    unrun = {"sql": "SELECT 1"}
    assert not against([unrun], [WRONG], max_regressions=0).passed
    assert not against([unrun, RIGHT], [RIGHT, WRONG], max_drop=0).passed


def test_a_limit_on_regressions_needs_a_baseline_of_the_same_questions():
    assert refusal(write_run(question("q")), [], max_regressions=0).reason == "missing_option"
    assert refusal([RIGHT, RIGHT], [RIGHT], by=against).reason == "different_questions"
