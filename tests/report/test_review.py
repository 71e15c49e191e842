"""Labelling in the report."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

import gate
from nlsql.console.escape import spreadsheet

from gating import WRONG, check, question, verdicts, write_labels, write_run
from support import read_csv


@pytest.fixture(autouse=True)
def _run():
    write_run(*(question(f"q{n}", WRONG) for n in range(4)))


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def download(page):
    with page.expect_download() as started:
        page.keyboard.press("d")
    started.value.save_as("labels.csv")
    return read_csv("labels.csv")


def given(page):
    return [(row["question_id"], row["verdict"], row["severity"]) for row in download(page)]


def test_skip_relabel_and_undo_and_all_of_it_after_a_reload(show):
    page = show(address="#review")
    press(page, "rsnkkka")
    page.reload()
    expect(page.locator("#progress")).to_have_text("2 of 4 labelled")
    assert given(page) == [("q0", "allowed", ""), ("q2", "no_data", "")]
    press(page, "uu")
    assert given(page) == [("q0", "rejected", "noncritical")]
    press(page, "aaa")
    expect(page.locator("#pair")).to_contain_text("Every pair is labelled")
    download(page)
    assert verdicts(check(require_release_ready=True)) == (3, 1, 0, 0)


def test_work_follows_the_pair_and_not_another_result(show):
    press(show(address="#review"), "aa")
    write_run(question("q1", WRONG | {"rows": [[4]]}), question("q0", WRONG))
    assert given(show(address="#review")) == [("q0", "allowed", "")]


def test_a_held_key_a_shortcut_a_note_a_second_click_and_space_label_nothing(show):
    page = show(address="#review")
    for _ in range(3):
        page.keyboard.down("a")
    page.keyboard.up("a")
    press(page, ["Control+c", "t", "c", "a", "r", "Enter"])
    page.reload()
    expect(page.locator("#progress")).to_have_text("1 of 4 labelled")
    expect(page.locator("#note")).to_have_value("car")
    page.dblclick("[data-key=a]")
    press(page, ["Space"])
    page.focus("[data-key=a]")
    for _ in range(2):
        page.keyboard.down("Enter")
    expect(page.locator("#progress")).to_have_text("3 of 4 labelled")


def test_it_works_and_warns_without_storage(show, page):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw 1 }})")
    press(show(address="#review"), "ac")
    expect(page.locator("#unsaved")).to_be_visible()
    assert given(page) == [("q0", "allowed", ""), ("q1", "rejected", "critical")]


def test_the_file_is_safe_in_a_spreadsheet_and_loses_no_character(show):
    notes = ["=1+1", " '@x", 'a, "b"; ё', "</script><b>"]
    queries = ["-- c\r\nSELECT 'é,\"', b\nFROM t", "=cmd()", "SELECT '\u202e\x07'", "\tSELECT 2"]
    write_run(*(question(f"-{n}", WRONG | {"sql": sql}) for n, sql in enumerate(queries)))
    page = show(address="#review")
    page.fill("#reviewer", "+model")
    for note in notes:
        page.fill("#note", note)
        press(page, ["Enter", "a"])
    rows = download(page)
    assert [row["sql"] for row in rows] == list(map(spreadsheet, queries))
    assert [row["note"] for row in rows] == [spreadsheet(note.strip()) for note in notes]
    assert {row["labelled_by"] for row in rows} == {"'+model"}
    assert Path("labels.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert verdicts(check()) == (4, 0, 0, 0)


def test_every_kind_of_candidate_is_asked_about_once_in_all_runs(show):
    respelled = WRONG | {"sql": WRONG["sql"].lower()}
    write_run(question("q", {"sql": ""}, WRONG, {"id": "part-7"}, {"rows": [[9]]}, respelled))
    write_run(question("q", WRONG, {"id": "part-8"}), path="other.jsonl")
    page = show(["other.jsonl", "run.jsonl"], "#review")
    expect(page.locator("#progress")).to_have_text("0 of 3 labelled")
    page.check("#every-run")
    press(page, "aaaa")
    assert len(download(page)) == 4
    assert verdicts(check()) == (4, 0, 0, 0)
    assert verdicts(check("other.jsonl")) == (2, 0, 0, 0)


def test_a_stale_label_is_asked_again_under_a_teams_own_columns(show):
    stale = ["q0", WRONG["sql"], "allowed", "q000000000001-d000000000001"]
    write_labels(stale, header=["question_id", "sql", "note", "seen"], path="old.csv")
    policy = gate.Policy(columns={"verdict": "note"})
    page = show(address="#review", labels="old.csv", policy=policy)
    expect(page.locator(".diagnosis")).to_contain_text("stale label")
    press(page, "r")
    download(page)
    assert verdicts(gate.check("run.jsonl", ["old.csv", "labels.csv"], policy)) == (0, 1, 0, 3)


def test_one_key_answers_for_one_result_and_one_makes_a_standing_approval(show):
    wider = [{"sql": f"SELECT a, {n} FROM t", "rows": [[1, n], [2, n]]} for n in (8, 9)]
    again = WRONG | {"sql": "SELECT b FROM t LIMIT 9"}
    write_run(question("q0", WRONG, again), question("q1", *wider))
    page = show(address="#review")
    expect(page.locator("#pair")).to_contain_text(again["sql"])
    press(page, "yc")
    expect(page.locator("#pair")).to_contain_text("accept: [extra_columns]")
    press(page, "y")
    assert [row["accept"] for row in download(page)] == ["", "", "extra_columns"]
    assert verdicts(check()) == (2, 2, 0, 0)
