"""Decides on a run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gate.audits import audits_in
from gate.baseline import against_baseline, baseline_attempts
from gate.policy import Policy
from gate.release import Release
from gate.repeats import Repeats
from gate.requirements import Evidence, Requirement, requirements
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import stem
from nlsql.labels.changes import Changes, attempts_in, possibly_allowed
from nlsql.labels.counts import Counts
from nlsql.labels.repeats import tally_all
from nlsql.labels.tally import Pair, label_files

LISTED = 20

_PAIR_KEYS = ("question_id", "rank", "candidate_id", "sql", "reason", "severity")


class Detail(NamedTuple):
    """How much a report can tell. The less it is, the sooner the report is made."""

    listed: int | None = LISTED
    explains: bool = False
    per_question: bool = False
    queues: bool = False
    """Its tally can give the pairs to label."""


BRIEF = Detail()
FOR_A_COMMENT = Detail(listed=200, explains=True)
PER_QUESTION = Detail(listed=None, explains=True, per_question=True)


class Report(NamedTuple):
    name: str
    system_version: str | None
    evidence: Evidence
    requirements: Sequence[Requirement]

    @property
    def counts(self) -> Counts:
        return self.evidence.counts

    @property
    def passed(self) -> bool:
        """Every requirement that was asked for holds."""
        return all(requirement.passed for requirement in self.requirements)

    @property
    def precision_at_k(self) -> float | None:
        """Allowed pairs over k a question; `None` without `top_k`, or while incomplete."""
        k, counts = self.evidence.policy.top_k, self.counts
        again = sum(len(own.attempts) - 1 for own in self.evidence.tally.standings)
        return counts.allowed / (k * (counts.questions + again)) if k and counts.complete else None

    @property
    def sources(self) -> dict[str, int]:
        """How many verdicts came from each source."""
        number = self.evidence.tally.number
        labels = number(reason="label") + number(reason="reworded")
        others = {reason: number(reason=reason) for reason in ("carry_over", "judge")}
        decided = self.counts.pairs - self.counts.unlabelled
        return {"labels": labels, "execution": decided - labels - sum(others.values()), **others}

    def pairs(self, verdict: str) -> list[Pair]:
        """The listed pairs that have this verdict, the most urgent first."""
        return [pair for pair in self.evidence.tally.listed if pair.verdict == verdict]

    def to_dict(self) -> dict[str, Any]:
        tally, k = self.evidence.tally, self.evidence.policy.top_k
        precision, baseline = self.precision_at_k, self.evidence.baseline
        changes, repeats = self.evidence.changes, self.evidence.repeats
        return {
            "name": self.name,
            "signature": tally.signature,
            "gold_informed": tally.gold_informed,
            "system_version": self.system_version,
            **self.counts._asdict(),
            "top_k": k,
            **({} if precision is None else {"precision_at_k": precision}),
            "sources": self.sources,
            "model_labels": tally.model_labels,
            "audits": [audit.to_dict() for audit in self.evidence.audits],
            "would_accept": [
                {"accept": list(w), "pairs": n} for w, n in tally.would_accept[:LISTED]
            ],
            "stale": tally.number(reason="stale_label"),
            "changed_results": tally.number(result_changed=True),
            "unknown_labels": tally.strays.count,
            "baseline": baseline and baseline.to_dict(),
            "changes": changes and changes._asdict(),
            "repeats": repeats and repeats.to_dict(),
            "flaky": list(repeats.flaky) if repeats else [],
            "bundled": self.evidence.is_bundled,
            "passed": self.passed,
            "requirements": [requirement._asdict() for requirement in self.requirements],
            "first_pairs": {
                verdict: [
                    {key: getattr(pair, key) for key in _PAIR_KEYS}
                    for pair in self.pairs(verdict)[:LISTED]
                ]
                for verdict in ("rejected", "no_data", "unlabelled")
            },
        }


def check(
    responses: StrPath | Sequence[StrPath],
    labels: StrPath | Sequence[StrPath] = (),
    policy: Policy | None = None,
    *,
    baseline: StrPath | None = None,
    system_version: str | None = None,
) -> Report:
    """Gives each returned pair its verdict, and checks what `policy` requires.

    It changes no file. A run that fails a requirement gives a report whose `passed` is false; only
    bad input raises. `system_version` must equal the one that the snapshot records, if it has one.
    Several `responses` are repeats of one run, and all are judged.
    """
    return decide(Release.of(responses, labels, baseline, system_version), policy or Policy())


def decide(
    release: Release, policy: Policy, *, is_bundled: bool = False, detail: Detail = BRIEF
) -> Report:
    explains = detail.explains or detail.queues
    labels = label_files(
        release.labels,
        policy,
        require_severity=policy.require_release_ready,
        explains=explains,
        rules_version=release.rules_version,
    )
    earlier, first = baseline_attempts(release, labels, policy), release.responses[0]
    verdicts = tally_all(
        release.responses,
        labels,
        policy,
        listed=detail.listed,
        watched=policy.require_pass,
        per_question=detail.per_question or earlier is not None,
        explains=explains,
        queues=detail.queues,
        baseline=earlier and possibly_allowed(earlier),
        rules_version=release.rules_version,
    )
    header, attempts = verdicts.header, attempts_in(verdicts)
    version = _system_version(release, header.system_version if header else None)
    evidence = Evidence(
        policy,
        Counts.of(verdicts, policy),
        verdicts,
        against_baseline(release, policy),
        None if earlier is None else Changes.between(earlier, attempts),
        Repeats.of(attempts),
        audits_in(verdicts),
        is_bundled,
    )
    if policy.max_flaky is not None and evidence.repeats is None:
        cause = (
            "asks each question once, so max-flaky cannot be checked; make it with nlsql run "
            "--repeat 3, or give several --responses"
        )
        raise InputError("no_repeats", cause, file=first, option="max-flaky")
    asked = list(requirements(evidence))
    if asked and verdicts.gold_informed:
        cause = (
            "is gold-informed: its answers were chosen with the gold or copied from it, so no "
            "requirement can be checked on it; gate the runs that it was merged from, or freeze "
            "the system's own answers from a field named predicted_sql"
        )
        raise InputError("gold_informed", cause, file=first)
    left_out = header.missing if header else ()
    if policy.allow_partial and any(entry.reason == "other_shard" for entry in left_out):
        cause = "is only a shard of a run; make the run whole first, with nlsql merge --by shards"
        raise InputError("lone_shard", cause, file=first)
    return Report(stem(first), version, evidence, asked)


def _system_version(release: Release, recorded: str | None) -> str | None:
    given = release.system_version
    if given is not None and not given.strip():
        raise InputError("invalid_option", "system-version is empty", option="system-version")
    if given is not None and recorded is not None and given != recorded:
        cause = f"was frozen from system version {recorded}, so it cannot release {given}"
        file = release.responses[0]
        raise InputError(
            "system_version_mismatch", cause, file=file, recorded=recorded, given=given
        )
    return given or recorded
