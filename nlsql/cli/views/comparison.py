"""A comparison as tables."""

from collections.abc import Iterable, Iterator

from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.scoring.comparison import Change, Comparison
from nlsql.wording import count, p_value, percent, points, some, upper_bounds

_SHOWN_IDS = 40


def comparison_blocks(comparison: Comparison, buckets: Iterable[Block]) -> Iterator[Block]:
    old, new = comparison.old, comparison.new
    yield Heading(
        f"{old.name} ({percent(old.accuracy)}) to {new.name} ({percent(new.accuracy)}), "
        f"on {count(comparison.questions, 'question')}"
    )
    informed = (run.name for run in (old, new) if run.gold_informed)
    yield Lines([comparison.summary(), *upper_bounds(informed)])
    if undecided := len(comparison.undecided):
        yield Lines([f"Undecided, and so counted as no match: {count(undecided, 'question')}."])
    columns = ["questions", "fixed", "broken", "points", "95% interval", "p"]
    for kind, parts in comparison.slices.items():
        if len(parts) > 1:
            rows = [[value, *_figures(part)] for value, part in parts.items()]
            yield Table([kind, *columns], rows, "<>>>>>>")
    yield from buckets
    lists = {
        "Fixed": comparison.fixed,
        "Broken": comparison.broken,
        "Undecided": comparison.undecided,
    }
    notes = [f"{title}: {some(names, _SHOWN_IDS)}" for title, names in lists.items() if names]
    if any(len(parts) > 1 for parts in comparison.slices.values()):
        notes.append("~ marks a change within noise (p of 0.05 or more).")
    if missing := max(old.missing, new.missing):
        notes.append(f"Missing from the runs, and not compared: {count(missing, 'question')}.")
    yield Lines([*notes, f"Signature: {new.signature}"])


def _figures(change: Change) -> list[Cell]:
    return [
        change.questions,
        len(change.fixed),
        len(change.broken),
        "~ " * change.within_noise + points(change.delta),
        " to ".join(map(points, change.interval)),
        p_value(change.p_value),
    ]
