"""The report for a person: the decision first, then why, then what to do next."""

from collections.abc import Iterator

from gate.advice import advice
from gate.decision import Report
from nlsql.console.document import Block, Heading, Lines, Table
from nlsql.console.escape import one_line
from nlsql.labels.tally import VERDICTS, Pair
from nlsql.wording import count, percent, some, upper_bounds

_SHOWN_PAIRS = 8
_CANDIDATE_WIDTH = 56
_SOURCES = {
    "labels": "from labels",
    "execution": "from execution",
    "carry_over": "from a label on the same result",
    "judge": "model-labelled",
}


def report_blocks(report: Report) -> Iterator[Block]:
    yield from decision_blocks(report)
    yield from figure_blocks(report)
    yield from advice_blocks(report)


def decision_blocks(report: Report) -> Iterator[Block]:
    yield Heading(headline(report))
    yield Lines(upper_bounds([report.name] if report.evidence.tally.gold_informed else []))
    if report.requirements:
        rows = [["pass" if r.passed else "FAIL", r.name, r.detail] for r in report.requirements]
        yield Table(["", "", ""], rows)
    else:
        obstacles = ", ".join(report.evidence.obstacles(to_release=True))
        state = f"not release-ready, because of {obstacles}" if obstacles else "release-ready"
        yield Lines([f"The run is {state}."])
    if report.evidence.changes:
        yield Lines([f"Since the baseline: {report.evidence.changes.summary()}."])
    on_models = report.evidence.tally.on_models(is_trusted=report.evidence.policy.trust_judge)
    yield Lines([*on_models, *(audit.summary() for audit in report.evidence.audits)])


def figure_blocks(report: Report) -> Iterator[Block]:
    yield _verdicts(report)
    yield Lines(list(_summary(report)))
    yield from _pairs(report, "rejected", "Rejected")
    yield from _pairs(report, "no_data", "The reviewer could not tell (no_data)")
    yield from _pairs(report, "unlabelled", "Label next")
    yield Lines([f"Signature: {report.evidence.tally.signature}"])


def advice_blocks(report: Report) -> Iterator[Block]:
    yield Lines(list(advice(report)))


def headline(report: Report) -> str:
    """Says whether to ship."""
    run = report.name + (f" ({report.system_version})" if report.system_version else "")
    asked = len(report.requirements)
    if not asked:
        return f"NO DECISION: nothing was required of {run}"
    every = {1: "its requirement", 2: "both requirements"}.get(asked, f"all {asked} requirements")
    wants_ready = report.evidence.policy.require_release_ready
    if report.passed:
        state = "is release-ready" if wants_ready and asked == 1 else f"meets {every}"
        flaws = ", ".join(report.evidence.obstacles(to_release=True))
        return f"PASSED: {run} {state}" + (f" (despite {flaws})" if flaws else "")
    if wants_ready and not report.counts.release_ready:
        return f"BLOCKED: {run} is not release-ready"
    failed = sum(not requirement.passed for requirement in report.requirements)
    which = every if failed == asked else f"{failed} of {asked} requirements"
    return f"BLOCKED: {run} fails {which}"


def _verdicts(report: Report) -> Table:
    tally = report.evidence.tally
    rows = [(verdict, tally.number(verdict=verdict), tally.why(verdict)) for verdict in VERDICTS]
    return Table(["verdict", "pairs", "why"], rows, "<>")


def _summary(report: Report) -> Iterator[str]:
    tally = report.evidence.tally
    yield from report.counts.summary()
    if report.precision_at_k is not None:
        yield f"Precision@{report.evidence.policy.top_k}: {percent(report.precision_at_k)}."
    if repeats := report.evidence.repeats:
        yield repeats.summary()
    if baseline := report.evidence.baseline:
        yield f"Against {baseline.old.name}: {baseline.summary()}"
    sources = report.sources
    counted = (f"{sources[key]:,} {source}" for key, source in _SOURCES.items() if sources[key])
    yield f"Verdicts: {', '.join(counted) or 'none yet'}."
    if changed := tally.number(result_changed=True):
        names = list({pair.question_id: None for pair in tally.listed if pair.result_changed})
        yield (
            f"The result has changed since it was labelled for {count(changed, 'pair')} "
            f"({some(names)}). The labels still count, unless you add --stale-on-result-change."
        )


def _pairs(report: Report, verdict: str, title: str) -> Iterator[Block]:
    pairs, total = report.pairs(verdict)[:_SHOWN_PAIRS], getattr(report.counts, verdict)
    if pairs:
        yield Heading(f"{title} (first {len(pairs)} of {total:,})" if total > len(pairs) else title)
        yield Table(["question", "why", "candidate"], [pair_row(pair) for pair in pairs])


def pair_row(pair: Pair) -> list[str]:
    marks = [", critical"] * (pair.severity == "critical") + [", new"] * pair.is_new
    why = one_line(pair.why, _CANDIDATE_WIDTH) + "".join(marks)
    prose = None if pair.is_private else pair.text
    candidate = pair.sql or prose or pair.candidate_id or f"({pair.result})"
    return [one_line(pair.question_id, 40), why, one_line(candidate, _CANDIDATE_WIDTH)]
