"""A whole process, on a terminal: its progress, Ctrl-C, and a query that will not stop."""

import os
import select
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import command, nlsql_cli, write_jsonl

pty = pytest.importorskip("pty")

COUNT = "SELECT count(*) FROM item"
# One step that takes minutes, during which SQLite looks at no interrupt.
ONE_LONG_STEP = "SELECT instr(hex(zeroblob(8000000)), hex(zeroblob(4000000)) || 'x')"
MANY_STEPS = f"SELECT count(*) FROM {', '.join(['item'] * 30)}"
PATIENCE_SECONDS = 20


def arguments(shop, *queries, jobs=1):
    questions = [{"gold_sql": COUNT, "candidates": [{"sql": sql}]} for sql in queries]
    run = write_jsonl("run.jsonl", questions)
    return ["freeze", "--pred", run, "--db", shop, "--out", "out", "--jobs", jobs]


@contextmanager
def on_a_terminal(arguments):
    """The running command, and a function that waits until its stderr has shown some text."""
    ours, theirs = pty.openpty()

    def wait_for(text):
        shown = b""
        while text not in shown:
            assert select.select([ours], [], [], PATIENCE_SECONDS)[0], shown
            shown += os.read(ours, 4096)
        return shown

    with subprocess.Popen(
        command("nlsql", *arguments),
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm", "COLUMNS": "100"},
    ) as process:
        os.close(theirs)
        try:
            yield process, wait_for
        finally:
            process.kill()
            os.close(ours)


@pytest.mark.parametrize("sql", [MANY_STEPS, ONE_LONG_STEP], ids=["endless", "one long step"])
def test_ctrl_c_leaves_the_old_snapshot_and_keeps_finished_work(execute, shop, sql):
    Path("out").mkdir()
    Path("out/run.jsonl").write_text("the last run")
    # The slow query may start first, so the others get a thread of their own.
    with on_a_terminal(arguments(shop, "SELECT 7", sql, jobs=2)) as (process, wait_for):
        assert b"Running queries" in wait_for(b"2/3")
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in wait_for(b"interrupted")
        assert process.wait(PATIENCE_SECONDS) == 130
        assert process.stdout.read() == b""
    assert [path.read_text() for path in Path("out").iterdir()] == ["the last run"]
    execute(COUNT, "SELECT 7")
    assert execute.ran == 0


def test_one_long_step_times_out_and_the_run_goes_on(shop):
    options = ["--timeout", "0.3", "--format", "json"]
    called = nlsql_cli(
        *arguments(shop, ONE_LONG_STEP, "SELECT 4"), *options, timeout=PATIENCE_SECONDS
    )
    outcomes = called.json["runs"][0]["outcomes"]
    assert (called.code, outcomes["pred_timeout"], outcomes["match"]) == (0, 1, 1)
    assert called.err == f"Wrote {Path('out/run.jsonl')}\n", "a pipe gets no progress bar"
