"""The ladder and the bake-off as tables."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from nlsql.analysis.metrics.summary import METRICS
from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.pipeline.runs.ladder import Ablation, BakeOff, Rung, Step
from nlsql.scoring.comparison import Change
from nlsql.scoring.score import Accuracy
from nlsql.wording import count, p_value, percent, points, some

_SHOWN_GROUPS = 15
_SHOWN_IDS = 8


def _metric(key: str) -> Callable[[Rung], Cell]:
    def cell(run: Rung) -> Cell:
        value = run.measured.metrics.get(key)
        return None if value is None else METRICS[key].show(value)

    return cell


def _money(amount: float | None, sign: str = "") -> str:
    return "unknown" if amount is None else f"{amount:{sign},.6f}"


_MEASURES: dict[str, Callable[[Rung], Cell]] = {
    "first pass": _metric("first_pass_accuracy"),
    "final": _metric("final_accuracy"),
    "recall": _metric("schema_recall"),
    "tables": lambda run: None if run.tables_retrieved is None else f"{run.tables_retrieved:.1f}",
    "valid": _metric("validity_rate"),
    "P50": _metric("latency_p50_ms"),
    "P95": _metric("latency_p95_ms"),
    "tokens": _metric("tokens_p50"),
    "cost/query": lambda run: _money(run.cost_per_query),
}
_TEST_COLUMNS = ["95% interval", "fixed", "broken", "p"]


def ablation_blocks(ablation: Ablation) -> Iterator[Block]:
    """A ladder for each model, then a bake-off for each configuration that several ran."""
    configurations = {step.run.configuration for step in ablation.steps}
    is_bake_off_only = len(configurations) == 1 < len(ablation.ladders)
    if not is_bake_off_only:
        for steps in ablation.ladders.values():
            yield from _ladder(steps, ablation.min_lift)
    for bake_off in ablation.bake_offs:
        yield from _bake_off(bake_off, in_full=is_bake_off_only)
    yield Lines(list(_notes(ablation)))


def _ladder(steps: Sequence[Step], min_lift: float | None) -> Iterator[Block]:
    runs = {step.run.configuration: step.run for step in steps}
    first = steps[0].run
    yield Heading(f"Ladder of {first.model}, on {count(first.score.questions, 'question')}")
    yield _accuracies("config", runs)
    if lifts := [_lift(step, step.lift, min_lift) for step in steps if step.lift]:
        columns = ["step", "lift", *_TEST_COLUMNS, "added cost/query", "verdict"]
        yield Table(columns, lifts, "<>>>>>><")
    yield _measures("config", runs)
    if alone := [step.run for step in steps if step.run.base and not step.base]:
        yield Lines([f"{r.configuration} has no lift, since {r.base} was not run." for r in alone])


def _lift(step: Step, lift: Change, min_lift: float | None) -> list[Cell]:
    words = {
        "worse": "worse",
        "within_noise": "within noise",
        "under_threshold": f"under {(min_lift or 0) * 100:g} points",
    }
    return [
        f"{step.run.base} to {step.run.configuration}",
        *_test(lift),
        _money(step.added_cost_per_query, "+"),
        ", ".join(words[flag] for flag in step.flags) or "better",
    ]


def _test(change: Change) -> list[Cell]:
    return [
        f"~ {points(change.delta)}" if change.within_noise else points(change.delta),
        " to ".join(map(points, change.interval)),
        len(change.fixed),
        len(change.broken),
        p_value(change.p_value),
    ]


def _accuracies(title: str, runs: dict[str, Rung]) -> Table:
    def accuracy(part: Accuracy | None) -> Cell:
        return None if part is None else percent(part.accuracy)

    levels = next(iter(runs.values())).score.slices["difficulty"]
    rows = [
        [
            name,
            run.score.matched,
            accuracy(run.score),
            " to ".join(f"{limit:.1%}" for limit in run.score.interval),
            *(accuracy(run.score.slices["difficulty"].get(level)) for level in levels),
        ]
        for name, run in runs.items()
    ]
    sizes = [f"{level} ({part.questions:,})" for level, part in levels.items()]
    columns = [title, "matched", "accuracy", "95% interval", *sizes]
    return _figures(columns, rows)


def _measures(title: str, runs: dict[str, Rung]) -> Table:
    """A measure that no run has is left out."""
    cells = {label: list(map(cell, runs.values())) for label, cell in _MEASURES.items()}
    shown = {label: column for label, column in cells.items() if any(column)}
    return _figures([title, *shown], list(zip(runs, *shown.values(), strict=True)))


def _figures(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Table:
    """A column of names, and then columns of numbers."""
    return Table(columns, rows, "<".ljust(len(columns), ">"))


def _bake_off(bake_off: BakeOff, *, in_full: bool) -> Iterator[Block]:
    """`in_full` adds what the models' ladders would otherwise have shown."""
    runs = {run.model: run for run, _ in bake_off.contenders}
    leader = bake_off.contenders[0].run
    size = leader.score.questions
    yield Heading(f"Bake-off under {bake_off.configuration}, on {count(size, 'question')}")
    if in_full:
        yield _accuracies("model", runs)
        yield _measures("model", runs)
    rows = [
        [
            run.model,
            percent(run.score.accuracy),
            *(_test(gap) if gap else [None] * 5),
            *([] if in_full else [_MEASURES["P50"](run), _money(run.cost_per_query)]),
        ]
        for run, gap in bake_off.contenders
    ]
    columns = ["model", "accuracy", "gap", "95% interval", "only it", "only leader", "p"]
    columns += [] if in_full else ["P50", "cost/query"]
    yield _figures(columns, rows)
    yield from _misses(bake_off, list(runs))


def _misses(bake_off: BakeOff, models: Sequence[str]) -> Iterator[Block]:
    """The questions, grouped by who missed them."""

    def who(missed_by: Sequence[str]) -> str:
        others = [model for model in models if model not in missed_by]
        if not others:
            return "all"
        return (
            f"all but {', '.join(others)}" if len(others) < len(missed_by) else ", ".join(missed_by)
        )

    groups: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for question_id, by in bake_off.missed.items():
        groups[tuple(by)].append(question_id)
    ranked = sorted(groups, key=lambda by: (len(by) < len(models), -len(groups[by])))
    rows: list[list[Cell]] = [
        [len(groups[by]), some(groups[by], _SHOWN_IDS), who(by)] for by in ranked[:_SHOWN_GROUPS]
    ]
    if rest := sum(len(groups[by]) for by in ranked[_SHOWN_GROUPS:]):
        rows.append([rest, "see --format json", "other sets of models"])
    yield Table(["questions", "ids", "missed by"], rows, ">") if rows else Lines(["No misses."])


def _notes(ablation: Ablation) -> Iterator[str]:
    runs = [step.run for step in ablation.steps]
    first = runs[0]
    changes = [step.lift for step in ablation.steps]
    changes += [gap for bake_off in ablation.bake_offs for _, gap in bake_off.contenders]
    if any(change and change.within_noise for change in changes):
        yield "~ marks a change within noise: p is 0.05 or more, by the exact McNemar test."
    if any("latency_p50_ms" in run.measured.metrics for run in runs):
        yield "P50 and P95 are a question's latency; tokens is the median for a question."
    if unpriced := dict.fromkeys(run.model for run in runs if run.cost is None):
        yield f"Cost is unknown where a call had no price ({some(list(unpriced))})."
    if sample := first.score.frozen and first.score.frozen.sample:
        yield (
            f"A sample of {sample.size:,} of {count(sample.of, 'question')}, "
            f"seed {sample.seed}, stratified by {' and '.join(sample.by) or 'nothing'}."
        )
    if missing := first.score.missing + (sample.without_database if sample else 0):
        yield f"Missing, and not counted: {count(missing, 'question')}."
    ids = {run.model: run.pipeline.model.id for run in runs}
    named = (full if full.endswith(name) else f"{name} is {full}" for name, full in ids.items())
    yield f"{'Models' if len(ids) > 1 else 'Model'}: {', '.join(named)}"
    for signature in dict.fromkeys(run.score.signature for run in runs):
        yield f"Signature: {signature}"
