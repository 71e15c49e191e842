"""A comparison as tables."""

from collections.abc import Iterator, Sequence

from nlsql.analysis.diagnosis import MovedBucket
from nlsql.cli.views.score import flaky_lines
from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.scoring.comparison import Change, Comparison
from nlsql.scoring.explain import glossary
from nlsql.wording import count, p_value, percent, points, some, upper_bounds

_SHOWN_IDS = 40
_SHOWN_BUCKETS = 12


def comparison_blocks(comparison: Comparison, moved: Sequence[MovedBucket]) -> Iterator[Block]:
    old, new = comparison.old, comparison.new
    yield Heading(
        f"{old.name} ({percent(old.accuracy)}) to {new.name} ({percent(new.accuracy)}), "
        f"on {count(comparison.questions, 'question')}"
    )
    informed = (run.name for run in (old, new) if run.gold_informed)
    yield Lines([comparison.summary(), *upper_bounds(informed)])
    if comparison.shifts is not None:
        yield Lines(list(_on_repeats(comparison)))
    if undecided := len(comparison.undecided):
        yield Lines([f"Undecided, and so counted as no match: {count(undecided, 'question')}."])
    columns = ["questions", "fixed", "broken", "points", "95% interval", "p"]
    slices = {kind: parts for kind, parts in comparison.slices.items() if len(parts) > 1}
    for kind, parts in slices.items():
        rows = [[value, *_figures(part)] for value, part in parts.items()]
        yield Table([kind, *columns], rows, "<>>>>>>")
    yield from _moved_buckets(moved)
    lists = {
        "Fixed": comparison.fixed,
        "Broken": comparison.broken,
        "Right more often": comparison.more_often,
        "Right less often": comparison.less_often,
        "Undecided": comparison.undecided,
    }
    notes = [f"{title}: {some(names, _SHOWN_IDS)}" for title, names in lists.items() if names]
    if slices:
        notes.append("~ marks a change within noise (p of 0.05 or more).")
    if missing := max(old.missing, new.missing):
        notes.append(f"Missing from the runs, and not compared: {count(missing, 'question')}.")
    yield Lines([*notes, f"Signature: {new.signature}"])


def _on_repeats(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    yield (
        "Accuracy is the mean over repeats. Questions that match every time: "
        f"{percent(old.every_time)} to {percent(new.every_time)}."
    )
    for run in (old, new):
        yield from flaky_lines(f" ({run.name})", {q.question_id: q.repeats for q in run.flaky})


def _moved_buckets(moved: Sequence[MovedBucket]) -> Iterator[Table]:
    """The buckets whose losses moved most, from the greatest fall to the greatest rise."""
    by_size = sorted(moved, key=lambda bucket: -abs(bucket.change))
    largest = {bucket.tag for bucket in by_size[:_SHOWN_BUCKETS] if bucket.change}
    # A prompt directive aims at a pattern, so those are shown however little they moved.
    rows = [
        [tag, f"{lost} to {now_lost}", f"{now_lost - lost:+}", f"{won} to {now_won}"]
        for tag, lost, won, now_lost, now_won in moved
        if tag in largest or glossary()[tag].kind == "pattern"
    ]
    if rows:
        yield Table(
            ["tag", "wrong answers with it", "change", "right answers with it"], rows, "<>>>"
        )


def _figures(change: Change) -> list[Cell]:
    return [
        change.questions,
        len(change.fixed),
        len(change.broken),
        f"~ {points(change.delta)}" if change.within_noise else points(change.delta),
        " to ".join(map(points, change.interval)),
        p_value(change.p_value),
    ]
