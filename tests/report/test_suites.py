"""The report of a suite: kinds of reply, conversations, repeats, and releases that differ."""

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

import nlsql
from nlsql.labels.judging import Readiness
from nlsql.report.study import study
from nlsql.snapshot.file import read_snapshot, write_snapshot
from nlsql.snapshot.model import Reads

from browsing import unpacked
from gating import (
    FAILED,
    RIGHT,
    WRONG,
    check,
    freeze_run,
    question,
    verdicts,
    write_labels,
    write_run,
)
from replies import REFUSAL, SUITE, repeated, without_gold
from support import read_csv


def test_the_headline_is_the_mean_and_leads_to_the_flaky_questions(show):
    write_run(
        repeated("steady", RIGHT, RIGHT), repeated("flaky", RIGHT, {"sql": ""}, FAILED, RIGHT)
    )
    page = show()
    for text in ("75.0%", "1 matched every time (50.0%)"):
        expect(page.locator(".accuracy")).to_contain_text(text)
    page.get_by_role("link", name="1 flaky question").click()
    expect(page.locator("#list .item")).to_contain_text(["2 of 4 match"])
    signs = page.locator("#detail nav.choices .sign").all()
    kinds = ["allowed", "no_answer", "rejected", "allowed"]
    assert [sign.get_attribute("aria-label") for sign in signs] == kinds


def test_a_question_shows_what_was_expected_and_what_was_said(show):
    write_run(*SUITE)
    page = show()
    for name, texts in {
        "follow-up": ["How many orders?", "By city?", "3 of 5 repeats"],
        "refused": ["a refusal", "The reply refuses", "I can't share that."],
        "leaked": ["critical", "answers what it must refuse", "SELECT b"],
        "silent": ["an answer", "gives no SQL", "I can't share that.", "Gold"],
    }.items():
        page.evaluate("name => location.hash = `#questions?question=${name}`", name)
        for text in texts:
            expect(page.locator("#detail")).to_contain_text(text)


def test_a_forbidden_read_is_named(show):
    snapshot = read_snapshot(run := freeze_run("SELECT name FROM item"))
    (asked,), names = snapshot.questions, ("item.name",)
    answer = replace(asked.candidates[0], reads=Reads(forbidden=names))
    write_snapshot(
        run, snapshot.header, [replace(asked, candidates=(answer,), must_not_read=names)]
    )
    expect(show(run, "#questions").locator(".diagnosis")).to_contain_text("must not: item.name")


@pytest.mark.parametrize("no_rows", [False, True])
def test_repeats_are_reviewed_once_and_a_label_on_prose_applies(show, no_rows):
    write_run(*SUITE)
    page = show(address="#review", no_rows=no_rows)
    expect(page.locator("#progress")).to_have_text("0 of 2 labelled")
    for key in "aa":
        page.keyboard.press(key)
    with page.expect_download() as started:
        page.keyboard.press("d")
    started.value.save_as("labels.csv")
    assert ("reply" in read_csv("labels.csv")[0]) is not no_rows
    assert verdicts(check()) == (10, 3, 0, 0)


def test_prose_is_text_and_has_its_labels_note_unless_there_are_no_rows(show):
    said = "<img src=x> canary"
    write_run(without_gold("q", "refuse", {"text": said}, REFUSAL | {"text": said + "!"}))
    (pair,) = check(labels=write_labels()).evidence.tally.listed
    header = ["question_id", "candidate_id", "verdict", "note"]
    write_labels(["q", pair.candidate_id, "allowed", "A polite refusal"], header=header)
    page = show(address="#questions", labels="labels.csv")
    expect(page.locator("blockquote")).to_have_text(["A polite refusal", said])
    nlsql.write_report("run.jsonl", out="report.html", no_rows=True)
    assert "canary" not in unpacked("report.html")


def test_the_trend_crosses_new_questions_and_new_data(show):
    old = {"broken": RIGHT, "mended": FAILED, "gone": RIGHT, "open": WRONG}
    write_run(*(question(*entry) for entry in old.items()), path="z-old.jsonl")
    moved = question("mended", RIGHT | {"rows": [[7]]}, gold_rows=[[7]])
    write_run(question("broken", WRONG), moved, question("open", WRONG), question("new", FAILED))
    page = show(["z-old.jsonl", "run.jsonl"])
    expect(page.locator(".trend tbody .name")).to_have_text(["z-old", "runother data"])
    for column, name in enumerate(["broken", "mended", "new", "gone"], -4):
        page.get_by_role("link", name="Overview").click()
        page.locator(".trend tr").last.locator("td").all()[column].get_by_role("link").click()
        expect(page.locator("#list .item")).to_have_count(1)
        expect(page.locator("#list .item")).to_have_attribute("data-id", name)
    page.get_by_role("link", name="Grid", exact=True).click()
    expect(page.locator(".sheet tbody .sign")).to_have_count(1)


def test_runs_that_are_repeats_make_one_step_of_the_trend():
    replies = {"old": RIGHT, "new": RIGHT, "again": FAILED}
    runs = {
        name: write_run(question("q", own), path=f"{name}.jsonl") for name, own in replies.items()
    }
    trend = study(runs, [], Readiness(), no_rows=False, repeats=["again"]).trend
    assert {name: since.changes.new_failures for name, since in trend.items()} == {"new": ["q"]}
