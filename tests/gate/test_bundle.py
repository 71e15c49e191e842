"""A release's evidence is whole, is never overwritten, and shows any change."""

import hashlib
import json
import random
import shutil
from pathlib import Path

import pytest

import gate
import nlsql

from gating import check, fill_in, freeze_run, refusal, write_labels
from support import gate_cli, read_csv, read_jsonl

READY = gate.Policy(require_release_ready=True, require_bundle=True)
EVIDENCE = ("--bundle", "bundle", "--system-version", "v1", "--contract", "contract.md")
BUNDLE = Path("bundle")


@pytest.fixture(autouse=True)
def run():
    Path("contract.md").write_text("Right answers only.\n")
    write_labels([1, "SELECT 1", "allowed", ""])
    return freeze_run("SELECT name FROM item", "SELECT 1", system_version="v1")


def save(run, version="v1", **options):
    options = {"system_version": version, "contract": "contract.md", **options}
    return gate.write_bundle(BUNDLE, run, "labels.csv", READY, **options)


def files():
    return sorted(path for path in BUNDLE.rglob("*") if path.is_file())


def sums():
    listed = [path for path in files() if path.name != "SHA256SUMS"]
    names = {path.relative_to(BUNDLE).as_posix(): path.read_bytes() for path in listed}
    return "".join(f"{hashlib.sha256(names[n]).hexdigest()}  {n}\n" for n in sorted(names))


def test_a_bundle_holds_copies_with_their_digests_and_needs_nothing_else(run):
    assert save(run, baseline=run).passed
    copies = [path.read_bytes() for path in files()]
    for original in map(Path, (run, "labels.csv", "contract.md")):
        assert original.read_bytes() in copies
        original.unlink()
    assert (BUNDLE / "SHA256SUMS").read_text() == sums()
    assert gate.verify_bundle(BUNDLE.rename("moved"), system_version="v1").passed


def test_a_change_to_any_file_fails_verification(run):
    save(run, baseline=run)
    rng = random.Random(0)
    for path in files():
        whole = path.read_bytes()
        places = [0, len(whole) - 1, *rng.sample(range(len(whole)), 10)]
        changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
        ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
        for damaged in [*changed, *(whole[:at] for at in places + ends), whole + b"\n"]:
            path.write_bytes(damaged)
            found = gate.verify_bundle(BUNDLE)
            assert (found.passed, bool(found.problems)) == (False, True), path
        path.unlink()
        if path.name == "SHA256SUMS":
            assert refusal(BUNDLE, by=gate.verify_bundle).reason == "not_a_bundle"
        else:
            assert not gate.verify_bundle(BUNDLE).passed
        path.write_bytes(whole)
    assert gate.verify_bundle(BUNDLE).passed
    (BUNDLE / "extra.csv").touch()
    assert gate.verify_bundle(BUNDLE).problems == ["extra.csv is not listed in SHA256SUMS"]


def test_a_bundle_can_hold_the_report_and_shows_a_change_to_it(run):
    files = ("--responses", run, "--labels", "labels.csv", "--baseline", run, "--bundle-report")
    assert gate_cli(*files, "--format", "json").error["reason"] == "missing_option"
    assert gate_cli(*files, *EVIDENCE, "--min-allowed", "1", "--expect-questions", "3").code == 1
    page = (BUNDLE / "report.html").read_text(encoding="utf-8")
    assert "2 questions in the run, 3 expected" in page
    assert "raw (baseline)" in page
    assert not gate.verify_bundle(BUNDLE).problems
    (BUNDLE / "report.html").write_text(page.replace("✕ FAIL", "✓ pass"), encoding="utf-8")
    assert gate.verify_bundle(BUNDLE).problems == ["report.html has changed"]


def test_the_decision_is_made_again_and_not_read_from_the_report(run):
    write_labels()
    save(run)
    blocked = gate_cli("--verify-bundle", BUNDLE, "--format", "json")
    assert (blocked.code, blocked.json["verified"]) == (1, True)
    report = BUNDLE / "report.json"
    report.write_text(json.dumps(json.loads(report.read_text()) | {"passed": True}))
    (BUNDLE / "SHA256SUMS").write_text(sums())
    assert "report.json gives passed" in gate.verify_bundle(BUNDLE).problems[0]


def test_verification_can_ask_for_more_but_never_for_less(run):
    gate.write_bundle(BUNDLE, run, system_version="v1", contract="contract.md")
    asked = [[], ["--require-release-ready"], ["--accept-weak"]]
    assert [gate_cli("--verify-bundle", BUNDLE, *flags).code for flags in asked] == [0, 1, 2]


def test_a_bundle_is_never_overwritten(run):
    save(run)
    before = sums()
    write_labels()
    assert refusal(run, by=save).reason == "output_exists"
    assert sums() == before


def test_an_old_snapshot_or_bundle_cannot_release_a_new_build(run):
    assert refusal(run, "v2", by=save).reason == "system_version_mismatch"
    save(run)
    error = refusal(BUNDLE, system_version="v2", by=gate.verify_bundle)
    assert error.reason == "system_version_mismatch"


def test_an_interrupted_bundle_leaves_nothing(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before = set(Path().iterdir())
    monkeypatch.setattr(shutil, "copyfileobj", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(run)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (EVIDENCE[:4], "missing_option"),
        ((*EVIDENCE[:2], *EVIDENCE[4:]), "missing_option"),
        ((*EVIDENCE[:5], "absent.md"), "missing_contract"),
        ((*EVIDENCE, "--markdown", "bundle/report.md"), "invalid_option"),
        ((*EVIDENCE, "--junit", "contract.md/junit.xml"), "unwritable_file"),
        ((*EVIDENCE, "--junit", "frozen"), "unwritable_file"),
        ((*EVIDENCE, "--junit", "out", "--write-unlabelled", "./out"), "invalid_option"),
        ((*EVIDENCE, "--write-unlabelled", "labels.csv"), "output_exists"),
    ],
)
def test_a_refused_call_saves_no_bundle(run, flags, reason):
    assert gate_cli("--responses", run, *flags, "--format", "json").error["reason"] == reason
    assert not BUNDLE.exists()


def test_no_cut_of_a_frozen_snapshot_is_accepted(run):
    whole, cut = run.read_bytes(), Path("cut.jsonl")
    ends = [at + 1 for at, byte in enumerate(whole[:-1]) if byte == ord("\n")]
    for at in [0, *ends, len(whole) - 2, *random.Random(0).sample(range(len(whole) - 1), 200)]:
        cut.write_bytes(whole[:at])
        refusal(cut, [])
    cut.write_bytes(whole[: ends[-1]])
    assert gate_cli("--responses", cut).code == 2


def test_the_whole_loop_on_a_real_run(mini_dev_runs):
    def on(name, *flags):
        return gate_cli("--responses", mini_dev_runs[name], *flags)

    blocked = on("gpt-4", "--require-release-ready")
    assert blocked.code == 1
    for cause in ("rejected pair", "unlabelled pair", "360 missing questions"):
        assert cause in blocked.out.splitlines()[1]

    partial = ("--allow-partial", "--require-complete", "--format", "json")
    first = on("gpt-4", *partial, "--write-unlabelled", "todo.csv")
    assert (first.code, first.json["unlabelled"]) == (1, len(read_csv("todo.csv")))
    labels = fill_in("todo.csv", "rejected", "noncritical")
    done = on("gpt-4", *partial, "--labels", labels, *EVIDENCE, "--require-bundle")
    assert (done.code, done.json["complete"], done.json["release_ready"]) == (0, True, False)
    assert done.json["sources"]["labels"] == first.json["unlabelled"]

    assert gate_cli("--verify-bundle", BUNDLE).code == 0
    copy = BUNDLE / "labels" / "1" / "todo.csv"
    copy.write_bytes(copy.read_bytes().replace(b"rejected", b"Rejected", 1))
    assert gate_cli("--verify-bundle", BUNDLE).code == 1

    def pairs(path):
        # These runs differ in spacing and case only outside quotes.
        rows = read_csv(path)
        return {(r["question_id"], "".join(r["sql"].lower().split()).rstrip(";")) for r in rows}

    on("gpt-4-32k", "--write-unlabelled", "all.csv")
    on("gpt-4-32k", "--labels", labels, "--write-unlabelled", "new.csv")
    # A few more are settled, which are labelled queries in other words.
    assert set() < pairs("new.csv") < pairs("all.csv") - pairs(labels) < pairs("all.csv")


def test_on_every_real_run_the_gate_allows_only_what_the_scorer_matches(mini_dev_runs):
    for path in mini_dev_runs.values():
        counts = check(path, [], accept_weak=True).counts
        assert counts.allowed == nlsql.score(path).matched
        assert counts.pairs + counts.abstained == len(read_jsonl(path)) - 1
