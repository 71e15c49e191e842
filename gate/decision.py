"""Decides on a run."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gate.counts import Counts
from gate.policy import Policy
from gate.requirements import Evidence, Requirement, requirements
from nlsql.errors import StrPath
from nlsql.formats.disk import stem
from nlsql.labelling.tally import Pair, tally

LISTED = 20

_PAIR_KEYS = ("question_id", "rank", "candidate_id", "sql", "reason", "severity")


class Report(NamedTuple):
    name: str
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
    def system_version(self) -> str | None:
        return (self.evidence.tally.header or {}).get("system_version")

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
        precision = self.precision_at_k
        return {
            "name": self.name,
            "signature": tally.signature,
            "system_version": self.system_version,
            **self.counts._asdict(),
            "top_k": k,
            **({} if precision is None else {"precision_at_k": precision}),
            "sources": self.sources,
            "stale": tally.number(reason="stale_label"),
            "changed_results": tally.number(result_changed=True),
            "unknown_labels": tally.unknown_labels,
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
    list_all: bool = False,
) -> Report:
    """Gives each returned pair its verdict, and checks what `policy` requires.

    It changes no file. A run that fails a requirement gives a report whose `passed` is false; only
    bad input raises. The report lists the first few pairs of each verdict, unless `list_all`.
    """
    policy, path = policy or Policy(), Path(responses)
    files = [labels] if isinstance(labels, str | os.PathLike) else labels
    verdicts = tally(
        path,
        [Path(file) for file in files],
        policy,
        listed=None if list_all else LISTED,
        require_severity=policy.require_release_ready,
        watched=policy.require_pass,
    )
    evidence = Evidence(policy, Counts.of(verdicts, policy), verdicts)
    return Report(stem(path), evidence, list(requirements(evidence)))
