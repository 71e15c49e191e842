"""A command is asked, in a real process."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import nlsql

from asking import FLAGS, SNAPSHOT, ask, outcomes, questions, saved, script, suite
from support import command, nlsql_cli, read_jsonl
from waiting import until


def has_ended(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return not state or "Z" in state


def test_it_prints_the_score_and_what_to_run_next():
    suite()
    done = nlsql_cli(*FLAGS, "--system-command", script(), "--no-rows", "--system-version", "7")
    assert (done.code, "100.0%" in done.out) == (0, True)
    assert f"nlsql-gate --responses {SNAPSHOT}" in done.err
    assert read_jsonl(SNAPSHOT)[0]["system_version"] == "7"
    assert not questions()[0].gold.rows.is_whole


FAULTS = {
    "print('SELECT', q[1:]); sys.exit(1)": "exited with 1",
    "os.kill(os.getpid(), 9)": "9|137",
    "sys.exit(0)": "no reply",
    """print('{"sql": "SELECT 1'); sys.exit()""": "not valid JSON",
    r"os.write(1, b'\xff'); sys.exit()": "not valid UTF-8",
    "[print('x' * 9999) for _ in iter(int, 1)]": "longer than 1 MiB",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_fails_its_question(fault):
    suite(2, q1={"expect": "refuse", "gold_sql": None})
    with pytest.warns(nlsql.InputWarning, match=FAULTS[fault]):
        nlsql.run(
            gold="suite.jsonl",
            db="shop.sqlite",
            out="runs",
            system_command=script(f"if q == 'q1': {fault}"),
            max_reply=1,
        )
    assert outcomes() == ["match", "pred_error"]


def test_a_hang_ends_with_all_that_it_started():
    suite(2)
    ask(
        system_command=script("if q == 'q1': os.system('echo $$ >pid; exec sleep 999')"),
        system_timeout=3,
    )
    assert outcomes() == ["match", "pred_timeout"]
    until(lambda: has_ended(Path("pid").read_text().strip()))


def test_a_child_that_keeps_the_pipe_open_does_not_hold_up_the_reply():
    suite(1)
    ask(system_command="sleep 999 & echo SELECT 0")
    assert outcomes() == ["match"]


def test_exit_code_75_is_a_rate_limit():
    suite(1)
    ask(system_command="test -f seen || { touch seen; exit 75; }; echo SELECT 0")
    assert outcomes() == ["match"]


@pytest.mark.parametrize("line", ["false", "./no-such-program"])
def test_a_command_that_is_down_leaves_no_snapshot_to_gate(line):
    suite()
    earlier = ask(system_command=script()).read_bytes()
    done = nlsql_cli(*FLAGS, "--system-command", line, "--format", "json")
    assert (done.error["reason"], SNAPSHOT.exists()) == ("system_down", False)
    assert Path("runs/run.jsonl.previous").read_bytes() == earlier


def test_no_token_of_the_command_line_is_saved_or_shown():
    suite()
    echo = """
        if q == 'q0': sys.exit(str(sys.argv) + os.environ['KEY'])
        if q == 'q1': print(json.dumps({'sql': 'SELECT 1', 'text': sys.argv[2]})); sys.exit()
    """
    line = f"KEY=hush-env {script(echo)} --token hush7 --password=hush -H 'X-Key: hush-head'"
    done = nlsql_cli(*FLAGS, "--system-command", line)
    assert outcomes() == ["pred_error", "match", "match"]
    assert "[redacted]" in done.err
    assert "hush" not in done.err + done.out + saved()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_resumes_at_the_same_moment(ending):
    suite(4)
    wait = """
        if q == 'q2' and not os.path.exists('go'):
            open('new', 'w').write(str(os.getpid())); os.rename('new', 'pid')
            while not os.path.exists('go'): time.sleep(0.02)
    """
    flags = (*FLAGS, "--system-command", script(wait), "--concurrency", 1, "--as-of", "now")
    with subprocess.Popen(command("nlsql", *flags)) as process:
        try:
            until(Path("pid").exists)
            assert nlsql_cli(*flags, "--format", "json").error["reason"] == "locked_file"
            process.send_signal(ending)
            process.wait()
            if ending != signal.SIGKILL:
                assert process.returncode == 130
                until(lambda: has_ended(Path("pid").read_text()))
        finally:
            Path("go").touch()
    journal = Path("runs/.run.journal")
    start, *replies = read_jsonl(journal)
    start["as_of"] = "2024-02-11T12:00:00Z"
    journal.write_text("".join(json.dumps(own) + "\n" for own in [start, *replies]) + '{"quest')

    assert "Resuming with the 2 replies" in nlsql_cli(*flags).err
    asked = read_jsonl("asked")
    assert [request["question_id"] for request in asked] == ["q0", "q1", "q2", "q2", "q3"]
    assert asked[-1]["as_of"] == start["as_of"]
    assert outcomes() == ["match"] * 4


def test_an_edited_script_is_another_system():
    suite()
    with pytest.raises(nlsql.InputError):
        ask(system_command=script("if q == 'q2': sys.exit(127)"), concurrency=1)
    ask(system_command=script())
    assert len(read_jsonl("asked")) == 6
