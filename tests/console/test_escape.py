"""Text from a model or a user stays text in a terminal, Markdown, XML and a spreadsheet."""

import csv
import io
import os
import re
import unicodedata
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from nlsql.console.document import Code, Heading, Lines, Table, render, to_csv

from gating import question, write_run
from support import gate_cli, nlsql_cli

PIECES = [
    *("\x1b[2J", "\x00", "\x9b", "\u202e", "\uffff", "\r", "\n\n", "\t", "    ", "я", "表", "a"),
    *("<img src=x>", "]]>", "&amp;", "[a](b)", "![a](b)", "`", "```", "|", "\\", "*", "_", "~~"),
    *("#", "@team", "https://example.com", "=1+1", "-", "+", "1.", "1)", ">", "---", "===", '"'),
]
HOSTILE = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
EVERYTHING = "".join(PIECES)
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def blocks(text):
    return [
        Heading(text),
        Lines([text, text]),
        Lines([text], is_list=True),
        Code(text),
        Table([text, "n"], [[text, 1]]),
    ]


def structure(markdown):
    tokens = MARKDOWN.parse(markdown)
    kinds = [part.type for token in tokens for part in (token, *(token.children or []))]
    return [kind for kind in kinds if kind != "text"]


def assert_inert(text):
    assert not [c for c in text if unicodedata.category(c) == "Cc" and c not in "\n\t"]
    assert "\u202e" not in text


@given(HOSTILE)
def test_no_control_character_reaches_a_terminal(text):
    assert_inert(render(blocks(text), "text"))


@given(HOSTILE.filter(str.strip))
def test_no_text_changes_the_structure_of_markdown(text):
    assert structure(render(blocks(text), "markdown")) == structure(render(blocks("a"), "markdown"))


@pytest.mark.parametrize("text", ["- a", "+ a", "1. a", "12) a", "---", "===", "a_b * c | <d> &e;"])
def test_markdown_shows_a_line_as_it_was_given(text):
    _, paragraph, _ = MARKDOWN.parse(render([Lines([text, text])], "markdown"))
    assert "".join(part.content for part in paragraph.children) == text * 2


@pytest.mark.parametrize("text", ["@team", "https://example.com", "www.example.com"])
def test_markdown_notifies_nobody_and_links_nothing(text):
    assert text not in MARKDOWN.render(render([Lines([text])], "markdown"))


@given(HOSTILE.filter(lambda text: "\x00" not in text))
def test_no_cell_becomes_a_formula(text):
    _, (cell, number) = csv.reader(io.StringIO(to_csv(Table(["a", "b"], [[text, -1]])), newline=""))
    assert cell in (text, "'" + text)
    assert not cell.lstrip(" ").startswith(tuple("=+-@\t\r"))
    assert number == "-1"


def test_columns_line_up_with_wide_characters():
    table = Table(["name", "n"], [["表表", 1000], ["e\u0301", 2]], "<>")
    assert render([table], "text") == "  name      n\n  表表  1,000\n  e\u0301         2\n"


def test_every_report_on_a_hostile_run_is_inert():
    candidate = {"sql": EVERYTHING, "rows": [[EVERYTHING]]}
    run = write_run(question(EVERYTHING, candidate, question=EVERYTHING))
    flags = ["--responses", run, "--system-version", "<b>\x1b[1m", "--require-pass", "<i>\x1b"]
    done = gate_cli(*flags, "--junit", "junit.xml")
    assert done.code == 1
    assert_inert(done.out)
    assert ElementTree.parse("junit.xml").findtext(".//system-out") == done.out
    comment = gate_cli(*flags, "--format", "markdown").out
    assert not {"html_inline", "link_open", "image"} & set(structure(comment))
    for block in MarkdownIt().parse(comment):
        if block.type == "html_block":
            assert re.fullmatch(
                r"<details><summary>[\w ']+</summary>\n|</details>\n", block.content
            )
    shown = nlsql_cli(
        "label", "--responses", run, "--out", "new.csv", "--labelled-by", "kim", input="q\n"
    )
    assert shown.code == 0
    assert_inert(shown.out)


def test_a_terminal_that_lacks_a_character_still_gets_the_report():
    run = write_run(question("вопрос", {"sql": "SELECT 1"}))
    done = gate_cli("--responses", run, env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (done.code, "\\u0432" in done.out) == (0, True)
