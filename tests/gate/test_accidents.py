"""Whatever ordinary accident befalls the files of a blocked run, it is never released.

`docs/reference/labels.md` lists the accidents that leave no sign. They are not tried here.
"""

import csv
import io
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nlsql.console.command import run

from commands import COMMANDS
from support import make_database

GOLD = "SELECT name FROM item WHERE id = 1"
OTHER = "SELECT name FROM item WHERE id = 2"
LUCKY = "SELECT name FROM item WHERE price = 4.5 AND kind <> 'Plzeň'"
QUESTIONS = [["question_id", "question", "query"], ["3-1", "Which?", GOLD], ["b", "And?", OTHER]]
LABELS = [
    ["question_id", "sql", "verdict", "severity", "note"],
    ["b", "SELECT 1", "allowed", "", ""],
]


def predictions(sql, error=""):
    header = ["question_id", "query", "generated_sql", "error"]
    return [header, ["b", OTHER, OTHER + " AND 1", ""], ["3-1", GOLD, sql, error]]


BLOCKED_BY = {
    "a rejection": (predictions(LUCKY), [*LABELS, ["3-1", LUCKY, "rejected", "critical", "luck"]]),
    "a mismatch": (predictions("SELECT kind FROM item"), LABELS),
    "a write": (predictions("DELETE FROM item"), LABELS),
    "a failed call": (predictions("", "401 from the provider"), LABELS),
}
CODE_PAGES = ["utf-8", "utf-8-sig", "utf-16", "cp1250", "cp1251", "cp1252", "ascii", "mac-roman"]
POSITION = st.integers(0, 1000)


def rename_column(rows, at, name):
    rows[0][at % len(rows[0])] = name


def drop_column(rows, at):
    at %= len(rows[0])
    for row in rows:
        del row[at : at + 1]


def shift_right(rows, row, at):
    rows[row % len(rows)].insert(at % len(rows[0]), "")


def shift_left(rows, row, at):
    cells = rows[row % len(rows)]
    del cells[at % len(cells)]
    cells.append("")


def turn_ids_into_dates(rows):
    rows[:] = [["01-Mar" if cell == "3-1" else cell for cell in row] for row in rows]


def cut(content, at):
    """Within the last row: to lose a whole row leaves no sign."""
    start = content.rstrip().rindex(b"\n") + 2
    return content[: start + at % (len(content) - start)]


def encode_again(content, saved_as, read_as):
    return content.decode().encode(saved_as, "replace").decode(read_as, "replace").encode()


def save_as(content, code_page):
    return content.decode().encode(code_page, "replace")


def accident(function, *arguments):
    return st.tuples(st.just(function), st.tuples(*arguments))


NAMES = st.sampled_from(["", "answer", "Column 1", "my_sql", "comment"])
PAGES = st.sampled_from(CODE_PAGES)
TO_ROWS = st.one_of(
    accident(rename_column, POSITION, NAMES),
    accident(drop_column, POSITION),
    accident(shift_right, POSITION, POSITION),
    accident(shift_left, POSITION, POSITION),
    accident(turn_ids_into_dates),
)
TO_BYTES = st.one_of(
    accident(cut, POSITION), accident(encode_again, PAGES, PAGES), accident(save_as, PAGES)
)
REPEATED = st.sampled_from(
    [[], ["--responses", "good/answers.jsonl"], ["--labels", "none.csv"], ["--top-k", "1"] * 2]
)


def to_bytes(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def exit_code(program, *arguments):
    with (
        mock.patch.object(sys, "argv", [program, *arguments]),
        mock.patch("nlsql.console.command.gc"),
        warnings.catch_warnings(),
        pytest.raises(SystemExit) as ended,
    ):
        run(COMMANDS[program], program)
    return ended.value.code


def release(files, *more, out="runs"):
    """The exit code of `nlsql freeze && nlsql-gate`."""
    for name, content in files.items():
        Path(name).write_bytes(content)
    inputs = ["--gold", "gold.csv", "--pred", "answers.csv", "--db", "shop.sqlite", "--no-cache"]
    gated = ["--responses", f"{out}/answers.jsonl", "--labels", "labels.csv", *more]
    required = ["--require-release-ready", "--min-answered", "1"]
    return exit_code("nlsql", "freeze", *inputs, "--out", out) or exit_code(
        "nlsql-gate", *gated, *required
    )


@pytest.mark.parametrize("cause", BLOCKED_BY)
def test_no_accident_releases_a_blocked_run(cause):
    make_database("shop.sqlite")
    Path("none.csv").write_bytes(to_bytes(LABELS[:1]))
    answers, labels = BLOCKED_BY[cause]
    tables = {"gold.csv": QUESTIONS, "answers.csv": answers, "labels.csv": labels}
    whole = {name: to_bytes(rows) for name, rows in tables.items()}
    good = {"answers.csv": to_bytes(predictions(GOLD + " AND 1"))}
    assert release(whole | good, out="good") == 0
    assert release(whole) == 1

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(tables)), st.none() | TO_ROWS, st.none() | TO_BYTES, REPEATED)
    def is_never_released(name, to_rows, to_content, flags):
        rows = [list(row) for row in tables[name]]
        if to_rows:
            to_rows[0](rows, *to_rows[1])
        content = to_bytes(rows)
        if to_content:
            content = to_content[0](content, *to_content[1])
        assert release(whole | {name: content}, *flags) in (1, 2)

    is_never_released()
