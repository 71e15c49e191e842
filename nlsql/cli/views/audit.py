"""An audit, and the verdicts that moved, as tables."""

from collections.abc import Iterator

from nlsql.analysis.audit.archive import Audit, Disagreement
from nlsql.analysis.audit.moves import Moves
from nlsql.console.document import Block, Cell, Heading, Lines, Table
from nlsql.wording import count, percent, some, upper_bounds


def audit_blocks(audit: Audit) -> Iterator[Block]:
    run = audit.score
    yield Heading(f"{run.name}, on {count(run.questions, 'question')}")
    figures = {"stored": audit.stored, "true": audit.true}
    rows: list[list[Cell]] = [[name, n, percent(n / run.questions)] for name, n in figures.items()]
    yield Table(["", "matched", "accuracy"], rows, "<>>")
    for stored, title in ((True, "a match, but is not"), (False, "wrong, but is a match")):
        if details := [detail for detail in audit.details if detail.stored == stored]:
            yield Heading(f"Stored as {title}: {len(details):,}")
            yield Table(["question", "reason", "why"], list(map(_disagreement_row, details)))
    notes = [] if audit.details else ["Every stored verdict that was checked is the true one."]
    notes += upper_bounds([run.name] if run.gold_informed else [])
    if failed := run.outcomes["gold_error"]:
        notes.append(f"The gold fails on {count(failed, 'question')}, which nothing can match.")
    if undecided := run.outcomes["undecided"]:
        notes.append(f"No results to compare, and so no match: {count(undecided, 'question')}.")
    if run.missing:
        notes.append(f"Missing, and not checked: {count(run.missing, 'question')}.")
    yield Lines([*notes, f"Signature: {run.signature}"])


def _disagreement_row(detail: Disagreement) -> list[Cell]:
    why = detail.explanation
    if detail.stored and detail.other_gold:
        why += " The archive was judged against other gold."
    return [detail.question_id, detail.reason, why]


def moves_blocks(name: str, moves: Moves) -> Iterator[Block]:
    yield Heading(f"{name}, frozen again")
    summary = [
        f"Matched {moves.matched_before:,} of {moves.questions:,} before, and "
        f"{moves.matched_after:,} now. The gold's result changed for "
        f"{count(len(moves.gold_result_changed), 'question')}."
    ]
    if moves.dropped:
        summary.append(f"No longer in the run: {some(moves.dropped, 20)}.")
    if not moves.moved:
        summary.append("No verdict moved on a question that is worded as before.")
    yield Lines(summary)
    sections = {
        "Verdicts that moved": moves.moved,
        "Reworded since the system answered, so ask again": moves.reworded,
    }
    for title, listed in sections.items():
        if rows := [[m.question_id, m.before, m.after, ", ".join(m.changed)] for m in listed]:
            yield Heading(f"{title}: {len(rows):,}")
            yield Table(["question", "before", "after", "changed"], rows)
