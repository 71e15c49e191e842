"""The labelling loop: the pairs to label, the terminal, and merging."""

from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import nlsql
from nlsql.labels.judging import Judging
from nlsql.labels.queue import unlabelled_pairs
from nlsql.labels.review import review
from nlsql.labels.sheet import write_unlabelled

from gating import (
    FAILED,
    FILES,
    GOLD,
    HEADER,
    RIGHT,
    WRONG,
    check,
    fill_in,
    question,
    refusal,
    verdicts,
    write_labels,
    write_run,
)
from support import gate_cli, nlsql_cli, read_csv

RUN, TODO, LABELS = Path("run.jsonl"), Path("todo.csv"), Path("labels.csv")
AWKWARD = st.text("=+-@'\",; \t\r\n#aя", max_size=6)


def write_todo(**judging):
    write_unlabelled(TODO, unlabelled_pairs(RUN, [], Judging(**judging)), Judging(**judging))


def answer(*lines, **judging):
    pairs, typed = unlabelled_pairs(RUN, [], Judging(**judging)), iter([*lines, "q"])
    return review(pairs, LABELS, Judging(**judging), reviewer="kim", ask=lambda _: next(typed))


def test_the_file_holds_exactly_the_open_pairs_with_all_that_a_reviewer_needs():
    asked = question("q1", RIGHT, FAILED, WRONG, WRONG, question="Which?")
    write_run(asked, question("q2", WRONG), question("q3"))
    write_labels(["q2", WRONG["sql"], "no_data", ""])
    assert gate_cli(*FILES, "--write-unlabelled", TODO).code == 0
    (row,) = read_csv(TODO)
    assert (row["question_id"], row["question"]) == ("q1", "Which?")
    assert (row["sql"], row["gold_sql"]) == (WRONG["sql"], GOLD)
    assert row["result"].splitlines() == ["1 row", "(3)"]
    assert row["gold_result"].splitlines() == ["2 rows", "(1)", "(2)"]
    assert check(labels=[LABELS, TODO]).counts.unlabelled == 2
    assert check(labels=[LABELS, fill_in(TODO, "allowed")]).counts.complete


@given(AWKWARD, AWKWARD)
@example("\t", "\r\n")
@example("'\t", "'=")
@example("\x1c=", "\x1f@")
def test_any_pair_survives_the_trip_and_no_cell_is_a_formula(lead, name):
    candidates = [{"sql": f"{lead}\nSELECT 1"}, {"id": f"{lead}x"}, {"rows": [[lead]]}]
    write_run(question(f"{name}q", *candidates, question=f"{lead}?"))
    TODO.unlink(missing_ok=True)
    write_todo()
    cells = [cell for row in read_csv(TODO) for cell in row.values()]
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert not any(cell.startswith(("\t", "\r")) for cell in cells)
    fill_in(TODO, "rejected")
    LABELS.unlink(missing_ok=True)
    nlsql.merge_labels(TODO, LABELS)
    assert verdicts(check(labels=TODO)) == verdicts(check()) == (0, 3, 0, 0)


def test_our_columns_give_way_to_a_teams_names():
    columns = {"question_id": "Question", "verdict": "result", "severity": "note"}
    write_run(question("q", WRONG, question="Which?"))
    write_todo(columns=columns)
    write_todo(columns=columns)
    answer("c see the ticket", columns=columns)
    for labels in (LABELS, fill_in(TODO, "rejected", "critical")):
        assert check(labels=labels, columns=columns).counts.critical_rejected == 1


def test_the_file_is_replaced_only_while_it_holds_no_work():
    write_run(question("q", WRONG))
    write_todo()
    write_todo()
    work = fill_in(TODO, "allowed").read_bytes()
    assert refusal(by=write_todo).reason == "output_exists"
    assert TODO.read_bytes() == work


def test_the_terminal_records_who_said_what_and_resumes():
    write_run(*(question(name, WRONG) for name in range(6)))
    keys = "a looks right\nwhat\nr\ns\na\nu\nC\nn\n"
    done = nlsql_cli("label", *FILES, "--labelled-by", "kim", input=keys)
    assert (done.code, done.err) == (0, "Added 4 labels to labels.csv; 2 pairs left to label\n")
    rows = read_csv(LABELS)
    assert [(row["question_id"], row["verdict"], row["severity"]) for row in rows] == [
        ("0", "allowed", ""),
        ("1", "rejected", "noncritical"),
        ("3", "rejected", "critical"),
        ("4", "no_data", ""),
    ]
    assert (rows[0]["note"], rows[0]["labelled_by"]) == ("looks right", "kim")
    assert all(row["seen"] for row in rows)
    assert (
        "[1/2] Question 2" in nlsql_cli("label", *FILES, "--labelled-by", "kim", input="a\na\n").out
    )
    assert check(require_release_ready=True).counts.complete


def test_each_answer_is_saved_before_the_next_question():
    def ask(_):
        if LABELS.exists():
            raise KeyboardInterrupt
        return "a"

    write_run(question("q1", WRONG), question("q2", WRONG))
    with pytest.raises(KeyboardInterrupt):
        review(unlabelled_pairs(RUN, [], Judging()), LABELS, Judging(), reviewer="kim", ask=ask)
    assert verdicts(check()) == (1, 0, 0, 1)


def test_a_file_that_saving_reformats_is_copied_once():
    write_run(question("q1", WRONG), question("q2", WRONG))
    original = "Round one\nQuestion ID;SQL;Verdict;Owner\nq1;SELECT 1;допустим;lee\n".encode()
    LABELS.write_bytes(original)
    assert answer("a", "a") == 2
    assert [path.read_bytes() for path in Path().glob("*.bak")] == [original]
    assert read_csv(LABELS)[0]["Owner"] == "lee"


def test_merging_loses_no_row_or_column_and_repeats_none():
    write_labels(["007", "SELECT 1", "allowed", "", "lee"], header=[*HEADER, "owner"])
    other = write_labels(
        ["q2", "c1", "Недопустим", "kim", "x", "y", "z"],
        ["q3", "c1", "", "", "", "unsure", ""],
        header=["Question ID", "candidate_id", "verdict", "Owner", "", "note", "note"],
        path="other.csv",
    )
    assert nlsql_cli("label", "--labels", LABELS, "--merge", other).code == 0
    assert [set(row.values()) - {""} for row in read_csv(LABELS)] == [
        {"007", "SELECT 1", "allowed", "lee"},
        {"q2", "c1", "rejected", "kim", "x", "y", "z"},
        {"q3", "c1", "unsure"},
    ]
    assert [row["owner"] for row in read_csv(LABELS)] == ["lee", "kim", ""]
    assert nlsql.merge_labels(other, LABELS) == 0


def test_a_merge_of_labels_that_disagree_writes_nothing():
    before = write_labels(["q", "SELECT 1", "allowed", ""]).read_bytes()
    other = write_labels(["q", "select 1", "no_data", ""], path="other.csv")
    assert refusal(other, LABELS, by=nlsql.merge_labels).reason == "conflicting_labels"
    assert LABELS.read_bytes() == before


@pytest.mark.parametrize("out", [[], ["--out", "run.jsonl"], ["--out", "labels.xlsx"]])
def test_labels_need_a_csv_file_of_their_own_before_anything_is_asked(out):
    write_run(question("q", WRONG))
    done = nlsql_cli("label", "--responses", RUN, "--labelled-by", "kim", *out, input="a\n")
    assert (done.code, done.out) == (2, "")


def test_a_name_that_we_make_up_takes_no_columns_place_and_empty_nameless_columns_go():
    header = [*HEADER, "column 6", "", *[""] * 16_000]
    write_labels(["q", "SELECT 1", "allowed", "", "x", "y"], header=header, path="wide.csv")
    nlsql.merge_labels("wide.csv", LABELS)
    assert [list(row.values()) for row in read_csv(LABELS)] == [
        ["q", "SELECT 1", "allowed", "", "x", "y"]
    ]


@pytest.mark.parametrize("flags", [["--merge", LABELS], ["--responses", RUN, "--labelled-by", "k"]])
def test_labels_are_not_added_to_a_pipe(flags):
    write_run(question("q", WRONG))
    write_labels()
    assert nlsql_cli("label", *flags, "--out", "/dev/stdout", input="", timeout=120).code == 2


def test_undo_works_under_a_teams_names():
    write_run(question("q1", WRONG), question("q2", WRONG))
    assert answer("a", "u", columns={"verdict": "seen"}) == 0
    assert read_csv(LABELS) == []
