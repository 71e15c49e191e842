"""The report as Markdown, for a comment on a pull request."""

from collections.abc import Sequence

from gate.decision import Report
from gate.failures import FailingQuestion, failing_questions
from gate.view import advice_blocks, decision_blocks, figure_blocks
from nlsql.console.document import Block, Code, Fold, Heading, Lines, Table, render
from nlsql.console.escape import one_line
from nlsql.wording import count, some

# GitHub takes 65,536 characters. Counting bytes is safe however it counts those, and the rest is
# left for a workflow's own words.
LIMIT = 64_000

_OPEN_FAILURES = 5
_FOR_THE_LINKS = 1_500
"""Room for the titles of the folds, and for saying what was left out."""


def comment(report: Report) -> str:
    """The decision, each new failure, and then as many other failures as fit."""
    head = _fitted(list(decision_blocks(report)), LIMIT // 8)
    tail = [Fold("All figures", list(figure_blocks(report))), *advice_blocks(report)]
    tail = _fitted(tail, LIMIT // 4)
    failing, shown = failing_questions(report), list[list[Block]]()
    room = LIMIT - _FOR_THE_LINKS - _size([*head, *tail])
    for question in failing:
        blocks = list(question.blocks())
        if not shown:
            blocks = _fitted(blocks, room)
        if (room := room - _size(blocks) - 1) < -1:
            break
        shown.append(blocks)

    has_baseline = report.evidence.changes is not None
    leading = sum(q.is_new for q in failing[: len(shown)]) if has_baseline else len(shown)
    unfolded = min(leading, _OPEN_FAILURES)
    body = [
        *_joined(shown[:unfolded]),
        *_folded("more new failure" if has_baseline else "more failure", shown[unfolded:leading]),
        *_folded("other failing question", shown[leading:]),
        *_left_out(failing[len(shown) :]),
    ]
    return render([*head, *body, *tail], "markdown")


def _joined(parts: Sequence[Sequence[Block]]) -> list[Block]:
    return [block for part in parts for block in part]


def _folded(noun: str, parts: Sequence[Sequence[Block]]) -> list[Block]:
    return [Fold(count(len(parts), noun), _joined(parts))] if parts else []


def _left_out(questions: Sequence[FailingQuestion]) -> list[Block]:
    if not questions:
        return []
    names = some([one_line(question.id, 20) for question in questions])
    return [Lines([f"Too long to show here: {names}. nlsql report shows every question."])]


def _size(blocks: Sequence[Block]) -> int:
    return len(render(blocks, "markdown").encode())


def _fitted(blocks: Sequence[Block], room: int) -> list[Block]:
    """The blocks whole if they fit. If not, long texts are cut, and then the last blocks."""
    fitted, longest = list(blocks), room
    while _size(fitted) > room:
        if longest > 200:
            longest = longest * 2 // 3
            fitted = [_cut(block, longest) for block in blocks]
        else:
            fitted = fitted[: len(fitted) * 2 // 3]
    return fitted


def _cut(block: Block, longest: int) -> Block:
    def cut(text: str) -> str:
        more = f"… ({len(text) - longest:,} more characters do not fit)"
        return text[:longest] + more if len(text) > longest else text

    match block:
        case Heading() | Code():
            return block._replace(text=cut(block.text))
        case Lines(lines):
            return block._replace(lines=list(map(cut, lines)))
        case Fold(title, blocks):
            return Fold(title, [_cut(inner, longest) for inner in blocks])
        case Table(_, rows):
            cells = [[cut(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
            return block._replace(rows=cells)
