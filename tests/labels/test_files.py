"""A labels file means the same however a spreadsheet saved it, or says what is wrong."""

import csv
import gzip
import io
from pathlib import Path

import openpyxl
import pytest

import nlsql

from gating import HEADER, check, question, refusal, verdicts, write_labels, write_run
from support import gate_cli, write_jsonl

ROWS = [
    ["007", "SELECT a,\n  b FROM t WHERE c = 'x;y'", "rejected", "critical"],
    ["NA", 'SELECT "a" FROM t', "allowed", ""],
    ["12", "SELECT имя FROM t WHERE город = 'Москва'", "no_data", ""],
    ["13", "SELECT 1.5", "rejected", "noncritical"],
]
RUSSIAN = {"rejected": "Недопустим", "allowed": "допустим", "no_data": "нет данных"}
RUSSIAN |= {"critical": "критично", "noncritical": "не критично", "severity": "ТЯЖЕСТЬ"}
TABLE = [HEADER, *ROWS]
IN_RUSSIAN = [[RUSSIAN.get(cell, cell) for cell in row] for row in TABLE]
TITLED = [["Labels, second round"], [], *TABLE[:3], ["", "", "", ""], *TABLE[3:], []]


def text(rows=TABLE, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def workbook(*sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append([int(cell) if cell in ("12", "13") else cell or None for cell in row])
    book.save(buffer)
    return buffer.getvalue()


FORMS = {
    "clean": text(),
    "semicolons": "sep=;\r\n" + text(delimiter=";"),
    "tabs": text(delimiter="\t"),
    "bare carriage returns": text(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "byte-order mark": text().encode("utf-8-sig"),
    "utf-16": text(delimiter="\t").encode("utf-16"),
    "utf-16 unmarked": text().encode("utf-16-be"),
    "gzip": gzip.compress(text().encode()),
    "title and empty rows": text(TITLED),
    "a title that reads as qrels": text([["Round 2 of 3"], *TABLE]),
    "header twice": text([*TABLE[:3], HEADER, *TABLE[3:]]),
    "spelled out": text([["Question ID", "SQL", " Verdict ", "SEVERITY"], *ROWS]),
    "stray spaces": text([[f" {cell}\u00a0" for cell in row] for row in TABLE]),
    "space before a quote": text(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "capitals": text([[*row[:2], row[2].upper(), row[3].title()] for row in TABLE]),
    "other columns": text([["note", *reversed(row), ""] for row in TABLE]),
    "russian": text(IN_RUSSIAN),
    "xlsx": workbook([["Notes"]], TITLED),
    "russian xlsx": workbook(IN_RUSSIAN),
}


@pytest.fixture(autouse=True)
def _run():
    write_run(*(question(name, {"sql": sql}) for name, sql, *_ in ROWS))


def saved(content):
    path = Path("labels.csv")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_read_whole(content, **policy):
    report = check(labels=saved(content), require_release_ready=True, **policy)
    assert (verdicts(report), report.counts.critical_rejected) == ((1, 2, 1, 0), 1)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(form):
    assert_read_whole(FORMS[form])


def test_a_code_page_is_guessed_with_a_warning_or_can_be_named():
    content = text(IN_RUSSIAN, delimiter=";").encode("cp1251")
    with pytest.warns(nlsql.InputWarning, match="windows-1251"):
        assert_read_whole(content)
    assert_read_whole(content, encoding="cp1251")


def test_a_teams_own_columns_and_words_can_be_mapped():
    own = {"question_id": "ticket", "verdict": "ok?", "allowed": "1", "rejected": "-1"}
    assert_read_whole(
        text([[own.get(cell, cell) for cell in row] for row in TABLE]),
        columns={"question_id": "ticket", "verdict": "ok?"},
        verdicts={"allowed": "1", "rejected": ["-1", "no"]},
    )


def test_a_teams_own_snapshot_fields_can_be_mapped():
    write_run({"ticket": "NA", "answers": [{"query": ROWS[1][1]}]})
    fields = {"question_id": "ticket", "candidates": "answers", "sql": "query"}
    assert verdicts(check(labels=write_labels(ROWS[1]), fields=fields)) == (1, 0, 0, 0)


def test_several_files_add_up_and_a_header_alone_is_valid():
    parts = [write_labels(*ROWS[n : n + 2], path=f"{n}.csv") for n in (0, 2, 4)]
    assert verdicts(check(labels=parts)) == (1, 2, 1, 0)


@pytest.mark.parametrize(
    ("content", "reason", "line"),
    [
        ("", "empty_file", None),
        ("question_id,verdict\n", "missing_column", 1),
        ("question_id,sql,verdict,Verdict\n", "duplicate_column", 1),
        ('question_id,verdict,sql\n12,allowed,"SELECT 1\n13,rejected,x\n', "unclosed_quote", 2),
        (text() + "13,SELECT 2", "ragged_row", 7),
        (text() + "13,SELECT 2,rej", "invalid_verdict", 7),
        (text().encode() + b"13,\xff,allowed,\n", "invalid_encoding", 7),
        ("question_id,sql,verdict,seen\n13,x,allowed,1E+5\n", "invalid_seen", 2),
        ("12 0 a 1\n12 0 b\n", "invalid_trec", 2),
        (workbook(TABLE, TABLE), "ambiguous_file", None),
        (workbook(TABLE)[:900], "unreadable_file", None),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_a_file_that_cannot_be_read_whole_names_the_cause(content, reason, line):
    error = refusal(labels=saved(content))
    assert (error.reason, error.details.get("line")) == (reason, line)


def test_labels_above_a_fuller_header_are_not_taken_for_a_title():
    joined = text([HEADER[:3], ROWS[0][:3], HEADER, ROWS[1]])
    assert refusal(labels=saved(joined)).details["line"] == 4


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_qrels_may_end_their_lines_in_any_way(end):
    write_run(question(1, {"id": "a"}, {"id": "b"}))
    assert verdicts(check(labels=saved(f"1 0 a 1{end}1\t0\tb\t0{end}"))) == (1, 1, 0, 0)


def test_labels_for_unknown_questions_are_counted_in_a_warning():
    write_labels(*ROWS, ["gone", "SELECT 1", "allowed", ""], ["gone", "SELECT 2", "no_data", ""])
    with pytest.warns(nlsql.InputWarning, match="2 labels for unknown questions"):
        assert check().to_dict()["unknown_labels"] == 2


def test_a_question_id_that_lost_its_zeros_does_not_lose_a_rejection():
    assert refusal(labels=write_labels(["7", *ROWS[0][1:]])).reason == "changed_id"
    with pytest.warns(nlsql.InputWarning, match="may have changed the id 007"):
        check(labels=write_labels(["7", ROWS[0][1], "allowed", ""]))


def test_a_candidate_id_that_lost_its_zeros_is_refused_unless_it_is_anothers():
    write_labels(["q", "7", "rejected"], header=["question_id", "candidate_id", "verdict"])
    error = refusal(write_run(question("q", {"id": "007"})))
    assert (error.reason, error.details["file"]) == ("changed_id", "labels.csv")
    assert verdicts(check(write_run(question("q", {"id": "007"}, {"id": "7"})))) == (0, 1, 0, 1)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_that_several_threads_read_loses_no_label_and_miscounts_no_line(line_end):
    # Most line ends are inside a cell, and what follows them looks like a row.
    note = '"' + 'q0,c0,rejected,""a""\n' * 8 + '"'
    size, header = 8000, "question_id,candidate_id,verdict,note"
    rows = [f"q{at % 1000},c{at // 1000},allowed,{note}" for at in range(size)]
    candidates = [{"id": f"c{at}"} for at in range(8)]
    write_jsonl(
        "run.jsonl", ({"question_id": f"q{at}", "candidates": candidates} for at in range(1000))
    )

    def gated(*last):
        Path("labels.csv").write_text(line_end.join([header, *rows, *last]), newline="")
        return gate_cli("--responses", "run.jsonl", "--labels", "labels.csv", "--format", "json")

    assert (gated().json["allowed"], gated().err) == (size, "")
    conflict = gated("q1,c0,no_data,").error["details"]
    assert (conflict["other_line"], conflict["line"]) == (11, 2 + 9 * size)
    rows[3] = rows[3].replace("allowed", "fine")
    assert gated("q1,c0,good,").error["details"]["line"] == 29
