"""A plain snapshot means the same to the gate as it does to `freeze`."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gate
import nlsql
from nlsql.snapshot.file import read_snapshot, write_snapshot

from gating import GOLD, RIGHT, question, refusal, write_run
from support import ROOT, read_jsonl


def freeze(path="run.jsonl", **options):
    return nlsql.freeze(path, out="frozen", cache=False, **options)[0]


def judged(path, **fields):
    outcomes = nlsql.score(path, per_question=True, **fields).per_question
    report = gate.check(path, policy=gate.Policy(**fields))
    return outcomes, report.counts, report.evidence.tally.decisions


def outcome_both_ways(line):
    plain = judged(write_run(line))
    assert judged(freeze()) == plain
    return plain[0][0].outcome


FAILURES = [
    {"error": "429"},
    {"error_message": "429"},
    {"Error Msg": "429"},
    {"exception": {"type": "RateLimit"}},
    {"error_type": "RateLimit"},
    {"sql_generator_error": "401"},
    {"traceback": "Traceback (most recent call last)"},
    {"status": "error"},
    {"run_status": "TIMED_OUT"},
    {"status_code": 503},
    {"finish_reason": "length"},
    {"success": False},
    {"timed_out": True},
    {"outcome": "exec_error"},
    {"metadata": {"call": {"error": "429"}}},
]
NO_FAILURES = [
    *({"error": none} for none in (None, False, 0, 0.0, "", "None", " null ", "NaN", [], {})),
    {"status": "ok"},
    {"status": "abstained"},
    {"status_code": 200},
    {"success": True},
    {"verdict": "failed"},
    {"expected_error": "none of the tables has it"},
    {"error_rate": 0.5},
    {"timeout": 30},
]
EMPTY = [[], [{"sql": ""}], [{"sql": "-- nothing"}], [{"sql": " ", "rows": []}]]


@pytest.mark.parametrize("candidates", EMPTY)
@pytest.mark.parametrize("report", FAILURES)
def test_an_empty_answer_beside_a_failure_is_an_error(report, candidates):
    assert outcome_both_ways(question("q", *candidates, **report)) == "pred_error"
    if candidates:
        assert outcome_both_ways(question("q", candidates[0] | report)) == "pred_error"


@pytest.mark.parametrize("report", NO_FAILURES)
def test_an_abstention_stays_one_and_an_answer_stands(report):
    assert outcome_both_ways(question("q", **report)) == "no_answer"
    assert outcome_both_ways(question("q", {"sql": ""} | report)) == "no_answer"
    assert outcome_both_ways(question("q", RIGHT | report)) == "match"


@pytest.mark.parametrize("sql", ["", None])
def test_a_candidates_kind_of_error_is_an_error(sql):
    assert outcome_both_ways(question("q", {"sql": sql, "error_kind": "timeout"})) == "pred_timeout"


def test_a_failed_attempt_beside_an_answer_does_not_fail_it():
    assert outcome_both_ways(question("q", RIGHT, error="the first try got a 429")) == "match"


@pytest.mark.parametrize(("written", "read"), [(7.0, "7"), (" a ", "a"), ("", "0"), ("7.0", "7.0")])
def test_an_id_is_read_in_one_way(written, read):
    for path in (write_run(question(written, RIGHT)), freeze()):
        assert nlsql.score(path, per_question=True).per_question[0].question_id == read


@pytest.mark.parametrize(
    "fields",
    [
        '"candidates": [{"sql": "DROP TABLE t"}], "candidates": []',
        '"candidates": [{"sql": "DROP TABLE t", "sql": ""}]',
        '"candidates": [], ' + "".join(f'"note {n}": 1, ' for n in range(40)) + '"note 30": 2',
    ],
)
def test_a_key_that_stands_twice_is_refused(fields):
    Path("run.jsonl").write_text(f'{{"gold_rows": [[1]], {fields}}}\n')
    for read in (nlsql.score, gate.check, freeze):
        error = refusal("run.jsonl", by=read)
        assert (error.reason, error.details["line"]) == ("duplicate_key", 1)


@pytest.mark.parametrize("path", ["meta.id", "Meta.ID", "flat.id", "list.1"])
def test_a_field_is_found_at_a_dotted_path(path):
    line = question("other", RIGHT, meta={"id": "q"}, list=["p", "q"], **{"flat.id": "q"})
    fields = {"question_id": path}
    plain = judged(write_run(line), fields=fields)
    assert plain[0][0].question_id == "q"
    assert judged(freeze(fields=fields)) == plain


CELLS = st.sampled_from(
    [None, 0, 1, 1.0, 2.5, float("nan"), 10**30, "a", "é", True, [1], {"$date": "2024-02-29"}]
)
ROWS = st.lists(st.lists(CELLS, min_size=1, max_size=1), max_size=2)
SQL = st.sampled_from([GOLD, f"{GOLD} ORDER BY a", "SELECT 1", "DELETE FROM t", "", None, 3])
REPORTS = st.sampled_from([{}, {}, {}, {"error_kind": "timeout"}, *FAILURES, *NO_FAILURES])


def with_report(fields):
    return st.builds(dict.__or__, fields, REPORTS)


CANDIDATES = st.one_of(
    st.fixed_dictionaries({"sql": SQL, "rows": ROWS}, optional={"id": st.sampled_from([7.0, "c"])}),
    st.fixed_dictionaries({"rows": ROWS}, optional={"suspect": st.booleans()}),
    st.fixed_dictionaries({"sql": st.sampled_from(["", None])}),
)
QUESTIONS = st.fixed_dictionaries(
    {"gold_rows": ROWS, "candidates": st.lists(with_report(CANDIDATES), max_size=3)},
    optional={
        "gold_sql": st.sampled_from([GOLD, f"{GOLD} ORDER BY a", None]),
        "gold_error": st.sampled_from([None, "None", "no such table"]),
        "gold_alternatives": st.lists(st.fixed_dictionaries({"rows": ROWS}), max_size=2),
        "question": st.sampled_from(["How many?", "", 5]),
        "difficulty": st.sampled_from(["hard", 3, None]),
        "tags": st.sampled_from([["b", "a"], "a", {"team": "x"}]),
    },
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(with_report(QUESTIONS), min_size=1, max_size=3))
def test_any_plain_snapshot_with_rows_keeps_its_verdicts_when_frozen_and_frozen_again(questions):
    plain = judged(write_run(*questions))
    frozen = freeze()
    assert judged(frozen) == plain
    assert judged(nlsql.freeze(frozen, out="again", cache=False)[0]) == plain
    assert nlsql.score(read_snapshot(Path("run.jsonl")), per_question=True).per_question == plain[0]


@pytest.mark.parametrize("name", ["formats/snapshot-v1.jsonl", "demo/draft.jsonl"])
def test_what_is_read_is_written_again_with_nothing_lost(name):
    original = ROOT / "snapshots" / name
    snapshot = read_snapshot(original)
    write_snapshot(Path("copy.jsonl"), snapshot.header, snapshot.questions)
    (header, *lines), (header_again, *lines_again) = map(read_jsonl, (original, "copy.jsonl"))
    assert lines_again == lines
    assert header_again | {"checksum": None} == header | {"checksum": None}
    assert nlsql.score(snapshot).to_dict() == nlsql.score(original).to_dict()
