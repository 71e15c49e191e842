"""Scores as tables."""

from collections.abc import Iterator, Sequence

from nlsql.console.document import Block, Cell, Lines, Table
from nlsql.scoring.score import OUTCOMES, SLICES, Accuracy, Score, slice_order
from nlsql.wording import count, percent, upper_bounds

_WEAKNESSES = {
    "empty": "empty or only NULL",
    "no_table": "reading no table",
    "duplicates": "with other duplicates",
    "order": "in another order",
}


def score_blocks(
    scores: Sequence[Score], by: Sequence[str], *, unasked_slices: bool = True
) -> Iterator[Block]:
    """One row a run, then the slices in `by`; a lone run shows every slice that divides it."""
    usual = {"mismatch", "pred_error"}
    shown = [o for o in OUTCOMES[1:] if o in usual or any(run.outcomes[o] for run in scores)]
    graded = ["score"] * any(run.score is not None for run in scores)
    probed = ["suspect", "without them"] * any(map(_was_probed, scores))
    rows = [
        [
            run.name,
            *[percent(run.score)] * len(graded),
            *accuracy_figures(run),
            *_suspect_figures(run)[: len(probed)],
            sum(run.weak.values()),
            *(run.outcomes[outcome] for outcome in shown),
        ]
        for run in scores
    ]
    columns = ["run", *graded, "matched", "accuracy", "95% interval", *probed, "weak", *shown]
    yield Table(columns, rows, "<" + ">" * len(columns[1:]))
    if unasked_slices and not by and len(scores) == 1:
        by = [kind for kind in SLICES if len(scores[0].slices[kind]) > 1]
    for kind in by:
        yield slice_table(scores, kind)
    yield Lines(list(_notes(scores)))


def _was_probed(run: Score) -> bool:
    return bool(run.suspect) or bool(run.frozen and run.frozen.probe)


def _suspect_figures(run: Score) -> list[Cell]:
    figures: list[Cell] = [run.suspect, percent(run.without_suspects.accuracy)]
    return figures if _was_probed(run) else [None, None]


def score_sheet(scores: Sequence[Score], by: Sequence[str]) -> Table:
    """One row a run, and one for each of its slices in `by`."""

    def numbers(part: Accuracy) -> list[Cell]:
        return [part.questions, part.matched, part.accuracy, *part.interval]

    totals = ["weak", "suspect", *OUTCOMES, "missing", "score", "signature"]
    rows: list[list[Cell]] = []
    for run in scores:
        counts = [sum(run.weak.values()), run.suspect, *run.outcomes.values(), run.missing]
        rows.append([run.name, *numbers(run), *counts, run.score, run.signature, None, None])
        for kind in by:
            for value, part in run.slices[kind].items():
                rows.append([run.name, *numbers(part), *[None] * len(totals), kind, value])
    figures = ["questions", "matched", "accuracy", "interval_low", "interval_high"]
    return Table(["run", *figures, *totals, "slice", "value"], rows)


def accuracy_figures(part: Accuracy) -> list[Cell]:
    low, high = part.interval
    return [
        f"{part.matched:,} of {part.questions:,}",
        "at most " * (isinstance(part, Score) and part.gold_informed) + percent(part.accuracy),
        f"{low:.1%} to {high:.1%}",
    ]


def slice_table(scores: Sequence[Score], kind: str) -> Table:
    if len(scores) == 1:
        rows = [[value, *accuracy_figures(part)] for value, part in scores[0].slices[kind].items()]
        return Table([kind, "matched", "accuracy", "95% interval"], rows, "<>>>")

    def cell(part: Accuracy | None) -> Cell:
        return None if part is None else f"{percent(part.accuracy)} of {part.questions:,}"

    values = sorted({value for run in scores for value in run.slices[kind]}, key=slice_order)
    rows = [[run.name, *(cell(run.slices[kind].get(value)) for value in values)] for run in scores]
    return Table([f"by {kind}", *values], rows, "<" + ">" * len(values))


def _notes(scores: Sequence[Score]) -> Iterator[str]:
    def subject(names: Sequence[str]) -> str:
        return "" if len(names) == len(scores) else f" ({', '.join(names)})"

    yield from upper_bounds(run.name for run in scores if run.gold_informed)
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
