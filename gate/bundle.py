"""A release's evidence: saved once, and verifiable by anyone later."""

import json
import re
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from gate.comment import comment
from gate.decision import FOR_A_COMMENT, Detail, Report, decide
from gate.policy import Policy
from gate.release import Release
from gate.view import report_blocks
from nlsql import _core
from nlsql.console.document import Block, Heading, Lines
from nlsql.errors import InputError, InputWarning, StrPath
from nlsql.files.checksums import SUMS, damage, digests_in, write_sums
from nlsql.files.disk import new_folder, refuse_pipe, replacing, sha256, stem, write_text
from nlsql.labels.counts import Counts

FORMAT_VERSION = 2

_MANIFEST = "bundle.json"
_RULES_VERSIONS = range(1, _core.RULES_VERSION + 1)


class Verification(NamedTuple):
    problems: Sequence[str]
    """Each way in which the bundle is not as it was saved."""
    report: Report | None
    """The decision, made again from the bundle's files; `None` if they are damaged."""
    digest: str
    """The SHA-256 of `SHA256SUMS`, which stands for the whole bundle."""

    @property
    def passed(self) -> bool:
        """The bundle is intact, and its run meets every requirement of its policy."""
        return not self.problems and self.report is not None and self.report.passed

    def blocks(self, directory: Path) -> Iterator[Block]:
        if self.problems:
            yield Heading(f"FAILED: {directory} is not as it was saved")
            yield Lines(self.problems, is_list=True)
        elif self.report:
            yield Lines([f"Verified: {directory} is as it was saved.", f"Digest: {self.digest}"])
            if blocked := self.report.evidence.blocked_today:
                yield Heading("It was decided under older rules. Today's would block this run")
                yield Lines(blocked, is_list=True)
            yield from report_blocks(self.report)

    def to_dict(self) -> dict[str, Any]:
        found = {
            "verified": not self.problems,
            "problems": list(self.problems),
            "digest": self.digest,
            "blocked_today": list(self.report.evidence.blocked_today) if self.report else [],
        }
        return {**(self.report.to_dict() if self.report else {}), **found, "passed": self.passed}


def write_bundle(
    directory: StrPath,
    responses: StrPath | Sequence[StrPath],
    labels: StrPath | Sequence[StrPath] = (),
    policy: Policy | None = None,
    *,
    system_version: str,
    contract: StrPath,
    baseline: StrPath | None = None,
    with_report: bool = False,
) -> Report:
    """As `check`, and saves the report with copies of all that it rests on.

    `contract` is the text that says what a right answer is. The bundle appears whole or not at
    all, whether the run passes or not, and never in place of anything. `with_report` adds the
    HTML report.
    """
    release = Release.of(responses, labels, baseline, system_version)
    return save_bundle(Path(directory), release, policy or Policy(), Path(contract), with_report)


def save_bundle(
    directory: Path,
    release: Release,
    policy: Policy,
    contract: Path,
    with_report: bool,
    detail: Detail = FOR_A_COMMENT,
) -> Report:
    if not contract.is_file() or not contract.stat().st_size:
        cause = "the contract must be a file that says what a right answer is"
        raise InputError("missing_contract", cause, file=contract)
    for path in release.files:
        refuse_pipe(path)
    report = decide(release, policy, is_bundled=True, detail=detail)
    with new_folder(directory) as folder:
        manifest: dict[str, Any] = {
            "nlsql_bundle": FORMAT_VERSION,
            "rules_version": release.rules_version,
            "tool_version": _core.VERSION,
            "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "system_version": release.system_version,
            "responses": _copy(release.responses[0], folder, "responses"),
            "repeats": [
                _copy(path, folder, f"responses/{n}")
                for n, path in enumerate(release.responses[1:], 2)
            ],
            "labels": [
                _copy(path, folder, f"labels/{n}") for n, path in enumerate(release.labels, 1)
            ],
            "baseline": release.baseline and _copy(release.baseline, folder, "baseline"),
            "contract": _copy(contract, folder, "contract"),
        }
        documents = {
            _MANIFEST: manifest,
            "policy.json": asdict(policy),
            "report.json": report.to_dict(),
        }
        for name, document in documents.items():
            write_text(folder / name, json.dumps(document, indent=2) + "\n")
        write_text(folder / "report.md", comment(report))
        if with_report:
            write_text(folder / "report.html", _page(folder, manifest, report))
        write_sums(folder, digests_in(folder))
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            if verify_bundle(folder).problems:
                cause = "an input changed while the bundle was being saved; try again"
                raise InputError("input_changed", cause, file=directory)
    return report


def verify_bundle(
    directory: StrPath, *, system_version: str | None = None, also: Mapping[str, Any] | None = None
) -> Verification:
    """Checks every digest, and decides again from the bundle's own files, policy and rules.

    `also` holds fields of `Policy` to require on top of the bundle's own.
    """
    folder = Path(directory)
    if not (folder / SUMS).is_file():
        raise InputError("not_a_bundle", f"is not a bundle: it has no {SUMS}", file=folder)
    digest, digests = sha256(folder / SUMS), digests_in(folder)
    if problems := damage(folder, digests):
        return Verification(problems, None, digest)
    release, policy, saved = _open(folder, digests)
    if system_version not in (None, release.system_version):
        cause = f"is the evidence for system version {release.system_version}, not {system_version}"
        raise InputError("system_version_mismatch", cause, file=folder)
    report = decide(release, policy, is_bundled=True)
    again = report.to_dict()
    problems = [
        f"report.json gives {key} as {saved.get(key)}, but the files give {again[key]}"
        for key in (*Counts._fields, "signature", "system_version", "passed")
        if saved.get(key) != again[key]
    ]
    if also:
        report = decide(release, replace(policy, **also), is_bundled=True)
    if release.rules_version < _core.RULES_VERSION:
        evidence = report.evidence._replace(blocked_today=_blocked_today(release, report))
        report = report._replace(evidence=evidence)
    return Verification(problems, report, digest)


def _blocked_today(release: Release, saved: Report) -> list[str]:
    """What today's rules hold against the run, and the rules of its own day did not."""
    try:
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            current = release._replace(rules_version=_core.RULES_VERSION)
            today = decide(current, saved.evidence.policy, is_bundled=True)
    except InputError as error:
        return [str(error)]
    both = zip(saved.requirements, today.requirements, strict=True)
    failed = [f"{now.name}: {now.detail}" for then, now in both if then.passed and not now.passed]
    return failed or (
        today.evidence.obstacles(to_release=True) if saved.counts.release_ready else []
    )


def _page(folder: Path, manifest: Mapping[str, Any], report: Report) -> str:
    """The HTML report of the bundle's own copies."""
    from nlsql.report.page import render_page
    from nlsql.report.study import Decided, study

    snapshots = {report.name: folder / manifest["responses"]}
    repeats = {
        f"{stem(Path(name))} (repeat {number})": folder / name
        for number, name in enumerate(manifest["repeats"], 2)
    }
    snapshots |= repeats
    if manifest["baseline"]:
        baseline = folder / manifest["baseline"]
        snapshots = {f"{stem(baseline)} (baseline)": baseline} | snapshots
    labels, policy = [folder / name for name in manifest["labels"]], report.evidence.policy
    requirements = [(asked.name, asked.passed, asked.detail) for asked in report.requirements]
    # The decision has already given every warning about these files.
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        studied = study(snapshots, labels, policy, no_rows=policy.no_rows, repeats=repeats)
    return render_page(studied, Decided(report.name, report.system_version, requirements))


def _copy(source: Path, folder: Path, role: str) -> str:
    import shutil

    name = f"{role}/{re.sub(r'[^A-Za-z0-9._-]', '_', source.name)}"
    if not source.is_file():
        raise InputError("unreadable_file", "a bundle can copy only a regular file", file=source)
    with source.open("rb") as original, replacing(folder / name) as copy:
        shutil.copyfileobj(original, copy)
    return name


def _open(folder: Path, files: Mapping[str, str]) -> tuple[Release, Policy, dict[str, Any]]:
    def document(name: str) -> Any:
        return json.loads(_core.read_text(folder / name)[0])

    def inside(name: str) -> Path:
        if name not in files:
            raise KeyError(name)
        return folder / name

    try:
        manifest = document(_MANIFEST)
        if (version := manifest["nlsql_bundle"]) > FORMAT_VERSION:
            cause = f"has format version {version}, which is newer than this release; upgrade it"
            raise InputError("newer_format", cause, file=folder, version=version)
        if (rules_version := manifest.get("rules_version", 1)) > _core.RULES_VERSION:
            cause = f"was decided under version {rules_version} of the rules; upgrade nlsql-gate"
            raise InputError("newer_format", cause, file=folder, version=rules_version)
        inside(manifest["contract"])
        if not isinstance(manifest["system_version"], str) or rules_version not in _RULES_VERSIONS:
            raise TypeError
        release = Release(
            [inside(name) for name in [manifest["responses"], *manifest.get("repeats", [])]],
            [inside(name) for name in manifest["labels"]],
            manifest["baseline"] and inside(manifest["baseline"]),
            manifest["system_version"],
            int(rules_version),
        )
        return release, Policy(**document("policy.json")), dict(document("report.json"))
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        cause = f"is not a whole bundle: {_MANIFEST} does not describe its files"
        raise InputError("not_a_bundle", cause, file=folder) from error
