"""Whatever stops a command, no earlier file is harmed, no part passes for a whole, and a second
run completes."""

import ctypes
import os
import random
import resource
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

import gate
import nlsql

from faults.mutation import ROUNDS, refusal_allowed
from gating import HEADER, write_labels
from support import call, command, read_csv, write_jsonl

QUESTIONS = 6
EARLIER_LABEL = ["0", "SELECT 0, name FROM item", "allowed", ""]


def frozen_progress():
    """The earlier snapshot has no match, and the new one nothing else."""
    return nlsql.score("out/run.jsonl").matched / QUESTIONS


def labelling_progress():
    earlier, *added = read_csv("out/labels.csv")
    assert [earlier[column] for column in HEADER] == EARLIER_LABEL
    assert all(row["verdict"] == "allowed" and row["seen"] for row in added)
    return len(added) / (QUESTIONS - 1)


def bundle_progress():
    if not Path("out/bundle").exists():
        return 0
    assert gate.verify_bundle("out/bundle").passed
    return 1


class Work(NamedTuple):
    line: str
    output: str
    progress: Callable[[], float]
    """From 0 to 1. It fails unless the output is as it was, or whole."""

    def run(self, **options):
        return call(*self.line.split(), input="a\n" * QUESTIONS, **options)


WORK = {
    "freeze": Work(
        "nlsql freeze --pred run.jsonl --db db --out out --jobs 1", "run.jsonl", frozen_progress
    ),
    "label": Work(
        "nlsql label --responses out/run.jsonl --labels out/labels.csv --labelled-by model",
        "labels.csv",
        labelling_progress,
    ),
    "bundle": Work(
        "nlsql-gate --responses out/run.jsonl --labels out/labels.csv --bundle out/bundle "
        "--contract contract.md --system-version 1",
        "bundle",
        bundle_progress,
    ),
}


@pytest.fixture(params=WORK)
def work(request, shop):
    """Some work, in a folder that holds what came of earlier work."""

    def write_run(gold):
        queries = [f"SELECT {n}, name FROM item" for n in range(QUESTIONS)]
        asked = {"db_id": "shop", "question": "Which?"}
        run = [asked | {"gold_sql": gold or sql, "pred": sql} for sql in queries]
        return write_jsonl("run.jsonl", run)

    nlsql.freeze(write_run(gold="SELECT 1"), db=shop, out="out", cache=False)
    write_run(gold=None)
    write_labels(EARLIER_LABEL, path="out/labels.csv")
    Path("contract.md").write_text("Right answers only.")
    shutil.copytree("out", "earlier")
    return WORK[request.param]


def files_in(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in found}


def start_again():
    shutil.rmtree("out")
    shutil.copytree("earlier", "out")


def assert_a_second_run_completes(work):
    others = {path: data for path, data in files_in("earlier").items() if path.name != work.output}
    assert others.items() <= files_in("out").items()
    if work.progress() < 1:
        assert work.run().code == 0
    assert work.progress() == 1


def test_a_kill_at_any_step(work):
    def killed_at(step):
        start_again()
        shutil.rmtree("cache", ignore_errors=True)
        killer = {"PYTHONPATH": str(Path(__file__).with_name("killer")), "KILL_AT_STEP": str(step)}
        return work.run(env=os.environ | killer)

    steps = range(1, int(killed_at(0).err.split()[-1]) + 1)
    for step in random.Random(1).sample(steps, min(4 * ROUNDS, len(steps))):
        assert killed_at(step).code == -signal.SIGKILL
        for left in Path("out").glob(".run.jsonl.*"):
            with refusal_allowed(step):
                assert nlsql.score(left).matched == QUESTIONS
        for left in Path("out").glob(".bundle.*"):
            with refusal_allowed(step):
                assert gate.verify_bundle(left).passed
        assert_a_second_run_completes(work)


@pytest.mark.parametrize("room", [0, 300])
def test_a_full_disk(work, room):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = work.run(preexec_fn=fill, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert done.code == 2
    assert f"{Path('out', work.output)}: cannot be written" in done.err
    assert {path.suffix for path in Path("out").glob(".*")} <= {".lock"}
    assert_a_second_run_completes(work)


def obey_permissions():
    """Takes from root, for the program that it starts next, the right to ignore them."""
    drop_capability, override_permissions, read_anything = 24, 1, 2
    for capability in (override_permissions, read_anything) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0) == 0


@pytest.mark.parametrize("mode", [0o555, 0o000], ids=["read-only", "closed"])
def test_a_folder_that_cannot_be_written(work, mode):
    Path("out").chmod(mode)
    done = work.run(preexec_fn=obey_permissions)
    Path("out").chmod(0o755)
    assert (done.code, "Permission denied" in done.err) == (2, True), done
    assert files_in("out") == files_in("earlier")
    assert_a_second_run_completes(work)


@pytest.mark.parametrize("work", ["freeze"], indirect=True)
def test_the_databases_and_the_cache_may_be_read_only(work):
    Path("cache").mkdir()
    for path in ("cache", "db", "db/shop.sqlite"):
        Path(path).chmod(0o555)
    done = work.run(preexec_fn=obey_permissions)
    assert (done.code, work.progress()) == (0, 1)
    assert done.err.count("going on without it") == 1


def redirected(line, redirection, **options):
    shell = ["sh", "-c", f'"$@" {redirection}', "sh", *command(*line.split())]
    return subprocess.run(shell, input="a\n" * QUESTIONS, text=True, check=False, **options)


def test_a_closed_pipe_costs_only_the_report(work):
    reader, writer = os.pipe()
    os.close(reader)
    done = redirected(work.line, "", stdout=writer, stderr=writer)
    os.close(writer)
    assert (done.returncode, work.progress()) == (0, 1)


def test_closed_streams_cost_only_the_report(work):
    assert (redirected(work.line, ">&- 2>&-").returncode, work.progress()) == (0, 1)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="the system has no full device")
def test_a_report_that_cannot_be_written_is_an_error(work):
    done = redirected(work.line, ">/dev/full", capture_output=True)
    assert (done.returncode, "standard output: cannot be written" in done.stderr) == (2, True)
    assert_a_second_run_completes(work)


@pytest.mark.parametrize("work", ["freeze"], indirect=True)
def test_a_file_name_that_the_system_refuses_is_an_input_error(work):
    Path("loop").symlink_to("loop")
    for flag, name in [("--pred", "x" * 300), ("--db", "x" * 300), ("--out", "loop")]:
        words = work.line.split()
        words[words.index(flag) + 1] = name
        done = call(*words)
        assert (done.code, name in done.err) == (2, True), done
    assert call(*WORK["bundle"].line.split(), "--junit", "loop").code == 2
