"""Decides on a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gate.policy import Policy
from gate.requirements import Evidence, Requirement, requirements
from nlsql import _core
from nlsql.errors import InputError, StrPath
from nlsql.files.disk import as_paths, stem
from nlsql.labels.counts import Counts
from nlsql.labels.tally import Pair, tally

if TYPE_CHECKING:
    from nlsql.scoring.comparison import Comparison

LISTED = 20

_PAIR_KEYS = ("question_id", "rank", "candidate_id", "sql", "reason", "severity")


class Release(NamedTuple):
    """What is to be decided on."""

    responses: Path
    labels: Sequence[Path]
    baseline: Path | None
    system_version: str | None
    rules_version: int = _core.RULES_VERSION
    """That of the rules to decide by. Only a saved bundle has an older one."""

    @classmethod
    def of(
        cls,
        responses: StrPath,
        labels: StrPath | Sequence[StrPath],
        baseline: StrPath | None,
        system_version: str | None,
    ) -> Self:
        old = None if baseline is None else Path(baseline)
        return cls(Path(responses), as_paths(labels), old, system_version)

    @property
    def files(self) -> list[Path]:
        return [self.responses, *self.labels, *filter(None, [self.baseline])]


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
        return counts.allowed / (k * counts.questions) if k and counts.complete else None

    @property
    def sources(self) -> dict[str, int]:
        """How many verdicts came from each source."""
        number = self.evidence.tally.number
        labels, carried = number(reason="label"), number(reason="carry_over")
        decided = self.counts.pairs - self.counts.unlabelled
        return {"labels": labels, "execution": decided - labels - carried, "carry_over": carried}

    def pairs(self, verdict: str) -> list[Pair]:
        """The listed pairs that have this verdict, the most urgent first."""
        return [pair for pair in self.evidence.tally.listed if pair.verdict == verdict]

    def to_dict(self) -> dict[str, Any]:
        tally, k = self.evidence.tally, self.evidence.policy.top_k
        precision, baseline = self.precision_at_k, self.evidence.baseline
        return {
            "name": self.name,
            "signature": tally.signature,
            "gold_informed": tally.gold_informed,
            "system_version": self.system_version,
            **self.counts._asdict(),
            "top_k": k,
            **({} if precision is None else {"precision_at_k": precision}),
            "sources": self.sources,
            "stale": tally.number(reason="stale_label"),
            "changed_results": tally.number(result_changed=True),
            "unknown_labels": tally.strays.count,
            "baseline": baseline and baseline.to_dict(),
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
    responses: StrPath,
    labels: StrPath | Sequence[StrPath] = (),
    policy: Policy | None = None,
    *,
    baseline: StrPath | None = None,
    system_version: str | None = None,
) -> Report:
    """Gives each returned pair its verdict, and checks what `policy` requires.

    It changes no file. A run that fails a requirement gives a report whose `passed` is false; only
    bad input raises. `system_version` must equal the one that the snapshot records, if it has one.
    """
    return decide(Release.of(responses, labels, baseline, system_version), policy or Policy())


def decide(release: Release, policy: Policy, *, is_bundled: bool = False) -> Report:
    verdicts = tally(
        release.responses,
        release.labels,
        policy,
        listed=LISTED,
        require_severity=policy.require_release_ready,
        watched=policy.require_pass,
        rules_version=release.rules_version,
    )
    header = verdicts.header
    version = _system_version(release, header.system_version if header else None)
    counts = Counts.of(verdicts, policy)
    evidence = Evidence(policy, counts, verdicts, _against_baseline(release, policy), is_bundled)
    asked = list(requirements(evidence))
    if asked and verdicts.gold_informed:
        cause = (
            "is gold-informed: its answers were chosen with the gold or copied from it, so no "
            "requirement can be checked on it; gate the runs that it was merged from, or freeze "
            "the system's own answers from a field named predicted_sql"
        )
        raise InputError("gold_informed", cause, file=release.responses)
    left_out = header.missing if header else ()
    if policy.allow_partial and any(entry.reason == "other_shard" for entry in left_out):
        cause = "is only a shard of a run; make the run whole first, with nlsql merge --by shards"
        raise InputError("lone_shard", cause, file=release.responses)
    return Report(stem(release.responses), version, evidence, asked)


def _system_version(release: Release, recorded: str | None) -> str | None:
    given = release.system_version
    if given is not None and not given.strip():
        raise InputError("invalid_option", "system-version is empty", option="system-version")
    if given is not None and recorded is not None and given != recorded:
        cause = f"was frozen from system version {recorded}, so it cannot release {given}"
        raise InputError(
            "system_version_mismatch", cause, file=release.responses, recorded=recorded, given=given
        )
    return given or recorded


def _against_baseline(release: Release, policy: Policy) -> "Comparison | None":
    if release.baseline is not None:
        from nlsql.scoring.comparison import compare
        from nlsql.snapshot.file import read_snapshot

        paths, version = (release.baseline, release.responses), release.rules_version
        if version == _core.RULES_VERSION:
            return compare(*paths, rule=policy.rule, fields=policy.fields)
        old, new = (read_snapshot(path, policy.fields, version) for path in paths)
        return compare(old, new, rule=policy.rule)
    if policy.max_regressions is not None or policy.max_drop is not None:
        cause = "max-regressions and max-drop need a run to compare with; give --baseline"
        raise InputError("missing_option", cause, option="baseline")
    return None
