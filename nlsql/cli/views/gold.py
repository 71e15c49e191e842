"""The findings on the gold as a summary, and then one question after another."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from nlsql.analysis.gold.checks import CHECKS
from nlsql.analysis.gold.findings import LIKELIHOODS, Exhibit, Finding, GoldCheck
from nlsql.console.document import Block, Cell, Code, Heading, Lines, Table
from nlsql.console.escape import one_line
from nlsql.snapshot.notes import to_json
from nlsql.wording import count, some

_CELL_WIDTH = 48


def gold_blocks(check: GoldCheck, top: int) -> Iterator[Block]:
    """The summary, and the findings of the first `top` questions."""
    questions = [list(own) for _, own in groupby(check.findings, lambda f: f.question_id)]
    runs = f", beside {count(len(check.runs), 'run')}" if check.runs else ""
    found = f"Findings on {len(questions):,} of" if questions else "No problem found in"
    yield Heading(f"{found} {count(check.questions, 'question')}{runs}")
    if questions:
        yield _summary(check.findings)
    notes = {
        "Left out, with no database or no gold": check.skipped,
        "Not parsed, so checked only by their results": check.unparsed,
        "With a check that could not be finished": check.inconclusive,
    }
    yield Lines(
        [
            f"{note}: {count(len(ids), 'question')} ({some(ids)})"
            for note, ids in notes.items()
            if ids
        ]
    )
    for rank, findings in enumerate(questions[:top], start=1):
        yield from _question(rank, findings)
    if more := len(questions[top:]):
        yield Lines([f"Not shown: {count(more, 'question')}. Raise --top, or use --format json."])


def _summary(findings: Sequence[Finding]) -> Table:
    """A question counts once for each kind, at its likeliest."""
    likeliest = {(f.question_id, f.kind): f.likelihood for f in reversed(findings)}
    counts = Counter((kind, likelihood) for (_, kind), likelihood in likeliest.items())
    rows: list[list[Cell]] = [
        [kind, *(counts[kind, likelihood] or None for likelihood in LIKELIHOODS), check.meaning]
        for kind, check in CHECKS.items()
        if any(counts[kind, likelihood] for likelihood in LIKELIHOODS)
    ]
    return Table(["kind", *LIKELIHOODS, "the gold"], rows, "<>>><")


def _question(rank: int, findings: Sequence[Finding]) -> Iterator[Block]:
    first = findings[0]
    place = f" ({first.db_id})" if first.db_id else ""
    asked = f": {first.question}" if first.question else ""
    yield Heading(f"{rank}. Question {first.question_id}{place}{asked}")
    for gold in dict.fromkeys(finding.gold for finding in findings):
        own = [finding for finding in findings if finding.gold == gold]
        if own[0].sql or gold:
            title = f"-- alternative {gold}\n" if gold else ""
            yield Code(title + (own[0].sql or "").strip())
        for finding in own:
            yield Lines([f"{finding.kind} ({finding.likelihood}): {finding.message}"])
            if finding.evidence:
                yield Table(["", "", ""], [r for e in finding.evidence for r in _rows(e)])
                if (last := finding.evidence[-1]).sql and CHECKS[finding.kind].shows_other_sql:
                    yield Code(f"-- {last.label}\n{last.sql.strip()}")


def _rows(exhibit: Exhibit) -> Iterator[Sequence[Cell]]:
    lines = [", ".join(map(_cell, row)) for row in exhibit.rows] or ["no rows"]
    if more := exhibit.row_count - len(exhibit.rows):
        lines.append(f"and {more:,} more")
    columns = one_line(", ".join(exhibit.columns), _CELL_WIDTH)
    yield [exhibit.label, lines[0], columns and f"({columns})"]
    yield from (["", line, ""] for line in lines[1:])


def _cell(value: Any) -> str:
    """Text is quoted, and its odd spacing is spelled out, since either may be the fault."""
    if isinstance(value, str):
        shown = re.sub(r" (?= )|(?<= ) |[^\S ]", lambda found: _visible(found[0]), value)
        return one_line(f"'{shown}'", _CELL_WIDTH)
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)).startswith("$"):
        return one_line(str(*value.values()), _CELL_WIDTH)
    return "NULL" if value is None else one_line(to_json(value).decode(), _CELL_WIDTH)


def _visible(space: str) -> str:
    return "␣" if space == " " else ascii(space)[1:-1]
