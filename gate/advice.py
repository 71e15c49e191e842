"""What to do after a decision."""

from collections.abc import Iterator

from gate.decision import Report
from nlsql.wording import count

_SHOWN_SUGGESTIONS = 3
_SAVE = "add --bundle, --system-version and --contract"
_ON_VERDICTS = {
    *("require-release-ready", "min-allowed", "max-critical", "require-pass", "max-new-failures")
}
_FOR_VERDICT = {
    "rejected": "fix the rejected answers",
    "no_data": "settle the pairs that are labelled no_data",
}
_REMEDIES = {
    "min-answered": "find out why the system leaves questions unanswered",
    "expect-questions": "check that the run has all its questions",
    "max-regressions": "see what broke with nlsql compare",
    "max-drop": "see what broke with nlsql compare",
    "max-flaky": "fix the questions that pass only some repeats",
    "max-judge-error": "check more of the model's labels with nlsql label --audit N",
    "require-bundle": _SAVE,
}


def advice(report: Report) -> Iterator[str]:
    """The last line is the next step."""
    for words, pairs in report.evidence.tally.would_accept[:_SHOWN_SUGGESTIONS]:
        if pairs > 1:
            yield (
                f"{pairs:,} pairs differ from the gold only in {' and '.join(words)}. "
                f"If that is harmless, add --accept {','.join(words)}"
            )
    if not report.requirements:
        yield "Next: to get a decision, add a requirement such as --require-release-ready."
    elif not report.passed:
        steps = list(dict.fromkeys(_remedies(report))) or ["fix what is marked FAIL"]
        yield f"Next: {'; '.join(steps)}. Then run the gate again."
    elif report.evidence.is_bundled:
        yield "Next: release it."
    else:
        yield f"Next: release it. No evidence is saved; to keep some, {_SAVE}."


def _remedies(report: Report) -> Iterator[str]:
    counts, evidence = report.counts, report.evidence
    failed = [requirement for requirement in report.requirements if not requirement.passed]
    on_verdicts = [requirement for requirement in failed if requirement.name in _ON_VERDICTS]
    # An old rejection that the budgets have room for is not what blocks the run.
    has_too_many = any(
        not own.labels_to_pass and own.name != "max-new-failures" for own in on_verdicts
    )
    for verdict, remedy in _FOR_VERDICT.items():
        pairs = report.pairs(verdict) if on_verdicts else []
        if any(has_too_many or pair.is_new for pair in pairs):
            yield remedy
    if on_verdicts or any(requirement.name == "require-complete" for requirement in failed):
        if counts.unlabelled:
            ways = "run nlsql label, or add --write-unlabelled todo.csv"
            yield f"review {count(counts.unlabelled, 'unlabelled pair')} ({ways})"
        if evidence.missing:
            yield "freeze the missing questions, or add --allow-partial to decide without them"
    yield from (_REMEDIES[own.name] for own in failed if own.name in _REMEDIES)
