"""A diagnosis as tables, and one question in full."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import json, structs, to_builtins

from nlsql.analysis.diagnosis import Bucket, Diagnosis
from nlsql.cli.views.score import flaky_lines
from nlsql.console.document import Block, Cell, Code, Heading, Lines, Table
from nlsql.scoring.explain import Explanation, Line, glossary, read_faults
from nlsql.scoring.score import is_flaky
from nlsql.wording import DOES, EXPECTED, count, of_repeats, percent, some, upper_bounds

_SECTIONS = {
    "pattern": "Patterns in the SQL (suspect those that only losses have)",
    "result": "How the results differ",
    "structure": "How the SQL differs from the gold",
}
_FOOTNOTES = [
    "A loss does not match, and a win does. gain estimates the matches that a fix would add.",
    "nlsql diagnose --question ID shows one question; nlsql ceiling measures a fix.",
]
_ANSWER_KEYS = (
    *("run", "question_id", "question", "outcome", "cause", "error", "tags", "component_f1"),
    *("findings", "gold_lines", "pred_lines"),
)
_SUITE_KEYS = ("expect", "earlier_questions", "kind", "text", "reads")
_CAUSES_BY_RUN = 4


def diagnosis_blocks(diagnosis: Diagnosis, top: int) -> Iterator[Block]:
    """`top` rows of each table."""
    runs, causes = diagnosis.runs, diagnosis.causes
    answers, losses = sum(len(run.questions) for run in runs), sum(causes.values())
    subject = runs[0].name if len(runs) == 1 else count(len(runs), "run")
    has_repeats = any(question.repeats for run in runs for question in run.questions)
    noun = "question" if has_repeats else "answer"
    yield Heading(f"{subject}: {losses:,} of {count(answers, noun)} did not match")
    if has_repeats:
        yield Lines(list(_on_repeats(diagnosis)))
    yield Lines(upper_bounds(run.name for run in runs if run.gold_informed))
    if not losses:
        return
    failures = diagnosis.failures
    rows: list[list[Cell]] = []
    for cause, lost in list(causes.items())[:top]:
        examples = _ids([name for name, by_run in failures.items() if cause in by_run.values()])
        rows.append([cause, lost, percent(lost / losses), glossary()[cause].meaning, examples])
    if rest := sum(list(causes.values())[top:]):
        rows.append([f"({len(causes) - top} more)", rest, percent(rest / losses), "", ""])
    yield Table(["main cause", "losses", "share", "meaning", "examples"], rows, "<>>")
    for kind, title in _SECTIONS.items():
        if found := [b for b in diagnosis.buckets if b.kind == kind and b.losses][:top]:
            yield Heading(title)
            columns = ["tag", "losses", "wins", "gold", "gain", "examples"]
            yield Table(columns, [_bucket_row(bucket) for bucket in found], "<>>>>")
    if len(runs) > 1:
        yield from _by_run(diagnosis, top)
    yield Lines(_FOOTNOTES)


def _on_repeats(diagnosis: Diagnosis) -> Iterator[str]:
    yield "A question is lost if any repeat is, and its worst repeat gives the cause."
    for run in diagnosis.runs:
        flaky = {q.question_id: q.repeats for q in run.questions if is_flaky(q.repeats)}
        yield from flaky_lines(f" ({run.name})" if len(diagnosis.runs) > 1 else "", flaky)


def _ids(examples: Sequence[str]) -> str:
    return ", ".join(examples[:3])


def _bucket_row(bucket: Bucket) -> list[Cell]:
    gold = None if bucket.kind == "result" else bucket.gold
    gain = f"{bucket.gain:.1f}"
    return [bucket.tag, bucket.losses, bucket.wins, gold, gain, _ids(bucket.examples)]


def _by_run(diagnosis: Diagnosis, top: int) -> Iterator[Block]:
    failures = diagnosis.failures
    rows: list[list[Cell]] = []
    for number, run in enumerate(diagnosis.runs, 1):
        causes = Counter(question.cause for question in run.questions if question.cause)
        main = ", ".join(f"{cause} {n}" for cause, n in causes.most_common(_CAUSES_BY_RUN))
        alone = sum(set(lost) == {run.name} for lost in failures.values())
        rows.append([number, run.name, causes.total(), alone, main])
    yield Heading("Which run failed how")
    yield Table(["", "run", "losses", "alone", "main causes"], rows, "><>>")

    hardest = sorted(failures, key=lambda name: -len(failures[name]))[:top]
    has = [{question.question_id for question in run.questions} for run in diagnosis.runs]
    rows = []
    for name in hardest:
        marks = [
            "x" if run.name in failures[name] else "." if name in own else ""
            for run, own in zip(diagnosis.runs, has, strict=True)
        ]
        rows.append([name, *marks, Counter(failures[name].values()).most_common(1)[0][0]])
    total = count(len(failures), "question")
    yield Heading(f"Which run failed where (x), for {len(hardest)} of {total}")
    numbers = map(str, range(1, len(diagnosis.runs) + 1))
    yield Table(["question", *numbers, "commonest cause"], rows)


def question_blocks(diagnosis: Diagnosis) -> Iterator[Block]:
    first = diagnosis.runs[0].questions[0]
    yield Heading(f"Question {first.question_id}")
    evidence = first.evidence and f"Evidence: {first.evidence}"
    earlier = [f"Earlier: {text}" for text in first.earlier_questions]
    expected = first.expect and f"Expected: {EXPECTED[first.expect]}."
    yield Lines(list(filter(None, [*earlier, first.question, evidence, expected])))
    for run in diagnosis.runs:
        alike: dict[bytes, list[Explanation]] = {}
        for answer in run.questions:
            alike.setdefault(json.encode(structs.replace(answer, rank=0)), []).append(answer)
        for answer, *others in alike.values():
            times = answer.repeats and of_repeats(1 + len(others), len(answer.repeats))
            yield from _answer_blocks(f"{run.name}, {times}" if times else run.name, answer)


def _answer_blocks(name: str, answer: Explanation) -> Iterator[Block]:
    detail = answer.cause or (answer.weakness and f"weak: {answer.weakness}")
    title = f"{name}: {answer.outcome}"
    yield Heading(title if detail in (None, answer.outcome) else f"{title} ({detail})")
    notes = [answer.summary, answer.error and f"Error: {answer.error}"]
    if answer.differences:
        f1 = "" if answer.component_f1 is None else f" Component F1: {answer.component_f1:.2f}."
        notes.append(f"Differences, marked >: {some(answer.differences, 20)}.{f1}")
    if answer.reads:
        notes += read_faults(answer.reads)
    yield Lines(list(filter(None, notes)))
    if answer.text or answer.kind:
        yield Heading(f"The reply {DOES[answer.kind] if answer.kind else 'says'}")
    if answer.text:
        yield Code(answer.text)
    sides = [
        ("Gold", answer.gold_lines, answer.gold_row_count),
        ("Prediction", answer.pred_lines, answer.pred_row_count),
    ]
    for title, lines, rows in sides:
        if lines:
            yield Heading(title if rows is None else f"{title}: {count(rows, 'row')}")
            yield Code("\n".join(map(_marked, lines)))
    for finding in answer.findings:
        yield Heading(f"{finding.tag}: {glossary()[finding.tag].meaning}")
        shown = [f"gold  {row}" for row in finding.gold_rows]
        if shown := shown + [f"pred  {row}" for row in finding.pred_rows]:
            yield Code("\n".join(shown))


def _marked(line: Line) -> str:
    return f"{'>' if line.marked else ' '} {'  ' * line.indent}{line.text}"


def question_json(diagnosis: Diagnosis) -> dict[str, object]:
    def described(name: str, answer: Explanation) -> dict[str, object]:
        fields = to_builtins(answer) | {"run": name, "tags": sorted(answer.tags)}
        of_suite = {key: fields[key] for key in _SUITE_KEYS if fields[key]}
        repeat = {"repeat": answer.rank} if answer.repeats else {}
        return {key: fields[key] for key in _ANSWER_KEYS} | of_suite | repeat

    answers = [described(run.name, answer) for run in diagnosis.runs for answer in run.questions]
    return {**diagnosis.to_dict(), "answers": answers}
