"""A bundle is verified under the rules that decided it."""

import json
from contextlib import contextmanager
from pathlib import Path

import pytest

import gate
from gate.decision import Release
from nlsql.files.checksums import digests_in, write_sums

from gating import RIGHT, question, refusal, write_labels, write_run
from support import gate_cli

READY = gate.Policy(require_release_ready=True)

ONCE_RELEASED = {
    "select into": question("q", {"sql": "SELECT a INTO copy FROM t", "rows": [[1], [2]]}),
    "zeros": question("q", RIGHT | {"rows": [[0]]}, gold_rows=[[0]]),
    "failed call": question("q", error_message="429"),
}


def save(line):
    Path("contract.md").write_text("The gold's rows.")
    run = write_run(question("right", RIGHT), line)
    return gate.write_bundle("bundle", run, (), READY, system_version="1", contract="contract.md")


@contextmanager
def first_rules():
    current = Release.of
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Release, "of", lambda *given: current(*given)._replace(rules_version=1))
        yield


def save_as_the_first_release(line):
    """By its rules, whose version it did not record."""
    with first_rules():
        report = save(line)
    set_rules_version(None)
    return report


def set_rules_version(version):
    path = Path("bundle/bundle.json")
    manifest = json.loads(path.read_text()) | {"rules_version": version}
    if version is None:
        del manifest["rules_version"]
    path.write_text(json.dumps(manifest))
    write_sums(Path("bundle"), digests_in(Path("bundle")))


@pytest.mark.parametrize("line", ONCE_RELEASED.values(), ids=ONCE_RELEASED)
def test_an_old_bundle_verifies_and_says_that_today_would_block_it(line):
    assert save_as_the_first_release(line).passed
    assert not gate.check("run.jsonl", policy=READY).passed
    verified = gate_cli("--verify-bundle", "bundle")
    assert verified.code == 0
    assert "Today's would block this run" in verified.out
    (reason,) = gate.verify_bundle("bundle").to_dict()["blocked_today"]
    assert reason.startswith("require-release-ready: 1 ")


def test_an_old_bundle_that_today_would_pass_says_nothing():
    save_as_the_first_release(question("q", RIGHT))
    assert gate.verify_bundle("bundle").to_dict()["blocked_today"] == []


@pytest.mark.parametrize(("version", "reason"), [(99, "newer_format"), (0, "not_a_bundle")])
def test_rules_that_this_release_lacks_are_refused(version, reason):
    save(question("q", RIGHT))
    set_rules_version(version)
    assert refusal("bundle", by=gate.verify_bundle).reason == reason


def test_under_the_first_rules_a_label_goes_by_its_tokens_alone():
    Path("contract.md").write_text("The gold's rows.")
    run = write_run(question("q", RIGHT))
    labels = write_labels(["q", "SELECT x.a FROM t x", "rejected", "critical"])
    with first_rules():
        gate.write_bundle("bundle", run, labels, READY, system_version="1", contract="contract.md")
    set_rules_version(None)
    verified = gate_cli("--verify-bundle", "bundle")
    assert verified.code == 0
    assert "Today's would block this run" in verified.out
