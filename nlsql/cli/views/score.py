"""Scores as tables."""

from collections.abc import Iterator, Mapping, Sequence

from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.scoring.rules import RuleDependent
from nlsql.scoring.score import OUTCOMES, SLICES, Accuracy, Score, slice_order
from nlsql.wording import count, percent, some, upper_bounds

_SHOWN_DEPENDENT = 30
_ACCURACY_COLUMNS = ("matched", "accuracy", "95% interval")
_WITH_REPEATS = {"matched": "every time", "accuracy": "mean"}
_SHOWN_FLAKY = 20
_WEAKNESSES = {
    "empty": "empty or only NULL",
    "no_table": "reading no table",
    "zero": "with only zeros",
    "tolerance": "only within the tolerance",
    "duplicates": "only if duplicate rows are ignored",
    "order": "in another order",
}


def score_blocks(
    scores: Sequence[Score], by: Sequence[str], *, unasked_slices: bool = True
) -> Iterator[Block]:
    """One row a run, then the slices in `by`; a lone run shows every slice that divides it."""
    usual = {"mismatch", "pred_error"}
    shown = [o for o in OUTCOMES[1:] if o in usual or any(run.outcomes[o] for run in scores)]
    graded = ["score"] if any(run.score is not None for run in scores) else []
    probed = ["suspect", "without them"] if any(map(_was_probed, scores)) else []
    flaky = ["flaky"] if any(run.repeats for run in scores) else []
    columns = ["run", *graded, *_ACCURACY_COLUMNS, *flaky, *probed, "weak", *shown]
    rows = [[cells.get(column) for column in columns] for cells in map(_score_cells, scores)]
    yield Table(_titles(columns, scores), rows, "<" + ">" * len(columns[1:]))
    if unasked_slices and not by and len(scores) == 1:
        by = [kind for kind in SLICES if len(scores[0].slices[kind]) > 1]
    for kind in by:
        yield slice_table(scores, kind)
    yield Lines(list(_notes(scores)))


def _titles(columns: Sequence[str], scores: Sequence[Score]) -> list[str]:
    renamed = _WITH_REPEATS if any(run.repeats for run in scores) else {}
    return [renamed.get(column, column) for column in columns]


def _was_probed(run: Score) -> bool:
    return bool(run.suspect) or bool(run.frozen and run.frozen.probe)


def _score_cells(run: Score) -> dict[str, Cell]:
    cells: dict[str, Cell] = dict(zip(_ACCURACY_COLUMNS, accuracy_figures(run), strict=True))
    cells.update(run.outcomes, run=run.name, score=percent(run.score), weak=sum(run.weak.values()))
    if run.repeats:
        cells["flaky"] = len(run.flaky)
    if _was_probed(run):
        cells |= {"suspect": run.suspect, "without them": percent(run.without_suspects.accuracy)}
    return cells


def score_sheet(scores: Sequence[Score], by: Sequence[str]) -> Table:
    """One row a run, and one for each of its slices in `by`."""

    def numbers(part: Accuracy) -> list[Cell]:
        every_time = [part.every_time] * len(repeated)
        return [part.questions, part.matched, part.accuracy, *part.interval, *every_time]

    repeated = ["every_time"] if any(run.repeats for run in scores) else []
    totals = ["weak", "suspect", *OUTCOMES, "missing", "score", "signature"]
    rows: list[list[Cell]] = []
    for run in scores:
        counts = [sum(run.weak.values()), run.suspect, *run.outcomes.values(), run.missing]
        rows.append([run.name, *numbers(run), *counts, run.score, run.signature, None, None])
        for kind in by:
            for value, part in run.slices[kind].items():
                rows.append([run.name, *numbers(part), *[None] * len(totals), kind, value])
    figures = ["questions", "matched", "accuracy", "interval_low", "interval_high", *repeated]
    return Table(["run", *figures, *totals, "slice", "value"], rows)


def accuracy_figures(part: Accuracy) -> list[Cell]:
    low, high = part.interval
    accuracy = percent(part.accuracy)
    if isinstance(part, Score) and part.gold_informed:
        accuracy = f"at most {accuracy}"
    share = f" ({percent(part.every_time)})" if part.repeats else ""
    return [f"{part.matched:,} of {part.questions:,}{share}", accuracy, f"{low:.1%} to {high:.1%}"]


def slice_table(scores: Sequence[Score], kind: str) -> Table:
    if len(scores) == 1:
        rows = [[value, *accuracy_figures(part)] for value, part in scores[0].slices[kind].items()]
        return Table([kind, *_titles(_ACCURACY_COLUMNS, scores)], rows, "<>>>")

    def cell(part: Accuracy | None) -> Cell:
        return None if part is None else f"{percent(part.accuracy)} of {part.questions:,}"

    values = sorted({value for run in scores for value in run.slices[kind]}, key=slice_order)
    rows = [[run.name, *(cell(run.slices[kind].get(value)) for value in values)] for run in scores]
    return Table([f"by {kind}", *values], rows, "<" + ">" * len(values))


def rules_blocks(
    runs: Sequence[Sequence[Score]], dependent: Sequence[RuleDependent]
) -> Iterator[Block]:
    """Each of `runs` is one snapshot's scores, one for each rule."""

    def cell(run: Score) -> Cell:
        matched = f"{run.matched:,} ({percent(run.accuracy)})"
        if run.repeats:
            matched = f"mean {percent(run.accuracy)}"
        return matched if run.score is None else f"score {percent(run.score)}"

    rules = [run.rule for run in runs[0]]
    rows = [[scores[0].name, scores[0].questions, *map(cell, scores)] for scores in runs]
    yield Table(["run", "questions", *rules], rows, "<" + ">" * (len(rules) + 1))
    yield Lines(upper_bounds(run.name for run, *_ in runs if run.gold_informed))
    listed = [[q.run, q.question_id, *q.outcomes.values()] for q in dependent[:_SHOWN_DEPENDENT]]
    more = f" (the first {len(listed)}; JSON has all)" if len(listed) < len(dependent) else ""
    yield Heading(f"The verdict depends on the rule for {count(len(dependent), 'answer')}{more}")
    if listed:
        yield Table(["run", "question", *rules], listed)
    signatures = dict.fromkeys(run.signature for scores in runs for run in scores)
    yield Lines([f"Signature: {signature}" for signature in signatures])


def flaky_lines(subject: str, flaky: Mapping[str, Sequence[str]]) -> list[str]:
    """`flaky` holds the outcomes of each flaky question's repeats."""
    named = [f"{name} ({own.count('match')} of {len(own)} match)" for name, own in flaky.items()]
    return [f"Flaky{subject}: {some(named, _SHOWN_FLAKY)}"] if named else []


def _notes(scores: Sequence[Score]) -> Iterator[str]:
    def subject(names: Sequence[str]) -> str:
        return "" if len(names) == len(scores) else f" ({', '.join(names)})"

    yield from upper_bounds(run.name for run in scores if run.gold_informed)
    if any(run.repeats for run in scores):
        yield (
            "The mean and its interval are over all repeats. Outcomes count each question once, "
            "by its worst repeat."
        )
    for run in scores:
        yield from flaky_lines(subject([run.name]), {q.question_id: q.repeats for q in run.flaky})
    if len(scores) == 1 and any(scores[0].weak.values()):
        causes = [f"{n:,} {_WEAKNESSES[cause]}" for cause, n in scores[0].weak.items() if n]
        yield f"Weak matches, which count as matched: {', '.join(causes)}."
    if any(run.suspect for run in scores):
        yield "A suspect match differs from its gold on other data. It counts as matched."
    for missing in dict.fromkeys(run.missing for run in scores if run.missing):
        names = [run.name for run in scores if run.missing == missing]
        yield f"Missing, and not counted{subject(names)}: {count(missing, 'question')}."
    signatures = dict.fromkeys(run.signature for run in scores)
    if len(signatures) > 1:
        yield "These runs have different signatures, so their scores are not comparable."
    for signature in signatures:
        names = [run.name for run in scores if run.signature == signature]
        yield f"Signature{subject(names)}: {signature}"
