"""A ceiling as tables and examples."""

from collections.abc import Iterator, Sequence

from nlsql.analysis.ceiling.gains import Ceiling, Gain
from nlsql.console.document import Block, Cell, Code, Heading, Lines, Table
from nlsql.wording import count, percent, points, some, upper_bounds

_SHOWN_IDS = 12
_FIGURES = ("fitted", "fixed", "broken", "net")


def ceiling_blocks(ceiling: Ceiling, examples: int) -> Iterator[Block]:
    """The rankings, then each rewrite that moved a verdict, with `examples` of each direction."""
    runs = ceiling.runs[0] if len(ceiling.runs) == 1 else count(len(ceiling.runs), "run")
    yield Heading(
        f"{runs}: {ceiling.matched:,} of {ceiling.questions:,} matched "
        f"({percent(ceiling.matched / ceiling.questions)})"
    )
    yield Lines(upper_bounds(ceiling.gold_informed))
    if ceiling.rewrites:
        yield _ranking("rewrite", ceiling.rewrites, ceiling)
    if ceiling.bounds:
        yield Heading("Bounds: these see the gold, so no system can apply them")
        yield _ranking("bound", ceiling.bounds, ceiling)
    yield Lines(["Each is tried alone, on wins as well as losses. Their gains do not add up."])
    for kind, gains in (("", ceiling.rewrites), (" (sees the gold)", ceiling.bounds)):
        for gain in gains:
            if gain.fixed or gain.broken or gain.unstable:
                yield Heading(
                    f"{gain.name}{kind}: {len(gain.fixed):,} fixed, {len(gain.broken):,} broken"
                )
                yield from _details(gain, examples, is_bound=bool(kind))


def _figures(gain: Gain) -> list[Cell]:
    return [gain.fitted, len(gain.fixed), len(gain.broken), f"{gain.net:+,}" if gain.net else 0]


def _ranking(kind: str, gains: Sequence[Gain], ceiling: Ceiling) -> Table:
    rows = [
        [
            gain.name,
            *_figures(gain),
            points(gain.net / ceiling.questions) if gain.net else None,
            percent((ceiling.matched + gain.net) / ceiling.questions),
        ]
        for gain in gains
    ]
    return Table([kind, *_FIGURES, "points", "accuracy"], rows, "<>>>>>>")


def _details(gain: Gain, examples: int, *, is_bound: bool) -> Iterator[Block]:
    notes = []
    if gain.directive:
        label = "Directive" if gain.net > 0 else "Directive, which would not pay here"
        notes.append(gain.directive if is_bound else f"{label}: {gain.directive}")
    lists = {"Fixed": gain.fixed, "Broken": gain.broken} if len(gain.runs) == 1 else {}
    lists["Unstable, and not counted"] = gain.unstable
    notes += [f"{title}: {some(names, _SHOWN_IDS)}" for title, names in lists.items() if names]
    if notes:
        yield Lines(notes)
    if len(gain.runs) > 1:
        parts = {run: gain.in_run(run) for run in gain.runs}
        rows = [[run, *_figures(part)] for run, part in parts.items() if part.fitted]
        yield Table(["run", *_FIGURES], rows, "<>>>>")
    for effect in ("fixed", "broken"):
        trials = [trial for trial in gain.trials if trial.effect == effect]
        # The shortest show the change best.
        for trial in sorted(trials, key=lambda trial: len(trial.before))[:examples]:
            moved = f"{trial.old_outcome} to {trial.new_outcome}"
            yield Lines([f"Question {gain.id_of(trial)}, {effect} ({moved}):"])
            yield Code(f"-- before\n{trial.before.strip()}\n-- after\n{trial.after.strip()}")
