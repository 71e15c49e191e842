"""The report for a person: the decision first, then why, then what to do next."""

from collections.abc import Iterator

from gate.decision import Report
from nlsql.console.document import Block, Heading, Lines, Table
from nlsql.console.escape import one_line
from nlsql.labels.tally import VERDICTS, Pair
from nlsql.wording import count, percent, some, upper_bounds

_SHOWN_PAIRS = 8
_SHOWN_SUGGESTIONS = 3
_CANDIDATE_WIDTH = 56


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
    obstacles = report.evidence.obstacles(to_release=True)
    if obstacles and not report.evidence.policy.require_release_ready:
        yield Lines([f"Not ready because of {', '.join(obstacles)}."])
    if report.evidence.changes:
        yield Lines([f"Since the baseline: {report.evidence.changes.summary()}."])
    on_models = report.evidence.tally.on_models(is_trusted=report.evidence.policy.trust_judge)
    yield Lines([*on_models, *(audit.summary() for audit in report.evidence.audits)])


def figure_blocks(report: Report) -> Iterator[Block]:
    yield _verdicts(report)
    yield Lines(list(_summary(report)))
    yield from _pairs(report, "rejected", "Rejected")
    yield from _pairs(report, "no_data", "No data")
    yield from _pairs(report, "unlabelled", "Label next")


def advice_blocks(report: Report) -> Iterator[Block]:
    yield Lines([*_advice(report), f"Signature: {report.evidence.tally.signature}"])


def headline(report: Report) -> str:
    version = f" ({report.system_version})" if report.system_version else ""
    run, is_ready = report.name + version, report.counts.release_ready
    if not report.requirements:
        return f"{run} is {'release-ready' if is_ready else 'not release-ready'}"
    if report.passed:
        state = (
            "is release-ready" if is_ready else "meets its requirements, but is not release-ready"
        )
        return f"PASSED: {run} {state}"
    return f"BLOCKED: {run} {'fails a requirement' if is_ready else 'is not release-ready'}"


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
    by_models = f", {sources['judge']:,} model-labelled" if sources["judge"] else ""
    yield (
        f"Verdicts: {sources['labels']:,} from labels, {sources['execution']:,} from execution, "
        f"{sources['carry_over']:,} from carry-over{by_models}."
    )
    if changed := tally.number(result_changed=True):
        names = list({pair.question_id: None for pair in tally.listed if pair.result_changed})
        yield (
            f"The result has changed since it was labelled for {count(changed, 'pair')} "
            f"({some(names)}); --stale-on-result-change asks for new labels."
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


def _advice(report: Report) -> Iterator[str]:
    for words, pairs in report.evidence.tally.would_accept[:_SHOWN_SUGGESTIONS]:
        if pairs > 1:
            ways = " and ".join(words)
            yield f"{pairs:,} differ only in {ways}: add --accept {','.join(words)}"
    if report.counts.unlabelled:
        yield "To label the rest, add --write-unlabelled todo.csv, or run nlsql label."
    if report.evidence.missing:
        yield "To decide without the missing questions, add --allow-partial."
    if report.counts.release_ready and report.passed and not report.evidence.is_bundled:
        yield "No evidence is saved. To release, add --bundle, --system-version and --contract."
