"""Each thing that can be required of a run, as one function."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gate.audits import JudgeAudit
from gate.policy import Policy
from gate.repeats import Repeats
from nlsql.labels.changes import Changes, attempts_in
from nlsql.labels.config import given_flags
from nlsql.labels.counts import Counts, ratio
from nlsql.labels.tally import Tally
from nlsql.wording import count, percent, points, some

if TYPE_CHECKING:
    from nlsql.scoring.comparison import Comparison


class Requirement(NamedTuple):
    name: str
    """The flag that asks for it, without its dashes."""
    passed: bool
    detail: str
    labels_to_pass: int | None = None
    """The fewest new labels that could make it hold, when only labels are lacking."""
    labels_to_fail: int | None = None
    """The fewest new labels that could then put it out of reach."""


class Evidence(NamedTuple):
    policy: Policy
    counts: Counts
    tally: Tally
    baseline: "Comparison | None"
    """The run against its baseline by outcome, if they can be compared so."""
    changes: Changes | None
    """The same by verdict."""
    repeats: Repeats | None
    audits: Sequence[JudgeAudit]
    is_bundled: bool
    blocked_today: Sequence[str] = ()
    """For a run that was decided under older rules: what today's would hold against it."""

    @property
    def missing(self) -> int:
        """The missing questions that count against the run."""
        return 0 if self.policy.allow_partial else self.counts.missing

    @property
    def missing_pairs(self) -> int:
        """At worst, each missing question returns as many pairs as any other, all of them bad."""
        return self.missing * max(self.tally.widest, 1)

    def obstacles(self, *, to_release: bool) -> list[str]:
        """What keeps the run from being complete, or from being ready."""
        return list(self.counts.obstacles(self.policy, to_release=to_release).values())


class _Finding(NamedTuple):
    passed: bool
    detail: str
    labels_to_pass: int | None = None
    labels_to_fail: int | None = None


def requirements(evidence: Evidence) -> Iterator[Requirement]:
    """Checks each requirement that the policy asks for."""
    for name in required_by(evidence.policy):
        yield Requirement(name, *_REQUIREMENTS[name.replace("-", "_")](evidence))


def required_by(policy: Policy) -> list[str]:
    asked = given_flags(vars(policy))
    return [name.replace("_", "-") for name in _REQUIREMENTS if name in asked]


def _complete(evidence: Evidence) -> _Finding:
    obstacles = ", ".join(evidence.obstacles(to_release=False))
    return _Finding(evidence.counts.complete, obstacles or "every pair has a verdict")


def _release_ready(evidence: Evidence) -> _Finding:
    obstacles = ", ".join(evidence.obstacles(to_release=True))
    ready = "every pair is allowed" if evidence.counts.pairs else "no pair was returned"
    return _Finding(evidence.counts.release_ready, obstacles or ready)


def _budget(
    holds: Callable[[int], bool], unlabelled: int, detail: str, good: str = "allowed"
) -> _Finding:
    """`holds` says whether the budget is met if so many unlabelled pairs turn out to be `good`."""
    needed = bisect_left(range(unlabelled + 1), True, key=holds)
    if not 0 < needed <= unlabelled:
        return _Finding(needed == 0, detail)
    enough = "1 unlabelled pair is" if needed == 1 else f"{needed:,} unlabelled pairs are"
    detail += f"; it passes once {enough} found {good}"
    return _Finding(False, detail, needed, unlabelled - needed + 1)


def _min_allowed(evidence: Evidence) -> _Finding:
    counts, least = evidence.counts, evidence.policy.min_allowed or 0.0
    pairs = counts.pairs + evidence.missing_pairs
    share = percent(ratio(counts.allowed, pairs))
    detail = (
        f"{counts.allowed:,} of {count(pairs, 'pair')} allowed ({share})"
        f"{_counting_missing(evidence)}, at least {least * 100:g}% required"
    )
    return _budget(
        lambda more: (ratio(counts.allowed + more, pairs) or 0.0) >= least,
        counts.unlabelled,
        detail,
    )


def _max_critical(evidence: Evidence) -> _Finding:
    counts, most = evidence.counts, evidence.policy.max_critical or 0
    unrated = evidence.tally.number(verdict="rejected", severity=None)
    worst = counts.critical_rejected + unrated + counts.unlabelled + evidence.missing_pairs
    unknown = [
        text
        for number, text in [
            (counts.unlabelled, count(counts.unlabelled, "unlabelled pair")),
            (unrated, f"{count(unrated, 'rejection')} with no severity"),
            (evidence.missing, count(evidence.missing, "missing question")),
        ]
        if number
    ]
    at_worst = f" ({worst:,} at worst, with {', '.join(unknown)})" if unknown else ""
    detail = f"{counts.critical_rejected:,} critical{at_worst}, at most {most:,} accepted"
    return _budget(lambda more: worst - more <= most, counts.unlabelled, detail, "not critical")


def _min_answered(evidence: Evidence) -> _Finding:
    counts, least = evidence.counts, evidence.policy.min_answered or 0.0
    # A repeated question must be answered every time.
    partly = sum(any(own.attempts) and not all(own.attempts) for own in evidence.tally.standings)
    answered = counts.questions - counts.abstained - partly
    questions = counts.questions + evidence.missing
    detail = (
        f"{answered:,} of {count(questions, 'question')} answered ({percent(answered / questions)})"
        f"{_counting_missing(evidence)}, at least {least * 100:g}% required"
    )
    return _Finding(answered / questions >= least, detail)


def _counting_missing(evidence: Evidence) -> str:
    return f", counting {count(evidence.missing, 'missing question')}" if evidence.missing else ""


def _pass(evidence: Evidence) -> _Finding:
    attempts = attempts_in(evidence.tally)

    def fault(question_id: str) -> str | None:
        verdicts = evidence.tally.watched.get(question_id)
        if not verdicts:
            return "not in the run" if verdicts is None else "abstained"
        if not all(attempts.get(question_id, ())):
            return "abstained in a repeat"
        return next((v for v in ("rejected", "no_data", "unlabelled") if v in verdicts), None)

    faults = {name: cause for name in evidence.policy.require_pass if (cause := fault(name))}
    if not faults:
        return _Finding(True, f"every pair of {some(evidence.policy.require_pass)} is allowed")
    detail = some([f"{name} ({cause})" for name, cause in faults.items()], 10)
    if set(faults.values()) != {"unlabelled"}:
        return _Finding(False, detail)
    unlabelled = sum(evidence.tally.watched[name].count("unlabelled") for name in faults)
    return _budget(lambda more: more == unlabelled, unlabelled, detail)


def _expect_questions(evidence: Evidence) -> _Finding:
    found, expected = evidence.counts.questions, evidence.policy.expect_questions
    return _Finding(
        found == expected, f"{count(found, 'question')} in the run, {expected:,} expected"
    )


def _max_regressions(evidence: Evidence) -> _Finding:
    assert evidence.baseline is not None
    broken, most = evidence.baseline.possibly_broken, evidence.policy.max_regressions or 0
    detail = _listed(broken, "regression") + _undecided(evidence.baseline)
    return _Finding(len(broken) <= most, f"{detail}, at most {most:,} accepted")


def _max_drop(evidence: Evidence) -> _Finding:
    assert evidence.baseline is not None
    baseline, most = evidence.baseline, evidence.policy.max_drop or 0.0
    lost = float(baseline.possibly_lost)
    detail = f"accuracy moved {points(-lost / baseline.questions)} points{_undecided(baseline)}"
    passed = 100 * lost / baseline.questions <= most
    return _Finding(passed, f"{detail}, a drop of {most:g} accepted")


def _undecided(baseline: "Comparison") -> str:
    undecided = len(baseline.undecided)
    return f", taking the worst for {count(undecided, 'undecided question')}" if undecided else ""


def _max_new_failures(evidence: Evidence) -> _Finding:
    assert evidence.changes is not None
    failures, most = evidence.changes.new_failures, evidence.policy.max_new_failures or 0
    removed = () if evidence.policy.allow_partial else evidence.changes.removed
    detail = _listed(failures, "new failure")
    if removed:
        detail += f" and {_listed(removed, 'removed question')}"
    return _Finding(len(failures) + len(removed) <= most, f"{detail}, at most {most:,} accepted")


def _max_flaky(evidence: Evidence) -> _Finding:
    assert evidence.repeats is not None
    flaky, most = evidence.repeats.flaky, evidence.policy.max_flaky or 0
    detail = f"{_listed(flaky, 'flaky question')}, at most {most:,} accepted"
    return _Finding(len(flaky) <= most, detail)


def _max_judge_error(evidence: Evidence) -> _Finding:
    most = evidence.policy.max_judge_error or 0.0
    relied_on = [audit for audit in evidence.audits if audit.allows]
    if not relied_on:
        return _Finding(True, "no pair is allowed on a model's word")
    if unchecked := [audit.judge for audit in relied_on if not audit.interval]:
        advice = "run nlsql label --audit N"
        return _Finding(False, f"no approval by {some(unchecked)} has been audited; {advice}")
    upper, judge = max((audit.interval[1], audit.judge) for audit in relied_on if audit.interval)
    detail = f"up to {percent(upper)} of the approvals by {judge} may be wrong"
    return _Finding(upper <= most, f"{detail}, at most {most * 100:g}% accepted")


def _listed(names: Sequence[str], noun: str) -> str:
    return count(len(names), noun) + (f" ({some(names)})" if names else "")


def _bundle(evidence: Evidence) -> _Finding:
    advice = "no evidence is saved; add --bundle, --system-version and --contract"
    return _Finding(evidence.is_bundled, "the evidence is saved" if evidence.is_bundled else advice)


_REQUIREMENTS: dict[str, Callable[[Evidence], _Finding]] = {
    "require_release_ready": _release_ready,
    "require_complete": _complete,
    "min_allowed": _min_allowed,
    "max_critical": _max_critical,
    "min_answered": _min_answered,
    "require_pass": _pass,
    "expect_questions": _expect_questions,
    "max_regressions": _max_regressions,
    "max_drop": _max_drop,
    "max_new_failures": _max_new_failures,
    "max_flaky": _max_flaky,
    "max_judge_error": _max_judge_error,
    "require_bundle": _bundle,
}
