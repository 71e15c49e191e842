"""A person's audit of a model's labels, and the figures that the gate makes of it."""

import random
from collections import Counter
from pathlib import Path

import pytest

import nlsql
from gate.audits import JudgeAudit
from nlsql.labels.auditing import draw
from nlsql.labels.judging import Judging
from nlsql.labels.sheet import label_row
from nlsql.labels.tally import tally

from gating import FILES, HEADER, RIGHT, WRONG, check, question, refusal, write_labels, write_run
from support import BIRD, gate_cli, nlsql_cli, read_csv, read_jsonl, write_csv

BOTH = ["labels.csv", "model.csv"]
TRUSTING = Judging(trust_judge=True)


def judged(verdicts, judges=("m (prompt 1)",)):
    """A run of open pairs, each with a model's verdict. The judges take turns."""
    write_run(*(question(f"q{at}", WRONG) for at in range(len(verdicts))))
    rows = [
        [f"q{at}", WRONG["sql"], verdict, "", judges[at % len(judges)], "The model's reason"]
        for at, verdict in enumerate(verdicts)
    ]
    write_labels(*rows, header=[*HEADER, "nlsql_judge", "note"], path="model.csv")
    write_labels()


def audit(*flags, keys=""):
    arguments = ["label", *FILES, "--labels", "model.csv", "--labelled-by", "me", "--audit"]
    return nlsql_cli(*arguments, *flags, input="".join(f"{key}\n" for key in keys))


def verdicts_of(run="run.jsonl", labels=BOTH):
    return tally(Path(run), list(map(Path, labels)), TRUSTING, listed=None, explains=True)


def answer(sample, person):
    rows = [label_row(pair, verdict=person(pair)) for pair in sample]
    write_csv("labels.csv", [list(rows[0]), *(row.values() for row in rows)])


def bounded(most):
    report = check(labels=BOTH, trust_judge=True, max_judge_error=most)
    return report.passed, report.to_dict()["audits"]


def test_an_audit_in_the_terminal_is_blind_and_is_measured():
    judged(["allowed"] * 30)
    assert not bounded(1)[0]
    called = audit("10", keys="aaaaaaaarc")
    assert "Added 10 audit labels" in called.err
    assert called.out.count("drawn for an audit") == 10
    assert "reason" not in called.out
    assert len(read_csv("labels.csv")) == 10
    passed, (found,) = bounded(0.51)
    assert (found["allows"], found["answered"], found["agreement"]) == (20, 10, 0.8)
    # The published Wilson interval for 2 of 10.
    assert found["interval"] == pytest.approx([0.0567, 0.5098], abs=1e-4)
    assert (passed, bounded(0.5)[0]) == (True, False)
    shown = gate_cli(*FILES, "--labels", "model.csv", "--trust-judge", "--max-judge-error", "0.5")
    assert shown.code == 1
    assert '2 of 10 "allowed" were wrong (20.0%, 95% interval 5.7% to 51.0%)' in shown.out


def test_a_sheet_hides_the_verdict_and_its_pairs_count_once():
    judged(["allowed", "rejected"] * 10)
    assert audit("8", "--seed", "3", "--sheet", "audit.csv").code == 0
    rows = read_csv("audit.csv")
    differing = {name for name in rows[0] if len({row[name] for row in rows}) > 1}
    assert differing == {"question_id", "nlsql_audit"}
    assert rows[0]["verdict"] == rows[0]["note"] == ""
    assert bounded(1)[1][0]["unanswered"] == 8
    agreeing = [
        r | {"verdict": ["allowed", "rejected"][int(r["question_id"][1:]) % 2]} for r in rows
    ]
    write_csv("audit.csv", [list(rows[0]), *(row.values() for row in agreeing)])
    assert nlsql_cli("label", "--merge", "audit.csv", "--out", "labels.csv").code == 0
    (found,) = check(labels=[*BOTH, "audit.csv"]).to_dict()["audits"]
    assert (found["answered"], found["unanswered"], found["kappa"]) == (8, 0, 1)


def test_skipped_pairs_count_against_the_model_and_come_back_first():
    judged(["allowed"] * 40)
    audit("10", keys="aasaaanaaq")
    (found,) = bounded(1)[1]
    assert (found["answered"], found["unanswered"], found["wrong_allowed"]) == (7, 3, 0)
    assert found["interval"] == pytest.approx([0, 0.6032], abs=1e-4)
    audit("5", "--seed", "9", keys="aaaaa")
    (found,) = bounded(1)[1]
    assert (found["answered"], found["unanswered"]) == (12, 1)


def test_an_unanswered_pair_that_has_left_the_run_is_pointed_out():
    judged(["allowed"])
    audit("1", keys="s")
    write_run(question("q0", RIGHT))
    assert "line 2 of labels.csv" in audit("1").err


def test_ordinary_corrections_stay_out_and_removing_wrong_labels_hides_nothing():
    judged(["allowed"] * 20)
    sample = draw(verdicts_of(), 5, 0).pairs
    answer(sample, lambda pair: "rejected")
    drawn = {pair.question_id for pair in sample}
    kept = [row for row in read_csv("model.csv") if row["question_id"] not in drawn]
    write_csv("model.csv", [list(kept[0]), *(row.values() for row in kept)])
    write_labels(*([r["question_id"], r["sql"], "allowed", ""] for r in kept[:9]), path="more.csv")
    (found,) = check(labels=[*BOTH, "more.csv"], trust_judge=True).to_dict()["audits"]
    assert (found["allows"], found["checked_allowed"], found["wrong_allowed"]) == (6, 5, 5)


def test_an_audit_does_not_vouch_for_another_prompt():
    judged(["allowed"] * 20, ["m (prompt 1)", "m (prompt 2)"])
    first = [p for p in draw(verdicts_of(), 20, 0).pairs if "prompt 1" in p.audit]
    answer(first[:5], lambda pair: "allowed")
    report = check(labels=BOTH, trust_judge=True, max_judge_error=1)
    assert not report.passed
    assert "m (prompt 2)" in report.requirements[0].detail


def test_the_bound_holds_when_nothing_rests_on_a_model():
    judged(["rejected"])
    assert bounded(0) == (True, [])


def test_a_damaged_mark_is_refused():
    judged(["allowed"])
    (pair,) = draw(verdicts_of(), 1, 0).pairs
    answer([pair._replace(audit=pair.audit.replace("prompt 1", "prompt 2"))], lambda _: "allowed")
    error = refusal(labels=BOTH)
    assert (error.reason, error.details["line"]) == ("invalid_audit", 2)


def test_pairs_with_one_result_are_audited_one_by_one():
    queries = [f"SELECT b FROM t WHERE b > {n}" for n in range(2)]
    write_run(question("q", *(WRONG | {"sql": sql} for sql in queries)))
    rows = [["q", sql, "allowed", "", "m"] for sql in queries]
    write_labels(*rows, header=[*HEADER, "nlsql_judge"], path="model.csv")
    audit("2", "--carry-over", keys="ar")
    (found,) = bounded(1)[1]
    assert (found["checked_allowed"], found["wrong_allowed"]) == (2, 1)


def test_an_audit_needs_a_models_labels():
    judged([])
    write_run(question("q", WRONG))
    assert "nothing to audit" in audit("3").err


def test_the_draw_is_seeded_and_even():
    judged(["allowed", "rejected"] * 10)
    verdicts = verdicts_of()
    assert draw(verdicts, 5, 1) == draw(verdicts, 5, 1) != draw(verdicts, 5, 2)
    drawn = Counter(p.question_id for seed in range(400) for p in draw(verdicts, 5, seed).pairs)
    # 43.8 is the 99.9th percentile of chi-squared with 19 degrees of freedom.
    assert sum((drawn[f"q{at}"] - 100) ** 2 / 100 for at in range(20)) < 43.8


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("size", [20, 100])
@pytest.mark.parametrize("skips_wrong", [0, 0.5])
def test_the_upper_end_is_seldom_below_the_true_rate(rate, size, skips_wrong):
    chance, too_low = random.Random(1), 0
    for _ in range(1000):
        said = ["rejected" if chance.random() < rate else "allowed" for _ in range(size)]
        said = [None if s == "rejected" and chance.random() < skips_wrong else s for s in said]
        too_low += JudgeAudit("m", 1, Counter(("allowed", s) for s in said)).interval[1] < rate
    assert too_low <= 50


@pytest.mark.usefixtures("data")
def test_the_figures_on_a_recorded_judges_verdicts():
    """The recorded verdicts stand as the model's. The rule `bird` stands in for the person."""
    path = BIRD / "judged" / "02-c3.jsonl"
    (run,) = nlsql.freeze(path, db=BIRD / "databases", out="frozen")
    outcomes = {q.question_id: q.outcome for q in nlsql.score(run, per_question=True).per_question}
    rows = [
        [r["question_id"], r["candidates"][0]["sql"], ["rejected", "allowed"][r["o3_says_right"]]]
        for r in read_jsonl(path)
    ]
    header = [*HEADER[:3], "nlsql_judge"]
    write_labels(*([*row, "o3"] for row in rows), header=header, path="model.csv")
    only_labels = Judging(trust_judge=True, labels_only=True)
    verdicts = tally(run, [Path("model.csv")], only_labels, listed=None, explains=True)
    sample = draw(verdicts, 1000, 0).pairs
    answer(sample, lambda pair: ["rejected", "allowed"][outcomes[pair.question_id] == "match"])

    says = {name: verdict == "allowed" for name, _, verdict in rows}
    both = [(says[p.question_id], outcomes[p.question_id] == "match") for p in sample]
    agreement = sum(a == b for a, b in both) / len(both)
    model, person = (sum(side) / len(both) for side in zip(*both, strict=True))
    by_chance = model * person + (1 - model) * (1 - person)
    (found,) = check(run, BOTH).to_dict()["audits"]
    assert found["answered"] == len(both) > 50
    assert found["agreement"] == pytest.approx(agreement)
    assert found["kappa"] == pytest.approx((agreement - by_chance) / (1 - by_chance))
    assert found["wrong_allowed"] == both.count((True, False)) > 0
    assert found["interval"][0] < found["wrong_allowed_rate"] < found["interval"][1]
